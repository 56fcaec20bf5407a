//! Matrix products, in tiles that threads share.

use std::array::from_fn;

use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower};
use faer::linalg::{cholesky::llt, matmul, triangular_solve};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatMut, MatRef, Par, dyn_stack};

use crate::{parallel, simd};

/// Multiply-adds that one core does in a nanosecond.
pub(super) const RATE: f64 = 40.0;

/// A product with fewer multiply-adds than this is not cut.
pub(super) const SMALL: f64 = 4e6;

/// With fewer columns than this, a product is quicker as inner products, which pack no operand.
const FEW_COLUMNS: usize = 5;

/// Up to this order, choosing one of faer's kernels takes longer than the whole product.
const TINY: usize = 4;

/// The longest side of a tile. Smaller tiles spend too long packing their operands.
const TILE: usize = 384;

/// `f64` or `f32`. Its methods are faer's one-thread routines, compiled once, here.
pub trait Real: simd::Real + faer::traits::RealField {
    #[doc(hidden)]
    fn tile(c: MatMut<Self>, lower: bool, accum: Accum, a: MatRef<Self>, b: MatRef<Self>, s: f64);
    #[doc(hidden)]
    fn substitute(l: MatRef<Self>, b: MatMut<Self>);
    #[doc(hidden)]
    fn cholesky(a: MatMut<Self>) -> bool;
}

macro_rules! real {
    ($($t:ty),*) => {$(
        impl Real for $t {
            fn tile(c: MatMut<$t>, lower: bool, accum: Accum, a: MatRef<$t>, b: MatRef<$t>, s: f64) {
                if !lower && c.nrows().max(c.ncols()).max(a.ncols()) <= TINY {
                    tiny(c, accum, a, b, s as $t);
                } else if lower {
                    let (part, whole) = (TriangularLower, Rectangular);
                    matmul::triangular::matmul(c, part, accum, a, whole, b, whole, s as $t, Par::Seq);
                } else {
                    matmul::matmul(c, accum, a, b, s as $t, Par::Seq);
                }
            }

            fn substitute(l: MatRef<$t>, b: MatMut<$t>) {
                triangular_solve::solve_lower_triangular_in_place(l, b, Par::Seq);
            }

            fn cholesky(a: MatMut<$t>) -> bool {
                let size = llt::factor::cholesky_in_place_scratch::<$t>(a.nrows(), Par::Seq, Default::default());
                let mut buffer = dyn_stack::MemBuffer::new(size);
                let stack = dyn_stack::MemStack::new(&mut buffer);
                llt::factor::cholesky_in_place(a, Default::default(), Par::Seq, stack, Default::default()).is_ok()
            }
        }
    )*};
}
real!(f32, f64);

#[inline(always)]
fn tiny<T: simd::Real>(mut c: MatMut<T>, accum: Accum, a: MatRef<T>, b: MatRef<T>, scale: T) {
    assert!(a.ncols() == b.nrows() && c.shape() == (a.nrows(), b.ncols()));
    let entry = |i, k| if i < a.nrows() && k < a.ncols() { a[(i, k)] } else { T::ZERO };
    let columns: [[T; TINY]; TINY] = from_fn(|k| from_fn(|i| entry(i, k)));
    for j in 0..c.ncols() {
        let mut sums = [T::ZERO; TINY];
        for (k, column) in columns.iter().enumerate().take(b.nrows()) {
            sums = from_fn(|i| sums[i] + column[i] * b[(k, j)]);
        }
        for (i, sum) in sums.into_iter().enumerate().take(c.nrows()) {
            c[(i, j)] = if accum == Accum::Add { c[(i, j)] + scale * sum } else { scale * sum };
        }
    }
}

/// Half of `n`, on a boundary of SIMD registers when `n` is large enough.
pub(super) fn half(n: usize) -> usize {
    if n > 32 { (n / 2).next_multiple_of(8) } else { n / 2 }
}

/// A part of the result, with the operands that make it.
struct Tile<'a, T> {
    c: MatMut<'a, T>,
    a: MatRef<'a, T>,
    b: MatRef<'a, T>,
    lower: bool,
}

