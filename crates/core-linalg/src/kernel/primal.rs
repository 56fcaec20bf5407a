//! The fit in a finite basis, from its normal equations.

use std::ops::Range;

use faer::{Accum, Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::design::{Design, Projections};
use super::{Expansion, RidgeError, Whitening, factor};
use crate::check::{self, InputError};
use crate::dense::panels::{Put, Symmetric};
use crate::dense::{self, PanelCholesky};
use crate::simd;

/// A sum of squared residuals below this share of the outputs' own is lost in the subtraction that
/// finds it.
const RESOLVED: f64 = 1e-8;

/// The whitened normal equations, with the intercept eliminated. Any ridge can be applied to them.
#[derive(Clone, Debug)]
pub struct NormalEquations {
    design: Design,
    gram: Mat<f64>,
    sums: Projections,
    levels: Vec<f64>,
}

/// A solution of the normal equations.
#[derive(Clone, Debug)]
pub struct PrimalFit {
    /// The fitted function.
    pub expansion: Expansion,
    /// Its uncertainty.
    pub posterior: Posterior,
    /// Each output's weighted sum of squared residuals, unless it is lost in rounding.
    pub residual_squares: Vec<Option<f64>>,
}

impl NormalEquations {
    pub(super) fn new(
        design: Design,
        mut gram: Mat<f64>,
        mut sums: Projections,
        levels: Vec<f64>,
    ) -> Result<Self, RidgeError> {
        if !design.whiten_lines {
            dense::mirror_lower(gram.as_mut());
            design.whitening.apply_all(gram.as_mut())?;
            gram = gram.transpose().to_owned();
            design.whitening.apply_all(gram.as_mut())?;
            design.whitening.apply(sums.cross.as_mut());
        }
        if design.intercept {
            check::positive("the sum of the weights", sums.totals[0])?;
            let (total, scale) = (sums.cross.subcols(0, 1), -sums.totals[0].recip());
            dense::multiply_lower(gram.as_mut(), Accum::Add, total, total.transpose(), scale);
        }
        Ok(Self { design, gram, sums, levels })
    }

    /// The mean of the diagonal: the scale against which a ridge is large or small.
    pub fn scale(&self) -> f64 {
        self.gram.diagonal().column_vector().sum() / self.gram.nrows() as f64
    }

    /// The least entry of the diagonal that is positive, or infinity.
    pub fn least_scale(&self) -> f64 {
        let diagonal = self.gram.diagonal().column_vector().iter().copied();
        diagonal.filter(|&entry| entry > 0.0).fold(f64::INFINITY, f64::min)
    }

    /// The fit with this ridge.
    pub fn solve(&self, ridge: f64) -> Result<PrimalFit, RidgeError> {
        let posterior = self.factor(ridge)?;
        let solution = posterior.solve(&self.sums, &self.levels);
        let residual_squares = solution.residuals.clone();
        Ok(PrimalFit {
            expansion: solution.into_expansion(&self.design)?,
            posterior,
            residual_squares,
        })
    }

    pub(super) fn factor(&self, ridge: f64) -> Result<Posterior, RidgeError> {
        check::non_negative("ridge", ridge)?;
        let (Design { whitening, intercept, shift, .. }, weight) =
            (&self.design, self.sums.totals[0]);
        let mut mean = shift.clone();
        whitening.apply(MatMut::from_column_major_slice_mut(&mut mean, shift.len(), 1));
        let share = if *intercept { weight.recip() } else { 0.0 };
        simd::axpy(&mut mean, share, self.sums.cross.col_as_slice(0));
        // Centring a constant term, or whitening a redundant centre, leaves only rounding. This floor
        // under the ridge keeps that from being fitted.
        let common = if whitening.terms.centers.is_some() { self.scale() } else { 0.0 };
        let floor = |j: usize| common + f64::EPSILON * weight * mean[j] * mean[j];
        let fill = &|rows: Range<usize>, put: &mut Put| put(0, self.gram.get(rows, ..));
        let diagonal: Vec<f64> = self.gram.diagonal().column_vector().iter().copied().collect();
        let (roots, diagonal) = (&vec![1.0; mean.len()], &diagonal);
        let lower =
            factor::with_ridge(&Symmetric { fill, cost: 0.2, roots, diagonal }, ridge, floor)?;
        let ridge = ridge.max(Posterior::LEAST_RIDGE);
        Ok(Posterior { whitening: whitening.clone(), lower, mean, share, ridge })
    }
}

/// The uncertainty of a fit in a finite basis.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Posterior {
    /// The basis.
    pub whitening: Whitening,
    /// The Cholesky factor of the normal equations with their ridge.
    pub lower: PanelCholesky,
    /// The mean of the whitened terms, or zero without an intercept.
    pub mean: Vec<f64>,
    /// The reciprocal of the total weight, or zero without an intercept.
    pub share: f64,
    ridge: f64,
}

