//! Kernels, feature maps and the ridge fit to values and gradients.
//!
//! A [`Ridge`] minimises `Σ wᵢ |f(xᵢ) − yᵢ|² + γ ‖f‖²` over the span of a [`Basis`], and the result
//! is an [`Expansion`]. With a kernel it solves the *dual* system `(K + γ W⁻¹) c = y`, which has an
//! unknown for each observation. With features or Nyström centres it solves the *primal* normal
//! equations, whose [`Moments`] are summed over blocks of rows.
//!
//! Samples are rows throughout.

mod basis;
mod centers;
mod data;
mod design;
mod dual;
mod expansion;
mod family;
mod features;
mod fourier;
mod iterative;
mod lower;
mod moments;
mod polynomial;
mod primal;
mod ridge;
mod sections;
mod traced;

pub use basis::Basis;
pub use data::{Columns, Data, Observed};
pub use dual::DualFactor;
pub use expansion::Expansion;
pub use family::{CustomKernel, Family, Kernel};
pub use features::{Features, NoGradient};
pub use fourier::Fourier;
pub use moments::Moments;
pub use polynomial::Polynomial;
pub use primal::{NormalEquations, Posterior, PrimalFit, Whitening};
pub use ridge::{Ridge, RidgeFactor};
pub use traced::Traced;

use crate::check::InputError;
use crate::progress::Cancelled;

/// Why a fit or a prediction failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RidgeError {
    /// An argument cannot be used.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The observer stopped the job.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    /// Gradients were needed from a kernel or features that have none.
    #[error(transparent)]
    NoGradient(#[from] NoGradient),
    /// The kernel's matrix has a negative eigenvalue beyond rounding, so it is no kernel.
    #[error("the kernel is not positive semidefinite on these points")]
    NotPositiveDefinite,
    /// Finite data gave a result that is not finite.
    #[error("{what} are not finite: the data are too large, or outside the basis's domain")]
    Overflow {
        /// The numbers concerned.
        what: &'static str,
    },
}

/// Passes a matrix on if it is finite.
fn finite(what: &'static str, a: faer::Mat<f64>) -> Result<faer::Mat<f64>, RidgeError> {
    if a.is_all_finite() { Ok(a) } else { Err(RidgeError::Overflow { what }) }
}

/// `0..count` in consecutive ranges of at most `size`.
fn blocks(count: usize, size: usize) -> impl Iterator<Item = std::ops::Range<usize>> + Send {
    (0..count).step_by(size).map(move |start| start..count.min(start + size))
}
