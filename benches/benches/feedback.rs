//! Finding a feedback law, and evaluating it.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use faer::MatRef;
use hjb_deterministic::stochastic::{ParametricSolver, ValueGradientSolver};
use hjb_deterministic::trace::Function;
use hjb_deterministic::{Expr, Noise, Problem, Region, solve};

/// A ring of unstable cubic cells, each with its own control.
fn ring(states: usize, noise: f64) -> Problem {
    let region = Region::between(&vec![-1.0; states], &vec![1.0; states]).unwrap();
    let dynamics = |x: &[Expr], a: &[Expr]| {
        (0..states).map(|i| x[i].powi(3) + x[(i + 1) % states].sin() + a[i]).collect::<Vec<_>>()
    };
    let cost = |x: &[Expr], a: &[Expr]| x.iter().chain(a).map(|&v| v * v).sum();
    let builder = Problem::builder(region, states).discount_rate(0.5);
    builder.noise(Noise::Scalar(noise)).trace(dynamics, cost).unwrap()
}

fn solving(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("feedback/solve");
    for (states, noise) in [(2, 0.0), (6, 0.0), (60, 0.0), (6, 0.3)] {
        let problem = ring(states, noise);
        group.bench_function(format!("{states} states, noise {noise}"), |b| {
            b.iter(|| solve(&problem).unwrap())
        });
    }
}

fn evaluating(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("feedback/control");
    for states in [2, 6, 60] {
        let problem = ring(states, 0.0);
        let (law, batch) = (solve(&problem).unwrap(), problem.region().sample(4096, 0));
        let (mut controller, state, mut control) =
            (law.controller(), vec![0.5; states], vec![0.0; states]);
        group.bench_function(format!("one of {states} states"), |b| {
            b.iter(|| controller.control(black_box(&state), &mut control).unwrap());
        });
        let rows = MatRef::from_column_major_slice(&batch, 4096, states);
        group.bench_function(format!("4096 of {states} states"), |b| {
            b.iter(|| law.control_rows(rows).unwrap())
        });
        group.bench_function(format!("a path of {states} states"), |b| {
            b.iter(|| law.simulate(&problem, &state, 10.0).unwrap())
        });
    }
}

fn section_five(criterion: &mut Criterion) {
    let (problem, mut group) = (ring(1, 0.2), criterion.benchmark_group("feedback/stochastic"));
    let family = Function::trace([1, 2], |[x, k]| [-k[0] * x[0] - k[1] * x[0].powi(3)]).unwrap();
    for (points, paths) in [(8, 64), (64, 1024), (640, 10240)] {
        let solver = ValueGradientSolver { points, ..Default::default() };
        group.bench_function(format!("gradient at {points} points"), |b| {
            b.iter(|| solver.solve(&problem).unwrap())
        });
        let solver = ParametricSolver { paths, ..Default::default() };
        group.bench_function(format!("family on {paths} paths"), |b| {
            b.iter(|| solver.solve(&problem, &family, &[3.0, 2.0]).unwrap())
        });
    }
}

criterion_group!(name = all; config = benches::quick(); targets = solving, evaluating, section_five);
criterion_main!(all);
