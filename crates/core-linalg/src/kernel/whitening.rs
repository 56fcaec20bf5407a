//! The change to functions that are orthonormal in a basis's norm.
//!
//! With `L Lᵀ` the kernel between Nyström's centres, the functions `L⁻¹ k` are orthonormal in the
//! kernel's norm. So the penalty is `γ |β|²` for every basis.

use faer::{Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::basis::Terms;
use super::lower::Lower;
use super::{Basis, Kernel, RidgeError, blocks, lines_at_a_time};
use crate::check::{self, InputError};
use crate::progress::{self, Cancelled};
use crate::{dense, parallel};

/// A basis, with the change to functions that are orthonormal in its norm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Whitening {
    pub(super) terms: Terms,
    /// `L`, or empty for features, which are orthonormal by definition.
    pub(super) lower: Lower,
}

impl Whitening {
    /// The whitening of a kernel's centres.
    pub fn new(kernel: &Kernel, centers: MatRef<f64>) -> Result<Self, RidgeError> {
        let basis = Basis::Nystrom { kernel: kernel.clone(), centers: centers.to_owned() };
        Self::of(Terms::new(basis, false)?)
    }

    pub(super) fn of(terms: Terms) -> Result<Self, RidgeError> {
        let lower = match &terms.centers {
            Some(centers) => centers.factor(&vec![1.0; centers.len], 0.0)?,
            None => Lower::zeros(0),
        };
        Ok(Self { terms, lower })
    }

    /// The variance of the kernel's process at each row of `x` that the centres do not explain.
    pub fn unexplained(&self, x: MatRef<f64>) -> Result<Vec<f64>, RidgeError> {
        self.map_rows(x, |left, _| left)
    }

    /// Requires shapes that agree, which those from a file need not.
    pub(super) fn check(&self) -> Result<(), InputError> {
        let order = self.terms.centers.as_ref().map_or(0, |_| self.terms.count());
        check::length("the whitening", self.lower.order(), order)
    }

    /// Whitens each column.
    pub(super) fn apply(&self, columns: MatMut<f64>) {
        if self.lower.order() > 0 {
            self.lower.forward(columns);
        }
    }

    /// The same, for as many columns as may take long.
    pub(super) fn apply_all(&self, columns: MatMut<f64>) -> Result<(), Cancelled> {
        let (total, size) = (columns.ncols(), lines_at_a_time(columns.nrows()));
        dense::column_blocks(columns, size).try_for_each(|(part, columns)| {
            progress::report("whitening", part.start, Some(total)).map(|()| self.apply(columns))
        })
    }

    /// Turns coefficients of the whitened functions into those of the terms.
    pub(super) fn undo(&self, coefficients: MatMut<f64>) {
        if self.lower.order() > 0 {
            self.lower.backward(coefficients);
        }
    }

    /// The norm, per unit of weight, of the error that whitening makes of the rounding in the sums
    /// of squared terms.
    pub(super) fn magnified_rounding(&self) -> f64 {
        let count = self.lower.order();
        // Inverse iteration finds the reciprocal of the least eigenvalue of `L Lᵀ`.
        let (mut v, mut growth) = (Mat::from_fn(count, 1, |i, _| (i as f64).sin() + 0.5), 0.0);
        for _ in 0..4 {
            v /= v.norm_l2();
            self.apply(v.as_mut());
            self.undo(v.as_mut());
            growth = v.norm_l2();
        }
        let firsts = Mat::from_fn(count, count.min(32), |i, j| self.lower.entry(i, j));
        let entries = dense::product(firsts.as_ref(), firsts.get(..count.min(32), ..).transpose());
        let mean_square = entries.squared_norm_l2() / (count * count.min(32)).max(1) as f64;
        f64::EPSILON / 2.0 * mean_square * (count as f64).sqrt() * growth
    }

    /// Joins what `job` makes of each block of rows, from their unexplained variances and their
    /// whitened terms in columns.
    pub(super) fn map_rows(
        &self,
        x: MatRef<f64>,
        job: impl Fn(Vec<f64>, MatMut<f64>) -> Vec<f64> + Sync,
    ) -> Result<Vec<f64>, RidgeError> {
        self.check()?;
        self.terms.check_inputs(x)?;
        let (total, count) = (x.nrows(), self.terms.count());
        let work = total as f64 * (self.terms.cost() + (count * count) as f64 / 40.0);
        let parts = parallel::try_map(blocks(total, 192), work, |rows| {
            progress::report("finding variances", rows.start, Some(total))?;
            let x = x.get(rows, ..);
            let (mut buffer, mut left) = (vec![0.0; x.nrows() * count], vec![0.0; x.nrows()]);
            let mut columns = self.terms.columns(x, &mut buffer);
            self.apply(columns.as_mut());
            if let Some(centers) = &self.terms.centers {
                left = centers.diagonal(&centers.embed(x));
                for (left, column) in left.iter_mut().zip(columns.as_ref().col_iter()) {
                    *left -= column.squared_norm_l2().min(*left);
                }
            }
            Ok::<_, RidgeError>(job(left, columns))
        })?;
        super::dual::variances(parts)
    }
}
