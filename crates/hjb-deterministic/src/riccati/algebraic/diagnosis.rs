//! Why an equation has no stabilising solution.
//!
//! With a convex cost the answer is structural: a mode that no input reaches, or one on the
//! boundary that the cost ignores. Otherwise it is read from the spectrum of the Hamiltonian.

use core_linalg::dense::Lu;
use core_linalg::progress;
use faer::c64;

use super::hidden::{Hidden, hidden_mode};
use super::likely_size;
use crate::riccati::equation::Equation;
use crate::riccati::flow::Flow;
use crate::riccati::matrix::{self, is_definite, is_semidefinite};
use crate::riccati::modes::eigenvalues;
use crate::riccati::{Error, Time};

/// A closed loop that decays within this time, in units of the plant's own, has no mode that
/// rounding moved off the boundary, even from a Jordan block of order four.
const CLEARLY_DAMPED: f64 = 3e2;

/// A mode on the boundary that no input reaches is not moved by the gain, and takes longer still.
const BARELY_DAMPED: f64 = 1e6;

/// Fails with the reason that there is no stabilising solution, if one can be found.
pub fn explain_failure(equation: &Equation) -> Result<(), Error> {
    let found = unreachable(equation, Hidden::undamped);
    match found {
        Ok(()) => ignored(equation),
        // A chain on the boundary that the inputs reach only weakly can pass for a growing mode.
        Err(Error::NotStabilizable { .. }) => {
            unreachable(equation, Hidden::on_boundary)?;
            ignored_by_structure(equation)?;
            found
        }
        Err(_) => found,
    }
}

/// Fails if a closed loop that took the time `decay` to settle does so only by rounding.
pub fn exclude_marginal(equation: &Equation, decay: f64) -> Result<(), Error> {
    if decay > BARELY_DAMPED {
        unreachable(equation, Hidden::on_boundary)?;
    }
    if decay > CLEARLY_DAMPED { ignored(equation) } else { Ok(()) }
}

fn unreachable(equation: &Equation, pick: fn(&Hidden) -> Option<c64>) -> Result<(), Error> {
    let inputs = equation.b.transpose();
    let mode = hidden_mode(equation.time, equation.a.transpose(), inputs, inputs, pick)?;
    mode.map_or(Ok(()), |mode| {
        Err(Error::NotStabilizable { mode: equation.discount.restore(mode) })
    })
}

/// Fails if the cost is blind to a mode on the boundary. Otherwise, says whether it is convex.
fn ignored_by_structure(equation: &Equation) -> Result<bool, Error> {
    let Some(free) = equation.expand(None) else { return Ok(false) };
    let (q, r) = (equation.q.as_ref(), equation.r.as_ref());
    let (plant, cost) = (free.closed_loop.as_ref(), free.defect.as_ref());
    let priced = is_definite(r, r, 0.0);
    if priced && is_definite(cost, q, -1e-10) {
        return Ok(true);
    }
    match hidden_mode(equation.time, plant, cost, q, Hidden::on_boundary)? {
        Some(mode) => Err(Error::BoundaryMode { mode: equation.discount.restore(mode) }),
        None => Ok(priced && is_semidefinite(cost, q)),
    }
}

/// Fails if the cost does not push some motion on the boundary towards stability.
fn ignored(equation: &Equation) -> Result<(), Error> {
    if ignored_by_structure(equation)? {
        return Ok(());
    }
    let restore = |mode| equation.discount.restore(mode);
    // A root that exists after one nudge of Q and not after the other is marginal.
    match (boundary_eigenvalue(equation, 1.0)?, boundary_eigenvalue(equation, -1.0)?) {
        (Some(mode), Some(_)) => Err(Error::NoRealSolution { mode: restore(mode) }),
        (Some(mode), None) | (None, Some(mode)) => Err(Error::BoundaryMode { mode: restore(mode) }),
        (None, None) => Ok(()),
    }
}

/// An eigenvalue of the Hamiltonian that lies on the boundary, once `Q` has moved by a little more
/// than rounding in the direction `sign`.
fn boundary_eigenvalue(equation: &Equation, sign: f64) -> Result<Option<c64>, Error> {
    progress::report("diagnosis", 0, None)?;
    let (time, size) = (equation.time, likely_size(equation));
    // Every expansion has the same spectrum, and this one exists when R is singular.
    let origin = (time == Time::Discrete).then(|| equation.uniform(size));
    let Some(expansion) = equation.expand(origin.as_ref()) else {
        return Ok(None);
    };
    let mut flow = Flow::coefficients(equation, expansion);
    let rate = flow.a.norm_max().max(flow.g.norm_max() * size);
    matrix::shift(&mut flow.h, sign * 1e-13 * size * rate.max(f64::from(time == Time::Discrete)));
    flow.g *= size;
    flow.h *= size.recip();
    let modes = match time {
        Time::Continuous => eigenvalues(flow.hamiltonian().as_ref())?,
        Time::Discrete => pencil_eigenvalues(&flow)?,
    };
    // Off the boundary, another eigenvalue is nearer to the mirror image than this one is.
    let alone = |&(i, &mode): &(usize, &c64)| {
        let image = time.mirror(mode);
        let gap = (image - mode).norm();
        let partner = |(j, other): (usize, &c64)| j != i && (image - other).norm() < 0.5 * gap;
        gap <= 1e-14 * rate || (gap <= 1e-6 * rate && !modes.iter().enumerate().any(partner))
    };
    Ok(modes.iter().enumerate().find(alone).map(|(_, &mode)| time.onto_boundary(mode)))
}

/// The eigenvalues of the flow's pencil `M − zL`. Either matrix may be singular, so they are found
/// from those of `(M − σL)⁻¹L` at an arbitrary `σ`.
fn pencil_eigenvalues(flow: &Flow) -> Result<Vec<c64>, Error> {
    const SIGMA: f64 = 1.839_286;
    let [mut m, mut l] = flow.pencil();
    matrix::add(&mut m, -SIGMA, l.as_ref());
    // A singular pencil has no eigenvalues to tell of.
    let Ok(factors) = Lu::new(m) else { return Ok(Vec::new()) };
    factors.solve_in_place(l.as_mut());
    drop(factors);
    Ok(eigenvalues(l.as_ref())?.iter().map(|theta| SIGMA + theta.inv()).collect())
}
