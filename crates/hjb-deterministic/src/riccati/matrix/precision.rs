//! Matrices in double precision or in twice that, for answers that cancellation would spoil.

use std::ops::{Add, Mul};

use core_linalg::progress::Cancelled;
use core_linalg::{dense, simd};
use faer::{Mat, MatRef, fx128};

use super::{Product, Square, exponential, invert, norm, pause};
use crate::riccati::Error;

/// The terms of the exponential's series that reach twice double precision, at a norm of a half.
const TERMS: usize = 25;

/// A kind of number, with the operations on its matrices.
pub trait Precision: Copy + From<f64> + Add<Output = Self> + Mul<Output = Self> {
    /// The relative rounding of one operation.
    const ROUNDING: f64;

    fn rounded(self) -> f64;

    fn product(a: MatRef<Self>, b: MatRef<Self>) -> Mat<Self>;

    /// Replaces `a` by its inverse. A singular matrix leaves entries that are not finite.
    fn invert(a: &mut Mat<Self>) -> Result<(), Cancelled>;

    /// `exp(a t)`, where the norm of `a t` is at most a half.
    fn exponential(a: MatRef<Self>, t: f64) -> Result<Mat<Self>, Error>;
}

/// `factor · a`, in the precision `T`.
pub fn lifted<T: Precision>(a: MatRef<f64>, factor: f64) -> Mat<T> {
    Mat::from_fn(a.nrows(), a.ncols(), |i, j| T::from(a[(i, j)]) * T::from(factor))
}

/// `a`, in double precision.
pub fn rounded<T: Precision>(a: MatRef<T>) -> Mat<f64> {
    Mat::from_fn(a.nrows(), a.ncols(), |i, j| a[(i, j)].rounded())
}

/// `a + factor · b`.
pub fn sum<T: Precision>(a: MatRef<T>, factor: f64, b: MatRef<T>) -> Mat<T> {
    Mat::from_fn(a.nrows(), a.ncols(), |i, j| a[(i, j)] + T::from(factor) * b[(i, j)])
}

/// `factor` times the symmetric part of `a b`.
pub fn symmetrized<T: Precision>(a: MatRef<T>, b: MatRef<T>, factor: f64) -> Mat<T> {
    let whole = T::product(a, b);
    Mat::from_fn(a.nrows(), a.nrows(), |i, j| {
        (whole[(i, j)] + whole[(j, i)]) * T::from(0.5 * factor)
    })
}

impl Precision for f64 {
    const ROUNDING: f64 = f64::EPSILON;

    fn rounded(self) -> f64 {
        self
    }

    fn product(a: MatRef<f64>, b: MatRef<f64>) -> Mat<f64> {
        dense::product(a, b)
    }

    fn invert(a: &mut Mat<f64>) -> Result<(), Cancelled> {
        invert(a)
    }

    fn exponential(a: MatRef<f64>, t: f64) -> Result<Mat<f64>, Error> {
        Ok(exponential(a, a.subcols(0, 0), t)?.0)
    }
}

impl Precision for fx128 {
    const ROUNDING: f64 = f64::EPSILON * f64::EPSILON;

    fn rounded(self) -> f64 {
        self.0
    }

    fn product(a: MatRef<Self>, b: MatRef<Self>) -> Mat<Self> {
        let a = Mat::from_fn(a.nrows(), a.ncols(), |i, j| a[(i, j)]);
        let mut c = Mat::zeros(a.nrows(), b.ncols());
        for (j, k) in (0..b.ncols()).flat_map(|j| (0..b.nrows()).map(move |k| (j, k))) {
            add_multiple(c.col_as_slice_mut(j), b[(k, j)], a.col_as_slice(k));
        }
        c
    }

    /// Gauss–Jordan elimination on columns, above the identity.
    fn invert(a: &mut Mat<Self>) -> Result<(), Cancelled> {
        let n = a.nrows();
        let entry =
            |i: usize, j: usize| if i < n { a[(i, j)] } else { f64::from(i == n + j).into() };
        let mut columns: Vec<Vec<Self>> =
            (0..n).map(|j| (0..2 * n).map(|i| entry(i, j)).collect()).collect();
        for k in 0..n {
            let size = |j: usize| columns[j][k].0.abs();
            let best = (k + 1..n).fold(k, |best, j| if size(j) > size(best) { j } else { best });
            columns.swap(k, best);
            let reciprocal = columns[k][k].recip();
            let pivot: Vec<Self> = columns[k].iter().map(|&entry| entry * reciprocal).collect();
            for column in &mut columns {
                let factor = -column[k];
                add_multiple(column, factor, &pivot);
            }
            columns[k] = pivot;
            pause(n)?;
        }
        *a = Mat::from_fn(n, n, |i, j| columns[j][n + i]);
        Ok(())
    }

    fn exponential(a: MatRef<Self>, t: f64) -> Result<Mat<Self>, Error> {
        let n = a.nrows();
        let mut series = Mat::identity(n, n);
        for k in (1..=TERMS).rev() {
            let (next, factor) =
                (Self::product(a, series.as_ref()), Self::from(t) / Self::from(k as f64));
            series =
                Mat::from_fn(n, n, |i, j| next[(i, j)] * factor + Self::from(f64::from(i == j)));
            pause(n)?;
        }
        Ok(series)
    }
}

fn add_multiple(y: &mut [fx128], factor: fx128, x: &[fx128]) {
    if factor.0 != 0.0 {
        simd::dispatch!(|_simd| for (y, &x) in y.iter_mut().zip(x) {
            *y = y.add_estimate(factor * x);
        });
    }
}

impl Square for Mat<fx128> {
    fn multiply(&mut self, product: Product, a: &Self, b: &Self) -> Result<(), Cancelled> {
        let (a, b) = (a.as_ref(), b.as_ref());
        let added = |a, b| sum(self.as_ref(), 1.0, symmetrized(a, b, 1.0).as_ref());
        *self = match product {
            Product::Plain => fx128::product(a, b),
            Product::Symmetric => symmetrized(a, b, 1.0),
            Product::AddLeftTransposed => added(a.transpose(), b),
            Product::AddRightTransposed => added(a, b.transpose()),
        };
        pause(self.nrows())
    }

    fn invert_shifted(&mut self) -> Result<(), Cancelled> {
        (0..self.nrows()).for_each(|i| self[(i, i)] += fx128::from(1.0));
        fx128::invert(self)
    }

    fn norm(&self) -> f64 {
        norm(&rounded(self.as_ref()))
    }

    fn clear(&mut self) {
        self.fill(0.0.into());
    }
}
