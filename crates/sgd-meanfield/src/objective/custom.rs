//! A loss that is the user's own code.

use std::ops::Range;

use core_linalg::progress;
use core_linalg::random::Stream;

use super::loss::{Batch, CHUNK, Loss, PATH_DRAWS, POINT_DRAWS, Sampler, Structure};
use crate::Error;

/// The relative step of a central difference: about the cube root of the machine epsilon.
const DIFFERENCE_STEP: f64 = 1e-5;

/// Any source of stochastic gradients. Second derivatives, which the tuner needs, are taken by
/// central differences.
pub trait StochasticGradient: Send + Sync {
    /// The number of parameters.
    fn dimension(&self) -> usize;

    /// Draws Z, writes the gradient of f(x, Z), and returns f(x, Z). All randomness must come from
    /// `stream`, and what is drawn must not depend on `x`.
    fn sample(&self, x: &[f64], stream: &mut Stream, gradient: &mut [f64]) -> f64;
}

pub(super) struct Custom(pub Box<dyn StochasticGradient>);

impl Custom {
    /// Calls `sample` with each point of a block and its index, and sums what it writes into `out`.
    fn accumulate(
        &self,
        x: &[f64],
        batch: Batch,
        out: &mut [f64],
        mut sample: impl FnMut(&[f64], usize, &mut [f64]),
    ) {
        let (d, count) = (self.dimension(), x.len() / self.dimension());
        let (mut point, mut term) = (vec![0.0; d], vec![0.0; d + 1]);
        out.fill(0.0);
        for s in 0..count {
            point.iter_mut().zip(x.chunks(count)).for_each(|(x, row)| *x = row[s]);
            for weight in (0..batch.draws).map(|draw| batch.weight(draw)) {
                sample(&point, s, &mut term);
                out.chunks_mut(count).zip(&term).for_each(|(row, term)| row[s] += weight * term);
            }
        }
    }

    /// Writes the gradient, then the value.
    fn sample(&self, x: &[f64], stream: &mut Stream, out: &mut [f64]) {
        out.fill(0.0);
        out[x.len()] = self.0.sample(x, stream, &mut out[..x.len()]);
    }
}

impl Loss for Custom {
    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    fn cost(&self) -> f64 {
        20.0 + 5.0 * self.dimension() as f64
    }

    fn mean_cost(&self) -> f64 {
        PATH_DRAWS as f64 * self.cost()
    }

    fn structure(&self) -> Structure {
        Structure::General
    }

    fn gradients(&self, x: &[f64], batch: Batch, from: Sampler, out: &mut [f64]) {
        self.accumulate(x, batch, out, |x, _, term| self.sample(x, from.stream, term));
    }

    fn curvatures(&self, x: &[f64], p: &[f64], batch: Batch, from: Sampler, out: &mut [f64]) {
        let (d, count) = (self.dimension(), x.len() / self.dimension());
        let (mut moved, mut behind) = (vec![0.0; d], vec![0.0; d + 1]);
        self.accumulate(x, batch, out, |x, s, term| {
            let direction = || p[s..].iter().step_by(count);
            let size = x.iter().fold(1.0, |size, x| x.abs().max(size));
            let step =
                DIFFERENCE_STEP * size / direction().fold(1e-200, |most, p| p.abs().max(most));
            let mut sample = |step: f64, stream: &mut Stream, out: &mut [f64]| {
                moved
                    .iter_mut()
                    .zip(x.iter().zip(direction()))
                    .for_each(|(y, (x, p))| *y = x + step * p);
                self.sample(&moved, stream, out);
            };
            sample(-step, &mut from.stream.clone(), &mut behind);
            sample(step, from.stream, term);
            term[d] = direction().enumerate().map(|(i, p)| 0.5 * p * (term[i] + behind[i])).sum();
            term[..d].iter_mut().zip(&behind).for_each(|(a, b)| *a = (*a - b) / (2.0 * step));
        });
    }

    fn means(&self, x: &[f64], _: Range<usize>, from: Sampler, out: &mut [f64]) {
        // `out` has a row more than for gradients, which takes the values.
        self.gradients(x, Batch::mean_of(PATH_DRAWS), from, out);
    }

    fn samples(
        &self,
        x: &[f64],
        _: bool,
        visit: &mut dyn FnMut(&mut [f64], &[f64]),
    ) -> Result<bool, Error> {
        let (mut stream, mut samples) = (Stream::new(0, 0), vec![0.0; CHUNK * (x.len() + 1)]);
        for done in (0..POINT_DRAWS).step_by(CHUNK) {
            progress::report("sampling gradients", done, Some(POINT_DRAWS))?;
            samples.chunks_mut(x.len() + 1).for_each(|out| self.sample(x, &mut stream, out));
            visit(&mut samples, &[]);
        }
        Ok(false)
    }
}
