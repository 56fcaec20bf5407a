//! From the log of a pendulum on a motor, through a fit and a law, to C. It uses two of the crates.
#![allow(clippy::print_stdout)]

use core_linalg::dense::Cholesky;
use core_linalg::random::Stream;
use deep_control::Mat;
use deep_control::identify::{Plant, Run};
use hjb_deterministic::{Problem, Region, solve};

/// The problem of holding the pendulum upright.
fn upright(plant: &Plant) -> anyhow::Result<Problem> {
    let (rates, top) = (plant.dynamics()?, std::f64::consts::PI);
    let region = Region::between(&[top - 0.4, -1.0], &[top + 0.4, 1.0])?;
    Ok(Problem::builder(region, 1).control_bounds(&[-4.0], &[4.0]).trace(
        |x, u| rates.call(&[x, u]),
        |x, u| (x[0] - top).powi(2) + 0.1 * x[1].powi(2) + 0.1 * u[0].powi(2),
    )?)
}

fn main() -> anyhow::Result<()> {
    // The constants are gravity over the length, the friction, and the motor's gain.
    let guess = Plant::trace(2, 1, &[5.0, 1.0, 1.0], |x, u, p| {
        [x[1], p[2] * u[0] - p[0] * x[0].sin() - p[1] * x[1]]
    })?
    .observing(|x, _| [x[0]])?;

    // In place of a rig: ten seconds of the hanging pendulum's angle, under steps of voltage.
    let (rig, mut stream) = (guess.with_parameters(&[9.81, 0.3, 2.0])?, Stream::new(0, 0));
    let times: Vec<f64> = (0..200).map(|k| f64::from(k) / 20.0).collect();
    let volts = Mat::from_fn(200, 1, |k, _| ((k / 10 * 7) as f64).sin());
    let path = rig.simulate(&times, &[0.0, 0.0], Some(volts.as_ref()))?;
    let angle = Mat::from_fn(200, 1, |k, _| path[(k, 0)] + 0.05 * stream.normal());

    let log = Run { inputs: Some(volts.as_ref()), ..Run::new(&times, angle.as_ref(), &[0.0, 0.0]) };
    let fit = guess.identify(&[log])?;
    println!("constants {:.3?} ± {:.3?}", fit.parameters(), fit.standard_errors);
    let law = solve(&upright(&fit.plant)?)?;
    println!("{}", law.report());

    let root = Cholesky::new(fit.covariance.clone())?;
    for _ in 0..10 {
        let shocks: Vec<f64> = (0..3).map(|_| stream.normal()).collect();
        let error = |i: usize| (0..=i).map(|j| root.lower()[(i, j)] * shocks[j]).sum::<f64>();
        let drawn: Vec<f64> = (0..3).map(|i| fit.parameters()[i] + error(i)).collect();
        let tally = law.test(&upright(&fit.plant.with_parameters(&drawn)?)?)?.law;
        println!("with {drawn:.3?}: mean cost {:.4}, {} lost", tally.mean_cost, tally.lost);
        anyhow::ensure!(tally.lost == 0, "the law fails on a plant that the log allows");
    }
    Ok(std::fs::write("upright.c", law.to_c("upright")?)?)
}
