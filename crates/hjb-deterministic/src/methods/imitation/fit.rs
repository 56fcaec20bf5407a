//! Fits a network to batches of examples, in single precision.

use std::ops::Range;

use core_linalg::dense;
use core_linalg::progress::{self, Cancelled};
use core_linalg::random::Stream;
use core_linalg::simd::{self, Aligned};
use faer::{Accum, Mat};

use crate::batch::{self, rows, rows_mut, transform};
use crate::law::learned::Perceptron;
use crate::law::learned::perceptron::{HIDDEN, Layer, disjoint, ramp};
use crate::methods::neural::soap::Soap;

/// The examples in a step. With fewer, the optimiser's own products would take most of the time.
pub const BATCH: usize = 256;

/// The share of a fit over which the rate rises to its peak. It then falls to zero.
const WARM_UP: f64 = 0.03;

/// Errors beyond this, in outputs of order one, count by their size and not by its square. Where
/// plans disagree on the route, the fit then follows most of them, and does not average them.
const OUTLIER: f32 = 0.05;

/// Half the length of a [flat](Output::flat).
pub const FLAT: f64 = 0.15;

/// Where an output may err without harm.
#[derive(Clone, Copy)]
pub struct Output {
    /// Beyond these it is clipped.
    pub low: f64,
    pub high: f64,
    /// The middle of a stretch of outputs that all stand for one control.
    pub flat: Option<f64>,
}

impl Output {
    pub const FREE: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY, flat: None };

    /// The output that stands for this level of the control.
    pub fn of(&self, level: f64) -> f64 {
        match self.flat {
            Some(flat) if (level - flat).abs() < 0.1 * FLAT => flat,
            Some(flat) => level + FLAT.copysign(level - flat),
            None => level,
        }
    }
}

/// A network's units at each sample of a batch.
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

    /// The outputs for a batch of features.
    pub fn run(&mut self, network: &Perceptron, features: &[f64]) -> &[f32] {
        let inputs = self.lines(network.input_units());
        self.units[inputs].iter_mut().zip(features).for_each(|(unit, &x)| *unit = x as f32);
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
}

/// A network, and what its optimiser has learned of the problem.
pub struct Fit {
    pub network: Perceptron,
    optimizers: Vec<Soap>,
    ranges: Vec<Output>,
    stream: Stream,
}

impl Fit {
    /// A random network with an output for each of `ranges`.
    pub fn new(inputs: usize, width: usize, ranges: Vec<Output>, mut stream: Stream) -> Self {
        let mut network = Perceptron::zeros(inputs, width, ranges.len());
        let layers: Vec<_> = (0..=HIDDEN).map(|index| network.layer(index)).collect();
        for layer in &layers[..HIDDEN] {
            let size = (2.0 / layer.reads.len() as f64).sqrt();
            network.weights[layer.weights.clone()].fill_with(|| (size * stream.normal()) as f32);
        }
        let optimizers =
            layers.iter().map(|layer| Soap::new(layer.writes.len(), layer.reads.len()));

        Self { network, optimizers: optimizers.collect(), ranges, stream }
    }

    /// Takes this `part` of `steps` steps, each on the [`BATCH`] features and targets that `draw` writes.
    /// The two halves of a batch pair off, and the error in a pair's difference counts `contrast` times.
    /// That fits the slopes as well as the levels.
    pub fn train(
        &mut self,
        (part, steps): (Range<usize>, usize),
        peak_rate: f64,
        contrast: f32,
        mut draw: impl FnMut(&mut Stream, &mut [f64], &mut [f64]),
    ) -> Result<(), Cancelled> {
        let Self { network, optimizers, ranges, stream } = self;
        let (mut pass, mut pulls) =
            (Pass::new(network, BATCH), Aligned::zeros(BATCH * network.units()));
        let mut features = vec![0.0; BATCH * network.inputs];
        let mut targets = vec![0.0; BATCH * network.outputs];
        let layers = (0..=HIDDEN).map(|index| network.layer(index));
        let mut gradients: Vec<_> =
            layers.map(|layer| Mat::zeros(layer.writes.len(), layer.reads.len())).collect();
        for step in part {
            progress::report("fitting the law to plans", step, Some(steps))?;
            let done = (step as f64 + 0.5) / steps as f64;
            let rate = peak_rate * (done / WARM_UP).min(1.0 - done);
            draw(stream, &mut features, &mut targets);
            let errors = &mut pulls[pass.lines(network.layer(HIDDEN).writes)];
            loss_gradient(pass.run(network, &features), &targets, ranges, contrast, errors);
            for index in (0..=HIDDEN).rev() {
                let Layer { reads, writes, weights } = network.layer(index);
                let (weights, gradient) = (&mut network.weights[weights], &mut gradients[index]);
                let below = pass.lines(reads.start..reads.start + network.width);
                let (written, read) = (pass.lines(writes.clone()), &pass.units[pass.lines(reads)]);
                let pull = rows(&pulls[written.clone()], BATCH).transpose();
                dense::multiply(gradient.as_mut(), Accum::Replace, pull, rows(read, BATCH), 1.0);
                if index > 0 {
                    let (lower, pull) = disjoint(&mut pulls, below.clone(), written);
                    let hidden = rows(weights, writes.len()).subcols(0, network.width);
                    transform(lower, Accum::Replace, pull, hidden, BATCH);
                    let slopes = &pass.slopes[below];
                    simd::dispatch!(|_simd| lower
                        .iter_mut()
                        .zip(slopes)
                        .for_each(|(a, b)| *a *= b));
                }
                optimizers[index].step(rows_mut(weights, writes.len()), gradient.as_ref(), rate);
            }
        }
        Ok(())
    }
}

/// Writes the loss's gradient. An output that lies further out of its range than its target does is
/// right, once it is clipped.
fn loss_gradient(
    outputs: &[f32],
    targets: &[f64],
    ranges: &[Output],
    contrast: f32,
    errors: &mut [f32],
) {
    let lines = errors.chunks_exact_mut(BATCH).zip(outputs.chunks_exact(BATCH));
    for ((errors, outputs), (targets, &Output { low, high, flat })) in
        lines.zip(targets.chunks_exact(BATCH).zip(ranges))
    {
        for s in 0..BATCH {
            let (target, mut error) = (targets[s], outputs[s] - targets[s] as f32);
            if Some(target) == flat {
                let leeway = 0.6 * FLAT as f32;
                error -= error.clamp(-leeway, leeway);
            }
            let is_right = if error > 0.0 { target >= high } else { target <= low };
            errors[s] = if is_right || !error.is_finite() { 0.0 } else { error };
        }
    }
    // This map is its own transpose.
    let mix = |errors: &mut [f32], contrast: f32| {
        for line in errors.chunks_exact_mut(BATCH) {
            let (first, second) = line.split_at_mut(BATCH / 2);
            for (a, b) in first.iter_mut().zip(second) {
                let (mean, half) = (0.5 * (*a + *b), 0.5 * contrast * (*a - *b));
                (*a, *b) = (mean + half, mean - half);
            }
        }
    };
    mix(errors, contrast);
    let mut squares = [OUTLIER * OUTLIER; BATCH];
    errors.iter().enumerate().for_each(|(k, error)| squares[k % BATCH] += error * error);
    batch::scale(errors, &squares.map(|square| square.sqrt().recip()));
    mix(errors, contrast);
}
