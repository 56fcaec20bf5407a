//! The factorisation `A = L Lᵀ` of a positive definite matrix.

use faer::reborrow::ReborrowMut;
use faer::{Mat, MatMut, MatRef};

use super::{FactorError, PanelCholesky, Real, solve_lower, solve_upper};

/// Above this order, factoring in panels repays the copies to and from them.
const LARGE: usize = 384;

/// The factorisation `A = L Lᵀ`.
#[derive(Clone, Debug)]
pub struct Cholesky<T = f64> {
    lower: Mat<T>,
}

impl<T: Real> Cholesky<T> {
    /// Factors the matrix whose lower triangle `a` holds, in its own storage.
    pub fn new(mut a: Mat<T>) -> Result<Self, FactorError> {
        if a.nrows() > LARGE {
            PanelCholesky::new(&a)?.write_to(&mut a);
        } else if !(T::cholesky(a.as_mut()) && a.diagonal().column_vector().is_all_finite()) {
            // The diagonal is enough to test, since NaN anywhere in the triangle reaches a pivot.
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
