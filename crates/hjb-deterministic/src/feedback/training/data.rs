//! One round's samples as a least-squares problem for the gradient of the value.
//!
//! An error `r` in the gradient costs `½ |Lᵀr|²` in the Hamiltonian, where `L Lᵀ = B R⁻¹ Bᵀ`. With
//! that as the metric, the loss is the sum of the gaps that the fitted law would leave. A little weight on
//! the rest of the gradient keeps the value itself right.

use core_linalg::dense::{self, product};
use core_linalg::simd::axpy;
use faer::{Accum, Mat, MatRef};

use super::coordinates::Coordinates;
use crate::feedback::batch::{self, LANES, rows};
use crate::feedback::frame::Frame;
use crate::feedback::law::{Activations, Network};
use crate::feedback::paths::{Sample, quantile};

/// Beyond this many entries in `B`, its variation is averaged instead of kept with each sample.
const MOST_LEVERS: usize = 128;

/// The weight of the whole gradient, beside that of the part that the controls see.
const REST: f64 = 0.06;

/// A batch of samples, in whitened coordinates.
pub struct Block {
    pub offsets: Vec<f64>,
    /// The gradient that the ridges should add to the quadratic's.
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
    /// The columns of `L`, if it varies.
    pub levers: Vec<Vec<f64>>,
}

/// The samples, and how errors in them are measured.
pub struct Data {
    pub blocks: Vec<Block>,
    /// The part of the metric that all samples share.
    pub shared: Mat<f64>,
    /// The mean of the whole metric.
    pub mean: Mat<f64>,
    /// The loss of a gradient that is zero.
    pub scale: f64,
}

fn collect(samples: &[Sample], field: impl Fn(&Sample) -> &[f64]) -> Vec<f64> {
    let entry = |s, i| field(&samples[s])[i];
    batch::padded(Mat::from_fn(samples.len(), field(&samples[0]).len(), entry).as_ref())
}

/// The columns of `L` at each sample, by differences in the control.
fn levers(frame: &Frame, coordinates: &Coordinates, samples: &[Sample]) -> Vec<Vec<f64>> {
    let (x, controls) = (collect(samples, |s| &s.state), collect(samples, |s| &s.control));
    let (count, mut evaluator) = (samples.len().next_multiple_of(LANES), frame.problem.evaluator());
    let (mut before, mut after) = (vec![0.0; x.len() + count], vec![0.0; x.len() + count]);
    evaluator.evaluate(&x, &controls, &mut before);
    let lever = |direction: faer::ColRef<f64>| {
        let (mut moved, step) = (controls.clone(), coordinates.control_step);
        axpy(
            &mut moved,
            step,
            &batch::repeat(&direction.iter().copied().collect::<Vec<_>>(), count),
        );
        evaluator.evaluate(&x, &moved, &mut after);
        let slope =
            |(after, before): (&f64, &f64)| Some((after - before) / step).filter(|s| s.is_finite());
        let slopes: Vec<f64> =
            after[..x.len()].iter().zip(&before).map(|pair| slope(pair).unwrap_or(0.0)).collect();
        coordinates.vectors(&slopes)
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
        let allowed = 0.02 * matrix.norm_max();
        varies |= lever
            .chunks_exact(count)
            .any(|line| line.iter().any(|l| (l - line[0]).abs() > allowed));
    }
    (mean, varies)
}

/// A sample's weight, given the squares in the metric of its error and of the policy's gradient.
fn weight(sample: &Sample, predicted: f64, believed: f64, doubted: f64) -> f64 {
    // Where a control is saturated, or its cost is far from quadratic, the metric misjudges.
    let slack = 1e-7 / sample.weight;
    let least = 0.02 * (believed + slack) / (believed + predicted + slack);
    let trust = ((2.0 * sample.excess + slack) / (predicted + slack)).max(least).min(3.0);
    let doubt = sample.gap / doubted;
    sample.weight * trust / ((1.0 + doubt) * (1.0 + 0.1 * doubt))
}

impl Data {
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
        let probes = &samples[..samples.len().min(64)];
        let (mean, varies) = mean_metric(&levers(frame, coordinates, probes), states);
        let varies = varies && states * controls <= MOST_LEVERS;
        let shared = if varies { Mat::zeros(states, states) } else { mean.clone() };
        let mut data = Self { blocks: Vec::new(), shared, mean, scale: 0.0 };

        let doubted = doubted.max(5.0 * quantile(samples.iter().map(|sample| sample.gap), 0.5));
        let mut whole = 0.0;
        for samples in samples.chunks(if states > 16 { 256 } else { 64 }) {
            let (x, count) =
                (collect(samples, |s| &s.state), samples.len().next_multiple_of(LANES));
            let (mut targets, mut kept) = (vec![0.0; x.len()], Activations::default());
            let mut costates = collect(samples, |s| &s.costate);
            quadratic.gradients(&x, &mut targets, &mut kept);
            targets
                .iter_mut()
                .zip(&costates)
                .for_each(|(target, costate)| *target = costate - *target);
            let mut block = Block {
                offsets: coordinates.vectors(&kept.offsets),
                targets: coordinates.gradients(&targets),
                weights: vec![1.0; count],
                levers: if varies { levers(frame, coordinates, samples) } else { Vec::new() },
            };
            axpy(&mut costates, -1.0, &batch::repeat(&quadratic.costate, count));
            let mut beliefs = coordinates.gradients(&costates);
            let errors = coordinates.gradients(&collect(samples, |s| &s.error));
            axpy(&mut beliefs, -1.0, &errors);
            let [predicted, believed] =
                [&errors, &beliefs].map(|v| batch::dots(&data.weigh(&block, v), v, count));
            block.weights.fill(0.0);
            for (s, sample) in samples.iter().enumerate() {
                block.weights[s] = weight(sample, predicted[s], believed[s], doubted);
            }
            let costates = coordinates.gradients(&costates);
            data.scale += 0.5 * core_linalg::simd::dot(&data.weigh(&block, &costates), &costates);
            whole += 0.5
                * core_linalg::simd::dot(&batch::dots(&costates, &costates, count), &block.weights);
            data.blocks.push(block);
        }
        let rest = REST * data.scale / whole;
        for i in 0..states {
            data.shared[(i, i)] += rest;
            data.mean[(i, i)] += rest;
        }
        data
    }

    /// Writes the weighted metric times each error, which is the derivative of the loss.
    pub fn weigh_into(&self, block: &Block, errors: &[f64], out: &mut [f64]) {
        let count = block.weights.len();
        batch::transform(out, Accum::Replace, errors, self.shared.as_ref(), count);
        for lever in &block.levers {
            batch::add_scaled(out, &batch::dots(lever, errors, count), lever);
        }
        batch::scale(out, &block.weights);
    }

    fn weigh(&self, block: &Block, errors: &[f64]) -> Vec<f64> {
        let mut out = vec![0.0; errors.len()];
        self.weigh_into(block, errors, &mut out);
        out
    }

    /// The inner products of the columns of `directions` in the mean metric.
    pub fn overlaps(&self, directions: MatRef<f64>) -> Mat<f64> {
        product(directions.transpose(), product(self.mean.as_ref(), directions).as_ref())
    }

    pub fn total_weight(&self) -> f64 {
        self.blocks.iter().flat_map(|block| &block.weights).sum()
    }

    /// The number of samples, padding included.
    pub fn count(&self) -> usize {
        self.blocks.iter().map(|block| block.weights.len()).sum()
    }
}
