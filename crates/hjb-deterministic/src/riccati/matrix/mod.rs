//! The dense algorithms that only linear-quadratic control needs.

mod exponential;
mod inverse;
pub mod precision;
mod reflection;
mod schur;
mod square;
mod units;

use core_linalg::progress::{self, Cancelled};
use core_linalg::{dense, simd};
use faer::{Accum, Mat, MatRef};

pub use exponential::exponential;
pub use inverse::{invert, regular_inverse};
pub use schur::Schur;
pub use square::{Product, Small, Square};
pub use units::{Units, rescale};

/// Lets the observer stop the work, after an operation on matrices of an order that takes a while.
pub fn pause(order: usize) -> Result<(), Cancelled> {
    if order < 128 { Ok(()) } else { progress::report("matrix arithmetic", 0, None) }
}

/// The inner product. Short vectors do not repay the choice of an instruction set.
#[inline]
fn inner(a: &[f64], b: &[f64]) -> f64 {
    if a.len() < 16 { a.iter().zip(b).map(|(a, b)| a * b).sum() } else { simd::dot(a, b) }
}

/// The Frobenius norm, or NaN if an entry is not finite. Small matrices need it quicker than faer's,
/// which always guards against overflow.
pub fn norm(a: &Mat<f64>) -> f64 {
    match (0..a.ncols()).map(|j| inner(a.col_as_slice(j), a.col_as_slice(j))).sum::<f64>() {
        sum @ 1e-250..1e300 => sum.sqrt(),
        _ if a.is_all_finite() => a.norm_l2(),
        _ => f64::NAN,
    }
}

/// Adds `factor · b` to `a`.
pub fn add(a: &mut Mat<f64>, factor: f64, b: MatRef<f64>) {
    assert_eq!(a.shape(), b.shape());
    match b.try_as_col_major() {
        Some(b) => simd::dispatch!(|_simd| {
            for (j, column) in b.col_iter().enumerate() {
                let pairs = a.col_as_slice_mut(j).iter_mut().zip(column.as_slice());
                for (a, b) in pairs {
                    *a += factor * b;
                }
            }
        }),
        None => faer::zip!(a.as_mut(), b).for_each(|faer::unzip!(a, b)| *a += factor * b),
    }
}

/// Adds `shift · I` to `a`.
pub fn shift(a: &mut Mat<f64>, shift: f64) {
    (0..a.nrows()).for_each(|i| a[(i, i)] += shift);
}

/// `factor · a`, stored by columns.
pub fn scaled(a: MatRef<f64>, factor: f64) -> Mat<f64> {
    let mut copy = Mat::zeros(a.nrows(), a.ncols());
    add(&mut copy, factor, a);
    copy
}

/// Fixed entries of order one, with no structure that a plant could share.
pub fn arbitrary(rows: usize, columns: usize) -> Mat<f64> {
    Mat::from_fn(rows, columns, |i, j| {
        let count = (1 + i + rows * j) as u64;
        let hash = count.wrapping_pow(3).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        hash.cast_signed() as f64 / i64::MAX as f64
    })
}

/// The symmetric part of `a`.
pub fn symmetric_part(a: MatRef<f64>) -> Mat<f64> {
    let mut part = a.to_owned();
    dense::symmetrize(part.as_mut());
    part
}

/// Sets `c` to `a b`.
pub fn set_product(c: &mut Mat<f64>, a: MatRef<f64>, b: MatRef<f64>) {
    dense::multiply(c.as_mut(), Accum::Replace, a, b, 1.0);
}

/// Sets `c` to `a b`, or adds that to it, where the result is known to be symmetric.
pub fn multiply_symmetric(c: &mut Mat<f64>, accum: Accum, a: MatRef<f64>, b: MatRef<f64>) {
    // Half of a small product takes longer than all of it.
    let multiply = if c.nrows() <= 16 { dense::multiply } else { dense::multiply_lower };
    multiply(c.as_mut(), accum, a, b, 1.0);
    dense::mirror_lower(c.as_mut());
}

/// The product `a b`, which is known to be symmetric.
pub fn symmetric_product(a: MatRef<f64>, b: MatRef<f64>) -> Mat<f64> {
    let mut c = Mat::zeros(a.nrows(), a.nrows());
    multiply_symmetric(&mut c, Accum::Replace, a, b);
    c
}

/// `tᵀ x t` for a symmetric `x`.
pub fn congruence(x: MatRef<f64>, t: MatRef<f64>) -> Mat<f64> {
    symmetric_product(t.transpose(), dense::product(x, t).as_ref())
}

/// Whether a symmetric matrix is positive definite once each diagonal entry has grown by `slack`
/// times the matching one of `sizes`. A negative `slack` asks for a margin.
pub fn is_definite(x: MatRef<f64>, sizes: MatRef<f64>, slack: f64) -> bool {
    // A row of zeros has no size of its own.
    let floor = if slack > 0.0 { (f64::EPSILON * sizes.norm_max()).max(1e-290) } else { 0.0 };
    let mut x = x.to_owned();
    (0..x.nrows()).for_each(|i| x[(i, i)] += slack * (sizes[(i, i)].abs() + floor));
    dense::Cholesky::new(x).is_ok()
}

/// Whether a symmetric matrix is positive semidefinite, up to the rounding of `sizes`.
pub fn is_semidefinite(x: MatRef<f64>, sizes: MatRef<f64>) -> bool {
    is_definite(x, sizes, 1e-10)
}
