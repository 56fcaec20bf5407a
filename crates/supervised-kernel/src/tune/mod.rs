//! The kernel, its length scales and the ridge, chosen by exact leave-one-out.
//!
//! A trial costs the cube of its rows, so wide scans see few rows and the last steps see many.

mod alternatives;
mod candidates;
mod cells;
mod composite;
mod finite;
mod patches;
mod per_input;
mod periods;
mod scalings;
mod screening;
mod selection;
mod shape;
mod width;

pub use alternatives::Chosen;
pub use candidates::Candidates;
pub use composite::lacks_periods;
use core_linalg::kernel::{Basis, Columns, Data, DualFactor, Family, Kernel, Observed};
use core_linalg::kernel::{Posterior, Ridge};
use faer::Mat;
pub use patches::Patches;
pub use scalings::{columns, gradient_lengths};

use crate::centers::prior_variance;
use crate::held_out::{HeldOut, dual_factor};
use crate::process::log_determinant;
use crate::repeats::Repeats;
use crate::table::{first, kinds};
use crate::{Error, Penalty};

/// The observations on which length scales are scanned, and then refined.
const SCAN: usize = 400;
const REFINE: usize = 1000;

/// The observations on which the ridge of an exact fit is chosen.
const RIDGE: usize = 3000;

/// The most observations on which anything is chosen.
const MOST: usize = 20_000;

/// With this many readings, the likelihood and the leave-one-out error count equally in a score.
/// The second assumes no model, but on few rows it is so noisy that bad settings win by chance.
const FEW: f64 = 30.0;

/// Ridges are tried four to a decade, over these powers of ten times the kernel's diagonal.
const PER_DECADE: usize = 4;
const RIDGE_POWERS: (i32, i32) = (-11, 3);

/// A ridge below this power of ten must gain so much log-likelihood for each further decade.
const MODERATE_POWER: i32 = -2;
const DECADE_COST: f64 = 0.5;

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

/// How well some settings predict rows that are left out.
struct Score {
    loss: f64,
    /// Each observation's weighted and squared error, relative to the outputs' sizes.
    squares: Vec<f64>,
}

/// Whether a family's kernels fall off with the distance between two rows.
pub fn is_local(family: &Family) -> bool {
    family.is_stationary() && !matches!(family, Family::Periodic { .. })
}

