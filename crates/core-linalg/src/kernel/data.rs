//! Observations, and the statistics of their columns.

use std::ops::Range;

use faer::MatRef;
use serde::{Deserialize, Serialize};

use crate::check::{self, InputError};
use crate::dense::contiguous;

/// Samples, one in each row. The matrices may have any strides.
#[derive(Clone, Copy, Debug)]
pub struct Data<'a> {
    /// A column per input.
    pub x: MatRef<'a, f64>,
    /// A column per output.
    pub y: MatRef<'a, f64>,
    /// The derivative of output `o` in input `a` is in column `o · inputs + a`.
    pub gradients: Option<MatRef<'a, f64>>,
    /// A weight of two counts as the row given twice.
    pub weights: Option<&'a [f64]>,
}

impl<'a> Data<'a> {
    /// Values `y` observed at `x`.
    pub fn new(x: MatRef<'a, f64>, y: MatRef<'a, f64>) -> Self {
        Self { x, y, gradients: None, weights: None }
    }

    /// The same samples, with their gradients too.
    pub fn with_gradients(self, gradients: MatRef<'a, f64>) -> Self {
        Self { gradients: Some(gradients), ..self }
    }

    /// The same samples, weighted.
    pub fn with_weights(self, weights: &'a [f64]) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// Requires shapes that agree, finite entries, and weights that are not negative.
    pub fn check(&self) -> Result<(), InputError> {
        let ((rows, inputs), outputs) = (self.x.shape(), self.y.ncols());
        check::at_least("the number of inputs", inputs, 1)?;
        check::at_least("the number of outputs", outputs, 1)?;
        check::finite("x", self.x)?;
        check::matrix("y", self.y, rows, outputs)?;
        if let Some(gradients) = self.gradients {
            check::matrix("gradients", gradients, rows, outputs * inputs)?;
        }
        check_weights(self.weights, rows)
    }

    /// Some of the rows. Panics if the range goes past them.
    pub fn rows(&self, range: Range<usize>) -> Self {
        let part = |matrix: MatRef<'a, f64>| matrix.subrows(range.start, range.len());
        let weights = self.weights.map(|weights| &weights[range.clone()]);
        Self { x: part(self.x), y: part(self.y), gradients: self.gradients.map(part), weights }
    }

    /// The weight of a row.
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// The sum of the weights.
    pub fn total_weight(&self) -> f64 {
        self.weights.map_or(self.x.nrows() as f64, |weights| weights.iter().sum())
    }

    /// An output's value (`kind` zero) or its derivative in input `kind − 1`; zero if not given.
    pub(super) fn target(&self, row: usize, output: usize, kind: usize) -> f64 {
        let Some(input) = kind.checked_sub(1) else { return self.y[(row, output)] };
        self.gradients.map_or(0.0, |gradients| gradients[(row, output * self.x.ncols() + input)])
    }

    /// Each output's mean if there is an intercept, which would absorb it, and otherwise zero.
    pub(super) fn levels(&self, intercept: bool) -> Vec<f64> {
        if intercept { means(self.y, self.weights) } else { vec![0.0; self.y.ncols()] }
    }
}

pub(super) fn check_weights(weights: Option<&[f64]>, rows: usize) -> Result<(), InputError> {
    let Some(weights) = weights else { return Ok(()) };
    check::length("weights", weights.len(), rows)?;
    let bad = weights.iter().position(|&weight| !(weight >= 0.0 && weight.is_finite()));
    bad.map_or(Ok(()), |row| check::non_negative(&format!("weights[{row}]"), weights[row]))
}

/// What a fit is told about the function, and how much each part counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Observed {
    /// Values alone.
    #[default]
    Values,
    /// Values and gradients.
    Both {
        /// Multiplies the squared errors of the gradients.
        gradient_weight: f64,
    },
    /// Values and gradients, where inputs have different units.
    PerInput {
        /// Multiplies the squared errors of the derivatives in each input.
        gradient_weights: Vec<f64>,
    },
}

impl Observed {
    /// The roots of the weights of a sample's value and, if they are observed, its derivatives.
    pub(super) fn roots(&self, inputs: usize) -> Result<Vec<f64>, InputError> {
        let gradient = match self {
            Self::Values => return Ok(vec![1.0]),
            Self::Both { gradient_weight } => vec![*gradient_weight; inputs],
            Self::PerInput { gradient_weights } => gradient_weights.clone(),
        };
        check::length("gradient_weight", gradient.len(), inputs)?;
        gradient.iter().try_for_each(|&weight| check::non_negative("gradient_weight", weight))?;
        Ok([1.0].into_iter().chain(gradient).map(f64::sqrt).collect())
    }
}

