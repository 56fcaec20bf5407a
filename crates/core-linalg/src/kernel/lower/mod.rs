//! The Cholesky factor of a large semidefinite matrix plus a ridge, held in panels of rows.

mod factor;
pub(super) mod layout;
mod solve;
pub(super) mod tiles;

use std::ops::Range;

use faer::{Mat, MatRef};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub(super) use factor::{OVERFLOW, Put, Symmetric};
use tiles::side;

use crate::simd::{Aligned, Real};
use crate::{check, save};

/// A lower triangular matrix. Each panel ends with its square block on the diagonal, and rows of
/// the identity fill the last one.
#[derive(Clone, Debug)]
pub(super) struct Lower<T: Real = f64> {
    entries: Aligned<T>,
    order: usize,
}

impl<T: Real> Lower<T> {
    pub fn zeros(order: usize) -> Self {
        let len = Self::place(order.div_ceil(side::<T>())).start;
        Self { entries: Aligned::zeros(len), order }
    }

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

impl Lower {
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

impl Serialize for Lower {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let matrix = Mat::from_fn(self.order, self.order, |i, j| self.entry(i, j));
        save::matrix::serialize(&matrix, serializer)
    }
}

impl<'de> Deserialize<'de> for Lower {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let matrix = save::matrix::deserialize(deserializer)?;
        let order = matrix.nrows();
        check::matrix("the factor", matrix.as_ref(), order, order).map_err(de::Error::custom)?;
        Ok(Self::from_matrix(matrix.as_ref()))
    }
}