/// Whether errors fall from `before` to `after` by more than the standard error, given their squares.
///
/// It compares absolute errors: one large square would inflate the standard error as much as the
/// gain, and hide an improvement in every other row.
fn gains(before: &[f64], after: &[f64]) -> bool {
    let gains = Mat::from_fn(before.len(), 1, |i, _| before[i].sqrt() - after[i].sqrt());
    let root = (before.len() as f64).sqrt();
    Columns::of(gains.as_ref(), None).is_ok_and(|all| all.means[0] > all.spreads[0] / root)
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

    /// The same scoring, on some of the same rows.
    fn on<'b>(&self, repeats: &'b Repeats<'b>) -> Tuner<'b> {
        let Self { penalty, intercept, observed, seed, sizes, .. } = self.clone();
        Tuner { sample: repeats.table.data(), repeats, penalty, intercept, observed, seed, sizes }
    }

    /// Whether the rows are too few for leaving one out to tell settings apart: the others then
    /// predict it by a constant. The fit passes through such rows.
    fn is_too_small(&self) -> bool {
        let rows = self.sample.x.nrows();
        let single = |row| self.repeats.independent(row) == 1.0;
        rows <= 1 + usize::from(self.intercept) && kinds(&self.sample) == 1 && (0..rows).all(single)
    }

    /// The first rows, with at most this many observations.
    fn rows(&self, observations: usize) -> Data<'a> {
        first(&self.sample, (observations / kinds(&self.sample)).max(2))
    }

    /// The ridges to choose from for a kernel.
    fn ridges(&self, kernel: &Kernel) -> Result<Candidates, Error> {
        let weight = self.sample.total_weight() / self.sample.x.nrows() as f64;
        Ok(self.ridges_from(weight * prior_variance(kernel, &self.sample)?, RIDGE_POWERS.0))
    }

    /// The user's ridges, or a geometric series from `10^lowest` times the `unit`.
    fn ridges_from(&self, unit: f64, lowest: i32) -> Candidates {
        let unit = if unit.is_normal() { unit.abs() } else { 1.0 };
        match &self.penalty {
            Penalty::Auto if self.is_too_small() => Candidates::among(&[1e-9 * unit]),
            given if self.is_too_small() => Candidates::among(&[given.least()]),
            Penalty::Fixed(ridge) => Candidates::among(&[*ridge]),
            Penalty::Among(ridges) => Candidates::among(ridges),
            Penalty::Auto => {
                let steps = PER_DECADE as i32;
                let (ratio, powers) =
                    (10f64.powf(1.0 / f64::from(steps)), steps * lowest..=steps * RIDGE_POWERS.1);
                Candidates::geometric(unit, ratio, powers, 2 * PER_DECADE)
            }
        }
    }

    fn settings(&self, basis: Basis, ridge: f64) -> Ridge {
        Ridge { basis, ridge, intercept: self.intercept, observed: self.observed.clone() }
    }

    /// The negative log prior of a tuned ridge, and its derivative in the logarithm of the ridge.
    /// `highest` is the largest candidate.
    ///
    /// A nearly flat kernel with a tiny ridge acts as a polynomial, which often ties with a moderate
    /// one on the rows and is far worse beyond them. This prior decides such ties.
    fn ridge_prior(&self, ridge: f64, highest: f64) -> (f64, f64) {
        let decades = (highest / ridge).log10() - f64::from(RIDGE_POWERS.1 - MODERATE_POWER);
        let is_small = matches!(self.penalty, Penalty::Auto) && decades > 0.0;
        if is_small {
            (DECADE_COST * decades, -DECADE_COST / std::f64::consts::LN_10)
        } else {
            (0.0, 0.0)
        }
    }

    /// The independent readings in the first rows.
    fn readings(&self, rows: &Data) -> f64 {
        (0..rows.x.nrows()).map(|row| self.repeats.independent(row)).sum()
    }

    /// The mean squared leave-one-out error of the exact fit, relative to the outputs' sizes. It is
    /// blended with the likelihood and the ridge's prior, whose weights fade as the rows grow.
    fn score(&self, kernel: &Kernel, ridge: f64, rows: &Data) -> Result<Score, Error> {
        let factor = dual_factor(&self.settings(kernel.clone().into(), ridge), rows)?;
        let held = HeldOut::exact(&factor, rows)?;
        let (squares, readings) = (self.squares(&held, ridge, rows), self.readings(rows));
        let (error, share) =
            (squares.iter().sum::<f64>() / rows.total_weight(), FEW / (FEW + readings));
        let blend =
            error.powf(1.0 - share) * self.likely_variance(&factor, &held, ridge, rows).powf(share);
        let (prior, _) = self.ridge_prior(ridge, self.ridges(kernel)?.bounds().1);
        let loss =
            if blend.is_nan() { f64::INFINITY } else { blend * (2.0 * prior / readings).exp() };
        Ok(Score { loss, squares })
    }

    /// The ridge of least loss for a kernel, and that loss: see [`Candidates::minimize`].
    fn best_ridge(
        &self,
        kernel: &Kernel,
        guess: Option<f64>,
        finest: usize,
        rows: &Data,
    ) -> Result<(f64, f64), Error> {
        let loss = |ridge| Ok(self.score(kernel, ridge, rows)?.loss);
        self.ridges(kernel)?.minimize(guess, finest, loss)
    }

    /// The variance of independent errors that would be as likely as the rows are under the Gaussian
    /// process, at its best amplitude.
    fn likely_variance(&self, factor: &DualFactor, held: &HeldOut, ridge: f64, rows: &Data) -> f64 {
        let (count, ridge) = (rows.x.nrows(), ridge.max(Posterior::LEAST_RIDGE));
        let merged = (0..count).filter(|&row| self.repeats.independent(row) > 1.0);
        let scatter = |row: usize| -> f64 {
            let output = |(o, size): (usize, &f64)| (self.repeats.scatter(row, o) / size).powi(2);
            self.sizes.iter().enumerate().map(output).sum()
        };
        // The misfit is `yᵀ P y`, where `P y` is each residual times its precision.
        let (y, sizes) = (factor.targets(rows), &self.sizes);
        let term =
            |j, o| held.residuals[(j, o)] / sizes[o] * held.precisions[j] * (y[(j, o)] / sizes[o]);
        let misfit = Mat::from_fn(y.nrows(), y.ncols(), term).sum()
            + merged.map(scatter).sum::<f64>() / ridge;
        let repeated = self.readings(rows) - count as f64;
        let freedom =
            ((count * kinds(rows)) as f64 + repeated - f64::from(self.intercept)).max(1.0);
        misfit / freedom * ((log_determinant(factor) + repeated * ridge.ln()) / freedom).exp()
    }

    fn squares(
        &self,
        HeldOut { residuals, precisions }: &HeldOut,
        ridge: f64,
        rows: &Data,
    ) -> Vec<f64> {
        let square = |(j, precision): (usize, &f64)| {
            let output = |(o, &size): (usize, &f64)| match j < rows.x.nrows() {
                true => self.repeats.square(j, o, residuals[(j, o)], precision * ridge, size),
                false => (residuals[(j, o)] / size).powi(2),
            };
            self.sizes.iter().enumerate().map(output).sum()
        };
        precisions.iter().enumerate().map(square).collect()
    }
}
