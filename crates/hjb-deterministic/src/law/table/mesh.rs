//! A product of axes, and interpolation on it.
//!
//! Tables have a layer of nodes for each regime. The last node of a periodic axis repeats the first,
//! so that every cell has the same corners.

use std::array::from_fn;

use super::axis::Axis;

/// The direction of each side of a node or a box.
pub(crate) const SIGNS: [f64; 2] = [-1.0, 1.0];

/// Evaluates `$body` with the constant `$d` set to a number of states.
macro_rules! with_states {
    ($states:expr, $d:ident => $body:expr) => {
        match $states {
            1 => {
                const $d: usize = 1;
                $body
            }
            2 => {
                const $d: usize = 2;
                $body
            }
            3 => {
                const $d: usize = 3;
                $body
            }
            _ => {
                const $d: usize = 4;
                $body
            }
        }
    };
}
pub(crate) use with_states;

/// A node: its place in the tables, and along each axis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Site<const D: usize> {
    pub node: usize,
    pub index: [usize; D],
}

/// A point: the first node of its cell, and its place within the cell.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Point<const D: usize> {
    pub base: Site<D>,
    pub fraction: [f64; D],
}

/// A node's neighbour along an axis.
#[derive(Clone, Copy)]
pub(crate) struct Neighbor<const D: usize> {
    pub site: Site<D>,
    /// The node at the low end of the edge between the two.
    pub edge: usize,
    pub distance: f64,
    pub per_distance: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Mesh<'a, const D: usize> {
    pub axes: [&'a Axis; D],
    /// The last axis is contiguous.
    pub strides: [usize; D],
    /// The nodes of one layer.
    pub nodes: usize,
}

impl<'a, const D: usize> Mesh<'a, D> {
    #[inline(always)]
    pub fn new(axes: &'a [Axis]) -> Self {
        let (mut strides, mut nodes) = ([0; D], 1);
        for k in (0..D).rev() {
            strides[k] = nodes;
            nodes *= axes[k].cells() + 1;
        }
        Self { axes: from_fn(|k| &axes[k]), strides, nodes }
    }

    /// The nodes from `first` on, through layer after layer.
    #[inline(always)]
    pub fn sites(&self, first: usize) -> impl Iterator<Item = Site<D>> + use<D> {
        let cells = self.axes.map(Axis::cells);
        let mut next: [usize; D] = from_fn(|k| first / self.strides[k] % (cells[k] + 1));
        (first..).map(move |node| {
            let index = next;
            for k in (0..D).rev() {
                next[k] = if next[k] < cells[k] { next[k] + 1 } else { 0 };
                if next[k] > 0 {
                    break;
                }
            }
            Site { node, index }
        })
    }

    #[inline(always)]
    pub fn state(&self, site: Site<D>) -> [f64; D] {
        from_fn(|k| self.axes[k].nodes()[site.index[k]])
    }

    /// Where a state is in a layer, once folded onto the mesh.
    #[inline(always)]
    pub fn locate(&self, layer: usize, state: &[f64]) -> Point<D> {
        let (mut index, mut fraction, mut node) = ([0; D], [0.0; D], layer * self.nodes);
        for k in 0..D {
            (index[k], fraction[k]) = self.axes[k].locate(state[k]);
            node += index[k] * self.strides[k];
        }
        Point { base: Site { node, index }, fraction }
    }

    #[inline(always)]
    pub fn neighbor(&self, site: Site<D>, k: usize, side: usize) -> Option<Neighbor<D>> {
        let axis = self.axes[k];
        let (moved, cell) = axis.neighbor(site.index[k], side)?;
        let line = site.node - site.index[k] * self.strides[k];
        let mut other = Site { node: line + moved * self.strides[k], index: site.index };
        other.index[k] = moved;
        let (distance, per_distance) = (axis.width(cell), axis.per_width(cell));
        Some(Neighbor { site: other, edge: line + cell * self.strides[k], distance, per_distance })
    }

    /// Calls `visit` with each corner of a point's cell: its node, its weight in multilinear
    /// interpolation, and a number whose bit `k` is set at the far end of axis `k`.
    #[inline(always)]
    pub fn corners(&self, point: &Point<D>, mut visit: impl FnMut(usize, f64, usize)) {
        for corner in 0..1 << D {
            let (mut node, mut weight) = (point.base.node, 1.0);
            for k in 0..D {
                let is_far = corner >> k & 1 == 1;
                node += if is_far { self.strides[k] } else { 0 };
                weight *= if is_far { point.fraction[k] } else { 1.0 - point.fraction[k] };
            }
            visit(node, weight, corner);
        }
    }

    /// Multilinear interpolation, which is monotone in the values.
    #[inline(always)]
    pub fn interpolate(&self, point: &Point<D>, at: impl Fn(usize) -> f64) -> f64 {
        let mut sum = 0.0;
        self.corners(point, |node, weight, _| sum += weight * at(node));
        sum
    }
}
