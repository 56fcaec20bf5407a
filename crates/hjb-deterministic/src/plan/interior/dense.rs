//! Products of small dense matrices, whose rows are `w` long: a whole number of registers.
//!
//! The Riccati recursion makes three of these at each stage, often 8 by 8. They are inlined into its
//! SIMD dispatch, where `core_linalg::dense` would dispatch again for each.

use core_linalg::simd::{Lanes, Simd};

use super::sparse::{get, put};

/// The rows of a product that are summed together.
pub const ROWS: usize = 4;

/// Adds to `out` each of `rows` times its factor. The factors lie a stride apart.
#[inline(always)]
pub fn combine<S: Simd>(
    simd: S,
    w: usize,
    out: &mut [f64],
    factors: (&[f64], usize),
    rows: &[f64],
) {
    for at in (0..w).step_by(Lanes::<S>::COUNT) {
        let mut sum = get(simd, out, at);
        for (i, row) in rows.chunks_exact(w).enumerate() {
            sum = get(simd, row, at).mul_add(Lanes::splat(simd, factors.0[i * factors.1]), sum);
        }
        put(out, at, sum);
    }
}

/// The first `rows` of `base + leftᵀ right`. With a base, only the lower triangle is valid.
#[inline(always)]
pub fn product<S: Simd>(
    simd: S,
    w: usize,
    out: &mut [f64],
    base: Option<&[f64]>,
    factors: [&[f64]; 2],
    rows: usize,
) {
    let lanes = Lanes::<S>::COUNT;
    for i in (0..rows).step_by(ROWS) {
        let (end, mut j) = (if base.is_some() { i + ROWS } else { w }, 0);
        while j + lanes < end {
            tile::<S, 2>(simd, w, out, base, factors, [i, j]);
            j += 2 * lanes;
        }
        if j < end {
            tile::<S, 1>(simd, w, out, base, factors, [i, j]);
        }
    }
}

#[inline(always)]
fn tile<S: Simd, const WIDE: usize>(
    simd: S,
    w: usize,
    out: &mut [f64],
    base: Option<&[f64]>,
    [left, right]: [&[f64]; 2],
    [i, j]: [usize; 2],
) {
    let lanes = Lanes::<S>::COUNT;
    assert!(i + ROWS <= w && j + WIDE * lanes <= w);
    let mut sums = [[Lanes::splat(simd, 0.0); WIDE]; ROWS];
    if let Some(base) = base {
        for (row, sums) in sums.iter_mut().enumerate() {
            for (v, sum) in sums.iter_mut().enumerate() {
                *sum = get(simd, base, (i + row) * w + j + v * lanes);
            }
        }
    }
    let (mut left, mut right) = (left, right);
    while left.len() >= w && right.len() >= w {
        let (factors, entries) = (&left[..w][i..i + ROWS], &right[..w][j..j + WIDE * lanes]);
        for (sums, &factor) in sums.iter_mut().zip(factors) {
            for (v, sum) in sums.iter_mut().enumerate() {
                *sum = get(simd, entries, v * lanes).mul_add(Lanes::splat(simd, factor), *sum);
            }
        }
        (left, right) = (&left[w..], &right[w..]);
    }
    for (row, sums) in sums.iter().enumerate() {
        for (v, &sum) in sums.iter().enumerate() {
            put(out, (i + row) * w + j + v * lanes, sum);
        }
    }
}
