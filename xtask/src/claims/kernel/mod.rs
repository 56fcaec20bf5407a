//! Section 3.1: parametric and kernel regression.

mod learning;
mod parametric;
mod representer;

use core_linalg::random::Stream;
use faer::Mat;
use supervised_kernel::Model;

use crate::reproduce::Claim;

pub const CLAIMS: &[Claim] = &[parametric::CLAIM, representer::CLAIM, learning::CLAIM];

/// The standard deviation of the noise in every experiment.
const NOISE: f64 = 0.2;

/// The function to be learned, on the interval from −1 to 1.
fn truth(x: f64) -> f64 {
    (5.0 * x).sin() / (1.0 + 4.0 * x * x)
}

/// Uniform points, and noisy values there.
fn observations(rows: usize, seed: u64) -> (Mat<f64>, Mat<f64>) {
    let mut stream = Stream::new(seed, 0);
    let x = Mat::from_fn(rows, 1, |_, _| stream.between(-1.0, 1.0));
    let y = Mat::from_fn(rows, 1, |i, _| truth(x[(i, 0)]) + NOISE * stream.normal());
    (x, y)
}

/// Evenly spaced points, and a model's values there.
fn curve(model: &Model) -> anyhow::Result<Vec<(f64, f64)>> {
    let x = Mat::from_fn(200, 1, |i, _| (i as f64 + 0.5) / 100.0 - 1.0);
    let y = model.predict(x.as_ref())?;
    Ok((0..200).map(|i| (x[(i, 0)], y[(i, 0)])).collect())
}

/// The root mean square of a model's difference from `other`.
fn distance(model: &Model, other: impl Fn(usize, f64) -> f64) -> anyhow::Result<f64> {
    let points = curve(model)?;
    let squares = points.iter().enumerate().map(|(i, &(x, y))| (y - other(i, x)).powi(2));
    Ok((squares.sum::<f64>() / points.len() as f64).sqrt())
}
