//! Known optima.

use std::f64::consts::{PI, TAU};

use hjb_deterministic::plan::{Planner, Start};
use hjb_deterministic::{Clock, Horizon, Noise, Problem, Region, plan};

use crate::{FREE, assert_near, mass, squares, within};

#[test]
fn a_linear_plant_has_the_riccati_cost_costate_and_gain_on_every_clock() {
    for clock in [Clock::Continuous, Clock::Sampled(0.2), Clock::Discrete] {
        let builder = within(2, 1.0).clock(clock);
        let builder = if clock == Clock::Discrete {
            builder.discount(0.9)
        } else {
            builder.discount_rate(0.3)
        };
        let problem =
            builder.trace(|x, u| [0.5 * x[0] + x[1], 1.2 * x[1] + u[0]], squares).unwrap();
        let (right, x) = (problem.linearization().unwrap(), [1.0, -0.3]);
        let plan = plan(&problem, &x).unwrap();
        for k in [0, 1, 2, 3] {
            let x = plan.state(k);
            let slope = |i: usize| right.curvature[(i, 0)] * x[0] + right.curvature[(i, 1)] * x[1];
            assert_near(plan.costs_to_go()[k], 0.5 * (slope(0) * x[0] + slope(1) * x[1]), 1e-4);
            assert_near(plan.costate(k)[0], slope(0), 1e-3);
            assert_near(
                plan.control(k)[0],
                -right.gain[(0, 0)] * x[0] - right.gain[(0, 1)] * x[1],
                2e-3,
            );
            assert_near(plan.gain(k)[(0, 1)], right.gain[(0, 1)], 1e-2);
        }
    }
}

#[test]
fn bryson_and_denhams_wall_has_its_cost_and_its_price() {
    let wall = 1.0 / 9.0;
    let problem = within(2, 1.0)
        .horizon(Horizon::Fixed(1.0))
        .state_bounds(&[-FREE; 2], &[wall, FREE])
        .final_constraints(|x, _| [x[0], x[1] + 1.0])
        .trace(mass, |_, u| 0.5 * u[0] * u[0]);
    let plan = plan(&problem.unwrap(), &[0.0, 1.0]).unwrap();
    assert_near(plan.cost, 4.0 / (9.0 * wall), 1e-5);
    assert_near(plan.final_multipliers()[0], -2.0 / (9.0 * wall * wall), 1e-3);
    assert!(plan.states().col(0).iter().all(|&x| x <= wall + 1e-7));
}

#[test]
fn the_least_time_is_found_in_any_units() {
    for (length, second) in [(1.0, 1.0), (1e6, 1e-3), (1e-5, 1e4)] {
        let force = length / (second * second);
        let region = Region::between(&[0.0, -length / second], &[9.0 * length, length / second]);
        let problem = Problem::builder(region.unwrap(), 1)
            .horizon(Horizon::Free { low: 0.0, high: 100.0 * second })
            .control_bounds(&[-force], &[force])
            .final_constraints(|x, _| x.to_vec())
            .trace(mass, |_, _| 1.0.into());
        let plan = plan(&problem.unwrap(), &[7.0 * length, 0.0]).unwrap();
        assert_near(plan.cost, 2.0 * 7f64.sqrt() * second, 1e-5);
        assert_near(*plan.times().last().unwrap(), plan.cost, 1e-9);
    }
}

#[test]
fn a_free_end_in_steps_takes_the_fewest() {
    let problem = within(2, 9.0)
        .clock(Clock::Discrete)
        .horizon(Horizon::Free { low: 1.0, high: 9.0 })
        .control_bounds(&[-1.0], &[1.0])
        .final_constraints(|x, _| x.to_vec())
        .trace(|x, u| [x[0] + x[1] + 0.5 * u[0], x[1] + u[0]], |_, _| 1.0.into());
    assert_eq!(plan(&problem.unwrap(), &[8.0, 0.0]).unwrap().times().len(), 7);
}

#[test]
fn the_least_fuel_coasts_on_the_kink() {
    let problem = within(2, 1.0)
        .horizon(Horizon::Fixed(3.0))
        .control_bounds(&[-1.0], &[1.0])
        .final_constraints(|x, _| x.to_vec())
        .trace(mass, |_, u| u[0].abs());
    let plan = plan(&problem.unwrap(), &[1.0, 0.0]).unwrap();
    assert_near(plan.cost, 3.0 - 5f64.sqrt(), 1e-5);
    assert!(plan.control(plan.times().partition_point(|&time| time < 1.5))[0].abs() < 1e-5);
}

#[test]
fn a_kink_in_the_dynamics_acts_as_the_bound_that_it_is() {
    let builder = || within(2, 3.0).clock(Clock::Sampled(0.25)).horizon(Horizon::Fixed(6.0));
    let clipped = builder().trace(|x, u| [x[1], u[0].clamp(-1.0, 1.0)], squares).unwrap();
    let bounded = builder().control_bounds(&[-1.0], &[1.0]).trace(mass, squares).unwrap();
    let [a, b] = [clipped, bounded].map(|problem| plan(&problem, &[3.0, 1.0]).unwrap());
    assert_near(a.cost, b.cost, 1e-5);
}

