//! Networks against closed forms, finite differences and a plain reimplementation.

mod adjoint;
mod equations;
mod hostile;
mod identification;
mod input;
mod insight;
mod maximum_principle;
mod saving;
mod schemes;
mod slides;
mod training;

use core_linalg::random::Stream;
use deep_control::{Activation, Architecture, Flow, Mat, Network, Objective, Problem, Stage};
use proptest::test_runner::{Config, RngSeed};

fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn normal(rows: usize, columns: usize, seed: u64) -> Mat<f64> {
    let mut stream = Stream::new(seed, 99);
    Mat::from_fn(rows, columns, |_, _| stream.normal())
}

fn decay(weight_decay: f64) -> Objective {
    Objective { weight_decay: Some(weight_decay), ..Objective::default() }
}

fn problem<'a>(x: &'a Mat<f64>, y: &'a Mat<f64>, objective: Objective) -> Problem<'a> {
    Problem::new(x.as_ref(), y.as_ref()).unwrap().with_objective(objective).unwrap()
}

fn resnet(inputs: usize, width: usize, outputs: usize, layers: usize) -> Architecture {
    Architecture::residual(inputs, &[width], outputs, &Flow::resnet(Activation::Tanh, layers))
        .unwrap()
}

fn flow_alone(width: usize, flow: Flow, parameters: Vec<f64>) -> Network {
    Network::new(&Architecture::new(width, [Stage::Flow(flow)]).unwrap(), parameters).unwrap()
}

fn at(network: &Network, x: f64) -> f64 {
    network.predict(Mat::full(1, 1, x).as_ref()).unwrap()[(0, 0)]
}

fn largest_gap(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap()
}
