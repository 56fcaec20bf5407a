//! Kernels, feature maps and the ridge fit to values and gradients.
//!
//! A [`Ridge`] minimises `Σ wᵢ |f(xᵢ) − yᵢ|² + γ ‖f‖²` over the span of a [`Basis`], and the result
//! is an [`Expansion`]. With a kernel it solves the *dual* system `(K + γ W⁻¹) c = y`, which has an
//! unknown for each observation. With features or Nyström centres it solves the *primal* normal
//! equations, whose [`Moments`] are summed over blocks of rows.
//!
//! Samples are rows throughout.

mod basis;
mod centers;
mod composite;
mod data;
mod design;
mod dual;
mod expansion;
mod family;
mod features;
mod fourier;
mod iterative;
mod low_rank;
mod lower;
mod metrics;
mod moments;
mod polynomial;
mod primal;
mod ridge;
mod sections;
mod symbolic;
mod traced;
mod whitening;

pub use basis::Basis;
pub use composite::Term;
pub use data::{Columns, Data, Observed};
pub use dual::DualFactor;
pub use expansion::Expansion;
pub use family::{CustomKernel, Family, Kernel};
pub use features::{Features, NoGradient};
pub use fourier::Fourier;
pub use moments::Moments;
pub use polynomial::Polynomial;
pub use primal::{NormalEquations, Posterior, PrimalFit};
pub use ridge::{Ridge, RidgeFactor};
pub use traced::Traced;
pub use whitening::Whitening;

use crate::check::InputError;
use crate::progress::{self, Cancelled};
use crate::{dense, simd};

/// Why a fit or a prediction failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RidgeError {
    /// An argument cannot be used.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The observer stopped the job.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    /// Gradients were needed from a kernel or features that have none.
    #[error(transparent)]
    NoGradient(#[from] NoGradient),
    /// The kernel's matrix has a negative eigenvalue beyond rounding, so it is no kernel.
    #[error("the kernel is not positive semidefinite on these points")]
    NotPositiveDefinite,
    /// Finite data gave a result that is not finite.
    #[error("{what} are not finite: the data are too large, or outside the basis's domain")]
    Overflow {
        /// The numbers concerned.
        what: &'static str,
    },
}

/// Passes a matrix on if it is finite.
fn finite(what: &'static str, a: faer::Mat<f64>) -> Result<faer::Mat<f64>, RidgeError> {
    if a.is_all_finite() { Ok(a) } else { Err(RidgeError::Overflow { what }) }
}

/// `0..count` in consecutive ranges of at most `size`.
fn blocks(count: usize, size: usize) -> impl Iterator<Item = std::ops::Range<usize>> + Send {
    (0..count).step_by(size).map(move |start| start..count.min(start + size))
}

/// A multiple of `step`, up to `most`, that cuts `count` into an even number of like blocks.
fn even_share(count: usize, most: usize, step: usize) -> usize {
    count.div_ceil(count.div_ceil(2 * most).max(1) * 2).max(1).next_multiple_of(step)
}

/// The lines whose products with themselves take a moment, when each has `terms` entries.
fn lines_at_a_time(terms: usize) -> usize {
    (8e9 / (terms as f64).powi(2)).clamp(64.0, 1e6) as usize
}

/// Adds `lines linesᵀ` to the lower triangle of `gram`.
fn add_squares(gram: &mut faer::Mat<f64>, lines: faer::MatRef<f64>) -> Result<(), Cancelled> {
    for part in blocks(lines.ncols(), lines_at_a_time(lines.nrows())) {
        progress::report("summing rows", part.start, Some(lines.ncols()))?;
        let part = lines.get(.., part);
        dense::multiply_lower(gram.as_mut(), faer::Accum::Add, part, part.transpose(), 1.0);
    }
    Ok(())
}

/// The entries of a column, which are copied to `spare` if they lie apart.
#[inline(always)]
fn contiguous<'a>(column: faer::ColRef<'a, f64>, spare: &'a mut Vec<f64>) -> &'a [f64] {
    if let Some(column) = column.try_as_col_major() {
        return column.as_slice();
    }
    spare.clear();
    spare.extend(column.iter());
    spare
}

/// Sets `out[line][column]` to the product of a line of `terms` and a column of `matrix`.
fn multiply(out: &mut [f64], terms: &[f64], matrix: faer::MatRef<f64>) {
    let (count, columns) = matrix.shape();
    let lines = terms.len() / count;
    if let Some(matrix) = matrix.try_as_col_major().filter(|_| columns < 5 || lines == 1) {
        for (out, terms) in out.chunks_exact_mut(columns).zip(terms.chunks_exact(count)) {
            (0..columns).for_each(|j| out[j] = simd::dot(terms, matrix.col(j).as_slice()));
        }
    } else {
        let out =
            faer::MatMut::from_row_major_slice_mut(&mut out[..lines * columns], lines, columns);
        let terms = faer::MatRef::from_row_major_slice(terms, lines, count);
        dense::multiply(out, faer::Accum::Replace, terms, matrix, 1.0);
    }
}
