//! What doubling needs of a square matrix: of any order, or of a small one that is fixed.
//!
//! For a few states, calling a general product costs several times its arithmetic.

use std::array::from_fn;

use core_linalg::progress::Cancelled;
use faer::{Accum, Mat};

use super::{invert, multiply_symmetric, norm, pause, set_product, shift};

/// What becomes of `c`, given `a` and `b`. All but the first are known to be symmetric.
#[derive(Clone, Copy, PartialEq)]
pub enum Product {
    /// `a b`.
    Plain,
    /// `a b`.
    Symmetric,
    /// `c + aᵀ b`.
    AddLeftTransposed,
    /// `c + a bᵀ`.
    AddRightTransposed,
}

pub trait Square: Clone {
    fn multiply(&mut self, product: Product, a: &Self, b: &Self) -> Result<(), Cancelled>;

    /// Replaces `self` by `(I + self)⁻¹`. A singular sum leaves entries that are not finite.
    fn invert_shifted(&mut self) -> Result<(), Cancelled>;

    /// The Frobenius norm, or NaN if an entry is not finite.
    fn norm(&self) -> f64;

    fn clear(&mut self);
}

impl Square for Mat<f64> {
    fn multiply(&mut self, product: Product, a: &Self, b: &Self) -> Result<(), Cancelled> {
        let (a, b) = (a.as_ref(), b.as_ref());
        match product {
            Product::Plain => set_product(self, a, b),
            Product::Symmetric => multiply_symmetric(self, Accum::Replace, a, b),
            Product::AddLeftTransposed => multiply_symmetric(self, Accum::Add, a.transpose(), b),
            Product::AddRightTransposed => multiply_symmetric(self, Accum::Add, a, b.transpose()),
        }
        pause(self.nrows())
    }

    fn invert_shifted(&mut self) -> Result<(), Cancelled> {
        shift(self, 1.0);
        invert(self)
    }

    fn norm(&self) -> f64 {
        norm(self)
    }

    fn clear(&mut self) {
        self.fill(0.0);
    }
}

/// The columns of a matrix, padded with zeros to the order `N`.
#[derive(Clone)]
pub struct Small<const N: usize>([[f64; N]; N]);

impl<const N: usize> Small<N> {
    pub fn new(a: &Mat<f64>) -> Self {
        let mut columns = [[0.0; N]; N];
        for (j, column) in columns.iter_mut().enumerate().take(a.ncols()) {
            column.iter_mut().zip(a.col_as_slice(j)).for_each(|(to, from)| *to = *from);
        }
        Self(columns)
    }

    /// Overwrites `a` with the entries that it has room for.
    pub fn store(&self, a: &mut Mat<f64>) {
        for (j, column) in self.0.iter().enumerate().take(a.ncols()) {
            a.col_as_slice_mut(j).iter_mut().zip(column).for_each(|(to, from)| *to = *from);
        }
    }

    fn transposed(&self) -> Self {
        Self(from_fn(|j| from_fn(|i| self.0[i][j])))
    }

    fn times(&self, other: &Self) -> Self {
        let mut columns = [[0.0; N]; N];
        for (sum, weights) in columns.iter_mut().zip(&other.0) {
            for (column, weight) in self.0.iter().zip(weights) {
                (0..N).for_each(|i| sum[i] += column[i] * weight);
            }
        }
        Self(columns)
    }
}

impl<const N: usize> Square for Small<N> {
    #[inline(always)]
    fn multiply(&mut self, product: Product, a: &Self, b: &Self) -> Result<(), Cancelled> {
        let Self(term) = match product {
            Product::Plain | Product::Symmetric => a.times(b),
            Product::AddLeftTransposed => a.transposed().times(b),
            Product::AddRightTransposed => a.times(&b.transposed()),
        };
        let symmetric = |i: usize, j: usize| 0.5 * (term[i][j] + term[j][i]);
        self.0 = match product {
            Product::Plain => term,
            Product::Symmetric => from_fn(|j| from_fn(|i| symmetric(i, j))),
            _ => from_fn(|j| from_fn(|i| self.0[j][i] + symmetric(i, j))),
        };
        Ok(())
    }

    /// Gauss–Jordan elimination on columns, beside the identity.
    fn invert_shifted(&mut self) -> Result<(), Cancelled> {
        let mut inverse: [[f64; N]; N] = from_fn(|j| from_fn(|i| f64::from(i == j)));
        let mut a: [[f64; N]; N] = from_fn(|j| from_fn(|i| self.0[j][i] + inverse[j][i]));
        for k in 0..N {
            let larger =
                |best: usize, j: usize| if a[j][k].abs() > a[best][k].abs() { j } else { best };
            let best = (k + 1..N).fold(k, larger);
            let reciprocal = a[best][k].recip();
            let [pivot, beside] = [a[best], inverse[best]].map(|c| c.map(|x| x * reciprocal));
            (a[best], inverse[best]) = (a[k], inverse[k]);
            for (a, inverse) in a.iter_mut().zip(&mut inverse) {
                let factor = a[k];
                *a = from_fn(|i| a[i] - factor * pivot[i]);
                *inverse = from_fn(|i| inverse[i] - factor * beside[i]);
            }
            (a[k], inverse[k]) = (pivot, beside);
        }
        self.0 = inverse;
        Ok(())
    }

    fn norm(&self) -> f64 {
        let squares: [f64; N] = from_fn(|i| self.0.iter().map(|column| column[i].powi(2)).sum());
        match squares.iter().sum::<f64>() {
            sum @ 1e-250..1e300 => sum.sqrt(),
            _ => norm(&Mat::from_fn(N, N, |i, j| self.0[j][i])),
        }
    }

    fn clear(&mut self) {
        self.0 = [[0.0; N]; N];
    }
}
