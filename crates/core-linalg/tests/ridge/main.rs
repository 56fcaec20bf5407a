//! Kernels, features and the ridge fit, against their formulas and plain dense algebra.

mod fits;
mod kernels;

use core_linalg::faer::{Mat, MatRef};
use core_linalg::kernel::Family;
use core_linalg::random::Stream;

fn uniform(rows: usize, columns: usize, seed: u64) -> Mat<f64> {
    let mut stream = Stream::new(seed, 0);
    Mat::from_fn(rows, columns, |_, _| stream.between(-1.0, 1.0))
}

fn distance(a: &Mat<f64>, b: &Mat<f64>) -> f64 {
    (a - b).norm_max()
}

/// Every built-in family, for two inputs. The first six are twice differentiable.
fn families() -> [Family; 8] {
    [
        Family::Gaussian,
        Family::Matern32,
        Family::Matern52,
        Family::Periodic { periods: vec![2.5, f64::INFINITY] },
        Family::Polynomial { degree: 3, offset: 0.5 },
        Family::Linear,
        Family::Matern12,
        Family::Laplacian,
    ]
}

/// Central differences of `f`, laid out as gradients are.
fn differences(x: &Mat<f64>, f: impl Fn(MatRef<f64>) -> Mat<f64>) -> Mat<f64> {
    let (rows, inputs, step) = (x.nrows(), x.ncols(), 1e-5);
    let moved = |input, by: f64| {
        f(Mat::from_fn(rows, inputs, |i, a| x[(i, a)] + if a == input { by } else { 0.0 }).as_ref())
    };
    let changes: Vec<Mat<f64>> = (0..inputs).map(|a| moved(a, step) - moved(a, -step)).collect();
    let entry = |i, j: usize| changes[j % inputs][(i, j / inputs)] / (2.0 * step);
    Mat::from_fn(rows, inputs * changes[0].ncols(), entry)
}
