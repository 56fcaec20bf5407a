//! Swings a pendulum up with a motor that is too weak to lift it.

#![allow(clippy::print_stdout, reason = "an example shows its results")]

use std::f64::consts::{PI, TAU};

use hjb_deterministic::grid::GridSolver;
use hjb_deterministic::{Error, Problem, Region};

fn main() -> Result<(), Error> {
    // The state is the angle from upright, and its rate.
    let problem = Problem::builder(Region::between(&[-PI, -3.0], &[PI, 3.0])?, 1)
        .discount_rate(0.1)
        .control_bounds(&[-0.5], &[0.5])
        .periodic(0, TAU)
        .trace(
            |x, a| [x[1], x[0].sin() - 0.1 * x[1] + a[0]],
            |x, a| 1.0 - x[0].cos() + 0.05 * x[1].powi(2) + 0.5 * a[0].powi(2),
        )?;
    let solution = GridSolver::default().solve(&problem)?;
    let mut state = [PI, 0.0];
    println!(
        "the swing from rest costs {:.3} (the last refinement changed the value by {:.1}%)",
        solution.value.value(&state),
        100.0 * solution.refinement_change
    );

    println!("time   angle   speed  torque");
    let (mut gradient, mut torque, mut rates) = ([0.0; 2], [0.0], [0.0; 3]);
    let mut evaluator = problem.evaluator();
    for millisecond in 0..=16_000 {
        solution.value.gradient(&state, &mut gradient);
        evaluator.minimize(&state, &gradient, &mut torque);
        if millisecond % 1000 == 0 {
            let [angle, speed] = state;
            println!("{:4} {angle:7.3} {speed:7.3} {:7.3}", millisecond / 1000, torque[0]);
        }
        evaluator.evaluate(&state, &torque, &mut rates);
        state = [state[0] + 1e-3 * rates[0], state[1] + 1e-3 * rates[1]];
        problem.wrap(&mut state);
    }
    Ok(())
}
