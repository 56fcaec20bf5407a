use proptest::prelude::*;
use sgd_meanfield::faer::{Mat, MatRef};
use sgd_meanfield::trace::dot;
use sgd_meanfield::{Criterion, Error, Feedback, Function, Objective, Rates, Training, Tuner};

use crate::objectives::UniformNoise;
use crate::{assert_close, assert_covers, config, labels, parabola, regression};

fn objective(kind: u8, seed: u64) -> Objective {
    let (a, y) = regression(20, 2, seed);
    let wavy = Function::trace([2, 2], |[x, z]| [(dot(x, z) + x[0]).cos() + 0.2 * dot(x, x)]);
    let objective = match kind {
        0 => Objective::least_squares(a.as_ref(), &y, 0.1),
        1 => Objective::logistic(a.as_ref(), &labels(&y), 0.1),
        2 => Objective::over_rows(&wavy.unwrap(), a.as_ref()),
        3 => Objective::gaussian(&wavy.unwrap()),
        _ => Objective::custom(UniformNoise),
    };
    objective.unwrap().with_batch_size(2).unwrap()
}

/// Compares the adjoint with central differences along one direction in the parameters.
fn check_gradient(tuner: &Tuner, training: &Training, at: &[f64], rates: impl Fn(&[f64]) -> Rates) {
    let direction = |i: usize| (1.0 + i as f64).sin();
    let moved = |step: f64| {
        let parameters: Vec<f64> =
            at.iter().enumerate().map(|(i, p)| p + step * direction(i)).collect();
        tuner.sensitivity(training, &rates(&parameters)).unwrap()
    };
    let slope: f64 = moved(0.0).gradient.iter().enumerate().map(|(i, g)| g * direction(i)).sum();
    assert_close(slope, (moved(1e-6).criterion.value - moved(-1e-6).criterion.value) / 2e-6, 1e-5);
}

fn mean_field_rates(d: usize, parameters: &[f64]) -> Rates {
    let family = Feedback::trace(d, &[0.0; 2], |x, mean, t, theta| {
        0.3 * (theta[0] + theta[1] * (x[0] - 2.0 * mean[d - 1]) - t * dot(x, mean)).sigmoid()
    });
    let parameters = MatRef::from_row_major_slice(parameters, 3, 2);
    Rates::Feedback(
        Feedback::new(family.unwrap().law().clone(), &[0.0, 0.4, 0.8], parameters).unwrap(),
    )
}

fn exact_loss(training: &Training, rates: Vec<f64>) -> f64 {
    training.moments(&Rates::Schedule(rates), 1).unwrap().loss[1]
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn the_adjoint_equals_finite_differences(kind in 0..5u8, seed: u64, continuous: bool, variance in 0.0..2.0) {
        let objective = objective(kind, seed);
        let (d, steps) = (objective.dimension(), 7);
        let training = match continuous {
            true => Training::diffusion(&objective, vec![0.5; d], 0.3, 1.0, steps).unwrap(),
            false => Training::sgd(&objective, vec![0.5; d], steps).unwrap(),
        };
        let criterion = Criterion { loss: 0.7, variance };
        let tuner = Tuner { criterion, paths: Some(75), seed, ..Tuner::default() };
        check_gradient(&tuner, &training, &[0.2], |rate| Rates::Constant(rate[0]));
        check_gradient(&tuner, &training, &[0.2; 7], |rates| Rates::Schedule(rates.to_vec()));
        check_gradient(&tuner, &training, &[0.3; 6], |theta| mean_field_rates(d, theta));
    }
}

#[test]
fn the_adjoint_is_exact_across_checkpoints() {
    let training = Training::sgd(&parabola(0.02, 0.01), [1.0], 330).unwrap();
    let tuner = Tuner { paths: Some(8192), ..Tuner::default() };
    check_gradient(&tuner, &training, &[0.2; 330], |rates| Rates::Schedule(rates.to_vec()));
    check_gradient(&tuner, &training, &[0.3; 6], |theta| mean_field_rates(1, theta));
}

proptest! {
    #![proptest_config(config(5))]

    #[test]
    fn particles_recover_the_closed_form(a in 0.5..2.0, noise in 0.5..2.0, ceiling in 0.1..1.0, continuous: bool) {
        let objective = parabola(a, noise);
        let training = match continuous {
            true => Training::diffusion(&objective, [1.0], ceiling, 15.0 * ceiling, 150).unwrap(),
            false => Training::sgd(&objective, [1.0], 40).unwrap(),
        };
        let tuner = Tuner { max_rate: ceiling, paths: Some(4096), ..Tuner::default() };
        let exact = tuner.schedule(&training).unwrap();
        let found = Tuner { closed_form: false, ..tuner }.schedule(&training).unwrap();
        prop_assert!(exact.evidence.iterations == 0 && found.evidence.iterations > 0);
        let gaps = exact.rates.iter().zip(&found.rates).map(|(a, b)| (a - b).abs());
        prop_assert!(gaps.sum::<f64>() < 0.15 * exact.rates.iter().sum::<f64>());
        let ratio = exact_loss(&training, found.rates) / exact_loss(&training, exact.rates);
        prop_assert!((1.0 - 1e-6..1.02).contains(&ratio), "{ratio}");
    }
}

