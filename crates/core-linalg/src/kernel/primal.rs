//! The fit in a finite basis, from its normal equations.
//!
//! Nyström's terms are first *whitened*: with `L Lᵀ` the kernel between the centres, the functions
//! `L⁻¹ k` are orthonormal in the kernel's norm, so the penalty is `γ |β|²` for every basis.

use faer::{Accum, Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::basis::Terms;
use super::design::{Design, Projections};
use super::expansion::Parts;

use super::{Basis, Expansion, Kernel, RidgeError, blocks, lower};
use crate::check::{self, InputError};
use crate::{dense, parallel, progress, simd};

/// A basis, with the change to functions that are orthonormal in its norm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Whitening {
    pub(super) terms: Terms,
    /// `L`, or empty for features, which are orthonormal by definition.
    #[serde(with = "crate::save::matrix")]
    lower: Mat<f64>,
}

impl Whitening {
    /// The whitening of a kernel's centres.
    pub fn new(kernel: &Kernel, centers: MatRef<f64>) -> Result<Self, RidgeError> {
        let basis = Basis::Nystrom { kernel: kernel.clone(), centers: centers.to_owned() };
        Self::of(Terms::new(basis, false)?)
    }

    pub(super) fn of(terms: Terms) -> Result<Self, RidgeError> {
        let lower = match &terms.centers {
            Some(centers) => centers.factor(&vec![1.0; centers.len], 0.0)?.to_matrix(),
            None => Mat::new(),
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
        check::shape("the whitening", self.lower.as_ref(), order, order)
    }

    /// Whitens each column.
    pub(super) fn apply(&self, columns: MatMut<f64>) {
        if self.lower.nrows() > 0 {
            dense::solve_lower(self.lower.as_ref(), columns);
        }
    }

    /// Turns coefficients of the whitened functions into those of the terms.
    fn undo(&self, coefficients: MatMut<f64>) {
        if self.lower.nrows() > 0 {
            dense::solve_upper(self.lower.transpose(), coefficients);
        }
    }

    /// The norm, per unit of weight, of the error that whitening makes of the rounding in the sums
    /// of squared terms.
    pub(super) fn magnified_rounding(&self) -> f64 {
        let count = self.lower.nrows();
        // Inverse iteration finds the reciprocal of the least eigenvalue of `L Lᵀ`.
        let (mut v, mut growth) = (Mat::from_fn(count, 1, |i, _| (i as f64).sin() + 0.5), 0.0);
        for _ in 0..4 {
            v /= v.norm_l2();
            self.apply(v.as_mut());
            self.undo(v.as_mut());
            growth = v.norm_l2();
        }
        let firsts = self.lower.get(.., ..count.min(32));
        let entries = dense::product(firsts, firsts.get(..count.min(32), ..).transpose());
        let mean_square = entries.squared_norm_l2() / (count * count.min(32)).max(1) as f64;
        f64::EPSILON / 2.0 * mean_square * (count as f64).sqrt() * growth
    }

    /// Joins what `job` makes of each block of rows, from their unexplained variances and their
    /// whitened terms in columns.
    fn map_rows(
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
                left = centers.diagonal(x);
                for (left, column) in left.iter_mut().zip(columns.as_ref().col_iter()) {
                    *left -= column.squared_norm_l2().min(*left);
                }
            }
            Ok::<_, RidgeError>(job(left, columns))
        })?;
        super::dual::variances(parts)
    }
}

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
    /// How sure it is.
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
            design.whitening.apply(gram.as_mut());
            gram = gram.transpose().to_owned();
            design.whitening.apply(gram.as_mut());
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

    /// The fit with this ridge.
    pub fn solve(&self, ridge: f64) -> Result<PrimalFit, RidgeError> {
        let posterior = self.factor(ridge)?;
        let (expansion, residual_squares) =
            posterior.fit(&self.design, &self.sums, &self.levels)?;
        Ok(PrimalFit { expansion, posterior, residual_squares })
    }

    pub(super) fn factor(&self, ridge: f64) -> Result<Posterior, RidgeError> {
        check::non_negative("ridge", ridge)?;
        let (Design { whitening, intercept, shift, .. }, weight) =
            (&self.design, self.sums.totals[0]);
        let mut mean = shift.clone();
        whitening.apply(MatMut::from_column_major_slice_mut(&mut mean, shift.len(), 1));
        let share = if *intercept { weight.recip() } else { 0.0 };
        simd::axpy(&mut mean, share, self.sums.cross.col_as_slice(0));
        // Rounding must not be fitted: what centring leaves of a constant term, and what whitening
        // leaves of a redundant centre.
        let common = if whitening.terms.centers.is_some() { self.scale() } else { 0.0 };
        let floor = |mean: &f64| common + f64::EPSILON * weight * mean * mean;
        let floors: Vec<f64> = mean.iter().map(floor).collect();
        let copy = |start, mut strip: MatMut<f64>| {
            let (rows, columns) = strip.shape();
            strip.copy_from(self.gram.submatrix(start, start, rows, columns));
            Ok(())
        };
        let lower = lower::factor(floors.len(), 0.5, &copy, ridge, &floors)?.to_matrix();
        let ridge = ridge.max(Posterior::LEAST_RIDGE);
        Ok(Posterior { whitening: whitening.clone(), lower, mean, share, ridge })
    }
}

