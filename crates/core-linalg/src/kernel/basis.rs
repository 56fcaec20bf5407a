//! The space of functions in which a fit is sought.

use std::ops::Deref;
use std::sync::Arc;

use faer::{Mat, MatRef};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::centers::Centers;
use super::{Features, Fourier, Kernel, Polynomial, Traced};
use crate::check::{self, Fault, InputError};

/// The space of functions in which a fit is sought, and the norm that the ridge penalises.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Basis {
    /// All of a kernel's space: the exact fit, which has a centre at each sample.
    Kernel(Kernel),
    /// The part of a kernel's space that some centres span, with the kernel's norm.
    Nystrom {
        /// The kernel.
        kernel: Kernel,
        /// A centre in each row.
        #[serde(with = "crate::save::matrix")]
        centers: Mat<f64>,
    },
    /// Monomials, with the sum of squared coefficients as the norm.
    Polynomial(Polynomial),
    /// Random Fourier features, with that norm too.
    Fourier(Fourier),
    /// The outputs of a traced function, with that norm too.
    Traced(Traced),
    /// The user's own features, with that norm too. A model that holds them cannot be saved.
    #[serde(skip)]
    Custom(Arc<dyn Features>),
}

impl From<Kernel> for Basis {
    fn from(kernel: Kernel) -> Self {
        Self::Kernel(kernel)
    }
}

impl From<Polynomial> for Basis {
    fn from(features: Polynomial) -> Self {
        Self::Polynomial(features)
    }
}

impl From<Fourier> for Basis {
    fn from(features: Fourier) -> Self {
        Self::Fourier(features)
    }
}

/// A finite basis, checked and ready to evaluate. It dereferences to its functions.
#[derive(Clone, Debug)]
pub(super) struct Terms {
    pub basis: Arc<Basis>,
    /// The functions again, if they are a kernel's.
    pub centers: Option<Arc<Centers>>,
    functions: Arc<dyn Features>,
}

impl Terms {
    /// With `slopes`, each centre of a kernel also has a term for each input.
    pub fn new(basis: Basis, slopes: bool) -> Result<Self, InputError> {
        let mut prepared = None;
        let functions: Arc<dyn Features> = match &basis {
            Basis::Kernel(_) => return Err(Fault::Empty.of("the kernel's list of centres")),
            Basis::Nystrom { kernel, centers } => {
                prepared.insert(Arc::new(Centers::new(kernel, centers.as_ref(), slopes)?)).clone()
            }
            Basis::Polynomial(features) => features.check().map(|()| Arc::new(features.clone()))?,
            Basis::Fourier(features) => features.check().map(|()| Arc::new(features.clone()))?,
            Basis::Traced(features) => Arc::new(features.clone()),
            Basis::Custom(features) => features.clone(),
        };
        check::at_least("the number of inputs", functions.inputs(), 1)?;
        check::at_least("the number of features", functions.count(), 1)?;
        Ok(Self { basis: Arc::new(basis), centers: prepared, functions })
    }

    /// Requires finite rows with one column per input.
    pub fn check_inputs(&self, x: MatRef<f64>) -> Result<(), InputError> {
        check::matrix("x", x, x.nrows(), self.inputs())
    }

    /// The kernel between the rows of `x`, or zeros for features.
    pub fn prior(&self, x: MatRef<f64>) -> Result<Mat<f64>, InputError> {
        self.check_inputs(x)?;
        let rows = x.nrows();
        check::memory("the covariance", 16.0 * rows as f64 * (rows + self.count()) as f64)?;
        match &*self.basis {
            Basis::Nystrom { kernel, .. } => kernel.matrix(x, x),
            _ => Ok(Mat::zeros(rows, rows)),
        }
    }

    /// The values as a matrix with a column for each row of `x`, held in `buffer`.
    pub fn columns<'a>(&self, x: MatRef<f64>, buffer: &'a mut [f64]) -> faer::MatMut<'a, f64> {
        let buffer = &mut buffer[..x.nrows() * self.count()];
        self.values(x, buffer);
        faer::MatMut::from_column_major_slice_mut(buffer, self.count(), x.nrows())
    }
}

impl Deref for Terms {
    type Target = dyn Features;

    fn deref(&self) -> &Self::Target {
        &*self.functions
    }
}

impl Serialize for Terms {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let slopes = self.centers.as_ref().is_some_and(|centers| centers.slopes);
        (&*self.basis, slopes).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Terms {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (basis, slopes) = Deserialize::deserialize(deserializer)?;
        Self::new(basis, slopes).map_err(de::Error::custom)
    }
}
