//! The space of functions in which a fit is sought.

use std::ops::Deref;
use std::sync::Arc;

use faer::{Mat, MatRef};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::centers::{Centers, PANEL};
use super::{Features, Fourier, Kernel, Polynomial, RidgeError, Traced};
use crate::check::{self, Fault, InputError};
use crate::parallel::{self, blocks, even_share};
use crate::progress;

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
pub struct Terms {
    pub(super) basis: Arc<Basis>,
    /// The functions again, if they are a kernel's.
    pub(super) centers: Option<Arc<Centers>>,
    functions: Arc<dyn Features>,
}

impl Terms {
    /// With `derivatives`, each centre of a kernel also has a term for its derivative in each input.
    pub(super) fn new(basis: Basis, derivatives: bool) -> Result<Self, InputError> {
        let mut prepared = None;
        let functions: Arc<dyn Features> = match &basis {
            Basis::Kernel(_) => return Err(Fault::Empty.of("the kernel's list of centres")),
            Basis::Nystrom { kernel, centers } => prepared
                .insert(Arc::new(Centers::new(kernel, centers.as_ref(), derivatives)?))
                .clone(),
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

    /// The kernel, if the functions are a kernel's.
    pub fn kernel(&self) -> Option<&Kernel> {
        if let Basis::Nystrom { kernel, .. } = &*self.basis { Some(kernel) } else { None }
    }

    /// `k(x, x)` at each of the checked rows of `x`, or zeros for features.
    pub fn kernel_diagonal(&self, x: MatRef<f64>) -> Vec<f64> {
        match &self.centers {
            Some(centers) => centers.diagonal(&centers.embed(x)),
            None => vec![0.0; x.nrows()],
        }
    }

    /// A variance for each row of `x`. `job` computes those of a block of rows from the rows and
    /// the functions' values there, as `[row][function]`, at about the cost of a triangular solve.
    pub fn variances(
        &self,
        x: MatRef<f64>,
        job: impl Fn(MatRef<f64>, &mut [f64]) -> Vec<f64> + Sync,
    ) -> Result<Vec<f64>, RidgeError> {
        self.check_inputs(x)?;
        let (total, count) = (x.nrows(), self.count());
        let work = total as f64 * (self.cost() + (count as f64).powi(2) / 60.0);
        let parts =
            parallel::try_map(blocks(total, even_share(total, 8 * PANEL, PANEL)), work, |rows| {
                progress::report("finding variances", rows.start, Some(total))?;
                let (mut values, x) = (vec![0.0; rows.len() * count], x.get(rows, ..));
                self.values(x, &mut values);
                Ok::<_, RidgeError>(job(x, &mut values))
            })?;
        let all = parts.concat();
        let is_finite = all.iter().all(|variance| variance.is_finite());
        if is_finite { Ok(all) } else { Err(RidgeError::Overflow { what: "the variances" }) }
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
        let derivatives = self.centers.as_ref().is_some_and(|centers| centers.derivatives);
        (&*self.basis, derivatives).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Terms {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (basis, derivatives) = Deserialize::deserialize(deserializer)?;
        Self::new(basis, derivatives).map_err(de::Error::custom)
    }
}
