//! Gradients of ResNets at round and odd sizes, and epochs of Adam.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use core_linalg::random::Stream;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use deep_control::{
    Activation, Architecture, Flow, MatRef, Method, Network, Precision, Problem, Scheme, Stage,
    Trainer,
};

const LAYERS: usize = 20;

fn normal(len: usize, seed: u64) -> Vec<f64> {
    let mut values = vec![0.0; len];
    Stream::new(seed, 0).fill_normal(&mut values);
    values
}

/// Throughput is in multiply-adds, so that sizes can be compared.
fn gradients(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("deep/gradient");
    for (width, samples) in [(4, 1000), (5, 999), (32, 256), (33, 251), (256, 256)] {
        let (x, y) = (normal(samples * width, 1), normal(samples * width, 2));
        let [x, y] = [&x, &y].map(|rows| MatRef::from_row_major_slice(rows, samples, width));
        let problem = Problem::new(x, y).unwrap();
        for (scheme, precision) in [
            (Scheme::Euler, Precision::Double),
            (Scheme::Euler, Precision::Single),
            (Scheme::Rk4, Precision::Double),
        ] {
            let flow = Flow { scheme, ..Flow::resnet(Activation::Tanh, LAYERS) };
            let architecture = Architecture::new(width, [Stage::Flow(flow)]).unwrap();
            let network = Network::random(&architecture.with_precision(precision), 0);
            let products = 3 * LAYERS * scheme.stages().len();
            group.throughput(Throughput::Elements((products * width * width * samples) as u64));
            let name = format!("{width}x{samples}/{}/{precision:?}", scheme.name());
            group.bench_function(name, |bencher| {
                bencher.iter(|| problem.value_and_gradient(&network).unwrap())
            });
        }
    }
}

fn epochs(criterion: &mut Criterion) {
    let (x, y) = (normal(200_000, 1), normal(20_000, 2));
    let x = MatRef::from_row_major_slice(&x, y.len(), 10);
    let problem = Problem::new(x, MatRef::from_row_major_slice(&y, y.len(), 1)).unwrap();
    let trainer = Trainer {
        method: Method::Adam,
        iterations: Some(1),
        batch_size: Some(200),
        ..Trainer::default()
    };
    for width in [32, 256] {
        let architecture = Architecture::plain(10, &[width, width], 1, Activation::Tanh).unwrap();
        criterion.bench_function(&format!("deep/epoch/{width}"), |bencher| {
            bencher.iter(|| trainer.fit(&architecture, &problem).unwrap())
        });
    }
}

criterion_group!(benches, gradients, epochs);
criterion_main!(benches);
