//! The linear equation on its grid.

use std::sync::Arc;

use core_linalg::check::{self, InputError};
use core_linalg::{parallel, simd};

use crate::Region;

/// The nodes whose residual is summed together, in first-level cache.
const BLOCK: usize = 1024;

/// The positive part of a finite rate, in one instruction.
#[inline(always)]
pub(super) fn positive(rate: f64) -> f64 {
    if rate > 0.0 { rate } else { 0.0 }
}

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
    check::memory("the grid", nodes * (24 * shape.len() + 40) as f64)?;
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
            let mut rates: Vec<f64> = velocity.chunks(d).map(|g| g[axis] * per_cell).collect();
            for slab in rates.chunks_mut(stride * shape[axis]) {
                slab[..stride].iter_mut().for_each(|rate| *rate = positive(*rate));
                slab[last * stride..].iter_mut().for_each(|rate| *rate = -positive(-*rate));
            }
            check::finite_slice("velocity over the grid's spacing", &rates).map(|()| rates)
        };
        let rates = (0..d).map(rates).collect::<Result<_, _>>()?;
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

    pub(super) fn source(&self) -> &[f64] {
        &self.source
    }

    /// Writes the residual of the nodes from `first` on. Returns the bits of its largest magnitude,
    /// which order as magnitudes do, with NaN on top.
    #[inline(always)]
    fn block_residual(&self, values: &[f64], first: usize, out: &mut [f64]) -> u64 {
        let end = first + out.len();
        for ((out, source), value) in
            out.iter_mut().zip(&self.source[first..]).zip(&values[first..])
        {
            *out = source - self.discount_rate * value;
        }
        // A neighbour off the end of its line is some other node, but its rate is zero.
        for (axis, rates) in self.rates.iter().enumerate() {
            let stride = self.stride(axis);
            let later = first.max(stride).min(end);
            let after = (first, values.get(first + stride..), 1.0);
            let before = (later, later.checked_sub(stride).map(|node| &values[node..]), -1.0);
            for (from, neighbors, sign) in [after, before] {
                let own = rates[from..].iter().zip(&values[from..]);
                let terms = own.zip(neighbors.unwrap_or_default());
                for (out, ((rate, own), next)) in out[from - first..].iter_mut().zip(terms) {
                    *out += positive(sign * rate) * (next - own);
                }
            }
        }
        let mut largest = 0;
        for out in out {
            largest = out.abs().to_bits().max(largest);
        }
        largest
    }

    /// Writes `F − αλ + Dλ·G`, and returns its largest magnitude, or NaN.
    pub(super) fn residual(&self, values: &[f64], residual: &mut [f64]) -> f64 {
        let work = 0.15 * (self.len() * self.shape.len()) as f64;
        let largest =
            parallel::map(residual.chunks_mut(BLOCK).enumerate(), work, |(block, out)| {
                simd::dispatch!(|_simd| self.block_residual(values, block * BLOCK, out))
            });
        f64::from_bits(largest.into_iter().max().unwrap_or(0))
    }
}
