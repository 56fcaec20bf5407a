//! Learning from trials, when the chain is unknown (Remark 1).

mod environment;
mod experience;
mod features;
mod q_learning;
mod tabular;
mod temporal;

pub use environment::{Environment, Transition};
pub use experience::Experience;
pub use q_learning::{Learned, QLearning};
pub use tabular::{Numbered, StateNumber};
pub use temporal::{Evaluator, Table, TemporalDifference};

use core_linalg::check::{self, InputError};

fn check_unit(name: &str, value: f64) -> Result<(), InputError> {
    check::range(name, value, (0.0..=1.0).contains(&value), "from 0 to 1")
}

/// The median of some of the payoffs. Values that start from it, and not from zero, are learned alike
/// whatever constant is added to all payoffs.
fn usual(payoffs: &[f64]) -> f64 {
    crate::approximate::median(payoffs.iter().step_by(payoffs.len().div_ceil(101)).copied())
}

/// A payoff that may be taken from every step, and its discounted sum added to every value.
fn baseline(payoffs: &[f64], terminated: &[bool], discount: f64) -> f64 {
    let is_endless = !terminated.iter().fold(false, |any, &ended| any | ended);
    if discount < 1.0 && is_endless { usual(payoffs) } else { 0.0 }
}

/// The mean of the iterates over the later half of a run, which removes most of their noise.
struct TailMean {
    /// The step after which the next iterate is taken.
    due: usize,
    every: usize,
    sums: Vec<f64>,
    count: f64,
}

impl TailMean {
    fn new(steps: usize, size: usize) -> Self {
        // Snapshots are spaced so that they cost less than the steps between them.
        let every = size.max(16).max((4 * size).min(steps / 64));
        let due = steps - 1 - (steps - 1) / 2 / every * every;
        Self { due, every, sums: vec![0.0; size], count: 0.0 }
    }

    /// Whether to take the iterate after `step`, counted from zero.
    #[inline]
    fn is_due(&self, step: usize) -> bool {
        step == self.due
    }

    /// The steps from `step` up to and including the next one that is due.
    fn steps_until_due(&self, step: usize) -> usize {
        (self.due - step).saturating_add(1)
    }

    fn take(&mut self, iterate: &[f64]) {
        core_linalg::simd::axpy(&mut self.sums, 1.0, iterate);
        (self.due, self.count) = (self.due.saturating_add(self.every), self.count + 1.0);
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

/// TD(λ)'s steps: of the largest order at which both the noise and the slowest error fade.
#[derive(Clone, Copy)]
struct StepSizes {
    trace_length: f64,
    fading: f64,
}

impl StepSizes {
    fn new(discount: f64, decay: f64) -> Self {
        let trace_length = horizon(decay);
        Self { trace_length, fading: 0.5 * (trace_length / horizon(discount)).min(1.0) }
    }

    #[inline]
    fn after(self, updates: usize) -> f64 {
        self.reciprocal(updates).recip()
    }

    #[inline]
    fn reciprocal(self, updates: usize) -> f64 {
        // A signed count converts in one instruction.
        self.trace_length + updates as i64 as f64 * self.fading
    }
}
