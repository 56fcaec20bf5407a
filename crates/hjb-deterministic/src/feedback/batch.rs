//! Arithmetic on whole [batches](crate#batches).

use core_linalg::dense;
use faer::{Accum, MatMut, MatRef};

pub(crate) use crate::batch::{repeat, sample};

/// Batches that meet a SIMD kernel hold a multiple of this many samples.
pub const LANES: usize = 8;

/// A batch of `count` samples as a matrix with a sample in each row.
pub fn rows(batch: &[f64], count: usize) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(batch, count, batch.len() / count)
}

/// As [`rows`], to write to.
pub fn rows_mut(batch: &mut [f64], count: usize) -> MatMut<'_, f64> {
    let width = batch.len() / count;
    MatMut::from_column_major_slice_mut(batch, count, width)
}

/// The rows of a matrix as a batch, padded to whole registers with copies of the last.
pub fn padded(matrix: MatRef<f64>) -> Vec<f64> {
    let (last, count) = (matrix.nrows() - 1, matrix.nrows().next_multiple_of(LANES));
    matrix.col_iter().flat_map(|column| (0..count).map(move |s| column[s.min(last)])).collect()
}

/// Multiplies each sample, as a row, by `matrix`.
pub fn transform(out: &mut [f64], accum: Accum, batch: &[f64], matrix: MatRef<f64>, count: usize) {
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
pub fn add_scaled(batch: &mut [f64], factors: &[f64], other: &[f64]) {
    let count = factors.len();
    for (line, other) in batch.chunks_exact_mut(count).zip(other.chunks_exact(count)) {
        line.iter_mut().zip(factors).zip(other).for_each(|((a, f), b)| *a += f * b);
    }
}

/// Multiplies each sample by its factor.
pub fn scale(batch: &mut [f64], factors: &[f64]) {
    for line in batch.chunks_exact_mut(factors.len()) {
        line.iter_mut().zip(factors).for_each(|(a, f)| *a *= f);
    }
}

/// The inner product of each pair of samples, over the entries that both have.
pub fn dots(a: &[f64], b: &[f64], count: usize) -> Vec<f64> {
    let mut sums = vec![0.0; count];
    for (a, b) in a.chunks_exact(count).zip(b.chunks_exact(count)) {
        sums.iter_mut().zip(a).zip(b).for_each(|((sum, a), b)| *sum += a * b);
    }
    sums
}

/// The matrix cut into blocks of `size` rows, of which the last may be shorter.
pub fn row_blocks(
    matrix: MatMut<'_, f64>,
    size: usize,
) -> impl Iterator<Item = MatMut<'_, f64>> + Send {
    let mut rest = Some(matrix);
    std::iter::from_fn(move || {
        let matrix = rest.take().filter(|matrix| matrix.nrows() > 0)?;
        let count = size.min(matrix.nrows());
        let (block, others) = matrix.split_at_row_mut(count);
        rest = Some(others);
        Some(block)
    })
}
