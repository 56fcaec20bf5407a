//! The slides' numbered equations and rules, each against its formula written out.

use deep_control::{
    Activation, Architecture, Flow, Mat, Network, Objective, Problem, Stage, Trainer,
};
use proptest::prelude::*;

use crate::{at, cases, decay, flow_alone, largest_gap, normal, problem, resnet};

/// `σ(W x + b)`, for the parameters that `theta` starts with. They are taken off it.
fn layer(theta: &mut &[f64], x: &[f64], outputs: usize, sigma: fn(f64) -> f64) -> Vec<f64> {
    let weights = theta.split_off(..outputs * x.len()).unwrap().chunks(x.len());
    let sum = |row: &[f64]| row.iter().zip(x).map(|(w, x)| w * x).sum::<f64>();
    weights.zip(theta.split_off(..outputs).unwrap()).map(|(row, b)| sigma(sum(row) + b)).collect()
}

fn output(network: &Network, x: &Mat<f64>) -> Vec<f64> {
    network.predict(x.as_ref()).unwrap().row(0).iter().copied().collect()
}

proptest! {
    #![proptest_config(cases(16))]

    /// The survey's 3.2 and 3.3 with one hidden layer, and its 3.5 to 3.7 and the slides' 3 with more.
    #[test]
    fn a_plain_network_composes_its_layers(hidden in prop::collection::vec(1usize..40, 1..4), seed: u64) {
        let network = Network::random(&Architecture::plain(3, &hidden, 2, Activation::Tanh).unwrap(), seed);
        let (x, mut theta) = (normal(1, 3, seed), network.parameters());
        let mut state: Vec<f64> = x.row(0).iter().copied().collect();
        for &width in &hidden {
            state = layer(&mut theta, &state, width, f64::tanh);
        }
        prop_assert!(largest_gap(&layer(&mut theta, &state, 2, |z| z), &output(&network, &x)) < 1e-13);
    }

    /// Equation 4.
    #[test]
    fn a_resnet_takes_eulers_steps(width in 1usize..40, layers in 1usize..5, seed: u64) {
        let flow = Flow { horizon: 2.0, ..Flow::resnet(Activation::Tanh, layers) };
        let parameters = normal(layers * width * (width + 1), 1, seed) * 0.3;
        let network = flow_alone(width, flow, parameters.col_as_slice(0).to_vec());
        let (x, mut theta) = (normal(1, width, !seed), network.parameters());
        let mut state: Vec<f64> = x.row(0).iter().copied().collect();
        for _ in 0..layers {
            let slopes = layer(&mut theta, &state, width, f64::tanh);
            state.iter_mut().zip(slopes).for_each(|(z, slope)| *z += 2.0 / layers as f64 * slope);
        }
        prop_assert!(largest_gap(&state, &output(&network, &x)) < 1e-13);
    }

    /// Equation 1, divided by the number of terms.
    #[test]
    fn the_objective_is_the_misfit_plus_the_penalty(alpha in 0.0..2.0f64, samples in 1usize..20, seed: u64) {
        let network = Network::random(&Architecture::plain(2, &[3], 2, Activation::Sigmoid).unwrap(), seed);
        let (x, y) = (normal(samples, 2, seed), normal(samples, 2, !seed));
        let misfit = (network.predict(x.as_ref()).unwrap() - &y).squared_norm_l2();
        let penalty: f64 = network.parameters().iter().map(|theta| theta * theta).sum();
        let terms = 2.0 * samples as f64;
        let value = problem(&x, &y, decay(alpha / terms)).value(&network).unwrap();
        prop_assert!((terms * value / (misfit + alpha * penalty) - 1.0).abs() < 1e-13);
    }

    /// Equation 2: every sample is drawn, and their steps average to that of gradient descent.
    #[test]
    fn stochastic_steps_average_to_the_full_one(samples in 1usize..6, seed: u64) {
        let network = Network::random(&resnet(2, 3, 1, 2), seed);
        let (x, y) = (normal(samples, 2, seed), normal(samples, 1, !seed));
        let weights: Vec<f64> = (1..=samples).map(|s| s as f64).collect();
        let problem = problem(&x, &y, decay(0.1)).with_weights(&weights).unwrap();
        let step = |seed| problem.stochastic_descent(&network, 0.5, 1, seed).unwrap().parameters().to_vec();
        let mut steps: Vec<Vec<f64>> = (0..60).map(step).collect();
        steps.sort_by(|a, b| a.partial_cmp(b).unwrap());
        steps.dedup();
        prop_assert_eq!(steps.len(), samples);

        let gradient = problem.value_and_gradient(&network).unwrap().1;
        let full = problem.gradient_descent(&network, 0.5, 1).unwrap();
        for (i, (before, after)) in network.parameters().iter().zip(full.parameters()).enumerate() {
            let mean = steps.iter().map(|step| step[i]).sum::<f64>() / samples as f64;
            prop_assert!((mean - after).abs() < 1e-12 && (before - 0.5 * gradient[i] - after).abs() < 1e-12);
        }
    }

    #[test]
    fn the_classifier_takes_the_nearest_label(labels in prop::collection::vec(-3.0..3.0f64, 2..5), seed: u64) {
        let (network, x) = (Network::random(&resnet(1, 3, 1, 1), seed), normal(20, 1, seed) * 3.0);
        for (s, found) in network.classify(x.as_ref(), &labels).unwrap().into_iter().enumerate() {
            let distance = |label: f64| (label - at(&network, x[(s, 0)])).abs();
            prop_assert!(labels.contains(&found));
            prop_assert!(labels.iter().all(|&label| distance(found) <= distance(label)));
        }
    }

    /// Hanin's theorem for `d = 1`. Three ReLUs carry `x`, the hinge at a knot and the sum so far.
    #[test]
    fn a_narrow_relu_network_is_within_the_modulus_of_continuity(frequency in 1.0..20.0f64, depth in 2usize..60) {
        let function = |x: f64| (frequency * x).sin().abs();
        let knot = |k: usize| k as f64 / depth as f64;
        let slope = |k: usize| (function(knot(k + 1)) - function(knot(k))) * depth as f64;
        let bend = |k: usize| slope(k) - if k == 0 { 0.0 } else { slope(k - 1) };
        let mut parameters = vec![1.0, 1.0, 0.0, 0.0, 0.0, frequency];
        for k in 1..depth {
            parameters.extend([[1.0, 0.0, 0.0], [1.0, 0.0, 0.0], [0.0, bend(k - 1), 1.0], [0.0, -knot(k), 0.0]].concat());
        }
        parameters.extend([0.0, bend(depth - 1), 1.0, -frequency]);
        let narrow = Architecture::plain(1, &vec![3; depth], 1, Activation::Relu).unwrap();
        let network = Network::new(&narrow, parameters).unwrap();
        let error = |x: f64| (at(&network, x) - function(x)).abs();
        prop_assert!((0..=50).all(|i| error(f64::from(i) / 50.0) <= frequency / depth as f64));
        prop_assert!((0..=depth).all(|k| error(knot(k)) < 1e-10));
    }
}

