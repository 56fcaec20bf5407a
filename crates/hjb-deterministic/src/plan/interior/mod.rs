//! A primal-dual interior-point method for programs made of stages.
//!
//! It minimises `Σ cost(zₖ)` subject to `xₖ₊₁ = next(zₖ)`, `equations(zₖ) = 0` and `limits(zₖ) ≤ 0`,
//! and knows nothing of time or of a [`Problem`](crate::Problem). Each iteration takes exact second
//! derivatives of all stages at once, makes Newton's step by a Riccati recursion, damped until the
//! model has a minimum, and searches along it with a filter.

mod barrier;
mod condense;
mod filter;
mod riccati;
mod run;
mod solver;
mod sparse;
mod stage;
mod units;

pub use run::Run;
pub use solver::{Ending, Goal, Outcome, Program, Solver, Warmth, knob};
pub use stage::{Gate, Give, Limit, Shape, Stage, Symbols, Terms};
pub use units::Unit;