/// Calls `visit` on each row that has weight, with its share of the total.
#[inline(always)]
fn for_each_row(x: MatRef<f64>, weights: Option<&[f64]>, mut visit: impl FnMut(&[f64], f64)) {
    let total = weights.map_or(x.nrows() as f64, |weights| weights.iter().sum());
    let mut spare = Vec::new();
    for (i, row) in x.transpose().col_iter().enumerate() {
        let weight = weights.map_or(1.0, |weights| weights[i]);
        if weight > 0.0 {
            visit(contiguous(row, &mut spare), weight / total);
        }
    }
}

/// The weighted mean of each column. Summing differences from the first row makes it exact for a
/// constant column.
fn means(x: MatRef<f64>, weights: Option<&[f64]>) -> Vec<f64> {
    let (mut bases, mut sums) = (Vec::new(), vec![0.0; x.ncols()]);
    for_each_row(x, weights, |row, share| {
        if bases.is_empty() {
            bases = row.to_vec();
        }
        sums.iter_mut()
            .zip(row)
            .zip(&bases)
            .for_each(|((sum, x), base)| *sum += share * (x - base));
    });
    sums.iter_mut().zip(bases).for_each(|(sum, base)| *sum += base);
    sums
}

/// The standard deviation of an indicator that is set in a fifth of the rows, as a share of its step.
const COMMON_INDICATOR: f64 = 0.4;

/// Raises the `spreads` of the columns that are rare indicators to that of a common one.
///
/// Divided by its own standard deviation, a rare indicator would be huge, and a penalty would then
/// shrink least the effects that the fewest rows support.
pub fn widen_indicators(x: MatRef<f64>, weights: Option<&[f64]>, spreads: &mut [f64]) {
    // The columns that have had at most two values so far, with those values.
    let mut indicators: Option<Vec<(usize, [f64; 2])>> = None;
    for_each_row(x, weights, |row, _| {
        let start = || row.iter().map(|&value| [value; 2]).enumerate().collect();
        indicators.get_or_insert_with(start).retain_mut(|(j, values)| {
            if values[0] == values[1] {
                values[1] = row[*j];
            }
            values.contains(&row[*j])
        });
    });
    for (j, [a, b]) in indicators.unwrap_or_default() {
        spreads[j] = spreads[j].max((COMMON_INDICATOR * a - COMMON_INDICATOR * b).abs());
    }
}

/// The location and size of each column.
///
/// A constant column has an infinite size, so that dividing by it takes the column out of a model.
#[derive(Clone, Debug, PartialEq)]
pub struct Columns {
    /// The weighted means.
    pub means: Vec<f64>,
    /// The weighted standard deviations.
    pub spreads: Vec<f64>,
    /// The greatest distances from the mean.
    pub reaches: Vec<f64>,
}

impl Columns {
    /// The statistics of the columns of `x`.
    pub fn of(x: MatRef<f64>, weights: Option<&[f64]>) -> Result<Self, InputError> {
        check::not_empty("x", x.nrows().min(x.ncols()))?;
        check::finite("x", x)?;
        check_weights(weights, x.nrows())?;
        let means = means(x, weights);
        let (mut reaches, mut spreads) = (vec![0.0f64; x.ncols()], vec![0.0f64; x.ncols()]);
        for_each_row(x, weights, |row, _| {
            for ((reach, x), mean) in reaches.iter_mut().zip(row).zip(&means) {
                *reach = if (x - mean).abs() > *reach { (x - mean).abs() } else { *reach };
            }
        });
        let units: Vec<f64> = reaches.iter().map(|reach| reach.max(1e-307).recip()).collect();
        for_each_row(x, weights, |row, share| {
            for (((sum, x), mean), unit) in spreads.iter_mut().zip(row).zip(&means).zip(&units) {
                *sum += share * ((x - mean) * unit).powi(2);
            }
        });
        for (a, (spread, reach)) in spreads.iter_mut().zip(&mut reaches).enumerate() {
            *spread = spread.sqrt() / units[a];
            if *reach <= 4.0 * f64::EPSILON * means[a].abs() {
                (*spread, *reach) = (f64::INFINITY, f64::INFINITY);
            }
        }
        Ok(Self { means, spreads, reaches })
    }
}
