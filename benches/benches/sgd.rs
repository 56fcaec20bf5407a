//! Ensembles, moments, the tuner and the online optimiser, each at a tiny, a usual and a large size.
#![allow(missing_docs, reason = "criterion's macros")]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use faer::Mat;
use sgd_meanfield::{
    ControlledSgd, Descent, Ensemble, Function, Noise, Objective, Rates, Sde, Stream,
};
use sgd_meanfield::{Training, Tuner};

const STEPS: usize = 200;

fn ensembles(c: &mut Criterion) {
    let mut group = c.benchmark_group("double well");
    group.throughput(Throughput::Elements((STEPS * 50_000) as u64));
    for d in [1, 10, 100] {
        let drift =
            Function::trace([d], |[x]| x.iter().map(|&x| x - x.powi(3)).collect::<Vec<_>>());
        let sde = Sde::new(&drift.unwrap(), &Noise::Scalar(0.5)).unwrap();
        let ensemble = Ensemble { paths: 50_000 / d, ..Ensemble::default() };
        group.bench_function(format!("d = {d}"), |b| {
            b.iter(|| ensemble.simulate(&sde, vec![1.0; d], 2.0, STEPS).unwrap());
        });
    }
}

fn logistic(c: &mut Criterion) {
    let (mut group, mut stream) = (c.benchmark_group("logistic"), Stream::new(0, 0));
    group.throughput(Throughput::Elements((STEPS * 256 * 16) as u64));
    for d in [1, 20, 200] {
        let features = Mat::from_fn(1000, d, |_, _| stream.normal());
        let labels: Vec<f64> =
            (0..1000).map(|i| f64::from(features[(i, 0)] > stream.normal())).collect();
        let objective = Objective::logistic(features.as_ref(), &labels, 0.0).unwrap();
        let training =
            Training::sgd(&objective.with_batch_size(16).unwrap(), vec![0.0; d], STEPS).unwrap();
        let rates = Rates::Constant(0.05);
        let ensemble = Ensemble { paths: 256, ..Ensemble::default() };
        let tuner = Tuner { paths: Some(256), ..Tuner::default() };
        group.bench_function(format!("ensemble, d = {d}"), |b| {
            b.iter(|| ensemble.train(&training, &rates).unwrap())
        });
        group.bench_function(format!("adjoint, d = {d}"), |b| {
            b.iter(|| tuner.sensitivity(&training, &rates).unwrap())
        });
    }
}

fn least_squares(c: &mut Criterion) {
    let (mut group, mut stream) = (c.benchmark_group("least squares"), Stream::new(0, 0));
    let features = Mat::from_fn(1000, 10, |_, _| stream.normal());
    let targets: Vec<f64> = features.row_iter().map(|row| row.sum() + stream.normal()).collect();
    let (f, x0) = (Objective::least_squares(features.as_ref(), &targets, 0.0).unwrap(), [0.0; 10]);
    let tuner = Tuner { paths: Some(128), ..Tuner::default() };
    for steps in [1, 50, 500] {
        let (training, rates) = (Training::sgd(&f, x0, steps).unwrap(), vec![0.01; steps]);
        let solvers: [(_, &dyn Fn() -> bool); 5] = [
            ("gradient descent", &|| Descent::default().exact(&f, &x0, &rates).is_ok()),
            ("one run", &|| Descent::default().stochastic(&f, &x0, &rates).is_ok()),
            ("moments", &|| training.moments(&Rates::Constant(0.01), 100).is_ok()),
            ("schedule", &|| tuner.schedule(&training).is_ok()),
            ("feedback", &|| tuner.feedback(&training).is_ok()),
        ];
        for (name, solve) in solvers {
            group.bench_function(format!("{name}, {steps} steps"), |b| b.iter(|| assert!(solve())));
        }
    }
}

fn controlled(c: &mut Criterion) {
    let mut group = c.benchmark_group("controlled step");
    for d in [1, 100_000, 1_000_000] {
        let (mut x, mut gradient) = (vec![0.0; d], vec![0.0; d]);
        Stream::new(0, 0).fill_normal(&mut gradient);
        let mut optimizer = ControlledSgd::new(0.01, 1.0).unwrap();
        group.throughput(Throughput::Elements(d as u64));
        group.bench_function(format!("d = {d}"), |b| {
            b.iter(|| {
                gradient.rotate_left(1);
                optimizer.step(&mut x, &gradient).unwrap();
            });
        });
    }
}

criterion_group!(name = all; config = benches::quick(); targets = ensembles, logistic, least_squares, controlled);
criterion_main!(all);
