//! What can go wrong.

use core_linalg::check::InputError;
use core_linalg::progress::Cancelled;
use core_linalg::save::SaveError;
use core_linalg::trace::TraceError;

use crate::Fit;
use crate::identify::Identified;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument cannot be used.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The observer stopped the job.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    /// A network could not be saved or loaded.
    #[error(transparent)]
    Save(#[from] SaveError),
    /// The parameters and the data are finite, but what follows from them is not.
    #[error("{what} is not finite: the state overflows or leaves the domain of a function")]
    NotFinite {
        /// The quantity, with its place if it has one.
        what: String,
    },
    /// Training moved away from a minimum.
    #[error(
        "{} diverged at iteration {}: choose another method, or a lower rate for SGD or Adam",
        last.method.name(),
        last.iterations()
    )]
    Diverged {
        /// The best network that was met, and the whole history.
        last: Box<Fit>,
    },
    /// Training was still gaining when it reached its limit of iterations.
    #[error(
        "{} was still gaining after {} iterations: continue from its last network, or raise the \
         tolerance or the weight decay",
        last.method.name(),
        last.iterations()
    )]
    NotConverged {
        /// The best network that was met, and the whole history.
        last: Box<Fit>,
    },
    /// An equation's solution still depends on the step, at the shortest step that training takes.
    #[error(
        "the equation's solution still changes when its steps are halved: it is stiff, chaotic or \
         discontinuous, so shorten the horizon, or start from more layers"
    )]
    Unresolved {
        /// The fit with the most steps.
        last: Box<Fit>,
    },
    /// An equation's steps are too long for the states that it was given.
    #[error(
        "the {layers} steps of stage {stage} spoil the solution of its equation: {}",
        needed.map_or(
            "it is stiff, chaotic or discontinuous, and a thousand times as many do too".into(),
            |needed| format!("it needs {needed} layers")
        )
    )]
    CoarseSteps {
        /// The index of the stage.
        stage: usize,
        /// The steps that it has.
        layers: usize,
        /// A number of steps that is enough, if one was found.
        needed: Option<usize>,
    },
    /// A plant's path could not be followed.
    #[error(
        "the path of run {run} cannot be followed past time {time}: the equation or its outputs \
         overflow, leave the domain of a function, or jump back and forth. Check the constants and x0"
    )]
    Unintegrable {
        /// The index of the run.
        run: usize,
        /// The last of its times that was reached.
        time: f64,
    },
    /// No constants were found that explain the records.
    #[error("{}: try another guess or bounds, or check the equation", match converged {
        true => "the best fit does not explain the records, whose pattern is still in its misses",
        false => "the search for the constants did not converge",
    })]
    Unidentified {
        /// Whether the search ended at a minimum.
        converged: bool,
        /// The best fit.
        last: Box<Identified>,
    },
    /// No Lipschitz constant is known for a user's vector field.
    #[error("stage {stage} has a user's vector field, whose Lipschitz constant is not known")]
    NoLipschitzBound {
        /// The index of the stage.
        stage: usize,
    },
}

impl From<TraceError> for Error {
    fn from(error: TraceError) -> Self {
        Self::Input(error.into())
    }
}
