//! Equations whose components, or whose samples, differ in size.

use deep_control::{
    Activation, Architecture, Error, Expr, Field, Flow, Mat, Network, Objective, Scheme, Stage,
    Trainer,
};
use proptest::prelude::*;

use crate::{at, cases, largest_gap, normal, problem};

fn decays(rates: &[f64], layers: usize, scheme: Scheme) -> Network {
    let field = Field::trace(rates.len(), rates, |x, k, _| {
        x.iter().zip(k).map(|(&x, &k)| -k * x).collect::<Vec<_>>()
    });
    let flow = Flow { scheme, ..Flow::ode(field.unwrap(), 1.0, layers) };
    Network::random(&Architecture::new(rates.len(), [Stage::Flow(flow)]).unwrap(), 0)
}

proptest! {
    #![proptest_config(cases(12))]

    #[test]
    fn a_component_counts_in_any_units(power in -12..12, seed in 0..100u64) {
        let (units, rates, noise) = ([1.0, 10f64.powi(power)], [2.0, 3.0], normal(20, 2, seed));
        let x = Mat::from_fn(20, 2, |s, j| units[j] * (1.0 + s as f64 / 20.0));
        let y = Mat::from_fn(20, 2, |s, j| {
            x[(s, j)] * f64::exp(-rates[j]) * (1.0 + 1e-3 * noise[(s, j)])
        });
        let (start, problem) = (decays(&[1.0; 2], 20, Scheme::Rk4), problem(&x, &y, Objective::default()));
        let trainer = Trainer::default();
        for fit in [trainer.fit(start.architecture(), &problem), trainer.resume(&start, &problem)] {
            prop_assert!(largest_gap(fit.unwrap().network.parameters(), &rates) < 2e-3);
        }
    }

    #[test]
    fn a_prediction_is_right_or_names_enough_steps(rate in -20.0..200.0, power in -12..1) {
        let x = Mat::from_fn(1, 2, |_, j| [1.0, 10f64.powi(power)][j]);
        let predict = |layers| decays(&[1.0, rate], layers, Scheme::Rk4).predict(x.as_ref());
        let found = match predict(20) {
            Err(Error::CoarseSteps { needed: Some(layers), .. }) => predict(layers),
            other => other,
        };
        let (share, right) = (found.unwrap()[(0, 1)] / x[(0, 1)], f64::exp(-rate));
        prop_assert!((share - right).abs() < 2e-2 * right.max(f64::exp(-0.7 * rate)) + 1e-10);
    }
}

#[test]
fn a_precise_output_outweighs_a_noisy_one() {
    let field = Field::trace(2, &[1.0], |x, k, _| [-k[0] * x[0], -k[0] * x[1]]).unwrap();
    let architecture = Architecture::new(2, [Stage::Flow(Flow::ode(field, 1.0, 20))]).unwrap();
    let (x, noise) = (normal(30, 2, 1), normal(30, 2, 2));
    let y = Mat::from_fn(30, 2, |s, j| x[(s, j)] * f64::exp(-2.0) + [0.1, 1e-5][j] * noise[(s, j)]);
    let fit = Trainer::default().fit(&architecture, &problem(&x, &y, Objective::default()));
    assert!((fit.unwrap().network.parameters()[0] - 2.0).abs() < 1e-4);
}

#[test]
fn unstable_steps_of_any_scheme_are_an_error() {
    let x = Mat::ones(1, 1);
    for scheme in Scheme::ALL {
        let (network, problem) =
            (decays(&[70.0], 20, scheme), problem(&x, &x, Objective::default()));
        let errors = [
            network.predict(x.as_ref()).err(),
            network.states(x.as_ref()).err(),
            problem.value_and_gradient(&network).err(),
            problem.inspect(&network).err(),
        ];
        assert!(errors.iter().all(|error| matches!(error, Some(Error::CoarseSteps { .. }))));
    }
}

