use sgd_meanfield::save::Format;
use sgd_meanfield::{Ensemble, Feedback, Function, Objective, Rates, Training};

use crate::{labels, parabola, regression};

const FORMAT: Format = Format { kind: "sgd-training", version: 1 };

fn trainings() -> Vec<Training> {
    let (a, y) = regression(6, 1, 0);
    let loss = Function::trace([1, 1], |[x, row]| [(x[0] - row[0]).cosh()]).unwrap();
    let objectives = [
        Ok(parabola(2.0, 0.5)),
        Objective::over_rows(&loss, a.as_ref()),
        Objective::least_squares(a.as_ref(), &y, 0.1),
        Objective::logistic(a.as_ref(), &labels(&y), 0.2),
    ];
    let both = |objective: Result<Objective, _>| {
        let f = objective.unwrap().with_batch_size(3).unwrap();
        [Training::sgd(&f, a.as_ref(), 5), Training::diffusion(&f, [1.0], 0.1, 0.7, 5)]
    };
    objectives.into_iter().flat_map(both).map(Result::unwrap).collect()
}

#[test]
fn a_saved_training_and_feedback_run_as_before() {
    let law = Feedback::trace(1, &[0.1], |x, mean, _, c| c[0] * (x[0] - mean[0]).sigmoid());
    let run = |(training, law): (Training, Feedback)| {
        let ensemble =
            Ensemble { tolerance: Some(f64::INFINITY), paths: 12, ..Ensemble::default() };
        let paths = ensemble.train(&training, &Rates::Feedback(law)).unwrap();
        (paths.times, paths.last, paths.loss)
    };
    for training in trainings() {
        let law = law.clone().unwrap();
        let loaded = Training::from_bytes(&training.to_bytes().unwrap()).unwrap();
        let loaded_law = Feedback::from_bytes(&law.to_bytes().unwrap()).unwrap();
        assert_eq!(run((loaded, loaded_law)), run((training, law)));
    }
}

#[test]
fn loading_checks_what_the_constructors_check() {
    let (start, diffusion) = ((1usize, 2usize, vec![0.0, 0.0]), None::<(f64, f64)>);
    let bytes = FORMAT.to_bytes(&(parabola(1.0, 1.0), start, 5usize, diffusion)).unwrap();
    assert!(Training::from_bytes(&bytes).unwrap_err().to_string().contains("x0 has length 2"));
}
