use proptest::prelude::*;
use sgd_meanfield::faer::mat;
use sgd_meanfield::{
    Ensemble, Error, Expr, Feedback, Function, Noise, Objective, Paths, Rates, Sde, Training, Tuner,
};

use crate::{assert_close, config, parabola, regression};

fn scalar(f: impl Fn(Expr) -> Expr) -> Function {
    Function::trace([1], |[x]| [f(x[0])]).unwrap()
}

fn paths(paths: usize) -> Ensemble {
    Ensemble { paths, ..Ensemble::default() }
}

proptest! {
    #![proptest_config(config(12))]

    #[test]
    fn sgd_reaches_its_stationary_variance(a in 0.2..5.0, step in 0.05..1.8, noise in 0.1..9.0, seed: u64) {
        let rate: f64 = step / a;
        let training = Training::sgd(&parabola(a, noise), [1.0], 300).unwrap();
        let expected = rate * noise / (a * (2.0 - rate * a));
        let exact = training.moments(&Rates::Constant(rate), 1).unwrap();
        assert_close(exact.covariance[(0, 0)], expected, 1e-9);
        let run = Ensemble { seed, ..paths(8000) }.train(&training, &Rates::Constant(rate)).unwrap();
        assert_close(run.variance[(100, 0)], expected, 4.0 * (2.0 / 8000f64).sqrt());
    }
}

#[test]
fn streamed_statistics_are_those_of_the_final_points() {
    let sde = Sde::new(&scalar(|x| 1e9 - x), &Noise::Scalar(1.0)).unwrap();
    let run = Ensemble { records: 300, ..paths(1001) }.simulate(&sde, [1e9], 5.9, 300).unwrap();
    let mean = run.last.col(0).iter().map(|x| x - 1e9).sum::<f64>() / 1001.0;
    let variance = run.last.col(0).iter().map(|x| (x - 1e9 - mean).powi(2)).sum::<f64>() / 1000.0;
    assert_close(run.mean[(300, 0)], 1e9 + mean, 1e-15);
    assert_close(run.variance[(300, 0)], variance, 1e-6);
    assert_close(run.standard_error[(300, 0)], (variance / 1001.0).sqrt(), 1e-6);
    assert_eq!((run.times[0], run.times[300], run.variance[(0, 0)]), (0.0, 5.9, 0.0));

    let fewer = Ensemble { records: 3, ..paths(1001) }.simulate(&sde, [1e9], 5.9, 300).unwrap();
    assert_eq!((&fewer.last, fewer.mean.row(1)), (&run.last, run.mean.row(100)));
}

#[test]
fn geometric_brownian_motion_has_the_moments_of_its_scheme() {
    let sde = Sde::new(&scalar(|x| 0.5 * x), &Noise::TracedDiagonal(scalar(|x| 0.3 * x))).unwrap();
    let run = paths(100_000).simulate(&sde, [1.0], 1.0, 20).unwrap();
    let (mean, square) = (1.025f64.powi(20), (1.025f64.powi(2) + 0.09 / 20.0).powi(20));
    assert!((run.mean[(20, 0)] - mean).abs() < 4.0 * run.standard_error[(20, 0)]);
    assert_close(run.variance[(20, 0)], square - mean * mean, 0.03);
}

#[test]
fn a_noise_matrix_and_time_enter_as_written() {
    let drift = Function::trace([2, 1], |[_, t]| [2.0 * t[0], 0.0.into()]).unwrap();
    let sde = Sde::new(&drift, &Noise::Matrix(mat![[1.0, 0.0, 2.0], [2.0, 0.0, 4.0]])).unwrap();
    let as_asked = Ensemble { tolerance: Some(f64::INFINITY), ..paths(20_000) };
    let run = as_asked.simulate(&sde, [0.0, 0.0], 1.0, 10).unwrap();
    run.last.row_iter().for_each(|x| assert!((x[0] - 0.9 - 0.5 * x[1]).abs() < 1e-12));
    assert_close(run.variance[(10, 1)], 20.0, 0.04);
}

#[test]
fn paths_that_blow_up_are_counted_and_left_out() {
    let sde = Sde::new(&scalar(|x| x.powi(3) - x), &Noise::Scalar(0.0)).unwrap();
    let starts = mat![[0.5], [2.0], [-0.5], [0.5]];
    let run = paths(100).simulate(&sde, starts.as_ref(), 10.0, 1000).unwrap();
    assert_eq!((run.blown_up, run.survivors[0], run.survivors[100]), (25, 100, 75));
    assert!((0..100).all(|path| run.last[(path, 0)].is_nan() == (path % 4 == 1)));
    assert_close(run.mean[(100, 0)], run.last[(0, 0)] / 3.0, 1e-12);
}

/// The steps that the refusal of a run names.
fn steps_named(run: Result<Paths, Error>) -> usize {
    let Err(Error::StepTooLong { least }) = run else { panic!("the run was accepted") };
    least as usize
}

