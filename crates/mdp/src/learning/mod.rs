//! Learning from trials, when the chain is unknown (Remark 1).

mod environment;
mod experience;
mod features;
mod q_learning;
mod temporal;

pub use environment::{Environment, Transition};
pub use experience::Experience;
pub use q_learning::{Learned, QLearning};
pub use temporal::{Evaluator, Table, TemporalDifference};

use core_linalg::check::{self, InputError};

fn check_unit(name: &str, value: f64) -> Result<(), InputError> {
    check::range(name, value, (0.0..=1.0).contains(&value), "from 0 to 1")
}

/// The mean of the iterates over the later half of a run, which removes most of their noise.
struct TailMean {
    steps: usize,
    every: usize,
    sums: Vec<f64>,
    count: f64,
}

impl TailMean {
    fn new(steps: usize, size: usize) -> Self {
        // Snapshots are spaced so that they cost less than the steps between them.
        Self { steps, every: size.max(16), sums: vec![0.0; size], count: 0.0 }
    }

    /// Takes the iterate after `step`, counted from zero, if it is due.
    #[inline]
    fn observe(&mut self, step: usize, iterate: &[f64]) {
        if 2 * step + 1 >= self.steps && (self.steps - 1 - step).is_multiple_of(self.every) {
            core_linalg::simd::axpy(&mut self.sums, 1.0, iterate);
            self.count += 1.0;
        }
    }

    fn finish(self) -> Result<Vec<f64>, crate::Error> {
        let mean: Vec<f64> = self.sums.iter().map(|sum| sum / self.count).collect();
        if mean.iter().all(|value| value.is_finite()) {
            Ok(mean)
        } else {
            Err(crate::Error::Overflow)
        }
    }
}

/// The steps over which a discount carries a value. Without one, a typical episode's length.
fn horizon(discount: f64) -> f64 {
    if discount < 1.0 { (1.0 - discount).recip() } else { 100.0 }
}
