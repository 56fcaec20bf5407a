//! Length scales and the ridge, chosen by exact leave-one-out.
//!
//! A trial costs the cube of its rows, so wide scans see few rows and the last steps see many.

mod per_input;
mod scalings;
mod screening;
mod search;
mod width;

use core_linalg::kernel::PrimalFit;
use core_linalg::kernel::{Basis, Columns, Data, Kernel, NormalEquations, Observed, Ridge};
use core_linalg::progress;
pub use scalings::{bulks, columns, gradient_lengths};
pub use search::Ladder;

use crate::held_out::{HeldOut, PROBES, dual_factor};
use crate::repeats::Repeats;
use crate::table::{first, kinds};
use crate::{Error, Penalty};

/// The observations on which length scales are scanned, and then refined.
const SCAN: usize = 400;
const REFINE: usize = 1000;

/// The observations on which the ridge of an exact fit is chosen.
const RIDGE: usize = 3000;

/// The log-likelihood that a ridge must gain for each decade that it lies below a hundredth.
const DECADE: f64 = 0.5;

/// Scores settings on the first rows of a sample.
#[derive(Clone)]
pub struct Tuner<'a> {
    pub sample: Data<'a>,
    pub repeats: &'a Repeats<'a>,
    /// In the unit of the sample's weights.
    pub penalty: Penalty,
    pub intercept: bool,
    pub observed: Observed,
    pub seed: u64,
    /// The size of each output, so that each counts alike whatever its unit.
    pub sizes: Vec<f64>,
}

/// The mean of `k(x, x)` over the first rows.
pub fn prior_variance(kernel: &Kernel, data: &Data) -> Result<f64, Error> {
    if kernel.family().is_stationary() {
        return Ok(1.0);
    }
    let x = first(data, 32).x;
    let mean = kernel.matrix(x, x)?.diagonal().column_vector().sum() / x.nrows() as f64;
    Ok(if mean.is_normal() { mean.abs() } else { 1.0 })
}

/// The unexplained variance, per centre, that a ridge hides when the rows weigh `weight`.
pub fn negligible(ridge: f64, weight: f64) -> f64 {
    0.1 * ridge / weight
}

impl<'a> Tuner<'a> {
    pub fn new(
        repeats: &'a Repeats<'a>,
        penalty: &Penalty,
        intercept: bool,
        observed: Observed,
        seed: u64,
    ) -> Result<Self, Error> {
        let sample = repeats.table.data();
        let Columns { means, spreads, .. } = Columns::of(sample.y, sample.weights)?;
        // A constant output tells settings apart only if there is no intercept to fit it.
        let size = |(spread, mean): (f64, f64)| match spread.is_finite() || intercept {
            true => spread,
            false => mean.abs().max(f64::MIN_POSITIVE),
        };
        let sizes = spreads.into_iter().zip(means).map(size).collect();
        let penalty = penalty.in_unit(repeats.table.unit());
        Ok(Self { sample, repeats, penalty, intercept, observed, seed, sizes })
    }

    /// The ridge of an exact fit, sought near `guess` if there is one.
    pub fn exact_ridge(&self, kernel: &Kernel, guess: Option<f64>) -> Result<f64, Error> {
        let rows = self.rows(RIDGE);
        Ok(self.ridges(kernel)?.minimize(guess, 1, |ridge| self.score(kernel, ridge, &rows))?.0)
    }

    /// A ridge of the right order of magnitude.
    pub fn rough_ridge(&self, kernel: &Kernel) -> Result<f64, Error> {
        let rows = self.rows(REFINE);
        Ok(self.ridges(kernel)?.minimize(None, 4, |ridge| self.score(kernel, ridge, &rows))?.0)
    }

    /// The ridge of a finite fit to rows of total weight `weight`, and its loss. `settings` has the
    /// basis, and for Nyström centres a guess.
    pub fn finite_ridge(
        &self,
        settings: &Ridge,
        equations: &NormalEquations,
        weight: f64,
        rough: bool,
    ) -> Result<(f64, f64), Error> {
        let (ladder, guess) = match &settings.basis {
            Basis::Nystrom { kernel, .. } => (self.ridges(kernel)?, Some(settings.ridge)),
            // Features may come in any units, so their ladder reaches below the smallest.
            _ => {
                let decades = (equations.least_scale() / equations.scale()).log10().max(-280.0);
                (self.ladder(equations.scale(), (decades - 12.0).min(-24.0) as i32), None)
            }
        };
        let probes = first(&self.sample, PROBES);
        let (mut known, mut best) =
            (vec![(f64::INFINITY, vec![0.0; probes.x.nrows()])], f64::INFINITY);
        let loss = |ridge: f64| {
            progress::report("choosing the ridge", 0, None)?;
            let fit = equations.solve(ridge)?;
            let fitted = fit.expansion.predict(probes.x)?;
            let loss = |leverages: &[f64]| {
                let held = HeldOut::finite(&fitted, leverages, &fit.posterior, &probes);
                self.finite_loss(&fit, &held, &probes, weight)
            };
            // Leverages are most of the cost. Those of a larger ridge are lower, and bound the loss.
            let larger = known.partition_point(|known| known.0 >= ridge);
            if best.is_finite() && !search::improves(loss(&known[larger - 1].1), best) {
                return Ok(f64::INFINITY);
            }
            known.insert(larger, (ridge, fit.posterior.leverage(probes.x)?));
            let found = loss(&known[larger].1);
            best = best.min(found);
            Ok(found)
        };
        ladder.minimize(guess, if rough { 4 } else { 1 }, loss)
    }

