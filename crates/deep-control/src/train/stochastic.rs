//! SGD and Adam on shuffled batches.

use core_linalg::optimize::Adam;
use core_linalg::parallel;
use core_linalg::progress::{self, Cancelled};
use core_linalg::random::Stream;
use core_linalg::simd::Aligned;

use super::fit::{Run, has_exploded};
use super::holdout::{hold_out, unpenalised};
use crate::engine::{Evaluator, Samples};
use crate::finite::{all_finite, finite};
use crate::scratch::{Number, widen};
use crate::{Error, Method, Precision, Record, Stop, Trainer};

const MOMENTUM: f64 = 0.9;

/// Without a set number of epochs, the rate is cut this many times by `CUT`, each time that the
/// score has not improved for `PATIENCE` steps.
const CUTS: i32 = 4;
const CUT: f64 = 0.3;
const PATIENCE: usize = 400;

/// That wait is at least this many epochs, as an epoch's score is noisy.
const LEAST_PATIENCE: usize = 3;

/// A score below this share of its first value counts as zero in the test of the gain.
const NEGLIGIBLE: f64 = 1e-3;

/// From `FEWEST_TO_VALIDATE` samples on, one of at least `FOLDS` folds is held out. It has no more than
/// about `MOST_HELD_OUT` samples.
const FEWEST_TO_VALIDATE: usize = 200;
const FOLDS: usize = 10;
const MOST_HELD_OUT: usize = 10_000;

/// The usual batch gives an epoch about `BATCHES` steps, within these sizes.
const BATCHES: usize = 32;
const SMALLEST_BATCH: usize = 32;
const LARGEST_BATCH: usize = 256;

/// The usual rates for a layer of one input and the largest batch. A layer counts as no narrower
/// than `NARROWEST`.
const ADAM_RATE: f64 = 0.08;
const SGD_RATE: f64 = 0.16;
const NARROWEST: usize = 16;

/// The most epochs of a run that is to stop by itself.
const LIMIT: usize = 20_000;

/// The training samples on which an epoch is scored when none are held out.
const PROBE: usize = 512;

/// Threads share a step in pieces of this many parameters.
const PIECE: usize = 8192;

/// The rule of a step, with its memory.
enum Rule<T> {
    Momentum(Vec<T>),
    Adam(Adam<T>),
}

impl<T: Number> Rule<T> {
    fn new(method: Method, len: usize) -> Self {
        if method == Method::Sgd {
            Self::Momentum(vec![T::ZERO; len])
        } else {
            Self::Adam(Adam::new(len))
        }
    }

    fn step(&mut self, rate: f64, parameters: &mut [T], gradient: &[T]) {
        match self {
            Self::Adam(adam) => adam.step(rate, parameters, gradient),
            Self::Momentum(velocity) => {
                for ((parameter, velocity), slope) in
                    parameters.iter_mut().zip(velocity).zip(gradient)
                {
                    *velocity = T::of(MOMENTUM) * *velocity + *slope;
                    *parameter -= T::of(rate) * *velocity;
                }
            }
        }
    }
}

/// Applies each of `rules` to its piece of the parameters.
fn step_pieces<T: Number>(rules: &mut [Rule<T>], rate: f64, parameters: &mut [T], gradient: &[T]) {
    let pieces = parameters.chunks_mut(PIECE).zip(gradient.chunks(PIECE));
    parallel::for_each(
        rules.iter_mut().zip(pieces),
        0.25 * size_of_val(gradient) as f64,
        |(rule, piece)| {
            rule.step(rate, piece.0, piece.1);
        },
    );
}

/// The state of the descent, in the network's precision.
struct Descent<'a, T> {
    evaluator: &'a Evaluator<'a>,
    rules: Vec<Rule<T>>,
    batch: usize,
    parameters: Aligned<T>,
    gradient: Aligned<T>,
    /// A user's field is trained in these units of its parameters, and of the objective.
    units: Option<(Vec<f64>, f64)>,
}

impl<T: Number> Descent<'_, T> {
    /// Takes a step on a batch, and returns the objective there before it.
    fn step(&mut self, samples: &[usize], rate: f64) -> Result<f64, Cancelled> {
        let Self { evaluator, rules, batch, parameters, gradient, units } = self;
        let value = evaluator.in_precision(parameters, Samples::Listed(samples), Some(gradient))?;
        if samples.len() < *batch {
            // A short last batch has a noisier gradient, and gets a shorter step.
            let share = samples.len() as f64 / *batch as f64;
            gradient.iter_mut().for_each(|slope| *slope *= T::of(share));
        }
        let Some((sizes, unit)) = &*units else {
            step_pieces(rules, rate, parameters, gradient);
            return Ok(value);
        };
        let mut moves = vec![T::ZERO; sizes.len()];
        gradient.iter_mut().zip(sizes).for_each(|(slope, size)| *slope *= T::of(size / unit));
        step_pieces(rules, rate, &mut moves, gradient);
        for ((parameter, change), size) in parameters.iter_mut().zip(moves).zip(sizes) {
            *parameter += change * T::of(*size);
        }
        Ok(value)
    }
}

/// Tells when the score has stopped improving.
struct Plateau {
    reference: f64,
    idle: usize,
    cuts: i32,
}

