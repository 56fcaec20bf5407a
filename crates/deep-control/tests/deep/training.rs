use std::ops::ControlFlow;

use deep_control::{
    Activation, Architecture, Error, Field, Flow, Mat, Method, Network, Objective, Problem, Stage,
    Stop, Trainer, progress,
};

use crate::{decay, largest_gap, normal, problem, resnet};

fn smooth(samples: usize, seed: u64) -> (Mat<f64>, Mat<f64>) {
    let x = normal(samples, 2, seed);
    let y = Mat::from_fn(samples, 1, |s, _| x[(s, 0)].sin() + x[(s, 1)].tanh());
    (x, y)
}

fn test_error(network: &Network) -> f64 {
    let (x, y) = smooth(500, 77);
    (network.predict(x.as_ref()).unwrap() - y).squared_norm_l2() / 500.0
}

fn plain() -> Architecture {
    Architecture::plain(2, &[8], 1, Activation::Tanh).unwrap()
}

#[test]
fn each_gradient_method_stops_by_itself_and_fits() {
    let (x, y) = smooth(300, 1);
    for method in [Method::Sgd, Method::Adam, Method::Lbfgs] {
        let fit = Trainer { method, ..Trainer::default() }
            .fit(&plain(), &problem(&x, &y, decay(1e-6)))
            .unwrap();
        assert!(test_error(&fit.network) < 0.01, "{method:?}: {}", test_error(&fit.network));
    }
}

#[test]
fn the_default_picks_adam_for_large_data_and_runs_set_epochs_in_full() {
    let (x, y) = smooth(6000, 1);
    let trainer = Trainer { iterations: Some(12), ..Trainer::default() };
    let fit = trainer.fit(&plain(), &problem(&x, &y, Objective::default())).unwrap();
    assert_eq!((fit.method, fit.iterations(), fit.stop), (Method::Adam, 12, Stop::Completed));
    assert!(test_error(&fit.network) < 0.05);
}

#[test]
fn the_default_chooses_a_stronger_decay_for_noisier_data() {
    let (x, y) = smooth(150, 1);
    let [clean, noisy] = [0.0, 0.5].map(|noise| {
        let y = &y + normal(150, 1, 2) * noise;
        Trainer::default().fit(&resnet(2, 6, 1, 2), &problem(&x, &y, Objective::default())).unwrap()
    });
    assert!(noisy.weight_decay > 30.0 * clean.weight_decay);
    assert!(test_error(&clean.network) < 0.01 && test_error(&noisy.network) < 0.1);
}

#[test]
fn the_units_of_the_data_do_not_matter() {
    let (x, y) = smooth(100, 1);
    let trainer = Trainer { iterations: Some(15), ..Trainer::default() };
    let fitted = |x: &Mat<f64>, y: &Mat<f64>| {
        let fit = trainer.fit(&plain(), &problem(x, y, Objective::default())).unwrap();
        fit.network.predict(x.as_ref()).unwrap()
    };
    let raw = Mat::from_fn(100, 2, |s, j| [1e-200 * x[(s, 0)], 1e6 + x[(s, 1)]][j]);
    assert!((fitted(&raw, &(&y * 1e200)) * 1e-200 - fitted(&x, &y)).norm_max() < 1e-5);
}

#[test]
fn classes_are_learnt() {
    let x = normal(200, 2, 1);
    let classes: Vec<_> =
        (0..200).map(|s| usize::from(x[(s, 0)] > 0.0) + usize::from(x[(s, 1)] > 0.0)).collect();
    let problem = Problem::classification(x.as_ref(), &classes).unwrap();
    let fit = Trainer::default().fit(&resnet(2, 6, 3, 2), &problem).unwrap();
    let odds = fit.network.probabilities(x.as_ref()).unwrap();
    assert!((0..200).filter(|&s| odds[(s, classes[s])] > 0.5).count() >= 196);
}

#[test]
fn physical_parameters_of_very_different_sizes_are_recovered() {
    let logistic = |guess: &[f64]| {
        let field =
            Field::trace(1, guess, |x, theta, _| [theta[0] * x[0] * (1.0 - x[0] / theta[1])]);
        Architecture::new(1, [Stage::Flow(Flow::ode(field.unwrap(), 500.0, 40))]).unwrap()
    };
    let (rate, capacity) = (2e-3, 5e6);
    let x = Mat::from_fn(20, 1, |s, _| 3e5 * (s + 1) as f64);
    let y = Mat::from_fn(20, 1, |s, _| {
        capacity / (1.0 + (capacity / x[(s, 0)] - 1.0) * f64::exp(-rate * 500.0))
    });
    let problem = problem(&x, &y, Objective::default());
    for (method, tolerance) in
        [(Method::Auto, 1e-6), (Method::Shooting, 1e-6), (Method::Adam, 1e-2), (Method::Sgd, 1e-2)]
    {
        let fit = Trainer { method, ..Trainer::default() }
            .fit(&logistic(&[1e-3, 1e7]), &problem)
            .unwrap();
        let found = fit.network.parameters();
        assert!(
            largest_gap(&[found[0] / rate, found[1] / capacity], &[1.0, 1.0]) < tolerance,
            "{method:?}: {found:?}"
        );
    }
}

#[test]
fn divergence_is_an_error_that_holds_the_best_network() {
    let (x, y) = smooth(100, 1);
    let problem = problem(&x, &y, Objective::default());
    for iterations in [None, Some(1), Some(50)] {
        let trainer = Trainer {
            method: Method::Sgd,
            learning_rate: Some(30.0),
            iterations,
            ..Trainer::default()
        };
        let Err(Error::Diverged { best }) = trainer.fit(&plain(), &problem) else { panic!() };
        assert!(problem.value(&best.network).unwrap() <= best.history[0].objective * (1.0 + 1e-12));
    }
}

#[test]
fn a_refined_network_trains_on_from_where_the_coarse_one_ended() {
    let (x, y) = smooth(100, 1);
    let problem = problem(&x, &y, decay(1e-4));
    let trainer = Trainer { iterations: Some(60), ..Trainer::default() };
    let coarse = trainer.fit(&resnet(2, 4, 1, 8), &problem).unwrap();
    let fine = trainer.resume(&coarse.network.refine(2).unwrap(), &problem).unwrap();
    assert!(fine.history[0].objective < coarse.history[0].objective / 20.0);
    assert!(fine.history[60].objective < coarse.history[60].objective);
}

#[test]
fn every_method_can_be_cancelled() {
    let (x, y) = smooth(20, 1);
    for method in Method::ALL {
        let job = || {
            Trainer { method, ..Trainer::default() }
                .fit(&plain(), &problem(&x, &y, Objective::default()))
        };
        assert!(matches!(
            progress::observe(|_| ControlFlow::Break(()), job),
            Err(Error::Cancelled(_))
        ));
    }
}
