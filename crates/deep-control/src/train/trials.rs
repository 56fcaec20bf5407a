//! Rough fits with a given weight decay, scored by cross-validation.

use core_linalg::parallel;
use core_linalg::random::Stream;

use super::descent::{self, Iterate, Iteration};
use super::holdout::{hold_out, unpenalised};
use super::quasi_newton::QuasiNewton;
use crate::engine::{Evaluator, Samples};
use crate::{Error, Loss, Precision, Trainer};

/// The samples are dealt into `FOLDS` folds, which are held out in turn until `HELD_OUT` samples
/// have been. That many are enough to rank weights that are three to ten times apart.
const FOLDS: usize = 5;
const HELD_OUT: usize = 200;

/// A trial's tolerance is this many times the user's, and at least `LEAST_TOLERANCE`.
const ROUGHNESS: f64 = 10.0;
const LEAST_TOLERANCE: f64 = 0.01;

/// An objective below this share of the held-out loss is fitting detail that new samples lack, so
/// its gains are measured against that share instead.
pub(super) const HELD_OUT_SHARE: f64 = 0.3;

/// The iterations between two measurements of the held-out loss.
const INTERVAL: usize = 10;

/// From `MANY` samples on, a trial's L-BFGS remembers only `SHORT_MEMORY` steps, which is quicker.
/// On fewer it then stalls too early, and too strong a decay is chosen.
const MANY: usize = 500;
const SHORT_MEMORY: usize = 8;

/// The folds of a problem.
pub(super) struct Trials<'a> {
    evaluator: Evaluator<'a>,
    unpenalised: Evaluator<'a>,
    trainer: Trainer,
    /// The samples that each fold keeps, and those that it holds out.
    folds: Vec<(Vec<usize>, Vec<usize>)>,
    baseline: f64,
}

/// The result of one weight of the decay.
pub(super) struct Trial {
    pub weight: f64,
    /// The mean held-out loss.
    pub loss: f64,
    /// Each fold's parameters.
    pub parameters: Vec<Vec<f64>>,
}

impl<'a> Trials<'a> {
    /// `baseline` is as for [`QuasiNewton::baseline`].
    pub fn new(evaluator: &Evaluator<'a>, trainer: &Trainer, baseline: f64) -> Self {
        let (problem, evaluator) = (evaluator.problem, rough(evaluator));
        let folds = (0..HELD_OUT.div_ceil(problem.samples() / FOLDS).min(FOLDS))
            .map(|fold| hold_out(problem, FOLDS, fold, &mut Stream::new(trainer.seed, 1)))
            .collect();
        let tolerance = (ROUGHNESS * trainer.tolerance).max(LEAST_TOLERANCE);
        let trainer = Trainer { tolerance, ..trainer.clone() };
        Self { unpenalised: unpenalised(&evaluator), evaluator, trainer, folds, baseline }
    }

    /// Tries `weight`, from the parameters of an `earlier` trial or else from the random ones.
    pub fn run(&self, weight: f64, earlier: Option<&Trial>) -> Result<Trial, Error> {
        let samples = self.evaluator.problem.samples();
        // A trial takes some tens of gradients at the least.
        let work = 50.0 * self.evaluator.cost() * (samples * self.folds.len()) as f64;
        let fit = |(fold, (kept, held)): (usize, &(Vec<usize>, Vec<usize>))| {
            let evaluator = with_weight(&self.evaluator, weight, kept.len());
            let (kept, held) = (Samples::Listed(kept), Samples::Listed(held));
            let random = evaluator.network().parameters();
            let start = earlier.map_or(random, |trial| &trial.parameters[fold]);
            let mut method = QuasiNewton::new(&evaluator, kept, start.to_vec())?;
            method.baseline = self.baseline;
            let method = if samples >= MANY { method.with_memory(SHORT_MEMORY) } else { method };
            let method = Validated { method, unpenalised: &self.unpenalised, held, iterations: 0 };
            let parameters = descent::run(method, &self.trainer)?.parameters;
            Ok::<_, Error>((self.unpenalised.at(&parameters, held, None)?, parameters))
        };
        let (losses, parameters): (Vec<f64>, _) =
            parallel::try_map(self.folds.iter().enumerate(), work, fit)?.into_iter().unzip();
        Ok(Trial { weight, loss: losses.iter().sum::<f64>() / losses.len() as f64, parameters })
    }
}

/// The objective in single precision, if the data are standardised and so cannot overflow it.
pub(super) fn rough<'a>(evaluator: &Evaluator<'a>) -> Evaluator<'a> {
    let mut rough = evaluator.clone();
    if evaluator.network().architecture().absorbs_units() == [true; 2] {
        rough.precision = Precision::Single;
    }
    rough
}

/// The objective in which `|θ|²` has this `weight` beside the sum of the losses of `samples` samples.
pub(super) fn with_weight<'a>(
    evaluator: &Evaluator<'a>,
    weight: f64,
    samples: usize,
) -> Evaluator<'a> {
    let problem = evaluator.problem;
    let terms = if problem.objective.loss == Loss::Squared { problem.outputs } else { 1 };
    let mut weighted = evaluator.clone();
    weighted.penalty.weight_decay = weight / (samples * terms) as f64;
    weighted
}

/// L-BFGS whose [floor](QuasiNewton::floor) follows its held-out loss.
struct Validated<'a> {
    method: QuasiNewton<'a>,
    unpenalised: &'a Evaluator<'a>,
    held: Samples<'a>,
    iterations: usize,
}

impl Iteration for Validated<'_> {
    fn advance(&mut self) -> Result<bool, Error> {
        self.iterations += 1;
        if self.iterations.is_multiple_of(INTERVAL) {
            let loss = self.unpenalised.at(self.method.current().point, self.held, None)?;
            self.method.floor = HELD_OUT_SHARE * loss;
        }
        self.method.advance()
    }

    fn current(&self) -> Iterate<'_> {
        self.method.current()
    }

    fn scale(&self, value: f64) -> f64 {
        self.method.scale(value)
    }
}
