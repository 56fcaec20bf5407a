//! Methods on a simulator, against closed forms and the exact solver.

use mdp::{
    Actions, Approximator, Builder, Dynamics, Error, FittedIteration, FittedPolicy, Mat, MonteCarlo,
};
use mdp::{FittedMethod, Norm, Objective, ResidualFit, Simulator, Stream};

use proptest::prelude::*;

use crate::support::{Small, config, distance};

const DISCOUNT: f64 = 0.9;
const NOISE: f64 = 0.2;

fn line(count: usize, reach: f64) -> Mat<f64> {
    Mat::from_fn(count, 1, |i, _| reach * (2.0 * i as f64 / (count - 1) as f64 - 1.0))
}

/// x' = 1.1x + a + noise, at a cost of x² + a².
fn regulator() -> impl Simulator {
    Dynamics::new(1, 1, Objective::Minimize, |x, a, stream, next| {
        next[0] = 1.1 * x[0] + a[0] + NOISE * stream.normal();
        x[0] * x[0] + a[0] * a[0]
    })
}

/// The regulator's cost from x under a = −gain · x.
fn linear_cost(gain: f64, x: f64) -> f64 {
    let curvature = (1.0 + gain * gain) / (1.0 - DISCOUNT * (1.1 - gain).powi(2));
    curvature * (x * x + NOISE * NOISE * DISCOUNT / (1.0 - DISCOUNT))
}

fn half(x: &[f64], action: &mut [f64]) {
    action[0] = -0.5 * x[0];
}

#[test]
fn intervals_cover_as_often_as_they_claim() {
    let settings =
        MonteCarlo { paths: 100, confidence: 0.9, cutoff: 1e-4, ..MonteCarlo::default() };
    let states = line(300, 2.0);
    let found = settings.evaluate(&regulator().under(&half), DISCOUNT, states.as_ref()).unwrap();
    let covers =
        |&i: &usize| (found.values[i] - linear_cost(0.5, states[(i, 0)])).abs() <= found.margins[i];
    assert!((255..=288).contains(&(0..300).filter(covers).count()));

    let extrapolated =
        Approximator::Kernel { centers: 40 }.fit(states.as_ref(), &found.values).unwrap();
    let at = extrapolated.predict(line(7, 1.9).as_ref()).unwrap();
    (0..7).for_each(|i| {
        assert!((at[(i, 0)] / linear_cost(0.5, line(7, 1.9)[(i, 0)]) - 1.0).abs() < 0.03)
    });
}

#[test]
fn paths_end_on_termination_or_with_an_error() {
    let countdown = Dynamics::new(1, 0, Objective::Minimize, |x, _, _, next| {
        next[0] = x[0] - 1.0;
        x[0].sqrt()
    });
    let (settings, states) = (
        MonteCarlo { paths: 2, max_steps: 3, ..MonteCarlo::default() },
        Mat::from_fn(2, 1, |i, _| 1.0 + i as f64),
    );
    let found =
        settings.evaluate(&countdown.clone().until(|x| x[0] == 0.0), 1.0, states.as_ref()).unwrap();
    assert_eq!((found.values, found.margins), (vec![1.0, 1.0 + 2f64.sqrt()], vec![0.0; 2]));
    assert!(matches!(
        settings.evaluate(&countdown, 1.0, states.as_ref()),
        Err(Error::NotFiniteStep { .. })
    ));
    assert!(matches!(
        settings.evaluate(&countdown, 1.0, states.get(1.., ..)),
        Err(Error::EndlessPath { steps: 3 })
    ));
}

#[test]
fn two_independent_halves_remove_the_bias_of_a_squared_residual() {
    let (settings, states) =
        (ResidualFit { draws: 2, ..ResidualFit::default() }, line(40_000, 0.5));
    let quadratic = Approximator::Polynomial { degree: 2 };
    let (value, _) =
        settings.fit(&regulator().under(&half), DISCOUNT, states.as_ref(), &quadratic).unwrap();
    let at = value.predict(line(3, 1.0).as_ref()).unwrap();
    (0..3)
        .for_each(|i| assert!((at[(i, 0)] / linear_cost(0.5, i as f64 - 1.0) - 1.0).abs() < 0.03));
}

fn check_parametric_fits(seed: u64) {
    let (small, policy) = (Small::random(seed, 40, 1, 0.1), [0; 40]);
    let (chain, exact) =
        (small.model(&[]).chain(&policy).unwrap(), small.evaluate(&policy, DISCOUNT, &[]));
    let features = Mat::from_fn(40, 4, |i, j| (exact[i] + (i as f64).sin() * 0.1).powi(j as i32));
    for (norm, ridge) in [
        (Norm::LeastSquares, 0.0),
        (Norm::LeastSquares, 0.1),
        (Norm::Minimax, 0.0),
        (Norm::Minimax, 0.1),
    ] {
        let fit = ResidualFit { norm, ridge, ..ResidualFit::default() }
            .fit_chain(&chain, DISCOUNT, features.as_ref())
            .unwrap();
        assert!(distance(&fit.values, &exact) <= fit.error_bound);
        let objective = |weights: &[f64]| {
            let values: Vec<f64> =
                (0..40).map(|i| (0..4).map(|j| features[(i, j)] * weights[j]).sum()).collect();
            let later = chain.expectation(&values).unwrap();
            let squares =
                (0..40).map(|i| (values[i] - DISCOUNT * later[i] - chain.payoffs()[i]).powi(2));
            let misfit =
                if norm == Norm::Minimax { squares.fold(0.0, f64::max) } else { squares.sum() };
            misfit + ridge * weights.iter().map(|weight| weight * weight).sum::<f64>()
        };
        let mut stream = Stream::new(0, 0);
        for _ in 0..100 {
            let nudged: Vec<f64> =
                fit.weights.iter().map(|weight| weight * (1.0 + 1e-3 * stream.normal())).collect();
            assert!(objective(&nudged) >= objective(&fit.weights) * (1.0 - 1e-8));
        }
    }
}

