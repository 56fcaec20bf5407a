//! The loop around every method that works on all samples at once.

use core_linalg::progress;
use core_linalg::simd::dot;

use super::fit::{Run, has_exploded};
use crate::engine::Trajectory;
use crate::finite::finite;
use crate::{Error, Record, Stop, Trainer};

/// The iterations over which the gain is measured.
const WINDOW: usize = 20;

/// The most iterations of a method that is to stop by itself.
const LIMIT: usize = 50_000;

/// An objective below this share of its first value counts as zero in the test of the gain.
const NEGLIGIBLE: f64 = 1e-5;

/// A rise by less than this share of the first objective is no sign of divergence.
const ROUNDING: f64 = 1e-9;

/// A method at its current iterate.
pub(super) trait Iteration {
    /// Moves on, or returns `false` if no step lowers the objective.
    fn advance(&mut self) -> Result<bool, Error>;
    fn current(&self) -> Iterate<'_>;

    /// The size against which gains are measured when the objective is `value`.
    fn scale(&self, value: f64) -> f64 {
        value.abs()
    }
}

/// The current point of a method.
pub(super) struct Iterate<'a> {
    pub point: &'a [f64],
    pub value: f64,
    pub gradient: &'a [f64],
    /// The work so far, in gradients on all samples.
    pub passes: f64,
}

impl<'a> Iterate<'a> {
    pub fn of(path: &'a Trajectory, passes: f64) -> Self {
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
    let stop = loop {
        let (done, best) = (history.len() - 1, lowest[history.len() - 1]);
        let margin = trainer.tolerance * (iteration.scale(best) + NEGLIGIBLE * first.abs());
        // Only the basic method of successive approximations can end above its best.
        let value = history[done].objective;
        let has_risen = value > best + margin.max(ROUNDING * first.abs());
        match trainer.iterations {
            _ if has_exploded(value, first) => break Stop::Diverged,
            Some(wanted) if done == wanted => {
                break if has_risen { Stop::Diverged } else { Stop::Completed };
            }
            None if done >= WINDOW && lowest[done - WINDOW] - best <= margin => {
                break if has_risen { Stop::Diverged } else { Stop::Stalled };
            }
            None if done == LIMIT => break Stop::Exhausted,
            _ => progress::report("iterations", done, trainer.iterations)?,
        }
        if !iteration.advance()? {
            break if has_risen { Stop::Diverged } else { Stop::Stationary };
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
