//! Observations, and the statistics of their columns.

use std::ops::Range;

use faer::MatRef;
use serde::{Deserialize, Serialize};

use crate::check::{self, InputError};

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
        let level = |column| if intercept { mean(self.y, column, self.weights) } else { 0.0 };
        (0..self.y.ncols()).map(level).collect()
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

/// The weighted mean of a column. It is summed about an entry, so a constant comes back exactly.
fn mean(x: MatRef<f64>, column: usize, weights: Option<&[f64]>) -> f64 {
    let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
    let Some(first) = (0..x.nrows()).find(|&row| weight(row) > 0.0) else { return 0.0 };
    let (base, total) = (x[(first, column)], (0..x.nrows()).map(weight).sum::<f64>());
    base + (0..x.nrows()).map(|i| weight(i) / total * (x[(i, column)] - base)).sum::<f64>()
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
        let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
        let rows = || (0..x.nrows()).filter(|&row| weight(row) > 0.0);
        let total: f64 = rows().map(weight).sum();
        let means: Vec<f64> = (0..x.ncols()).map(|a| mean(x, a, weights)).collect();
        let sizes = |(a, &mean): (usize, &f64)| {
            let reach = rows().map(|i| (x[(i, a)] - mean).abs()).fold(0.0, f64::max);
            if reach <= 4.0 * f64::EPSILON * mean.abs() {
                return (f64::INFINITY, f64::INFINITY);
            }
            let square = |i| weight(i) / total * ((x[(i, a)] - mean) / reach).powi(2);
            (reach * rows().map(square).sum::<f64>().sqrt(), reach)
        };
        let (spreads, reaches) = means.iter().enumerate().map(sizes).unzip();
        Ok(Self { means, spreads, reaches })
    }
}