#[test]
fn a_traced_network_gives_its_predictions() {
    let (x, y) = (normal(9, 2, 1) * 50.0, normal(9, 2, 2) * 1e-3);
    let trainer = Trainer { iterations: Some(2), ..Trainer::default() };
    let field = Field::trace(3, &[0.5], |x, p, t| [p[0] * x[1], t - x[0], x[2].sin()]).unwrap();
    for (activation, scheme) in Activation::ALL.into_iter().zip(Scheme::ALL.into_iter().cycle()) {
        let flow = Stage::Flow(Flow { scheme, ..Flow::resnet(activation, 2) });
        let mut stages =
            vec![Stage::Dense { outputs: 2, activation }, Stage::Resize { outputs: 3 }, flow];
        stages.extend(
            (scheme == Scheme::Rk4).then(|| Stage::Flow(Flow::ode(field.clone(), 0.1, 40))),
        );
        let architecture =
            Architecture::new(2, stages.into_iter().chain([Stage::linear(2)])).unwrap();
        let network =
            trainer.fit(&architecture, &problem(&x, &y, Objective::default())).unwrap().network;
        let (traced, right) = (network.function().unwrap(), network.predict(x.as_ref()).unwrap());
        let found = Mat::from_fn(9, 2, |s, j| traced.at(&[&[x[(s, 0)], x[(s, 1)]]])[j]);
        assert!((found - &right).norm_max() < 1e-12 * right.norm_max());
    }
}

#[test]
fn a_grey_box_has_the_gradient_of_its_trace() {
    let inner = Network::random(&Architecture::plain(2, &[5, 9], 2, Activation::Tanh).unwrap(), 1);
    let field = Field::grey_box(2, &[2.0], &inner, |x, p, t, net| {
        let force = net(&[p[0] * x[1], x[0] + t]);
        [x[1] * force[1], force[0] - p[0] * x[0].sin()]
    });
    let architecture = Architecture::new(2, [Stage::Flow(Flow::ode(field.unwrap(), 0.5, 10))]);
    let network = Network::random(&architecture.unwrap(), 0);
    // A saved grey box is one traced field.
    let traced = Network::from_bytes(&network.to_bytes().unwrap()).unwrap();
    let (x, y) = (normal(21, 2, 1), normal(21, 2, 2));
    let problem = problem(&x, &y, Objective::default());
    let [found, right] = [network, traced].map(|net| problem.value_and_gradient(&net).unwrap());
    assert!((found.0 - right.0).abs() < 1e-12 && largest_gap(&found.1, &right.1) < 1e-12);
    assert!(Field::grey_box(1, &[], &inner, |x, _, _, _| [x[0]]).is_err());
}

/// Fits the one constant of `x' = rate(x, constant)` to `[start, end]` pairs, a time of one apart.
fn fit_scalar(
    rate: fn(Expr, Expr) -> Expr,
    guess: f64,
    pairs: &[[f64; 2]],
    objective: Objective,
) -> Network {
    let field = Field::trace(1, &[guess], |x, p, _| [rate(x[0], p[0])]).unwrap();
    let architecture = Architecture::new(1, [Stage::Flow(Flow::ode(field, 1.0, 20))]).unwrap();
    let [x, y] = [0, 1].map(|j| Mat::from_fn(pairs.len(), 1, |s, _| pairs[s][j]));
    Trainer::default().fit(&architecture, &problem(&x, &y, objective)).unwrap().network
}

#[test]
fn a_far_guess_is_mended_under_a_running_cost() {
    let objective = Objective { state_cost: 1e-12, ..Objective::default() };
    let network = fit_scalar(|x, p| p * x, 30.0, &[[1.0, 2.0], [-0.5, -1.0]], objective);
    assert!((network.parameters()[0] - std::f64::consts::LN_2).abs() < 1e-4);
}

#[test]
fn the_steps_suit_a_sample_that_is_tiny_beside_the_others() {
    // The rate saturates, so the large sample falls steadily and the tiny one decays fast.
    let pairs = [[1e6, 1e6 - 1.0], [1e-6, 0.0]];
    let network = fit_scalar(|x, p| -p * x / (0.018 + x), 0.9, &pairs, Objective::default());
    assert!(at(&network, 1e-6).abs() < 1e-15);
}

#[test]
fn a_field_with_a_jump_is_fitted() {
    // At a constant of one, the speed halves when the state reaches one.
    let pairs = [0.13, 0.47, 0.81].map(|x| [x, 1.0 + x / 2.0]);
    let network =
        fit_scalar(|x, p| p * x.lt(1.0).select(1.0, 0.5), 0.8, &pairs, Objective::default());
    assert!((network.parameters()[0] - 1.0).abs() < 1e-3);
}
