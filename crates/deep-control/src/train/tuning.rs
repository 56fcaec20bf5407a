//! The choice of a weight decay.
//!
//! A *weight* here multiplies `|θ|²` beside the sum of the losses, not their mean, so that one range
//! of weights suits any number of samples. The *baseline* is the objective of the network whose
//! parameters are all zero, which has learnt nothing.

use super::quasi_newton::QuasiNewton;
use super::trials::{HELD_OUT_SHARE, Trial, Trials, rough, with_weight};
use super::{descent, table};
use crate::engine::Evaluator;
use crate::{Error, Fit, Loss, Method, Stop, Trainer};

/// The search starts at a weight of one, and goes through one of these lists while it gains.
const WEAKER: [f64; 4] = [0.1, 0.01, 1e-3, 1e-4];
const STRONGER: [f64; 3] = [3.0, 10.0, 30.0];

/// A weaker decay must cut the held-out loss to this share, as the final fit trains longer and may
/// overfit.
const CLEAR_GAIN: f64 = 0.95;

/// Once the held-out loss is below this share of the baseline, the next trial starts from the best
/// so far. Until then it starts afresh, as a strong decay can leave units at zero, which is a saddle.
const WELL_FITTED: f64 = 0.05;

/// Above this share of the baseline, the decay may be too strong for anything to be learnt. So the
/// search goes on past a trial whose loss is within a factor `TIE` of the best.
const POORLY_FITTED: f64 = 0.5;
const TIE: f64 = 1.1;

/// The most that the final fit's [floor](QuasiNewton::floor) may be, as a share of the baseline. A
/// larger held-out loss can come from gaps in the folds, which the whole data fill.
const HIGHEST_FLOOR: f64 = 1e-3;

/// With fewer samples than this, or than two for each class, none can be held out. The weight is then
/// `UNTUNED`, which all but interpolates.
const FEWEST: usize = 10;
const UNTUNED: f64 = 0.01;

/// A table of classes whose columns have at most this many values is a truth table, to be reproduced.
const TRUTH_TABLE_LEVELS: usize = 4;

/// The weights for SGD and Adam. They count at least `USUAL_SAMPLES` samples, since on fewer an
/// untested decay could keep the network from fitting.
const USUAL_FOR_REGRESSION: f64 = 1.0;
const USUAL_FOR_CLASSES: f64 = 3.0;
const USUAL_SAMPLES: usize = 1000;

/// The objective with a decay that serves most large data, where a search would cost too much.
pub(super) fn usual<'a>(evaluator: &Evaluator<'a>) -> Evaluator<'a> {
    let weight = match evaluator.problem.objective.loss {
        Loss::Squared => USUAL_FOR_REGRESSION,
        Loss::CrossEntropy => USUAL_FOR_CLASSES,
    };
    with_weight(evaluator, weight, evaluator.problem.samples().max(USUAL_SAMPLES))
}

/// L-BFGS with the decay that does best on held-out samples.
pub(super) fn train(evaluator: &Evaluator, trainer: &Trainer) -> Result<Fit, Error> {
    let (problem, random) = (evaluator.problem, evaluator.network().parameters());
    let baseline = evaluator.at(&vec![0.0; random.len()], problem.all(), None)?;
    let levels = table::levels(problem);
    let untunable = problem.samples() < FEWEST
        || (problem.objective.loss == Loss::CrossEntropy
            && (problem.samples() < 2 * problem.outputs
                || levels.is_some_and(|levels| levels <= TRUTH_TABLE_LEVELS)));
    let best = (!untunable).then(|| search(evaluator, trainer, baseline)).transpose()?;
    let (weight, start, floor) = match best {
        // A full table is to be fitted even if its rows do not predict each other.
        Some(mut best) if levels.is_none() || best.loss < CLEAR_GAIN * baseline => {
            let floor = (HELD_OUT_SHARE * best.loss).min(HIGHEST_FLOOR * baseline);
            (best.weight, best.parameters.swap_remove(0), floor)
        }
        _ => (UNTUNED, random.to_vec(), 0.0),
    };
    let descend = |evaluator: &Evaluator, start: Vec<f64>| {
        let mut method = QuasiNewton::new(evaluator, problem.all(), start)?;
        (method.baseline, method.floor) = (baseline, floor);
        descent::run(method, trainer)
    };
    // Single precision covers most of the way at half the cost, and the network's own finishes.
    let exact = with_weight(evaluator, weight, problem.samples());
    let rough = rough(&exact);
    let mut run = descend(&rough, start)?;
    if rough.precision != exact.precision && run.stop != Stop::Exhausted {
        run = descend(&exact, run.parameters.clone())?.after(run);
    }
    run.conclude(&exact, Method::Lbfgs)
}

fn search(evaluator: &Evaluator, trainer: &Trainer, baseline: f64) -> Result<Trial, Error> {
    let trials = Trials::new(evaluator, trainer, baseline);
    let mut best = trials.run(1.0, None)?;
    for weight in WEAKER {
        let trial = trials.run(weight, (best.loss < WELL_FITTED * baseline).then_some(&best))?;
        let undecided = best.loss > POORLY_FITTED * baseline && trial.loss < TIE * best.loss;
        if trial.loss < CLEAR_GAIN * best.loss {
            best = trial;
        } else if !undecided {
            break;
        }
    }
    if best.weight == 1.0 {
        for weight in STRONGER {
            match trials.run(weight, Some(&best))? {
                trial if trial.loss < best.loss => best = trial,
                _ => break,
            }
        }
    }
    Ok(best)
}
