//! What can go wrong.

use core_linalg::check::InputError;
use core_linalg::kernel::{NoGradient, RidgeError};
use core_linalg::progress::Cancelled;
use core_linalg::save::SaveError;

/// Why a fit, a prediction, saving or loading failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument cannot be used.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The observer stopped the job.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    /// A file could not be written or read.
    #[error(transparent)]
    Save(#[from] SaveError),
    /// Gradients were needed from a kernel or features that have none.
    #[error("{0}: the Gaussian, Matérn 3/2 and 5/2, periodic and polynomial kernels have one")]
    NoGradient(#[from] NoGradient),
    /// The user's kernel has a negative eigenvalue beyond rounding.
    #[error("{}", RidgeError::NotPositiveDefinite)]
    NotPositiveDefinite,
    /// Finite data gave a result that is not finite.
    #[error("{}", RidgeError::Overflow { what })]
    Overflow {
        /// The numbers concerned.
        what: &'static str,
    },
    /// The rows have more detail than the centres that were chosen for them can hold.
    #[error(
        "the rows have finer detail than the default centres can hold: the fit's error is {ratio:.1} \
         times that of exact fits to neighbouring rows. Fit parts of the inputs' range apart, or set \
         centers: to all the rows for the exact fit, or to a count for a smoother one"
    )]
    FineDetail {
        /// The fit's root mean square error over theirs.
        ratio: f64,
    },
    /// The second reading of the chunks differed from the first.
    #[error("the chunks held {first} rows when first read and {second} when read again")]
    ChunksChanged {
        /// The rows in the first reading.
        first: usize,
        /// The rows in the second.
        second: usize,
    },
    /// A stream's rows have left the region in which its first rows placed the centres.
    #[error(
        "these rows lie away from the centres that the first rows chose, and were not added: \
         shuffle the rows, give the centres, or use fit_chunks, which sees every row first"
    )]
    Uncovered,
    /// A stream was to go on from a model that holds only a sample of its rows.
    #[error(
        "this fit did not keep its rows, so it cannot take more: \
         give all the rows to a stream (partial_fit), from the first on"
    )]
    RowsNotKept,
}

impl From<RidgeError> for Error {
    fn from(error: RidgeError) -> Self {
        match error {
            RidgeError::Input(error) => error.into(),
            RidgeError::Cancelled(error) => error.into(),
            RidgeError::NoGradient(error) => error.into(),
            RidgeError::NotPositiveDefinite => Self::NotPositiveDefinite,
            RidgeError::Overflow { what } => Self::Overflow { what },
        }
    }
}
