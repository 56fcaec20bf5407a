//! The three matrix products of a dense layer, on a block of which `used` columns are samples.
//!
//! The lanes usually run along the samples. Where that would leave most of them idle, or need a sum
//! across them for every weight, the block is transposed so that they run along the rows of `W`.
//!
//! A wide layer is cut into bands of units, which stay in the cache and which threads share when
//! there are too few samples to share instead. No sum is reordered, so the cut changes no result.

use crate::scratch::{Number, with_scratch};
use core_linalg::parallel;

use super::AWAKE;
use super::tiles::{self, Matrix, Start};

/// The units in a band, and the most weights of a layer that is not cut.
const BAND: usize = 24;
const NARROW: usize = 80 * 80;

/// The most rows of `W` that a product walks down at once. Each lies on a page of its own.
const DEPTH: usize = 128;

/// Whether `used` samples are so few that a product with `w` is quicker on their transpose. It then
/// reads past the last row of `w`, into the biases.
fn are_few<T: Number>(w: Matrix<T>, used: usize) -> bool {
    used <= T::LINE / 2 && w.columns >= 32 * used && w.rows >= T::LINE
}

/// Cuts a sum of `terms` terms into nearly equal slices of at most `most`, as the first term of each,
/// the length, and what the slice is added to.
fn slices<T: Number>(
    terms: usize,
    most: usize,
    start: Start<T>,
) -> impl Iterator<Item = (usize, usize, Start<T>)> + Clone {
    let len = if terms <= most { most } else { terms.div_ceil(terms.div_ceil(most)) };
    (0..terms).step_by(len).map(move |at| (at, len, if at == 0 { start } else { Start::Output }))
}

/// Calls `job` with the first unit of each band of a layer of `weights` weights, with the band's
/// part of `output`, which has `each` entries for a unit, and with each of `passes` in turn.
fn in_bands<T: Number, P: Copy>(
    weights: usize,
    used: usize,
    (output, each): (&mut [T], usize),
    passes: impl IntoIterator<Item = P> + Clone + Sync,
    job: impl Fn(usize, &mut [T], P) + Sync,
) {
    if weights <= NARROW {
        return passes.into_iter().for_each(|pass| job(0, output, pass));
    }
    // Fetching a weight costs as much as this many samples.
    const FETCH: usize = 8;
    let work = AWAKE * (weights * (used + FETCH)) as f64 / (4 * T::LINE) as f64;
    // A thread takes neighbouring bands, so that it can fetch one while it works on another.
    let run = BAND * output.len().div_ceil(BAND * each).div_ceil(parallel::threads(work));
    parallel::for_each(output.chunks_mut(run * each).enumerate(), work, |(index, output)| {
        for pass in passes.clone() {
            for (band, output) in output.chunks_mut(BAND * each).enumerate() {
                job(index * run + band * BAND, output, pass);
            }
        }
    });
}

/// Runs `job` on the transpose of the first `used` columns of `block`.
fn on_transpose<T: Number>(block: Matrix<T>, used: usize, job: impl FnOnce(Matrix<T>)) {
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
        return on_transpose(x, used, |samples| {
            in_bands(weights, used, (output, n), [()], |first, output, ()| {
                output
                    .chunks_exact_mut(n)
                    .zip(&bias[first..])
                    .for_each(|(row, &b)| row[..used].fill(b));
                tiles::add_inner_products(
                    &w.some_rows(first, output.len() / n),
                    &samples,
                    output,
                    n,
                );
                for row in output.chunks_exact_mut(n) {
                    let last = row[used - 1];
                    row[used..].fill(last);
                }
            });
        });
    }
    if weights <= NARROW {
        return tiles::multiply::<T, false>([&w; 2], &x, Start::Bias(bias), output);
    }
    in_bands(weights, used, (output, n), [()], |first, output, ()| {
        let bands = [first, first + BAND].map(|first| w.some_rows(first, output.len() / n));
        tiles::multiply::<T, false>(bands.each_ref(), &x, Start::Bias(&bias[first..]), output);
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
    let n = delta.columns;
    let output = &mut output[..w.columns * n];
    if are_few(w, used) {
        if matches!(start, Start::Zero) {
            output.fill(T::ZERO);
        }
        return with_scratch(used * w.columns, |sums| {
            for (at, len, start) in slices(w.rows, BAND, Start::Zero) {
                let (delta, w) = (delta.some_rows(at, len), w.some_rows(at, len));
                tiles::multiply::<T, true>([&delta.some_columns(0, used); 2], &w, start, sums);
            }
            for (s, sample) in sums.chunks_exact(w.columns).enumerate() {
                output.chunks_exact_mut(n).zip(sample).for_each(|(row, &sum)| row[s] += sum);
            }
        });
    }
    if w.rows * w.columns <= NARROW {
        return tiles::multiply::<T, true>([&w; 2], &delta, start, output);
    }
    // When rows are a multiple of 2 KiB apart, a column maps to only a few cache sets. So a band that
    // is read often is copied first.
    let crowded = (w.columns * size_of::<T>()).is_multiple_of(2048) && n >= 8 * tiles::span::<T>();
    let slices = slices(w.rows, DEPTH, start);
    in_bands(w.rows * w.columns, used, (output, n), slices, |first, output, (at, len, start)| {
        let (w, delta) = (w.some_rows(at, len), delta.some_rows(at, len));
        let [band, next] =
            [first, first + BAND].map(|first| w.some_columns(first, output.len() / n));
        if !crowded || band.columns != BAND {
            return tiles::multiply::<T, true>([&band, &next], &delta, start, output);
        }
        with_scratch(w.rows * BAND, |entries: &mut [T]| {
            for (row, packed) in entries.chunks_exact_mut(BAND).enumerate() {
                packed.copy_from_slice(band.run(row, 0, BAND));
            }
            let band = Matrix::new(entries, w.rows, BAND);
            tiles::multiply::<T, true>([&band, &next], &delta, start, output);
        });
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
    // The cost of each layout in multiplications. The added terms stand for shuffles and setup.
    let along_samples = delta.rows * columns * (x.columns + 2 * T::LINE);
    let along_rows = (delta.rows + 10) * columns.next_multiple_of(T::LINE) * (used + 4);
    if along_rows + 256 * T::LINE < along_samples {
        return on_transpose(x, used, |samples| {
            in_bands(weights, used, (gradient, columns), [()], |first, gradient, ()| {
                tiles::multiply::<T, false>([&band(first, gradient); 2], &samples, start, gradient);
            });
        });
    }
    if matches!(start, Start::Zero) {
        gradient.fill(T::ZERO);
    }
    if weights <= NARROW {
        return tiles::add_inner_products(&delta, &x, gradient, columns);
    }
    in_bands(weights, used, (gradient, columns), [()], |first, gradient, ()| {
        tiles::add_inner_products(&band(first, gradient), &x, gradient, columns);
    });
}
