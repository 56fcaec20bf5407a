//! What can go wrong.

use core_linalg::check::InputError;
use core_linalg::dense::FactorError;
use core_linalg::kernel::RidgeError;
use core_linalg::progress::Cancelled;
use core_linalg::save::SaveError;

use crate::{AverageSolution, Fitted, Solution, StepPlace};

/// Why a model was refused, or a method gave no answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what the fields are")]
pub enum Error {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    #[error("state {state}, action {action} {fault}")]
    Pair { state: usize, action: usize, fault: PairFault },
    #[error("{place} {fault}{}", fault.source_of_nan())]
    Step { place: Box<StepPlace>, fault: PairFault },
    #[error(
        "the step depends on the period, so the model can be solved only over a finite horizon"
    )]
    TimeDependent,
    #[error("state {state} has no allowed action: give it one, or list it as terminal")]
    NoAction { state: usize },
    #[error("the arrays that the model borrows have changed since it was made: make a new model")]
    Changed,
    #[error(
        "nothing ends the process from state {state}: \
         list the states that do as terminal, or use a discount below 1"
    )]
    CannotTerminate { state: usize },
    #[error("the total is unbounded: from state {state} a policy gains for ever and never ends")]
    Unbounded { state: usize },
    #[error(
        "from state {state} a policy can circle for ever with payoffs that cancel, \
         so the total has no certain bound: use a discount below 1"
    )]
    BalancedCycle { state: usize },
    #[error(
        "the best average differs between states: it is at most {at_most:?} from state {low_state} \
         and at least {at_least:?} from state {high_state}, so use solve_gains"
    )]
    GainDiffers { low_state: usize, at_most: f64, high_state: usize, at_least: f64 },
    #[error(
        "the stationary distribution is not unique: \
         states {first} and {second} lie in different closed classes, so give a start"
    )]
    SeveralClasses { first: usize, second: usize },
    #[error("no policy keeps within the limits, of which number {limit} is the hardest to keep")]
    Infeasible { limit: usize },
    #[error(
        "the best randomised policy is in doubt by a relative {gap:.1e}: loosen the tolerance, \
         or use a discount if policies can split the states into several closed classes"
    )]
    MixtureNotFound { gap: f64 },
    #[error("the gains are not proved: {cause}")]
    GainsNotConverged { cause: Stop },
    #[error("on rank {rank}: {message}")]
    OnRank { rank: usize, message: String },
    #[error("ranks 0 and {rank} were given different {name}")]
    RanksDiffer { name: &'static str, rank: usize },
    #[error(
        "rank {rank} gives state {state}, and a later rank gives state {later}: \
         each rank's states must all come before those of the next"
    )]
    NotInRuns { rank: usize, state: usize, later: usize },
    #[error("the ranks are not making the same calls in the same order")]
    OutOfStep,
    #[error("the ranks could not talk: {cause}")]
    Communicator { cause: String },
    #[error("this needs all the states in one process, but the model is split between ranks")]
    Split,
    #[error(
        "on ranks or with checkpoints, a total needs terminal states and a cost at every step: \
         use a discount below 1, or one process and no checkpoints"
    )]
    NotCostly,
    #[error("the folder's checkpoints are of {found}, not of {expected}: give another folder")]
    OtherCheckpoint { found: String, expected: String },
    #[error("no checkpoint in {} is whole ({cause}): restore one, or give another folder", folder.display())]
    NoWholeCheckpoint { folder: std::path::PathBuf, cause: String },
    #[error("the values overflow double precision: scale the payoffs down")]
    Overflow,
    #[error("the error bound is {:.3e} after {} sweeps: {cause}", last.error_bound, last.sweeps)]
    NotConverged { last: Box<Solution>, cause: Stop },
    #[error("the gain's error bound is {:.3e} after {} sweeps: {cause}", last.error_bound, last.sweeps)]
    GainNotConverged { last: Box<AverageSolution>, cause: Stop },
    #[error("the stationary distribution still has a residual of {residual:.3e}")]
    DistributionNotConverged { last: Vec<f64>, residual: f64 },
    #[error("the simulator's step from state {state:?} with action {action:?} is not finite")]
    NotFiniteStep { state: Vec<f64>, action: Vec<f64> },
    #[error(
        "a path has neither ended nor faded after {steps} steps: raise max_steps, or lower the discount"
    )]
    EndlessPath { steps: usize },
    #[error(
        "the minimax fit stopped at a relative gap of {gap:.1e}: use fewer features, or a ridge"
    )]
    MinimaxNotConverged { gap: f64 },
    #[error(
        "fitted iteration has not settled after {} iterations: \
         raise max_iterations, or give more states or a smoother approximator", last.iterations
    )]
    FitNotConverged { last: Box<Fitted> },
    #[error(
        "the fitted values average {promised:.4e}, but their policy earns {:.4e}: \
         use policy iteration, or a richer approximator", last.earned
    )]
    FitMisleads { last: Box<Fitted>, promised: f64 },
    #[error(
        "fitted iteration diverged after {iterations} iterations: either no policy has a finite \
         value, or the states must cover more of where the process goes"
    )]
    Diverged { iterations: usize },
    #[error("the features do not determine a fit: {0}")]
    Factor(#[from] FactorError),
    #[error(transparent)]
    Fit(RidgeError),
    #[error(transparent)]
    Save(#[from] SaveError),
    /// The failure of a caller's own simulator, policy or environment.
    #[error(transparent)]
    Caller(Box<dyn std::error::Error + Send + Sync>),
}

impl From<RidgeError> for Error {
    fn from(error: RidgeError) -> Self {
        match error {
            RidgeError::Input(error) => Self::Input(error),
            RidgeError::Cancelled(error) => Self::Cancelled(error),
            error => Self::Fit(error),
        }
    }
}

/// What is wrong with a state-action pair.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what the fields are")]
pub enum PairFault {
    #[error("is listed twice")]
    Repeated,
    #[error("is not an allowed pair of the model")]
    Unknown,
    #[error("has the reward {0}, but a reward must be finite, or -inf to forbid the action")]
    Reward(f64),
    #[error("has the cost {0}, but a cost must be finite, or inf to forbid the action")]
    Cost(f64),
    #[error("leads to state {next}, but the model has {states} states")]
    NextState { next: usize, states: usize },
    #[error("leads to state {next} with probability {value}, which is negative or not finite")]
    Probability { next: usize, value: f64 },
    #[error("jumps to state {next} at the rate {value}, which is negative or not finite")]
    Rate { next: usize, value: f64 },
    #[error("has {diagonal} on the diagonal, but its other rates sum to {total}")]
    Diagonal { diagonal: f64, total: f64 },
    #[error("has probabilities that sum to {0}, not 1")]
    Sum(f64),
    #[error("has the chance {0}, which is negative or not finite")]
    Chance(f64),
    #[error("leads to {value} in coordinate {axis}, which must be a whole number below {size}")]
    Coordinate { axis: usize, value: f64, size: usize },
    #[error("has no allowed action: give it one, or list it as terminal")]
    NoAction,
}

impl PairFault {
    /// How a traced step comes by a NaN, if this fault is one. A trace does not record which it was.
    fn source_of_nan(&self) -> &'static str {
        match *self {
            Self::Reward(value)
            | Self::Cost(value)
            | Self::Chance(value)
            | Self::Coordinate { value, .. }
                if value.is_nan() =>
            {
                ". NaN comes from `take` with an index that is out of range or not whole, \
                 or from undefined arithmetic, such as the logarithm of a negative number"
            }
            _ => "",
        }
    }
}

/// Why a solver stopped short of its tolerance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Stop {
    /// The sweeps ran out.
    #[error("raise max_sweeps, or loosen the tolerance")]
    Sweeps,
    /// Rounding error alone exceeds the tolerance.
    #[error("double precision cannot certify the tolerance on this model, so loosen it")]
    Precision,
    /// The residual has stopped shrinking.
    #[error("the residual has stopped shrinking, as it does if horizons are astronomically long")]
    Stalled,
}
