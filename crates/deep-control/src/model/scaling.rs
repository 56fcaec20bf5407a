//! The units of inputs and outputs.

use core_linalg::check::{self, InputError};
use core_linalg::kernel::widen_indicators;
use core_linalg::parallel;
use core_linalg::simd::{axpy, dispatch};
use faer::MatRef;

use crate::{Activation, Architecture, Stage};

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

    /// The weighted means and standard deviations of the columns of `rows`.
    pub(crate) fn standard(
        rows: &[f64],
        width: usize,
        weights: Option<&[f64]>,
    ) -> Result<Self, InputError> {
        // Deviations are taken from the row of largest weight, so that a large mean costs no digits.
        let (total, heaviest) = weights.map_or(((rows.len() / width) as f64, 0), |weights| {
            let heaviest =
                (0..weights.len()).rev().max_by(|&a, &b| weights[a].total_cmp(&weights[b]));
            (weights.iter().sum(), heaviest.unwrap_or(0))
        });
        let (origin, mut units) = (&rows[heaviest * width..][..width], vec![1.0; width]);
        let mut sums = Sums::over(rows, weights, origin, &units);
        if sums.reach.iter().any(|reach| *reach > 0.0 && !(1e-100..1e100).contains(reach)) {
            // Their squares may have overflowed or vanished.
            units = sums.reach.iter().map(|reach| reach.max(1e-290).recip()).collect();
            sums = Sums::over(rows, weights, origin, &units);
        }
        let (offset, spread) = (0..width)
            .map(|j| {
                let shift = sums.deviations[j] / total;
                let spread = (sums.squares[j] / total - shift * shift).max(0.0).sqrt() / units[j];
                let mean = origin[j] + shift / units[j];
                // A column that is constant up to rounding is measured by its size.
                let spread =
                    if spread > 4.0 * f64::EPSILON * mean.abs() { spread } else { mean.abs() };
                (mean, if spread < 1e-290 { 1.0 } else { spread })
            })
            .unzip();
        Self::new(offset, spread)
    }

    /// As [`Self::standard`], but a rare indicator is not magnified.
    pub(crate) fn of_inputs(
        rows: &[f64],
        width: usize,
        weights: Option<&[f64]>,
    ) -> Result<Self, InputError> {
        let Self { offset, mut spread, .. } = Self::standard(rows, width, weights)?;
        let x = MatRef::from_row_major_slice(rows, rows.len() / width, width);
        widen_indicators(x, weights, &mut spread);
        Self::new(offset, spread)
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

/// Each column's largest deviation, and the weighted sums of the deviations and of their squares.
struct Sums {
    reach: Vec<f64>,
    deviations: Vec<f64>,
    squares: Vec<f64>,
}

impl Sums {
    /// A deviation is `(row - origin) * units`.
    fn over(rows: &[f64], weights: Option<&[f64]>, origin: &[f64], units: &[f64]) -> Self {
        let width = origin.len();
        let (zeros, count) = (|| vec![0.0; width], (rows.len() / width).div_ceil(16).max(256));
        let parts = parallel::map(
            rows.chunks(count * width).enumerate(),
            0.3 * rows.len() as f64,
            |(index, rows)| {
                let mut sums = Self { reach: zeros(), deviations: zeros(), squares: zeros() };
                let weights = weights.map(|weights| &weights[index * count..]);
                dispatch!(|_simd| sums.add(rows, weights, origin, units));
                sums
            },
        );
        let merged = parts.into_iter().reduce(|mut all, part| {
            all.reach.iter_mut().zip(part.reach).for_each(|(all, part)| *all = all.max(part));
            axpy(&mut all.deviations, 1.0, &part.deviations);
            axpy(&mut all.squares, 1.0, &part.squares);
            all
        });
        merged.expect("a problem has a sample")
    }

    #[inline(always)]
    fn add(&mut self, rows: &[f64], weights: Option<&[f64]>, origin: &[f64], units: &[f64]) {
        for (i, row) in rows.chunks_exact(origin.len()).enumerate() {
            let weight = weights.map_or(1.0, |weights| weights[i]);
            let sums = self.reach.iter_mut().zip(&mut self.deviations).zip(&mut self.squares);
            for (((reach, sum), square), ((value, origin), unit)) in
                sums.zip(row.iter().zip(origin).zip(units))
            {
                let deviation = (value - origin) * unit;
                *reach = reach.max(deviation.abs());
                *sum += weight * deviation;
                *square += weight * deviation * deviation;
            }
        }
    }
}

impl Architecture {
    /// Whether the first stage can take inputs in any units, and the last can give outputs in any.
    pub(crate) fn absorbs_units(&self) -> [bool; 2] {
        let (first, last) = (self.stages().first(), self.stages().last());
        let linear = matches!(last, Some(Stage::Dense { activation: Activation::Identity, .. }));
        [matches!(first, Some(Stage::Dense { .. })), linear]
    }
}
