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
        let Err(Error::Diverged { last: best }) = trainer.fit(&plain(), &problem) else { panic!() };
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

#[test]
fn truth_tables_and_lone_examples_are_reproduced() {
    let bits = |count: usize| Mat::from_fn(1 << count, count, |s, j| ((s >> j) & 1) as f64);
    let parity: fn(usize) -> usize = |s| s.count_ones() as usize % 2;
    let line = Mat::from_fn(12, 1, |s, _| s as f64);
    for (x, class) in [
        (bits(2), parity),
        (bits(4), parity),
        (bits(5), |s| usize::from(s == 31)),
        (line, |s| s / 2 % 2),
        (Mat::identity(12, 12), |s| s),
    ] {
        let classes: Vec<_> = (0..x.nrows()).map(class).collect();
        let problem = Problem::classification(x.as_ref(), &classes).unwrap();
        let outputs = classes.iter().max().unwrap() + 1;
        let architecture = Architecture::plain(x.ncols(), &[16, 16], outputs, Activation::Tanh);
        let fit = Trainer::default().fit(&architecture.unwrap(), &problem).unwrap();
        let odds = fit.network.probabilities(x.as_ref()).unwrap();
        assert!(classes.iter().enumerate().all(|(s, &class)| odds[(s, class)] > 0.8), "{x:?}");
    }
}

#[test]
fn a_few_samples_of_noise_are_not_taken_for_a_table() {
    let (x, y) = (normal(14, 1, 1), normal(14, 1, 2));
    let fit = Trainer::default().fit(&resnet(1, 8, 1, 2), &problem(&x, &y, Objective::default()));
    assert!(fit.unwrap().weight_decay >= 1.0 / 14.0);
}

#[test]
fn weights_act_as_repeats_in_every_method() {
    let (x, mut y) = smooth(9, 1);
    y[(0, 0)] = 1e100;
    let weights: Vec<f64> = (0..9).map(|s| f64::from(s % 3)).collect();
    let repeats: Vec<usize> = (0..9).flat_map(|s| vec![s; s % 3]).collect();
    let repeated = |a: &Mat<f64>| Mat::from_fn(repeats.len(), a.ncols(), |s, j| a[(repeats[s], j)]);
    let (more_x, more_y) = (repeated(&x), repeated(&y));
    let objective = Objective { state_cost: 0.01, ..decay(0.05) };
    let weighted = problem(&x, &y, objective.clone()).with_weights(&weights).unwrap();
    let plain = problem(&more_x, &more_y, objective);
    let trainer = Trainer { tolerance: 1e-8, ..Trainer::default() };
    let best = trainer.fit(&resnet(2, 2, 1, 2), &plain).unwrap().network;
    let least = plain.value(&best).unwrap();
    for method in [Method::Lbfgs, Method::Adam, Method::ExtendedMsa, Method::Shooting] {
        let trainer = Trainer { method, tolerance: 1e-5, ..Trainer::default() };
        let fit = trainer.fit(&resnet(2, 2, 1, 2), &weighted).unwrap();
        assert!(
            largest_gap(fit.network.output_scaling().spread(), best.output_scaling().spread())
                < 1e-14
        );
        assert!((plain.value(&fit.network).unwrap() / least - 1.0).abs() < 0.01, "{method:?}");
    }
}

#[test]
fn coarse_steps_do_not_bias_the_constants_of_an_equation() {
    // A damped rotation, which turns by a radian in each of the twenty steps.
    let (turn, damping) = (20.0_f64, 0.25_f64);
    let x = normal(10, 2, 1);
    let y = Mat::from_fn(10, 2, |s, j| {
        let across = [x[(s, 1)], -x[(s, 0)]][j];
        (-damping).exp() * (x[(s, j)] * turn.cos() + across * turn.sin())
    });
    let field = Field::trace(2, &[19.5, 0.2], |x, theta, _| {
        [theta[0] * x[1] - theta[1] * x[0], -theta[0] * x[0] - theta[1] * x[1]]
    });
    let architecture =
        Architecture::new(2, [Stage::Flow(Flow::ode(field.unwrap(), 1.0, 20))]).unwrap();
    let problem = problem(&x, &y, Objective::default());
    let fit = Trainer::default().fit(&architecture, &problem).unwrap();
    assert!(largest_gap(fit.network.parameters(), &[turn, damping]) < 1e-6);
    let fixed = Trainer::default().resume(&Network::random(&architecture, 0), &problem);
    assert!(matches!(fixed, Err(Error::CoarseSteps { needed: Some(_), .. })), "{fixed:?}");
}

