//! A uniform mesh, and interpolation on it.
//!
//! A *position* is a state in units of cells, from the mesh's first node. The last node of a
//! periodic axis repeats the first, so that every cell has the same stencil.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

/// The nodes along one state.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Axis {
    /// The first node.
    pub low: f64,
    /// The distance between nodes.
    pub spacing: f64,
    /// The number of cells, which is one less than the number of nodes.
    pub cells: usize,
    /// Whether the last node is the first again.
    pub periodic: bool,
}

impl Axis {
    /// The last node.
    pub fn high(&self) -> f64 {
        self.coordinate(self.cells as f64)
    }

    #[inline(always)]
    pub(super) fn coordinate(&self, position: f64) -> f64 {
        self.low + position * self.spacing
    }

    /// The position brought onto the axis: around it if it is periodic, else to its nearer end.
    #[inline(always)]
    fn fold(&self, position: f64) -> f64 {
        let end = self.cells as i32 as f64;
        if (0.0..=end).contains(&position) {
            position
        } else if self.periodic {
            position.rem_euclid(end)
        } else {
            position.clamp(0.0, end)
        }
    }

    /// The index `by` nodes on from `index`, if there is one.
    #[inline(always)]
    pub(super) fn neighbor(&self, index: usize, by: isize) -> Option<usize> {
        match index.checked_add_signed(by).filter(|&moved| moved <= self.cells) {
            None if self.periodic => {
                Some((index as isize + by).rem_euclid(self.cells as isize) as usize)
            }
            moved => moved,
        }
    }
}

/// A point, as the first node of its cell and its place within the cell.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cell<const D: usize> {
    pub base: usize,
    pub fraction: [f64; D],
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Mesh<const D: usize> {
    pub axes: [Axis; D],
    /// The last axis is contiguous.
    pub strides: [usize; D],
    pub nodes: usize,
}

impl<const D: usize> Mesh<D> {
    #[inline(always)]
    pub fn new(axes: [Axis; D]) -> Self {
        let (mut strides, mut nodes) = ([0; D], 1);
        for k in (0..D).rev() {
            strides[k] = nodes;
            nodes *= axes[k].cells + 1;
        }
        Self { axes, strides, nodes }
    }

    /// The index along each axis of the nodes from `first` on.
    #[inline(always)]
    pub fn indices(&self, first: usize) -> impl Iterator<Item = [usize; D]> + use<D> {
        let cells = self.axes.map(|axis| axis.cells);
        let mut next: [usize; D] = from_fn(|k| first / self.strides[k] % (cells[k] + 1));
        (first..self.nodes).map(move |_| {
            let index = next;
            for k in (0..D).rev() {
                next[k] = if next[k] < cells[k] { next[k] + 1 } else { 0 };
                if next[k] > 0 {
                    break;
                }
            }
            index
        })
    }

    #[inline(always)]
    pub fn state(&self, position: [f64; D]) -> [f64; D] {
        from_fn(|k| self.axes[k].coordinate(position[k]))
    }

    #[inline(always)]
    pub fn position(&self, state: &[f64]) -> [f64; D] {
        from_fn(|k| (state[k] - self.axes[k].low) / self.axes[k].spacing)
    }

    #[inline(always)]
    pub fn fold(&self, position: [f64; D]) -> [f64; D] {
        from_fn(|k| self.axes[k].fold(position[k]))
    }

    /// The cell of a position that is on the mesh.
    #[inline(always)]
    pub fn cell(&self, position: [f64; D]) -> Cell<D> {
        let index: [i32; D] = from_fn(|k| (position[k] as i32).min(self.axes[k].cells as i32 - 1));
        let base = (0..D).map(|k| index[k] as usize * self.strides[k]).sum();
        Cell { base, fraction: from_fn(|k| position[k] - f64::from(index[k])) }
    }

    /// The node nearest to a position that is on the mesh.
    pub fn nearest(&self, position: [f64; D]) -> usize {
        (0..D).map(|k| (position[k] + 0.5) as usize * self.strides[k]).sum()
    }

    /// The offsets to the nodes before and after along axis `k`. Both are zero at a wall.
    #[inline(always)]
    pub fn neighbors(&self, k: usize, index: usize) -> [isize; 2] {
        let (Axis { cells, periodic, .. }, stride) = (self.axes[k], self.strides[k] as isize);
        let around = (cells as isize - 1) * stride;
        match (index == 0, index == cells) {
            (false, false) => [-stride, stride],
            _ if !periodic => [0, 0],
            (true, _) => [around, stride],
            (_, true) => [-stride, -around],
        }
    }

    /// The second difference along axis `k`, on which the node has this index. NaN at a wall.
    #[inline(always)]
    pub fn second_difference(&self, values: &[f64], node: usize, k: usize, index: usize) -> f64 {
        match self.neighbors(k, index) {
            [0, 0] => f64::NAN,
            offsets => {
                offsets.map(|by| values[node.wrapping_add_signed(by)] - values[node]).iter().sum()
            }
        }
    }

    /// From a cell's first node to a corner, whose bit `k` is set at the far end of axis `k`.
    #[inline(always)]
    pub fn corner_offset(&self, corner: usize) -> usize {
        (0..D).map(|k| (corner >> k & 1) * self.strides[k]).sum()
    }

    /// The multilinear mean over a cell of `at(node, corner)`.
    #[inline(always)]
    fn blend<const N: usize>(
        &self,
        cell: &Cell<D>,
        at: impl Fn(usize, usize) -> [f64; N],
    ) -> [f64; N] {
        let mut corners = [[0.0; N]; 16];
        for (corner, slot) in corners.iter_mut().enumerate().take(1 << D) {
            *slot = at(cell.base + self.corner_offset(corner), corner);
        }
        for k in (0..D).rev() {
            for corner in 0..1 << k {
                let (near, far) = (corners[corner], corners[corner + (1 << k)]);
                corners[corner] = from_fn(|i| near[i] + cell.fraction[k] * (far[i] - near[i]));
            }
        }
        corners[0]
    }

    /// Multilinear interpolation, which is monotone in the values.
    #[inline(always)]
    pub fn interpolate(&self, values: &[f64], cell: &Cell<D>) -> f64 {
        self.blend(cell, |node, _| [values[node]])[0]
    }

    #[inline(always)]
    pub fn interpolate_slopes(&self, slopes: &[[f64; D]], cell: &Cell<D>) -> [f64; D] {
        self.blend(cell, |node, _| slopes[node])
    }

    /// What makes [`Self::interpolate`] exact for quadratics: half the mean rise of the corners'
    /// tangent planes.
    #[inline(always)]
    pub fn correction(&self, slopes: &[[f64; D]], cell: &Cell<D>) -> f64 {
        let rise = |node: usize, corner: usize| {
            let reach = |k: usize| cell.fraction[k] - (corner >> k & 1) as f64;
            from_fn::<f64, D, _>(|k| slopes[node][k] * reach(k))
        };
        0.5 * self.blend(cell, rise).iter().sum::<f64>()
    }
}
