//! Noise as kicks between stretches of deterministic flow.
//!
//! With each kick in the middle of the interval that it stands for, this is Strang's splitting. Under
//! constant noise it has weak order two, costs included, and two laws can be given the very same noise.

use core_linalg::random::Stream;
use faer::{Accum, MatRef};

use crate::batch;
use crate::local::frame::Frame;

/// The most time between kicks, in the closed loop's time constants.
const PACE: f64 = 0.3;

/// The most variance of a kick, in the frame's scales.
const VARIANCE: f64 = 0.05;

/// Noise that varies is frozen over a kick, which is only of first order. Its intervals are
/// shortened by this factor.
const VARYING: f64 = 0.25;

/// Standard normal draws for `count` paths, times the root of `interval`.
pub fn draws(sources: usize, interval: f64, count: usize, stream: &mut Stream) -> Vec<f64> {
    let (mut draws, root) = (vec![0.0; sources * count], interval.sqrt());
    stream.fill_normal(&mut draws);
    draws.iter_mut().for_each(|draw| *draw *= root);
    draws
}

/// What constant `noise` adds to each of `count` states over `interval`.
pub fn kicks(noise: MatRef<f64>, interval: f64, count: usize, stream: &mut Stream) -> Vec<f64> {
    let (draws, mut kicks) =
        (draws(noise.ncols(), interval, count, stream), vec![0.0; noise.nrows() * count]);
    batch::transform(&mut kicks, Accum::Replace, &draws, noise.transpose(), count);
    kicks
}

/// The longest time between kicks that is short for the closed loop and keeps each kick small.
pub fn longest_interval(frame: &Frame) -> f64 {
    const COUNT: usize = 16;
    let (problem, pace) = (frame.problem, PACE / frame.fastest.min(5.0 * frame.slowest));
    let (share, variances): (f64, Vec<f64>) = if let Some(noise) = problem.noise() {
        (1.0, noise.row_iter().map(|row| row.squared_norm_l2()).collect())
    } else if let Some(diffusion) = problem.traced().and_then(|traced| traced.diffusion.as_ref()) {
        let all = problem.probes(COUNT).values(diffusion);
        let rows = all.chunks_exact(problem.sources() * COUNT);
        (VARYING, rows.map(|row| core_linalg::simd::dot(row, row) / COUNT as f64).collect())
    } else {
        return f64::INFINITY;
    };
    let spreads =
        variances.iter().zip(&frame.spreads).map(|(variance, scale)| variance / (scale * scale));
    share * pace.min(VARIANCE / spreads.fold(0.0, f64::max))
}
