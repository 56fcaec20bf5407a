//! Problems whose optimal law is known.

use hjb_deterministic::faer::Mat;
use hjb_deterministic::{Expr, Law, Noise, Problem, ProblemBuilder, Region, Simulation};

pub fn cube(states: usize, half_width: f64, controls: usize) -> ProblemBuilder {
    let region = Region::between(&vec![-half_width; states], &vec![half_width; states]).unwrap();
    Problem::builder(region, controls)
}

pub fn half_squares(v: &[Expr]) -> Expr {
    v.iter().map(|&v| 0.5 * v * v).sum()
}

/// `dx = (drift x + a) dt + noise dw` at a cost of `(x² + a²)/2`.
pub fn scalar(builder: ProblemBuilder, drift: f64, rate: f64, noise: f64) -> Problem {
    let builder = builder.discount_rate(rate).noise(Noise::Scalar(noise));
    builder.trace(|x, a| [drift * x[0] + a[0]], |x, a| half_squares(x) + half_squares(a)).unwrap()
}

/// The curvature of its value.
pub fn scalar_curvature(drift: f64, rate: f64) -> f64 {
    let shifted = drift - 0.5 * rate;
    shifted + shifted.hypot(1.0)
}

pub const RING_RATE: f64 = 0.5;

/// A ring of unstable cubic cells, with the cost that makes [`ring_value`] its value.
pub fn ring(builder: ProblemBuilder, noise: f64) -> Problem {
    let drift = |x: &[Expr], i: usize| 0.5 * x[i].powi(3) + 0.5 * x[(i + 1) % x.len()].sin();
    let cost = |x: &[Expr], a: &[Expr]| {
        let cell = |i: usize| {
            let (height, slope) = (2.0 * (x[i].cosh() - 1.0), 2.0 * x[i].sinh());
            (RING_RATE - 0.5 * noise * noise) * height + slope * (0.5 * slope - drift(x, i))
        };
        (0..x.len()).map(cell).sum::<Expr>() + half_squares(a)
    };
    let dynamics =
        |x: &[Expr], a: &[Expr]| (0..x.len()).map(|i| drift(x, i) + a[i]).collect::<Vec<_>>();
    builder.discount_rate(RING_RATE).noise(Noise::Scalar(noise)).trace(dynamics, cost).unwrap()
}

pub fn ring_value(x: &[f64], noise: f64) -> f64 {
    x.iter().map(|x| 2.0 * (x.cosh() - 1.0) + noise * noise / RING_RATE).sum()
}

/// States of the problem's region, as rows.
pub fn states(problem: &Problem, count: usize) -> Vec<Vec<f64>> {
    let batch = problem.region().sample(count, 77);
    (0..count).map(|s| batch.iter().skip(s).step_by(count).copied().collect()).collect()
}

pub fn matrix(rows: &[Vec<f64>]) -> Mat<f64> {
    Mat::from_fn(rows.len(), rows[0].len(), |s, i| rows[s][i])
}

/// The law's true gaps from 64 states, in ascending order.
pub fn gaps(problem: &Problem, law: &Law, optimal: impl Fn(&[f64]) -> f64) -> Vec<f64> {
    let starts = states(problem, 64);
    let simulation = Simulation { steps: 1, ..Simulation::new(15.0) };
    let paths = simulation.run(problem, law, matrix(&starts).as_ref()).unwrap();
    let mut gaps: Vec<f64> =
        paths.iter().zip(&starts).map(|(path, x)| path.cost / optimal(x) - 1.0).collect();
    gaps.sort_by(f64::total_cmp);
    gaps
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
