//! Laws learned from plans.

use std::sync::LazyLock;

use hjb_deterministic::plan::{Planner, Start};
use hjb_deterministic::{Clock, Horizon, Law, Method, Problem, Quantity, Region, Solver};

const STEPS: usize = 12;

/// A stock is brought to a target, and may not pass a ceiling.
fn stock() -> Problem {
    Problem::builder(Region::between(&[-1.0], &[0.4]).unwrap(), 1)
        .clock(Clock::Discrete)
        .horizon(Horizon::Fixed(STEPS as f64))
        .parameters(Region::between(&[0.0], &[1.0]).unwrap())
        .state_bounds(&[f64::NEG_INFINITY], &[0.5])
        .maximize()
        .trace_at(
            |at| [at.x[0] + 0.3 * at.u[0]],
            |at| -(at.x[0] - at.p[0]).powi(2) - 0.2 * at.u[0].powi(2),
        )
        .unwrap()
}

fn learn() -> Law {
    Solver { method: Some(Method::Plans), effort: 0.05, ..Solver::default() }
        .solve(&stock())
        .unwrap()
}

static LAW: LazyLock<Law> = LazyLock::new(learn);

#[test]
fn it_keeps_its_limit_and_earns_what_a_plan_does_without_allocating() {
    let (mut controller, planner) = (LAW.controller(), Planner::new(&stock()).unwrap());
    for (start, target) in [(-0.9, 0.9), (-0.5, 0.3), (0.3, 1.0)] {
        let (mut x, mut u, mut reward, mut value) = (start, [0.0], 0.0, 0.0);
        let counted = allocation_counter::measure(|| {
            controller.set_parameters(&[target]).unwrap();
            controller.set_time(0.0).unwrap();
            value = controller.value(&[x]).unwrap();
            for step in 0..STEPS {
                controller.set_time(step as f64).unwrap();
                controller.control(&[x], &mut u).unwrap();
                reward -= (x - target).powi(2) + 0.2 * u[0] * u[0];
                x += 0.3 * u[0];
                assert!(x < 0.5001);
            }
        });
        assert_eq!(counted.count_total, 0);
        let best =
            planner.plan(Start { parameters: &[target], ..Start::at(&[start]) }).unwrap().cost;
        assert!((0.999..1.03).contains(&(reward / best)), "{reward} against {best}");
        assert!((value / best - 1.0).abs() < 0.15, "{value} against {best}");
        let traced = LAW.traced(Quantity::Value).unwrap().at(&[&[start], &[0.0], &[target]]);
        assert!((traced[0] - value).abs() < 1e-9);
    }
}

#[test]
fn it_is_the_same_on_any_number_of_threads_and_when_saved() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let bytes = pool.install(learn).to_bytes().unwrap();
    assert!(bytes == LAW.to_bytes().unwrap());
    assert!(bytes == Law::from_bytes(&bytes).unwrap().to_bytes().unwrap());
}

#[test]
fn it_needs_its_parameters_and_a_time_within_the_horizon() {
    let mut controller = LAW.controller();
    assert!(controller.value(&[0.0]).unwrap_err().to_string().contains("parameters"));
    assert!(controller.set_parameters(&[f64::NAN]).is_err());
    controller.set_parameters(&[0.5]).unwrap();
    assert!(controller.value(&[0.0]).unwrap_err().to_string().contains("time"));
    assert!(controller.set_time(13.0).unwrap_err().to_string().contains("horizon"));
}
