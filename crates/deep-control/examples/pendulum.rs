//! Learns a damped pendulum from snapshots half a second apart: first the two constants of its
//! equation, then a ResNet that knows no physics.

#![allow(clippy::print_stdout, reason = "an example reports to its user")]

use deep_control::{
    Activation, Architecture, Error, Field, Flow, Mat, Network, Problem, Stage, Trainer,
};

/// The flow of `angle'' = -gravity sin(angle) - friction angle'`, with a guess at its constants.
fn pendulum(gravity: f64, friction: f64) -> Result<Architecture, Error> {
    let field = Field::trace(2, &[gravity, friction], |x, theta, _| {
        [x[1], -theta[0] * x[0].sin() - theta[1] * x[1]]
    })?;
    Architecture::new(2, [Stage::Flow(Flow::ode(field, 0.5, 20))])
}

fn main() -> Result<(), Error> {
    let truth = Network::new(&pendulum(9.81, 0.3)?, vec![9.81, 0.3])?;
    let before = Mat::from_fn(400, 2, |i, j| 2.0 * ((i * i) as f64 * [0.7, 1.9][j]).sin());
    let after = truth.predict(before.as_ref())?;
    let problem = Problem::new(before.get(..300, ..), after.get(..300, ..))?;

    let physical = Trainer::default().fit(&pendulum(5.0, 1.0)?, &problem)?;
    println!("gravity and friction: {:.6?}", physical.network.parameters());

    let resnet = Architecture::residual(2, &[8], 2, &Flow::resnet(Activation::Tanh, 4))?;
    let fit = Trainer::default().fit(&resnet, &problem)?;
    let misses = fit.network.predict(before.get(300.., ..))? - after.get(300.., ..);
    println!("ResNet by {}: {} iterations", fit.method.name(), fit.iterations());
    println!("  largest error on new states: {:.1e}", misses.norm_max());
    println!(
        "  residual of the maximum principle: {:.1e}",
        problem.inspect(&fit.network)?.residual()
    );
    println!("  Lipschitz bound: {:.1}", fit.network.lipschitz_bound()?);
    Ok(())
}
