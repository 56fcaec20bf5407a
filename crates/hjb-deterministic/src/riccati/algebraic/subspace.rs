//! A rough root from the Hamiltonian's stable subspace, by the matrix sign function.
//!
//! Doubling multiplies `X` by the solution of the dual equation, and so fails once `X` is only half as
//! ill-conditioned as double precision allows. The subspace itself is then still well determined.

use core_linalg::dense::{Svd, product};
use core_linalg::progress;
use faer::Mat;

use super::{Candidate, MOST_DOUBLINGS};
use crate::riccati::equation::Equation;
use crate::riccati::flow::{Flow, sign_step};
use crate::riccati::matrix::{add, invert, norm, shift, symmetric_part};
use crate::riccati::{Error, Time};

/// A matrix whose modes in the left half-plane span the columns of `[I; X]`.
fn hamiltonian(time: Time, flow: &Flow) -> Result<Mat<f64>, Error> {
    if time == Time::Continuous {
        return Ok(flow.hamiltonian());
    }
    let [mut sum, right] = flow.pencil();
    let mut difference = sum.clone();
    add(&mut sum, 1.0, right.as_ref());
    add(&mut difference, -1.0, right.as_ref());
    invert(&mut sum)?;
    Ok(product(sum.as_ref(), difference.as_ref()))
}

/// The matrix with the same invariant subspaces, and the signs of the modes' real parts as modes.
fn sign(mut whole: Mat<f64>) -> Result<Option<Mat<f64>>, Error> {
    let mut before = f64::INFINITY;
    for step in 0..MOST_DOUBLINGS {
        progress::report("sign function", step, None)?;
        let mut change = whole.clone();
        if sign_step(&mut whole)?.is_none() {
            break;
        }
        add(&mut change, -1.0, whole.as_ref());
        let change = norm(&change) / norm(&whole);
        // Convergence is quadratic, until rounding ends it.
        if change <= 1e-9 || (change <= 1e-5 && change > 0.5 * before) {
            return Ok(Some(whole));
        }
        before = change;
    }
    Ok(None)
}

pub fn rough_root(equation: &Equation) -> Result<Option<Candidate>, Error> {
    let Some(free) = equation.expand(None) else { return Ok(None) };
    let whole = hamiltonian(equation.time, &Flow::coefficients(equation, free))?;
    let Some(mut whole) = sign(whole)? else { return Ok(None) };
    // The sign plus the identity annuls `[I; X]`, which is solved by least squares.
    shift(&mut whole, 1.0);
    let (known, unknown) = whole.split_at_col(equation.states());
    let Svd { u, values, v } = Svd::new(unknown)?;
    let scaled = Mat::from_fn(v.nrows(), v.ncols(), |i, j| -v[(i, j)] / values[j]);
    let x = product(scaled.as_ref(), product(u.transpose(), known).as_ref());
    Ok(Candidate::new(equation, symmetric_part(x.as_ref())))
}
