//! What can go wrong.

use std::mem::discriminant;
use std::sync::Arc;

use core_linalg::check::InputError;
use core_linalg::dense::FactorError;
use core_linalg::progress::Cancelled;
use core_linalg::save::SaveError;
use core_linalg::trace::TraceError;

use crate::{Rates, Tuned};

/// Why there is no result.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument cannot be used.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The observer stopped the job.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    /// Something could not be saved or loaded.
    #[error(transparent)]
    Save(Arc<SaveError>),
    /// The search for rates was still gaining when it ran out of iterations.
    #[error("the rates were still improving after {} iterations; raise max_iterations", last.evidence.iterations)]
    NotConverged {
        /// The best rates so far, measured on fresh paths as a result would be.
        last: Box<Tuned<Rates>>,
    },
    /// The time steps put a mean or a variance further off than the tolerance.
    #[error("the time steps are so long that they spoil the answer; take {least:.0} steps or more")]
    StepTooLong {
        /// The steps that met the tolerance in a trial or, if that would take long, are expected to.
        least: f64,
    },
    /// A mean over Z rests on tails that the draws did not pin down, and may be infinite.
    #[error(
        "the mean of the loss, {value:e}, is uncertain by {standard_error:.1e}: its tails are too heavy"
    )]
    HeavyTails {
        /// The estimate.
        value: f64,
        /// Its standard error, which is itself uncertain.
        standard_error: f64,
    },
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

/// Errors are equal if they say the same.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        discriminant(self) == discriminant(other) && self.to_string() == other.to_string()
    }
}

impl From<SaveError> for Error {
    fn from(error: SaveError) -> Self {
        Self::Save(Arc::new(error))
    }
}

impl From<TraceError> for Error {
    fn from(error: TraceError) -> Self {
        Self::Input(error.into())
    }
}
