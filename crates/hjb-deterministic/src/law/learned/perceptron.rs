//! A small neural network, evaluated at one point.

use std::ops::Range;

use core_linalg::check::{self, InputError};
use core_linalg::simd;
use core_linalg::trace::Expr;
use serde::{Deserialize, Serialize};

/// The number of hidden layers.
pub const HIDDEN: usize = 3;

/// Hidden layers of one width, and a linear output that also reads the inputs.
///
/// Its units lie in one array: `[hidden, 1, hidden, 1, hidden, inputs, 1, outputs]`. So each layer
/// reads one stretch of it, whose last entry carries the bias.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Perceptron {
    pub inputs: usize,
    pub width: usize,
    pub outputs: usize,
    /// Layer by layer, with a column for each unit that the layer reads.
    pub weights: Vec<f32>,
}

/// Where a layer's operands lie.
#[derive(Clone, Debug)]
pub struct Layer {
    pub reads: Range<usize>,
    pub writes: Range<usize>,
    pub weights: Range<usize>,
}

/// `z (1 + t) / 2` with `t = z / √(1 + z²)`, and its slope: a smooth ramp that needs no exponential.
macro_rules! ramp {
    ($z:expr) => {{
        let inverse = ($z * $z + 1.0).sqrt().recip();
        let step = $z * inverse * 0.5 + 0.5;
        ($z * step, step + (step - 0.5) * inverse * inverse)
    }};
}
pub(crate) use ramp;

impl Perceptron {
    /// The network of this shape whose weights are zero.
    pub fn zeros(inputs: usize, width: usize, outputs: usize) -> Self {
        let shape = Self { inputs, width, outputs, weights: Vec::new() };
        Self { weights: vec![0.0; shape.layer(HIDDEN).weights.end], ..shape }
    }

    /// Checks a network that was read from a file.
    pub fn validate(&self) -> Result<(), InputError> {
        let sizes = [self.inputs, self.width, self.outputs];
        sizes.iter().try_for_each(|&size| check::not_empty("a layer", size))?;
        sizes.iter().try_for_each(|&size| check::at_least("weights", self.weights.len(), size))?;
        check::length("the weights", self.weights.len(), self.layer(HIDDEN).weights.end)?;
        let weights: Vec<f64> = self.weights.iter().map(|&weight| weight.into()).collect();
        check::finite_slice("the weights", &weights)
    }

    /// Where the inputs lie among the units.
    #[inline(always)]
    pub fn input_units(&self) -> Range<usize> {
        let start = HIDDEN * (self.width + 1) - 1;
        start..start + self.inputs
    }

    /// The length of the array of units.
    #[inline(always)]
    pub fn units(&self) -> usize {
        self.input_units().end + 1 + self.outputs
    }

    /// A hidden layer or, at [`HIDDEN`], the output.
    #[inline(always)]
    pub fn layer(&self, index: usize) -> Layer {
        let (inputs, stride) = (self.input_units(), self.width + 1);
        let reads = match index {
            0 => inputs.start..inputs.end + 1,
            HIDDEN => inputs.start - self.width..inputs.end + 1,
            _ => (index - 1) * stride..index * stride,
        };
        let writes = match index {
            HIDDEN => inputs.end + 1..self.units(),
            _ => index * stride..index * stride + self.width,
        };
        let before = index.checked_sub(1).map_or(0, |inner| self.inputs + 1 + inner * stride);
        let weights = before * self.width..before * self.width + reads.len() * writes.len();
        Layer { reads, writes, weights }
    }

