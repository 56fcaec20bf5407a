use deep_control::{Activation, Field, Flow, Scheme};
use proptest::prelude::*;

use crate::{at, cases, flow_alone};

/// The solution of `z' = tanh(a z + b)` after `time`.
fn exact(a: f64, b: f64, start: f64, time: f64) -> f64 {
    (((a * time).exp() * (a * start + b).sinh()).asinh() - b) / a
}

proptest! {
    #![proptest_config(cases(32))]

    #[test]
    fn each_scheme_shows_its_order(a in -1.5..-0.8, b in -0.2..0.2, start in 0.4..0.6) {
        for scheme in Scheme::ALL {
            let coarse = flow_alone(1, Flow { scheme, ..Flow::resnet(Activation::Tanh, 32) }, [a, b].repeat(32));
            let [wide, narrow] = [1, 2].map(|factor| at(&coarse.refine(factor).unwrap(), start) - exact(a, b, start, 1.0));
            let order = (wide / narrow).log2();
            prop_assert!((order - scheme.order() as f64).abs() < 0.1, "{scheme:?}: {order}");
        }
    }
}

#[test]
fn every_stage_of_a_step_uses_that_steps_layer() {
    let rk4 = |layers, horizon| Flow {
        scheme: Scheme::Rk4,
        horizon,
        ..Flow::resnet(Activation::Tanh, layers)
    };
    let both = flow_alone(1, rk4(2, 1.0), vec![0.9, 0.3, -1.4, 0.8]);
    let [first, second] =
        [[0.9, 0.3], [-1.4, 0.8]].map(|theta| flow_alone(1, rk4(1, 0.5), theta.to_vec()));
    assert_eq!(at(&both, 0.2), at(&second, at(&first, 0.2)));
    let limit = exact(-1.4, 0.8, exact(0.9, 0.3, 0.2, 0.5), 0.5);
    assert!((at(&both.refine(64).unwrap(), 0.2) - limit).abs() < 1e-10);
}

#[test]
fn a_flow_ends_exactly_at_its_horizon() {
    let clock = Field::trace(1, &[2.0], |_, theta, t| [theta[0] * t]).unwrap();
    let network = flow_alone(1, Flow::ode(clock, 5.9, 59_000), vec![2.0]);
    assert!((at(&network, 0.0) - 5.9 * 5.9).abs() < 1e-10);
}
