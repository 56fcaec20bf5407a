//! A digital autopilot for the lateral motion of a Lockheed L-1011, from two noisy sensors.
//!
//! The plant and its weights are example 3 of CAREX, the collection of Benner, Laub and Mehrmann.
//! The sensors, their noise and the sampling period are chosen for this example.

#![allow(clippy::print_stdout, reason = "an example shows its results")]

use hjb_deterministic::faer::{Mat, mat};
use hjb_deterministic::riccati::{Error, Kalman, Regulator, Time, zero_order_hold};

const PERIOD: f64 = 0.05;

fn main() -> Result<(), Error> {
    let a = mat![
        [0.0, 1.0, 0.0, 0.0],
        [0.0, -1.89, 0.39, -5.53],
        [0.0, -0.034, -2.98, 2.43],
        [0.034, -0.0011, -0.99, -0.21],
    ];
    let b = mat![[0.0, 0.0], [0.36, -1.6], [-0.95, -0.032], [0.03, 0.0]];
    let q = mat![
        [2.313, 2.727, 0.688, 0.023],
        [2.727, 4.271, 1.148, 0.323],
        [0.688, 1.148, 0.313, 0.102],
        [0.023, 0.323, 0.102, 0.083],
    ];
    let r = Mat::identity(2, 2);

    let analogue =
        Regulator::continuous(a.as_ref(), b.as_ref(), q.as_ref(), r.as_ref())?.solve()?;
    println!("gain {:.4?}", analogue.gain);
    println!("residual {:.1e}", analogue.residual);
    analogue.poles()?.iter().for_each(|pole| println!("pole {pole:.4}"));

    // The same design for a computer that holds each command for one period.
    let plant = zero_order_hold(a.as_ref(), b.as_ref(), PERIOD)?;
    let (a, b) = (plant.a.as_ref(), plant.b.as_ref());
    let digital = Regulator::discrete(a, b, q.as_ref(), r.as_ref())?.solve()?;

    // Only the first and the third state are measured; a Kalman filter estimates the rest.
    let c = mat![[1.0, 0.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]];
    let (gusts, sensors) = (Mat::<f64>::identity(4, 4) * 1e-4, mat![[1e-3, 0.0], [0.0, 1e-3]]);
    let filter =
        Kalman::new(Time::Discrete, a, c.as_ref(), gusts.as_ref(), sensors.as_ref())?.solve()?;

    let (mut state, mut estimate) = (mat![[0.3], [0.0], [0.0], [0.05]], Mat::zeros(4, 1));
    for step in 0..=160 {
        if step % 20 == 0 {
            let (time, error) = (f64::from(step) * PERIOD, (&state - &estimate).norm_l2());
            println!("{time:3.0} s  state {:.5}  estimate's error {error:.5}", state.norm_l2());
        }
        let command = -(&digital.gain * &estimate);
        estimate = a * &estimate + b * &command + &filter.gain * &c * (&state - &estimate);
        state = a * state + b * command;
    }
    Ok(())
}
