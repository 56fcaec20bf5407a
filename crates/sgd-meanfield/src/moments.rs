//! The exact mean and covariance of SGD, and of its diffusion, on a quadratic objective.
//!
//! With Hessian A, a step at rate r maps the mean m and the covariance C to
//!
//! ```text
//! m − r ∇f(m)        (I − rA) C (I − rA) + r² E Σ(X)
//! ```
//!
//! and the diffusion, with time in steps, has m' = −r ∇f(m) and C' = −r (AC + CA) + r² E Σ(X).
//! The equations close because Σ(x) is at most quadratic in x.

use core_linalg::dynamics::{Scheme, Stepper};
use core_linalg::{check, dense, progress, simd};
use faer::{Accum, Mat, MatMut, MatRef};

use crate::objective::{MeanCovariance, Structure};
use crate::population::{marks, times};
use crate::training::Time;
use crate::{Error, Rates, Training};

/// A Runge–Kutta step covers at most this share of the fastest decay time, for errors near 1e-9.
const RESOLUTION: f64 = 0.02;

/// The most Runge–Kutta steps in one time step.
const MOST_PIECES: f64 = 1e7;

/// Moments beyond this have blown up. It leaves room for the products of another step.
const BLOWN_UP: f64 = 1e200;

/// Exact statistics, with a row or an entry for each of `times`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Moments {
    /// From the start to the end: step numbers for SGD, and otherwise times.
    pub times: Vec<f64>,
    /// The mean of each entry.
    pub mean: Mat<f64>,
    /// The variance of each entry.
    pub variance: Mat<f64>,
    /// E f(X).
    pub loss: Vec<f64>,
    /// The whole covariance at the end.
    pub covariance: Mat<f64>,
}

/// A quadratic objective, expanded around a point.
pub(crate) struct Expansion {
    centre: Vec<f64>,
    pub slope: Vec<f64>,
    pub hessian: Mat<f64>,
    /// Σ, if it is the same everywhere.
    pub noise: Option<Mat<f64>>,
}

impl Expansion {
    /// The expansion around the mean of the start, if the objective has `least` or a simpler structure.
    pub fn of(training: &Training, least: Structure) -> Result<Option<Self>, Error> {
        let (objective, centre) = (&training.objective, training.start.mean());
        let (d, structure) = (centre.len(), objective.loss.structure());
        if structure < least {
            return Ok(None);
        }
        check::memory("the covariance", 128.0 * (d as f64).powi(2))?;
        let slope = objective.evaluate(&centre)?.gradient;
        let mut hessian = Mat::zeros(d, d);
        for j in 0..d {
            // The gradient is affine, so a difference is exact, and a long step makes rounding negligible.
            let (mut moved, step) = (centre.clone(), 1e9 * centre[j].abs().max(1.0));
            moved[j] += step;
            let far = objective.evaluate(&moved)?.gradient;
            (0..d).for_each(|i| hessian[(i, j)] = (far[i] - slope[i]) / step);
            progress::report("finding the Hessian", j, Some(d))?;
        }
        dense::symmetrize(hessian.as_mut());
        let constant = structure == Structure::QuadraticWithConstantNoise;
        let noise = constant.then(|| objective.noise_covariance(&centre)).transpose()?;
        Ok(Some(Self { centre, slope, hessian, noise }))
    }
}

/// The right side of the moment equations.
struct Equations<'a> {
    expansion: &'a Expansion,
    time: Time,
    /// The mean of Σ for a batch of one. It is unused if the noise is constant.
    noise: MeanCovariance<'a>,
    batch_size: f64,
}

impl Equations<'_> {
    /// The change in `state`, the mean and then the covariance, over one step of SGD, or over that
    /// much time of the diffusion, which lacks the term r² ACA.
    fn change(&self, rate: f64, state: &[f64], out: &mut [f64]) -> Result<(), Error> {
        let Expansion { centre, slope, hessian, noise } = self.expansion;
        let (d, a) = (centre.len(), hessian.as_ref());
        let ((mean, spread), (shift, growth)) = (state.split_at(d), out.split_at_mut(d));
        let spread = MatRef::from_column_major_slice(spread, d, d);
        shift.iter_mut().zip(slope).for_each(|(shift, slope)| *shift = -rate * slope);
        for (j, centre) in centre.iter().enumerate() {
            simd::axpy(shift, -rate * (mean[j] - centre), hessian.col_as_slice(j));
        }
        let varying;
        let noise = match noise {
            Some(noise) => noise,
            None => {
                varying = (self.noise)(mean, spread)? / self.batch_size;
                &varying
            }
        };
        let (pull, mut growth) =
            (dense::product(a, spread), MatMut::from_column_major_slice_mut(growth, d, d));
        for (j, i) in (0..d).flat_map(|j| (0..d).map(move |i| (j, i))) {
            growth[(i, j)] = rate * (rate * noise[(i, j)] - pull[(i, j)] - pull[(j, i)]);
        }
        if let Time::Discrete = self.time {
            dense::multiply(growth.as_mut(), Accum::Add, pull.as_ref(), a, rate * rate);
        }
        dense::symmetrize(growth);
        Ok(())
    }

    /// A bound on how fast Σ grows with the covariance of X.
    fn noise_growth(&self) -> Result<f64, Error> {
        let Expansion { centre, noise: None, .. } = self.expansion else { return Ok(0.0) };
        let (d, at) = (centre.len(), |spread: Mat<f64>| (self.noise)(centre, spread.as_ref()));
        Ok((at(Mat::identity(d, d))? - at(Mat::zeros(d, d))?).norm_l2() / self.batch_size)
    }
}

