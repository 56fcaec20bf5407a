use std::sync::Arc;

use deep_control::{
    Activation, Architecture, Dynamics, Field, Flow, Function, Loss, Mat, Network, Objective,
    Precision, Problem, Scheme, Stage,
};
use proptest::prelude::*;

use crate::{cases, largest_gap, normal, problem, resnet};

fn assert_exact_gradient(problem: &Problem, network: &Network) {
    let (value, gradient) = problem.value_and_gradient(network).unwrap();
    assert!((value - problem.value(network).unwrap()).abs() <= 1e-14 * value.abs());
    for (i, slope) in gradient.iter().enumerate() {
        let nudged = |by: f64| {
            let mut parameters = network.parameters().to_vec();
            parameters[i] += by;
            problem.value(&network.with_parameters(parameters).unwrap()).unwrap()
        };
        let quotient = (nudged(1e-6) - nudged(-1e-6)) / 2e-6;
        assert!(
            (quotient - slope).abs() < 1e-7 * (1.0 + value.abs()),
            "{i}: {slope} against {quotient}"
        );
    }
}

fn every_cost(loss: Loss, width: usize, outputs: usize) -> Objective {
    let running = Function::trace([width, outputs, 1], |[x, y, t]| [(x[0] - y[0] * t[0]).cos()]);
    Objective {
        loss,
        weight_decay: Some(0.03),
        smoothness: 0.02,
        state_cost: 0.1,
        running_cost: Some(running.unwrap()),
    }
}

fn probabilities(rows: usize, classes: usize, seed: u64) -> Mat<f64> {
    let identity = Architecture::new(classes, [Stage::Resize { outputs: classes }]).unwrap();
    Network::random(&identity, 0).probabilities(normal(rows, classes, seed).as_ref()).unwrap()
}

proptest! {
    #![proptest_config(cases(8))]

    #[test]
    fn adjoint_equals_finite_differences(
        seed: u64, width in 1usize..6, layers in 1usize..4, samples in 1usize..40, shared: bool,
    ) {
        let (x, y) = (normal(samples, 2, seed), probabilities(samples, 3, !seed));
        for scheme in Scheme::ALL {
            for activation in Activation::ALL {
                let flow = Flow { scheme, shared, horizon: 1.5, ..Flow::resnet(activation, layers) };
                let stages = [Stage::linear(width), Stage::Flow(flow), Stage::Dense { outputs: 2, activation }, Stage::Resize { outputs: 4 }, Stage::linear(3)];
                let network = Network::random(&Architecture::new(2, stages).unwrap(), seed);
                for loss in Loss::ALL {
                    assert_exact_gradient(&problem(&x, &y, every_cost(loss, width, 3)), &network);
                }
            }
        }
    }

    #[test]
    fn adjoint_of_a_traced_field_equals_finite_differences(seed: u64, layers in 1usize..5, shared: bool) {
        let field = Field::trace(2, &[0.7, 0.2, 1.3], |x, theta, t| {
            [x[1], -theta[0] * x[0].sin() - theta[1] * x[1] + (theta[2] * t).cos()]
        });
        let (x, y) = (normal(11, 2, seed), normal(11, 1, !seed));
        for scheme in Scheme::ALL {
            // Steps that stand for the equation's solution are refused if they are this coarse.
            let layers = if shared && scheme == Scheme::Rk4 { 16 * layers } else { layers };
            let flow = Flow { scheme, shared, ..Flow::ode(field.as_ref().unwrap().clone(), 2.0, layers) };
            let stages = [Stage::linear(2), Stage::Flow(flow), Stage::Resize { outputs: 1 }];
            let network = Network::random(&Architecture::new(2, stages).unwrap(), seed);
            assert_exact_gradient(&problem(&x, &y, every_cost(Loss::Squared, 2, 1)), &network);
        }
    }
}

/// `x' = -θ x³`, with its derivatives by hand.
#[derive(Debug)]
pub struct Cubic;

impl Dynamics for Cubic {
    fn states(&self) -> usize {
        1
    }

    fn guess(&self) -> &[f64] {
        &[0.3]
    }

