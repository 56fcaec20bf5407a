//! The choice of a weight decay.

use core_linalg::parallel;
use core_linalg::random::Stream;

use super::holdout::{hold_out, unpenalised};
use super::quasi_newton::QuasiNewton;
use super::{descent, table};
use crate::engine::{Evaluator, Samples};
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

/// Folds of a fifth of the samples are held out in turn until this many samples have been.
const JUDGES: usize = 240;

/// A weight's held-out loss, and the parameters that it gave on the first fold.
struct Trial {
    weight: f64,
    loss: f64,
    parameters: Vec<f64>,
}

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
        Some(best) if levels.is_none() || best.loss < CLEAR_GAIN * ignorant => {
            (best.weight, best.parameters)
        }
        _ => (UNTUNED, evaluator.network().parameters().to_vec()),
    };
    let evaluator = with_weight(evaluator, weight, problem.samples());
    let run =
        descent::run(QuasiNewton::new(&evaluator, problem.all(), start)?.below(ignorant), trainer)?;
    run.conclude(&evaluator, Method::Lbfgs)
}

fn search(evaluator: &Evaluator, trainer: &Trainer, ignorant: f64) -> Result<Trial, Error> {
    let count = evaluator.problem.samples();
    let folds: Vec<_> = (0..JUDGES.div_ceil(count / 5).min(5))
        .map(|fold| hold_out(evaluator.problem, 5, fold, &mut Stream::new(trainer.seed, 1)))
        .collect();
    let rough = Trainer { tolerance: (10.0 * trainer.tolerance).max(0.01), ..trainer.clone() };
    let judge = unpenalised(evaluator);
    // Every trial starts afresh: a strong decay can leave the weights at zero, which is a saddle.
    let try_weight = |weight: f64| {
        let work = 50.0 * evaluator.cost() * (count * folds.len()) as f64;
        let mut runs = parallel::try_map(&folds, work, |(kept, held)| {
            let evaluator = with_weight(evaluator, weight, kept.len());
            let start = evaluator.network().parameters().to_vec();
            let run = descent::run(
                QuasiNewton::new(&evaluator, Samples::Listed(kept), start)?.below(ignorant),
                &rough,
            )?;
            Ok::<_, Error>((
                judge.at(&run.parameters, Samples::Listed(held), None)?,
                run.parameters,
            ))
        })?;
        let loss = runs.iter().map(|run| run.0).sum::<f64>() / runs.len() as f64;
        Ok::<_, Error>(Trial { weight, loss, parameters: runs.swap_remove(0).1 })
    };

    let mut best = try_weight(1.0)?;
    for weight in WEAKER {
        if evaluator.problem.objective.loss == Loss::CrossEntropy && best.loss < 0.005 * ignorant {
            // The classes are apart, and a weaker decay would only add confidence.
            break;
        }
        let trial = try_weight(weight)?;
        // A tie means little while the decay is too strong for anything to be learnt.
        let undecided = best.loss > 0.5 * ignorant && trial.loss < 1.1 * best.loss;
        // Without noise there is nothing to overfit, and the trials differ by where they stopped.
        let allowed = if best.loss < 1e-3 * ignorant { 5.0 } else { CLEAR_GAIN };
        if trial.loss < allowed * best.loss {
            best = trial;
        } else if !undecided {
            break;
        }
    }
    if best.weight == 1.0 {
        for weight in STRONGER {
            match try_weight(weight)? {
                trial if trial.loss < best.loss => best = trial,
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

fn with_weight<'a>(evaluator: &Evaluator<'a>, weight: f64, samples: usize) -> Evaluator<'a> {
    let problem = evaluator.problem;
    let terms = if problem.objective.loss == Loss::Squared { problem.outputs } else { 1 };
    let mut weighted = evaluator.clone();
    weighted.penalty.weight_decay = weight / (samples * terms) as f64;
    weighted
}