impl Training {
    /// The exact moments under constant or scheduled `rates`, at the start and `records` later steps.
    ///
    /// The loss must be quadratic in x: least squares, [`quadratic`](crate::Objective::quadratic),
    /// or traced as such.
    pub fn moments(&self, rates: &Rates, records: usize) -> Result<Moments, Error> {
        let d = self.objective.dimension();
        rates.check(d, self.steps())?;
        let marks = marks(self.steps(), records, d)?;
        let expansion = Expansion::of(self, Structure::Quadratic)?.ok_or(Error::NoExactMoments(
            "exact moments need a loss that is quadratic in x, with an exactly known covariance",
        ))?;
        let (scheme, stages) = match self.time {
            Time::Discrete => (Scheme::Euler, 1.0),
            Time::Continuous { .. } => (Scheme::Rk4, 4.0),
        };
        let uses = stages * self.steps() as f64;
        let noise = self.objective.loss.mean_covariance(&expansion.centre, uses)?;
        let batch_size = self.objective.batch_size as f64;
        let equations = Equations { expansion: &expansion, time: self.time, noise, batch_size };
        let (stiffness, noise_growth) = match self.time {
            Time::Discrete => (0.0, 0.0),
            _ => (dense::spectral_norm(expansion.hessian.as_ref())?, equations.noise_growth()?),
        };

        let deviations = self.start.deviations();
        let spread = dense::product(deviations.transpose(), deviations.as_ref());
        let mut state = self.start.mean();
        state.extend(spread.col_iter().flat_map(|column| column.iter()));
        let mut stepper = Stepper::new(scheme, state.len());
        let mut advance = |state: &mut [f64], step: usize| {
            let no_feedback =
                Error::NoExactMoments("exact moments need rates that are not fed back");
            let rate = rates.open_loop(step).ok_or(no_feedback)?;
            let (length, pieces) = match self.time {
                Time::Discrete => (1.0, 1.0),
                Time::Continuous { stride, .. } => {
                    let speed = rate * (2.0 * stiffness + rate * noise_growth);
                    (stride, (stride * speed / RESOLUTION).ceil().max(1.0))
                }
            };
            check::range("rate", rate, pieces <= MOST_PIECES, "small enough for the time step")?;
            for _ in 0..pieces as usize {
                let mut outcome = Ok(());
                stepper.step(0.0, length / pieces, state, |_, state: &[f64], out: &mut [f64]| {
                    outcome = outcome.clone().and(equations.change(rate, state, out));
                });
                if !state.iter().all(|entry| entry.abs() < BLOWN_UP) {
                    return Err(Error::BlownUp { step: step + 1 });
                }
                outcome?;
                progress::report("following the moments", step, Some(self.steps()))?;
            }
            Ok(())
        };

        let [mut mean, mut variance] = [(); 2].map(|()| Mat::zeros(marks.len(), d));
        let mut loss = Vec::new();
        for (record, &mark) in marks.iter().enumerate() {
            (marks[record.saturating_sub(1)]..mark)
                .try_for_each(|step| advance(&mut state, step))?;
            let (centre, spread) = state.split_at(d);
            let mut excess = 0.0;
            for (j, column) in spread.chunks(d).enumerate() {
                (mean[(record, j)], variance[(record, j)]) = (centre[j], column[j]);
                excess += 0.5 * simd::dot(column, expansion.hessian.col_as_slice(j));
            }
            let value = self.objective.loss.evaluate(centre)?.value + excess;
            check::range("the expected loss", value, value.is_finite(), "finite")?;
            loss.push(value);
        }
        let covariance = MatRef::from_column_major_slice(&state[d..], d, d).to_owned();
        Ok(Moments { times: times(&marks, self.horizon()), mean, variance, loss, covariance })
    }
}
