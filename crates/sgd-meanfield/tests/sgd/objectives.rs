use proptest::prelude::*;
use sgd_meanfield::faer::{Col, Mat};
use sgd_meanfield::trace::dot;
use sgd_meanfield::{
    Descent, Ensemble, Expr, Feedback, Function, Objective, Rates, StochasticGradient, Stream,
    Training, Tuner,
};

use crate::{assert_close, assert_covers, config, labels, parabola, regression};

#[test]
fn least_squares_has_the_mean_and_covariance_of_its_rows() {
    let ((a, y), x) = (regression(300, 11, 1), Col::from_fn(11, |i| 0.1 * i as f64));
    let residuals = &a * &x - Col::from_fn(300, |i| y[i]);
    let mean = a.transpose() * &residuals / 300.0;
    let centred = Mat::from_fn(300, 11, |i, j| residuals[i] * a[(i, j)] - mean[j]);
    let objective =
        Objective::least_squares(a.as_ref(), &y, 0.3).unwrap().with_batch_size(4).unwrap();
    let point: Vec<f64> = x.iter().copied().collect();

    let found = objective.evaluate(&point).unwrap();
    assert_close(
        found.value,
        residuals.squared_norm_l2() / 600.0 + 0.15 * x.squared_norm_l2(),
        1e-12,
    );
    (0..11).for_each(|j| assert_close(found.gradient[j], mean[j] + 0.3 * x[j], 1e-11));
    let expected = centred.transpose() * &centred / 1200.0;
    assert!((objective.noise_covariance(&point).unwrap() - expected).norm_max() < 1e-11);
}

/// The sizes cross the edges of the tiles in which rows are gathered.
#[test]
fn ready_made_and_traced_logistic_regression_take_the_same_steps() {
    for (d, paths, batch) in [(3, 70, 1), (8, 32, 1), (21, 45, 1), (21, 1, 3), (21, 1, 70)] {
        let (a, y) = regression(50, d, 2);
        let y = labels(&y);
        let loss = Function::trace([d, d + 1], |[x, row]| {
            let fit = dot(x, &row[..d]);
            [fit.softplus() - row[d] * fit + 0.05 * dot(x, x)]
        });
        let data = Mat::from_fn(50, d + 1, |i, j| if j < d { a[(i, j)] } else { y[i] });
        let signs: Vec<f64> = y.iter().map(|y| 2.0 * y - 1.0).collect();
        let objectives = [
            Objective::over_rows(&loss.unwrap(), data.as_ref()),
            Objective::logistic(a.as_ref(), &y, 0.1),
            Objective::logistic(a.as_ref(), &signs, 0.1),
        ];
        let runs = objectives.map(|objective| {
            let objective = objective.unwrap().with_batch_size(batch).unwrap();
            let training = Training::sgd(&objective, vec![0.5; d], 20).unwrap();
            let ensemble = Ensemble { paths, records: 3, ..Ensemble::default() };
            ensemble.train(&training, &Rates::Constant(0.2)).unwrap()
        });
        for run in &runs[1..] {
            assert!((&run.last - &runs[0].last).norm_max() < 1e-12);
            assert_close(run.loss[0].value, runs[0].loss[0].value, 1e-12);
        }
    }
}

/// Each loss runs as written, and again with a term of no effect that hides its form.
#[test]
fn a_linear_model_is_the_same_whether_it_is_recognised_or_not() {
    type Loss = fn(&[Expr], &[Expr]) -> Expr;
    let losses: [Loss; 7] = [
        |x, z| (0.1 * dot(x, &z[..9])).exp() - z[9] * dot(x, &z[..9]),
        |x, z| (1.0 - z[9] * (x[0] + dot(&x[1..], &z[..8]))).max(0.0) + 0.1 * dot(x, x),
        |x, z| z[0].abs() * x.iter().zip(z).fold(z[9], |y, (x, z)| y - x * z.sin()).powi(2),
        |x, z| dot(x, &z[1..]).softplus(),
        // These only resemble one.
        |x, z| dot(x, &z[1..]).softplus() + dot(&x[1..], &x[1..]),
        |x, z| dot(x, &z[1..]).softplus() + x[0].sign() + x[0] * dot(x, &z[1..]),
        |x, z| dot(&x[..4], &z[..4]).sin() * dot(&x[4..], &z[4..9]),
    ];
    let data = regression(300, 10, 4).0;
    for (index, loss) in losses.into_iter().enumerate() {
        let [plain, hidden] = [0.0, 1e-300].map(|weight| {
            let loss =
                Function::trace([9, 10], |[x, z]| [loss(x, z) + weight * x[0].cos()]).unwrap();
            let f = Objective::over_rows(&loss, data.as_ref()).unwrap();
            let f = Objective::from_bytes(&f.to_bytes().unwrap()).unwrap();
            let training = Training::sgd(&f, [0.1; 9], 5).unwrap();
            let tuner = Tuner { paths: Some(37), ..Tuner::default() };
            let found = tuner.sensitivity(&training, &Rates::Constant(0.02)).unwrap();
            let (at, noise) =
                (f.evaluate(&[0.2; 9]).unwrap(), f.noise_covariance(&[0.2; 9]).unwrap());
            [found.criterion.value, found.gradient[0], at.value, at.gradient[3], noise[(1, 2)]]
        });
        let is_same = plain.iter().zip(hidden).all(|(a, b)| (a - b).abs() < 1e-11 * b.abs());
        assert!(is_same, "loss {index}: {plain:?} against {hidden:?}");
    }
}

