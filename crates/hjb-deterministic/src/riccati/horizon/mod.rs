//! Finite horizons. The cost from `x` at each point of the horizon is `xᵀXx`, with a descriptor
//! too, and a discount counts from that point.

mod continuous;
mod discrete;

use core_linalg::check::{self, InputError};
use faer::Mat;

pub use discrete::time_varying;

use super::Error;

/// The optimal law over a finite horizon.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Schedule {
    /// At each point, the `X` whose form `xᵀXx` is the cost still to come.
    pub x: Vec<Mat<f64>>,
    /// At each point, the `K` of the law `u = −K x`. The end of a discrete horizon has none.
    pub gains: Vec<Mat<f64>>,
}

impl Schedule {
    fn with_room(points: usize, states: usize, inputs: usize) -> Result<Self, InputError> {
        // faer pads each column to 64 bytes, and a matrix has a header.
        let entries = (states.next_multiple_of(8) + inputs.next_multiple_of(8)) * states + 16;
        check::memory("the schedule", 8.0 * points as f64 * entries as f64)?;
        Ok(Self { x: Vec::with_capacity(points), gains: Vec::with_capacity(points) })
    }

    /// Adds the point before the latest.
    fn push(&mut self, x: Mat<f64>, gain: Mat<f64>) -> Result<(), Error> {
        if !(x.is_all_finite() && gain.is_all_finite()) {
            return Err(Error::Overflow);
        }
        self.x.push(x);
        self.gains.push(gain);
        Ok(())
    }

    /// The schedule in forward time, from one that was filled from the end.
    fn reversed(mut self) -> Self {
        self.x.reverse();
        self.gains.reverse();
        self
    }
}
