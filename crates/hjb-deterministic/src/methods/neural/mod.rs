//! Trains small networks on batches, in single precision.

mod soap;

use std::ops::Range;

use core_linalg::dense;
use core_linalg::random::Stream;
use core_linalg::simd::{self, Aligned};
use faer::{Accum, Mat};

use crate::batch::{rows, rows_mut, transform};
use crate::law::learned::Perceptron;
use crate::law::learned::perceptron::{HIDDEN, Layer, disjoint, ramp};
use soap::Soap;

/// The share of a training over which the rate rises to its peak. It then falls to zero.
const WARM_UP: f64 = 0.03;

/// A matrix for each layer.
pub type Gradient = Vec<Mat<f32>>;

/// A number for each of a network's units at each sample of a batch: their values, or a gradient in them.
pub struct Pass {
    count: usize,
    units: Aligned<f32>,
    slopes: Aligned<f32>,
}

impl Pass {
    pub fn new(network: &Perceptron, count: usize) -> Self {
        let [mut units, slopes] = [(); 2].map(|()| Aligned::zeros(count * network.units()));
        units.fill(1.0);
        Self { count, units, slopes }
    }

    fn lines(&self, units: Range<usize>) -> Range<usize> {
        units.start * self.count..units.end * self.count
    }

    fn set<T: Copy + Into<f64>>(&mut self, units: Range<usize>, batch: &[T]) {
        let lines = self.lines(units);
        self.units[lines].iter_mut().zip(batch).for_each(|(unit, &x)| *unit = x.into() as f32);
    }

    /// The outputs for a batch of features.
    pub fn run(&mut self, network: &Perceptron, features: &[f64]) -> &[f32] {
        self.set(network.input_units(), features);
        for index in 0..=HIDDEN {
            let Layer { reads, writes, weights } = network.layer(index);
            let weights = rows(&network.weights[weights], writes.len());
            let (reads, writes) = (self.lines(reads), self.lines(writes));
            let (read, written) = disjoint(&mut self.units, reads, writes.clone());
            transform(written, Accum::Replace, read, weights.transpose(), self.count);
            if index < HIDDEN {
                let slopes = &mut self.slopes[writes];
                simd::dispatch!(|_simd| {
                    for (z, slope) in written.iter_mut().zip(slopes) {
                        (*z, *slope) = ramp!(*z);
                    }
                });
            }
        }
        &self.units[self.lines(network.layer(HIDDEN).writes)]
    }

    /// Adds to `gradient` that of `errors · outputs` in the last run, and leaves in `pulls` its gradient
    /// in each layer's sums.
    pub fn pull_back<T: Copy + Into<f64>>(
        &self,
        network: &Perceptron,
        errors: &[T],
        pulls: &mut Self,
        gradient: &mut Gradient,
    ) {
        pulls.set(network.layer(HIDDEN).writes, errors);
        for index in (0..=HIDDEN).rev() {
            let (Layer { reads, writes, weights }, count) = (network.layer(index), self.count);
            let below = self.lines(reads.start..reads.start + network.width);
            let (written, read) = (self.lines(writes.clone()), &self.units[self.lines(reads)]);
            let pull = rows(&pulls.units[written.clone()], count).transpose();
            dense::multiply(gradient[index].as_mut(), Accum::Add, pull, rows(read, count), 1.0);
            if index > 0 {
                let (lower, pull) = disjoint(&mut pulls.units, below.clone(), written);
                let hidden = rows(&network.weights[weights], writes.len());
                transform(lower, Accum::Replace, pull, hidden.subcols(0, network.width), count);
                let slopes = &self.slopes[below];
                simd::dispatch!(|_simd| lower.iter_mut().zip(slopes).for_each(|(a, b)| *a *= b));
            }
        }
    }

    /// The gradient in the features, from the pulls that [`Self::pull_back`] left.
    pub fn input_pulls(&mut self, network: &Perceptron) -> Vec<f64> {
        let inputs = self.lines(network.input_units());
        for (index, first, accum) in [(0, 0, Accum::Replace), (HIDDEN, network.width, Accum::Add)] {
            let Layer { writes, weights, .. } = network.layer(index);
            let weights = rows(&network.weights[weights], writes.len());
            let written = self.lines(writes);
            let (lower, pull) = disjoint(&mut self.units, inputs.clone(), written);
            transform(lower, accum, pull, weights.subcols(first, network.inputs), self.count);
        }
        self.units[inputs].iter().map(|&pull| pull.into()).collect()
    }
}

/// A network, and what its optimiser has learned of the problem.
pub struct Learner {
    pub network: Perceptron,
    optimizers: Vec<Soap>,
}

impl Learner {
    /// A network whose hidden layers are random, and whose outputs are zero.
    pub fn new([inputs, width, outputs]: [usize; 3], stream: &mut Stream) -> Self {
        let mut network = Perceptron::zeros(inputs, width, outputs);
        let layers: Vec<_> = (0..=HIDDEN).map(|index| network.layer(index)).collect();
        for layer in &layers[..HIDDEN] {
            let size = (2.0 / layer.reads.len() as f64).sqrt();
            network.weights[layer.weights.clone()].fill_with(|| (size * stream.normal()) as f32);
        }
        let optimizers =
            layers.iter().map(|layer| Soap::new(layer.writes.len(), layer.reads.len()));
        Self { network, optimizers: optimizers.collect() }
    }

    pub fn no_gradient(&self) -> Gradient {
        let layers = (0..=HIDDEN).map(|index| self.network.layer(index));
        layers.map(|layer| Mat::zeros(layer.writes.len(), layer.reads.len())).collect()
    }

    /// Takes this one of so many steps against `gradient`.
    pub fn step(&mut self, gradient: &Gradient, peak_rate: f64, [step, steps]: [usize; 2]) {
        let done = (step as f64 + 0.5) / steps as f64;
        let rate = peak_rate * (done / WARM_UP).min(1.0 - done);
        for (index, (optimizer, gradient)) in self.optimizers.iter_mut().zip(gradient).enumerate() {
            let Layer { writes, weights, .. } = self.network.layer(index);
            let weights = rows_mut(&mut self.network.weights[weights], writes.len());
            optimizer.step(weights, gradient.as_ref(), rate);
        }
    }
}
