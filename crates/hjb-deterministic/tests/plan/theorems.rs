//! What holds for every plan, on random plants.

use hjb_deterministic::plan::{Planner, Start};
use hjb_deterministic::{Clock, Horizon};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{FREE, squares, within};

/// A damped oscillator with a gentle nonlinearity, which keeps the optimum unique. The parameter
/// eases a limit that binds.
fn planner(clock: Clock, [spring, bend]: [f64; 2]) -> Planner {
    let (step, own) = if clock == Clock::Discrete { (0.25, 1.0) } else { (1.0, 0.0) };
    let builder = within(2, 1.0).clock(clock).horizon(Horizon::Fixed(3.0 / step));
    let builder =
        if clock == Clock::Discrete { builder.discount(0.95) } else { builder.discount_rate(0.2) };
    let problem = builder
        .parameters(hjb_deterministic::Region::between(&[-0.1], &[0.1]).unwrap())
        .control_bounds(&[-1.5], &[FREE])
        .constraints(|at| [-at.x[1] - 0.3 - at.p[0]])
        .final_cost(|x, _| x[0] * x[0])
        .trace_at(
            |at| {
                let force = at.u[0] - spring * at.x[0] + bend * (at.x[0] + 0.1 * at.t).sin();
                [own * at.x[0] + step * at.x[1], own * at.x[1] + step * force]
            },
            |at| squares(at.x, &[0.3 * at.u[0]]),
        );
    Planner::new(&problem.unwrap()).unwrap().tolerance(1e-8)
}

fn clocks() -> impl Strategy<Value = Clock> {
    prop::sample::select(vec![Clock::Discrete, Clock::Sampled(0.25), Clock::Continuous])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_first_costate_is_the_gradient_of_the_value(
        clock in clocks(), plant in [-0.5..1.0, -0.2..0.2], x in [0.6..1.2, -0.2..0.5],
    ) {
        let planner = planner(clock, plant);
        let plan = |x: [f64; 2]| planner.plan(Start { parameters: &[0.0], ..Start::at(&x) }).unwrap();
        let costate = plan(x).costate(0).to_vec();
        for (i, step) in [[1e-3, 0.0], [0.0, 1e-3]].into_iter().enumerate() {
            let cost = |sign: f64| plan([0, 1].map(|j| x[j] + sign * step[j])).cost;
            let slope = (cost(1.0) - cost(-1.0)) / 2e-3;
            prop_assert!((costate[i] - slope).abs() < 1e-3 * costate[0].abs(), "{costate:?} {slope}");
        }
    }

    #[test]
    fn the_rest_of_an_optimal_path_is_optimal(
        clock in clocks(), plant in [-0.5..1.0, -0.2..0.2], x in [0.6..1.2, -0.2..0.5],
    ) {
        let planner = planner(clock, plant);
        let whole = planner.plan(Start { parameters: &[0.0], ..Start::at(&x) }).unwrap();
        let k = whole.times().len() / 3;
        let start = Start { parameters: &[0.0], time: whole.times()[k], ..Start::at(whole.state(k)) };
        let rest = planner.plan(start).unwrap();
        prop_assert!((rest.cost - whole.costs_to_go()[k]).abs() < 1e-5 * whole.cost);
        // On a limit, a continuous plan's costate depends on the side from which it is taken.
        if clock != Clock::Continuous {
            prop_assert!((rest.costate(0)[1] - whole.costate(k)[1]).abs() < 1e-3);
        }
    }

    #[test]
    fn a_multiplier_is_what_easing_its_limit_gains(
        clock in prop::sample::select(vec![Clock::Discrete, Clock::Sampled(0.25)]),
        plant in [-0.5..1.0, -0.2..0.2], x in [0.8..1.2, -0.2..0.5],
    ) {
        let planner = planner(clock, plant);
        let plan = |ease: f64| planner.plan(Start { parameters: &[ease], ..Start::at(&x) }).unwrap();
        let (at, rate) = (plan(0.0), planner.problem().discount_rate());
        let terms = at.times().iter().zip(at.multipliers().col(0).iter());
        let price: f64 = terms.map(|(time, multiplier)| (-rate * time).exp() * multiplier).sum();
        let gain = (plan(-1e-4).cost - plan(1e-4).cost) / 2e-4;
        prop_assert!(gain > 0.01 && (price - gain).abs() < 1e-2 * gain, "{price} {gain}");
    }
}
