//! The units of inputs and outputs.

use core_linalg::check::{self, InputError};

/// The map between a user's units and the network's: `user = offset + spread * network`.
#[derive(Clone, Debug, PartialEq)]
pub struct Scaling {
    offset: Vec<f64>,
    spread: Vec<f64>,
    inverse: Vec<f64>,
}

impl Scaling {
    pub(crate) fn new(offset: Vec<f64>, spread: Vec<f64>) -> Result<Self, InputError> {
        check::finite_slice("the centre of each column", &offset)?;
        spread.iter().try_for_each(|&spread| check::positive("the spread of a column", spread))?;
        let inverse = spread.iter().map(|spread| spread.recip()).collect();
        Ok(Self { offset, spread, inverse })
    }

    pub(crate) fn identity(width: usize) -> Self {
        Self { offset: vec![0.0; width], spread: vec![1.0; width], inverse: vec![1.0; width] }
    }

    /// The means and standard deviations of the columns of `rows`, whose `weights` have mean one.
    pub(crate) fn standard(
        rows: &[f64],
        width: usize,
        weights: Option<&[f64]>,
    ) -> Result<Self, InputError> {
        let share = width as f64 / rows.len() as f64;
        /// Updates the totals with a row and its share of the mean.
        type Term<'a> = &'a dyn Fn(&mut [f64], &[f64], f64);
        let over_rows = |term: Term| {
            let mut totals = vec![0.0; width];
            for (i, row) in rows.chunks_exact(width).enumerate() {
                term(&mut totals, row, share * weights.map_or(1.0, |weights| weights[i]));
            }
            totals
        };
        // Deviations from the first row, in units of the largest, neither cancel nor overflow.
        let first = &rows[..width];
        let reach = over_rows(&|reach, row, _| {
            for ((reach, value), first) in reach.iter_mut().zip(row).zip(first) {
                *reach = reach.max((value - first).abs());
            }
        });
        let unit: Vec<f64> = reach.iter().map(|reach| reach.max(1e-290).recip()).collect();
        let moment = |centre: &[f64], squared: bool| {
            over_rows(&|sums, row, share| {
                for (((sum, value), centre), unit) in
                    sums.iter_mut().zip(row).zip(centre).zip(&unit)
                {
                    let deviation = (value - centre) * unit;
                    *sum += share * if squared { deviation * deviation } else { deviation };
                }
            })
        };
        let shift = moment(first, false);
        let mean: Vec<f64> = (0..width).map(|j| first[j] + shift[j] / unit[j]).collect();
        let variance = moment(&mean, true);
        let spread = (0..width).map(|j| {
            let (spread, size) = (variance[j].sqrt() / unit[j], mean[j].abs());
            // A column that is constant up to rounding is measured by its size.
            let candidates = [if spread > 4.0 * f64::EPSILON * size { spread } else { size }, 1.0];
            candidates[usize::from(candidates[0] < 1e-290)]
        });
        Self::new(mean.clone(), spread.collect())
    }

    /// The value of each column that the network sees as zero.
    pub fn offset(&self) -> &[f64] {
        &self.offset
    }

    /// The change of each column that the network sees as one.
    pub fn spread(&self) -> &[f64] {
        &self.spread
    }

    pub(crate) fn inverse(&self) -> &[f64] {
        &self.inverse
    }
}
