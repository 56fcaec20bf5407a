//! The loop around every method that works on all samples at once.

use core_linalg::progress;
use core_linalg::simd::dot;

use super::fit::{Run, has_exploded};
use crate::engine::Trajectory;
use crate::problem::finite;
use crate::{Error, Record, Stop, Trainer};

/// The iterations over which the gain is measured.
const WINDOW: usize = 20;

/// The most iterations of a method that is to stop by itself.
const LIMIT: usize = 50_000;

/// An objective below this share of its first value counts as zero in the test of the gain.
const NEGLIGIBLE: f64 = 1e-5;

/// A method at its current iterate.
pub(super) trait Iteration {
    /// Moves on, or returns `false` if no step lowers the objective.
    fn advance(&mut self) -> Result<bool, Error>;
    fn current(&self) -> Iterate<'_>;

    /// The objective of a network that has learnt nothing. Just below it lies a plateau, where
    /// gains are measured against what has been learnt so far.
    fn ceiling(&self) -> f64 {
        f64::INFINITY
    }
}

/// Where a method stands.
pub(super) struct Iterate<'a> {
    pub point: &'a [f64],
    pub value: f64,
    pub gradient: &'a [f64],
    /// The work so far, in gradients on all samples.
    pub passes: f64,
}

impl<'a> Iterate<'a> {
    pub fn along(path: &'a Trajectory, passes: f64) -> Self {
        Self { point: &path.parameters, value: path.value, gradient: &path.gradient, passes }
    }

    fn record(&self) -> Record {
        let gradient_norm = Some(dot(self.gradient, self.gradient).sqrt());
        Record { objective: self.value, gradient_norm, validation: None, passes: self.passes }
    }
}

pub(super) fn run(mut iteration: impl Iteration, trainer: &Trainer) -> Result<Run, Error> {
    let start = iteration.current();
    let first = finite("the objective at the start", start.value)?;
    let mut history = vec![start.record()];
    finite("the gradient at the start", history[0].gradient_norm.unwrap_or_default())?;
    let (mut parameters, mut lowest) = (start.point.to_vec(), vec![first]);
    let ceiling = iteration.ceiling();
    let margin = |value: f64| {
        trainer.tolerance * (value.abs().min((ceiling - value).abs()) + NEGLIGIBLE * first.abs())
    };
    let stop = loop {
        let (done, best) = (history.len() - 1, lowest[history.len() - 1]);
        // Only the basic method of successive approximations can end above its best.
        let value = history[done].objective;
        let astray = value > best + margin(best).max(1e-9 * first.abs());
        match trainer.iterations {
            _ if has_exploded(value, first) => break Stop::Diverged,
            Some(wanted) if done == wanted => {
                break if astray { Stop::Diverged } else { Stop::Completed };
            }
            None if done >= WINDOW && lowest[done - WINDOW] - best <= margin(best) => {
                break if astray { Stop::Diverged } else { Stop::Stalled };
            }
            None if done == LIMIT => break Stop::Exhausted,
            _ => progress::report("iterations", done, trainer.iterations)?,
        }
        if !iteration.advance()? {
            break if astray { Stop::Diverged } else { Stop::Stationary };
        }
        let now = iteration.current();
        history.push(now.record());
        if now.value <= best && now.value.is_finite() {
            parameters.copy_from_slice(now.point);
        }
        lowest.push(best.min(now.value));
    };
    Ok(Run { parameters, history, stop })
}
