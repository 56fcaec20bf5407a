//! Models that are linear in their features.

use std::fmt::Debug;

use faer::MatRef;

/// The kernel or the features have no gradient that can be used here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this kernel or these features have no gradient that can be used here")]
pub struct NoGradient;

/// Functions `φ₁ … φₘ`, of which a model is a linear combination.
pub trait Features: Debug + Send + Sync {
    /// The number of inputs.
    fn inputs(&self) -> usize;

    /// The number of functions.
    fn count(&self) -> usize;

    /// Writes their values at the rows of `x`, as `out[row][feature]`.
    fn values(&self, x: MatRef<f64>, out: &mut [f64]);

    /// Writes their gradients at the rows of `x`, as `out[row][input][feature]`.
    fn gradients(&self, _x: MatRef<f64>, _out: &mut [f64]) -> Result<(), NoGradient> {
        Err(NoGradient)
    }

    /// Roughly the nanoseconds that the values of one row take. It decides when threads pay.
    fn cost(&self) -> f64 {
        2.0 * self.count() as f64
    }
}
