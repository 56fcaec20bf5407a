//! What the solvers ask of a loss f(x, Z).
//!
//! A block of points is component-major: entry `i` of point `s` is at `i * count + s`.

use std::ops::Range;

use core_linalg::dense;
use core_linalg::random::Stream;
use core_linalg::simd::{self, Aligned};
use core_linalg::trace::Workspace;
use faer::{Accum, Mat, MatRef};

use super::roots::factor;
use super::source::Source;
use crate::Error;

/// The draws that stand for Z when a mean at one point cannot be exact.
pub(super) const POINT_DRAWS: usize = 1 << 16;

/// The largest standard error of such a mean, as a share of the mean size of the loss. Past it, a few draws
/// make up most of the sum, and the standard error itself cannot be trusted.
const LOOSEST: f64 = 0.05;

/// The fresh draws for each path's mean, whose errors then average out over the paths.
pub(super) const PATH_DRAWS: usize = 64;

/// Samples that are evaluated together.
pub(crate) const CHUNK: usize = 256;

/// An objective at a point.
#[derive(Clone, Debug, PartialEq)]
pub struct Evaluation {
    /// f(x).
    pub value: f64,
    /// The gradient of f.
    pub gradient: Vec<f64>,
    /// The standard error of `value`: zero where the mean over Z is exact.
    pub standard_error: f64,
}

/// How simple a loss is, which decides what can be computed exactly. Simpler ones compare greater.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Structure {
    General,
    /// Every f(·, z) is quadratic, and the covariance is known exactly.
    Quadratic,
    /// Quadratic, with a covariance that is the same everywhere.
    QuadraticWithConstantNoise,
}

#[derive(Default)]
pub(crate) struct Scratch {
    pub workspace: Workspace,
    pub(super) buffers: [Aligned; 4],
    pub(super) rows: Vec<usize>,
}

/// The stochastic gradients in one step of one path, and their weights.
#[derive(Clone, Copy)]
pub(crate) struct Batch {
    pub draws: usize,
    /// Those of the even and of the odd draws.
    pub weights: [f64; 2],
}

impl Batch {
    /// The plain mean.
    pub fn mean_of(draws: usize) -> Self {
        Self { draws, weights: [1.0 / draws as f64; 2] }
    }

    #[inline(always)]
    pub(super) fn weight(self, draw: usize) -> f64 {
        if draw.is_multiple_of(2) { self.weights[0] } else { self.weights[1] }
    }

    pub(super) fn total(self) -> f64 {
        self.weights[0] * self.draws.div_ceil(2) as f64 + self.weights[1] * (self.draws / 2) as f64
    }
}

pub(crate) struct Sampler<'a> {
    pub stream: &'a mut Stream,
    pub scratch: &'a mut Scratch,
}

/// The mean of Σ(X) over an X of a given mean and covariance.
pub(crate) type MeanCovariance<'a> =
    Box<dyn Fn(&[f64], MatRef<f64>) -> Result<Mat<f64>, Error> + 'a>;

pub(crate) trait Loss: Send + Sync {
    fn dimension(&self) -> usize;

    /// Nanoseconds for one stochastic gradient.
    fn cost(&self) -> f64;

    /// Nanoseconds for all the terms of one point of [`means`](Self::means).
    fn mean_cost(&self) -> f64;

    fn structure(&self) -> Structure;

    /// What this was made from, unless that is the user's own code.
    fn source(&self) -> Option<Source> {
        None
    }

    /// For each point, the weighted sum of the gradients at a fresh batch.
    fn gradients(&self, x: &[f64], batch: Batch, from: Sampler, out: &mut [f64]);

    /// Takes a step against [`gradients`](Self::gradients) at each of `rates`.
    fn descend(
        &self,
        x: &mut [f64],
        rates: &[f64],
        batch: Batch,
        from: Sampler,
        spare: &mut Aligned,
    ) {
        let Sampler { stream, scratch } = from;
        spare.resize(x.len());
        for rate in rates {
            self.gradients(x, batch, Sampler { stream, scratch }, spare);
            simd::axpy(x, -rate, spare);
        }
    }

