//! Whole batches: cut into shards for the threads, and shards into blocks for the cache.
//!
//! The cuts depend on sizes alone and the shards are summed in order, so the result is the same on
//! any number of threads.

use std::sync::OnceLock;

use core_linalg::parallel;
use core_linalg::progress::{self, Cancelled};
use core_linalg::simd::dispatch;

use super::block::{Adjoint, Plan};
use super::samples::Samples;
use super::{AWAKE, UNNOTICED};
use crate::model::{Layer, Weights};
use crate::objective::Penalty;
use crate::scratch::{Number, with_scratch};
use crate::{Error, Network, Precision, Problem};

/// The most shards of a batch, and the most numbers in their gradients together.
const SHARDS: usize = 32;
const SHARD_GRADIENTS: usize = 1 << 23;

/// A problem's objective as a function of the parameters of one network.
#[derive(Clone)]
pub(crate) struct Evaluator<'a> {
    pub problem: &'a Problem<'a>,
    pub penalty: Penalty,
    pub precision: Precision,
    pub(super) plan: Plan<'a>,
}

impl<'a> Evaluator<'a> {
    pub fn new(problem: &'a Problem<'a>, network: &'a Network) -> Result<Self, Error> {
        problem.check(network.architecture())?;
        let precision = network.architecture().precision();
        Ok(Self { problem, penalty: problem.penalty(), precision, plan: Plan::new(network) })
    }

