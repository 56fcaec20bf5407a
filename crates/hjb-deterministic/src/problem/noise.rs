//! Constant noise.

use core_linalg::check::{self, InputError};
use faer::Mat;

/// The constant matrix σ of `dx = g dt + σ dw`.
#[derive(Clone, Debug)]
pub enum Noise {
    /// Independent noise of one strength on every state.
    Scalar(f64),
    /// Independent noise, with a strength for each state.
    Diagonal(Vec<f64>),
    /// A row for each state, and a column for each Brownian motion.
    Matrix(Mat<f64>),
}

impl Noise {
    pub(super) fn matrix(&self, states: usize) -> Result<Option<Mat<f64>>, InputError> {
        let strengths = match self {
            Self::Scalar(strength) => &vec![*strength; states],
            Self::Diagonal(strengths) => strengths,
            Self::Matrix(matrix) => {
                check::matrix("noise", matrix.as_ref(), states, matrix.ncols())?;
                return Ok((matrix.norm_max() > 0.0).then(|| matrix.clone()));
            }
        };
        check::length("noise", strengths.len(), states)?;
        strengths.iter().try_for_each(|&strength| check::non_negative("noise", strength))?;
        let diagonal =
            || Mat::from_fn(states, states, |i, j| if i == j { strengths[i] } else { 0.0 });
        Ok(strengths.iter().any(|&strength| strength > 0.0).then(diagonal))
    }
}
