//! Ensembles, the adjoint and the online optimiser.
#![allow(missing_docs, reason = "criterion's macros")]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use faer::Mat;
use sgd_meanfield::{ControlledSgd, Ensemble, Function, Noise, Objective, Rates, Sde, Stream};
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
    for d in [4, 20, 200] {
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

fn controlled(c: &mut Criterion) {
    let mut group = c.benchmark_group("controlled step");
    for d in [20, 100_000] {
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

criterion_group!(benches, ensembles, logistic, controlled);
criterion_main!(benches);