impl Plateau {
    fn observe(&mut self, score: f64, margin: f64, patience: usize) {
        self.idle += 1;
        if score < self.reference - margin {
            (self.reference, self.idle) = (score, 0);
        } else if self.idle >= patience {
            (self.cuts, self.idle) = (self.cuts + 1, 0);
        }
    }
}

pub(super) fn train(
    evaluator: &Evaluator,
    method: Method,
    trainer: &Trainer,
) -> Result<Run, Error> {
    match evaluator.precision {
        Precision::Double => descend::<f64>(evaluator, method, trainer),
        Precision::Single => descend::<f32>(evaluator, method, trainer),
    }
}

fn descend<T: Number>(
    evaluator: &Evaluator,
    method: Method,
    trainer: &Trainer,
) -> Result<Run, Error> {
    let (count, len) = (evaluator.problem.samples(), evaluator.network().parameters().len());
    let mut stream = Stream::new(trainer.seed, 1);
    let validated = trainer.iterations.is_none() && count >= FEWEST_TO_VALIDATE;
    let (mut order, scorer, probe) = if validated {
        let (kept, held) =
            hold_out(evaluator.problem, (count / MOST_HELD_OUT).max(FOLDS), 0, &mut stream);
        (kept, unpenalised(evaluator), held)
    } else {
        let probed = count.min(PROBE);
        ((0..count).collect(), evaluator.clone(), (0..probed).map(|k| k * count / probed).collect())
    };
    let share_trained = order.len() as f64 / count as f64;
    let batch = trainer
        .batch_size
        .unwrap_or((count / BATCHES).next_power_of_two().clamp(SMALLEST_BATCH, LARGEST_BATCH))
        .min(order.len());
    let batches = order.len().div_ceil(batch);
    let rules = (0..len).step_by(PIECE).map(|at| Rule::new(method, PIECE.min(len - at))).collect();
    let top_rate = trainer.learning_rate.unwrap_or(usual_rate(evaluator, method, batch));

    let mut best = evaluator.network().parameters().to_vec();
    let (mut parameters, gradient) = (Aligned::zeros(len), Aligned::zeros(len));
    parameters.iter_mut().zip(&best).for_each(|(own, &given)| *own = T::of(given));
    let score = |parameters: &[T]| scorer.in_precision(parameters, Samples::Listed(&probe), None);
    let first = finite("the objective at the start", score(&parameters)?)?;
    let record = |objective, score, epochs: usize| {
        let passes = epochs as f64 * share_trained;
        Record { objective, gradient_norm: None, validation: validated.then_some(score), passes }
    };
    let mut history = vec![record(first, first, 0)];
    let mut lowest = first;
    let mut plateau = Plateau { reference: first, idle: 0, cuts: 0 };
    let sizes = evaluator.network().architecture().natural_sizes();
    let units = sizes.map(|sizes| (sizes, first.abs().max(f64::MIN_POSITIVE)));
    let mut descent = Descent { evaluator, rules, batch, parameters, gradient, units };
    let stop = loop {
        let epoch = history.len() - 1;
        stream.shuffle(&mut order);
        let mut mean = 0.0;
        for (index, samples) in order.chunks(batch).enumerate() {
            progress::report("epochs", epoch, trainer.iterations)?;
            let steps = (epoch * batches + index) as f64;
            let decay = match trainer.iterations {
                // Constant for the first half, and then falling linearly to zero.
                Some(epochs) => (2.0 * (1.0 - steps / (epochs as f64 * batches as f64))).min(1.0),
                None => CUT.powi(plateau.cuts),
            };
            let value = descent.step(samples, top_rate * decay)?;
            mean += value * samples.len() as f64 / order.len() as f64;
            if !value.is_finite() {
                break;
            }
        }
        let now = score(&descent.parameters)?;
        history.push(record(mean, now, epoch + 1));
        let reached = widen(&descent.parameters);
        if has_exploded(now, first) || !mean.is_finite() || !all_finite(&reached) {
            break Stop::Diverged;
        }
        let margin = trainer.tolerance * (lowest.abs() + NEGLIGIBLE * first.abs());
        plateau.observe(now, margin, PATIENCE.div_ceil(batches).max(LEAST_PATIENCE));
        let finished = match trainer.iterations {
            Some(epochs) => (epoch + 1 == epochs).then_some(Stop::Completed),
            None if plateau.cuts < CUTS => (epoch + 1 == LIMIT).then_some(Stop::Exhausted),
            None => Some(if validated { Stop::Validated } else { Stop::Stalled }),
        };
        let has_risen = now > first + first.abs().max(NEGLIGIBLE);
        // After a set number of epochs the last parameters are kept: the rate has fallen to zero, so
        // they are a safer choice than the best noisy score.
        if now <= lowest || (finished == Some(Stop::Completed) && !has_risen) {
            best.copy_from_slice(&reached);
            lowest = now;
        }
        if let Some(stop) = finished {
            break if has_risen && stop == Stop::Completed { Stop::Diverged } else { stop };
        }
    };
    Ok(Run { parameters: best, history, stop })
}

/// A rate under which a step changes each layer's output by about as much at any width.
fn usual_rate(evaluator: &Evaluator, method: Method, batch: usize) -> f64 {
    let widest = evaluator.layers().iter().map(|layer| layer.inputs).fold(NARROWEST, usize::max);
    let rate = if method == Method::Sgd { SGD_RATE } else { ADAM_RATE };
    rate / (widest as f64).sqrt() * (batch as f64 / LARGEST_BATCH as f64).sqrt().min(1.0)
}
