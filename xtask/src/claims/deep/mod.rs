//! Networks as controlled systems: sections 3.2 and 3.3 of the survey, and the slides.

mod approximation;
mod flow;
mod limit;
mod principle;
mod race;
mod regulator;
mod supervised;

use deep_control::{Error, Fit, Mat, Network, Objective};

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

/// The fit, even of a run that diverged: its `stop` tells.
fn however_it_ended(outcome: Result<Fit, Error>) -> anyhow::Result<Fit> {
    match outcome {
        Err(Error::Diverged { last }) => Ok(*last),
        other => Ok(other?),
    }
}