#[test]
fn closed_forms_have_the_known_values() {
    let tuner = Tuner { max_rate: 0.1, paths: Some(256), ..Tuner::default() };
    let diffusion = Training::diffusion(&parabola(1.0, 1.0), [1.0], 0.1, 5.0, 500).unwrap();
    let rates = tuner.schedule(&diffusion).unwrap().rates;
    assert_eq!(rates.iter().filter(|&&rate| rate == 0.1).count(), 147);
    assert_close(exact_loss(&diffusion, rates), 0.011_042_94, 1e-5);

    // The variance plus 0.3 times the squared bias.
    let mixed = Tuner { criterion: Criterion { loss: 0.6, variance: 0.7 }, ..tuner.clone() };
    let end =
        diffusion.moments(&Rates::Schedule(mixed.schedule(&diffusion).unwrap().rates), 1).unwrap();
    assert_close(end.variance[(1, 0)] + 0.3 * end.mean[(1, 0)].powi(2), 0.019_248_2, 1e-5);

    let sgd = Training::sgd(&parabola(2.0, 3.0), [1.0], 30).unwrap();
    let tuned = Tuner::default().schedule(&sgd).unwrap();
    let expected = 1.0 / (1.0 + 30.0 * 4.0 / 3.0);
    assert_covers(tuned.evidence.criterion, expected);
    assert_close(exact_loss(&sgd, tuned.rates), expected, 1e-12);
}

#[test]
fn the_variance_alone_is_least_at_the_floor_and_less_with_feedback() {
    let training = Training::sgd(&parabola(1.0, 1.0), [1.0], 50).unwrap();
    let criterion = Criterion { loss: 0.0, variance: 1.0 };
    let tuner =
        Tuner { criterion, max_rate: 0.1, min_rate: 0.01, paths: Some(2048), ..Tuner::default() };
    for closed_form in [true, false] {
        let rates = Tuner { closed_form, ..tuner.clone() }.schedule(&training).unwrap().rates;
        rates.iter().for_each(|&rate| assert_close(rate, 0.01, 1e-2));
    }
    let evidence = tuner.feedback(&training).unwrap().evidence;
    assert!(evidence.criterion.value < 0.45 * evidence.constant_criterion.value, "{evidence:?}");
}

#[test]
fn the_stated_gain_is_the_true_one() {
    let hessian = Mat::from_fn(3, 3, |i, j| if i == j { [0.1, 1.0, 10.0][i] } else { 0.0 });
    let objective = Objective::quadratic(hessian.as_ref(), &[1.0; 3], hessian.as_ref()).unwrap();
    let training = Training::sgd(&objective, [0.0; 3], 200).unwrap();
    // The ceiling is far above the largest stable rate, 0.2.
    let tuner = Tuner { max_rate: 50.0, paths: Some(512), ..Tuner::default() };
    let tuned = tuner.schedule(&training).unwrap();
    let constant = |rate: f64| exact_loss(&training, vec![rate; 200]);
    let best = (1..200).map(|k| constant(k as f64 * 2e-4)).fold(f64::INFINITY, f64::min);
    let (baseline, loss) =
        (constant(tuned.evidence.constant_rate), exact_loss(&training, tuned.rates));
    assert_close(baseline, best, 0.01);
    assert_covers(tuned.evidence.gain, baseline - loss);
    assert!(loss < 0.4 * best, "{loss} against {best}");
}

/// The optimum on the particles is at the edge of stability, where a fresh path is lost.
#[test]
fn a_loss_that_can_explode_still_gains() {
    for seed in 0..4 {
        let (a, y) = regression(100, 3, seed);
        let count = |i: usize| (0.4 * y[i]).exp().round();
        let data = Mat::from_fn(100, 4, |i, j| if j < 3 { a[(i, j)] } else { count(i) });
        let poisson =
            Function::trace([3, 4], |[x, z]| [dot(x, &z[..3]).exp() - z[3] * dot(x, &z[..3])]);
        let objective = Objective::over_rows(&poisson.unwrap(), data.as_ref()).unwrap();
        let training = Training::sgd(&objective.with_batch_size(4).unwrap(), [0.0; 3], 60).unwrap();
        let tuner = Tuner { paths: Some(128), ..Tuner::default() };
        let gain = tuner.schedule(&training).unwrap().evidence.gain;
        assert!(gain.value > 2.0 * gain.standard_error, "{gain:?}");
    }
}

#[test]
fn running_out_of_iterations_is_an_error_that_holds_the_rates() {
    let training = Training::sgd(&objective(1, 0), [0.0; 2], 50).unwrap();
    let tuner = Tuner { paths: Some(64), max_iterations: 1, ..Tuner::default() };
    let Err(Error::NotConverged { last }) = tuner.schedule(&training) else { panic!("no error") };
    assert!(last.evidence.iterations == 1 && last.evidence.gain.value > 0.0);
    assert!(matches!(last.rates, Rates::Schedule(rates) if rates.len() == 50));
}

#[test]
fn a_family_is_fitted_within_the_bounds() {
    let training = Training::sgd(&parabola(1.0, 1.0), [1.0], 30).unwrap();
    let family = Feedback::trace(1, &[0.1, 0.1], |x, _, _, c| c[0] + c[1] * x[0] * x[0]).unwrap();
    let tuned = Tuner { max_rate: 0.5, paths: Some(1024), ..Tuner::default() }
        .fit(&training, &family)
        .unwrap();
    // A rate that knows where the path is beats the best schedule.
    assert!(tuned.evidence.criterion.value < 0.5 * 0.5 / 31.0);
    assert_eq!(tuned.rates.rate(&[100.0], &[0.0], 0.5), Ok(0.5));
}