    /// Writes the outputs, and the `slopes` of the units, which [`Self::pull_back`] reads.
    pub fn apply(&self, inputs: &[f64], units: &mut [f64], slopes: &mut [f64], out: &mut [f64]) {
        units[self.input_units()].copy_from_slice(inputs);
        simd::dispatch!(|_simd| {
            for index in 0..=HIDDEN {
                let Layer { reads, writes, weights } = self.layer(index);
                units[reads.end - 1] = 1.0;
                let (weights, read) = (&self.weights[weights], &units[reads]);
                let sums = if index == HIDDEN { &mut *out } else { &mut slopes[writes.clone()] };
                let done = multiply::<64>(weights, read, sums, 0);
                let done = multiply::<16>(weights, read, sums, done);
                let done = multiply::<2>(weights, read, sums, done);
                multiply::<1>(weights, read, sums, done);
                if index < HIDDEN {
                    for (unit, z) in units[writes].iter_mut().zip(sums) {
                        (*unit, *z) = ramp!(*z);
                    }
                }
            }
        });
    }

    /// Leaves at the [inputs' place](Self::input_units) in `units` the gradient of `pull · outputs`.
    pub fn pull_back(&self, pull: &[f64], slopes: &[f64], units: &mut [f64]) {
        units.fill(0.0);
        units[self.layer(HIDDEN).writes].copy_from_slice(pull);
        simd::dispatch!(|_simd| {
            for index in (0..=HIDDEN).rev() {
                let Layer { reads, writes, weights } = self.layer(index);
                let (read, written) = disjoint(units, reads, writes.clone());
                if index < HIDDEN {
                    written
                        .iter_mut()
                        .zip(&slopes[writes])
                        .for_each(|(pull, slope)| *pull *= slope);
                }
                let columns = self.weights[weights].chunks_exact(written.len());
                for (sum, column) in read.iter_mut().zip(columns) {
                    *sum += dot(column, written);
                }
            }
        });
    }

    /// The outputs, as part of the function that is being traced.
    pub fn call(&self, inputs: &[Expr]) -> Vec<Expr> {
        let mut units = vec![Expr::from(1.0); self.units()];
        units[self.input_units()].copy_from_slice(inputs);
        for index in 0..=HIDDEN {
            let Layer { reads, writes, weights } = self.layer(index);
            for (row, place) in writes.clone().enumerate() {
                let row = self.weights[weights.clone()].iter().skip(row).step_by(writes.len());
                let z: Expr = row.zip(&units[reads.clone()]).map(|(&w, &a)| f64::from(w) * a).sum();
                units[place] = if index < HIDDEN { ramp!(z).0 } else { z };
            }
        }
        units.split_off(self.units() - self.outputs)
    }
}

/// Two stretches of an array that do not overlap.
#[inline(always)]
pub fn disjoint<T>(all: &mut [T], a: Range<usize>, b: Range<usize>) -> (&mut [T], &mut [T]) {
    let [a, b] = all.get_disjoint_mut([a, b]).expect("a layer does not read what it writes");
    (a, b)
}

/// Writes the product's rows from `first` on, `N` at a time, and returns the first that is left.
#[inline(always)]
fn multiply<const N: usize>(
    weights: &[f32],
    x: &[f64],
    out: &mut [f64],
    mut first: usize,
) -> usize {
    while first + N <= out.len() {
        let mut sums = [0.0; N];
        for (column, &x) in weights.chunks_exact(out.len()).zip(x) {
            let column = &column[first..first + N];
            for i in 0..N {
                sums[i] += f64::from(column[i]) * x;
            }
        }
        out[first..first + N].copy_from_slice(&sums);
        first += N;
    }
    first
}

#[inline(always)]
fn dot(weights: &[f32], x: &[f64]) -> f64 {
    let ((weights, odd_weights), (x, odd_x)) = (weights.as_chunks::<8>(), x.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (weights, x) in weights.iter().zip(x) {
        for i in 0..8 {
            sums[i] += f64::from(weights[i]) * x[i];
        }
    }
    let odd = odd_weights.iter().zip(odd_x).map(|(&weight, x)| f64::from(weight) * x);
    sums.iter().sum::<f64>() + odd.sum::<f64>()
}
