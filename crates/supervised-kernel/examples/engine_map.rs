//! Learns an engine's fuel map from noisy bench readings in raw units, and finds its best point.
//!
//! Run it with `cargo run --release -p supervised-kernel --example engine_map`.

#![allow(clippy::print_stdout, reason = "an example shows its results")]

use supervised_kernel::faer::{Mat, mat};
use supervised_kernel::{Data, Error, KernelRidge, Model};

/// Fuel in g/kWh at a speed in rpm and a load from 0 to 1. It is least at 2,400 rpm and 0.75.
fn fuel(speed: f64, load: f64) -> f64 {
    210.0 + 60.0 * (speed / 2400.0).ln().powi(2) + 180.0 * (load - 0.75).powi(2)
}

fn main() -> Result<(), Error> {
    // Irrational strides spread the readings evenly. The air pressure, in Pa, has no effect.
    let spread = |i: usize, prime: f64| (i as f64 * prime.sqrt()).fract();
    let reading =
        |i: usize| [1000.0 + 4000.0 * spread(i, 2.0), spread(i, 3.0), 99e3 + 4e3 * spread(i, 5.0)];
    let x = Mat::from_fn(400, 3, |i, input| reading(i)[input]);
    let noise = |i: usize| 7.0 * (spread(i * i, 7.0) - 0.5);
    let y = Mat::from_fn(400, 1, |i, _| fuel(x[(i, 0)], x[(i, 1)]) + noise(i));

    let fitted = KernelRidge::default().fit(&Data::new(x.as_ref(), y.as_ref()))?;
    let model = Model::from_bytes(&fitted.to_bytes()?)?;
    println!("leave-one-out error: {:.2} g/kWh", model.diagnostics()?.leave_one_out_error[0]);

    // Gradient descent on the model, with steps that suit each input's unit.
    let mut point = mat![[4000.0, 0.3, 101e3]];
    for _ in 0..200 {
        let gradient = model.gradients(point.as_ref())?;
        point[(0, 0)] -= 2e4 * gradient[(0, 0)];
        point[(0, 1)] -= 1e-3 * gradient[(0, 1)];
    }
    let (value, variance) = (model.predict(point.as_ref())?, model.variance(point.as_ref())?);
    println!("best point: {:.0} rpm at load {:.2}", point[(0, 0)], point[(0, 1)]);
    println!("fuel there: {:.1} ± {:.1} g/kWh", value[(0, 0)], variance[(0, 0)].sqrt());
    Ok(())
}
