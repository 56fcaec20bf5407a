//! Means and variances that are gathered block by block.

use core_linalg::simd::{self, Lanes, Simd};

/// A variance is in doubt if it rests on fewer values than this.
const FEW: f64 = 10.0;

/// The shape of a Pareto tail from which a mean's error is far larger than its sample shows. See
/// Vehtari, Simpson, Gelman, Yao and Gabry, *Pareto Smoothed Importance Sampling*.
const HEAVY: f64 = 0.7;

/// So many numbers stay in the first-level cache between two passes.
const CACHED: usize = 1024;

/// A mean over random paths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The mean.
    pub value: f64,
    /// Its standard error: infinite for one path, or where the mean rests on rare ones.
    pub standard_error: f64,
}

impl Estimate {
    pub(crate) fn of(samples: &[f64]) -> Self {
        // Squares of huge samples would overflow. A power of two changes no digit.
        let unit = if samples.iter().any(|x| x.abs() > 1e140) { 2f64.powi(600) } else { 1.0 };
        let scaled: Vec<f64> = samples.iter().map(|x| x / unit).collect();
        let tally = Tally::of_all(&scaled, scaled.len());
        Self { value: unit * tally.mean(0), standard_error: unit * tally.standard_error(0) }
    }
}

/// Whether the mean of these values rests on others that are too rare to be among them. NaN is left out.
pub(crate) fn has_heavy_tail(values: &[f64], mean: f64) -> bool {
    let (mut second, mut fourth, mut squares) = (0.0, 0.0, Vec::new());
    for some in values.chunks(CACHED) {
        squares.clear();
        // `max` turns NaN into zero.
        squares.extend(some.iter().map(|value| (value - mean).powi(2).max(0.0)));
        second += simd::dot(&squares, &[1.0; CACHED][..some.len()]);
        fourth += simd::dot(&squares, &squares);
    }
    if second * second > FEW * fourth {
        return false;
    }
    let mut sizes: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
    let count = sizes.len();
    let tail = (count / 5).min(3 * count.isqrt());
    if (tail as f64) < FEW {
        return false;
    }
    let median = *sizes.select_nth_unstable_by(count / 2, f64::total_cmp).1;
    sizes.iter_mut().for_each(|value| *value = (*value - median).abs());
    // Hill's estimate of the shape.
    let (largest, edge, _) = sizes.select_nth_unstable_by(tail, |a, b| b.total_cmp(a));
    largest.iter().map(|size| (size / *edge).ln()).filter(|log| *log > 0.0).sum::<f64>()
        > HEAVY * tail as f64
}

/// The paths that have not blown up: how many, and each entry's mean and sum of squared deviations.
#[derive(Clone)]
pub(crate) struct Tally {
    pub count: usize,
    moments: Vec<(f64, f64)>,
}

impl Tally {
    pub fn empty(dimension: usize) -> Self {
        Self { count: 0, moments: vec![(0.0, 0.0); dimension] }
    }

    /// Of the points of a block that lie within `limit`.
    pub fn of(x: &[f64], count: usize, limit: f64) -> Self {
        let all = Self::of_all(x, count);
        // No entry is further from its mean than the root of the sum of squares.
        if all
            .moments
            .iter()
            .all(|&(mean, squares)| mean.abs() < limit && squares < (limit - mean.abs()).powi(2))
        {
            return all;
        }
        let kept: Vec<usize> = (0..count).filter(|&s| is_within(x, count, s, limit)).collect();
        let compact: Vec<f64> =
            x.chunks(count).flat_map(|row| kept.iter().map(|&s| row[s])).collect();
        if kept.is_empty() {
            Self::empty(x.len() / count)
        } else {
            Self::of_all(&compact, kept.len())
        }
    }

    fn of_all(x: &[f64], count: usize) -> Self {
        let mut moments = Vec::with_capacity(x.len() / count);
        simd::dispatch!(|simd| for row in x.chunks_exact(count) {
            moments.push(mean_and_squares(simd, row));
        });
        Self { count, moments }
    }

    /// Chan, Golub and LeVeque's update, which loses no digits to a large mean.
    pub fn merge(&mut self, other: &Self) {
        let share = other.count as f64 / (self.count + other.count).max(1) as f64;
        for ((mean, squares), (other_mean, other_squares)) in
            self.moments.iter_mut().zip(&other.moments)
        {
            let gap = other_mean - *mean;
            *mean += gap * share;
            *squares += other_squares + gap * gap * share * self.count as f64;
        }
        self.count += other.count;
    }

    pub fn mean(&self, entry: usize) -> f64 {
        self.moments[entry].0
    }

    /// Unbiased, and zero for one path.
    pub fn variance(&self, entry: usize) -> f64 {
        self.moments[entry].1 / self.count.saturating_sub(1).max(1) as f64
    }

    pub fn standard_error(&self, entry: usize) -> f64 {
        if self.count > 1 {
            (self.variance(entry) / self.count as f64).sqrt()
        } else {
            f64::INFINITY
        }
    }
}

/// Whether no entry of point `s` of a block is NaN or beyond `limit`.
pub(crate) fn is_within(x: &[f64], count: usize, s: usize, limit: f64) -> bool {
    x[s..].iter().step_by(count).all(|x| x.abs() <= limit)
}

/// One pass. Measuring from one of the values loses no digits to a large mean, and makes the
/// variance of equal values exactly zero.
#[inline(always)]
pub(crate) fn mean_and_squares<S: Simd>(simd: S, values: &[f64]) -> (f64, f64) {
    let (origin, zero) = (values[0], Lanes::splat(simd, 0.0));
    let (mut sums, mut squares) = (zero, zero);
    let mut chunks = values.chunks_exact(2 * Lanes::<S>::COUNT);
    for chunk in &mut chunks {
        let (a, b) = chunk.split_at(Lanes::<S>::COUNT);
        let (a, b) = (Lanes::load(simd, a) - origin, Lanes::load(simd, b) - origin);
        sums += a + b;
        squares += a.mul_add(a, b * b);
    }
    let (mut sum, mut square) = (sums.sum(), squares.sum());
    for deviation in chunks.remainder().iter().map(|value| value - origin) {
        (sum, square) = (sum + deviation, square + deviation * deviation);
    }
    let shift = sum / values.len() as f64;
    (origin + shift, (square - shift * sum).abs())
}
