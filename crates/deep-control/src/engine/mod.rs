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
mod memory;
mod pointwise;
mod prediction;
mod product;
mod samples;
mod step;
mod tiles;
mod trajectory;

pub(crate) use doubling::check_steps;
pub(crate) use evaluator::{Evaluator, Weights};
pub(crate) use memory::{widen, with_scratch};
pub(crate) use pointwise::total;
pub(crate) use prediction::{predict, states};
pub(crate) use samples::Samples;
pub(crate) use trajectory::{Probe, Trajectory};

use core_linalg::simd;

/// Gradients come one after another and find the threads awake, so sharing work pays this much
/// sooner than it usually does.
const AWAKE: f64 = 2.0;

/// Work shorter than this many nanoseconds reports no progress of its own.
const UNNOTICED: f64 = 3e7;

/// `f64` or `f32`.
pub(crate) trait Number: simd::Real {
    /// The samples in a cache line, which is also the widest register.
    const LINE: usize = 64 / size_of::<Self>();
}

impl Number for f64 {}
impl Number for f32 {}
