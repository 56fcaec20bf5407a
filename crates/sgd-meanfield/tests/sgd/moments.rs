use proptest::prelude::*;
use sgd_meanfield::faer::Mat;
use sgd_meanfield::trace::dot;
use sgd_meanfield::{Ensemble, Function, Objective, Rates, Training};

use crate::{assert_close, assert_covers, config, parabola, regression};

fn least_squares(seed: u64) -> Objective {
    let (a, y) = regression(12, 3, seed);
    Objective::least_squares(a.as_ref(), &y, 0.1).unwrap()
}

proptest! {
    #![proptest_config(config(8))]

    /// Least squares has noise that depends on the state and is not Gaussian.
    #[test]
    fn the_diffusion_has_weak_order_one(seed: u64, control in 0.3..1.0) {
        let objective = least_squares(seed);
        let error = |steps: usize| {
            let scale = 1.0 / steps as f64;
            let rates = Rates::Constant(control * scale);
            let end = |training: Training| training.moments(&rates, 1).unwrap();
            let sgd = end(Training::sgd(&objective, [0.0; 3], steps).unwrap());
            let diffusion = end(Training::diffusion(&objective, [0.0; 3], scale, 1.0, 1).unwrap());
            (sgd.mean - diffusion.mean).norm_l2() + (sgd.covariance - diffusion.covariance).norm_l2()
        };
        let order = (error(100) / error(200)).log2();
        prop_assert!((0.95..1.15).contains(&order), "order {order}");
    }
}

#[test]
fn the_diffusion_has_its_closed_form() {
    let training = Training::diffusion(&parabola(2.0, 3.0), [1.0], 0.1, 1.5, 3).unwrap();
    let exact = training.moments(&Rates::Constant(0.05), 3).unwrap();
    assert_eq!(exact.times, [0.0, 0.5, 1.0, 1.5]);
    assert_close(exact.mean[(3, 0)], (-1.5f64).exp(), 1e-8);
    assert_close(exact.variance[(3, 0)], 0.05 * 3.0 / 4.0 * (1.0 - (-3f64).exp()), 1e-8);
}

#[test]
fn ensembles_agree_with_the_exact_moments() {
    let objective = least_squares(5).with_batch_size(2).unwrap();
    let starts = Mat::from_fn(2, 3, |i, j| (i * j) as f64);
    let decay = |steps: usize| {
        Rates::Schedule((0..steps).map(|k| 0.2 - 0.1 * k as f64 / steps as f64).collect())
    };
    let trainings = [
        Training::sgd(&objective, starts.as_ref(), 12),
        Training::diffusion(&objective, starts.as_ref(), 0.2, 1.0, 400),
    ];
    for training in trainings.map(Result::unwrap) {
        let (rates, ensemble) = (decay(training.steps()), Ensemble::default());
        let run =
            Ensemble { records: 4, loss_curve: true, ..ensemble }.train(&training, &rates).unwrap();
        let exact = training.moments(&rates, 4).unwrap();
        for record in 1..=4 {
            assert_covers(run.loss[record], exact.loss[record]);
            for i in 0..3 {
                let place = (record, i);
                assert!(
                    (run.mean[place] - exact.mean[place]).abs() < 4.0 * run.standard_error[place]
                );
                assert_close(run.variance[place], exact.variance[place], 0.08);
            }
        }
    }
}

#[test]
fn a_time_step_may_stand_for_many_steps_of_sgd() {
    let training = Training::diffusion(&parabola(1.0, 4.0), [0.0], 0.01, 0.07, 1).unwrap();
    let run = Ensemble::default().train(&training, &Rates::Constant(0.01)).unwrap();
    assert_close(run.variance[(1, 0)], 0.01 * 4.0 * 0.07, 0.05);
}

/// Many rows are summed once into a table, unless an exact fit would cancel its digits.
#[test]
fn a_traced_quadratic_loss_has_the_moments_of_the_ready_made_one() {
    for (rows, scatter, steps) in [(5, 1.0, 9), (40, 1.0, 9), (40, 0.0, 150)] {
        let (a, noisy) = regression(rows, 3, 5);
        let y: Vec<f64> = (0..rows).map(|i| a[(i, 0)] + scatter * noisy[i]).collect();
        let loss = Function::trace([3, 4], |[x, row]| {
            [0.5 * (dot(x, &row[..3]) - row[3]).powi(2) + 0.05 * scatter * dot(x, x)]
        });
        let data = Mat::from_fn(rows, 4, |i, j| if j < 3 { a[(i, j)] } else { y[i] });
        let objectives = [
            Objective::over_rows(&loss.unwrap(), data.as_ref()),
            Objective::least_squares(a.as_ref(), &y, 0.1 * scatter),
        ];
        let [traced, ready] = objectives.map(|f| {
            let training = Training::sgd(&f.unwrap(), [0.0; 3], steps).unwrap();
            training.moments(&Rates::Constant(0.2), 1).unwrap()
        });
        let size = ready.covariance.norm_max();
        assert!((traced.covariance - ready.covariance).norm_max() < 1e-6 * size);
        assert_close(traced.loss[1], ready.loss[1], 1e-6);
    }
}
