//! A run of SGD, or of its diffusion, whose learning rates are still to be chosen.

use std::ops::Range;

use core_linalg::check::{self, InputError};
use core_linalg::save::Format;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::objective::{Batch, Sampler};
use crate::population::{Block, Buffers, Chain};
use crate::{Error, Objective, Rates, Start};

const FORMAT: Format = Format { kind: "sgd-training", version: 1 };

/// A path has blown up at this multiple of the problem's size, or at the largest entry whose squares
/// can still be summed.
const BLOW_UP: f64 = 1e15;
const LARGEST_LIMIT: f64 = 1e140;

/// An objective, a start, and a number of steps in discrete or in continuous time.
///
/// It can be [saved](Self::save), if its objective can.
#[derive(Clone, Debug)]
pub struct Training {
    pub(crate) objective: Objective,
    pub(crate) start: Start,
    steps: usize,
    pub(crate) time: Time,
    /// A path with an entry beyond this has blown up.
    pub(crate) limit: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Time {
    Discrete,
    Continuous {
        scale: f64,
        horizon: f64,
        /// How many steps of SGD one time step stands for.
        stride: f64,
    },
}

impl Training {
    /// `steps` steps of SGD (equation 4.3).
    pub fn sgd(
        objective: &Objective,
        start: impl Into<Start>,
        steps: usize,
    ) -> Result<Self, Error> {
        let start = start.into();
        start.check(objective.dimension())?;
        check::at_least("steps", steps, 1)?;
        let size = objective.newton_step(&start.point(0))?.max(start.0.norm_max()).max(1.0);
        let limit = (BLOW_UP * size).min(LARGEST_LIMIT);
        Ok(Self { objective: objective.clone(), start, steps, time: Time::Discrete, limit })
    }

    /// The diffusion dX = −u ∇f dt + u √η σ dB up to `horizon`, in `steps` equal steps of time.
    ///
    /// η is `scale`, and a learning rate r means u = r / η. It approximates `horizon` / η steps of SGD.
    pub fn diffusion(
        objective: &Objective,
        start: impl Into<Start>,
        scale: f64,
        horizon: f64,
        steps: usize,
    ) -> Result<Self, Error> {
        check::positive("scale", scale)?;
        check::positive("horizon", horizon)?;
        let discrete = Self::sgd(objective, start, steps)?;
        let stride = horizon / scale / steps as f64;
        let most = 2f64.powi(24) / objective.batch_size as f64;
        let requirement =
            format!("from 1e-12 to {most}: a time step draws the batches that it stands for");
        check::range(
            "horizon / (scale × steps)",
            stride,
            (1e-12..=most).contains(&stride),
            &requirement,
        )?;
        Ok(Self { time: Time::Continuous { scale, horizon, stride }, ..discrete })
    }

    /// What is minimised.
    pub fn objective(&self) -> &Objective {
        &self.objective
    }

    /// The number of steps, which is the length of a schedule.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// When the run ends: for SGD, the number of steps.
    pub fn horizon(&self) -> f64 {
        match self.time {
            Time::Discrete => self.steps as f64,
            Time::Continuous { horizon, .. } => horizon,
        }
    }

    core_linalg::saved!(FORMAT, Error);

    pub(crate) fn is_diffusion(&self) -> bool {
        matches!(self.time, Time::Continuous { .. })
    }

    /// The same diffusion and the same rates, with each step cut into `parts`.
    pub(crate) fn refined(&self, rates: &Rates, parts: usize) -> Result<(Self, Rates), InputError> {
        let mut refined = Self { steps: self.steps.saturating_mul(parts), ..self.clone() };
        if let Time::Continuous { stride, .. } = &mut refined.time {
            *stride /= parts as f64;
        }
        let Rates::Schedule(all) = rates else { return Ok((refined, rates.clone())) };
        check::memory("steps", 8.0 * refined.steps as f64)?;
        let rates = all.iter().flat_map(|&rate| std::iter::repeat_n(rate, parts)).collect();
        Ok((refined, Rates::Schedule(rates)))
    }

    pub(crate) fn progress(&self, step: usize) -> f64 {
        step as f64 / self.steps as f64
    }

