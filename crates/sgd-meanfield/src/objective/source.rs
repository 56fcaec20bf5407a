//! An objective is saved as the arguments of its constructor, which checks them again on loading.

use core_linalg::save::matrix;
use core_linalg::trace::Function;
use faer::Mat;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Source {
    Gaussian {
        loss: Function,
    },
    Rows {
        loss: Function,
        #[serde(with = "matrix")]
        data: Mat<f64>,
    },
    LeastSquares {
        #[serde(with = "matrix")]
        features: Mat<f64>,
        targets: Vec<f64>,
        ridge: f64,
    },
    Logistic {
        #[serde(with = "matrix")]
        features: Mat<f64>,
        labels: Vec<f64>,
        ridge: f64,
    },
    Quadratic {
        #[serde(with = "matrix")]
        hessian: Mat<f64>,
        minimizer: Vec<f64>,
        #[serde(with = "matrix")]
        covariance: Mat<f64>,
    },
}
