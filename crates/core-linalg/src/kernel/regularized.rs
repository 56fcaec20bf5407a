//! The Cholesky factor of a large semidefinite matrix plus a ridge.

use faer::{Accum, Mat, MatMut, MatRef};

use super::{Kernel, RidgeError, blocks};
use crate::progress::{self, Cancelled};
use crate::simd::{self, Aligned};
use crate::{dense, parallel};

pub(super) const OVERFLOW: RidgeError =
    RidgeError::Overflow { what: "the values of the kernel or the features" };

/// The lower triangle of a square matrix, and later its Cholesky factor.
///
/// The pages above the diagonal are never touched, so the system never has to provide them. That
/// halves the memory, and a tenth of the time.
#[derive(Clone, Debug)]
pub(super) struct Lower<T: simd::Real = f64> {
    entries: Aligned<T>,
    order: usize,
    stride: usize,
}

impl<T: simd::Real + dense::Real> Lower<T> {
    pub fn zeros(order: usize) -> Self {
        // An odd number of cache lines keeps the columns out of each other's cache sets.
        let line = 64 / size_of::<T>();
        let stride = (order.div_ceil(line) | 1) * line;
        Self { entries: Aligned::zeros(stride * order), order, stride }
    }

    pub fn view(&self) -> MatRef<'_, T> {
        MatRef::from_column_major_slice(&self.entries, self.stride, self.order)
            .get(..self.order, ..)
    }

    pub fn view_mut(&mut self) -> MatMut<'_, T> {
        let all = MatMut::from_column_major_slice_mut(&mut self.entries, self.stride, self.order);
        all.get_mut(..self.order, ..)
    }

    /// Factors in place, a strip of columns at a time. `false` if it is not positive definite.
    pub fn factor(&mut self) -> Result<bool, Cancelled> {
        let order = self.order;
        for strip in blocks(order, if order < 1500 { 256 } else { 384 }) {
            progress::report("factoring", strip.start, Some(order))?;
            let corner = self.view_mut().get_mut(strip.start.., strip.start..);
            let (mut first, _, mut below, rest) = corner.split_at_mut(strip.len(), strip.len());
            if !T::cholesky(first.as_mut()) {
                return Ok(false);
            }
            dense::solve_lower(first.as_ref(), below.as_mut().transpose_mut());
            let below = below.as_ref();
            dense::multiply_lower(rest, Accum::Add, below, below.transpose(), -1.0);
        }
        // NaN anywhere in the triangle reaches a pivot.
        Ok(self.view().diagonal().column_vector().is_all_finite())
    }

    /// Replaces `b` by `(L Lᵀ)⁻¹ b`.
    pub fn solve_in_place(&self, mut b: MatMut<T>) {
        if b.ncols() > 2 {
            dense::solve_lower(self.view(), b.as_mut());
            return dense::solve_upper(self.view().transpose(), b);
        }
        // Few columns are bound by memory, which a plain pass down each column reads fastest.
        let mut sides: Vec<Vec<T>> =
            b.as_ref().col_iter().map(|b| b.iter().copied().collect()).collect();
        let column = |j: usize| &self.entries[j * self.stride..][j..self.order];
        for j in 0..self.order {
            for side in &mut sides {
                let (solved, column) = (side[j] / column(j)[0], &column(j)[1..]);
                side[j] = solved;
                simd::axpy(&mut side[j + 1..], -solved, column);
            }
        }
        for j in (0..self.order).rev() {
            for side in &mut sides {
                side[j] = (side[j] - simd::dot(&column(j)[1..], &side[j + 1..])) / column(j)[0];
            }
        }
        for (b, side) in b.col_iter_mut().zip(&sides) {
            b.iter_mut().zip(side).for_each(|(to, &from)| *to = from);
        }
    }
}

impl Lower {
    /// The lower triangle of `a`.
    pub fn of(a: MatRef<f64>) -> Self {
        let mut lower = Self::zeros(a.nrows());
        lower.view_mut().copy_from_triangular_lower(a);
        lower
    }

    /// The diagonal of `(L Lᵀ)⁻¹`: the squared lengths of the columns of `L⁻¹`.
    pub fn inverse_diagonal(&self) -> Result<Vec<f64>, Cancelled> {
        let n = self.order;
        let parts = parallel::try_map(blocks(n, 96), (n as f64).powi(3) / 200.0, |range| {
            progress::report("leaving one out", range.start, Some(n))?;
            // The columns are zero above their diagonal, so only the corner below it takes part.
            let mut columns = Mat::identity(n - range.start, range.len());
            dense::solve_lower(self.view().get(range.start.., range.start..), columns.as_mut());
            Ok::<Vec<f64>, Cancelled>(columns.col_iter().map(|c| c.squared_norm_l2()).collect())
        })?;
        Ok(parts.concat())
    }
}

/// Factors `matrix() + ridge I`.
///
/// Rounding leaves a semidefinite matrix slightly indefinite. So no diagonal entry gets less than
/// a few units of rounding of itself plus its `floor`, and that is raised until a factor exists.
pub(super) fn factor(
    matrix: &dyn Fn() -> Result<Lower, RidgeError>,
    ridge: f64,
    floors: &[f64],
) -> Result<Lower, RidgeError> {
    for units in [4.0, 1e2, 1e4, 1e6] {
        let mut lower = matrix()?;
        let mut a = lower.view_mut();
        let rounding = units * f64::EPSILON * (a.nrows() as f64).sqrt();
        if !a.as_ref().diagonal().column_vector().is_all_finite() {
            return Err(OVERFLOW);
        }
        for i in 0..a.nrows() {
            let size = a[(i, i)].abs() + floors.get(i).unwrap_or(&0.0);
            let shift = ridge.max(rounding * size);
            // A zero row with no ridge has no bearing on the fit.
            a[(i, i)] += if shift > 0.0 { shift } else { 1.0 };
        }
        if lower.factor()? {
            return Ok(lower);
        }
    }
    Err(RidgeError::NotPositiveDefinite)
}

impl Kernel {
    /// The factor of the kernel's matrix at the rows of `x`, with no ridge beyond rounding.
    pub(super) fn factor(&self, x: MatRef<f64>) -> Result<Lower, RidgeError> {
        factor(&|| Ok(Lower::of(self.matrix(x, x)?.as_ref())), 0.0, &[])
    }
}