    /// The mean squared leave-one-out error of a finite fit to rows of total weight `weight`,
    /// relative to the outputs' sizes.
    fn finite_loss(&self, fit: &PrimalFit, held: &HeldOut, probes: &Data, weight: f64) -> f64 {
        let ridge = fit.posterior.ridge();
        let output = |(o, size): (usize, &f64)| {
            let (mut left_out, mut fitted) = (0.0, 0.0);
            for (i, (&e, p)) in held.residuals.col(o).iter().zip(&held.precisions).enumerate() {
                left_out += self.repeats.square(i, o, e, p * ridge, *size);
                fitted += (e / size * p * ridge).powi(2);
            }
            // The residuals of all the rows are known, so the probes need only estimate how much
            // leaving out adds to them. That has far less noise.
            let known = fit.residual_squares[o].filter(|_| kinds(probes) == 1);
            let unknown = known.map_or(left_out, |_| left_out - fitted);
            unknown / probes.total_weight() + known.unwrap_or(0.0) / size / size / weight
        };
        self.sizes.iter().enumerate().map(output).sum()
    }

    /// Whether the rows are too few for leaving one out to tell settings apart: the others then
    /// predict it by a constant. The fit passes through such rows.
    fn is_blind(&self) -> bool {
        let rows = self.sample.x.nrows();
        let single = |row| self.repeats.independent(row) == 1.0;
        rows <= 1 + usize::from(self.intercept) && kinds(&self.sample) == 1 && (0..rows).all(single)
    }

    /// The first rows, with at most this many observations.
    fn rows(&self, observations: usize) -> Data<'a> {
        first(&self.sample, (observations / kinds(&self.sample)).max(2))
    }

    /// The ridges to choose from for a kernel.
    fn ridges(&self, kernel: &Kernel) -> Result<Ladder, Error> {
        let weight = self.sample.total_weight() / self.sample.x.nrows() as f64;
        Ok(self.ladder(weight * prior_variance(kernel, &self.sample)?, -11))
    }

    /// The user's ridges, or four to a decade from `10^lowest` units to a thousand.
    fn ladder(&self, unit: f64, lowest: i32) -> Ladder {
        let unit = if unit.is_normal() { unit.abs() } else { 1.0 };
        match &self.penalty {
            Penalty::Auto if self.is_blind() => Ladder::among(&[1e-9 * unit]),
            given if self.is_blind() => Ladder::among(&[given.least()]),
            Penalty::Fixed(ridge) => Ladder::among(&[*ridge]),
            Penalty::Among(ridges) => Ladder::among(ridges),
            Penalty::Auto => Ladder::geometric(unit, 10f64.powf(0.25), 4 * lowest..=12, 8),
        }
    }

    fn settings(&self, basis: Basis, ridge: f64) -> Ridge {
        Ridge { basis, ridge, intercept: self.intercept, observed: self.observed.clone() }
    }

    /// What a ridge of our own choosing costs in log-likelihood, and the derivative of that in its
    /// logarithm. `highest` is the top of its ladder.
    ///
    /// A nearly flat kernel with a tiny ridge acts as a polynomial, which often ties with a moderate
    /// one on the rows and is far worse beyond them. This prior decides such ties.
    fn charge(&self, ridge: f64, highest: f64) -> (f64, f64) {
        let decades = (highest / ridge).log10() - 5.0;
        let charged = matches!(self.penalty, Penalty::Auto) && decades > 0.0;
        if charged { (DECADE * decades, -DECADE / std::f64::consts::LN_10) } else { (0.0, 0.0) }
    }

    /// The loss with that charge, which fades as the rows grow.
    fn score(&self, kernel: &Kernel, ridge: f64, rows: &Data) -> Result<f64, Error> {
        let (charge, _) = self.charge(ridge, self.ridges(kernel)?.bounds().1);
        let readings: f64 = (0..rows.x.nrows()).map(|row| self.repeats.independent(row)).sum();
        Ok(self.loss(kernel, ridge, rows)? * (2.0 * charge / readings).exp())
    }

    /// The mean squared leave-one-out error of the exact fit, relative to the outputs' sizes.
    fn loss(&self, kernel: &Kernel, ridge: f64, rows: &Data) -> Result<f64, Error> {
        let loss = self.squares(kernel, ridge, rows)?.iter().sum::<f64>() / rows.total_weight();
        Ok(if loss.is_nan() { f64::INFINITY } else { loss })
    }

    /// Each observation's weighted part of that.
    fn squares(&self, kernel: &Kernel, ridge: f64, rows: &Data) -> Result<Vec<f64>, Error> {
        let factor = dual_factor(&self.settings(kernel.clone().into(), ridge), rows)?;
        let HeldOut { residuals, precisions } = HeldOut::exact(&factor, rows)?;
        let square = |(j, precision): (usize, &f64)| {
            let output = |(o, &size): (usize, &f64)| match j < rows.x.nrows() {
                true => self.repeats.square(j, o, residuals[(j, o)], precision * ridge, size),
                false => (residuals[(j, o)] / size).powi(2),
            };
            self.sizes.iter().enumerate().map(output).sum()
        };
        Ok(precisions.iter().enumerate().map(square).collect())
    }
}
