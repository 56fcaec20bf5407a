//! L-BFGS on the discrete adjoint.

use core_linalg::optimize::Lbfgs;

use super::descent::{self, Iterate, Iteration};
use super::fit::Run;
use super::metric::Metric;
use crate::engine::{Evaluator, Samples};
use crate::{Error, Stop, Trainer};

/// The most times that the fit of an equation starts again from where it stopped.
const RESTARTS: usize = 50;

/// The constants of an equation are fitted at least to this tolerance.
const LOOSEST_TOLERANCE: f64 = 0.01;

/// L-BFGS on all samples.
///
/// The constants of an equation can differ in size by many orders, or lie along a narrow valley, so
/// that progress stalls far from the minimum. Their fit is therefore restarted with the Gauss-Newton
/// matrix as its preconditioner, until a Gauss-Newton step predicts no gain.
pub(super) fn train(evaluator: &Evaluator, trainer: &Trainer) -> Result<Run, Error> {
    let (network, samples) = (evaluator.network(), evaluator.problem.all());
    let mut method = QuasiNewton::new(evaluator, samples, network.parameters().to_vec())?;
    let Some(sizes) = network.architecture().natural_sizes() else {
        return descent::run(method, trainer);
    };
    method.metric = Some(Metric::of_sizes(&sizes, method.lbfgs.gradient()));
    if trainer.iterations.is_some() || !Metric::is_measurable(evaluator) {
        return descent::run(method, trainer);
    }
    // The objective is quadratic near its minimum, so this resolves the constants to the tolerance.
    let negligible = trainer.tolerance.min(LOOSEST_TOLERANCE).powi(2);
    let mut run = descent::run(QuasiNewton { negligible, ..method }, trainer)?;
    for _ in 0..RESTARTS {
        if !matches!(run.stop, Stop::Stalled | Stop::Stationary) {
            return Ok(run);
        }
        let Some((metric, passes)) = Metric::of_outputs(evaluator, &run.parameters)? else {
            return Ok(run);
        };
        let method = QuasiNewton::new(evaluator, samples, run.parameters.clone())?;
        let least_gain = negligible * run.value();
        if metric.predicted_gain(method.lbfgs.gradient()) <= least_gain {
            return Ok(run);
        }
        let (metric, evaluations) = (Some(metric), passes + 1);
        let next =
            descent::run(QuasiNewton { metric, evaluations, negligible, ..method }, trainer)?;
        let gain = run.value() - next.value();
        run = next.after(run);
        if gain <= trainer.tolerance * run.value() {
            return Ok(run);
        }
    }
    Ok(Run { stop: Stop::Exhausted, ..run })
}

/// L-BFGS on some of the samples.
pub(super) struct QuasiNewton<'a> {
    evaluator: &'a Evaluator<'a>,
    samples: Samples<'a>,
    lbfgs: Lbfgs,
    evaluations: usize,
    metric: Option<Metric>,
    /// The objective of a network that has learnt nothing. Training crosses a plateau just below it,
    /// so there gains are measured against the distance from it.
    pub baseline: f64,
    /// Gains are measured against this, once the objective is smaller.
    pub floor: f64,
    /// A step that gains less than this share of the objective is the last.
    negligible: f64,
    settled: bool,
}

impl<'a> QuasiNewton<'a> {
    pub fn new(
        evaluator: &'a Evaluator<'a>,
        samples: Samples<'a>,
        start: Vec<f64>,
    ) -> Result<Self, Error> {
        let lbfgs = Lbfgs::start(start, &mut |point, gradient| {
            evaluator.at(point, samples, Some(gradient))
        })?;
        Ok(Self {
            evaluator,
            samples,
            lbfgs,
            evaluations: 1,
            metric: None,
            baseline: f64::INFINITY,
            floor: 0.0,
            negligible: 0.0,
            settled: false,
        })
    }

    /// Sets how many past steps shape the direction.
    pub fn with_memory(self, memory: usize) -> Self {
        Self { lbfgs: self.lbfgs.with_memory(memory), ..self }
    }
}

impl Iteration for QuasiNewton<'_> {
    fn advance(&mut self) -> Result<bool, Error> {
        if self.settled {
            return Ok(false);
        }
        let before = self.lbfgs.value();
        let mut objective = |point: &[f64], gradient: &mut [f64]| {
            self.evaluations += 1;
            self.evaluator.at(point, self.samples, Some(gradient))
        };
        let moved = match &self.metric {
            None => self.lbfgs.step(&mut objective)?,
            Some(metric) => {
                self.lbfgs.step_preconditioned(&mut objective, &|vector| metric.apply(vector))?
            }
        };
        self.settled = before - self.lbfgs.value() < self.negligible * before.abs();
        Ok(moved)
    }

    fn current(&self) -> Iterate<'_> {
        let (lbfgs, visits) = (&self.lbfgs, self.evaluations * self.samples.len());
        let passes = visits as f64 / self.evaluator.problem.samples() as f64;
        Iterate { point: lbfgs.point(), value: lbfgs.value(), gradient: lbfgs.gradient(), passes }
    }

    fn scale(&self, value: f64) -> f64 {
        value.abs().max(self.floor).min((self.baseline - value).abs())
    }
}