#[test]
fn a_stiff_actuator_costs_what_an_instant_one_does() {
    for clock in [Clock::Continuous, Clock::Sampled(0.1)] {
        let builder = |states| within(states, 1.0).clock(clock).horizon(Horizon::Fixed(5.0));
        let stiff =
            builder(2).trace(|x, u| [x[1], 1e7 * (u[0] - x[1])], |x, u| squares(&x[..1], u));
        let instant = builder(1).trace(|_, u| [u[0]], squares).unwrap();
        assert_near(
            plan(&stiff.unwrap(), &[1.0, 0.0]).unwrap().cost,
            plan(&instant, &[1.0]).unwrap().cost,
            1e-5,
        );
    }
}

#[test]
fn two_boundary_layers_are_resolved_far_apart() {
    let problem = within(1, 1.5)
        .horizon(Horizon::Fixed(1e4))
        .final_constraints(|x, _| [x[0] - 1.0])
        .trace(|x, u| [u[0] - x[0].powi(3)], |x, u| 0.5 * squares(x, u));
    assert_near(plan(&problem.unwrap(), &[1.5]).unwrap().cost, 1.330807, 1e-5);
}

#[test]
fn brock_and_mirmans_economy_saves_its_share() {
    let (share, patience, capital) = (0.3, 0.95f64, 0.1f64);
    let problem = Problem::builder(Region::between(&[0.05], &[0.5]).unwrap(), 1)
        .clock(Clock::Discrete)
        .discount(patience)
        .maximize()
        .control_bounds(&[0.0], &[FREE])
        .state_bounds(&[0.0], &[FREE])
        .trace(|x, u| [x[0].powf(share) - u[0]], |_, u| u[0].ln());
    let (plan, saved) = (plan(&problem.unwrap(), &[capital]).unwrap(), share * patience);
    let constant = ((1.0 - saved).ln() + saved / (1.0 - saved) * saved.ln()) / (1.0 - patience);
    assert_near(plan.cost, constant + share / (1.0 - saved) * capital.ln(), 1e-6);
    for k in 0..plan.controls().nrows() {
        assert_near(plan.control(k)[0], (1.0 - saved) * plan.state(k)[0].powf(share), 1e-4);
        assert_near(plan.costate(k)[0], share / (1.0 - saved) / plan.state(k)[0], 1e-4);
    }
}

#[test]
fn an_endless_plan_needs_no_equilibrium() {
    // The control follows a wave exactly, and pays only for the wave's square.
    let problem = within(1, 1.0)
        .discount_rate(0.5)
        .trace_at(|at| [at.u[0]], |at| (at.u[0] - at.t.cos()).powi(2) + at.t.sin().powi(2));
    let plan = plan(&problem.unwrap(), &[0.0]).unwrap();
    assert_near(plan.cost, 1.0 - 0.25 / 4.25, 1e-4);
}

#[test]
fn a_hanging_pendulum_does_not_stay_on_its_saddle() {
    let problem = within(2, PI)
        .horizon(Horizon::Fixed(10.0))
        .periodic(0, TAU)
        .trace(|x, u| [x[1], x[0].sin() + u[0]], |x, u| 1.0 - x[0].cos() + 0.1 * u[0] * u[0]);
    let (planner, rest) = (Planner::new(&problem.unwrap()).unwrap(), [PI, 0.0]);
    let still =
        hjb_deterministic::plan::Guess { states: &rest, controls: &[0.0], ..Default::default() };
    for guess in [None, Some(still)] {
        let plan = planner.plan(Start { guess, ..Start::at(&rest) }).unwrap();
        assert!(plan.cost < 10.0, "staying costs 20, and this costs {}", plan.cost);
    }
}

#[test]
fn noise_is_left_out_and_the_plan_says_so() {
    let builder = || within(2, 1.0).discount_rate(0.1);
    let [quiet, noisy] = [0.0, 0.5].map(|noise| {
        plan(&builder().noise(Noise::Scalar(noise)).trace(mass, squares).unwrap(), &[1.0, 0.0])
            .unwrap()
    });
    assert!(noisy.ignores_noise && !quiet.ignores_noise);
    assert_near(noisy.cost, quiet.cost, 1e-9);
}

#[test]
fn a_start_far_outside_the_region_has_the_same_optimum() {
    let flow = within(1, 1.0).horizon(Horizon::Fixed(1.0)).trace(|_, u| [u[0]], squares);
    let steps = within(1, 1.0).clock(Clock::Discrete).horizon(Horizon::Fixed(20.0));
    let map = steps.trace(|x, u| [x[0] + u[0]], squares);
    for (problem, curvature) in [(flow, 1f64.tanh()), (map, 0.5 + 1.25f64.sqrt())] {
        let problem = problem.unwrap();
        for x in (0..13).map(|power| 10f64.powi(power)) {
            assert_near(plan(&problem, &[x]).unwrap().cost, curvature * x * x, 2e-6);
        }
    }
}

#[test]
fn a_distant_start_with_a_near_target_needs_only_small_controls() {
    for x in [1e3, 2e6, 1e7, 3e7] {
        let problem = within(1, 1.0)
            .horizon(Horizon::Fixed(1.0))
            .control_bounds(&[-5.0], &[5.0])
            .trace(|_, u| [u[0]], |y, u| (y[0] - x - 1.0).powi(2) + u[0] * u[0]);
        assert_near(plan(&problem.unwrap(), &[x]).unwrap().cost, 1f64.tanh(), 1e-6);
    }
}
