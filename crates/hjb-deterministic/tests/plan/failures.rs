//! Starts that have no plan.

use hjb_deterministic::plan::{Constraint, Planner, Start, Status};
use hjb_deterministic::{Clock, Error, Horizon, Problem, plan};

use crate::{FREE, assert_near, mass, squares, within};

fn wall(clock: Clock) -> Problem {
    within(2, 2.0)
        .clock(clock)
        .horizon(Horizon::Fixed(5.0))
        .control_bounds(&[-1.0], &[1.0])
        .state_bounds(&[-FREE; 2], &[2.0, FREE])
        .trace(mass, squares)
        .unwrap()
}

#[test]
fn an_unavoidable_breach_is_named_with_its_time_and_size() {
    for clock in [Clock::Continuous, Clock::Sampled(0.25)] {
        // Braking from a speed of three takes three seconds, and 4.5 metres.
        let Err(Error::NoPlan { last }) = plan(&wall(clock), &[0.0, 3.0]) else {
            panic!("{clock:?}")
        };
        let Status::Infeasible { constraint, time, amount } = last.status else {
            panic!("{last:?}")
        };
        assert_eq!(constraint, Constraint::StateBound(0));
        assert_near(time, 3.0, 0.05);
        assert_near(amount, 2.5, 0.01);
    }
}

#[test]
fn a_cost_that_falls_without_end_is_an_error() {
    let problem = within(1, 1.0)
        .clock(Clock::Discrete)
        .horizon(Horizon::Fixed(5.0))
        .trace(|x, u| [x[0] + u[0]], |x, u| u[0] * u[0] - 2.0 * x[0] * x[0]);
    let Err(Error::NoPlan { last }) = plan(&problem.unwrap(), &[0.0]) else { panic!() };
    assert_eq!(last.status, Status::Unbounded);
}

#[test]
fn running_out_of_iterations_keeps_the_last_path() {
    let planner = Planner::new(&wall(Clock::Sampled(0.25))).unwrap().max_iterations(2);
    let Err(Error::PlanNotConverged { last }) = planner.plan(Start::at(&[1.0, 1.0])) else {
        panic!()
    };
    assert_eq!((last.status, last.iterations, last.times().len()), (Status::Stalled, 2, 21));
}

#[test]
fn rows_are_the_single_plans_on_any_threads_and_one_failure_loses_no_other() {
    let planner = Planner::new(&wall(Clock::Sampled(0.25))).unwrap();
    let states = [[1.0, 1.0], [0.0, 3.0], [-2.0, 0.5], [0.0, 0.0], [1.5, -1.0]];
    let starts = states.each_ref().map(|state| Start::at(state));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    let plans = pool.install(|| planner.plans(&starts)).unwrap();
    for (row, (start, plan)) in starts.into_iter().zip(plans).enumerate() {
        let alone = Planner::new(planner.problem()).unwrap().plan(start);
        assert_eq!(alone.ok(), plan.is_solved().then_some(plan.clone()));
        assert_eq!(plan.is_solved(), row != 1);
    }
}