    pub fn network(&self) -> &'a Network {
        self.plan.network
    }

    pub fn layers(&self) -> &[Layer<'a>] {
        &self.plan.layers
    }

    /// About how many nanoseconds the gradient on one sample takes.
    pub fn cost(&self) -> f64 {
        self.plan.cost
    }

    /// As [`Self::evaluate`], for parameters that are used once.
    pub fn at(
        &self,
        parameters: &[f64],
        samples: Samples,
        gradient: Option<&mut [f64]>,
    ) -> Result<f64, Cancelled> {
        self.evaluate(Weights { exact: parameters, rounded: &OnceLock::new() }, samples, gradient)
    }

    /// The objective over `samples`. Its gradient overwrites `gradient`.
    pub fn evaluate(
        &self,
        weights: Weights,
        samples: Samples,
        mut gradient: Option<&mut [f64]>,
    ) -> Result<f64, Cancelled> {
        let cost = match self.precision {
            Precision::Double => self.mean(weights.exact, samples, gradient.as_deref_mut()),
            Precision::Single => self.mean(weights.single(), samples, gradient.as_deref_mut()),
        };
        Ok(cost? + self.penalty.add(self.layers(), weights.exact, gradient))
    }

    /// As [`Self::at`], with every number in the precision of `parameters`.
    pub fn in_precision<T: Number>(
        &self,
        parameters: &[T],
        samples: Samples,
        mut gradient: Option<&mut [T]>,
    ) -> Result<f64, Cancelled> {
        let cost = self.mean(parameters, samples, gradient.as_deref_mut())?;
        Ok(cost + self.penalty.add(self.layers(), parameters, gradient))
    }

    fn mean<T: Number, G: Number>(
        &self,
        parameters: &[T],
        samples: Samples,
        mut gradient: Option<&mut [G]>,
    ) -> Result<f64, Cancelled> {
        let (plan, count) = (&self.plan, samples.len());
        let work = plan.cost * count as f64;
        let shards = self.shards(count, work);
        // The first shard sums straight into a result of its own precision.
        let direct = size_of::<T>() == size_of::<G>();
        let len = gradient.as_ref().map_or(0, |gradient| gradient.len());
        let stride = (len + 1).next_multiple_of(T::LINE);
        with_scratch::<T, _>((shards - usize::from(direct)) * stride, |partials| {
            let first = direct
                .then(|| bytemuck::cast_slice_mut(gradient.as_deref_mut().unwrap_or_default()));
            let places = first.into_iter().chain(partials.chunks_exact_mut(stride));
            let mut costs = [0.0; SHARDS];
            let items = places.zip(&mut costs).enumerate();
            parallel::try_for_each(items, AWAKE * work, |(index, (place, cost))| {
                let shard = samples.part(index, shards, T::LINE);
                *cost =
                    self.sweep(parameters, shard, count, &mut place[..len], |done| match work {
                        ..UNNOTICED => Ok(()),
                        _ => {
                            progress::report("samples", index * count / shards + done, Some(count))
                        }
                    })?;
                Ok(())
            })?;
            if let Some(gradient) = gradient.filter(|_| !partials.is_empty()) {
                add_up(partials, stride, !direct, gradient);
            }
            Ok(costs.iter().sum())
        })
    }

    /// A shard's part of the mean over `count` samples. That of the gradient overwrites `gradient`,
    /// unless it is empty.
    fn sweep<T: Number>(
        &self,
        parameters: &[T],
        shard: Samples,
        count: usize,
        gradient: &mut [T],
        report: impl Fn(usize) -> Result<(), Cancelled>,
    ) -> Result<f64, Cancelled> {
        let (plan, wanted) = (&self.plan, !gradient.is_empty());
        let blocks = shard.len().div_ceil(plan.block_size::<T>(plan.rows()));
        let n = shard.len().div_ceil(blocks).next_multiple_of(T::LINE);
        // A small gradient is cleared in one pass, which fetches it from another core's cache sooner
        // than layer by layer.
        const SMALL: usize = 2048;
        let cleared = gradient.len() <= SMALL;
        if cleared {
            gradient.fill(T::ZERO);
        }
        with_scratch(plan.rows() * n, |space| {
            (0..blocks).try_fold(0.0, |cost, block| {
                report(block * n)?;
                let adjoint =
                    Adjoint { gradient, overwrite: block == 0 && !cleared, observer: None };
                let samples = (shard.part(block, blocks, T::LINE), 1.0 / count as f64);
                let adjoint = wanted.then_some(adjoint);
                Ok(cost + plan.sweep(self.problem, parameters, samples, space, adjoint)?)
            })
        })
    }

    /// The number of shards. Each has a gradient of its own to clear and add up, so it needs enough
    /// samples and work. With one shard, threads share the bands of its layers instead.
    fn shards(&self, count: usize, work: f64) -> usize {
        /// The samples of a shard, the fewest that are split in two, and a shard's least nanoseconds.
        const SAMPLES: usize = 64;
        const FEWEST_TO_SPLIT: usize = 48;
        const LEAST_WORK: f64 = 25e3;
        let room = SHARD_GRADIENTS / self.network().parameters().len().max(1);
        // A gradient that does not fit the cache costs more, so its shard takes more samples.
        let each = if room < SHARDS { 2 * SAMPLES } else { SAMPLES };
        let by_samples = if count >= FEWEST_TO_SPLIT && room >= 4 {
            (count / each).max(2)
        } else {
            count / each
        };
        let shards = by_samples.min((work / LEAST_WORK) as usize).min(room.max(2)).clamp(1, SHARDS);
        1 << shards.ilog2()
    }
}

/// Adds the shards' gradients, which start every `stride` numbers, to `gradient` or to zero.
fn add_up<T: Number, G: Number>(
    partials: &[T],
    stride: usize,
    overwrite: bool,
    gradient: &mut [G],
) {
    const PIECE: usize = 8192;
    let pieces = gradient.chunks_mut(PIECE).enumerate();
    parallel::for_each(pieces, 0.5 * partials.len() as f64, |(index, piece)| {
        if overwrite {
            piece.fill(G::ZERO);
        }
        for partial in partials.chunks_exact(stride) {
            let terms = piece.iter_mut().zip(&partial[index * PIECE..]);
            dispatch!(|_simd| terms.for_each(
                #[inline(always)]
                |(sum, term)| *sum += G::of(term.to_f64())
            ));
        }
    });
}
