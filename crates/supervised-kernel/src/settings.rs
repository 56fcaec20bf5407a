//! The two fits, as their settings.

use std::sync::Arc;

use core_linalg::kernel::{Data, Family, Features};
use core_linalg::trace::Function;
use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::learner::{Learner, Space};
use crate::{Classifier, Error, Model, Stream};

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
    /// and up to 8,000 centres beyond. Finer detail is [`Error::FineDetail`].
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

/// Ridge regression in a kernel's space of functions (equation 3.4).
#[derive(Clone, Debug)]
pub struct KernelRidge {
    /// By default the best of the Gaussian, Matérn 3/2 and Laplacian kernels, or the Gaussian if
    /// the length scale is not [`LengthScale::Auto`]. Families can be added and multiplied.
    pub kernel: Family,
    /// Chosen from the data by default.
    pub length_scale: LengthScale,
    /// Chosen from the data by default.
    pub ridge: Penalty,
    /// Whether the model has a constant that is not penalised. It does by default.
    pub intercept: bool,
    /// Chosen from the data by default.
    pub centers: Centers,
    /// Multiplies the squared errors of gradients, if the data have them. By default each input's
    /// derivatives are scaled to the size of the values.
    pub gradient_weight: Option<f64>,
    /// Decides the subsample and the centres of large data.
    pub seed: u64,
}

impl Default for KernelRidge {
    fn default() -> Self {
        Self {
            kernel: Family::Auto,
            length_scale: LengthScale::Auto,
            ridge: Penalty::Auto,
            intercept: true,
            centers: Centers::Auto,
            gradient_weight: None,
            seed: 0,
        }
    }
}

/// Ridge regression on features (equation 3.1, for a model that is linear in its parameters).
#[derive(Clone, Debug)]
pub struct FeatureRidge {
    /// Quadratic by default.
    pub features: FeatureMap,
    /// Chosen from the data by default.
    pub ridge: Penalty,
    /// Whether the model has a constant that is not penalised. It does by default.
    pub intercept: bool,
    /// As in [`KernelRidge`].
    pub gradient_weight: Option<f64>,
    /// Decides random features, and the subsample of large data.
    pub seed: u64,
}

impl Default for FeatureRidge {
    fn default() -> Self {
        let features = FeatureMap::Polynomial { degree: 2 };
        Self { features, ridge: Penalty::Auto, intercept: true, gradient_weight: None, seed: 0 }
    }
}

impl KernelRidge {
    fn space(&self) -> Space {
        let (length_scale, centers) = (self.length_scale.clone(), self.centers.clone());
        Space::Kernel { family: self.kernel.clone(), length_scale, centers }
    }
}

impl FeatureRidge {
    fn space(&self) -> Space {
        Space::Features(self.features.clone())
    }
}

/// Takes one chunk of rows.
pub type Sink<'a> = dyn FnMut(&Data) -> Result<(), Error> + 'a;

macro_rules! ways_to_fit {
    ($($settings:ty),*) => {$(
        impl $settings {
            /// Fits rows that are all in memory.
            pub fn fit(&self, data: &Data) -> Result<Model, Error> {
                self.learner().fit(data)
            }

            /// Fits rows that `read` hands to its argument a chunk at a time, in any order.
            ///
            /// `read` is called twice: to sample the rows, and unless they are few, to sum them.
            /// The model is that of [`Self::fit`] on all the rows, to rounding.
            pub fn fit_chunks<E: From<Error>>(
                &self,
                read: impl FnMut(&mut Sink) -> Result<(), E>,
            ) -> Result<Model, E> {
                self.learner().fit_chunks(read)
            }

            /// A fit to rows that can be read only once, or that are yet to come.
            pub fn stream(&self) -> Stream {
                Stream::new(self.learner())
            }

            /// A stream that begins with the rows of `model`: an exact fit, or any other to at most
            /// 2,000 distinct rows.
            pub fn resume(&self, model: &Model) -> Result<Stream, Error> {
                Stream::holding(self.learner(), model.all_rows().ok_or(Error::RowsNotKept)?)
            }

            /// Fits a classifier. Classes are numbered from zero.
            pub fn classify(
                &self,
                x: MatRef<f64>,
                labels: &[usize],
                weights: Option<&[f64]>,
            ) -> Result<Classifier, Error> {
                Classifier::fit(&self.learner(), x, labels, weights)
            }

            fn learner(&self) -> Learner {
                let Self { intercept, gradient_weight, seed, .. } = *self;
                let (space, ridge) = (self.space(), self.ridge.clone());
                Learner { space, ridge, intercept, gradient_weight, seed }
            }
        }
    )*};
}
ways_to_fit!(KernelRidge, FeatureRidge);
