//! An ill-conditioned root, solved again in the coordinates where it is the identity.
//!
//! Few inputs or cheap ones spread the eigenvalues of `X` over many orders, and doubling loses the
//! small ones. Along its eigenvectors each has an entry of its own, and the closed loop contracts.

use core_linalg::dense::{SymmetricEigen, product};
use faer::Mat;

use super::doubling::root_about;
use super::{Attempt, Candidate, decay, from_guess, sum_series};
use crate::riccati::equation::Equation;
use crate::riccati::matrix::{congruence, norm};
use crate::riccati::{Error, Time};

/// A contracting loop stays stable under a change whose size, times its time of decay, is below this.
const HARMLESS: f64 = 1e-5;

/// The root of the rotated equation, which is near the identity if `x` was positive definite.
fn inner_root(rotated: &Equation) -> Result<Option<Candidate>, Error> {
    if let Some(root) = from_guess(rotated, rotated.uniform(1.0))? {
        return Ok(Some(root));
    }
    Ok(root_about(rotated, Some(rotated.uniform(1.0)))?.map(|root| root.candidate))
}

/// Solves the equation in the eigenbasis of `x`, a rough root.
pub fn solve(equation: &Equation, x: &Mat<f64>) -> Result<Option<Attempt>, Error> {
    let SymmetricEigen { values, vectors } = SymmetricEigen::new(x.as_ref())?;
    let (n, floor) = (values.len(), (f64::EPSILON * norm(x)).max(f64::MIN_POSITIVE));
    let roots: Vec<f64> = values.iter().map(|value| value.abs().max(floor).sqrt()).collect();
    let inverse = Mat::from_fn(n, n, |i, j| roots[i] * vectors[(j, i)]);
    let basis = Mat::from_fn(n, n, |i, j| vectors[(i, j)] / roots[j]);
    drop(vectors);
    let mut rotated = equation.in_basis(basis.as_ref(), inverse.as_ref());
    // A step of the open loop is huge in these coordinates, and its square would drown the rest.
    let mut known = Mat::zeros(equation.b.ncols(), n);
    if equation.time == Time::Discrete
        && let Some(rough) = rotated.expand(Some(&rotated.uniform(1.0)))
    {
        known = rough.gain;
        rotated = rotated.beyond_gain(known.as_ref());
    }
    let Some(inner) = inner_root(&rotated)? else { return Ok(None) };
    let x = congruence(inner.x.as_ref(), inverse.as_ref());
    let Some(mut root) = Candidate::new(equation, x) else { return Ok(None) };

    let mut sound = false;
    if inner.polished
        && let Some(time) = decay(equation, &inner)?
    {
        // The caller may take a gain from the rounded X, so that one must stabilise too.
        let gain = product(root.expansion.gain.as_ref(), basis.as_ref()) - &known;
        let rounded = rotated.closed_loop(gain.as_ref());
        let change = (&rounded - &inner.expansion.closed_loop).norm_l2();
        sound = change * time <= HARMLESS
            || sum_series(equation.time, rounded.as_ref(), None, 0.25)?.is_some();
    }
    root.expansion.gain = product((known + inner.expansion.gain).as_ref(), inverse.as_ref());
    root.expansion.closed_loop = equation.closed_loop(root.expansion.gain.as_ref());
    Ok(Some(Attempt { root, sound }))
}
