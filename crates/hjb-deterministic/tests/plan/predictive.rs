//! Planning again from the last plan.

use hjb_deterministic::plan::{Planner, Predictive, Start};
use hjb_deterministic::{Clock, Horizon};

use crate::{FREE, assert_near, squares, within};

#[test]
fn a_step_finds_the_cold_optimum_sooner_and_allocates_nothing() {
    let problem = within(2, 2.0)
        .clock(Clock::Discrete)
        .horizon(Horizon::Fixed(30.0))
        .control_bounds(&[-1.5], &[1.5])
        .state_bounds(&[-FREE, -0.6], &[FREE; 2])
        .trace(|x, u| [x[0] + 0.1 * x[1], x[1] + 0.1 * (x[0].sin() + u[0])], squares);
    let planner = Planner::new(&problem.unwrap()).unwrap();
    let (mut controller, mut state) = (Predictive::new(planner.clone()), [2.0, 0.0]);
    let mut iterations = [0, 0];
    for step in 0..30 {
        let (start, mut found) =
            (Start { time: controller.next_time(), ..Start::at(&state) }, (0.0, 0, [0.0; 2]));
        let allocations = allocation_counter::measure(|| {
            let plan = controller.step(start).unwrap();
            found = (plan.cost, plan.iterations, [plan.state(1)[0] + 1e-3, plan.state(1)[1]]);
        });
        assert!(step < 3 || allocations.count_total == 0, "step {step}: {allocations:?}");
        let cold = planner.plan(Start::at(&state)).unwrap();
        assert_near(found.0, cold.cost, 1e-5);
        (iterations, state) = ([iterations[0] + found.1, iterations[1] + cold.iterations], found.2);
    }
    assert!(3 * iterations[0] < 2 * iterations[1], "{iterations:?}");
}

#[test]
fn a_failed_step_keeps_the_last_plan() {
    let problem = within(1, 1.0)
        .horizon(Horizon::Fixed(2.0))
        .control_bounds(&[-1.0], &[1.0])
        .final_constraints(|x, _| [x[0]])
        .trace(|_, u| [u[0]], squares);
    let mut controller = Predictive::new(Planner::new(&problem.unwrap()).unwrap());
    let first = controller.step(Start::at(&[1.0])).unwrap().clone();
    assert!(controller.step(Start::at(&[5.0])).is_err());
    assert_eq!(controller.last(), Some(&first));
    let later = controller.step(Start { time: 0.3, ..Start::at(&[1.0]) }).unwrap();
    assert_near(later.cost, first.cost, 1e-5);
    assert_near(*later.times().last().unwrap(), 2.3, 1e-12);
}