#[test]
fn a_quadratic_keeps_noise_of_very_different_sizes() {
    let (sizes, one) = ([1e-7, 1e5, 0.0], Mat::<f64>::identity(3, 3));
    for correlation in [0.0, 0.5] {
        let given = Mat::from_fn(3, 3, |i, j| sizes[i] * sizes[j] * one[(i, j)].max(correlation));
        let objective = Objective::quadratic(one.as_ref(), &[0.0; 3], given.as_ref()).unwrap();
        let found = objective.noise_covariance(&[0.0; 3]).unwrap();
        (0..3).for_each(|i| assert_close(found[(i, i)], given[(i, i)], 1e-12));
    }
}

#[test]
fn an_estimated_mean_states_its_error() {
    let loss = Function::trace([1, 1], |[x, z]| [(x[0] + z[0]).cos()]).unwrap();
    let found = Objective::gaussian(&loss).unwrap().evaluate(&[0.5]).unwrap();
    let gap = (found.value - 0.5f64.cos() * (-0.5f64).exp()).abs();
    assert!(gap < 4.0 * found.standard_error && found.standard_error < 0.003);
}

/// x²/2 with uniform gradient noise of variance one.
pub struct UniformNoise;

impl StochasticGradient for UniformNoise {
    fn dimension(&self) -> usize {
        1
    }

    fn sample(&self, x: &[f64], stream: &mut Stream, gradient: &mut [f64]) -> f64 {
        let noise = 3f64.sqrt() * stream.between(-1.0, 1.0);
        gradient[0] = x[0] + noise;
        x[0] * (0.5 * x[0] + noise)
    }
}

#[test]
fn a_black_box_behaves_like_the_quadratic_that_it_is() {
    let custom = Objective::custom(UniformNoise).unwrap();
    assert_close(custom.noise_covariance(&[2.0]).unwrap()[(0, 0)], 1.0, 0.02);
    let rates = Rates::Constant(0.2);
    let run = Ensemble::default().train(&Training::sgd(&custom, [1.0], 10).unwrap(), &rates);
    let exact = Training::sgd(&parabola(1.0, 1.0), [1.0], 10).unwrap().moments(&rates, 1).unwrap();
    assert_covers(run.unwrap().loss[0], exact.loss[1]);
}

proptest! {
    #![proptest_config(config(32))]

    #[test]
    fn a_singular_covariance_has_a_root(rank in 0..4usize, seed: u64) {
        let sigma = regression(4, rank, seed).0;
        let loss = Function::trace([4, rank], |[x, z]| {
            let noise = |i: usize| sigma.row(i).iter().zip(z).map(|(s, z)| s * z).sum::<Expr>();
            [(0..4).map(|i| x[i] * (0.5 * x[i] + noise(i))).sum()]
        });
        let (objective, x) = (Objective::gaussian(&loss.unwrap()).unwrap(), [1.0; 4]);
        let (expected, root) = (&sigma * sigma.transpose(), objective.noise_root(&x).unwrap());
        prop_assert!((objective.noise_covariance(&x).unwrap() - &expected).norm_max() < 1e-13);
        prop_assert!((&root * root.transpose() - expected).norm_max() < 1e-12);
        let exact = objective.evaluate(&x).unwrap();
        prop_assert_eq!((exact.value, exact.standard_error), (2.0, 0.0));
    }

    #[test]
    fn gradient_descent_contracts_and_sgd_without_noise_follows_it(a in 0.1..9.0, step in 0.05..1.95) {
        let (descent, rates): (_, [f64; 10]) = (Descent { records: 5, seed: 0 }, [step / a; 10]);
        let exact = descent.exact(&parabola(a, 1.0), &[3.0], &rates).unwrap();
        let noiseless = descent.stochastic(&parabola(a, 0.0), &[3.0], &rates).unwrap();
        prop_assert_eq!(&exact.steps, &[0, 2, 4, 6, 8, 10]);
        prop_assert_eq!(&noiseless.steps, &exact.steps);
        prop_assert!((exact.last()[0] - 3.0 * f64::powi(1.0 - step, 10)).abs() < 1e-13);
        prop_assert!((noiseless.points - exact.points).norm_max() < 1e-13);
    }
}

/// A feedback takes each gradient afresh, where a single run at given rates looks one row ahead.
#[test]
fn a_single_run_takes_the_steps_of_its_gradients() {
    let (a, y) = regression(50, 11, 3);
    let objective = Objective::logistic(a.as_ref(), &labels(&y), 0.2).unwrap();
    let training = Training::sgd(&objective, [0.1; 11], 500).unwrap();
    let fed_back = Feedback::trace(11, &[0.05], |_, _, _, rate| rate[0]).unwrap();
    let one = Ensemble { paths: 1, records: 7, ..Ensemble::default() };
    let [ahead, afresh] = [Rates::Constant(0.05), Rates::Feedback(fed_back)]
        .map(|rates| one.train(&training, &rates).unwrap().mean);
    assert!((ahead - afresh).norm_max() < 1e-12);
}
