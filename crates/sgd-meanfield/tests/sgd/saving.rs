use proptest::prelude::*;
use sgd_meanfield::save::Format;
use sgd_meanfield::{Ensemble, Feedback, Function, Objective, Rates, Training};

use crate::{config, labels, parabola, regression};

const FORMAT: Format = Format { kind: "test", version: 1 };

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
        let ensemble = Ensemble { paths: 12, ..Ensemble::default() };
        let paths = ensemble.train(&training, &Rates::Feedback(law)).unwrap();
        (paths.times, paths.last, paths.loss)
    };
    for training in trainings() {
        let pair = (training, law.clone().unwrap());
        let loaded = FORMAT.from_bytes(&FORMAT.to_bytes(&pair).unwrap()).unwrap();
        assert_eq!(run(loaded), run(pair));
    }
}

#[test]
fn loading_checks_what_the_constructors_check() {
    let (start, diffusion) = ((1usize, 2usize, vec![0.0, 0.0]), None::<(f64, f64)>);
    let bytes = FORMAT.to_bytes(&(parabola(1.0, 1.0), start, 5usize, diffusion)).unwrap();
    assert!(FORMAT.from_bytes::<Training>(&bytes).is_err());
}

proptest! {
    #![proptest_config(config(32))]

    #[test]
    fn cut_and_altered_files_are_refused(which in 0..8usize, at: usize, flip in 1..=255u8) {
        let mut bytes = FORMAT.to_bytes(&trainings()[which]).unwrap();
        let at = at % bytes.len();
        prop_assert!(FORMAT.from_bytes::<Training>(&bytes[..at]).is_err());
        bytes[at] ^= flip;
        prop_assert!(FORMAT.from_bytes::<Training>(&bytes).is_err());
    }
}
