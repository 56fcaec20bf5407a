//! The state equation and its adjoint, on blocks of samples.
//!
//! A block of `n` samples is a matrix with a row for each unit and the samples along the row, so
//! that a register holds one unit of several samples and any width fills it. `n` is a whole number
//! of cache lines. The forward pass writes each layer's states one after another on a tape, which
//! the adjoint reads backwards while it is still in the cache.

mod block;
mod doubling;
mod evaluator;
mod grey_box;
mod loss;
mod pointwise;
mod prediction;
mod product;
mod samples;
mod step;
mod tiles;
mod trajectory;

pub(crate) use doubling::check_steps;
pub(crate) use evaluator::Evaluator;
pub(crate) use prediction::{predict, states};
pub(crate) use samples::Samples;
pub(crate) use trajectory::{Probe, Trajectory};

/// Gradients follow each other closely, so the threads are still awake and sharing pays sooner than
/// usual. Estimates of work are multiplied by this.
const AWAKE: f64 = 2.0;

/// Work shorter than this many nanoseconds reports no progress of its own.
const UNNOTICED: f64 = 3e7;
