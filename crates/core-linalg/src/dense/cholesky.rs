//! The factorisation `A = L Lᵀ` of a positive definite matrix.

use std::sync::OnceLock;

use faer::reborrow::{IntoConst, ReborrowMut};
use faer::{Accum, Mat, MatMut, MatRef};

use super::product::Real;
use super::{FactorError, column_blocks, solve_lower, solve_upper};
use crate::parallel;

/// Strips of columns begin at multiples of this.
const STRIP: usize = 48;

/// The factorisation `A = L Lᵀ`.
#[derive(Clone, Debug)]
pub struct Cholesky<T = f64> {
    lower: Mat<T>,
}

/// Where a strip appears when it is finished. However its thread leaves, no other waits for ever.
pub(crate) struct Slot<'a, T>(pub &'a OnceLock<Option<T>>);

impl<T> Drop for Slot<'_, T> {
    fn drop(&mut self) {
        self.0.get_or_init(|| None);
    }
}

/// The strip, or `None` if it failed. Most waits are shorter than a thread takes to wake.
pub(crate) fn wait<T: Copy>(slot: &OnceLock<Option<T>>) -> Option<T> {
    for _ in 0..4000 {
        if slot.get().is_some() {
            break;
        }
        std::hint::spin_loop();
    }
    *slot.wait()
}

/// Factors a small matrix in place, and says whether it could.
fn factor_whole<T: Real>(mut a: MatMut<T>) -> bool {
    // NaN anywhere in the triangle reaches a pivot.
    T::cholesky(a.rb_mut()) && a.diagonal().column_vector().is_all_finite()
}

/// The same for a large one.
///
/// Threads take strips of columns in order, and subtract each earlier strip as soon as it is
/// finished. So there is no barrier, and a strip stays in one core's cache.
fn factor_strips<T: Real>(a: MatMut<T>) -> bool {
    let (order, n) = (a.nrows(), a.nrows() as f64);
    let width = STRIP * (order / 700).clamp(1, 4);
    let finished: Vec<OnceLock<Option<MatRef<T>>>> =
        (0..order.div_ceil(width)).map(|_| OnceLock::new()).collect();
    let strips = column_blocks(a, width).zip(&finished);
    parallel::for_each(strips, n * n * n / 270.0, |((range, strip), slot)| {
        let (slot, earlier) = (Slot(slot), &finished[..range.start / width]);
        if earlier.iter().any(|strip| matches!(strip.get(), Some(None))) {
            return;
        }
        let mut strip = strip.get_mut(range.start.., ..);
        let (mut top, mut below) = strip.as_mut().split_at_row_mut(range.len());
        for (place, earlier) in earlier.iter().enumerate() {
            let Some(earlier) = wait(earlier) else { return };
            let earlier = earlier.get(range.start - place * width.., ..);
            let (left, rest) = earlier.split_at_row(range.len());
            T::tile(top.as_mut(), true, Accum::Add, left, left.transpose(), -1.0);
            T::tile(below.as_mut(), false, Accum::Add, rest, left.transpose(), -1.0);
        }
        if factor_whole(top.as_mut()) {
            solve_lower(top.as_ref(), below.transpose_mut());
            slot.0.get_or_init(|| Some(strip.into_const()));
        }
    });
    finished.last().is_none_or(|last| wait(last).is_some())
}

impl<T: Real> Cholesky<T> {
    /// Factors the matrix whose lower triangle `a` holds, in its own storage.
    pub fn new(mut a: Mat<T>) -> Result<Self, FactorError> {
        let exists = match a.nrows() {
            ..=256 => factor_whole(a.as_mut()),
            _ => factor_strips(a.as_mut()),
        };
        if !exists {
            return Err(FactorError::NotPositiveDefinite);
        }
        (1..a.ncols()).for_each(|j| a.col_mut(j).subrows_mut(0, j).fill(T::zero_impl()));
        Ok(Self { lower: a })
    }

    /// `L`, with zeros above its diagonal.
    pub fn lower(&self) -> MatRef<'_, T> {
        self.lower.as_ref()
    }

    /// Replaces `b` by `A⁻¹b`.
    pub fn solve_in_place(&self, mut b: MatMut<T>) {
        solve_lower(self.lower(), b.rb_mut());
        solve_upper(self.lower().transpose(), b);
    }

    /// `A⁻¹b`.
    pub fn solve(&self, b: MatRef<T>) -> Mat<T> {
        let mut x = b.to_owned();
        self.solve_in_place(x.as_mut());
        x
    }
}