    /// A step goes against a weighted sum of fresh stochastic gradients.
    ///
    /// For the diffusion, the sum and the difference of two batches give an increment exactly the
    /// mean and the covariance of Euler–Maruyama's. The scheme has the same weak order, needs no
    /// root of Σ(x), and is smooth in x where that root is not.
    fn batch(&self) -> Batch {
        let size = self.objective.batch_size;
        let Time::Continuous { stride, .. } = self.time else { return Batch::mean_of(size) };
        let pairs = (stride / 2.0).ceil();
        let (draws, gap) = (2 * pairs as usize * size, (stride * (2.0 * pairs - stride)).sqrt());
        Batch { draws, weights: [stride + gap, stride - gap].map(|weight| weight / draws as f64) }
    }

    pub(crate) fn at<'a>(&'a self, rates: &'a Rates) -> Result<Controlled<'a>, Error> {
        rates.check(self.objective.dimension(), self.steps)?;
        let mut interacts = false;
        if let Rates::Feedback(feedback) = rates {
            feedback.rate(&self.start.point(0), &self.start.mean(), 0.0)?;
            interacts = feedback.law.degree(1) != Some(0);
        }
        Ok(Controlled { training: self, rates, batch: self.batch(), interacts })
    }
}

impl Serialize for Training {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let diffusion = match self.time {
            Time::Discrete => None,
            Time::Continuous { scale, horizon, .. } => Some((scale, horizon)),
        };
        (&self.objective, &self.start, self.steps, diffusion).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Training {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (objective, start, steps, diffusion) = <(_, Start, _, _)>::deserialize(deserializer)?;
        let training = match diffusion {
            None => Self::sgd(&objective, start, steps),
            Some((scale, horizon)) => Self::diffusion(&objective, start, scale, horizon, steps),
        };
        training.map_err(de::Error::custom)
    }
}

/// The Markov chain of a training under given rates.
pub(crate) struct Controlled<'a> {
    pub training: &'a Training,
    pub rates: &'a Rates,
    pub batch: Batch,
    interacts: bool,
}

impl Chain for Controlled<'_> {
    fn cost(&self) -> f64 {
        let objective = &self.training.objective;
        self.batch.draws as f64 * objective.loss.cost() + 0.5 * objective.dimension() as f64
    }

    fn interacts(&self) -> bool {
        self.interacts
    }

    fn advance(
        &self,
        steps: Range<usize>,
        mean: &[f64],
        block: &mut Block,
        buffers: &mut Buffers,
    ) -> Result<(), InputError> {
        let (Block { count, x, stream, .. }, loss) = (block, &self.training.objective.loss);
        let Buffers { scratch, first: direction, second: rates, parameters, .. } = buffers;
        let schedule = match self.rates {
            Rates::Constant(rate) => {
                parameters.clear();
                parameters.resize(steps.len(), *rate);
                &parameters[..]
            }
            Rates::Schedule(all) => &all[steps],
            Rates::Feedback(feedback) => {
                direction.resize(x.len());
                rates.resize(*count);
                for step in steps {
                    let progress = self.training.progress(step);
                    loss.gradients(x, self.batch, Sampler { stream, scratch }, direction);
                    feedback.knots.interpolate(&feedback.values, progress, parameters);
                    let arguments = [x, mean, &[progress], parameters];
                    feedback.law.eval_block(&mut scratch.workspace, *count, &arguments, rates);
                    check_rates(rates, step)?;
                    subtract_scaled(x, rates, direction);
                }
                return Ok(());
            }
        };
        loss.descend(x, schedule, self.batch, Sampler { stream, scratch }, direction);
        Ok(())
    }
}

/// Refuses a negative rate. NaN passes, since it is the rate of a path that has blown up.
fn check_rates(rates: &[f64], step: usize) -> Result<(), InputError> {
    if !rates.iter().fold(false, |any, &rate| any | (rate < 0.0)) {
        return Ok(());
    }
    let least = rates.iter().copied().fold(0.0, f64::min);
    let name = format!("the feedback's rate at step {step}");
    check::range(&name, least, false, "at least 0: take the maximum of your law and 0")
}

/// Subtracts from each point of a block its own multiple of `direction`.
pub(crate) fn subtract_scaled(x: &mut [f64], rates: &[f64], direction: &[f64]) {
    for (x, direction) in x.chunks_mut(rates.len()).zip(direction.chunks(rates.len())) {
        x.iter_mut().zip(rates.iter().zip(direction)).for_each(|(x, (rate, g))| *x -= rate * g);
    }
}
