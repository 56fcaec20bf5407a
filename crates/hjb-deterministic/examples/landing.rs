//! Lands on the Moon with the least fuel, and then flies the descent with a weaker engine than planned.

#![allow(clippy::print_stdout, reason = "an example shows its results")]

use hjb_deterministic::plan::{Planner, Predictive, Start};
use hjb_deterministic::{Clock, Error, Horizon, Problem, ProblemBuilder, Region};

const GRAVITY: f64 = 1.62;
const EXHAUST: f64 = 3050.0;

/// The state is the height, the speed and the mass, and the control is the thrust, in SI units.
fn lander() -> Result<ProblemBuilder, Error> {
    Ok(Problem::builder(Region::between(&[0.0, -50.0, 7000.0], &[2000.0, 0.0, 8000.0])?, 1)
        .control_bounds(&[0.0], &[45e3])
        .state_bounds(&[0.0, -60.0, 7000.0], &[f64::INFINITY; 3]))
}

fn main() -> Result<(), Error> {
    let start = [2000.0, -20.0, 8000.0];
    let least_fuel = lander()?
        .horizon(Horizon::Free { low: 0.0, high: 300.0 })
        .final_constraints(|x, _| [x[0], x[1]])
        .trace(|x, u| [x[1], u[0] / x[2] - GRAVITY, -u[0] / EXHAUST], |_, u| u[0] / EXHAUST)?;
    let plan = hjb_deterministic::plan(&least_fuel, &start)?;
    let (times, last) = (plan.times(), plan.times().len() - 1);
    let burn = (0..last).rfind(|&k| plan.control(k)[0] < 30e3).unwrap_or(0);
    println!(
        "{:.1} kg of fuel: full thrust from {:.1} s to {:.1} s",
        plan.cost, times[burn], times[last]
    );
    println!("a metre more of height would cost {:.3} kg", plan.costate(0)[0]);

    // Once a second, plan the next forty, towards a hover at five metres.
    let hover = lander()?
        .clock(Clock::Sampled(1.0))
        .horizon(Horizon::Fixed(40.0))
        .final_cost(|x, _| 100.0 * x[1] * x[1])
        .trace(
            |x, u| [x[1], u[0] / x[2] - GRAVITY, -u[0] / EXHAUST],
            |x, u| (x[0] - 5.0).abs() + 0.5 * x[1] * x[1] + 10.0 * (u[0] / x[2] - GRAVITY).powi(2),
        )?;
    let (mut controller, mut state) = (Predictive::new(Planner::new(&hover)?), start);
    println!("time  height  speed  thrust");
    for second in 0..=120 {
        let time = f64::from(second);
        let thrust = controller.step(Start { time, ..Start::at(&state) })?.control(0)[0];
        if second % 10 == 0 {
            println!("{second:4} {:7.1} {:6.1} {thrust:7.0}", state[0], state[1]);
        }
        let push = 0.97 * thrust / state[2] - GRAVITY;
        state = [state[0] + state[1] + 0.5 * push, state[1] + push, state[2] - thrust / EXHAUST];
    }
    Ok(())
}
