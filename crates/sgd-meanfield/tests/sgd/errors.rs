use std::fmt::Debug;
use std::ops::ControlFlow;

use sgd_meanfield::faer::mat;
use sgd_meanfield::{Criterion, Descent, Ensemble, Error, Function, Noise, Objective, Rates, Sde};
use sgd_meanfield::{Training, Tuner, progress};

use crate::parabola;

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T, Error>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn bad_objectives_are_refused() {
    let (a, one) = (mat![[1.0], [2.0]], mat![[1.0]]);
    assert_refused(Objective::least_squares(a.as_ref(), &[1.0], 0.0), "targets has length 1");
    assert_refused(Objective::least_squares(a.as_ref(), &[1.0, f64::NAN], 0.0), "NaN at [1]");
    assert_refused(Objective::logistic(a.as_ref(), &[1.0, 2.0], 0.0), "labels[1] is 2");
    assert_refused(Objective::logistic(a.as_ref(), &[1.0], 0.0), "labels has length 1");
    assert_refused(Objective::quadratic(one.as_ref(), &[0.0], (-&one).as_ref()), "eigenvalue");
    assert_refused(parabola(1.0, 1.0).with_batch_size(0), "batch_size");
    let root = Function::trace([1, 0], |[x, _]| [x[0].sqrt()]).unwrap();
    assert_refused(
        Training::sgd(&Objective::gaussian(&root).unwrap(), [-1.0], 5),
        "gradient at x0",
    );
}

#[test]
fn bad_runs_are_refused() {
    let (f, ensemble) = (parabola(1.0, 1.0), Ensemble::default());
    let training = Training::sgd(&f, [1.0], 100).unwrap();
    assert_refused(Training::sgd(&f, [1.0, 2.0], 5), "x0 has length 2");
    assert_refused(Training::sgd(&f, [1.0], 0), "steps");
    assert_refused(ensemble.train(&training, &Rates::Schedule(vec![0.1])), "rates has length 1");
    assert_refused(ensemble.train(&training, &Rates::Constant(-1.0)), "rate is -1");
    assert_refused(ensemble.train(&training, &Rates::Constant(3.0)), "every path had blown up");
    assert_refused(Descent::default().exact(&f, &[1.0], &[3.0; 100]), "blown up by step 5");
    let huge = Ensemble { paths: usize::MAX, ..Ensemble::default() };
    assert_refused(huge.train(&training, &Rates::Constant(0.1)), "GiB");

    let drift = Function::trace([2], |[x]| [x[1], x[0].ln()]).unwrap();
    assert_refused(Sde::new(&drift, &Noise::Diagonal(vec![1.0; 3])), "noise has length 3");
    let sde = Sde::new(&drift, &Noise::Scalar(1.0)).unwrap();
    assert_refused(ensemble.simulate(&sde, [-1.0, 0.0], 1.0, 10), "drift at x0 holds NaN at [1]");
    assert_refused(ensemble.simulate(&sde, [1.0, 0.0], f64::NAN, 10), "horizon");
}

#[test]
fn questions_without_an_answer_are_refused() {
    let logistic = Objective::logistic(mat![[1.0]].as_ref(), &[1.0], 0.0).unwrap();
    assert_refused(
        Training::sgd(&logistic, [0.0], 5).unwrap().moments(&Rates::Constant(0.1), 1),
        "quadratic",
    );
    let training = Training::sgd(&parabola(1.0, 1.0), [1.0], 100).unwrap();
    let criterion = Criterion { loss: 0.0, variance: 1.0 };
    assert_refused(
        Tuner { criterion, ..Tuner::default() }.schedule(&training),
        "only the variance",
    );
    assert_refused(Tuner { min_rate: 2.0, ..Tuner::default() }.schedule(&training), "min_rate");
    let unstable = Tuner { min_rate: 3.0, max_rate: 4.0, ..Tuner::default() };
    assert_refused(unstable.schedule(&training), "at every rate");
}

#[test]
fn an_endless_run_can_be_cancelled() {
    let training = Training::sgd(&parabola(1.0, 1.0), [1.0], 1 << 60).unwrap();
    let run =
        || Ensemble { paths: 64, ..Ensemble::default() }.train(&training, &Rates::Constant(0.1));
    assert!(matches!(progress::observe(|_| ControlFlow::Break(()), run), Err(Error::Cancelled(_))));
}
