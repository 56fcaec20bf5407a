//! Spoiled arguments, settings and files.

use core_linalg::hostile;
use hjb_deterministic::plan::{Guess, Plan, Planner, Predictive, Start};
use hjb_deterministic::{Clock, Error, Horizon, Region};

use crate::within;

fn planner(clock: Clock) -> Planner {
    let problem = within(2, 1.0)
        .clock(clock)
        .horizon(Horizon::Fixed(3.0))
        .parameters(Region::between(&[0.0], &[1.0]).unwrap())
        .control_bounds(&[-1.0], &[1.0])
        .trace_at(|at| [at.x[1], at.u[0]], |at| (at.x[0] - at.p[0]).powi(2) + at.u[0] * at.u[0]);
    Planner::new(&problem.unwrap()).unwrap().max_iterations(40)
}

#[test]
fn a_planner_takes_any_start_guess_and_settings() {
    for planner in [Clock::Discrete, Clock::Continuous].map(planner) {
        hostile::calls(|spoil| {
            let (times, states) = (spoil.vector(&[0.0, 2.0]), spoil.vector(&[1.0, 0.0, 0.0, 0.0]));
            let guess = Guess {
                times: &times,
                states: &states,
                controls: &spoil.vector(&[0.1]),
                ..Guess::default()
            };
            let (state, parameters) = (spoil.vector(&[1.0, 0.0]), spoil.vector(&[0.5]));
            let start = Start {
                state: &state,
                parameters: &parameters,
                time: spoil.number(1.0),
                guess: Some(guess),
            };
            Ok::<_, Error>(planner.clone().tolerance(spoil.number(1e-3)).plan(start)?.cost)
        });
    }
}

#[test]
fn a_predictive_controller_takes_any_window_and_state() {
    let planner = planner(Clock::Discrete);
    hostile::calls(|spoil| {
        let mut controller = Predictive::new(planner.clone().window(spoil.number(4.0), None)?);
        let start = Start { parameters: &[0.5], time: spoil.number(1.0), ..Start::default() };
        controller.step(Start { state: &[1.0, 0.0], ..start })?;
        Ok::<_, Error>(controller.step(Start { state: &spoil.vector(&[0.5, 0.0]), ..start })?.cost)
    });
}

#[test]
fn an_altered_plan_is_refused_or_usable() {
    let start = Start { parameters: &[0.5], ..Start::at(&[1.0, 0.0]) };
    let plan = planner(Clock::Discrete).plan(start).unwrap();
    let bytes = plan.to_bytes().unwrap();
    assert_eq!(Plan::from_bytes(&bytes).unwrap(), plan);
    hostile::files(&bytes, |bytes| {
        let plan = Plan::from_bytes(bytes)?;
        Ok::<_, Error>(plan.gain(0).norm_max() + plan.multipliers().norm_max() + plan.costate(0)[0])
    });
}
