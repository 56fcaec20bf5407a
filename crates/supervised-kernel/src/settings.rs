//! The two fits, as their settings.

use core_linalg::kernel::{Data, Family};
use faer::MatRef;

use crate::learner::{Learner, Sink, Space};
use crate::{Centers, Classifier, Error, FeatureMap, LengthScale, Model, Penalty, Stream};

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
