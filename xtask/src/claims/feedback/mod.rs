//! Section 5: controlled diffusions.

mod parametric;
mod value_gradient;

use hjb_deterministic::Expr;

use crate::reproduce::Claim;

pub const CLAIMS: &[Claim] = &[parametric::CLAIM, value_gradient::CLAIM];

fn quadratic_cost(x: &[Expr], a: &[Expr]) -> Expr {
    x.iter().chain(a).map(|&v| 0.5 * v * v).sum()
}