#[test]
fn midway_between_two_labels_the_lower_wins() {
    let identity = Network::new(&Architecture::new(1, [Stage::linear(1)]).unwrap(), vec![1.0, 0.0]);
    assert_eq!(identity.unwrap().classify(Mat::ones(1, 1).as_ref(), &[2.0, 0.0]).unwrap(), [0.0]);
}

/// Equation 6 with `z' = u` and `ℓ = z² + u²`, whose cost from `z` over any horizon is `z²`.
#[test]
fn the_continuous_problem_has_the_regulators_cost() {
    let field = deep_control::Field::trace(1, &[0.0], |_, u, _| [u[0]]).unwrap();
    let flow = Flow { shared: false, ..Flow::ode(field, 1.0, 200) };
    let (x, y) = (Mat::full(1, 1, 3.0), Mat::zeros(1, 1));
    let regulator: Problem = problem(&x, &y, Objective { state_cost: 1.0, ..decay(1.0) });
    let fit =
        Trainer::default().fit(&Architecture::new(1, [Stage::Flow(flow)]).unwrap(), &regulator);
    let network = fit.unwrap().network;
    assert!((regulator.value(&network).unwrap() / 9.0 - 1.0).abs() < 0.005);
    assert!((at(&network, 3.0) - 3.0 * f64::exp(-1.0)).abs() < 0.01);
}
