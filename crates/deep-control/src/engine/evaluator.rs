//! Whole batches: cut into shards for the threads, and shards into blocks for the cache.
//!
//! The cuts depend on sizes alone and the shards are summed in order, so the result is the same on
//! any number of threads.

use std::sync::OnceLock;

use core_linalg::progress::{self, Cancelled};
use core_linalg::simd::dispatch;
use core_linalg::{check, parallel};

use super::block::{Adjoint, Plan, Samples};
use super::memory::with_scratch;
use super::{AWAKE, Number};
use crate::model::Layer;
use crate::objective::Penalty;
use crate::{Error, Network, Precision, Problem};

/// The most shards of a batch, and the most numbers in their gradients together.
const SHARDS: usize = 32;
const SHARD_GRADIENTS: usize = 1 << 23;

/// Work shorter than this many nanoseconds reports no progress of its own.
const UNNOTICED: f64 = 1e8;

/// Parameters, and a place for their copy in single precision.
#[derive(Clone, Copy)]
pub(crate) struct Weights<'a> {
    pub exact: &'a [f64],
    pub rounded: &'a OnceLock<Vec<f32>>,
}

impl<'a> Weights<'a> {
    fn single(self) -> &'a [f32] {
        self.rounded.get_or_init(|| self.exact.iter().map(|&weight| weight as f32).collect())
    }
}

/// A problem's objective as a function of the parameters of one network.
#[derive(Clone)]
pub(crate) struct Evaluator<'a> {
    pub problem: &'a Problem<'a>,
    pub penalty: Penalty,
    pub(super) plan: Plan<'a>,
}

impl<'a> Evaluator<'a> {
    pub fn new(problem: &'a Problem<'a>, network: &'a Network) -> Result<Self, Error> {
        problem.check(network.architecture())?;
        Ok(Self { problem, penalty: problem.penalty(), plan: Plan::new(network) })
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
        let cost = match self.network().architecture().precision() {
            Precision::Double => self.mean(weights.exact, samples, gradient.as_deref_mut()),
            Precision::Single => self.mean(weights.single(), samples, gradient.as_deref_mut()),
        };
        Ok(cost? + self.penalty.add(self.layers(), weights.exact, gradient))
    }

    fn mean<T: Number>(
        &self,
        parameters: &[T],
        samples: Samples,
        mut gradient: Option<&mut [f64]>,
    ) -> Result<f64, Cancelled> {
        let (plan, count) = (&self.plan, samples.len());
        let work = plan.cost * count as f64;
        let shards = self.shards(count, work);
        // In double precision the first shard sums straight into the result.
        let direct = size_of::<T>() == size_of::<f64>();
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
                let blocks = shard.len().div_ceil(block_size::<T>(plan, plan.rows()));
                let n = shard.len().div_ceil(blocks).next_multiple_of(T::LINE);
                with_scratch(plan.rows() * n, |space| {
                    for block in 0..blocks {
                        if work > UNNOTICED {
                            progress::report(
                                "samples",
                                index * count / shards + block * n,
                                Some(count),
                            )?;
                        }
                        let adjoint =
                            Adjoint { gradient: place, overwrite: block == 0, witness: None };
                        let block = (shard.part(block, blocks, T::LINE), 1.0 / count as f64);
                        *cost += plan.sweep(
                            self.problem,
                            parameters,
                            block,
                            space,
                            (len > 0).then_some(adjoint),
                        );
                    }
                    Ok(())
                })
            })?;
            if let Some(gradient) = gradient.filter(|_| !partials.is_empty()) {
                add_up(partials, stride, !direct, gradient);
            }
            Ok(costs.iter().sum())
        })
    }

    /// Each shard pays for a gradient of its own, so it must have samples and work enough.
    fn shards(&self, count: usize, work: f64) -> usize {
        let room = SHARD_GRADIENTS / self.network().parameters().len().max(1);
        let by_samples = if count >= 48 && room >= 4 { (count / 64).max(2) } else { count / 64 };
        let shards = by_samples.min((work / 25e3) as usize).min(room.max(2)).clamp(1, SHARDS);
        1 << shards.ilog2()
    }
}

/// Adds the shards' gradients, which start every `stride` numbers, to `gradient` or to zero.
fn add_up<T: Number>(partials: &[T], stride: usize, overwrite: bool, gradient: &mut [f64]) {
    const PIECE: usize = 8192;
    let pieces = gradient.chunks_mut(PIECE).enumerate();
    parallel::for_each(pieces, 0.5 * partials.len() as f64, |(index, piece)| {
        if overwrite {
            piece.fill(0.0);
        }
        for partial in partials.chunks_exact(stride) {
            let terms = piece.iter_mut().zip(&partial[index * PIECE..]);
            dispatch!(|_simd| terms.for_each(
                #[inline(always)]
                |(sum, term)| *sum += term.to_f64()
            ));
        }
    });
}

/// The samples in a block: few enough for its tape to stay in the second-level cache, and enough to
/// pay for summing the gradient across lanes.
fn block_size<T: Number>(plan: &Plan, rows: usize) -> usize {
    const CACHE_LINES: usize = 8192;
    const MOST_LINES: usize = 1 << 22;
    let lines = (CACHE_LINES / rows).min(512 / plan.widest).clamp(16, 64);
    lines.min(MOST_LINES / rows).max(1) * T::LINE
}

/// The network's outputs for the rows of `x`, row by row.
pub(crate) fn predict(network: &Network, x: &[f64]) -> Result<Vec<f64>, Error> {
    fn run<T: Number>(plan: &Plan, parameters: &[T], x: &[f64]) -> Result<Vec<f64>, Error> {
        let architecture = plan.network.architecture();
        let (inputs, width) = (architecture.inputs(), architecture.outputs());
        let (count, rows) = (x.len() / inputs, plan.prediction_rows());
        check::memory("the outputs", 16.0 * count as f64 * width as f64)?;
        let mut outputs = vec![0.0; count * width];
        let n = block_size::<T>(plan, rows).min(count.max(1).next_multiple_of(T::LINE));
        let blocks = x.chunks(n * inputs).zip(outputs.chunks_mut(n * width)).enumerate();
        parallel::try_for_each(blocks, plan.cost * count as f64 / 2.0, |(index, (x, outputs))| {
            with_scratch(rows * n, |space| plan.predict(parameters, x, space, outputs));
            progress::report("samples", index * n, Some(count))
        })?;
        Ok(outputs)
    }
    match network.architecture().precision() {
        Precision::Double => run(&Plan::new(network), network.parameters(), x),
        Precision::Single => run(&Plan::new(network), network.weights().single(), x),
    }
}
