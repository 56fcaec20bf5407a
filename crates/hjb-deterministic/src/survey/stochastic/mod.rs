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

use core_linalg::random::Stream;
use faer::MatRef;

use crate::evidence::noise;

/// The noise of `count` paths over `interval`, in neighbouring pairs of opposite sign.
fn paired_kicks(noise: MatRef<f64>, interval: f64, count: usize, stream: &mut Stream) -> Vec<f64> {
    noise::kicks(noise, interval, count / 2, stream)
        .into_iter()
        .flat_map(|kick| [kick, -kick])
        .collect()
}
