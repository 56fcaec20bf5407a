//! Spoiled arguments and files get an answer or an error.

use core_linalg::hostile::{self, Spoiler};
use sgd_meanfield::faer::{Mat, mat};
use sgd_meanfield::trace::dot;
use sgd_meanfield::{ControlledSgd, Criterion, Descent, Ensemble, Error, Feedback, Function};
use sgd_meanfield::{Noise, Objective, Paths, Rates, Sde, Training, Tuner};

use crate::{labels, parabola, regression};

fn objective(spoil: &Spoiler, kind: usize) -> Result<Objective, Error> {
    let ((a, y), one) = (regression(6, 2, 0), Mat::<f64>::identity(2, 2));
    let loss = Function::trace([2, 2], |[x, z]| [(dot(x, z) - 1.0).powi(2)])?;
    match kind {
        0 => Objective::least_squares(
            spoil.matrix(a.as_ref()).as_ref(),
            &spoil.vector(&y),
            spoil.number(0.1),
        ),
        1 => Objective::logistic(
            spoil.matrix(a.as_ref()).as_ref(),
            &spoil.vector(&labels(&y)),
            spoil.number(0.1),
        ),
        2 => Objective::over_rows(&loss, spoil.matrix(a.as_ref()).as_ref()),
        3 => Objective::gaussian(&spoil.one_of(loss, misfits())),
        _ => Objective::quadratic(
            spoil.matrix(one.as_ref()).as_ref(),
            &spoil.vector(&[1.0, 2.0]),
            spoil.matrix(one.as_ref()).as_ref(),
        ),
    }?
    .with_batch_size(spoil.count(2))
}

/// Functions whose arguments or results fit nowhere.
fn misfits() -> Vec<Function> {
    let shapes: [(&[usize], usize); 5] =
        [(&[], 1), (&[0, 0], 1), (&[2, 2], 0), (&[3], 2), (&[2; 4], 2)];
    let trace = |(sizes, outputs)| {
        Function::try_trace(sizes, |_| Ok::<_, Error>(vec![1.0.into(); outputs]))
    };
    shapes.map(trace).map(Result::unwrap).into()
}

fn squares() -> Objective {
    let (a, y) = regression(6, 2, 0);
    Objective::least_squares(a.as_ref(), &y, 0.0).unwrap()
}

fn family() -> Feedback {
    Feedback::trace(2, &[0.1], |x, mean, _, c| c[0].abs() * (x[0] - mean[1]).sigmoid()).unwrap()
}

fn ensemble(spoil: &Spoiler) -> Ensemble {
    let (paths, records) = (spoil.count(5), spoil.count(2));
    Ensemble {
        paths,
        records,
        limit: Some(spoil.number(1e9)),
        loss_curve: true,
        seed: 0,
        tolerance: Some(spoil.number(0.5)),
        keep: spoil.count(1),
        quantiles: spoil.vector(&[0.5]),
    }
}

fn statistics(paths: Paths) -> impl std::fmt::Debug {
    (paths.times, paths.mean, paths.variance, paths.loss.first().map(|loss| loss.value))
}

#[test]
fn objectives() {
    for kind in 0..5 {
        hostile::calls(|spoil| {
            let (f, x) = (objective(spoil, kind)?, spoil.vector(&[0.5, 1.0]));
            let descent = Descent { records: spoil.count(2), seed: 0 };
            let rates = spoil.vector(&[0.1, 0.1]);
            let runs = (descent.exact(&f, &x, &rates)?, descent.stochastic(&f, &x, &rates)?);
            Ok::<_, Error>((f.evaluate(&x)?, f.noise_covariance(&x)?, f.noise_root(&x)?, runs))
        });
    }
}

#[test]
fn stochastic_differential_equations() {
    let drift = Function::trace([2, 1], |[x, t]| [x[1], t[0].sin() - x[0]]).unwrap();
    for kind in 0..5 {
        hostile::calls(|spoil| {
            let noise = match kind {
                0 => Noise::Scalar(spoil.number(0.5)),
                1 => Noise::Diagonal(spoil.vector(&[0.5, 0.0])),
                2 => Noise::Matrix(spoil.matrix(mat![[1.0], [2.0]].as_ref())),
                3 => Noise::TracedDiagonal(spoil.one_of(drift.clone(), misfits())),
                _ => Noise::TracedMatrix(spoil.one_of(drift.clone(), misfits())),
            };
            let new = if kind == 3 { Sde::stratonovich } else { Sde::new };
            let sde = new(&spoil.one_of(drift.clone(), misfits()), &noise)?;
            let start = spoil.matrix(mat![[1.0, 0.0]].as_ref());
            let steps = if kind == 0 { Some(spoil.count(9)) } else { (kind < 4).then_some(9) };
            ensemble(spoil).simulate(&sde, start.as_ref(), spoil.number(1.0), steps).map(statistics)
        });
    }
}

