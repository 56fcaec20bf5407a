//! Gradients, predictions and each method of training: tiny, usual and ten times the usual.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use core_linalg::random::Stream;
use criterion::{Criterion, criterion_group, criterion_main};
use deep_control::{
    Activation, Architecture, Field, Flow, Mat, Method, Network, Precision, Problem, Stage, Trainer,
};

/// Inputs, and a smooth function of them.
fn data(samples: usize, width: usize) -> [Mat<f64>; 2] {
    let mut stream = Stream::new(1, 0);
    let x = Mat::from_fn(samples, width, |_, _| stream.normal());
    let y = Mat::from_fn(samples, width, |s, j| x[(s, j)] + 0.3 * x[(s, width - 1 - j)].sin());
    [x, y]
}

fn passes(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("deep");
    for (width, samples) in [(3, 8), (32, 256), (320, 256)] {
        let [x, y] = data(samples, width);
        let problem = Problem::new(x.as_ref(), y.as_ref()).unwrap();
        let resnet =
            Architecture::new(width, [Stage::Flow(Flow::resnet(Activation::Tanh, 20))]).unwrap();
        let [network, single] = [Precision::Double, Precision::Single]
            .map(|precision| Network::random(&resnet.clone().with_precision(precision), 0));
        let mut time = |name: &str, job: &dyn Fn() -> bool| {
            group
                .bench_function(format!("{name}/{width}x{samples}"), |b| b.iter(|| assert!(job())));
        };
        time("gradient", &|| problem.value_and_gradient(&network).is_ok());
        time("gradient_f32", &|| problem.value_and_gradient(&single).is_ok());
        time("predict", &|| network.predict(x.as_ref()).is_ok());
        time("inspect", &|| problem.inspect(&network).is_ok());
    }
}

fn training(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("deep/train");
    let resnet = Architecture::residual(2, &[8], 2, &Flow::resnet(Activation::Tanh, 4)).unwrap();
    let field =
        Field::trace(2, &[0.1, 0.1], |x, theta, _| [theta[0] * x[1].sin(), theta[1] * x[0]]);
    let equation = Architecture::new(2, [Stage::Flow(Flow::ode(field.unwrap(), 1.0, 20))]).unwrap();
    for (name, architecture, method, iterations, usual) in [
        ("default", &resnet, Method::Auto, None, 300),
        ("equation", &equation, Method::Auto, None, 300),
        ("lbfgs", &resnet, Method::Lbfgs, Some(50), 2000),
        ("adam", &resnet, Method::Adam, Some(3), 20_000),
        ("sgd", &resnet, Method::Sgd, Some(3), 20_000),
        ("extended_msa", &resnet, Method::ExtendedMsa, Some(3), 300),
        ("shooting", &resnet, Method::Shooting, Some(1), 30),
    ] {
        let trainer = Trainer { method, iterations, ..Trainer::default() };
        for samples in [4, usual, 10 * usual] {
            let [x, y] = data(samples, 2);
            let problem = Problem::new(x.as_ref(), y.as_ref()).unwrap();
            group.bench_function(format!("{name}/{samples}"), |bencher| {
                bencher.iter(|| trainer.fit(architecture, &problem).unwrap())
            });
        }
    }
}

criterion_group!(name = all; config = benches::quick(); targets = passes, training);
criterion_main!(all);
