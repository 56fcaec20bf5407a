//! Plans against closed forms, theorems and other methods.

mod failures;
mod hostile;
mod optima;
mod predictive;
mod theorems;

use hjb_deterministic::{Expr, Problem, ProblemBuilder, Region};

const FREE: f64 = f64::INFINITY;

fn within(states: usize, size: f64) -> ProblemBuilder {
    Problem::builder(Region::between(&vec![-size; states], &vec![size; states]).unwrap(), 1)
}

fn mass(x: &[Expr], u: &[Expr]) -> [Expr; 2] {
    [x[1], u[0]]
}

fn squares(x: &[Expr], u: &[Expr]) -> Expr {
    x.iter().chain(u).map(|v| v * v).sum()
}

#[track_caller]
fn assert_near(found: f64, right: f64, tolerance: f64) {
    assert!((found - right).abs() <= tolerance * right.abs(), "{found} is not {right}");
}
