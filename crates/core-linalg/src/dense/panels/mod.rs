//! The Cholesky factor of a large matrix, held in panels of rows.
//!
//! The generic entry points are `#[inline(never)]`, so that other crates link to the copies here
//! and do not compile the kernels again.

mod factor;
pub mod layout;
mod solve;
pub mod tiles;

use std::ops::Range;

use faer::{Mat, MatRef};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub use factor::{Put, Symmetric};
use tiles::side;

use crate::parallel::blocks;
use crate::simd::{Aligned, Real};
use crate::{check, save};

/// The factor `L` of `A = L Lᵀ`, in half the memory of a square matrix.
///
/// Each panel ends with its square block on the diagonal, and rows of the identity pad the last one.
#[derive(Clone, Debug)]
pub struct PanelCholesky<T: Real = f64> {
    entries: Aligned<T>,
    order: usize,
}

impl<T: Real> PanelCholesky<T> {
    pub(crate) fn zeros(order: usize) -> Self {
        let len = Self::place(order.div_ceil(side::<T>())).start;
        Self { entries: Aligned::zeros(len), order }
    }

    /// The number of rows.
    pub fn order(&self) -> usize {
        self.order
    }

    /// Where a panel lies among the entries.
    fn place(panel: usize) -> Range<usize> {
        let start = |panel: usize| panel * (panel + 1) / 2 * side::<T>().pow(2);
        start(panel)..start(panel + 1)
    }

    fn panels(&self) -> Vec<&[T]> {
        (0..self.order.div_ceil(side::<T>())).map(|i| &self.entries[Self::place(i)]).collect()
    }

    fn panels_mut(&mut self) -> Vec<&mut [T]> {
        let mut rest = &mut self.entries[..];
        (0..).map_while(|i| rest.split_off_mut(..Self::place(i).len())).collect()
    }

    /// Writes the factor over the lower triangle of `matrix`.
    pub(super) fn write_to(&self, matrix: &mut Mat<T>) {
        for (panel, rows) in self.panels().into_iter().zip(blocks(self.order, side::<T>())) {
            for (j, column) in panel.chunks_exact(side::<T>()).take(rows.end).enumerate() {
                matrix.col_as_slice_mut(j)[rows.clone()].copy_from_slice(&column[..rows.len()]);
            }
        }
    }

    /// The entry in a row and a column.
    pub fn entry(&self, i: usize, j: usize) -> T {
        let side = side::<T>();
        if j > i {
            T::ZERO
        } else {
            self.entries[Self::place(i / side).start + j * side + i % side]
        }
    }
}

impl PanelCholesky {
    fn from_matrix(matrix: MatRef<f64>) -> Self {
        let (mut lower, side) = (Self::zeros(matrix.nrows()), side::<f64>());
        for (place, panel) in lower.panels_mut().into_iter().enumerate() {
            for (k, entry) in panel.iter_mut().enumerate() {
                let (i, j) = (place * side + k % side, k / side);
                *entry =
                    if j <= i && i < matrix.nrows() { matrix[(i, j)] } else { (i == j).into() };
            }
        }
        lower
    }
}

impl Serialize for PanelCholesky {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let matrix = Mat::from_fn(self.order, self.order, |i, j| self.entry(i, j));
        save::matrix::serialize(&matrix, serializer)
    }
}

impl<'de> Deserialize<'de> for PanelCholesky {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let matrix = save::matrix::deserialize(deserializer)?;
        let order = matrix.nrows();
        check::matrix("the factor", matrix.as_ref(), order, order).map_err(de::Error::custom)?;
        Ok(Self::from_matrix(matrix.as_ref()))
    }
}
