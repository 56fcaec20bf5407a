//! The number of steps of a user's equation.
//!
//! Training bends an equation's constants to make up for the error of its steps. So the steps are
//! halved until that no longer changes the predictions, at the guess and again after each fit.

use faer::Mat;

use super::fit::joined;
use crate::engine;
use crate::{Error, Fit, Flow, Network, Precision, Problem, Trainer};

/// The most times that the steps are halved.
const HALVINGS: usize = 8;

/// The harmless error of the steps: shares of the predictions' size and of their misfit to the data.
const HARMLESS: [f64; 2] = [1e-7, 1e-3];
const HARMLESS_IN_SINGLE: [f64; 2] = [1e-4, 1e-3];

/// The error that is accepted once the halvings are spent: a field with a jump gains little from each.
const TOLERABLE: [f64; 2] = [1e-3, 0.1];

/// Trains from `start`, with steps that are short enough for the parameters that it ends at.
pub(super) fn train(start: Network, problem: &Problem, trainer: &Trainer) -> Result<Fit, Error> {
    if !start
        .architecture()
        .stages()
        .iter()
        .any(|stage| stage.flow().is_some_and(Flow::is_equation))
    {
        return trainer.resume(&start, problem);
    }
    let mut left = HALVINGS;
    let (finer, _) = resolve(&start, problem, &mut left)?;
    let mut fit = trainer.train_on(finer.as_ref().unwrap_or(&start), problem)?;
    while trainer.iterations.is_none() {
        match resolve(&fit.network, problem, &mut left)? {
            (Some(finer), _) => {
                let next = trainer.train_on(&finer, problem)?;
                fit = Fit { history: joined(fit.history, &next.history), ..next };
            }
            (None, true) => break,
            (None, false) => return Err(Error::Unresolved { last: Box::new(fit) }),
        }
    }
    if trainer.iterations.is_some() {
        // No more training may follow, but the result must still solve its equation.
        fit.network = resolve(&fit.network, problem, &mut left)?.0.unwrap_or(fit.network);
        engine::check_steps(&fit.network, problem.input_rows())?;
    }
    Ok(fit)
}

/// The network with shorter steps, if it needs them and halvings are `left`, and whether the steps
/// that it ends with will do.
fn resolve(
    network: &Network,
    problem: &Problem,
    left: &mut usize,
) -> Result<(Option<Network>, bool), Error> {
    let single = network.architecture().precision() == Precision::Single;
    let harmless = if single { HARMLESS_IN_SINGLE } else { HARMLESS };
    let (mut found, mut coarse) = (None, engine::predict(network, problem.input_rows())?);
    loop {
        let finer = found.as_ref().unwrap_or(network).refine_where(2, Flow::is_equation)?;
        let fine = engine::predict(&finer, problem.input_rows())?;
        let resolved = agree(&coarse, &fine, problem, if *left > 0 { harmless } else { TOLERABLE });
        let resolved = resolved && suffice(found.as_ref().unwrap_or(network), problem)?;
        if resolved || *left == 0 {
            return Ok((found, resolved));
        }
        (found, coarse, *left) = (Some(finer), fine, *left - 1);
    }
}

/// Whether the steps do for each sample, however small it is beside the others.
fn suffice(network: &Network, problem: &Problem) -> Result<bool, Error> {
    match engine::check_steps(network, problem.input_rows()) {
        Err(Error::CoarseSteps { .. }) => Ok(false),
        other => other.map(|()| true),
    }
}

/// Whether two predictions are finite, and differ by no more than is allowed in any output.
fn agree(
    coarse: &Mat<f64>,
    fine: &Mat<f64>,
    problem: &Problem,
    [of_size, of_misfit]: [f64; 2],
) -> bool {
    (0..problem.outputs).all(|output| {
        let (mut gap, mut allowed) = (0.0, 0.0);
        for sample in 0..problem.samples() {
            let (fine, target) = (fine[(sample, output)], problem.target(sample)[output]);
            gap += (fine - coarse[(sample, output)]).abs();
            allowed += of_size * fine.abs() + of_misfit * (fine - target).abs();
        }
        gap.is_finite() && gap <= allowed
    })
}