    /// As `gradients`, with the same draws, for the Hessian times `p`, then one row of `p`·gradient.
    fn curvatures(&self, x: &[f64], p: &[f64], batch: Batch, from: Sampler, out: &mut [f64]);

    /// How many terms [`means`](Self::means) has: one, if it cannot be cut up.
    fn terms(&self) -> usize {
        1
    }

    /// The gradient of f, then one row of f: exact, or else unbiased. `out` starts as zeros, and
    /// each call adds the next `terms`, which start at a multiple of `CHUNK`.
    fn means(&self, x: &[f64], terms: Range<usize>, from: Sampler, out: &mut [f64]);

    /// Calls `visit` with samples at one point, each a gradient followed by its value, and with their
    /// weights, which are empty if they are equal. Returns whether the samples give the mean exactly,
    /// or the covariance if `for_covariance`.
    fn samples(
        &self,
        x: &[f64],
        for_covariance: bool,
        visit: &mut dyn FnMut(&mut [f64], &[f64]),
    ) -> Result<bool, Error>;

    fn evaluate(&self, x: &[f64]) -> Result<Evaluation, Error> {
        let (mut sums, mut total) = (vec![0.0; x.len() + 1], 0.0);
        // With d the distance from the first value, these are the sums of w², w²d, w²d² and w|f|.
        let (mut first, mut spread) = (None, [0.0; 4]);
        let exact = self.samples(x, false, &mut |samples, weights| {
            for (k, sample) in samples.chunks(sums.len()).enumerate() {
                let (w, value) = (weights.get(k).copied().unwrap_or(1.0), sample[x.len()]);
                sums.iter_mut().zip(sample).for_each(|(sum, entry)| *sum += w * entry);
                let away = w * (value - *first.get_or_insert(value));
                let terms = [w * w, w * away, away * away, w * value.abs()];
                spread.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
                total += w;
            }
        })?;
        let mut gradient: Vec<f64> = sums.iter().map(|sum| sum / total).collect();
        let value = gradient.remove(x.len());
        let shift = value - first.unwrap_or(value);
        let squares = spread[2] - shift * (2.0 * spread[1] - shift * spread[0]);
        let standard_error = if exact { 0.0 } else { squares.abs().sqrt() / total };
        if standard_error > LOOSEST * spread[3] / total {
            return Err(Error::HeavyTails { value, standard_error });
        }
        Ok(Evaluation { value, gradient, standard_error })
    }

    /// The covariance of one stochastic gradient.
    fn covariance(&self, x: &[f64]) -> Result<Mat<f64>, Error> {
        let (d, centre) = (x.len(), self.evaluate(x)?.gradient);
        let (mut sum, mut count) = (Mat::zeros(d, d), 0.0);
        self.samples(x, true, &mut |samples, weights| {
            for (k, sample) in samples.chunks_mut(d + 1).enumerate() {
                let w = weights.get(k).copied().unwrap_or(1.0);
                sample.iter_mut().zip(&centre).for_each(|(g, mean)| *g = w.sqrt() * (*g - mean));
                count += w;
            }
            let rows = MatRef::from_row_major_slice(samples, samples.len() / (d + 1), d + 1);
            let rows = rows.subcols(0, d);
            dense::multiply_lower(sum.as_mut(), Accum::Add, rows.transpose(), rows, 1.0);
        })?;
        dense::mirror_lower(sum.as_mut());
        Ok(sum / count)
    }

    /// The mean of Σ(X), for a quadratic loss. It will be called about `_uses` times, first at `_centre`.
    fn mean_covariance(&self, _centre: &[f64], _uses: f64) -> Result<MeanCovariance<'_>, Error> {
        // Σ is quadratic in x, so any points with the right two moments give its mean.
        Ok(Box::new(|mean, spread| {
            let (d, root) = (mean.len(), factor(spread)?.0);
            let mut sum = Mat::zeros(d, d);
            for (j, sign) in (0..d).flat_map(|j| [(j, -1.0), (j, 1.0)]) {
                let point = |i: usize| mean[i] + sign * (d as f64).sqrt() * root[(i, j)];
                sum += self.covariance(&(0..d).map(point).collect::<Vec<_>>())?;
            }
            Ok(sum / (2 * d) as f64)
        }))
    }
}