/// The uncertainty of a fit in a finite basis.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Posterior {
    whitening: Whitening,
    /// The Cholesky factor of the normal equations with their ridge.
    #[serde(with = "crate::save::matrix")]
    lower: Mat<f64>,
    /// The mean of the whitened terms, or zero without an intercept.
    mean: Vec<f64>,
    /// The reciprocal of the total weight, or zero without an intercept.
    share: f64,
    ridge: f64,
}

impl Posterior {
    /// Variances treat a smaller ridge as this, so that they can still be scaled to the noise.
    pub const LEAST_RIDGE: f64 = 1e-150;

    /// The ridge, or [`Self::LEAST_RIDGE`] if that is more.
    pub fn ridge(&self) -> f64 {
        self.ridge
    }

    /// The part of [`Self::variance`] that lies outside the span of the centres.
    pub fn unexplained(&self, x: MatRef<f64>) -> Result<Vec<f64>, RidgeError> {
        self.whitening.unexplained(x)
    }

    /// How much an observation of unit weight at each row of `x` would count in its own prediction.
    ///
    /// Leaving out a sample of weight `w` divides its residual by `1 − w · leverage`.
    pub fn leverage(&self, x: MatRef<f64>) -> Result<Vec<f64>, RidgeError> {
        self.combination(x, 0.0, 1.0)
    }

    /// The variance at each row of `x`, when the noise has the variance `ridge / weight` and the
    /// prior is the kernel's process, or standard normal coefficients.
    pub fn variance(&self, x: MatRef<f64>) -> Result<Vec<f64>, RidgeError> {
        self.combination(x, 1.0, self.ridge)
    }

    fn combination(&self, x: MatRef<f64>, left: f64, own: f64) -> Result<Vec<f64>, RidgeError> {
        self.check()?;
        self.whitening.map_rows(x, |unexplained, mut columns| {
            let mean = faer::ColRef::from_slice(&self.mean);
            columns.as_mut().col_iter_mut().for_each(|mut column| column -= mean);
            dense::solve_lower(self.lower.as_ref(), columns.as_mut());
            let leverages = columns.as_ref().col_iter().map(|c| c.squared_norm_l2() + self.share);
            leverages
                .zip(unexplained)
                .map(|(leverage, rest)| own * leverage + left * rest)
                .collect()
        })
    }

    /// Requires shapes that agree, which those from a file need not.
    fn check(&self) -> Result<(), InputError> {
        let count = self.whitening.terms.count();
        check::shape("the factor", self.lower.as_ref(), count, count)?;
        check::length("the mean", self.mean.len(), count)
    }

    /// The expansion and the residual sums of squares, for the targets that gave `sums`.
    pub(super) fn fit(
        &self,
        design: &Design,
        sums: &Projections,
        levels: &[f64],
    ) -> Result<(Expansion, Vec<Option<f64>>), RidgeError> {
        let Projections { cross, totals, squares } = sums;
        let means: Vec<f64> = totals[1..].iter().map(|total| total * self.share).collect();
        let centered = |j, o| cross[(j, o + 1)] - cross[(j, 0)] * means[o];
        let sides = Mat::from_fn(cross.nrows(), levels.len(), centered);
        let mut beta = sides.clone();
        dense::solve_lower(self.lower.as_ref(), beta.as_mut());
        dense::solve_upper(self.lower.transpose(), beta.as_mut());
        let (mut intercept, mut residuals) = (Vec::new(), Vec::new());
        for (o, mean) in means.iter().enumerate() {
            let beta = beta.col_as_slice(o);
            let offset = self.share * simd::dot(beta, cross.col_as_slice(0));
            intercept.push(levels[o] + mean - offset);
            let explained = simd::dot(beta, sides.col_as_slice(o)) + mean * totals[o + 1];
            let residual = squares[o + 1] - explained - self.ridge * simd::dot(beta, beta);
            residuals.push(Some(residual).filter(|&residual| residual > 1e-8 * squares[o + 1]));
        }
        self.whitening.undo(beta.as_mut());
        for (o, intercept) in intercept.iter_mut().enumerate() {
            *intercept -= simd::dot(beta.col_as_slice(o), &design.shift);
        }
        let terms = design.terms().clone();
        Ok((Parts { terms, coefficients: beta, intercept }.solved()?, residuals))
    }
}
