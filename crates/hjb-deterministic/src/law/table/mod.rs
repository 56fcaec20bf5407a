//! Values and controls that are tabulated on a mesh, as the grid solver leaves them.

mod axis;
mod controls;
pub(crate) mod mesh;
mod traced;
mod value;

pub use axis::Axis;
pub(crate) use controls::slices_at;
pub use controls::{ControlTable, Layer};
pub(crate) use value::Outer;
pub use value::ValueGrid;

use core_linalg::{check, parallel, progress};
use faer::{Mat, MatRef};

use crate::Error;

/// The most states that a grid can have.
pub const MAX_STATES: usize = 4;

type RowWriter<'a> = dyn Fn(usize, &[f64], &mut [f64]) + Sync + 'a;

/// Calls `write` with the index and the entries of each row of `states`, for `width` results that
/// must be finite.
pub(crate) fn on_rows(
    states: MatRef<f64>,
    [length, width]: [usize; 2],
    write: &RowWriter,
) -> Result<Mat<f64>, Error> {
    const BLOCK: usize = 4096;
    let count = states.nrows();
    check::memory("the result", 16.0 * count as f64 * width as f64)?;
    check::matrix("x", states, count, length)?;
    let mut out = vec![0.0; width * count];
    let blocks = out.chunks_mut(BLOCK * width).enumerate();
    parallel::try_for_each(blocks, (count << (length + 2)) as f64, |(block, out)| {
        progress::report("reading the grid", block * BLOCK, Some(count))?;
        let state = &mut [0.0; MAX_STATES][..length];
        for (s, out) in (block * BLOCK..).zip(out.chunks_mut(width)) {
            state.iter_mut().enumerate().for_each(|(k, x)| *x = states[(s, k)]);
            write(s, state, out);
            if out.iter().any(|entry| !entry.is_finite()) {
                return Err(Error::Undefined { state: state.into() });
            }
        }
        Ok(())
    })?;
    Ok(MatRef::from_row_major_slice(&out, count, width).to_owned())
}
