//! Neural networks as controlled systems.
//!
//! A network carries each sample through layers `X[k+1] = F(X[k], θ[k])`, and training is the
//! optimal control problem of choosing the `θ[k]` that minimise a loss at the last layer. Plain
//! networks, ResNets, neural ODEs and a user's own differential equation are all such systems, and
//! share one exact discrete adjoint.
//!
//! An [`Architecture`] lists the [`Stage`]s, a [`Problem`] holds the data and the [`Objective`],
//! and a [`Trainer`] turns the two into a [`Network`]:
//!
//! ```
//! use deep_control::{Activation, Architecture, Mat, Problem, Trainer};
//!
//! let x = Mat::from_fn(60, 1, |i, _| i as f64 / 10.0);
//! let y = Mat::from_fn(60, 1, |i, _| x[(i, 0)].sin());
//! let architecture = Architecture::plain(1, &[8], 1, Activation::Tanh)?;
//! let fit = Trainer::default().fit(&architecture, &Problem::new(x.as_ref(), y.as_ref())?)?;
//! assert!((fit.network.predict(x.as_ref())? - y).norm_max() < 0.01);
//! # Ok::<(), deep_control::Error>(())
//! ```
//!
//! [`identify`] fits the constants of an equation, and a network inside it, to whole records.
//!
//! The methods are those of section 3 of Bensoussan, Li, Nguyen, Tran, Yam and Zhou, *Machine
//! Learning and Control Theory* ("the survey"), and of Geshkovski's slides, *Mathematical Control
//! and Deep Learning*.

mod engine;
mod error;
mod finite;
pub mod identify;
mod inspect;
mod model;
mod objective;
mod predict;
mod problem;
mod scratch;
mod train;

pub use core_linalg::check::{Fault, InputError};
pub use core_linalg::dynamics::Scheme;
pub use core_linalg::memory;
pub use core_linalg::progress;
pub use core_linalg::save::SaveError;
pub use core_linalg::trace::{self, Expr, Function};
pub use error::Error;
pub use faer::{self, Mat, MatRef};
pub use inspect::Inspection;
pub use model::{
    Activation, Architecture, Dynamics, Field, Flow, Network, Precision, Scaling, Stage,
};
pub use objective::{Loss, Objective};
pub use problem::Problem;
pub use train::{Fit, Method, Record, Stop, Trainer};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/deep.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/identify.md")]
struct Identification;