#[test]
fn steps_too_long_for_a_stiff_drift_are_refused() {
    let drift = Function::trace([2], |[x]| [x[1] - x[0], -300.0 * x[1]]).unwrap();
    let sde = Sde::new(&drift, &Noise::Scalar(0.1)).unwrap();
    let run = |steps| paths(4000).simulate(&sde, [1.0, 0.0], 1.0, steps);
    // The second is stable, and yet its variance is 150 times too high.
    for steps in [100, 151] {
        assert_close(run(steps_named(run(steps))).unwrap().variance[(100, 1)], 0.01 / 600.0, 0.15);
    }
}

#[test]
fn inflated_oscillations_are_refused_and_true_growth_is_not() {
    let run = |damping: f64, noise, steps| {
        let drift = Function::trace([2], |[x]| [x[1], -1e4 * x[0] - damping * x[1]]).unwrap();
        paths(8).simulate(&Sde::new(&drift, &Noise::Scalar(noise)).unwrap(), [1.0, 0.0], 1.0, steps)
    };
    for damping in [2.0, -40.0] {
        let steps = steps_named(run(damping, 0.1, 100));
        assert!(run(damping, 0.1, steps).is_ok());
        // The equation is linear, so the path without noise is the mean.
        let end = run(damping, 0.0, steps).unwrap().last;
        let (x, v) = (end[(0, 0)], end[(0, 1)]);
        let amplitude = (x * x + (damping * x * v + v * v) / 1e4).sqrt();
        assert_close(amplitude, (-0.5 * damping).exp(), 0.15);
    }
}

#[test]
fn a_far_minimiser_is_not_taken_for_a_blow_up() {
    let objective = Objective::least_squares(mat![[1.0]].as_ref(), &[1e20], 0.0).unwrap();
    let training = Training::sgd(&objective, [0.0], 3).unwrap();
    assert_close(
        paths(2).train(&training, &Rates::Constant(0.5)).unwrap().last[(0, 0)],
        0.875e20,
        1e-15,
    );
}

#[test]
fn a_feedback_sees_the_mean_of_all_paths() {
    let law = Feedback::trace(1, &[0.1], |x, mean, _, rate| x[0].gt(mean[0]) * rate[0]).unwrap();
    let training = Training::sgd(&parabola(1.0, 0.0), mat![[1.0], [2.0]].as_ref(), 3).unwrap();
    let run = paths(64).train(&training, &Rates::Feedback(law)).unwrap();
    assert_eq!(run.last[(62, 0)], 1.0);
    assert_close(run.last[(63, 0)], 2.0 * 0.9f64.powi(3), 1e-14);
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    let (a, y) = regression(100, 5, 3);
    let objective = Objective::least_squares(a.as_ref(), &y, 0.0).unwrap();
    let training = Training::sgd(&objective, [0.0; 5], 60).unwrap();
    let on = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let run = paths(3000).train(&training, &Rates::Constant(0.05)).unwrap();
            let tuner = Tuner { paths: Some(128), ..Tuner::default() };
            (run.last, run.variance, run.loss, tuner.schedule(&training).unwrap().rates)
        })
    };
    assert_eq!(on(1), on(3));
}

#[test]
fn a_path_that_passes_the_limit_between_records_stays_lost() {
    // Each step forgets the state, and lands within the limit with probability 0.9545.
    let sde = Sde::new(&scalar(|x| -x), &Noise::Scalar(1.0)).unwrap();
    let ensemble =
        Ensemble { tolerance: Some(f64::INFINITY), limit: Some(2.0), records: 2, ..paths(20_000) };
    let run = ensemble.simulate(&sde, [0.0], 10.0, 10).unwrap();
    for (record, steps) in [(1, 5), (2, 10)] {
        assert_close(run.survivors[record] as f64, 20_000.0 * 0.9545f64.powi(steps), 0.02);
    }
}

#[test]
fn few_paths_do_not_depend_on_the_records() {
    let drift = Function::trace([3], |[x]| [x[1], -x[0].sin(), -x[2]]).unwrap();
    let sde = Sde::new(&drift, &Noise::Diagonal(vec![0.0, 0.5, 0.1])).unwrap();
    for count in [1, 2, 13, 33, 130] {
        let last = |records, limit| {
            let ensemble = Ensemble { records, limit, ..paths(count) };
            ensemble.simulate(&sde, [1.0; 3], 2.0, 50).unwrap().last
        };
        assert_eq!(last(1, None), last(7, None));
        assert_eq!(last(1, None), last(1, Some(1e9)));
    }
}

#[test]
fn a_feedback_that_turns_negative_is_refused() {
    let law = Feedback::trace(1, &[], |_, _, progress, _| 0.45 - progress).unwrap();
    let training = Training::sgd(&parabola(1.0, 1.0), [1.0], 10).unwrap();
    let error = paths(64).train(&training, &Rates::Feedback(law)).unwrap_err();
    assert!(error.to_string().contains("rate at step 5 is -0.0"), "{error}");
}
