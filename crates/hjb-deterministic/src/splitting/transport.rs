//! The linear equation on its grid.

use std::sync::Arc;

use core_linalg::check::{self, InputError};
use core_linalg::parallel;

use crate::Region;

pub(super) const BLOCK: usize = 4096;

/// The equation `αλ − Dλ·G = F` for one component of `λ`, on a uniform grid over a box.
#[derive(Clone, Debug)]
pub struct Transport {
    shape: Vec<usize>,
    discount_rate: f64,
    /// For each axis and node, `G / h`. It is zero where the flow leaves the grid.
    rates: Arc<[Vec<f64>]>,
    source: Arc<[f64]>,
}

/// The number of nodes, if the shape is sound and the method has the memory for it.
fn count(region: &Region, shape: &[usize]) -> Result<usize, InputError> {
    check::length("shape", shape.len(), region.states())?;
    shape.iter().try_for_each(|&nodes| check::at_least("the nodes along an axis", nodes, 2))?;
    let nodes: f64 = shape.iter().map(|&nodes| nodes as f64).product();
    check::memory("the grid", nodes * (48 * shape.len() + 32) as f64)?;
    Ok(nodes as usize)
}

impl Transport {
    /// Takes `G` (all components of a node together) and `F` at each node. The grid has `shape`
    /// nodes, from one corner of the region to the other, and its last axis varies fastest.
    pub fn new(
        region: &Region,
        shape: &[usize],
        discount_rate: f64,
        velocity: &[f64],
        source: &[f64],
    ) -> Result<Self, InputError> {
        let (nodes, d) = (count(region, shape)?, shape.len());
        check::positive("discount_rate", discount_rate)?;
        check::length("velocity", velocity.len(), nodes * d)?;
        check::length("source", source.len(), nodes)?;
        check::finite_slice("velocity", velocity)?;
        check::finite_slice("source", source)?;
        let rates = |axis: usize| {
            let (last, stride) = (shape[axis] - 1, shape[axis + 1..].iter().product::<usize>());
            let per_cell = last as f64 / (2.0 * region.scales()[axis]);
            let rate = |(node, &g): (usize, &f64)| {
                let leaves = node / stride % shape[axis] == if g > 0.0 { last } else { 0 };
                if leaves { 0.0 } else { g * per_cell }
            };
            velocity.iter().skip(axis).step_by(d).enumerate().map(rate).collect()
        };
        let rates = (0..d).map(rates).collect();
        Ok(Self { shape: shape.into(), discount_rate, rates, source: source.into() })
    }

    /// As [`Self::new`], where `at(x, velocity)` writes `G(x)` and returns `F(x)`.
    pub fn from_fn(
        region: &Region,
        shape: &[usize],
        discount_rate: f64,
        mut at: impl FnMut(&[f64], &mut [f64]) -> f64,
    ) -> Result<Self, InputError> {
        let (nodes, d) = (count(region, shape)?, shape.len());
        let (mut velocity, mut x) = (vec![0.0; nodes * d], vec![0.0; d]);
        let source = |(mut node, velocity): (usize, &mut [f64])| {
            for axis in (0..d).rev() {
                let share = (node % shape[axis]) as f64 / (shape[axis] - 1) as f64;
                x[axis] = (1.0 - share) * region.low()[axis] + share * region.high()[axis];
                node /= shape[axis];
            }
            at(&x, velocity)
        };
        let source: Vec<f64> = velocity.chunks_mut(d).enumerate().map(source).collect();
        Self::new(region, shape, discount_rate, &velocity, &source)
    }

    /// The nodes along each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// α.
    pub fn discount_rate(&self) -> f64 {
        self.discount_rate
    }

    pub(super) fn len(&self) -> usize {
        self.source.len()
    }

    pub(super) fn stride(&self, axis: usize) -> usize {
        self.shape[axis + 1..].iter().product()
    }

    pub(super) fn rates(&self) -> &[Vec<f64>] {
        &self.rates
    }

    /// Writes `F − αλ + Dλ·G`, and returns its largest magnitude, or NaN.
    pub(super) fn residual(&self, values: &[f64], residual: &mut [f64]) -> f64 {
        let (nodes, work) = (self.len(), (self.len() * self.shape.len()) as f64);
        let largest =
            parallel::map(residual.chunks_mut(BLOCK).enumerate(), work, |(block, out)| {
                let (first, end) = (block * BLOCK, block * BLOCK + out.len());
                for ((out, source), value) in
                    out.iter_mut().zip(&self.source[first..]).zip(&values[first..])
                {
                    *out = source - self.discount_rate * value;
                }
                // A neighbour off the end of its line is some other node, but its rate is zero.
                for (axis, rates) in self.rates.iter().enumerate() {
                    let stride = self.stride(axis);
                    let mut add = |from: usize, to: usize, neighbors: &[f64], sign: f64| {
                        let terms = rates[from..to].iter().zip(&values[from..to]).zip(neighbors);
                        for (out, ((rate, own), next)) in out[from - first..].iter_mut().zip(terms)
                        {
                            *out += (sign * rate).max(0.0) * (next - own);
                        }
                    };
                    if first + stride < nodes {
                        add(first, end, &values[first + stride..], 1.0);
                    }
                    if end > stride {
                        add(first.max(stride), end, &values[first.max(stride) - stride..], -1.0);
                    }
                }
                // The bits of magnitudes order as they do, with NaN on top.
                out.iter().map(|out| out.abs().to_bits()).max().unwrap_or(0)
            });
        f64::from_bits(largest.into_iter().max().unwrap_or(0))
    }
}