impl Posterior {
    /// Variances treat a smaller ridge as this, so that they can still be scaled to the noise.
    pub const LEAST_RIDGE: f64 = 1e-150;

    /// The ridge, or [`Self::LEAST_RIDGE`] if that is more.
    pub fn ridge(&self) -> f64 {
        self.ridge
    }

    /// How much an observation of unit weight at each row of `x` would count in its own prediction.
    ///
    /// Leaving out a sample of weight `w` divides its residual by `1 − w · leverage`.
    pub fn leverage(&self, x: MatRef<f64>) -> Result<Vec<f64>, RidgeError> {
        self.check()?;
        let count = self.mean.len();
        self.whitening.terms.variances(x, |x, values| {
            let mut columns = MatMut::from_column_major_slice_mut(values, count, x.nrows());
            self.whitening.apply(columns.as_mut());
            self.standardize(columns);
            values.chunks_exact(count).map(|row| simd::dot(row, row) + self.share).collect()
        })
    }

    /// Turns columns of whitened terms into terms whose coefficients are independent given the data.
    pub fn standardize(&self, mut columns: MatMut<f64>) {
        let mean = faer::ColRef::from_slice(&self.mean);
        columns.as_mut().col_iter_mut().for_each(|mut column| column -= mean);
        self.lower.forward(columns);
    }

    /// Validates the shapes, which may have come from a file.
    pub fn check(&self) -> Result<(), InputError> {
        self.whitening.check()?;
        let count = self.whitening.terms.count();
        check::length("the factor", self.lower.order(), count)?;
        check::length("the mean", self.mean.len(), count)
    }

    /// The fit to the targets that gave `sums`, in the terms of a design's whitened lines.
    pub(super) fn solve(&self, sums: &Projections, levels: &[f64]) -> Solution {
        let Projections { cross, totals, squares } = sums;
        let means: Vec<f64> = totals[1..].iter().map(|total| total * self.share).collect();
        let centered = |j, o| cross[(j, o + 1)] - cross[(j, 0)] * means[o];
        let sides = Mat::from_fn(cross.nrows(), levels.len(), centered);
        let mut beta = sides.clone();
        self.lower.solve_in_place(beta.as_mut());
        let (mut intercept, mut residuals) = (Vec::new(), Vec::new());
        for (o, mean) in means.iter().enumerate() {
            let beta = beta.col_as_slice(o);
            let offset = self.share * simd::dot(beta, cross.col_as_slice(0));
            intercept.push(levels[o] + mean - offset);
            let explained = simd::dot(beta, sides.col_as_slice(o)) + mean * totals[o + 1];
            let residual = squares[o + 1] - explained - self.ridge * simd::dot(beta, beta);
            residuals.push(Some(residual).filter(|&residual| residual > RESOLVED * squares[o + 1]));
        }
        Solution { beta, intercept, residuals }
    }
}

/// A fit in the terms of a design's whitened lines.
pub(super) struct Solution {
    pub beta: Mat<f64>,
    pub intercept: Vec<f64>,
    /// Each output's sum of squared residuals, unless it is lost in rounding.
    residuals: Vec<Option<f64>>,
}

impl Solution {
    pub fn into_expansion(self, design: &Design) -> Result<Expansion, RidgeError> {
        let Self { beta: mut coefficients, mut intercept, .. } = self;
        design.whitening.undo(coefficients.as_mut());
        for (o, intercept) in intercept.iter_mut().enumerate() {
            *intercept -= simd::dot(coefficients.col_as_slice(o), &design.shift);
        }
        Expansion::solved(design.terms().clone(), coefficients, intercept)
    }
}
