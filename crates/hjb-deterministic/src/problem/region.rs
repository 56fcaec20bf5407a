//! The states from which a law must work.

use core_linalg::check::{self, InputError};
use core_linalg::random::Stream;
use faer::{Mat, MatRef};

/// The initial states that matter: a box, or typical samples. Paths may leave it.
#[derive(Clone, Debug)]
pub struct Region {
    low: Vec<f64>,
    high: Vec<f64>,
    points: Option<Mat<f64>>,
}

impl Region {
    /// The box from `low` to `high`.
    pub fn between(low: &[f64], high: &[f64]) -> Result<Self, InputError> {
        check::not_empty("low", low.len())?;
        check::length("high", high.len(), low.len())?;
        check::finite_slice("low", low)?;
        check::finite_slice("high", high)?;
        for (i, (&low, &high)) in low.iter().zip(high).enumerate() {
            let holds = high > low && (high - low).is_finite();
            check::range(&format!("high[{i}]"), high, holds, &format!("above low[{i}] = {low}"))?;
        }
        Ok(Self { low: low.into(), high: high.into(), points: None })
    }

    /// Typical initial states, one in each row.
    pub fn samples(rows: MatRef<f64>) -> Result<Self, InputError> {
        check::not_empty("region", rows.nrows().min(rows.ncols()))?;
        check::memory("region", 8.0 * rows.nrows() as f64 * rows.ncols() as f64)?;
        check::finite("region", rows)?;
        let region = Self::around(rows.to_owned(), None);
        check::finite_slice("the width of region", &region.scales())?;
        Ok(region)
    }

    /// Finite samples, in a box that also holds that of `inner`.
    pub(crate) fn around(rows: Mat<f64>, inner: Option<&Self>) -> Self {
        let extreme = |pick: fn(f64, f64) -> f64, known: Option<&[f64]>| {
            let first = |i: usize| known.map_or(rows[(0, i)], |known| known[i]);
            (0..rows.ncols()).map(|i| rows.col(i).iter().copied().fold(first(i), pick)).collect()
        };
        let (low, high) =
            (extreme(f64::min, inner.map(Self::low)), extreme(f64::max, inner.map(Self::high)));
        Self { low, high, points: Some(rows) }
    }

    /// The number of states.
    pub fn states(&self) -> usize {
        self.low.len()
    }

    /// The low corner of the smallest box that holds the region.
    pub fn low(&self) -> &[f64] {
        &self.low
    }

    /// The high corner of that box.
    pub fn high(&self) -> &[f64] {
        &self.high
    }

    /// The centre of that box.
    pub fn center(&self) -> Vec<f64> {
        self.low.iter().zip(&self.high).map(|(low, high)| 0.5 * low + 0.5 * high).collect()
    }

    /// The typical size of each state: half the box's side or, where samples do not vary, their
    /// magnitude, or one.
    pub fn scales(&self) -> Vec<f64> {
        let scale = |(low, high): (&f64, &f64)| {
            [0.5 * (high - low), high.abs()].into_iter().find(|&size| size > 0.0).unwrap_or(1.0)
        };
        self.low.iter().zip(&self.high).map(scale).collect()
    }

    /// The samples, if the region was given by them.
    pub fn points(&self) -> Option<MatRef<'_, f64>> {
        self.points.as_ref().map(Mat::as_ref)
    }

    /// The corners of the box, or `most` random ones if it has more.
    pub(crate) fn corners(&self, most: usize) -> Vec<Vec<f64>> {
        let all = 2usize.saturating_pow(self.states() as u32);
        let mut stream = Stream::new(0, 0);
        let mut side = |corner: usize, i: usize| {
            let bit = if all <= most { corner >> i & 1 } else { stream.below(2) };
            [self.low[i], self.high[i]][bit]
        };
        (0..all.min(most)).map(|c| (0..self.states()).map(|i| side(c, i)).collect()).collect()
    }

    /// A [batch](crate#batches) of `count` states: uniform in a box, or drawn from the samples.
    pub fn sample(&self, count: usize, seed: u64) -> Vec<f64> {
        let mut stream = Stream::new(seed, 0);
        let mut batch = vec![0.0; count * self.states()];
        for s in 0..count {
            let row = self.points.as_ref().map(|points| points.row(stream.below(points.nrows())));
            for (i, (&low, &high)) in self.low.iter().zip(&self.high).enumerate() {
                batch[i * count + s] = row.map_or_else(|| stream.between(low, high), |row| row[i]);
            }
        }
        batch
    }
}
