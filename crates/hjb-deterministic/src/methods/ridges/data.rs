//! One round's samples as a least-squares problem for the gradient of the value.
//!
//! An error `r` in the gradient costs `½ |Lᵀr|²` in the Hamiltonian, where `L Lᵀ = B R⁻¹ Bᵀ`. With
//! that as the metric, the loss is the sum of the gaps that the fitted law would leave. A little
//! weight on the rest of the gradient keeps the value itself right.
//!
//! A gap of 10⁻⁶ needs only three digits of the gradient, so the fit runs in single precision,
//! unless the metric is as lopsided as a fast actuator makes it.

use core_linalg::dense::{self, product};
use core_linalg::simd::{self, Aligned, axpy, dot};
use faer::{Accum, Mat, MatRef};

use super::coordinates::Coordinates;
use super::settings::{self, SETTINGS};
use crate::batch::{self, cast, rows};
use crate::evidence::fate::quantile;
use crate::evidence::improvement::Sample;
use crate::law::{Activations, Network};
use crate::local::frame::Frame;

/// Beyond this many entries in `B`, its variation is averaged instead of kept with each sample.
const MOST_LEVERS: usize = 128;

/// `B` is constant if it varies by less than this share of itself, over so many samples.
const STEADY: f64 = 0.02;
const PROBES: usize = 64;

/// The weight of the whole gradient, beside that of the part that the controls see.
const REST: f64 = 0.06;

/// A block holds a multiple of the first number of samples, and at most the second.
const REGISTER: usize = 16;
const LARGEST_BLOCK: usize = 256;

/// The blocks are summed in this many groups, whatever the number of threads.
pub const GROUPS: usize = 8;

/// The condition of a metric that needs double precision.
const LOPSIDED: f64 = 3e3;

/// `f32` or `f64`.
pub trait Precision: simd::Real + dense::Real {}

impl<T: simd::Real + dense::Real> Precision for T {}

/// A batch of samples, in whitened coordinates.
pub struct Block<T> {
    pub offsets: Aligned<T>,
    /// The gradient that the ridges should add to the quadratic's.
    pub targets: Vec<T>,
    pub weights: Vec<T>,
    /// The columns of `L`, if it varies.
    pub levers: Vec<Vec<T>>,
}

/// The samples, and how errors in them are measured.
pub struct Data<T> {
    pub blocks: Vec<Block<T>>,
    /// The part of the metric that all samples share.
    pub shared: Mat<T>,
    /// The mean of the whole metric.
    pub mean: Mat<f64>,
    /// The loss of a gradient that is zero.
    pub scale: f64,
    /// The metric's multiple of the identity.
    rest: f64,
}

/// A field of the samples as a batch, padded with copies of the last.
fn collect(samples: &[Sample], field: impl Fn(&Sample) -> &[f64]) -> Vec<f64> {
    let count = samples.len().next_multiple_of(REGISTER);
    let mut batch = vec![0.0; count * field(&samples[0]).len()];
    for s in 0..count {
        crate::batch::set_sample(&mut batch, count, s, field(&samples[s.min(samples.len() - 1)]));
    }
    batch
}

/// The columns of `L` at each sample, by differences in the control.
fn levers(frame: &Frame, coordinates: &Coordinates, samples: &[Sample]) -> Vec<Vec<f64>> {
    let (x, controls) = (collect(samples, |s| &s.state), collect(samples, |s| &s.control));
    let (count, mut evaluator) = (x.len() / frame.problem.states(), frame.problem.evaluator());
    let (mut before, mut after) = (vec![0.0; x.len() + count], vec![0.0; x.len() + count]);
    evaluator.evaluate(&x, &controls, &mut before);
    let (step, unit) = (coordinates.control_step, (coordinates.cost * coordinates.time).sqrt());
    let lever = |direction: faer::ColRef<f64>| {
        let (mut moved, direction) = (controls.clone(), Vec::from_iter(direction.iter().copied()));
        axpy(&mut moved, step, &batch::repeat(&direction, count));
        evaluator.evaluate(&x, &moved, &mut after);
        let slopes = after[..x.len()].iter().zip(&before).map(|(a, b)| (a - b) * (unit / step));
        let slopes = slopes.map(|slope| if slope.is_finite() { slope } else { 0.0 });
        coordinates.vectors(&slopes.collect::<Vec<_>>())
    };
    coordinates.controls.col_iter().map(lever).collect()
}

/// The mean of `L Lᵀ`, and whether `L` varies.
fn mean_metric(levers: &[Vec<f64>], states: usize) -> (Mat<f64>, bool) {
    let (mut mean, mut varies) = (Mat::zeros(states, states), false);
    for lever in levers {
        let count = lever.len() / states;
        let matrix = rows(lever, count);
        dense::multiply(mean.as_mut(), Accum::Add, matrix.transpose(), matrix, 1.0 / count as f64);
        let allowed = STEADY * matrix.norm_max();
        varies |= lever
            .chunks_exact(count)
            .any(|line| line.iter().any(|l| (l - line[0]).abs() > allowed));
    }
    (mean, varies)
}

/// A sample's weight, given the squares in the metric of its error and of the policy's gradient.
fn weight(sample: &Sample, predicted: f64, believed: f64, doubted: f64) -> f64 {
    // Where a control is saturated, or its cost is far from quadratic, the metric misjudges.
    let settings::Weights { trust: [least, most], slack, .. } = SETTINGS.weights;
    let slack = slack / sample.weight;
    let least = least * (believed + slack) / (believed + predicted + slack);
    let trust = ((2.0 * sample.excess + slack) / (predicted + slack)).max(least).min(most);
    sample.weight * trust / (1.0 + sample.gap / doubted)
}

