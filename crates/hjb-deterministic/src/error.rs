//! Why a nonlinear problem could not be stated or solved.

use core_linalg::check::InputError;
use core_linalg::kernel::RidgeError;
use core_linalg::progress::Cancelled;
use core_linalg::save::SaveError;
use core_linalg::trace::TraceError;

use crate::Law;
use crate::methods::grid::GridSolution;
use crate::plan::Plan;
use crate::stochastic::{GradientField, ParametricFeedback};
use crate::survey::iteration::Iterate;
use crate::survey::splitting::SplittingSolution;
use crate::theorem::Hypothesis;

/// An error of the nonlinear methods.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument cannot be used.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The observer asked the job to stop.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    /// A function could not be traced.
    #[error(transparent)]
    Trace(#[from] TraceError),
    /// The model gives NaN or an infinity inside the region.
    #[error("{output} is {value} at state {state:?} and control {control:?}, inside the region")]
    NotFinite {
        /// The cost, or an entry of the dynamics.
        output: String,
        /// What it came to.
        value: f64,
        /// The state at which it did.
        state: Vec<f64>,
        /// The control at which it did.
        control: Vec<f64>,
    },
    /// Some control lowers `cost + costate · dynamics` without end.
    #[error(
        "the Hamiltonian has no minimum over the controls at state {state:?}: \
         bound the controls, or make the cost grow faster in them than the dynamics do"
    )]
    NoMinimum {
        /// A state at which it has none.
        state: Vec<f64>,
    },
    /// No state was found at which it is optimal to rest.
    #[error("no equilibrium was found: if there is one, give a state near it as `equilibrium`")]
    NoEquilibrium,
    /// The problem linearised at its equilibrium has no optimal regulator.
    #[error("the linearisation at the equilibrium {state:?} has no regulator: {cause}")]
    NoRegulator {
        /// The equilibrium.
        state: Vec<f64>,
        /// What the Riccati solver found.
        cause: String,
    },
    /// Without a discount, the cost of every law is infinite.
    #[error("the undiscounted cost is infinite, because {0}: give a positive discount_rate")]
    InfiniteCost(String),
    /// The grid's value was still changing when the nodes or the iterations ran out, or no grid
    /// holds the paths from the region.
    #[error("{}", last.fault())]
    GridNotConverged {
        /// The last iterate.
        last: Box<GridSolution>,
    },
    /// No path was found that keeps the limits, or the cost falls without end.
    #[error("{}", last.outcome())]
    NoPlan {
        /// The last iterate. Its status names the limit and the time.
        last: Box<Plan>,
    },
    /// The search for a plan stopped short.
    #[error(
        "{} (residual {:.1e} and breach {:.1e} after {} iterations)",
        last.outcome(),
        last.residual,
        last.breach,
        last.iterations
    )]
    PlanNotConverged {
        /// The last iterate.
        last: Box<Plan>,
    },
    /// An iteration of section 6.1 did not reach a fixed point.
    #[error(
        "the iterate still changed by {:.1e} of itself after {} iterations",
        last.change(),
        last.iterations()
    )]
    IterationNotConverged {
        /// The last iterate.
        last: Box<Iterate>,
    },
    /// An integral along the paths of an iterate's law does not converge.
    #[error(
        "the paths of iterate {} have no finite discounted integral: its law loses some state, \
         or the plant is too stiff to follow. Try a smaller region, damping, or a start of finite cost",
        last.iterations()
    )]
    IterateDiverged {
        /// That iterate.
        last: Box<Iterate>,
    },
    /// An iteration of section 6.1 settled on a gradient that is not that of its law's cost.
    #[error(
        "the fixed point is not a solution: its gradient is off that of its law's cost by \
         {gradient_error:.2} of it. Try a richer approximator, a smaller region, or another start"
    )]
    SpuriousFixedPoint {
        /// The relative distance between the two gradients.
        gradient_error: f64,
        /// The fixed point.
        last: Box<Iterate>,
    },
    /// The splitting method diverged, or ran out of iterations.
    #[error(
        "the splitting method's error bound is {:.1e} after {} iterations",
        last.error_bound,
        last.iterations
    )]
    SplittingNotConverged {
        /// The last iterate.
        last: Box<SplittingSolution>,
    },
    /// The best law found holds none of the tested states.
    #[error("{}", law.report().warnings().join("; "))]
    StatesLost {
        /// That law. Its report lists the states that it lost.
        law: Box<Law>,
    },
    /// A law has no finite answer at a state.
    #[error("the law is not defined at the state {state:?}")]
    Undefined {
        /// That state.
        state: Vec<f64>,
    },
    /// A simulated path blew up, or left the states at which the model and the law are defined.
    #[error("path {path} blows up or leaves the model's domain at time {time:.4}")]
    Diverged {
        /// The path's place among the initial states.
        path: usize,
        /// When it did.
        time: f64,
    },
    /// The iteration 5.10 diverged, or ran out of iterations.
    #[error(
        "the gradient has not converged after {} iterations: try a larger shift",
        last.changes().len()
    )]
    GradientNotConverged {
        /// The last iterate.
        last: Box<GradientField>,
    },
    /// The search over a family of laws ran out of iterations.
    #[error("the cost was still falling after {} iterations", last.history.len() - 1)]
    ParametersNotConverged {
        /// The best parameters so far.
        last: Box<ParametricFeedback>,
    },
    /// A law could not be saved or loaded.
    #[error(transparent)]
    Save(#[from] SaveError),
    /// Theorem 2 does not apply.
    #[error(transparent)]
    Hypothesis(#[from] Hypothesis),
    /// A function could not be fitted.
    #[error(transparent)]
    Fit(RidgeError),
    /// The method does not apply to this problem.
    #[error("{0}")]
    Unsupported(String),
}

impl From<RidgeError> for Error {
    fn from(error: RidgeError) -> Self {
        match error {
            RidgeError::Input(input) => input.into(),
            RidgeError::Cancelled(cancelled) => cancelled.into(),
            other => Self::Fit(other),
        }
    }
}

/// `None` for any failure but a cancellation.
pub(crate) fn attempt<T>(result: Result<T, Error>) -> Result<Option<T>, Cancelled> {
    match result {
        Err(Error::Cancelled(cancelled)) => Err(cancelled),
        result => Ok(result.ok()),
    }
}
