//! Triangular solves, with blocks of right-hand sides shared among threads.

use faer::{MatMut, MatRef};

use super::column_blocks;
use super::product::{RATE, Real, SMALL, half};
use crate::parallel;

/// The most right-hand sides in a block.
const BLOCK: usize = 256;

/// Runs `solve`, which costs `cost` multiply-adds a column, on blocks of the columns of `b`.
pub(super) fn by_columns<T: Real>(b: MatMut<T>, cost: f64, solve: impl Fn(MatMut<T>) + Sync) {
    let size = cost * b.ncols() as f64;
    if size < SMALL || b.ncols() < 16 {
        return solve(b);
    }
    let width = half(b.ncols()).min(BLOCK);
    parallel::for_each(column_blocks(b, width), 2.0 * size / RATE, |(_, block)| solve(block));
}

/// Replaces `b` by `L⁻¹b`, where `L` is the lower triangle of `l`.
pub fn solve_lower<T: Real>(l: MatRef<T>, b: MatMut<T>) {
    by_columns(b, 0.5 * (l.nrows() as f64).powi(2), |block| T::substitute(l, block));
}

/// Replaces `b` by `U⁻¹b`, where `U` is the upper triangle of `u`.
pub fn solve_upper<T: Real>(u: MatRef<T>, b: MatMut<T>) {
    solve_lower(u.reverse_rows_and_cols(), b.reverse_rows_mut());
}