    fn evaluate(&self, x: &[f64], theta: &[f64], _: f64, slope: &mut [f64]) {
        slope.iter_mut().zip(x).for_each(|(slope, x)| *slope = -theta[0] * x.powi(3));
    }

    fn pull_back(&self, x: &[f64], theta: &[f64], _: f64, costate: &[f64], gradient: &mut [f64]) {
        for (s, (state, costate)) in x.iter().zip(costate).enumerate() {
            gradient[s] = -3.0 * theta[0] * state * state * costate;
            gradient[x.len() + s] = -state.powi(3) * costate;
        }
    }
}

pub fn cubic() -> Network {
    crate::flow_alone(1, Flow::ode(Field::Custom(Arc::new(Cubic)), 1.0, 50), vec![0.3])
}

#[test]
fn a_black_box_field_has_its_closed_form_and_an_exact_gradient() {
    assert!((crate::at(&cubic(), 1.0) - 1.6f64.sqrt().recip()).abs() < 1e-9);
    assert_exact_gradient(
        &problem(&normal(9, 1, 1), &normal(9, 1, 2), Objective::default()),
        &cubic(),
    );
}

/// One hidden layer and its gradient, in faer's matrices.
fn by_matrices(x: &Mat<f64>, y: &Mat<f64>, width: usize, theta: &[f64]) -> (Mat<f64>, Vec<f64>) {
    let affine = |theta: &[f64], input: &Mat<f64>, units: usize| {
        let w = Mat::from_fn(units, input.ncols(), |i, j| theta[i * input.ncols() + j]);
        let biases = Mat::from_fn(input.nrows(), units, |_, i| theta[units * input.ncols() + i]);
        (input * w.transpose() + biases, w)
    };
    let (sums, _) = affine(theta, x, width);
    let hidden = Mat::from_fn(x.nrows(), width, |s, i| sums[(s, i)].tanh());
    let (output, read_out) = affine(&theta[width * (x.ncols() + 1)..], &hidden, y.ncols());
    let last = (&output - y) * (2.0 / (y.nrows() * y.ncols()) as f64);
    let back = &last * read_out;
    let first =
        Mat::from_fn(x.nrows(), width, |s, i| back[(s, i)] * (1.0 - hidden[(s, i)].powi(2)));
    let mut gradient = Vec::new();
    for (delta, input) in [(first, x), (last, &hidden)] {
        (delta.transpose() * input).row_iter().for_each(|row| gradient.extend(row.iter()));
        gradient.extend(delta.col_iter().map(|column| column.sum()));
    }
    (output, gradient)
}

#[test]
fn every_size_of_tile_block_and_shard_agrees_with_matrix_algebra() {
    let sizes = [
        (1, 1),
        (2, 7),
        (3, 17),
        (5, 33),
        (6, 41),
        (7, 57),
        (13, 1100),
        (33, 515),
        (130, 131),
        (257, 9),
        (70, 1),
        (141, 2),
        (263, 4),
        (520, 7),
        (256, 130),
    ];
    for (width, samples) in sizes {
        let (inputs, outputs) = (width / 2 + 1, width + 1);
        let (x, y) = (normal(samples, inputs, 1), normal(samples, outputs, 2));
        let plain = Architecture::plain(inputs, &[width], outputs, Activation::Tanh).unwrap();
        for (precision, tolerance) in [(Precision::Double, 1e-13), (Precision::Single, 2e-5)] {
            let network = Network::random(&plain.clone().with_precision(precision), 3);
            let (output, gradient) = by_matrices(&x, &y, width, network.parameters());
            assert!((network.predict(x.as_ref()).unwrap() - output).norm_max() < tolerance);
            let found =
                problem(&x, &y, Objective::default()).value_and_gradient(&network).unwrap().1;
            assert!(largest_gap(&found, &gradient) < tolerance, "width {width}, {precision:?}");
        }
    }
}

