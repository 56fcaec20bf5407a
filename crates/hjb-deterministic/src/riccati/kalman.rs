//! The steady-state Kalman filter: the regulator of the transposed plant.

use core_linalg::check::{self, Fault, InputError};
use core_linalg::dense::{Cholesky, product};
use faer::{Mat, MatRef};

use super::matrix::{add, congruence, is_definite, symmetric_part};
use super::regulator::{Discount, check_order};
use super::{Error, Regulator, Time};

/// The plant `ẋ = A x + w`, or `x⁺ = A x + w`, measured as `y = C x + v`, with white noises.
#[derive(Clone, Copy, Debug)]
pub struct Kalman<'a> {
    dual: Regulator<'a>,
}

/// The stationary filter. A known input adds to the estimate as it does to the state.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KalmanGain {
    /// `L`, in the estimate's equation `A x̂ + L (y − C x̂)`.
    pub gain: Mat<f64>,
    /// In discrete time, the `M` that makes `x̂ + M (y − C x̂)` the estimate given this step's
    /// measurement too.
    pub update_gain: Option<Mat<f64>>,
    /// The covariance of `x − x̂`; in discrete time, before the step's measurement.
    pub covariance: Mat<f64>,
    /// The relative residual of the Riccati equation, as in [`Solution`](super::Solution).
    pub residual: f64,
}

fn check_covariance(name: &str, x: MatRef<f64>) -> Result<(), InputError> {
    // Single precision is common in covariances that were estimated.
    let semidefinite = is_definite(x, x, 1e-6);
    if semidefinite { Ok(()) } else { Err(Fault::NotPositiveSemidefinite.of(name)) }
}

impl<'a> Kalman<'a> {
    /// The plant `(a, c)`, with the covariances `process` of `w` and `measurement` of `v`. In
    /// continuous time they are intensities, and the second must be nonsingular.
    pub fn new(
        time: Time,
        a: MatRef<'a, f64>,
        c: MatRef<'a, f64>,
        process: MatRef<'a, f64>,
        measurement: MatRef<'a, f64>,
    ) -> Result<Self, InputError> {
        check_order(a.nrows().max(c.nrows()))?;
        let states = check::square("A", a)?;
        check::not_empty("C", c.nrows())?;
        check::matrix("C", c, c.nrows(), states)?;
        for (name, x, order) in [("W", process, states), ("V", measurement, c.nrows())] {
            check::symmetric(name, x, order)?;
            check_covariance(name, x)?;
        }
        let (a, b, q, r) = (a.transpose(), c.transpose(), process, measurement);
        Ok(Self {
            dual: Regulator { time, a, b, q, r, s: None, e: None, discount: Discount::NONE },
        })
    }

    /// Correlates the noises: `cross` is the mean of `w vᵀ`.
    pub fn with_correlation(self, cross: MatRef<'a, f64>) -> Result<Self, InputError> {
        let Regulator { q, r, .. } = self.dual;
        check::matrix("N", cross, q.nrows(), r.nrows())?;
        let joint = faer::concat![[q, cross], [cross.transpose(), r]];
        check_covariance("the joint covariance [[W, N], [Nᵀ, V]]", joint.as_ref())?;
        Ok(Self { dual: Regulator { s: Some(cross), ..self.dual } })
    }

    /// The filter whose error decays and has the least covariance, or why there is none.
    pub fn solve(&self) -> Result<KalmanGain, Error> {
        let Regulator { time, b, r, .. } = self.dual;
        let innovation = || Fault::Singular.of("the innovation's covariance");
        let dual = self.dual.solve().map_err(|error| match error {
            Error::NotStabilizable { mode } => Error::NotDetectable { mode },
            Error::BoundaryMode { mode } | Error::NoRealSolution { mode } => {
                Error::UnexcitedMode { mode }
            }
            Error::Input(InputError { fault: Fault::Singular, .. }) => innovation().into(),
            other => other,
        })?;
        let mut update_gain = None;
        if time == Time::Discrete {
            let mut spread = symmetric_part(r);
            add(&mut spread, 1.0, congruence(dual.x.as_ref(), b).as_ref());
            let spread = Cholesky::new(spread).map_err(|_| innovation())?;
            let seen = product(b.transpose(), dual.x.as_ref());
            update_gain = Some(spread.solve(seen.as_ref()).transpose().to_owned());
        }
        let gain = dual.gain.transpose().to_owned();
        Ok(KalmanGain { gain, update_gain, covariance: dual.x, residual: dual.residual })
    }
}
