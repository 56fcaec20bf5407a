//! The factorisation `A = L Lᵀ` of a positive definite matrix.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatMut, MatRef};

use super::product::{Real, half, multiply_lower};
use super::{FactorError, solve_lower, solve_upper};

/// The factorisation `A = L Lᵀ`.
#[derive(Clone, Debug)]
pub struct Cholesky<T = f64> {
    lower: Mat<T>,
}

/// Halves the matrix until it is small, so that most of the work is in shared products.
fn factor<T: Real>(a: MatMut<T>) -> bool {
    if a.nrows() <= 256 {
        return T::cholesky(a);
    }
    let mid = half(a.nrows());
    let (mut first, _, mut below, mut second) = a.split_at_mut(mid, mid);
    factor(first.rb_mut()) && {
        solve_lower(first.rb(), below.rb_mut().transpose_mut());
        multiply_lower(second.rb_mut(), Accum::Add, below.rb(), below.rb().transpose(), -1.0);
        factor(second)
    }
}

impl<T: Real> Cholesky<T> {
    /// Factors the matrix whose lower triangle `a` holds, in its own storage.
    pub fn new(mut a: Mat<T>) -> Result<Self, FactorError> {
        // NaN anywhere in the triangle reaches a pivot.
        if !factor(a.as_mut()) || !a.diagonal().column_vector().is_all_finite() {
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