#[test]
fn an_equation_that_no_step_resolves_is_an_error() {
    let field = Field::trace(1, &[1.0], |_, theta, t| [theta[0] * (t * 1e5).cos()]);
    let architecture =
        Architecture::new(1, [Stage::Flow(Flow::ode(field.unwrap(), 1.0, 1))]).unwrap();
    let (x, y) = (Mat::zeros(1, 1), Mat::ones(1, 1));
    let outcome = Trainer::default().fit(&architecture, &problem(&x, &y, Objective::default()));
    assert!(matches!(outcome, Err(Error::Unresolved { .. })), "{outcome:?}");
}

#[test]
fn constants_are_found_from_guesses_that_say_nothing_of_their_size() {
    // An epidemic, in head counts.
    let epidemic = |guess: &[f64]| {
        let field = Field::trace(2, guess, |x, theta, _| {
            [-theta[0] * x[0] * x[1], (theta[0] * x[0] - theta[1]) * x[1]]
        });
        Architecture::new(2, [Stage::Flow(Flow::ode(field.unwrap(), 1.0, 20))]).unwrap()
    };
    let truth = [3e-7, 0.1];
    let x = Mat::from_fn(20, 2, |s, j| [1e6 - 4e4 * s as f64, 1e4 * (s * s % 17) as f64][j]);
    let y = Network::random(&epidemic(&truth), 0).predict(x.as_ref()).unwrap();
    for guess in [[0.0, 0.0], [1e-15, 1.0], [1e-6, 1e-9]] {
        let fit = Trainer::default().fit(&epidemic(&guess), &problem(&x, &y, Objective::default()));
        let found = fit.unwrap().network.parameters().to_vec();
        assert!(
            largest_gap(&[found[0] / truth[0], found[1] / truth[1]], &[1.0; 2]) < 1e-6,
            "{guess:?}"
        );
    }
}

#[test]
fn a_guess_that_misses_by_many_orders_does_not_hide_the_last_gains() {
    let field = Field::trace(1, &[30.0], |x, theta, _| [theta[0] * x[0]]).unwrap();
    let growth = Architecture::new(1, [Stage::Flow(Flow::ode(field, 1.0, 20))]).unwrap();
    let x = normal(4, 1, 1);
    let fit = Trainer::default().fit(&growth, &problem(&x, &(&x * 2.0), Objective::default()));
    assert!((fit.unwrap().network.parameters()[0] - std::f64::consts::LN_2).abs() < 1e-7);
}

#[test]
fn neither_the_order_of_samples_nor_copies_of_them_mislead_the_default() {
    let (x, y) = smooth(60, 1);
    let y = y + normal(60, 1, 2) * 0.5;
    let twice = |a: &Mat<f64>| Mat::from_fn(120, a.ncols(), |s, j| a[((119 - s) % 60, j)]);
    let fit = |x: &Mat<f64>, y: &Mat<f64>| {
        Trainer::default().fit(&plain(), &problem(x, y, Objective::default())).unwrap().network
    };
    assert_eq!(fit(&x, &y).parameters(), fit(&twice(&x), &twice(&y)).parameters());
}

#[test]
fn a_fit_that_chooses_its_decay_ends_in_double_precision() {
    let (x, y) = smooth(80, 1);
    let fit = Trainer::default().fit(&plain(), &problem(&x, &y, Objective::default())).unwrap();
    let value = problem(&x, &y, decay(fit.weight_decay)).value(&fit.network).unwrap();
    assert!((fit.history[fit.iterations()].objective / value - 1.0).abs() < 1e-12);
}
