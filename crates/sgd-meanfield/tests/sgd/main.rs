//! The crate against closed forms, theorems and independent computations.

mod controlled;
mod ensembles;
mod errors;
mod hostile;
mod moments;
mod objectives;
mod saving;
mod tuning;

use proptest::test_runner::{Config, RngSeed};
use sgd_meanfield::faer::{Mat, mat};
use sgd_meanfield::{Estimate, Objective, Stream};

fn config(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::with_cases(cases) }
}

/// a x²/2, with gradient noise of variance `noise`.
fn parabola(a: f64, noise: f64) -> Objective {
    Objective::quadratic(mat![[a]].as_ref(), &[0.0], mat![[noise]].as_ref()).unwrap()
}

/// Gaussian features, and targets near the sum of each row.
fn regression(rows: usize, columns: usize, seed: u64) -> (Mat<f64>, Vec<f64>) {
    let mut stream = Stream::new(seed, 0);
    let features = Mat::from_fn(rows, columns, |_, _| stream.normal());
    let targets = features.row_iter().map(|row| row.sum() + stream.normal()).collect();
    (features, targets)
}

fn labels(targets: &[f64]) -> Vec<f64> {
    targets.iter().map(|&y| f64::from(y > 0.0)).collect()
}

#[track_caller]
fn assert_close(found: f64, expected: f64, relative: f64) {
    assert!((found - expected).abs() <= relative * expected.abs(), "{found} is not {expected}");
}

#[track_caller]
fn assert_covers(estimate: Estimate, expected: f64) {
    let gap = (estimate.value - expected).abs();
    assert!(gap <= 4.0 * estimate.standard_error, "{estimate:?} is far from {expected}");
}
