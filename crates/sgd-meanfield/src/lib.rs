//! Predicts what stochastic gradient descent will do, and computes the learning rate that does best.
//!
//! This is section 4 of Bensoussan, Li, Nguyen, Tran, Yam and Zhou, *Machine Learning and Control
//! Theory* ("the survey"). For an [`Objective`] f(x) = E f(x, Z), SGD is the controlled Markov chain
//!
//! ```text
//! X[k+1] = X[k] − rate[k] ∇f(X[k], Z[k])                          (4.3)
//! ```
//!
//! With rate = η u and time t = k η, it is close to the diffusion
//!
//! ```text
//! dX = −u ∇f(X) dt + u √η σ(X) dB,     σσᵀ = Cov ∇f(x, Z)         (4.9, with √η for the printed η)
//! ```
//!
//! A [`Training`] is either of the two, from a given start. An [`Ensemble`] runs it many times, as it
//! does any [`Sde`]; [`Moments`] are its exact statistics on a quadratic; and a [`Tuner`] finds its
//! best schedule or [`Feedback`]. [`ControlledSgd`] applies the optimal feedback online.

mod controlled;
mod descent;
mod ensemble;
mod error;
mod moments;
mod objective;
mod population;
mod rates;
mod sde;
mod start;
mod training;
mod tuning;

pub use controlled::ControlledSgd;
pub use core_linalg::check::{Fault, InputError};
pub use core_linalg::memory;
pub use core_linalg::random::Stream;
pub use core_linalg::trace::{self, Expr, Function};
pub use core_linalg::{faer, progress, save};
pub use descent::{Descent, Trajectory};
pub use ensemble::{Ensemble, Paths};
pub use error::Error;
pub use moments::Moments;
pub use objective::{Evaluation, Objective, StochasticGradient};
pub use population::Estimate;
pub use rates::{Feedback, Rates};
pub use sde::{Noise, Sde};
pub use start::Start;
pub use training::Training;
pub use tuning::{Criterion, Evidence, Sensitivity, Tuned, Tuner};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/sgd.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/models.md")]
struct Models;
