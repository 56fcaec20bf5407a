//! What can go wrong.

use core_linalg::check::InputError;
use core_linalg::dense::FactorError;
use core_linalg::progress::Cancelled;
use core_linalg::trace::TraceError;

/// Why there is no result.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument cannot be used.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The observer stopped the job.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    /// Every path became infinite or NaN, or passed the limit.
    #[error("every path had blown up by step {step}; lower the rate, or take more steps of an SDE")]
    BlownUp {
        /// The first recorded step with no path left.
        step: usize,
    },
    /// Under the given rates, a path or a derivative blew up.
    #[error("some paths blow up under these rates, so the criterion is infinite; lower them")]
    Unstable,
    /// Paths blow up at every rate that is allowed.
    #[error("paths blow up at every rate tried, down to {rate:e}")]
    NoStableRate {
        /// The smallest rate tried.
        rate: f64,
    },
    /// Exact moments were asked of an objective or a rate that has none.
    #[error("{0}; simulate an ensemble instead")]
    NoExactMoments(&'static str),
    /// A covariance could not be factored.
    #[error("a covariance could not be factored: {0}")]
    Factor(#[from] FactorError),
}

impl From<TraceError> for Error {
    fn from(error: TraceError) -> Self {
        Self::Input(error.into())
    }
}
