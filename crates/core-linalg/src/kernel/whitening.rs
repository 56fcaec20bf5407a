//! The change to functions that are orthonormal in a basis's norm.
//!
//! With `L Lᵀ` the kernel between Nyström's centres, the functions `L⁻¹ k` are orthonormal in the
//! kernel's norm. So the penalty is `γ |β|²` for every basis.

use faer::{Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::factor::lines_at_a_time;
use super::{Basis, Kernel, RidgeError, Terms};
use crate::check::{self, InputError};
use crate::dense::{self, PanelCholesky};
use crate::progress::{self, Cancelled};

/// A basis, with the change to functions that are orthonormal in its norm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Whitening {
    /// The basis.
    pub terms: Terms,
    /// `L`, or empty for features, which are orthonormal by definition.
    pub lower: PanelCholesky,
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
            None => PanelCholesky::zeros(0),
        };
        Ok(Self { terms, lower })
    }

    /// Validates the shapes, which may have come from a file.
    pub fn check(&self) -> Result<(), InputError> {
        let order = self.terms.centers.as_ref().map_or(0, |_| self.terms.count());
        check::length("the whitening", self.lower.order(), order)
    }

    /// Whitens each column.
    pub fn apply(&self, columns: MatMut<f64>) {
        if self.lower.order() > 0 {
            self.lower.forward(columns);
        }
    }

    /// The same for many columns, with reports of progress.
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

    /// The norm, per unit of weight, of the rounding in the sums of squared terms once they are
    /// whitened.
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
}
