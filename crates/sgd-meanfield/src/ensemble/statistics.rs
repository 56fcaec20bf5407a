//! Means and variances that are gathered block by block.

use core_linalg::simd;

/// A mean over random paths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The mean.
    pub value: f64,
    /// Its standard error: infinite for one path.
    pub standard_error: f64,
}

impl Estimate {
    pub(crate) fn of(samples: &[f64]) -> Self {
        let tally = Tally::of_all(samples, samples.len());
        Self { value: tally.moments[0].0, standard_error: tally.standard_error(0) }
    }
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
        if simd::dispatch!(|_simd| x.iter().fold(true, |all, x| all & (x.abs() <= limit))) {
            return Self::of_all(x, count);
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
        simd::dispatch!(|_simd| for row in x.chunks_exact(count) {
            // Measuring from one of the points makes the variance of equal points exactly zero.
            let mean = row[0] + sum(row, row[0], false) / count as f64;
            moments.push((mean, sum(row, mean, true)));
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

/// The sum of the deviations from `centre`, or of their squares, in an order that vectorises.
#[inline(always)]
fn sum(values: &[f64], centre: f64, squared: bool) -> f64 {
    let term = |x: f64| if squared { (x - centre) * (x - centre) } else { x - centre };
    let (whole, rest) = values.as_chunks::<16>();
    let mut sums = [0.0; 16];
    for chunk in whole {
        for lane in 0..16 {
            sums[lane] += term(chunk[lane]);
        }
    }
    sums.iter().sum::<f64>() + rest.iter().map(|&x| term(x)).sum::<f64>()
}
