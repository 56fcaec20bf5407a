//! The weight of each output of an equation.
//!
//! An equation's outputs keep their units, so the largest would decide a plain sum of squares. Each
//! is weighted by the inverse of its own mean squared misfit instead, which gives the likeliest
//! constants when the noise of each output is unknown.

use faer::Mat;

use crate::{Error, Fit, Loss, Network, Problem, Trainer, engine};

/// The most fits. The weights of noisy data settle in two or three.
const ROUNDS: usize = 8;

/// Weights have settled when none changes by more than this factor against another.
const SETTLED: f64 = 1.5;

/// A misfit below this share of an output's variance is integration error, not noise.
const EXACT: f64 = 1e-10;

/// A fit ignores gains that are tiny beside its first objective. If that was this many times the
/// targets' variance, the fit may have stopped too early, so another follows.
const FAR: f64 = 100.0;

/// An output that varies by less than this share of its mean is constant.
const ROUNDING: f64 = 1e3 * f64::EPSILON;

/// Runs `train` from `start`, and again from its result until the weights settle.
///
/// With a penalty or a running cost the outputs are not weighted, since that would change their
/// balance with the misfit.
pub(super) fn train(
    start: &Network,
    problem: &Problem,
    trainer: &Trainer,
    train: impl Fn(&Network, &Problem) -> Result<Fit, Error>,
) -> Result<Fit, Error> {
    if problem.objective.loss != Loss::Squared {
        return train(start, problem);
    }
    let variances = variances(problem);
    let balanced = problem.objective.is_bare() && variances.iter().all(|v| v.is_normal());
    let total: f64 = variances.iter().sum();
    // The weighted variances add up to the plain ones, so that the objective keeps its size.
    let weights = |noise: &[f64]| -> Vec<f64> {
        let sum: f64 = variances.iter().zip(noise).map(|(variance, noise)| variance / noise).sum();
        noise.iter().map(|noise| if balanced { total / sum / noise } else { 1.0 }).collect()
    };
    let mut problem = Problem { output_weights: weights(&variances), ..problem.clone() };
    let mut fit = train(start, &problem)?;
    let mut first = fit.history[0].objective;
    for _ in 1..if trainer.iterations.is_none() { ROUNDS } else { 0 } {
        let misfits = mean_squares(&problem, &engine::predict(&fit.network, problem.input_rows())?);
        let noise: Vec<_> = misfits.iter().zip(&variances).map(|(m, v)| m.max(EXACT * v)).collect();
        let output_weights = weights(&noise);
        let changes =
            output_weights.iter().zip(&problem.output_weights).map(|(new, old)| new / old);
        let change = changes.clone().fold(0.0, f64::max) / changes.fold(f64::MAX, f64::min);
        let last = fit.history[fit.iterations()].objective;
        if change <= SETTLED && first <= FAR * total.max(last.abs()) {
            break;
        }
        problem.output_weights = output_weights;
        let next = train(&fit.network, &problem)?;
        first = next.history[0].objective;
        fit = next.after(fit);
    }
    Ok(fit)
}

/// The variance of each output. One that does not vary is measured by its size, and one that is
/// always zero by the largest of the others.
fn variances(problem: &Problem) -> Vec<f64> {
    let (samples, outputs) = (problem.samples(), problem.outputs);
    let mean = |j: usize| {
        let sum: f64 = (0..samples).map(|s| problem.weight(s) * problem.target(s)[j]).sum();
        sum / (problem.mean_weight * samples as f64)
    };
    let means: Vec<f64> = (0..outputs).map(mean).collect();
    let mut variances = mean_squares(problem, &Mat::from_fn(samples, outputs, |_, j| means[j]));
    for (variance, mean) in variances.iter_mut().zip(means) {
        if *variance <= (ROUNDING * mean).powi(2) {
            *variance = mean * mean;
        }
    }
    let largest = variances.iter().copied().fold(0.0, f64::max);
    variances.into_iter().map(|variance| if variance > 0.0 { variance } else { largest }).collect()
}

/// The weighted mean of each output's squared residual.
fn mean_squares(problem: &Problem, predictions: &Mat<f64>) -> Vec<f64> {
    let mass = problem.mean_weight * problem.samples() as f64;
    let of_output = |j: usize| {
        let square = |s: usize| (predictions[(s, j)] - problem.target(s)[j]).powi(2);
        (0..problem.samples()).map(|s| problem.weight(s) * square(s)).sum::<f64>() / mass
    };
    (0..problem.outputs).map(of_output).collect()
}
