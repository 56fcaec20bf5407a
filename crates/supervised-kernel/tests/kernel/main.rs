//! The fits against their objectives and plain dense algebra, on clean data and on awkward data.

mod defaults;
mod errors;
mod hostile;
mod repeats;
mod scale;
mod theorems;
mod traced;

use core_linalg::random::Stream;
use supervised_kernel::faer::{Mat, MatRef};
use supervised_kernel::{Data, Family, KernelRidge, LengthScale, Model, Penalty};

fn uniform(rows: usize, columns: usize, seed: u64) -> Mat<f64> {
    let mut stream = Stream::new(seed, 0);
    Mat::from_fn(rows, columns, |_, _| stream.between(-1.0, 1.0))
}

/// A smooth function of the first two inputs, plus normal noise.
fn surface(x: &Mat<f64>, noise: f64) -> Mat<f64> {
    let mut stream = Stream::new(99, 0);
    let value = |i| (3.0 * x[(i, 0)]).sin() + x[(i, 0)] * x[(i, 1)];
    Mat::from_fn(x.nrows(), 1, |i, _| value(i) + noise * stream.normal())
}

fn data<'a>(x: &'a Mat<f64>, y: &'a Mat<f64>) -> Data<'a> {
    Data::new(x.as_ref(), y.as_ref())
}

fn fixed(kernel: Family, scale: f64, ridge: f64) -> KernelRidge {
    let (length_scale, ridge) = (LengthScale::Fixed(vec![scale]), Penalty::Fixed(ridge));
    KernelRidge { kernel, length_scale, ridge, ..KernelRidge::default() }
}

fn root_mean_square(a: MatRef<f64>) -> f64 {
    a.norm_l2() / ((a.nrows() * a.ncols()) as f64).sqrt()
}

/// The error against [`surface`] on fresh points.
fn test_error(model: &Model) -> f64 {
    let x = uniform(300, model.inputs(), 77);
    root_mean_square((model.predict(x.as_ref()).unwrap() - surface(&x, 0.0)).as_ref())
}

/// The greatest difference between two models' predictions.
fn gap(a: &Model, b: &Model) -> f64 {
    let x = uniform(50, a.inputs(), 78);
    (a.predict(x.as_ref()).unwrap() - b.predict(x.as_ref()).unwrap()).norm_max()
}
