//! Inversion in place, by recursive Gauss–Jordan elimination with partial pivoting.
//!
//! Doubling solves for as many columns as its matrix has, twice. An explicit inverse costs no more
//! arithmetic than LU and substitution would, and nearly all of it is in matrix products.

use core_linalg::dense;
use core_linalg::progress::Cancelled;
use core_linalg::simd::{self, Aligned, Lanes, Simd};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatMut, MatRef};

/// The columns that are eliminated together, in first-level cache.
const PANEL: usize = 8;

/// The diagonal entry stays the pivot while it is this share of the largest: swaps are slow.
const PIVOT_THRESHOLD: f64 = 0.5;

/// Eliminates with `columns`, which are `height` long and have their pivots from row `first` on.
/// They become the matching columns of the transformation.
#[inline(always)]
fn eliminate<S: Simd>(
    simd: S,
    columns: &mut [f64],
    height: usize,
    first: usize,
    swaps: &mut [usize],
) {
    let lanes = Lanes::<S>::COUNT;
    for (j, swap) in swaps.iter_mut().enumerate() {
        let row = first + j;
        let candidates = &columns[j * height..][row..height];
        // Magnitudes order as their bits do, and a maximum of integers vectorises.
        let largest =
            candidates.iter().fold(0, |largest, value| value.abs().to_bits().max(largest));
        let largest = f64::from_bits(largest);
        *swap = row;
        if candidates[0].abs() < PIVOT_THRESHOLD * largest {
            *swap += candidates.iter().position(|value| value.abs() == largest).unwrap_or(0);
            columns.chunks_exact_mut(height).for_each(|column| column.swap(row, *swap));
        }
        let (before, rest) = columns.split_at_mut(j * height);
        let (pivots, after) = rest.split_at_mut(height);
        let reciprocal = pivots[row].recip();
        simd::map(
            simd,
            pivots,
            #[inline(always)]
            |value| value * -reciprocal,
        );
        for column in after.chunks_exact_mut(height).chain(before.chunks_exact_mut(height)) {
            let entry = column[row];
            let factor = Lanes::splat(simd, entry);
            for (to, from) in column.chunks_exact_mut(lanes).zip(pivots.chunks_exact(lanes)) {
                Lanes::load(simd, from).mul_add(factor, Lanes::load(simd, to)).store(to);
            }
            column[row] = entry * reciprocal;
        }
        pivots[row] = reciprocal;
    }
}

/// Applies the transformation that `done` holds, whose pivots start at row `first`, to `others`.
fn apply(
    done: MatRef<f64>,
    first: usize,
    swaps: &[usize],
    mut others: MatMut<f64>,
    spare: &mut [f64],
) {
    let count = swaps.len();
    let rows = &mut spare[..count * others.ncols()];
    let swapped = (first..).zip(swaps).any(|(row, &swap)| row != swap);
    for (column, saved) in others.rb_mut().col_iter_mut().zip(rows.chunks_exact_mut(count)) {
        let column = column.try_as_col_major_mut().expect("stored by columns").as_slice_mut();
        if swapped {
            (first..).zip(swaps).for_each(|(row, &swap)| column.swap(row, swap));
        }
        for (saved, entry) in saved.iter_mut().zip(&mut column[first..]) {
            *saved = std::mem::take(entry);
        }
    }
    let rows = MatRef::from_column_major_slice(rows, count, others.ncols());
    dense::multiply(others, Accum::Add, done, rows, 1.0);
}

/// Hears of the width of each block that is finished, and may stop the work.
type Watch = fn(usize) -> Result<(), Cancelled>;

fn reduce(
    a: MatMut<f64>,
    first: usize,
    swaps: &mut [usize],
    spare: &mut [f64],
    watch: Watch,
) -> Result<(), Cancelled> {
    if a.ncols() <= PANEL {
        // Zeros pad each column to whole registers.
        let (n, height) = (a.nrows(), a.nrows().next_multiple_of(8));
        let panel = &mut spare[..height * a.ncols()];
        let mut a = a.try_as_col_major_mut().expect("stored by columns");
        for (column, padded) in a.rb_mut().col_iter_mut().zip(panel.chunks_exact_mut(height)) {
            padded[height - 8..].fill(0.0);
            padded[..n].copy_from_slice(column.as_slice_mut());
        }
        simd::dispatch!(|simd| eliminate(simd, panel, height, first, swaps));
        for (column, padded) in a.col_iter_mut().zip(panel.chunks_exact(height)) {
            column.as_slice_mut().copy_from_slice(&padded[..n]);
        }
        return Ok(());
    }
    let mid = (a.ncols() / 2).next_multiple_of(PANEL);
    let ((mut left, mut right), (early, late)) = (a.split_at_col_mut(mid), swaps.split_at_mut(mid));
    reduce(left.rb_mut(), first, early, spare, watch)?;
    apply(left.rb(), first, early, right.rb_mut(), spare);
    reduce(right.rb_mut(), first + mid, late, spare, watch)?;
    apply(right.rb(), first + mid, late, left, spare);
    watch(mid)
}

/// Replaces `a` by its inverse. A singular matrix leaves entries that are not finite.
pub fn invert(a: &mut Mat<f64>) -> Result<(), Cancelled> {
    invert_watched(a, super::pause)
}

fn invert_watched(a: &mut Mat<f64>, watch: Watch) -> Result<(), Cancelled> {
    let n = a.nrows();
    let room = (n * n / 4).max(PANEL * n.next_multiple_of(8));
    match n {
        0 => {}
        1 => a[(0, 0)] = a[(0, 0)].recip(),
        // Allocation would cost as much as the arithmetic.
        2..=PANEL => invert_with(a, &mut [0; PANEL][..n], &mut [0.0; PANEL * 8], watch)?,
        _ => invert_with(a, &mut vec![0; n], &mut Aligned::zeros(room), watch)?,
    }
    Ok(())
}

fn invert_with(
    a: &mut Mat<f64>,
    swaps: &mut [usize],
    spare: &mut [f64],
    watch: Watch,
) -> Result<(), Cancelled> {
    reduce(a.as_mut(), 0, swaps, spare, watch)?;
    for (column, &swap) in swaps.iter().enumerate().rev().filter(|&(column, &swap)| column != swap)
    {
        faer::perm::swap_cols_idx(a.as_mut(), column, swap);
    }
    Ok(())
}

/// The inverse of `a`, unless rounding its entries could make it singular.
pub fn regular_inverse(a: MatRef<f64>) -> Option<Mat<f64>> {
    let mut inverse = a.to_owned();
    invert_watched(&mut inverse, |_| Ok(())).ok()?;
    // The determinant's sensitivity to relative changes, which no scaling of rows or columns moves.
    let mut sensitivity = 0.0;
    faer::zip!(a, inverse.transpose()).for_each(|faer::unzip!(a, b)| sensitivity += (a * b).abs());
    (sensitivity * f64::EPSILON < 0.25).then_some(inverse)
}