impl Data<f64> {
    /// `samples` is not empty. Near the edge of what a policy holds, or at a kink, its gradient
    /// explodes and says little: paths whose gap is far above `doubted` count for less.
    pub fn new(
        frame: &Frame,
        coordinates: &Coordinates,
        quadratic: &Network,
        samples: &[Sample],
        doubted: f64,
    ) -> Self {
        let (states, controls) = (frame.problem.states(), frame.problem.controls());
        let probes = &samples[..samples.len().min(PROBES)];
        let (mean, varies) = mean_metric(&levers(frame, coordinates, probes), states);
        let varies = varies && states * controls <= MOST_LEVERS;
        let shared = if varies { Mat::zeros(states, states) } else { mean.clone() };
        let mut data = Self { blocks: Vec::new(), shared, mean, scale: 0.0, rest: 0.0 };

        let doubted = doubted.max(
            SETTINGS.weights.doubted_medians
                * quantile(samples.iter().map(|sample| sample.gap), 0.5),
        );
        let blocks = samples.len().div_ceil(LARGEST_BLOCK).next_multiple_of(GROUPS);
        let (rate, mut whole) = (coordinates.cost / coordinates.time, 0.0);
        for samples in samples.chunks(samples.len().div_ceil(blocks).next_multiple_of(REGISTER)) {
            let (x, mut costates) =
                (collect(samples, |s| &s.state), collect(samples, |s| &s.costate));
            let (mut targets, mut kept) = (vec![0.0; x.len()], Activations::default());
            quadratic.gradients(&x, &mut targets, &mut kept);
            targets.iter_mut().zip(&costates).for_each(|(own, costate)| *own = costate - *own);
            let count = x.len() / states;
            let levers = if varies { levers(frame, coordinates, samples) } else { Vec::new() };
            let mut block = Block {
                offsets: Aligned::from(&coordinates.vectors(&kept.offsets)[..]),
                targets: coordinates.gradients(&targets),
                weights: vec![1.0; count],
                levers,
            };
            axpy(&mut costates, -1.0, &batch::repeat(&quadratic.costate, count));
            let (errors, mut beliefs) = (collect(samples, |s| &s.error), costates.clone());
            axpy(&mut beliefs, -1.0, &errors);
            let [costates, errors, beliefs] =
                [costates, errors, beliefs].map(|v| coordinates.gradients(&v));
            let [predicted, believed] =
                [&errors, &beliefs].map(|v| batch::dots(&data.weigh(&block, v), v, count));
            block.weights.fill(0.0);
            for (s, sample) in samples.iter().enumerate() {
                let [predicted, believed] = [predicted[s], believed[s]].map(|v| rate * v);
                block.weights[s] = rate * weight(sample, predicted, believed, doubted);
            }
            data.scale += 0.5 * dot(&data.weigh(&block, &costates), &costates);
            whole += 0.5 * dot(&batch::dots(&costates, &costates, count), &block.weights);
            data.blocks.push(block);
        }
        data.rest = REST * data.scale / whole;
        for i in 0..states {
            data.shared[(i, i)] += data.rest;
            data.mean[(i, i)] += data.rest;
        }
        data
    }

    /// The same in single precision, if that is enough.
    pub fn single(&self) -> Option<Data<f32>> {
        let block = |block: &Block<f64>| Block {
            offsets: Aligned::from(&cast(&block.offsets)[..]),
            targets: cast(&block.targets),
            weights: cast(&block.weights),
            levers: block.levers.iter().map(|lever| cast(lever)).collect(),
        };
        (self.mean.norm_l2() < LOPSIDED * self.rest).then(|| Data {
            blocks: self.blocks.iter().map(block).collect(),
            shared: batch::cast_matrix(self.shared.as_ref()),
            mean: self.mean.clone(),
            scale: self.scale,
            rest: self.rest,
        })
    }
}

impl<T: Precision> Data<T> {
    /// Writes the weighted metric times each error, which is the derivative of the loss.
    pub fn weigh_into(&self, block: &Block<T>, errors: &[T], out: &mut [T]) {
        let count = block.weights.len();
        batch::transform(out, Accum::Replace, errors, self.shared.as_ref(), count);
        for lever in &block.levers {
            batch::add_scaled(out, &batch::dots(lever, errors, count), lever);
        }
        batch::scale(out, &block.weights);
    }

    fn weigh(&self, block: &Block<T>, errors: &[T]) -> Vec<T> {
        let mut out = vec![T::ZERO; errors.len()];
        self.weigh_into(block, errors, &mut out);
        out
    }

    /// The inner products of the columns of `directions` in the mean metric.
    pub fn overlaps(&self, directions: MatRef<f64>) -> Mat<f64> {
        product(directions.transpose(), product(self.mean.as_ref(), directions).as_ref())
    }

    /// The diagonal of [`overlaps`](Self::overlaps).
    pub fn sizes(&self, directions: MatRef<f64>) -> Vec<f64> {
        let pulled = product(self.mean.as_ref(), directions);
        let size = |(a, b): (faer::ColRef<f64>, faer::ColRef<f64>)| {
            a.iter().zip(b.iter()).map(|(a, b)| a * b).sum()
        };
        directions.col_iter().zip(pulled.col_iter()).map(size).collect()
    }

    pub fn total_weight(&self) -> f64 {
        self.blocks.iter().flat_map(|block| &block.weights).map(|weight| weight.to_f64()).sum()
    }

    /// The number of samples, padding included.
    pub fn count(&self) -> usize {
        self.blocks.iter().map(|block| block.weights.len()).sum()
    }
}
