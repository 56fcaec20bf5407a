//! Where paths begin.

use core_linalg::check::{self, InputError};
use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

/// One point, or several as the rows of a matrix. Path `i` starts at row `i` modulo their number.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start(#[serde(with = "core_linalg::save::matrix")] pub(crate) Mat<f64>);

impl Start {
    /// The fewest paths, from `least` up, that take every point equally often.
    pub(crate) fn balanced(&self, least: usize) -> usize {
        least.checked_next_multiple_of(self.0.nrows()).unwrap_or(usize::MAX)
    }

    pub(crate) fn dimension(&self) -> usize {
        self.0.ncols()
    }

    pub(crate) fn check(&self, dimension: usize) -> Result<(), InputError> {
        check::not_empty("x0", self.0.nrows() * self.dimension())?;
        check::length("x0", self.dimension(), dimension)?;
        match self.0.nrows() {
            1 => check::finite_slice("x0", &self.point(0)),
            _ => check::finite("x0", self.0.as_ref()),
        }
    }

    pub(crate) fn point(&self, row: usize) -> Vec<f64> {
        self.0.row(row).iter().copied().collect()
    }

    /// At most so many of the points, evenly spaced among them.
    pub(crate) fn thinned(&self, most: usize) -> Self {
        let (rows, taken) = (self.0.nrows(), self.0.nrows().min(most));
        Self(Mat::from_fn(taken, self.dimension(), |i, j| self.0[(i * rows / taken, j)]))
    }

    pub(crate) fn mean(&self) -> Vec<f64> {
        self.0.col_iter().map(|column| column.sum() / column.nrows() as f64).collect()
    }

    /// The points less their mean, scaled so that DᵀD is their covariance.
    pub(crate) fn deviations(&self) -> Mat<f64> {
        let (mean, (rows, columns)) = (self.mean(), self.0.shape());
        Mat::from_fn(rows, columns, |i, j| (self.0[(i, j)] - mean[j]) / (rows as f64).sqrt())
    }
}

impl From<MatRef<'_, f64>> for Start {
    fn from(points: MatRef<f64>) -> Self {
        Self(points.to_owned())
    }
}

impl From<&Mat<f64>> for Start {
    fn from(points: &Mat<f64>) -> Self {
        Self(points.clone())
    }
}

impl From<&Vec<f64>> for Start {
    fn from(point: &Vec<f64>) -> Self {
        point[..].into()
    }
}

impl<const N: usize> From<&[f64; N]> for Start {
    fn from(point: &[f64; N]) -> Self {
        point[..].into()
    }
}

impl From<&[f64]> for Start {
    fn from(point: &[f64]) -> Self {
        MatRef::from_row_major_slice(point, 1, point.len()).into()
    }
}

impl From<Vec<f64>> for Start {
    fn from(point: Vec<f64>) -> Self {
        point[..].into()
    }
}

impl<const N: usize> From<[f64; N]> for Start {
    fn from(point: [f64; N]) -> Self {
        point[..].into()
    }
}