#[test]
fn single_precision_follows_double_through_a_traced_field_and_every_cost() {
    let field =
        Field::trace(3, &[0.5], |x, theta, t| [x[1] * theta[0], x[2] * t, x[0].sin()]).unwrap();
    let neural = Flow { scheme: Scheme::Rk4, ..Flow::resnet(Activation::Softplus, 2) };
    let stages = [Stage::Flow(Flow::ode(field, 1.0, 3)), Stage::Flow(neural)];
    let (x, y) = (normal(21, 3, 1), probabilities(21, 3, 2));
    let [double, single] = [Precision::Double, Precision::Single].map(|precision| {
        let network = Network::random(
            &Architecture::new(3, stages.clone()).unwrap().with_precision(precision),
            0,
        );
        problem(&x, &y, every_cost(Loss::CrossEntropy, 3, 3)).value_and_gradient(&network).unwrap()
    });
    assert!((double.0 - single.0).abs() < 1e-5);
    assert!((1e-12..1e-5).contains(&largest_gap(&double.1, &single.1)));
}

#[test]
fn activations_and_costs_have_their_values() {
    let z = -0.7f64;
    let expected = [z, z.tanh(), 1.0 / (1.0 + (-z).exp()), 0.0, z.exp().ln_1p()];
    for (activation, expected) in Activation::ALL.into_iter().zip(expected) {
        let unit = Architecture::new(1, [Stage::Dense { outputs: 1, activation }]).unwrap();
        let unit = Network::new(&unit, vec![1.0, 0.0]).unwrap();
        assert!((crate::at(&unit, z) - expected).abs() < 1e-15);
        assert!(crate::at(&unit, 1e300).is_finite() && crate::at(&unit, -1e300).is_finite());
    }

    // x' = b(t), with b = 2 and then 6, takes 1 to 2 and then to 5.
    let network =
        crate::flow_alone(1, Flow::resnet(Activation::Identity, 2), vec![0.0, 2.0, 0.0, 6.0]);
    let running_cost = Function::trace([1, 1, 1], |[x, y, t]| [x[0] * y[0] * t[0]]).ok();
    let objective = Objective {
        weight_decay: Some(0.1),
        smoothness: 0.01,
        state_cost: 10.0,
        running_cost,
        ..Objective::default()
    };
    let value =
        problem(&Mat::full(1, 1, 1.0), &Mat::full(1, 1, 3.0), objective).value(&network).unwrap();
    assert!((value - (4.0 + 0.1 * 20.0 + 0.01 * 32.0 + 10.0 * 2.5 + 1.5)).abs() < 1e-13);

    let logits = Network::random(&Architecture::new(2, [Stage::Resize { outputs: 2 }]).unwrap(), 0);
    let x = deep_control::faer::mat![[1.0, 0.0], [1000.0, 0.0]];
    let value = Problem::classification(x.as_ref(), &[0, 1]).unwrap().value(&logits).unwrap();
    assert!((value - ((-1f64).exp().ln_1p() + 1000.0) / 2.0).abs() < 1e-12);
}

#[test]
fn the_gradient_is_the_same_on_any_number_of_threads() {
    let (x, y, network) =
        (normal(3000, 5, 1), normal(3000, 2, 2), Network::random(&resnet(5, 24, 2, 4), 0));
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| problem(&x, &y, Objective::default()).value_and_gradient(&network).unwrap())
    };
    assert_eq!(on(1), on(3));
}

/// One or two samples of a wide layer take a path of their own, and three do not.
#[test]
fn a_weighted_gradient_is_the_mean_of_those_of_its_parts() {
    for (width, scheme) in [(67, Scheme::Euler), (101, Scheme::Rk4)] {
        let flow = Flow { scheme, ..Flow::resnet(Activation::Tanh, 2) };
        let network = Network::random(&Architecture::residual(70, &[width], 2, &flow).unwrap(), 1);
        let (x, y, weights) = (normal(3, 70, 2), normal(3, 2, 3), [5.0, 1.0, 2.0]);
        let gradient = |rows: std::ops::Range<usize>| {
            let part = Problem::new(x.get(rows.clone(), ..), y.get(rows.clone(), ..)).unwrap();
            part.with_weights(&weights[rows]).unwrap().value_and_gradient(&network).unwrap().1
        };
        let parts = gradient(0..1).into_iter().zip(gradient(1..3));
        let mean: Vec<f64> = parts.map(|(one, two)| (5.0 * one + 3.0 * two) / 8.0).collect();
        assert!(largest_gap(&mean, &gradient(0..3)) < 1e-12);
    }
}
