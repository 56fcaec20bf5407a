use sgd_meanfield::faer::{Col, Mat, mat};
use sgd_meanfield::trace::dot;
use sgd_meanfield::{
    Descent, Ensemble, Function, Objective, Rates, StochasticGradient, Stream, Training,
};

use crate::{assert_close, assert_covers, labels, parabola, regression};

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

#[test]
fn a_singular_covariance_has_a_root() {
    let loss = Function::trace([3, 1], |[x, z]| [(x[0] + 2.0 * x[1] - z[0]).powi(2) / 2.0]);
    let objective = Objective::gaussian(&loss.unwrap()).unwrap();
    let expected = mat![[1.0, 2.0, 0.0], [2.0, 4.0, 0.0], [0.0, 0.0, 0.0]];
    let (x, root) = ([1.0; 3], objective.noise_root(&[1.0; 3]).unwrap());
    assert!((objective.noise_covariance(&x).unwrap() - &expected).norm_max() < 1e-14);
    assert!((&root * root.transpose() - expected).norm_max() < 1e-13);
    let exact = objective.evaluate(&x).unwrap();
    assert_eq!((exact.value, exact.standard_error), (5.0, 0.0));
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

#[test]
fn gradient_descent_contracts_and_sgd_without_noise_follows_it() {
    let (descent, rates) = (Descent { records: 5, seed: 0 }, [0.1; 10]);
    let exact = descent.exact(&parabola(2.0, 1.0), &[3.0], &rates).unwrap();
    let noiseless = descent.stochastic(&parabola(2.0, 0.0), &[3.0], &rates).unwrap();
    assert_eq!(exact.steps, [0, 2, 4, 6, 8, 10]);
    assert_eq!(noiseless.steps, exact.steps);
    assert_close(exact.last()[0], 3.0 * 0.8f64.powi(10), 1e-14);
    assert!((noiseless.points - exact.points).norm_max() < 1e-14);
}
