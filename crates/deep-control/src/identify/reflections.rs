//! Householder's reflections on a few rows, which may be long.

use std::ops::Range;

use core_linalg::simd::dispatch;
use faer::{Accum, Mat, MatRef};

/// Rows are padded to whole registers of this many numbers.
pub(super) const LINE: usize = 8;

/// Makes `columns` of `rows` upper triangular from the first row on, and keeps every sum of squares.
/// The entries below the diagonal are left unspecified.
pub(super) fn triangulate(rows: &mut [f64], width: usize, columns: Range<usize>) {
    let (lines, stride) = (rows.as_chunks_mut::<LINE>().0, width / LINE);
    dispatch!(|_simd| for (pivot, column) in columns.enumerate() {
        reflect(&mut lines[pivot * stride..], stride, column);
    });
}

#[inline(always)]
fn reflect(lines: &mut [[f64; LINE]], stride: usize, column: usize) {
    let (home, lane, count) = (column / LINE, column % LINE, lines.len() / stride);
    let top = lines[home][lane];
    let own = overlap(lines, stride, count, (home, lane), home);
    let length = own[lane] + top * top;
    if length == 0.0 {
        return;
    }
    let diagonal = -length.sqrt().copysign(top);
    let (head, factor) = (top - diagonal, (length - top * diagonal).recip());
    // The column's own line comes last, since it holds the reflection's vector.
    for line in (home..stride).rev() {
        let mut sums =
            if line == home { own } else { overlap(lines, stride, count, (home, lane), line) };
        for (sum, first) in sums.iter_mut().zip(&mut lines[line]) {
            *sum = factor * (*sum + head * *first);
            *first -= head * *sum;
        }
        for row in 1..count {
            let (share, mut entries) =
                (lines[row * stride + home][lane], lines[row * stride + line]);
            entries.iter_mut().zip(sums).for_each(|(entry, sum)| *entry -= share * sum);
            lines[row * stride + line] = entries;
        }
    }
}

/// The product of a column with those of one line, over all rows but the first.
#[inline(always)]
fn overlap(
    lines: &[[f64; LINE]],
    stride: usize,
    count: usize,
    (home, lane): (usize, usize),
    line: usize,
) -> [f64; LINE] {
    let mut sums = [0.0; LINE];
    for row in 1..count {
        let (share, entries) = (lines[row * stride + home][lane], lines[row * stride + line]);
        sums.iter_mut().zip(entries).for_each(|(sum, entry)| *sum += share * entry);
    }
    sums
}

/// Overwrites the first `count` of `values` so that the first `count` rows, which are upper
/// triangular, have a product of zero with `values`.
pub(super) fn substitute(rows: &[f64], width: usize, count: usize, values: &mut [f64]) {
    for i in (0..count).rev() {
        let row = &rows[i * width..][..values.len()];
        let rest: f64 = row[i + 1..].iter().zip(&values[i + 1..]).map(|(a, b)| a * b).sum();
        values[i] = -rest / row[i];
    }
}

/// Adds the products of the columns of `rows` to the lower triangle of `gram`.
pub(super) fn add_products(gram: &mut Mat<f64>, rows: &[f64]) {
    let rows = MatRef::from_row_major_slice(rows, rows.len() / gram.ncols(), gram.ncols());
    core_linalg::dense::multiply_lower(gram.as_mut(), Accum::Add, rows.transpose(), rows, 1.0);
}
