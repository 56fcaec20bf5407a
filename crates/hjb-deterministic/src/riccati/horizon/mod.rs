//! Finite horizons. The cost from `x` at each point of the horizon is `xᵀXx`, with a descriptor
//! too, and a discount counts from that point.

mod continuous;
mod discrete;
mod leap;

use core_linalg::check::{self, InputError};
use faer::Mat;

pub use discrete::time_varying;

use super::Error;
use super::matrix::norm;

/// The optimal law over a finite horizon.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Schedule {
    /// At each point, the `X` whose form `xᵀXx` is the cost still to come.
    pub x: Vec<Mat<f64>>,
    /// At each point, the `K` of the law `u = −K x`. The end of a discrete horizon has none.
    pub gains: Vec<Mat<f64>>,
    /// In continuous time, the largest relative difference in `X` or `K` from a second solve in
    /// other units, which estimates their error. A recursion has none: it is its own definition.
    pub error: Option<f64>,
}

/// One point's `X` and `K`, unless they have overflowed.
fn finite(x: Mat<f64>, gain: Mat<f64>) -> Result<(Mat<f64>, Mat<f64>), Error> {
    if norm(&x).is_nan() || norm(&gain).is_nan() { Err(Error::Overflow) } else { Ok((x, gain)) }
}

impl Schedule {
    fn with_room(points: usize, states: usize, inputs: usize) -> Result<Self, InputError> {
        // faer pads each column to 64 bytes, and a matrix has a header.
        let entries = (states.next_multiple_of(8) + inputs.next_multiple_of(8)) * states + 16;
        check::memory("the schedule", 8.0 * points as f64 * entries as f64)?;
        Ok(Self { x: Vec::with_capacity(points), gains: Vec::with_capacity(points), error: None })
    }

    /// The schedule in forward time, from one that was filled from the end.
    fn reversed(mut self) -> Self {
        self.x.reverse();
        self.gains.reverse();
        self
    }
}
