//! Noise as kicks between stretches of deterministic flow.
//!
//! With each kick in the middle of the interval that it stands for, this is Strang's splitting. It
//! has weak order two, costs included, and two laws can be given the very same noise.

use core_linalg::random::Stream;
use faer::{Accum, MatRef};

use crate::batch;
use crate::local::frame::Frame;

/// What `noise` adds to each of `count` states over `interval`.
pub fn kicks(noise: MatRef<f64>, interval: f64, count: usize, stream: &mut Stream) -> Vec<f64> {
    let (mut draws, mut kicks) =
        (vec![0.0; noise.ncols() * count], vec![0.0; noise.nrows() * count]);
    stream.fill_normal(&mut draws);
    let root = interval.sqrt();
    draws.iter_mut().for_each(|draw| *draw *= root);
    batch::transform(&mut kicks, Accum::Replace, &draws, noise.transpose(), count);
    kicks
}

/// The longest time between kicks that is short for the closed loop and keeps each kick small.
pub fn longest_interval(frame: &Frame, noise: MatRef<f64>) -> f64 {
    let spread = |(row, scale): (faer::RowRef<f64>, &f64)| row.squared_norm_l2() / (scale * scale);
    let spreading = noise.row_iter().zip(&frame.scales).map(spread).fold(0.0, f64::max);
    (0.3 / frame.fastest.min(5.0 * frame.slowest)).min(0.05 / spreading)
}
