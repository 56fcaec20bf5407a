//! What can go wrong in a fit or a prediction.

use faer::Mat;

use super::NoGradient;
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

pub(super) const OVERFLOW: RidgeError =
    RidgeError::Overflow { what: "the values of the kernel or the features" };

/// Passes a matrix on if it is finite.
pub(super) fn finite(what: &'static str, a: Mat<f64>) -> Result<Mat<f64>, RidgeError> {
    if a.is_all_finite() { Ok(a) } else { Err(RidgeError::Overflow { what }) }
}
