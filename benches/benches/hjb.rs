//! The grid solver, the survey's iterations, and splitting.

use std::f64::consts::{PI, TAU};
use std::hint::black_box;

use hjb_deterministic::grid::GridSolver;
use hjb_deterministic::iteration::{Iteration, Method};
use hjb_deterministic::splitting::{self, Splitting, Transport};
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
    let mut criterion = benches::quick().configure_from_args();
    let mut measure = |name: &str, job: &mut dyn FnMut()| {
        criterion.bench_function(&format!("hjb {name}"), |bencher| bencher.iter(&mut *job));
    };
    let solve = |problem: &Problem, effort| {
        GridSolver { effort, ..GridSolver::default() }.solve(problem).unwrap()
    };
    let (swing_up, noisy, discounted) = (pendulum(0.0), pendulum(0.2), ring(2, 8.0));
    let spiral = |x: &[f64], g: &mut [f64]| {
        g.copy_from_slice(&[2.0 * x[1] - x[0], -2.0 * x[0] - x[1]]);
        x[0].sin()
    };
    for (states, effort, samples, side) in
        [(2, 0.0625, 64, 9), (20, 1.0, 256, 129), (200, 10.0, 2560, 408)]
    {
        measure(&format!("linearisation, {states} states"), &mut || {
            assert!(ring(states, 0.1).linearization().is_ok())
        });
        for (name, problem) in [("pendulum", &swing_up), ("noisy pendulum", &noisy)] {
            measure(&format!("grid, {name}, effort {effort}"), &mut || {
                drop(solve(problem, effort))
            });
        }
        for method in [Method::ValueGradient, Method::Policy, Method::PolicyGradient] {
            let iteration = Iteration { method, samples: Some(samples), ..Iteration::default() };
            measure(&format!("iteration, {method:?}, {samples} samples"), &mut || {
                drop(iteration.solve(&discounted).unwrap())
            });
        }
        let equation = Transport::from_fn(&cube(2), &[side; 2], 1.0, spiral).unwrap();
        for method in [splitting::Method::Repaired, splitting::Method::Sweeping] {
            let splitting = Splitting { method, ..Splitting::default() };
            measure(&format!("splitting, {method:?}, {side} a side"), &mut || {
                drop(splitting.solve(&equation).unwrap())
            });
        }
    }
    for problem in [ring(3, 0.1), ring(4, 0.1)] {
        measure(&format!("grid, ring of {}", problem.states()), &mut || drop(solve(&problem, 1.0)));
    }
    let (grid, mut gradient) = (solve(&swing_up, 1.0).value, [0.0; 2]);
    measure("grid's gradient", &mut || grid.gradient(black_box(&[1.0, -0.5]), &mut gradient));
}
