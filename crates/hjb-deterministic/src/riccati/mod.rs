//! Linear-quadratic control: Riccati and Lyapunov equations, and what is built on them.
//!
//! A [`Regulator`] is a plant `E ẋ = A x + B u`, or `E x⁺ = A x + B u`, with the running cost
//! `xᵀQx + 2xᵀSu + uᵀRu`. Its optimal law is `u = −K x`. With `E = I`, the cost from `x` is
//! `xᵀXx`, where `X` is the stabilising solution of
//!
//! ```text
//! αX = AᵀX + XA − (XB + S) R⁻¹ (BᵀX + Sᵀ) + Q                       discount rate α
//!  X = βAᵀXA − (βAᵀXB + S) (R + βBᵀXB)⁻¹ (βBᵀXA + Sᵀ) + Q           discount factor β
//! ```
//!
//! ```
//! use hjb_deterministic::faer::mat;
//! use hjb_deterministic::riccati::Regulator;
//!
//! let (a, b) = (mat![[0.0, 1.0], [0.0, 0.0]], mat![[0.0], [1.0]]);
//! let (q, r) = (mat![[1.0, 0.0], [0.0, 2.0]], mat![[1.0]]);
//! let solution = Regulator::continuous(a.as_ref(), b.as_ref(), q.as_ref(), r.as_ref())?.solve()?;
//! assert!((solution.gain - mat![[1.0, 2.0]]).norm_max() < 1e-14);
//! # Ok::<(), hjb_deterministic::riccati::Error>(())
//! ```
//!
//! | Task | Start at |
//! |---|---|
//! | Infinite horizon | [`Regulator::solve`], [`Regulator::solve_from`] |
//! | The same, leaving alone what costs nothing | [`Regulator::solve_least_cost`] |
//! | Large sparse plants | [`Sparse`] |
//! | Finite horizon | [`Regulator::over_steps`], [`Regulator::each_step`], [`time_varying`], [`Regulator::over_times`] |
//! | Cost or covariance of a linear system | [`Lyapunov`], [`Sylvester`] |
//! | Noise that grows with the state or the input | [`Regulator::solve_with_noise`] |
//! | State estimation | [`Kalman`] |
//! | A sampled plant | [`zero_order_hold`] |
//! | The survey's iterations, step by step | [`Iteration`], [`Contraction`] |

mod algebraic;
mod equation;
mod error;
mod flow;
mod hold;
mod horizon;
mod kalman;
mod low_rank;
mod lyapunov;
mod matrix;
pub(crate) mod modes;
mod noisy;
mod paper;
mod regulator;
mod solution;

pub use error::Error;
pub use hold::{Sampled, zero_order_hold};
pub use horizon::{Schedule, time_varying};
pub use kalman::{Kalman, KalmanGain};
pub use low_rank::{LowRank, Sparse};
pub use lyapunov::{Lyapunov, LyapunovSolution, Sylvester, SylvesterSolution};
pub use noisy::Source;
pub use paper::{Contraction, Iteration};
pub use regulator::{Regulator, Time, check_order};
pub use solution::Solution;

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/riccati.md")]
struct Manual;
