//! Objectives f(x) = E f(x, Z), and the noise in their gradients.

mod custom;
mod gather;
mod linear;
mod loss;
mod quadratic;
mod roots;
mod source;
mod tails;
mod traced;

use std::fmt;
use std::sync::Arc;

use core_linalg::check::{self, Fault, InputError};
use core_linalg::random::Stream;
use core_linalg::save::Format;
use core_linalg::trace::{Expr, Function, dot};
use faer::{Mat, MatRef};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

pub use custom::StochasticGradient;
pub use loss::Evaluation;
pub(crate) use loss::{Batch, CHUNK, Loss, MeanCovariance, Sampler, Scratch, Structure};

use crate::Error;
use linear::{Linear, Link};
use quadratic::Quadratic;
use roots::{factor, square_root};
use source::Source;
use traced::Traced;

const FORMAT: Format = Format { kind: "sgd-objective", version: 1 };

/// A quadratic with at most this many nonzero coefficients for each parameter is traced, which skips
/// its zeros and the overhead of a matrix product. A denser one uses matrix products.
const SPARSE: usize = 64;

/// A function to minimise that is the mean of a loss f(x, Z) over a random Z.
///
/// Means over Z are exact for a data set, and for a Gaussian Z when the loss is a polynomial in it of
/// degree up to three (for the covariance, its gradient must be affine in Z as well). Other means
/// are estimated from 65,536 fixed draws, of which some are moved into the tails that matter.
///
/// It can be [saved](Self::save), data and all, unless it is [`custom`](Self::custom).
#[derive(Clone)]
pub struct Objective {
    pub(crate) loss: Arc<dyn Loss>,
    pub(crate) batch_size: usize,
}

impl Objective {
    fn new(loss: impl Loss + 'static) -> Result<Self, Error> {
        check::at_least("dimension", loss.dimension(), 1)?;
        Ok(Self { loss: Arc::new(loss), batch_size: 1 })
    }

    /// The mean of `loss` over standard Gaussian Z. It takes `[x, z]` and returns one number.
    pub fn gaussian(loss: &Function) -> Result<Self, Error> {
        check_signature(loss)?;
        Self::new(Traced::new(loss, None)?)
    }

    /// The mean of `loss` over the rows of `data`. It takes `[x, row]` and returns one number.
    ///
    /// A loss of one linear form in x, with or without a ridge, is recognised, and runs as fast as the
    /// ready-made ones.
    pub fn over_rows(loss: &Function, data: MatRef<f64>) -> Result<Self, Error> {
        check_signature(loss)?;
        check::not_empty("data", data.nrows().min(data.ncols()))?;
        check::matrix("data", data, data.nrows(), loss.arguments()[1])?;
        match Linear::recognise(loss, data) {
            Some(linear) => Self::new(linear),
            None => Self::new(Traced::new(loss, Some(data))?),
        }
    }

    /// The mean of (a·x − y)²/2 over the rows a of `features`, plus `ridge` |x|²/2.
    pub fn least_squares(
        features: MatRef<f64>,
        targets: &[f64],
        ridge: f64,
    ) -> Result<Self, Error> {
        Self::new(Linear::new(features, targets, ridge, Link::Squares)?)
    }

    /// The mean of ln(1 + exp(a·x)) − y a·x, plus `ridge` |x|²/2. A label is 1, or else 0 or −1.
    pub fn logistic(features: MatRef<f64>, labels: &[f64], ridge: f64) -> Result<Self, Error> {
        check::length("labels", labels.len(), features.nrows())?;
        let negative = if labels.contains(&0.0) { 0.0 } else { -1.0 };
        if let Some(i) = labels.iter().position(|&y| y != 1.0 && y != negative) {
            let requirement = "1, or for the other class either 0 or -1".into();
            let fault = Fault::OutOfRange { value: labels[i], requirement };
            return Err(fault.of(format!("labels[{i}]")).into());
        }
        let signs: Vec<f64> = labels.iter().map(|&y| if y == 1.0 { 1.0 } else { -1.0 }).collect();
        Self::new(Linear::new(features, &signs, ridge, Link::Logistic)?)
    }

