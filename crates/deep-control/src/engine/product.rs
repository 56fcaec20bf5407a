//! The three matrix products of a dense layer, on a block of `n` samples.
//!
//! A wide layer is cut into bands of units, which stay in the cache and which threads share when
//! there are too few samples to share instead. No sum is split, so the cut changes no result.

use core_linalg::parallel;
use core_linalg::simd::axpy;

use super::memory::with_scratch;
use super::tiles::{self, Matrix, Start};
use super::{AWAKE, Number};

/// The units in a band, and the most weights of a layer that is not cut.
const BAND: usize = 32;
const NARROW: usize = 80 * 80;

/// Whether `used` samples leave so many lanes idle that the adjoint does better to take them one by
/// one, with the lanes along the rows of `W`.
fn one_by_one(used: usize, columns: usize) -> bool {
    used <= 2 && columns >= 32 * used
}

/// The cost of a product with `weights` weights for [`parallel`]: fetching each counts as much as
/// sixteen samples.
fn work<T: Number>(weights: usize, n: usize) -> f64 {
    AWAKE * (weights * (n + 16)) as f64 / (6 * T::LINE) as f64
}

/// `output = W x + b`.
pub(super) fn affine<T: Number>(w: Matrix<T>, bias: &[T], x: &[T], n: usize, output: &mut [T]) {
    if w.entries.len() <= NARROW {
        return tiles::multiply::<T, false>(w, x, n, Start::Bias(bias), output);
    }
    let bands = w.entries.chunks(BAND * w.columns).zip(bias.chunks(BAND));
    parallel::for_each(
        bands.zip(output.chunks_mut(BAND * n)),
        work::<T>(w.entries.len(), n),
        |((entries, bias), output)| {
            let band = Matrix { entries, rows: bias.len(), ..w };
            tiles::multiply::<T, false>(band, x, n, Start::Bias(bias), output);
        },
    );
}

/// `output = start + Wᵀ delta`, where `start` is not a bias.
pub(super) fn transposed<T: Number>(
    w: Matrix<T>,
    delta: &[T],
    [n, used]: [usize; 2],
    start: Start<T>,
    output: &mut [T],
) {
    if one_by_one(used, w.columns) {
        return with_scratch(used * w.columns, |sums: &mut [T]| {
            sums.fill(T::ZERO);
            for (row, delta) in w.entries.chunks_exact(w.columns).zip(delta.chunks_exact(n)) {
                sums.chunks_exact_mut(w.columns).zip(delta).for_each(|(sum, &d)| axpy(sum, d, row));
            }
            for (j, line) in output.chunks_exact_mut(n).take(w.columns).enumerate() {
                if matches!(start, Start::Zero) {
                    line.fill(T::ZERO);
                }
                (0..used).for_each(|s| line[s] += sums[s * w.columns + j]);
            }
        });
    }
    if w.entries.len() <= NARROW {
        return tiles::multiply::<T, true>(w, delta, n, start, output);
    }
    let bands = output[..w.columns * n].chunks_mut(BAND * n).enumerate();
    parallel::for_each(bands, work::<T>(w.entries.len(), n), |(band, output)| {
        // Read in place, each weight of a column would wait for a cache line of its own.
        let columns = output.len() / n;
        with_scratch(w.rows * columns, |entries: &mut [T]| {
            for (packed, row) in
                entries.chunks_exact_mut(columns).zip(w.entries.chunks_exact(w.columns))
            {
                packed.copy_from_slice(&row[band * BAND..][..columns]);
            }
            tiles::multiply::<T, true>(Matrix { entries, columns, ..w }, delta, n, start, output);
        });
    });
}

/// Adds `delta xᵀ`, the gradient in `W` summed over the samples, to `gradient` or to zero.
pub(super) fn outer<T: Number>(
    delta: &[T],
    x: &[T],
    [n, used]: [usize; 2],
    overwrite: bool,
    gradient: &mut [T],
) {
    let columns = x.len() / n;
    let singles = if one_by_one(used, columns) { used } else { 0 };
    let samples: Vec<Vec<T>> =
        (0..singles).map(|s| x[s..].iter().step_by(n).copied().collect()).collect();
    let band = |(delta, gradient): (&[T], &mut [T])| {
        if samples.is_empty() {
            if overwrite {
                gradient.fill(T::ZERO);
            }
            return tiles::add_outer(delta, x, n, gradient);
        }
        for (row, delta) in gradient.chunks_exact_mut(columns).zip(delta.chunks_exact(n)) {
            if overwrite {
                row.fill(T::ZERO);
            }
            samples.iter().zip(delta).for_each(|(sample, &d)| axpy(row, d, sample));
        }
    };
    if gradient.len() <= NARROW {
        return band((delta, gradient));
    }
    let work = work::<T>(gradient.len(), n);
    let bands = delta.chunks(BAND * n).zip(gradient.chunks_mut(BAND * columns));
    parallel::for_each(bands, work, band);
}
