//! The value of a fixed law without noise, by Gauss-Seidel sweeps in changing directions.
//!
//! A large mesh is cut into slabs for threads. Each reads the others as they were before the sweep,
//! so the result does not depend on which is done first.

use std::array::from_fn;
use std::ops::Range;

use core_linalg::progress::{self, Cancelled};
use core_linalg::{parallel, simd};

use super::equation::Equation;
use super::mesh::Mesh;

/// The law will change again, so its equations are solved only to this share of their residual.
const REDUCTION: f64 = 0.05;
const MAX_CYCLES: usize = 8;

pub(super) struct Sweeps<'a, const D: usize> {
    pub mesh: Mesh<D>,
    pub equations: &'a [Equation<D>],
    /// No value of the law is lower, though the corrections could take one there.
    pub floor: f64,
}

/// Whole lines of nodes, with one thread's copy of all values.
struct Slab {
    nodes: Range<usize>,
    values: Vec<f64>,
    change: f64,
}

impl<const D: usize> Sweeps<'_, D> {
    /// A sweep over `nodes` that runs backwards along the axes whose bits are set. Returns its
    /// total change.
    #[inline(always)]
    fn sweep(&self, nodes: Range<usize>, backwards: usize, values: &mut [f64]) -> f64 {
        let Self { mesh, equations, floor } = *self;
        let (length, mut total) = (mesh.axes[D - 1].cells + 1, 0.0);
        let turn =
            |k: usize, i: usize| if backwards >> k & 1 == 1 { mesh.axes[k].cells - i } else { i };
        for line in (0..mesh.nodes).step_by(length) {
            let index: [usize; D] =
                from_fn(|k| turn(k, line / mesh.strides[k] % (mesh.axes[k].cells + 1)));
            let first: usize = (0..D - 1).map(|k| index[k] * mesh.strides[k]).sum();
            if !nodes.contains(&first) {
                continue;
            }
            for i in 0..length {
                let node = first + turn(D - 1, i);
                let (old, Equation { end, source, keep, gain, .. }) =
                    (values[node], &equations[node]);
                let new = old + gain * (source - old + keep * mesh.interpolate(values, end));
                values[node] = if new < floor { floor } else { new };
                total += (values[node] - old).abs();
            }
        }
        total
    }

    /// More slabs feed more threads, but the value crosses only one border in a sweep.
    fn slabs(&self) -> Vec<Slab> {
        let count = match self.mesh.nodes {
            _ if D == 1 => 1,
            ..16_000 => 1,
            16_000..250_000 => 2,
            _ => 4,
        };
        let (planes, plane) = (self.mesh.axes[0].cells + 1, self.mesh.strides[0]);
        let border = |slab: usize| slab * planes / count * plane;
        let slab = |k| Slab { nodes: border(k)..border(k + 1), values: Vec::new(), change: 0.0 };
        (0..count).map(slab).collect()
    }

    fn sweep_slabs(&self, slabs: &mut [Slab], backwards: usize, values: &mut [f64]) -> f64 {
        parallel::for_each(&mut *slabs, (self.mesh.nodes << D) as f64, |slab| {
            values.clone_into(&mut slab.values);
            let (nodes, values) = (slab.nodes.clone(), &mut slab.values[..]);
            slab.change = simd::dispatch!(|_simd| self.sweep(nodes, backwards, values));
        });
        for Slab { nodes, values: swept, .. } in &*slabs {
            values[nodes.clone()].copy_from_slice(&swept[nodes.clone()]);
        }
        slabs.iter().map(|slab| slab.change).sum()
    }

    /// Moves `values` most of the way to the law's. `sweeps` counts those made on this mesh, and
    /// picks the next one's directions.
    pub fn evaluate(&self, values: &mut [f64], sweeps: &mut usize) -> Result<(), Cancelled> {
        let (mut slabs, mut first) = (self.slabs(), None);
        for _ in 0..MAX_CYCLES {
            let (order, mut change) = (*sweeps / 2, 0.0);
            for backwards in [order, !order] {
                progress::report("sweeping the grid", *sweeps, None)?;
                change += self.sweep_slabs(&mut slabs, backwards, values);
                *sweeps += 1;
            }
            if change <= REDUCTION * *first.get_or_insert(change) {
                break;
            }
        }
        Ok(())
    }
}
