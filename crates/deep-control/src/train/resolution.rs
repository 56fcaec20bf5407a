//! The number of steps of a user's equation.
//!
//! Training biases an equation's constants to make up for the error of its steps. So the steps are
//! halved until that no longer changes the predictions, at the guess and again after each fit.

use faer::Mat;

use crate::engine;
use crate::{Error, Fit, Flow, Network, Precision, Problem, Trainer};

/// The most times that the steps are halved.
const HALVINGS: usize = 8;

/// The change of the predictions that halving the steps may cause: the sum of a share of their size
/// and a share of their misfit to the data.
#[derive(Clone, Copy)]
struct Allowance {
    of_size: f64,
    of_misfit: f64,
}

const HARMLESS: Allowance = Allowance { of_size: 1e-7, of_misfit: 1e-3 };
const HARMLESS_IN_SINGLE: Allowance = Allowance { of_size: 1e-4, ..HARMLESS };

/// What is accepted after the last halving, since a field with a jump gains little from each.
const TOLERABLE: Allowance = Allowance { of_size: 1e-3, of_misfit: 0.1 };

/// Runs `train` from `start`, with steps that are short enough for the parameters that it ends at.
pub(super) fn train(
    mut start: Network,
    problem: &Problem,
    trainer: &Trainer,
    train: impl Fn(&Network) -> Result<Fit, Error>,
) -> Result<Fit, Error> {
    let mut left = HALVINGS;
    refine(&mut start, problem, &mut left)?;
    let mut fit = train(&start)?;
    loop {
        let before = left;
        let is_resolved = refine(&mut fit.network, problem, &mut left)?;
        if trainer.iterations.is_some() {
            // The iterations are spent, but the result must still solve its equation.
            return engine::check_steps(&fit.network, problem.input_rows()).map(|()| fit);
        }
        if left == before {
            return if is_resolved {
                Ok(fit)
            } else {
                Err(Error::Unresolved { last: Box::new(fit) })
            };
        }
        fit = train(&fit.network)?.after(fit);
    }
}

/// Halves the steps of `network` until they are short enough or no halvings are `left`, and returns
/// whether they are short enough.
fn refine(network: &mut Network, problem: &Problem, left: &mut usize) -> Result<bool, Error> {
    let single = network.architecture().precision() == Precision::Single;
    let harmless = if single { HARMLESS_IN_SINGLE } else { HARMLESS };
    let mut coarse = engine::predict(network, problem.input_rows())?;
    loop {
        let finer = network.refine_where(2, Flow::is_equation)?;
        let fine = engine::predict(&finer, problem.input_rows())?;
        let allowance = if *left > 0 { harmless } else { TOLERABLE };
        let is_resolved = agree(&coarse, &fine, problem, allowance) && suffice(network, problem)?;
        if is_resolved || *left == 0 {
            return Ok(is_resolved);
        }
        (*network, coarse, *left) = (finer, fine, *left - 1);
    }
}

/// Whether the steps are short enough for each sample, however small it is beside the others.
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
    Allowance { of_size, of_misfit }: Allowance,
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
