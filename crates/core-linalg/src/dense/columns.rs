//! Blocks of columns, for threads to share.

use std::ops::Range;

use faer::MatMut;

/// The columns of `matrix` in blocks of at most `size`, each with its range.
pub(crate) fn column_blocks<T: Send + Sync>(
    matrix: MatMut<'_, T>,
    size: usize,
) -> impl Iterator<Item = (Range<usize>, MatMut<'_, T>)> + Send {
    let (count, mut rest) = (matrix.ncols(), Some(matrix));
    (0..count).step_by(size).filter_map(move |start| {
        let range = start..count.min(start + size);
        let (block, others) = rest.take()?.split_at_col_mut(range.len());
        rest = Some(others);
        Some((range, block))
    })
}