proptest! {
    #![proptest_config(config(12))]

    #[test]
    fn parametric_fits_minimise_their_norms_and_bound_their_errors(seed: u64) {
        check_parametric_fits(seed);
    }
}

fn check_regulation(seed: u64) {
    let gain = (300..1100)
        .map(|k| f64::from(k) / 1000.0)
        .min_by(|a, b| linear_cost(*a, 1.0).total_cmp(&linear_cost(*b, 1.0)))
        .unwrap();
    let optimal = |x: &[f64], action: &mut [f64]| action[0] = -gain * x[0];
    let (simulator, states, starts) = (regulator(), line(200, 2.5), line(5, 1.5));
    let cost = |policy: &dyn mdp::Policy| {
        let settings = MonteCarlo { paths: 200, cutoff: 1e-3, ..MonteCarlo::default() };
        settings
            .evaluate(&simulator.under(policy), DISCOUNT, starts.as_ref())
            .unwrap()
            .values
            .iter()
            .sum::<f64>()
    };
    for approximator in
        [Approximator::Polynomial { degree: 2 }, Approximator::Kernel { centers: 15 }]
    {
        for method in
            [FittedMethod::PolicyIteration, FittedMethod::ValueIteration, FittedMethod::Gradient]
        {
            let settings = FittedIteration {
                approximator: approximator.clone(),
                method,
                seed,
                ..FittedIteration::default()
            };
            let found = settings
                .solve(&simulator, &Actions::unbounded(1), DISCOUNT, states.as_ref())
                .unwrap();
            let policy = FittedPolicy::from_bytes(&found.policy.to_bytes().unwrap()).unwrap();
            assert!(cost(&policy) < 1.01 * cost(&optimal), "{method:?} {approximator:?}");
            let value = found.value.predict(starts.as_ref()).unwrap()[(0, 0)];
            assert!(
                (value / linear_cost(gain, 1.5) - 1.0).abs() < 0.05,
                "{method:?} {approximator:?}"
            );
        }
    }
}

proptest! {
    #![proptest_config(config(3))]

    #[test]
    fn every_scheme_regulates_within_one_percent_of_the_closed_form(seed: u64) {
        check_regulation(seed);
    }
}

#[test]
fn a_nonlinear_policy_matches_a_fine_discretisation() {
    // A weak push must bring the state out of one well and hold it on the ridge.
    let step =
        |x: f64, a: f64, noise: f64| (x + 0.3 * (1.5 * x).sin() + a + noise).clamp(-3.0, 3.0);
    let cost = |x: f64, a: f64| 1.0 - (-x * x).exp() + 0.5 * a * a;
    let simulator = Dynamics::new(1, 1, Objective::Minimize, |x, a, stream, next| {
        next[0] = step(x[0], a[0], if stream.uniform() < 0.5 { 0.1 } else { -0.1 });
        cost(x[0], a[0])
    });
    let (grid, pushes, mut builder) =
        (line(601, 3.0), line(41, 0.6), Builder::new(601, Objective::Minimize));
    for (state, action) in (0..601).flat_map(|state| (0..41).map(move |action| (state, action))) {
        let (x, a) = (grid[(state, 0)], pushes[(action, 0)]);
        let around = |noise| {
            let place = 100.0 * (step(x, a, noise) + 3.0);
            [
                (place.floor() as usize, 0.5 - 0.5 * place.fract()),
                (place.ceil() as usize, 0.5 * place.fract()),
            ]
        };
        builder.pair(state, action, cost(x, a), [around(0.1), around(-0.1)].concat());
    }
    let exact = builder.build().unwrap().solve(DISCOUNT).unwrap().values;
    let optimum: f64 = (50..=550).step_by(50).map(|state| exact[state]).sum();

    let settings = FittedIteration {
        approximator: Approximator::Kernel { centers: 40 },
        ..FittedIteration::default()
    };
    for actions in
        [Actions::Continuous { low: vec![-0.6], high: vec![0.6] }, Actions::Finite(line(13, 0.6))]
    {
        let policy =
            settings.solve(&simulator, &actions, DISCOUNT, line(300, 3.0).as_ref()).unwrap().policy;
        let paths = MonteCarlo { paths: 200, cutoff: 1e-4, ..MonteCarlo::default() };
        let earned =
            paths.evaluate(&simulator.under(&policy), DISCOUNT, line(11, 2.5).as_ref()).unwrap();
        let ratio = earned.values.iter().sum::<f64>() / optimum;
        assert!((0.99..1.02).contains(&ratio), "{ratio}");
    }
}

#[test]
fn a_problem_without_finite_values_diverges() {
    let settings = FittedIteration {
        approximator: Approximator::Polynomial { degree: 2 },
        method: FittedMethod::ValueIteration,
        ..FittedIteration::default()
    };
    let outcome = settings.solve(
        &regulator(),
        &Actions::Finite(Mat::zeros(1, 1)),
        0.99,
        line(50, 2.0).as_ref(),
    );
    assert!(matches!(outcome, Err(Error::Diverged { .. })));
}
