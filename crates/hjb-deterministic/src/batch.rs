//! [Batches](crate#batches): samples in and out, and arithmetic on all at once.

use core_linalg::dense;
use core_linalg::simd::{self, Real};
use faer::{Accum, Mat, MatMut, MatRef};

/// Batches that meet a SIMD kernel hold a multiple of this many samples.
pub const LANES: usize = 8;

/// The components of sample `s`, in a batch of `count`.
pub fn sample(batch: &[f64], count: usize, s: usize) -> impl Iterator<Item = f64> {
    batch.iter().skip(s).step_by(count).copied()
}

/// Writes the first components of sample `s`.
pub fn set_sample(batch: &mut [f64], count: usize, s: usize, values: &[f64]) {
    for (i, &value) in values.iter().enumerate() {
        batch[i * count + s] = value;
    }
}

/// A batch of `count` copies of one sample.
pub fn repeat(values: &[f64], count: usize) -> Vec<f64> {
    values.iter().flat_map(|&value| std::iter::repeat_n(value, count)).collect()
}

/// The batch whose samples are the rows.
pub fn from_rows(rows: MatRef<f64>) -> Vec<f64> {
    rows.col_iter().flat_map(|column| column.iter().copied()).collect()
}

/// A batch of `count` samples as a matrix with a sample in each row.
pub fn rows<T>(batch: &[T], count: usize) -> MatRef<'_, T> {
    MatRef::from_column_major_slice(batch, count, batch.len() / count)
}

/// As [`rows`], to write to.
pub fn rows_mut<T>(batch: &mut [T], count: usize) -> MatMut<'_, T> {
    let width = batch.len() / count;
    MatMut::from_column_major_slice_mut(batch, count, width)
}

/// The rows of a matrix as a batch, padded to whole registers with copies of the last.
pub fn padded(matrix: MatRef<f64>) -> Vec<f64> {
    let (last, count) = (matrix.nrows() - 1, matrix.nrows().next_multiple_of(LANES));
    matrix.col_iter().flat_map(|column| (0..count).map(move |s| column[s.min(last)])).collect()
}

/// Multiplies each sample, as a row, by `matrix`.
pub fn transform<T: dense::Real>(
    out: &mut [T],
    accum: Accum,
    batch: &[T],
    matrix: MatRef<T>,
    count: usize,
) {
    dense::multiply(rows_mut(out, count), accum, rows(batch, count), matrix, 1.0);
}

/// The batch of the samples at `indices`.
pub fn gather(batch: &[f64], count: usize, indices: &[usize]) -> Vec<f64> {
    let mut chosen = Vec::with_capacity(batch.len() / count * indices.len());
    for line in batch.chunks_exact(count) {
        chosen.extend(indices.iter().map(|&index| line[index]));
    }
    chosen
}

/// Undoes [`gather`].
pub fn scatter(batch: &mut [f64], count: usize, indices: &[usize], chosen: &[f64]) {
    for (line, values) in batch.chunks_exact_mut(count).zip(chosen.chunks_exact(indices.len())) {
        indices.iter().zip(values).for_each(|(&index, &value)| line[index] = value);
    }
}

/// Adds `other` to `batch`, times a factor for each sample.
pub fn add_scaled<T: Real>(batch: &mut [T], factors: &[T], other: &[T]) {
    let count = factors.len();
    simd::dispatch!(|_simd| {
        for (line, other) in batch.chunks_exact_mut(count).zip(other.chunks_exact(count)) {
            for ((a, &f), &b) in line.iter_mut().zip(factors).zip(other) {
                *a += f * b;
            }
        }
    });
}

/// Multiplies each sample by its factor.
pub fn scale<T: Real>(batch: &mut [T], factors: &[T]) {
    for line in batch.chunks_exact_mut(factors.len()) {
        line.iter_mut().zip(factors).for_each(|(a, &f)| *a *= f);
    }
}

/// The inner product of each pair of samples, over the entries that both have.
pub fn dots<T: Real>(a: &[T], b: &[T], count: usize) -> Vec<T> {
    let mut sums = vec![T::ZERO; count];
    simd::dispatch!(|_simd| {
        for (a, b) in a.chunks_exact(count).zip(b.chunks_exact(count)) {
            for ((sum, &a), &b) in sums.iter_mut().zip(a).zip(b) {
                *sum += a * b;
            }
        }
    });
    sums
}

/// The same numbers in the precision `T`.
pub fn cast<T: Real>(batch: &[f64]) -> Vec<T> {
    batch.iter().map(|&entry| T::of(entry)).collect()
}

/// The same matrix in the precision `T`.
pub fn cast_matrix<T: Real>(matrix: MatRef<f64>) -> Mat<T> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| T::of(matrix[(i, j)]))
}

/// The matrix cut into blocks of `size` rows, of which the last may be shorter.
pub fn row_blocks<T: Send>(
    matrix: MatMut<'_, T>,
    size: usize,
) -> impl Iterator<Item = MatMut<'_, T>> + Send {
    let mut rest = Some(matrix);
    std::iter::from_fn(move || {
        let matrix = rest.take().filter(|matrix| matrix.nrows() > 0)?;
        let count = size.min(matrix.nrows());
        let (block, others) = matrix.split_at_row_mut(count);
        rest = Some(others);
        Some(block)
    })
}
