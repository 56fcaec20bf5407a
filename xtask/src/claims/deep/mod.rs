//! Networks as controlled systems: sections 3.2 and 3.3 of the survey, and the slides.

mod approximation;
mod flow;
mod limit;
mod principle;
mod race;
mod regulator;
mod supervised;

use deep_control::{Architecture, Error, Fit, Mat, Network, Objective, Problem};

use crate::reproduce::Claim;

pub const CLAIMS: &[Claim] = &[
    approximation::WIDTH,
    approximation::DEPTH,
    limit::CLAIM,
    principle::ADJOINT,
    principle::SUCCESSIVE,
    race::CLAIM,
    approximation::NARROW,
    supervised::PENALTY,
    supervised::CLASSIFIER,
    supervised::DESCENT,
    supervised::LAST_LAYER,
    regulator::CLAIM,
    flow::SEPARATION,
    flow::LIFT,
];

/// `count` equally spaced points from `low` to `high`, and `function` at each, as columns.
fn graph(count: usize, low: f64, high: f64, function: impl Fn(f64) -> f64) -> [Mat<f64>; 2] {
    let x = Mat::from_fn(count, 1, |i, _| low + (high - low) * i as f64 / (count - 1) as f64);
    let y = Mat::from_fn(count, 1, |i, _| function(x[(i, 0)]));
    [x, y]
}

fn misses(network: &Network, [x, y]: &[Mat<f64>; 2]) -> anyhow::Result<Mat<f64>> {
    Ok(network.predict(x.as_ref())? - y)
}

fn mean_square(misses: &Mat<f64>) -> f64 {
    misses.squared_norm_l2() / misses.nrows() as f64
}

fn decay(weight_decay: f64) -> Objective {
    Objective { weight_decay: Some(weight_decay), ..Objective::default() }
}

/// The relative gap between what a tiny step along the gradient gains, and what it promises.
/// Training often gets somewhere on a wrong gradient too.
fn slope_error(problem: &Problem, architecture: &Architecture) -> anyhow::Result<f64> {
    const RATE: f64 = 1e-7;
    let start = Network::random(architecture, 0);
    let next = problem.gradient_descent(&start, RATE, 1)?;
    let moves = start.parameters().iter().zip(next.parameters());
    let promised = moves.map(|(old, new)| (new - old).powi(2)).sum::<f64>() / RATE;
    Ok(((problem.value(&start)? - problem.value(&next)?) / promised - 1.0).abs())
}

/// The fit, even of a run that diverged: its `stop` tells.
fn however_it_ended(outcome: Result<Fit, Error>) -> anyhow::Result<Fit> {
    match outcome {
        Err(Error::Diverged { last }) => Ok(*last),
        other => Ok(other?),
    }
}