#[test]
fn trainings() {
    for continuous in [false, true] {
        hostile::calls(|spoil| {
            let (start, steps) = (spoil.vector(&[0.5, 1.0]), spoil.count(3));
            let (training, rates) = match continuous {
                false => (
                    Training::sgd(&squares(), start, steps)?,
                    Rates::Schedule(spoil.vector(&[0.1; 3])),
                ),
                true => (
                    Training::diffusion(
                        &squares(),
                        start,
                        spoil.number(0.1),
                        spoil.number(0.2),
                        steps,
                    )?,
                    Rates::Constant(spoil.number(0.1)),
                ),
            };
            let moments = training.moments(&rates, spoil.count(2))?;
            Ok::<_, Error>((moments, statistics(ensemble(spoil).train(&training, &rates)?)))
        });
    }
}

#[test]
fn feedbacks() {
    hostile::calls(|spoil| {
        let law = spoil.one_of(family().law().clone(), misfits());
        let parameters = spoil.matrix(mat![[0.1], [0.2]].as_ref());
        let feedback = Feedback::new(law, &spoil.vector(&[0.0, 1.0]), parameters.as_ref())?;
        let (x, mean) = (spoil.vector(&[0.5, 1.0]), spoil.vector(&[0.5, 1.0]));
        let traced = Feedback::trace(spoil.count(2), &spoil.vector(&[0.1]), |_, _, t, _| t)?;
        Ok::<_, Error>((feedback.rate(&x, &mean, spoil.number(0.5))?, traced.rate(&x, &x, 0.5)?))
    });
}

#[test]
fn tuners() {
    let training = Training::sgd(&squares(), [0.5, 1.0], 3).unwrap();
    for kind in 0..4 {
        hostile::calls(|spoil| {
            let criterion = Criterion { loss: spoil.number(1.0), variance: spoil.number(0.5) };
            let judge = Tuner { criterion, paths: Some(spoil.count(8)), ..Tuner::default() };
            if kind == 0 {
                let found = judge.sensitivity(&training, &Rates::Constant(spoil.number(0.1)))?;
                return Ok(format!("{found:?}"));
            }
            let (min_rate, max_rate) = (spoil.number(0.01), spoil.number(0.5));
            let tuner = Tuner { min_rate, max_rate, max_iterations: spoil.count(500), ..judge };
            Ok::<_, Error>(match kind {
                1 => format!("{:?}", tuner.schedule(&training)?),
                2 => format!("{:?}", tuner.feedback(&training)?),
                _ => format!("{:?}", tuner.fit(&training, &family())?),
            })
        });
    }
}

#[test]
fn the_online_optimiser() {
    let resume = |mut optimizer: ControlledSgd, mut x: Vec<f64>, gradient: &[f64]| {
        (0..3).try_for_each(|_| optimizer.step(&mut x, gradient))?;
        assert!(x.iter().all(|x| x.is_finite()));
        Ok::<_, Error>(optimizer)
    };
    hostile::calls(|spoil| {
        let optimizer = ControlledSgd::new(spoil.number(0.1), spoil.number(1.0))?;
        resume(optimizer, spoil.vector(&[1.0, 2.0]), &spoil.vector(&[1.0, 0.0]))
    });
    let used = resume(ControlledSgd::new(0.1, 1.0).unwrap(), vec![1.0; 2], &[1.0, 2.0]).unwrap();
    hostile::files(&used.to_bytes().unwrap(), |bytes| {
        resume(ControlledSgd::from_bytes(bytes)?, vec![1.0; 2], &[2.0, -1.0])
    });
}

#[test]
fn files() {
    let run = |training: &Training, rates| {
        Ensemble { paths: 3, ..Ensemble::default() }.train(training, &rates)
    };
    for kind in 0..5 {
        let bytes = objective(&Spoiler::default(), kind).unwrap().to_bytes().unwrap();
        hostile::files(&bytes, |bytes| {
            let training = Training::sgd(&Objective::from_bytes(bytes)?, [0.5, 1.0], 2)?;
            run(&training, Rates::Constant(0.1))
        });
    }
    let diffusion = Training::diffusion(&parabola(1.0, 1.0), [1.0], 0.1, 0.2, 3).unwrap();
    hostile::files(&diffusion.to_bytes().unwrap(), |bytes| {
        run(&Training::from_bytes(bytes)?, Rates::Constant(0.1))
    });
    let training = Training::sgd(&squares(), [0.5, 1.0], 2).unwrap();
    hostile::files(&family().to_bytes().unwrap(), |bytes| {
        run(&training, Rates::Feedback(Feedback::from_bytes(bytes)?))
    });
    hostile::files(&family().law().to_bytes().unwrap(), |bytes| {
        let law = Function::from_bytes(bytes)?;
        Feedback::new(law, &[0.0], mat![[0.1]].as_ref())?.rate(&[1.0; 2], &[0.0; 2], 0.5)
    });
}
