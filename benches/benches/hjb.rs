//! The grid solver, the survey's iterations, and splitting.

use std::f64::consts::{PI, TAU};
use std::hint::black_box;

use criterion::Criterion;
use hjb_deterministic::grid::GridSolver;
use hjb_deterministic::iteration::{Iteration, Method};
use hjb_deterministic::splitting::{Splitting, Transport, Variant};
use hjb_deterministic::{Expr, Noise, Problem, Region};

fn pendulum(noise: f64) -> Problem {
    Problem::builder(Region::between(&[-PI, -3.0], &[PI, 3.0]).unwrap(), 1)
        .discount_rate(0.1)
        .control_bounds(&[-0.5], &[0.5])
        .periodic(0, TAU)
        .noise(Noise::Diagonal(vec![0.0, noise]))
        .trace(
            |x, a| [x[1], x[0].sin() - 0.1 * x[1] + a[0]],
            |x, a| 1.0 - x[0].cos() + 0.05 * x[1] * x[1] + 0.5 * a[0] * a[0],
        )
        .unwrap()
}

fn cube(states: usize) -> Region {
    Region::between(&vec![-1.0; states], &vec![1.0; states]).unwrap()
}

/// A ring of states that drive each other, each with its own control.
fn ring(d: usize, discount_rate: f64) -> Problem {
    let velocity = |x: &[Expr], a: &[Expr], i: usize| x[(i + 1) % d].sin() - x[i].powi(3) + a[i];
    Problem::builder(cube(d), d)
        .discount_rate(discount_rate)
        .trace(
            |x, a| (0..d).map(|i| velocity(x, a, i)).collect::<Vec<_>>(),
            |x, a| x.iter().chain(a).map(|&v| v * v).sum(),
        )
        .unwrap()
}

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut measure = |name: &str, job: &mut dyn FnMut()| {
        criterion.bench_function(&format!("hjb {name}"), |bencher| bencher.iter(&mut *job));
    };
    let (swing_up, solve) =
        (pendulum(0.0), |problem: &Problem| GridSolver::default().solve(problem).unwrap());
    for (name, problem) in [
        ("pendulum", &swing_up),
        ("noisy pendulum", &pendulum(0.2)),
        ("ring of 3", &ring(3, 0.1)),
        ("ring of 4", &ring(4, 0.1)),
    ] {
        measure(&format!("grid, {name}"), &mut || drop(solve(problem)));
    }
    let (grid, mut gradient) = (solve(&swing_up).value, [0.0; 2]);
    measure("grid's gradient", &mut || grid.gradient(black_box(&[1.0, -0.5]), &mut gradient));

    let discounted = ring(2, 8.0);
    for method in [Method::ValueGradient, Method::Policy, Method::PolicyGradient] {
        let iteration = Iteration { method, ..Iteration::default() };
        measure(&format!("iteration, {method:?}"), &mut || {
            drop(iteration.solve(&discounted).unwrap())
        });
    }
    let spiral = |x: &[f64], g: &mut [f64]| {
        g.copy_from_slice(&[2.0 * x[1] - x[0], -2.0 * x[0] - x[1]]);
        x[0].sin()
    };
    let equation = Transport::from_fn(&cube(2), &[257, 257], 1.0, spiral).unwrap();
    for variant in [Variant::Repaired, Variant::Sequential] {
        let splitting = Splitting { variant, ..Splitting::default() };
        measure(&format!("splitting, {variant:?}"), &mut || {
            drop(splitting.solve(&equation).unwrap())
        });
    }
}
