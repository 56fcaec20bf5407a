//! The kernel, its length scales and the ridge, chosen by exact leave-one-out.
//!
//! A trial costs the cube of its rows, so wide scans see few rows and the last steps see many.

mod contest;
mod finite;
mod neighbors;
mod parts;
mod patches;
mod per_input;
mod periods;
mod rivals;
mod scalings;
mod screening;
mod search;
mod shape;
mod width;

use core_linalg::kernel::{
    Basis, Columns, Data, DualFactor, Family, Kernel, Observed, Posterior, Ridge,
};
pub use parts::lacks_periods;
pub use patches::Patches;
pub use rivals::Chosen;
pub use scalings::{columns, gradient_lengths};
pub use search::Ladder;

use crate::centers::prior_variance;
use crate::held_out::{HeldOut, dual_factor};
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

/// The readings at which the likelihood has half the say in a score. Leaving one out trusts no model,
/// but on few rows it is too noisy: of the settings that it tries, some pass by luck.
const FEW: f64 = 30.0;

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

/// Whether a family's kernels fall off with the distance between two rows.
pub fn is_local(family: &Family) -> bool {
    family.is_stationary() && !matches!(family, Family::Periodic { .. })
}

/// Whether squared errors fall from `before` to `after` by more than the standard error.
fn gains(before: &[f64], after: &[f64]) -> bool {
    let gains = faer::Mat::from_fn(before.len(), 1, |i, _| before[i] - after[i]);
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

    /// The independent readings in the first rows.
    fn readings(&self, rows: &Data) -> f64 {
        (0..rows.x.nrows()).map(|row| self.repeats.independent(row)).sum()
    }

    /// The mean squared leave-one-out error of the exact fit, relative to the outputs' sizes. The
    /// likelihood and that charge have a say in it, which fades as the rows grow.
    fn score(&self, kernel: &Kernel, ridge: f64, rows: &Data) -> Result<f64, Error> {
        let factor = dual_factor(&self.settings(kernel.clone().into(), ridge), rows)?;
        let loss = self.squares_of(&factor, ridge, rows)?.iter().sum::<f64>() / rows.total_weight();
        let (charge, _) = self.charge(ridge, self.ridges(kernel)?.bounds().1);
        let readings = self.readings(rows);
        let say = FEW / (FEW + readings);
        let blend = loss.powf(1.0 - say) * self.surprise(&factor, ridge, rows).powf(say);
        Ok(if blend.is_nan() { f64::INFINITY } else { blend * (2.0 * charge / readings).exp() })
    }

    /// The variance of independent errors that would be as likely as the rows are under the Gaussian
    /// process, at its best amplitude.
    fn surprise(&self, factor: &DualFactor, ridge: f64, rows: &Data) -> f64 {
        let (count, ridge) = (rows.x.nrows(), ridge.max(Posterior::LEAST_RIDGE));
        let merged = (0..count).filter(|&row| self.repeats.independent(row) > 1.0);
        let scatter = |row: usize| -> f64 {
            let output = |(o, size): (usize, &f64)| (self.repeats.scatter(row, o) / size).powi(2);
            self.sizes.iter().enumerate().map(output).sum()
        };
        let misfit = factor.misfit(rows, &self.sizes) + merged.map(scatter).sum::<f64>() / ridge;
        let repeated = self.readings(rows) - count as f64;
        let freedom =
            ((count * kinds(rows)) as f64 + repeated - f64::from(self.intercept)).max(1.0);
        misfit / freedom * ((factor.log_determinant() + repeated * ridge.ln()) / freedom).exp()
    }

    /// Each observation's weighted and squared leave-one-out error, relative to the outputs' sizes.
    fn squares(&self, kernel: &Kernel, ridge: f64, rows: &Data) -> Result<Vec<f64>, Error> {
        self.squares_of(
            &dual_factor(&self.settings(kernel.clone().into(), ridge), rows)?,
            ridge,
            rows,
        )
    }

    fn squares_of(&self, factor: &DualFactor, ridge: f64, rows: &Data) -> Result<Vec<f64>, Error> {
        let HeldOut { residuals, precisions } = HeldOut::exact(factor, rows)?;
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
