//! A primal-dual interior-point method for programs made of stages.
//!
//! It minimises `Σ cost(zₖ)` subject to `xₖ₊₁ = next(zₖ)`, `equations(zₖ) = 0` and `limits(zₖ) ≤ 0`,
//! and knows nothing of time or of a [`Problem`](crate::Problem). Each iteration takes exact second
//! derivatives of all stages at once, makes Newton's step by a Riccati recursion, damped until the
//! model has a minimum, and searches along it with a filter.

mod barrier;
mod condense;
mod dense;
mod filter;
mod iterate;
mod program;
mod riccati;
mod rounding;
mod run;
mod solver;
mod sparse;
mod stage;
mod step;
mod units;

pub use iterate::Iterate;
pub use program::{Ending, Outcome, Program, Warmth};
pub use rounding::Rounding;
pub use run::Run;
pub use solver::Solver;
pub use stage::{Gate, Give, Limit, Shape, Stage, Symbols, Terms};
pub use units::Unit;