    /// (x − x*)ᵀ `hessian` (x − x*)/2, with Gaussian gradient noise of a constant `covariance`.
    pub fn quadratic(
        hessian: MatRef<f64>,
        minimizer: &[f64],
        covariance: MatRef<f64>,
    ) -> Result<Self, Error> {
        let d = check::square("hessian", hessian)?;
        check::symmetric("hessian", hessian, d)?;
        check::length("minimizer", minimizer.len(), d)?;
        check::finite_slice("minimizer", minimizer)?;
        check::symmetric("noise_covariance", covariance, d)?;
        let (root, least) = factor(covariance)?;
        let name = "the least eigenvalue of noise_covariance, as a correlation,";
        check::range(name, least, least >= -1e-6, "at least 0")?;
        let nonzero =
            |m: MatRef<f64>| m.col_iter().flat_map(|c| c.iter()).filter(|&&v| v != 0.0).count();
        if nonzero(hessian) + nonzero(root.as_ref()) > SPARSE * d {
            let (hessian, covariance) = (hessian.to_owned(), covariance.to_owned());
            return Self::new(Quadratic { hessian, minimizer: minimizer.into(), covariance, root });
        }
        let sources: Vec<usize> = (0..d).filter(|&j| root.col(j).norm_max() > 0.0).collect();
        Self::gaussian(&Function::trace([d, sources.len()], |[x, z]| {
            let offset: Vec<Expr> = x.iter().zip(minimizer).map(|(&x, &best)| x - best).collect();
            let slope = |i| {
                let pull: Expr = (0..d).map(|j| 0.5 * hessian[(i, j)] * offset[j]).sum();
                pull + sources.iter().zip(z).map(|(&j, &z)| root[(i, j)] * z).sum::<Expr>()
            };
            [dot(&(0..d).map(slope).collect::<Vec<_>>(), &offset)]
        })?)
    }

    /// An objective that is known only through samples of its gradient.
    pub fn custom(gradient: impl StochasticGradient + 'static) -> Result<Self, Error> {
        Self::new(custom::Custom(Box::new(gradient)))
    }

    /// Makes each stochastic gradient the mean of `size` independent ones. Rows are drawn with
    /// replacement.
    pub fn with_batch_size(self, size: usize) -> Result<Self, Error> {
        check::at_least("batch_size", size, 1)?;
        check::range("batch_size", size as f64, size <= 1 << 24, "at most 2^24")?;
        Ok(Self { batch_size: size, ..self })
    }

    /// The number of parameters.
    pub fn dimension(&self) -> usize {
        self.loss.dimension()
    }

    /// How many draws each stochastic gradient averages.
    pub fn batch_size(&self) -> usize {
        self.batch_size
    }

    /// f(x) and its gradient.
    pub fn evaluate(&self, x: &[f64]) -> Result<Evaluation, Error> {
        self.check_point(x)?;
        let evaluation = self.loss.evaluate(x)?;
        check::range("the loss at x", evaluation.value, evaluation.value.is_finite(), "finite")?;
        check::finite_slice("the gradient at x", &evaluation.gradient)?;
        Ok(evaluation)
    }

    /// Σ(x), the covariance of the stochastic gradient of one batch (equation 4.5).
    pub fn noise_covariance(&self, x: &[f64]) -> Result<Mat<f64>, Error> {
        self.check_point(x)?;
        check::memory("the noise covariance", 32.0 * (x.len() as f64).powi(2))?;
        let covariance = self.loss.covariance(x)? / self.batch_size as f64;
        check::finite("the noise covariance at x", covariance.as_ref())?;
        Ok(covariance)
    }

    /// The symmetric σ(x) with σσᵀ = Σ(x) (equation 4.6). Σ may be singular.
    pub fn noise_root(&self, x: &[f64]) -> Result<Mat<f64>, Error> {
        Ok(square_root(self.noise_covariance(x)?.as_ref())?.0)
    }

    core_linalg::saved!(FORMAT, Error);

    /// Requires a finite stochastic gradient, so that a bad start is not taken for divergence.
    /// Returns the length of Newton's step along it, or zero where it has no curvature.
    pub(crate) fn newton_step(&self, x: &[f64]) -> Result<f64, InputError> {
        let (scratch, one) = (&mut Scratch::default(), Batch::mean_of(1));
        let (mut gradient, mut curvature) = (vec![0.0; x.len()], vec![0.0; x.len() + 1]);
        self.loss.gradients(
            x,
            one,
            Sampler { stream: &mut Stream::new(0, 0), scratch },
            &mut gradient,
        );
        check::finite_slice("the gradient at x0", &gradient)?;
        let largest = |v: &[f64]| v.iter().fold(0.0, |most, v| v.abs().max(most));
        let slope = largest(&gradient);
        gradient.iter_mut().for_each(|entry| *entry /= slope.max(f64::MIN_POSITIVE));
        let from = Sampler { stream: &mut Stream::new(0, 0), scratch };
        self.loss.curvatures(x, &gradient, one, from, &mut curvature);
        Ok(Some(slope / largest(&curvature[..x.len()]))
            .filter(|step| step.is_finite())
            .unwrap_or(0.0))
    }

    fn check_point(&self, x: &[f64]) -> Result<(), InputError> {
        check::length("x", x.len(), self.dimension())?;
        check::finite_slice("x", x)
    }
}

impl fmt::Debug for Objective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Objective");
        fields.field("dimension", &self.dimension()).field("batch_size", &self.batch_size).finish()
    }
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

fn check_signature(loss: &Function) -> Result<(), InputError> {
    check::length("the list of the loss's arguments", loss.arguments().len(), 2)?;
    check::length("the loss's result", loss.outputs(), 1)
}
