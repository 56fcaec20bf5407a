//! A primal-dual interior-point method for programs made of stages.
//!
//! It minimises `Σ cost(zₖ)` subject to `xₖ₊₁ = next(zₖ)`, `equations(zₖ) = 0` and `limits(zₖ) ≤
//! 0`, and knows nothing of time or of a [`Problem`](crate::Problem). Each iteration takes exact
//! second derivatives of all stages at once, makes Newton's step by a Riccati recursion, damped
//! until the quadratic model is convex, and searches along it with a filter.
//!
//! | Word | Meaning |
//! |---|---|
//! | Unit | A variable's typical size. Errors and steps are measured in units |
//! | Cost scale | What moving every variable by one unit does to the cost, to second order |
//! | Defect | The residual of an equation, or of the step from one stage to the next |
//! | Price | The penalty on each unit by which an elastic limit is broken |
//! | Run | Consecutive stages that share one traced function: the path, or the last stage |

mod barrier;
mod condense;
mod dense;
mod filter;
mod iterate;
mod program;
mod riccati;
mod run;
mod smoothing;
mod solver;
mod sparse;
mod stage;
mod step;
mod units;

pub use iterate::Iterate;
pub use program::{Ending, Outcome, Program, Warmth};
pub use run::Run;
pub use smoothing::Smoothing;
pub use solver::Solver;
pub use stage::{Gate, Kind, Limit, Shape, Stage, Symbols, Terms};
pub use units::Unit;
