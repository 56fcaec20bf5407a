//! Values by simulation (2.10), with confidence intervals.

use std::f64::consts::FRAC_PI_2;

use core_linalg::random::Stream;
use core_linalg::{check, parallel, progress};
use faer::MatRef;

use super::simulator::{BATCH, Paths};
use super::{Simulator, check_no_actions, checked_states};
use crate::Error;

/// The settings of Monte Carlo evaluation.
#[derive(Clone, Debug, PartialEq)]
pub struct MonteCarlo {
    /// The paths from each state. Default 1,000.
    pub paths: usize,
    /// The chance that an interval holds the true value. Default 0.95.
    pub confidence: f64,
    /// Paths are cut once the discount has fallen to this. Default 1e-6.
    pub cutoff: f64,
    /// A path that is neither cut nor terminated after this many steps is an error. Default 10⁶.
    pub max_steps: usize,
    /// Default 0.
    pub seed: u64,
}

impl Default for MonteCarlo {
    fn default() -> Self {
        Self { paths: 1000, confidence: 0.95, cutoff: 1e-6, max_steps: 1_000_000, seed: 0 }
    }
}

/// Estimated values.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// The mean discounted payoff from each state.
    pub values: Vec<f64>,
    /// The standard error of each mean.
    pub standard_errors: Vec<f64>,
    /// Half the width of each confidence interval: Student's, plus what the cut could have left
    /// out if no later payoff exceeds the largest one seen.
    pub margins: Vec<f64>,
}

impl MonteCarlo {
    /// Estimates the value of each row of `states`. With a discount of 1, paths must terminate.
    pub fn evaluate(
        &self,
        chain: &dyn Simulator,
        discount: f64,
        states: MatRef<f64>,
    ) -> Result<Estimate, Error> {
        let Self { paths, confidence, cutoff, .. } = *self;
        check_no_actions(chain)?;
        check::range("discount", discount, (0.0..=1.0).contains(&discount), "from 0 to 1")?;
        check::at_least("paths", paths, 2)?;
        for (name, value) in [("confidence", confidence), ("cutoff", cutoff)] {
            check::range(name, value, value > 0.0 && value < 1.0, "between 0 and 1")?;
        }
        let (starts, size) = (checked_states(chain, states)?, chain.state_size());
        check::memory("paths", 16.0 * states.nrows() as f64 * paths as f64)?;

        // Each path's total, and a bound on what the cut left out.
        let mut totals = vec![(0.0, 0.0); states.nrows() * paths];
        let (count, shares) = (totals.len(), if chain.cost() > 0.0 { 4 } else { 1 });
        let block = count.div_ceil(shares).clamp(256, BATCH);
        let work =
            chain.cost() * count as f64 * (cutoff.ln() / discount.ln()).abs().clamp(1.0, 100.0);
        parallel::try_for_each(totals.chunks_mut(block).enumerate(), work, |(index, totals)| {
            let first = index * block;
            let states = (first..first + totals.len())
                .flat_map(|path| &starts[path / paths * size..][..size]);
            let mut paths = Paths::new(
                chain,
                discount,
                states.copied().collect(),
                Stream::new(self.seed, index as u64),
            );
            while paths.weight > cutoff && !paths.alive.is_empty() {
                progress::report("simulating", first, Some(count))?;
                if paths.steps == self.max_steps {
                    return Err(Error::EndlessPath { steps: paths.steps });
                }
                paths.step()?;
            }
            totals.iter_mut().zip(&paths.totals).for_each(|(slot, &total)| slot.0 = total);
            for &path in &paths.alive {
                totals[path].1 = paths.largest[path] * paths.weight / (1.0 - discount);
            }
            Ok(())
        })?;

        let quantile = student_quantile(confidence, paths - 1);
        let mut estimate = Estimate { values: vec![], standard_errors: vec![], margins: vec![] };
        for totals in totals.chunks(paths) {
            let mean = totals.iter().map(|total| total.0 / paths as f64).sum::<f64>();
            // Squares of the payoffs' own scale could overflow.
            let scale = totals
                .iter()
                .fold(f64::MIN_POSITIVE, |most, total| most.max((total.0 - mean).abs()));
            let spread = scale
                * totals.iter().map(|total| ((total.0 - mean) / scale).powi(2)).sum::<f64>().sqrt();
            let error = spread / (paths as f64 * (paths - 1) as f64).sqrt();
            let tail = totals.iter().map(|total| total.1 / paths as f64).sum::<f64>();
            if !(quantile * error + tail).is_finite() {
                return Err(Error::Overflow);
            }
            estimate.values.push(mean);
            estimate.standard_errors.push(error);
            estimate.margins.push(quantile * error + tail);
        }
        Ok(estimate)
    }
}

/// The t for which Student's distribution puts `confidence` on [−t, t].
fn student_quantile(confidence: f64, freedom: usize) -> f64 {
    // Fewer degrees of freedom only widen the interval, and an even number has a finite series.
    let freedom = if freedom > 100 { freedom.min(2000) & !1 } else { freedom };
    let mass = |angle: f64| {
        let (sin, cos) = angle.sin_cos();
        let (mut term, mut sum) = (if freedom.is_multiple_of(2) { 1.0 } else { cos }, 0.0);
        for k in (freedom % 2 + 2..=freedom).step_by(2) {
            sum += term;
            term *= cos * cos * (k - 1) as f64 / k as f64;
        }
        if freedom.is_multiple_of(2) { sin * sum } else { (angle + sin * sum) / FRAC_PI_2 }
    };
    let halve = |(low, high): (f64, f64), _| {
        let middle = 0.5 * (low + high);
        if mass(middle) < confidence { (middle, high) } else { (low, middle) }
    };
    (0..50).fold((0.0, FRAC_PI_2), halve).1.tan() * (freedom as f64).sqrt()
}

#[test]
fn student_quantiles_match_the_tables() {
    for (freedom, expected) in [(1, 12.706), (2, 4.303), (5, 2.571), (30, 2.042), (100_000, 1.96)] {
        assert!((student_quantile(0.95, freedom) - expected).abs() < 2e-3, "{freedom}");
    }
}
