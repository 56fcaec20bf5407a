use deep_control::{
    Activation, Architecture, Error, Field, Flow, Mat, Method, Network, Objective, Scheme, Stage,
    Trainer,
};
use proptest::prelude::*;

use crate::{cases, decay, flow_alone, largest_gap, normal, problem, resnet};

/// `X' = θ` from 0 towards 1, whose best control is `1 / (γ + T)` at all times.
fn integrator(horizon: f64) -> (Network, Mat<f64>, Mat<f64>) {
    let field = Field::trace(1, &[0.0], |_, theta, _| [theta[0]]).unwrap();
    let flow = Flow { shared: false, ..Flow::ode(field, horizon, 4) };
    (flow_alone(1, flow, vec![0.0; 4]), Mat::zeros(1, 1), Mat::ones(1, 1))
}

fn by(method: Method) -> Trainer {
    Trainer { method, tolerance: 1e-12, ..Trainer::default() }
}

proptest! {
    #![proptest_config(cases(24))]

    #[test]
    fn an_iteration_multiplies_the_error_by_the_closed_form_factor(
        horizon in 0.2..3.0, gamma in 0.1..3.0, rho in prop_oneof![Just(0.0), 0.0..10.0],
    ) {
        let (start, x, y) = integrator(horizon);
        let next = problem(&x, &y, decay(gamma)).successive_approximation(&start, rho).unwrap();
        let (best, factor) = (1.0 / (gamma + horizon), (rho - 2.0 * horizon) / (rho + 2.0 * gamma));
        prop_assert!(largest_gap(next.parameters(), &[best - factor * best; 4]) < 1e-6);
    }

    #[test]
    fn the_extended_method_never_raises_the_objective(
        seed: u64, scheme in 0usize..3, activation in 1usize..5, shared: bool, gamma in 0.0..0.1,
    ) {
        let flow = Flow { scheme: Scheme::ALL[scheme], shared, ..Flow::resnet(Activation::ALL[activation], 3) };
        let (x, y) = (normal(12, 2, seed), normal(12, 1, !seed));
        let objective = Objective { smoothness: gamma, state_cost: 0.01, ..decay(gamma) };
        let trainer = Trainer { iterations: Some(8), seed, ..by(Method::ExtendedMsa) };
        let problem = problem(&x, &y, objective);
        let fit = trainer.fit(&Architecture::residual(2, &[3], 1, &flow).unwrap(), &problem).unwrap();
        prop_assert_eq!(fit.iterations(), 8);
        prop_assert!(fit.history.is_sorted_by(|a, b| a.objective > b.objective));
        prop_assert!((problem.value(&fit.network).unwrap() - fit.history[8].objective).abs() < 1e-12);
    }
}

#[test]
fn the_basic_method_converges_only_when_the_penalty_exceeds_the_horizon() {
    let (start, x, y) = integrator(1.0);
    let fit = by(Method::Msa).resume(&start, &problem(&x, &y, decay(1.5))).unwrap();
    assert!(largest_gap(fit.network.parameters(), &[0.4; 4]) < 1e-6);

    for gamma in [0.5, 0.95] {
        let weak = problem(&x, &y, decay(gamma));
        let Err(Error::Diverged { last: best }) = by(Method::Msa).resume(&start, &weak) else {
            panic!()
        };
        assert_eq!(best.network.parameters(), start.parameters());
        for method in [Method::ExtendedMsa, Method::Shooting, Method::Lbfgs] {
            let fit = by(method).resume(&start, &weak).unwrap();
            assert!(
                largest_gap(fit.network.parameters(), &[1.0 / (1.0 + gamma); 4]) < 1e-6,
                "{method:?}"
            );
        }
    }
}

#[test]
fn shooting_and_successive_approximations_find_the_minimum_of_lbfgs() {
    let x = normal(6, 2, 1);
    let y = Mat::from_fn(6, 2, |s, j| x[(s, j)] + 0.4 * x[(s, 1 - j)].sin() + 0.2);
    let flow = Flow { scheme: Scheme::Heun, ..Flow::resnet(Activation::Tanh, 4) };
    let start = Network::random(&Architecture::new(2, [Stage::Flow(flow)]).unwrap(), 0);
    let problem = problem(&x, &y, Objective { smoothness: 1e-3, state_cost: 0.05, ..decay(0.05) });
    let reference = by(Method::Lbfgs).resume(&start, &problem).unwrap().network;
    for method in [Method::Shooting, Method::ExtendedMsa] {
        let found = by(method).resume(&start, &problem).unwrap().network;
        assert!(largest_gap(found.parameters(), reference.parameters()) < 1e-4, "{method:?}");
        assert!(problem.inspect(&found).unwrap().residual() < 1e-5, "{method:?}");
    }
}

#[test]
fn shooting_also_trains_the_lift_and_the_read_out() {
    let x = normal(8, 1, 1);
    let y = Mat::from_fn(8, 1, |s, _| (2.0 * x[(s, 0)]).sin());
    let problem = problem(&x, &y, decay(0.01));
    let fit = by(Method::Shooting).fit(&resnet(1, 2, 1, 3), &problem).unwrap();
    assert!(problem.inspect(&fit.network).unwrap().residual() < 1e-5);
    assert!(fit.history.last().unwrap().objective < fit.history[0].objective / 2.0);
}
