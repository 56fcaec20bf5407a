//! The survey's two methods for controlled diffusions (section 5), by name.
//!
//! [`solve`](crate::solve) also takes noise, and is the one to use for a law that is near optimal.

mod field;
mod objective;
mod parametric;
mod value_gradient;

pub use field::GradientField;
pub use parametric::{ParametricFeedback, ParametricSolver, Schedule};
pub use value_gradient::{Start, ValueGradientIteration, ValueGradientSolver};

use core_linalg::dynamics::Stepper;
use core_linalg::progress;
use core_linalg::random::Stream;

use crate::evidence::noise;
use crate::{Error, Problem};

/// Follows the batch `x` for so many `steps` of length `h`, by the midpoint rule between kicks of
/// noise. Neighbouring paths get opposite kicks. `field(step, is_middle, x, velocities)` is called at
/// the start of each step, and then at its middle.
fn follow(
    problem: &Problem,
    mut x: Vec<f64>,
    (steps, h): (usize, f64),
    stream: &mut Stream,
    mut field: impl FnMut(usize, bool, &[f64], &mut [f64]) -> Result<(), Error>,
) -> Result<(), Error> {
    let (mut stepper, pairs) = (Stepper::midpoint(x.len()), x.len() / problem.states() / 2);
    for k in 0..steps {
        progress::report("simulating paths", k, Some(steps))?;
        if let Some(noise) = problem.noise() {
            let kicks = noise::kicks(noise, if k == 0 { 0.5 * h } else { h }, pairs, stream);
            for (pair, kick) in x.chunks_exact_mut(2).zip(kicks) {
                (pair[0], pair[1]) = (pair[0] + kick, pair[1] - kick);
            }
        }
        let mut outcome = Ok(());
        stepper.step(0.0, h, &mut x, |time, x, velocities| {
            if outcome.is_ok() {
                outcome = field(k, time > 0.0, x, velocities);
            }
        });
        outcome?;
    }
    Ok(())
}
