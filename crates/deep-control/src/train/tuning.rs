//! The choice of a weight decay.

use super::quasi_newton::QuasiNewton;
use super::trials::{Trial, Trials};
use super::{descent, table};
use crate::engine::Evaluator;
use crate::{Error, Fit, Loss, Method, Trainer};

/// Weights of `|θ|²` beside the sum of the losses. The search starts at one and goes either way.
const WEAKER: [f64; 4] = [0.1, 0.01, 1e-3, 1e-4];
const STRONGER: [f64; 3] = [3.0, 10.0, 30.0];

/// A weaker decay must cut the held-out loss to this share, as longer training may overfit it.
const CLEAR_GAIN: f64 = 0.95;

/// With fewer samples than this, or than two for each class, none can be spared. The weight is then
/// `UNTUNED`, which all but interpolates.
const FEWEST: usize = 10;
const UNTUNED: f64 = 0.01;

/// A table of classes whose columns have at most this many values is a truth table, to be reproduced.
const LOGICAL: usize = 4;

/// The objective with a decay that serves most large data, where a search would cost too much.
pub(super) fn usual<'a>(evaluator: &Evaluator<'a>) -> Evaluator<'a> {
    let weight = if evaluator.problem.objective.loss == Loss::Squared { 1.0 } else { 3.0 };
    with_weight(evaluator, weight, evaluator.problem.samples().max(1000))
}

/// L-BFGS with the decay that does best on held-out samples.
pub(super) fn train(evaluator: &Evaluator, trainer: &Trainer) -> Result<Fit, Error> {
    let problem = evaluator.problem;
    let (levels, ignorant) = (table::levels(problem), ignorant(evaluator)?);
    let untunable = problem.samples() < FEWEST
        || (problem.objective.loss == Loss::CrossEntropy
            && (problem.samples() < 2 * problem.outputs
                || levels.is_some_and(|levels| levels <= LOGICAL)));
    let best = (!untunable).then(|| search(evaluator, trainer, ignorant)).transpose()?;
    // A table whose rows do not predict each other is still to be fitted.
    let (weight, start) = match best {
        Some(mut best) if levels.is_none() || best.loss < CLEAR_GAIN * ignorant => {
            (best.weight, best.fits.swap_remove(0).1)
        }
        _ => (UNTUNED, evaluator.network().parameters().to_vec()),
    };
    let evaluator = with_weight(evaluator, weight, problem.samples());
    let run =
        descent::run(QuasiNewton::new(&evaluator, problem.all(), start)?.below(ignorant), trainer)?;
    run.conclude(&evaluator, Method::Lbfgs)
}

fn search(evaluator: &Evaluator, trainer: &Trainer, ignorant: f64) -> Result<Trial, Error> {
    let trials = Trials::new(evaluator, trainer, ignorant);
    let mut best = trials.run(1.0, None, false)?;
    for weight in WEAKER {
        if evaluator.problem.objective.loss == Loss::CrossEntropy && best.loss < 0.005 * ignorant {
            // The classes are apart, and a weaker decay would only add confidence.
            break;
        }
        // Without noise there is nothing to overfit, and the trials differ by where they stopped.
        let noiseless = best.loss < 1e-3 * ignorant;
        // Otherwise a trial starts afresh, as a stronger decay can leave the weights at a saddle.
        let trial = trials.run(weight, Some(&best), noiseless)?;
        // A tie means little while the decay is too strong for anything to be learnt.
        let undecided = best.loss > 0.5 * ignorant && trial.loss < 1.1 * best.loss;
        let allowed = if noiseless { 5.0 } else { CLEAR_GAIN };
        if trial.loss < allowed * best.loss {
            best = trial;
        } else if !undecided {
            break;
        }
    }
    if best.weight == 1.0 {
        for weight in STRONGER {
            match trials.run(weight, Some(&best), true)? {
                // Knowing nothing scores better than overconfidence, but classifies worse.
                trial if trial.loss < best.loss && CLEAR_GAIN * trial.tempered < best.tempered => {
                    best = trial
                }
                _ => break,
            }
        }
    }
    Ok(best)
}

/// The objective of the network whose parameters are all zero.
fn ignorant(evaluator: &Evaluator) -> Result<f64, Error> {
    let nothing = vec![0.0; evaluator.network().parameters().len()];
    Ok(evaluator.at(&nothing, evaluator.problem.all(), None)?)
}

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
