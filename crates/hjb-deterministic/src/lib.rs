//! Riccati and Hamilton-Jacobi-Bellman equations: linear and nonlinear feedback laws.
//!
//! This crate implements sections 5 to 8 of *Machine Learning and Control Theory* by Bensoussan,
//! Li, Nguyen, Tran, Yam and Zhou ("the survey"), whose equation numbers it uses.
//!
//! # Batches
//!
//! The inner loops take many samples in one flat slice, component by component: component `i` of
//! sample `s` is `batch[i * count + s]`. A batch of one is a plain vector.

mod batch;
mod c_source;
mod error;
mod evidence;
mod hamiltonian;
mod law;
mod local;
mod methods;
mod model;
pub mod plan;
mod problem;
pub mod riccati;
mod survey;
pub mod theorem;

pub use core_linalg::check::{Fault, InputError};
pub use core_linalg::dynamics::Scheme;
pub use core_linalg::memory;
pub use core_linalg::save::SaveError;
pub use core_linalg::trace::{self, Expr};
pub use core_linalg::{faer, kernel, progress};

pub use error::Error;
pub use evidence::simulate::{Simulation, Trajectories, Trajectory};
pub use hamiltonian::{Minimizer, MinimizerWorkspace};
pub use law::{
    Basis, Bound, Breach, Controller, Gap, Law, Method, Precision, Quantity, Report, Rows, Tally,
};
pub use local::linearization::Linearization;
pub use methods::grid;
pub use methods::solver::{Solver, solve};
pub use methods::testing::Test;
pub use model::Model;
pub use plan::plan;
pub use problem::{Clock, Evaluator, Feature, Horizon, Instant, Names, Noise};
pub use problem::{Problem, ProblemBuilder, Region, Traced};
pub use survey::{iteration, splitting, stochastic};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/plans.md")]
struct PlansManual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/hjb.md")]
struct HjbManual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/grid.md")]
struct GridManual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/feedback.md")]
struct FeedbackManual;
