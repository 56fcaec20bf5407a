//! Blocks of columns for threads to share, and columns as slices.

use std::ops::Range;

use faer::{ColRef, MatMut};

use crate::parallel::blocks;

/// The columns of `matrix` in blocks of at most `size`, each with its range.
pub(crate) fn column_blocks<T: Send + Sync>(
    matrix: MatMut<'_, T>,
    size: usize,
) -> impl Iterator<Item = (Range<usize>, MatMut<'_, T>)> + Send {
    let (count, mut rest) = (matrix.ncols(), Some(matrix));
    blocks(count, size).filter_map(move |range| {
        let (block, others) = rest.take()?.split_at_col_mut(range.len());
        rest = Some(others);
        Some((range, block))
    })
}

/// The entries of a column, which are copied to `spare` if they are strided.
#[inline(always)]
pub(crate) fn contiguous<'a>(column: ColRef<'a, f64>, spare: &'a mut Vec<f64>) -> &'a [f64] {
    if let Some(column) = column.try_as_col_major() {
        return column.as_slice();
    }
    spare.clear();
    spare.extend(column.iter());
    spare
}
