//! The values that a fit's settings can take.

use std::sync::Arc;

use core_linalg::kernel::{Family, Features};
use core_linalg::trace::Function;
use faer::Mat;
use serde::{Deserialize, Serialize};

/// How far apart two points can be and still inform each other.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum LengthScale {
    /// As [`Self::Shared`], and then one per input where that is clearly better.
    #[default]
    Auto,
    /// The multiple of each column's spread that has the least leave-one-out error.
    Shared,
    /// One scale, or one per input, in the data's units.
    Fixed(Vec<f64>),
}

/// The ridge `γ`, so that the exact system is `(K + γ I) c = y`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Penalty {
    /// Chosen by leave-one-out.
    #[default]
    Auto,
    /// This value, which is not negative.
    Fixed(f64),
    /// Chosen by leave-one-out among these. Of many, one per decade is tried, and then the
    /// neighbours of the best.
    Among(Vec<f64>),
}

impl Penalty {
    /// The same ridges, for weights that are counted in this unit.
    pub(crate) fn in_unit(&self, unit: f64) -> Self {
        let convert = |ridge: &f64| (ridge / unit).min(f64::MAX);
        match self {
            Self::Auto => Self::Auto,
            Self::Fixed(ridge) => Self::Fixed(convert(ridge)),
            Self::Among(ridges) => Self::Among(ridges.iter().map(convert).collect()),
        }
    }

    /// The least ridge that can be chosen.
    pub(crate) fn least(&self) -> f64 {
        match self {
            Self::Auto => 0.0,
            Self::Fixed(ridge) => *ridge,
            Self::Among(ridges) => ridges.iter().copied().fold(f64::INFINITY, f64::min),
        }
    }
}

/// The points at which a kernel model has its terms.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Centers {
    /// Every row up to 10,000 observations. Beyond, as many as the kernel needs: up to 2,000. If
    /// those fit clearly worse than an exact fit would, it is every row up to 40,000 observations,
    /// and up to 8,000 centres beyond. Finer detail is [`FineDetail`](crate::Error::FineDetail).
    #[default]
    Auto,
    /// Every row: the exact fit.
    All,
    /// This many rows, drawn where those before them explain least.
    Count(usize),
    /// The rows of this matrix.
    Given(#[serde(with = "core_linalg::save::matrix")] Mat<f64>),
}

/// The features of a parametric model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FeatureMap {
    /// The monomials of the standardised inputs.
    Polynomial {
        /// Their highest total degree.
        degree: u32,
    },
    /// Random Fourier features.
    Fourier {
        /// The kernel that they approximate: Gaussian, Matérn or Laplacian.
        kernel: Family,
        /// Its length scale.
        length_scale: LengthScale,
        /// The number of features.
        count: usize,
    },
    /// The outputs of a traced function of the inputs. They can be differentiated and saved.
    Traced(Function),
    /// The user's own code. A model that holds it cannot be saved.
    #[serde(skip)]
    Custom(Arc<dyn Features>),
}
