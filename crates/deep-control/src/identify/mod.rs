//! Fits the constants of a differential equation to records of its inputs and outputs.
//!
//! A [`Plant`] is the equation with a guess of its constants, and a [`Run`] is one record:
//!
//! ```
//! use deep_control::Mat;
//! use deep_control::identify::{Plant, Run};
//!
//! let times: Vec<f64> = (0..50).map(|k| 0.1 * f64::from(k)).collect();
//! let position = Mat::from_fn(50, 1, |k, _| (3.0 * times[k]).cos());
//! let spring = Plant::trace(2, 0, &[5.0], |x, _, p| [x[1], -p[0] * x[0]])?;
//! let run = Run::new(&times, position.as_ref(), &[1.0, 0.0]);
//! let fit = spring.observing(|x, _| [x[0]])?.identify(&[run])?;
//! assert!((fit.parameters()[0] - 9.0).abs() < 1e-5);
//! # Ok::<(), deep_control::Error>(())
//! ```
//!
//! The method is Gauss-Newton on multiple shooting (Bock and Plitt, *A Multiple Shooting
//! Algorithm for Direct Solution of Optimal Control Problems*). Each record is cut into segments that
//! start from states of their own, and are integrated side by side. The gaps between them are at
//! first penalised lightly, so that every segment stays near its readings, and are then closed.

mod attempts;
mod equations;
mod fitted;
mod flow;
mod iterate;
mod lengthening;
mod merit;
mod noise;
mod plant;
mod quadratic;
mod records;
mod reflections;
mod search;
mod shots;
mod simulation;
mod sweep;
mod trust_region;

pub use fitted::Identified;
pub use plant::Plant;
pub use records::Run;
