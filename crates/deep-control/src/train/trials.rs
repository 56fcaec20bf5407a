//! Rough fits with a weight decay, judged on samples that they did not see.

use core_linalg::parallel;
use core_linalg::random::Stream;

use super::descent::{self, Iterate, Iteration};
use super::holdout::{hold_out, unpenalised};
use super::quasi_newton::QuasiNewton;
use super::tuning::with_weight;
use crate::engine::{Evaluator, Samples};
use crate::{Error, Loss, Precision, Trainer};

/// Folds of a fifth of the samples are held out in turn until this many samples have been.
const JUDGES: usize = 240;

/// A fit that beats its rival on the samples that it sees is given up once it is this much worse on
/// the others, which is checked after every `LOOK` iterations.
const OVERFIT: f64 = 1.25;
const LOOK: usize = 8;

/// The steps that a rough fit remembers.
const MEMORY: usize = 8;

/// With fewer samples than this, a fit is never given up and has its usual memory. There the held-out
/// loss can rise before it falls, and both shortcuts would favour too strong a decay.
const MANY: usize = 500;

/// The folds of a problem.
pub(super) struct Trials<'a> {
    evaluator: Evaluator<'a>,
    judge: Evaluator<'a>,
    trainer: Trainer,
    /// The samples that each fold keeps, and those that it holds out.
    folds: Vec<(Vec<usize>, Vec<usize>)>,
    ignorant: f64,
}

/// What a weight of the decay gave.
pub(super) struct Trial {
    pub weight: f64,
    /// The mean held-out loss.
    pub loss: f64,
    /// The same for classes once overconfidence is forgiven: it shows how well they are told apart.
    pub tempered: f64,
    /// Each fold's held-out loss and parameters.
    pub fits: Vec<(f64, Vec<f64>)>,
}

impl<'a> Trials<'a> {
    /// `ignorant` is the objective of a network that has learnt nothing.
    pub fn new(evaluator: &Evaluator<'a>, trainer: &Trainer, ignorant: f64) -> Self {
        let (problem, mut evaluator) = (evaluator.problem, evaluator.clone());
        if evaluator.network().architecture().absorbs_units() == [true; 2] {
            // Single precision is enough to compare rough fits of standardised data.
            evaluator.precision = Precision::Single;
        }
        let folds = (0..JUDGES.div_ceil(problem.samples() / 5).min(5))
            .map(|fold| hold_out(problem, 5, fold, &mut Stream::new(trainer.seed, 1)))
            .collect();
        let tolerance = (10.0 * trainer.tolerance).max(0.01);
        let trainer = Trainer { tolerance, ..trainer.clone() };
        Self { judge: unpenalised(&evaluator), evaluator, trainer, folds, ignorant }
    }

    /// Tries `weight` against a `rival`, from whose parameters it starts if `warm`.
    pub fn run(&self, weight: f64, rival: Option<&Trial>, warm: bool) -> Result<Trial, Error> {
        let visits = self.evaluator.problem.samples() * self.folds.len();
        let work = 50.0 * self.evaluator.cost() * visits as f64;
        let hasty = self.evaluator.problem.samples() >= MANY;
        let fits =
            parallel::try_map(self.folds.iter().enumerate(), work, |(fold, (kept, held))| {
                let evaluator = with_weight(&self.evaluator, weight, kept.len());
                let (kept, held) = (Samples::Listed(kept), Samples::Listed(held));
                let (mut start, mut bar) = (evaluator.network().parameters(), None);
                if let Some((loss, parameters)) = rival.map(|rival| &rival.fits[fold]) {
                    if hasty {
                        bar = Some([evaluator.at(parameters, kept, None)?, OVERFIT * loss]);
                    }
                    start = if warm { parameters } else { start };
                }
                let method = QuasiNewton::new(&evaluator, kept, start.to_vec())?;
                let method =
                    if hasty { method.with_memory(MEMORY) } else { method }.below(self.ignorant);
                let watched = Watched { method, judge: &self.judge, held, bar, iterations: 0 };
                let parameters = descent::run(watched, &self.trainer)?.parameters;
                Ok::<_, Error>((self.judge.at(&parameters, held, None)?, parameters))
            })?;
        let loss = fits.iter().map(|fit| fit.0).sum::<f64>() / fits.len() as f64;
        Ok(Trial { weight, loss, tempered: self.tempered(&fits, loss)?, fits })
    }

    /// The least of `loss` and the mean held-out losses with the logits halved up to three times.
    fn tempered(&self, fits: &[(f64, Vec<f64>)], mut loss: f64) -> Result<f64, Error> {
        let architecture = self.judge.network().architecture();
        let read_out = architecture.parameters_of(architecture.stages().len() - 1);
        if self.judge.problem.objective.loss == Loss::Squared || !architecture.absorbs_units()[1] {
            return Ok(loss);
        }
        for factor in [0.5, 0.25, 0.125] {
            let mut total = 0.0;
            for ((_, parameters), (_, held)) in fits.iter().zip(&self.folds) {
                let mut parameters = parameters.clone();
                parameters[read_out.clone()].iter_mut().for_each(|parameter| *parameter *= factor);
                total += self.judge.at(&parameters, Samples::Listed(held), None)?;
            }
            loss = loss.min(total / fits.len() as f64);
        }
        Ok(loss)
    }
}

/// L-BFGS that ends when it overfits.
struct Watched<'a> {
    method: QuasiNewton<'a>,
    judge: &'a Evaluator<'a>,
    held: Samples<'a>,
    /// The rival's objective, and the held-out loss that is too high below it.
    bar: Option<[f64; 2]>,
    iterations: usize,
}

impl Iteration for Watched<'_> {
    fn advance(&mut self) -> Result<bool, Error> {
        self.iterations += 1;
        let now = self.method.current();
        if let Some([objective, too_high]) = self.bar
            && self.iterations.is_multiple_of(LOOK)
            && now.value < objective
            && self.judge.at(now.point, self.held, None)? > too_high
        {
            return Ok(false);
        }
        self.method.advance()
    }

    fn current(&self) -> Iterate<'_> {
        self.method.current()
    }

    fn ceiling(&self) -> f64 {
        self.method.ceiling()
    }
}
