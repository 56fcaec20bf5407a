//! An objective is saved as the arguments of its constructor, which checks them again on loading.

use core_linalg::save::matrix;
use core_linalg::trace::Function;
use faer::Mat;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::Objective;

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

impl Serialize for Objective {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let refusal = || ser::Error::custom("a custom objective is code, and cannot be saved");
        (self.loss.source().ok_or_else(refusal)?, self.batch_size).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Objective {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (source, batch_size) = Deserialize::deserialize(deserializer)?;
        let objective = match source {
            Source::Gaussian { loss } => Self::gaussian(&loss),
            Source::Rows { loss, data } => Self::over_rows(&loss, data.as_ref()),
            Source::LeastSquares { features, targets, ridge } => {
                Self::least_squares(features.as_ref(), &targets, ridge)
            }
            Source::Quadratic { hessian, minimizer, covariance } => {
                Self::quadratic(hessian.as_ref(), &minimizer, covariance.as_ref())
            }
            Source::Logistic { features, labels, ridge } => {
                Self::logistic(features.as_ref(), &labels, ridge)
            }
        };
        objective.and_then(|each| each.with_batch_size(batch_size)).map_err(de::Error::custom)
    }
}
