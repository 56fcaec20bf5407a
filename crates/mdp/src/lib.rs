//! Markov decision processes: exact solution with error bounds, approximation and learning.
//!
//! In state x, action a earns f(x, a) and leads to a random next state. With a discount α, the best
//! expected total u solves the Bellman equation u(x) = maxₐ [f(x, a) + α E u(next)], or its like
//! with costs and a minimum. Equation numbers are those of Bensoussan, Li, Nguyen, Tran, Yam and
//! Zhou, *Machine Learning and Control Theory*.
//!
//! | What is known | Start from |
//! |---|---|
//! | The transition probabilities | [`Model`] and [`Solver`]; [`Bellman`] and [`Chain`] for the parts |
//! | One step, as arithmetic on coordinates | [`Step`] and [`Model::from_step`] |
//! | More states than one machine holds | [`ranks`] |
//! | How to simulate a step | [`Dynamics`], then [`FittedIteration`], [`MonteCarlo`] or [`ResidualFit`] |
//! | Only what happened | [`TemporalDifference`] and [`QLearning`] |
//!
//! ```
//! use mdp::{Builder, Objective};
//!
//! // A machine in state 0 works, and may break. It can then be left, or repaired at a cost.
//! let mut machine = Builder::new(2, Objective::Maximize);
//! machine.pair(0, 0, 10.0, [(0, 0.9), (1, 0.1)]);
//! machine.pair(1, 0, 0.0, [(1, 1.0)]).pair(1, 1, -30.0, [(0, 1.0)]);
//! let solution = machine.build()?.solve(0.95)?;
//! assert_eq!(solution.policy, [0, 1]);
//! assert!(solution.error_bound <= 1e-6 * solution.values[0]);
//! # Ok::<(), mdp::Error>(())
//! ```

mod approximate;
mod bellman;
mod chain;
mod checks;
mod error;
mod exact;
mod learning;
mod model;
pub mod ranks;
mod span;
mod sparse;
mod stationary;
mod variants;

pub use approximate::{
    Actions, Approximator, Controlled, Dynamics, Estimate, Fitted, FittedIteration, FittedMethod,
    FittedPolicy, LinearFit, MonteCarlo, Norm, Policy, ResidualFit, Simulator, Steps,
    ValueFunction,
};
pub use bellman::{Backup, Bellman};
pub use chain::{Chain, Class};
pub use core_linalg::check::{Fault, InputError};
pub use core_linalg::dense::FactorError;
pub use core_linalg::memory;
pub use core_linalg::progress;
pub use core_linalg::random::Stream;
pub use core_linalg::save::SaveError;
pub use core_linalg::{kernel, trace};
pub use error::{Error, PairFault, Stop};
pub use exact::{AverageSolution, Checkpoints, HorizonSolution, Method, Solution, Solver};
pub use faer::{self, Mat, MatRef};
pub use learning::{
    Environment, Evaluator, Experience, Learned, Numbered, QLearning, StateNumber, Table,
    TemporalDifference, Transition,
};
#[doc(hidden)]
pub use model::Detached;
pub use model::{
    Builder, Generator, Model, Objective, Outcomes, OwnRows, Payoffs, Sizes, Step, StepPlace,
    Transitions,
};
#[doc(hidden)]
pub use sparse::solve_by_lu;
pub use variants::{
    Constrained, Constraints, ContinuousChain, ContinuousModel, Criterion, Logit, LogitDerivatives,
    LogitSolution,
};

/// Reports progress once in 1,024 iterations, for loops that are too quick to report each one.
#[inline(always)]
fn report_now_and_then(
    task: &'static str,
    done: usize,
    total: usize,
) -> Result<(), progress::Cancelled> {
    if done % 1024 == 1023 { progress::report(task, done, Some(total)) } else { Ok(()) }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/mdp.md")]
#[doc = include_str!("../../../docs/mdp-steps.md")]
#[doc = include_str!("../../../docs/mdp-reach.md")]
#[doc = include_str!("../../../docs/mdp-variants.md")]
#[doc = include_str!("../../../docs/chains.md")]
#[doc = include_str!("../../../docs/cluster.md")]
#[doc = include_str!("../../../docs/mdp-simulated.md")]
struct Manual;
