//! The three matrix products of a dense layer, on a block of which `used` columns are samples.
//!
//! The lanes usually run along the samples. Where that would leave most of them idle, or need a sum
//! across them for every weight, the block is turned so that they run along the rows of `W`.
//!
//! A wide layer is cut into bands of units, which stay in the cache and which threads share when
//! there are too few samples to share instead. No sum is split, so the cut changes no result.

use core_linalg::parallel;

use super::memory::with_scratch;
use super::tiles::{self, Matrix, Start};
use super::{AWAKE, Number};

/// The units in a band, and the most weights of a layer that is not cut.
const BAND: usize = 24;
const NARROW: usize = 80 * 80;

/// Whether `used` samples are so few that a product with `w` does better to turn them.
fn are_few<T: Number>(w: Matrix<T>, used: usize) -> bool {
    used <= T::LINE / 2 && w.columns >= 32 * used && w.rows >= 8
}

/// Calls `job` with the first unit of each band of a layer of `weights` weights, and with the
/// band's part of `output`, which has `each` entries for a unit.
fn in_bands<T: Number>(
    weights: usize,
    used: usize,
    (output, each): (&mut [T], usize),
    job: impl Fn(usize, &mut [T]) + Sync,
) {
    if weights <= NARROW {
        return job(0, output);
    }
    // Fetching a weight costs as much as this many samples.
    const FETCH: usize = 8;
    let work = AWAKE * (weights * (used + FETCH)) as f64 / (4 * T::LINE) as f64;
    // A thread takes neighbouring bands, so that it can fetch one while it works on another.
    let run = BAND * output.len().div_ceil(BAND * each).div_ceil(parallel::threads(work));
    parallel::for_each(output.chunks_mut(run * each).enumerate(), work, |(index, output)| {
        for (band, output) in output.chunks_mut(BAND * each).enumerate() {
            job(index * run + band * BAND, output);
        }
    });
}

/// Runs `job` on the transpose of the first `used` columns of `block`.
fn turned<T: Number>(block: Matrix<T>, used: usize, job: impl FnOnce(Matrix<T>)) {
    // Rows that are an odd number of cache lines apart do not evict each other.
    let stride = (block.rows.div_ceil(T::LINE) | 1) * T::LINE;
    with_scratch(used * stride, |entries| {
        tiles::transpose(block.some_columns(0, used), entries, stride);
        job(Matrix::new(entries, used, stride).some_columns(0, block.rows));
    });
}

/// `output = W x + b`.
pub(super) fn affine<T: Number>(
    w: Matrix<T>,
    bias: &[T],
    x: Matrix<T>,
    used: usize,
    output: &mut [T],
) {
    let (n, weights) = (x.columns, w.rows * w.columns);
    if are_few(w, used) {
        return turned(x, used, |samples| {
            in_bands(weights, used, (output, n), |first, output| {
                output
                    .chunks_exact_mut(n)
                    .zip(&bias[first..])
                    .for_each(|(row, &b)| row[..used].fill(b));
                tiles::add_inner_products(w.some_rows(first, output.len() / n), samples, output, n);
                for row in output.chunks_exact_mut(n) {
                    let last = row[used - 1];
                    row[used..].fill(last);
                }
            });
        });
    }
    in_bands(weights, used, (output, n), |first, output| {
        let bands = [first, first + BAND].map(|first| w.some_rows(first, output.len() / n));
        tiles::multiply::<T, false>(bands, x, Start::Bias(&bias[first..]), output);
    });
}

/// `output = start + Wᵀ delta`, where `start` is not a bias.
pub(super) fn transposed<T: Number>(
    w: Matrix<T>,
    delta: Matrix<T>,
    used: usize,
    start: Start<T>,
    output: &mut [T],
) {
    let (n, weights) = (delta.columns, w.rows * w.columns);
    let output = &mut output[..w.columns * n];
    if are_few(w, used) {
        if matches!(start, Start::Zero) {
            output.fill(T::ZERO);
        }
        return with_scratch(used * w.columns, |sums| {
            for first in (0..w.rows).step_by(BAND) {
                let (delta, w) = (delta.some_rows(first, BAND), w.some_rows(first, BAND));
                let start = if first == 0 { Start::Zero } else { Start::Output };
                tiles::multiply::<T, true>([delta.some_columns(0, used); 2], w, start, sums);
            }
            for (s, sample) in sums.chunks_exact(w.columns).enumerate() {
                output.chunks_exact_mut(n).zip(sample).for_each(|(row, &sum)| row[s] += sum);
            }
        });
    }
    in_bands(weights, used, (output, n), |first, output| {
        let bands = [first, first + BAND].map(|first| w.some_columns(first, output.len() / n));
        tiles::multiply::<T, true>(bands, delta, start, output);
    });
}

/// `gradient = start + delta xᵀ`, the gradient in `W` summed over the samples.
pub(super) fn outer<T: Number>(
    delta: Matrix<T>,
    x: Matrix<T>,
    used: usize,
    start: Start<T>,
    gradient: &mut [T],
) {
    let (weights, columns) = (gradient.len(), x.rows);
    let band = |first, gradient: &[T]| delta.some_rows(first, gradient.len() / columns);
    // The multiplications of each way, with its shuffles counted as some more.
    let along_samples = delta.rows * columns * (x.columns + 4 * T::LINE);
    let along_rows = (delta.rows + 8) * columns.next_multiple_of(T::LINE) * (used + 4);
    if along_rows < along_samples {
        return turned(x, used, |samples| {
            in_bands(weights, used, (gradient, columns), |first, gradient| {
                tiles::multiply::<T, false>([band(first, gradient); 2], samples, start, gradient);
            });
        });
    }
    in_bands(weights, used, (gradient, columns), |first, gradient| {
        if matches!(start, Start::Zero) {
            gradient.fill(T::ZERO);
        }
        tiles::add_inner_products(band(first, gradient), x, gradient, columns);
    });
}