impl<'a, T: Real> Tile<'a, T> {
    /// Cuts once if `force`, and then until every side is short.
    fn cut(self, force: bool, tiles: &mut Vec<Self>) {
        let Self { c, a, b, lower } = self;
        let side = c.nrows().max(c.ncols());
        if side <= if force { 32 } else { TILE } {
            return tiles.push(Self { c, a, b, lower });
        }
        let mid = half(side);
        let mut part = |c, a, b, lower| Self { c, a, b, lower }.cut(false, tiles);
        if lower {
            let (first, _, below, second) = c.split_at_mut(mid, mid);
            let ((top, bottom), (left, right)) = (a.split_at_row(mid), b.split_at_col(mid));
            part(below, bottom, left, false);
            part(first, top, left, true);
            part(second, bottom, right, true);
        } else if c.ncols() == side {
            let ((first, second), (left, right)) = (c.split_at_col_mut(mid), b.split_at_col(mid));
            part(first, a, left, false);
            part(second, a, right, false);
        } else {
            let ((first, second), (top, bottom)) = (c.split_at_row_mut(mid), a.split_at_row(mid));
            part(first, top, b, false);
            part(second, bottom, b, false);
        }
    }

    fn multiply(self, accum: Accum, scale: f64) {
        let run = |tile: Self| T::tile(tile.c, tile.lower, accum, tile.a, tile.b, scale);
        let size = self.c.nrows() as f64 * self.c.ncols() as f64 * self.a.ncols() as f64;
        if size < SMALL {
            return run(self);
        }
        let mut tiles = Vec::new();
        self.cut(true, &mut tiles);
        parallel::for_each(tiles, size / RATE, run);
    }
}

/// Sets `c` to `scale · a b`, or adds that to it.
pub fn multiply<T: Real>(mut c: MatMut<T>, accum: Accum, a: MatRef<T>, b: MatRef<T>, scale: f64) {
    Tile { c: c.rb_mut(), a: a.rb(), b: b.rb(), lower: false }.multiply(accum, scale);
}

/// As [`multiply`], on the lower triangle of the square `c` alone, for half the work.
pub fn multiply_lower<T: Real>(
    mut c: MatMut<T>,
    accum: Accum,
    a: MatRef<T>,
    b: MatRef<T>,
    scale: f64,
) {
    Tile { c: c.rb_mut(), a: a.rb(), b: b.rb(), lower: true }.multiply(accum, scale);
}

/// The product `a b`. faer's `*` would use its global thread setting.
pub fn product(a: MatRef<f64>, b: MatRef<f64>) -> Mat<f64> {
    let mut c = Mat::zeros(a.nrows(), b.ncols());
    multiply(c.as_mut(), Accum::Replace, a, b, 1.0);
    c
}

/// Sets `out` to `a b`, where `a` and `out` are stored row after row.
pub fn multiply_rows(out: &mut [f64], a: &[f64], b: MatRef<f64>) {
    let (depth, columns) = b.shape();
    let rows = a.len() / depth;
    if let Some(b) = b.try_as_col_major().filter(|_| columns < FEW_COLUMNS || rows == 1) {
        for (out, row) in out.chunks_exact_mut(columns).zip(a.chunks_exact(depth)) {
            (0..columns).for_each(|j| out[j] = simd::dot(row, b.col(j).as_slice()));
        }
    } else {
        let out = MatMut::from_row_major_slice_mut(&mut out[..rows * columns], rows, columns);
        multiply(out, Accum::Replace, MatRef::from_row_major_slice(a, rows, depth), b, 1.0);
    }
}

/// Sets each pair of mirrored entries to `merge(lower, upper)`, in blocks that stay in cache.
fn merge_triangles(mut a: MatMut<f64>, merge: impl Fn(f64, f64) -> f64) {
    const BLOCK: usize = 32;
    let n = a.nrows();
    assert_eq!(n, a.ncols());
    for start in (0..n).step_by(BLOCK) {
        for i in start + 1..n {
            for j in start..i.min(start + BLOCK) {
                let merged = merge(a[(i, j)], a[(j, i)]);
                (a[(i, j)], a[(j, i)]) = (merged, merged);
            }
        }
    }
}

/// Copies the lower triangle over the upper.
pub fn mirror_lower(a: MatMut<f64>) {
    merge_triangles(a, |lower, _| lower);
}

/// Replaces a square matrix by its symmetric part.
pub fn symmetrize(a: MatMut<f64>) {
    merge_triangles(a, f64::midpoint);
}
