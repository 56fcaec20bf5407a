//! Problems whose answers are known.

use std::f64::consts::{PI, TAU};

use hjb_deterministic::faer::Mat;
use hjb_deterministic::riccati::Regulator;
use hjb_deterministic::{Expr, Model, Problem, ProblemBuilder, Region};

pub fn cube(states: usize, half: f64) -> Region {
    Region::between(&vec![-half; states], &vec![half; states]).unwrap()
}

pub fn squares(v: &[Expr]) -> Expr {
    v.iter().map(|&v| v * v).sum()
}

pub fn times(matrix: &Mat<f64>, v: &[Expr]) -> Vec<Expr> {
    matrix.row_iter().map(|row| row.iter().zip(v).map(|(&entry, &v)| entry * v).sum()).collect()
}

pub fn swing_up() -> ProblemBuilder {
    Problem::builder(Region::between(&[-PI, -3.0], &[PI, 3.0]).unwrap(), 1)
        .discount_rate(0.1)
        .control_bounds(&[-0.5], &[0.5])
        .periodic(0, TAU)
}

pub fn pendulum(builder: ProblemBuilder) -> Problem {
    let cost = |x: &[Expr], a: &[Expr]| 1.0 - x[0].cos() + 0.05 * x[1] * x[1] + 0.5 * a[0] * a[0];
    builder.trace(|x, a| [x[1], x[0].sin() - 0.1 * x[1] + a[0]], cost).unwrap()
}

/// The same pendulum, untraced.
pub struct Pendulum;

impl Model for Pendulum {
    fn evaluate(&self, x: &[f64], a: &[f64], velocity: &mut [f64]) -> f64 {
        velocity.copy_from_slice(&[x[1], x[0].sin() - 0.1 * x[1] + a[0]]);
        1.0 - x[0].cos() + 0.05 * x[1] * x[1] + 0.5 * a[0] * a[0]
    }
}

/// `g = Ax + Ba` and `f = (|x|² + |a|²) / 2`, with the curvature of its value.
pub fn linear(builder: ProblemBuilder, a: &Mat<f64>, b: &Mat<f64>) -> (Problem, Mat<f64>) {
    let dynamics = |x: &[Expr], u: &[Expr]| {
        times(a, x)
            .into_iter()
            .zip(times(b, u))
            .map(|(drift, push)| drift + push)
            .collect::<Vec<_>>()
    };
    let problem = builder.trace(dynamics, |x, u| 0.5 * (squares(x) + squares(u))).unwrap();
    let [q, r] = [b.nrows(), b.ncols()].map(|order| Mat::identity(order, order));
    let regulator = Regulator::continuous(a.as_ref(), b.as_ref(), q.as_ref(), r.as_ref()).unwrap();
    let solution = regulator.with_discount_rate(problem.discount_rate()).unwrap().solve().unwrap();
    (problem, solution.x)
}

/// A problem built so that its value is `Σ cosh xᵢ − 1`, plus `σ² d / (2α)` under noise σ.
pub fn hyperbolic(builder: ProblemBuilder, discount_rate: f64, noise: f64) -> Problem {
    let drift = |x: &[Expr], i: usize| 0.5 * x[(i + 1) % x.len()].sin();
    let term = |x: &[Expr], i: usize| {
        let (value, slope) = (x[i].cosh() - 1.0, x[i].sinh());
        (discount_rate - 0.5 * noise * noise) * value + slope * (0.5 * slope - drift(x, i))
    };
    builder
        .discount_rate(discount_rate)
        .noise(hjb_deterministic::Noise::Scalar(noise))
        .trace(
            |x, a| (0..x.len()).map(|i| drift(x, i) + a[i]).collect::<Vec<_>>(),
            |x, a| (0..x.len()).map(|i| term(x, i)).sum::<Expr>() + 0.5 * squares(a),
        )
        .unwrap()
}

/// Ramsey's growth model, with output `k^0.3`, depreciation 0.1 and logarithmic utility.
pub fn growth() -> Problem {
    Problem::builder(Region::between(&[0.2], &[6.0]).unwrap(), 1)
        .discount_rate(0.05)
        .control_bounds(&[0.0], &[f64::INFINITY])
        .trace(|k, c| [k[0].powf(0.3) - 0.1 * k[0] - c[0]], |_, c| -c[0].ln())
        .unwrap()
}

/// States from the region, as rows.
pub fn rows(problem: &Problem, count: usize) -> Mat<f64> {
    let batch = problem.region().sample(count, 7);
    Mat::from_fn(count, problem.states(), |s, i| batch[i * count + s])
}
