//! The infinite horizon: a ladder of methods, of which an easy problem climbs only the first rung.
//!
//! 1. Doubling about zero. Quick convergence with moderate growth proves the root stabilising.
//! 2. Newton's method, while the residual is poor.
//! 3. For any other root, a test of its closed loop, and a search for marginal modes.
//! 4. For an ill-conditioned root, the same again in its own eigenbasis.
//! 5. After a failure, doubling about another point; then a diagnosis.

mod diagnosis;
mod hidden;
mod newton;
mod squaring;

use core_linalg::check::{self, Fault};
use core_linalg::dense::{SymmetricEigen, product};
use core_linalg::progress::{self, Cancelled};
use faer::{Mat, MatRef};

pub use newton::Candidate;
pub use squaring::{MOST_DOUBLINGS, sum_series};

use super::equation::Equation;
use super::flow::{Doubling, Flow};
use super::matrix::{add, congruence, norm, symmetric_part};
use super::{Error, Regulator, Solution, Time};

/// The multiples of the solution's likely size about which doubling is tried, in turn.
const ORIGINS: [f64; 5] = [0.0, 1.0, -0.61, 1e-5, 1e5];

/// How often a root that is not good enough is solved again in its own eigenbasis.
const ROTATIONS: usize = 3;

/// Doubling that leaves a larger residual has met an ill-conditioned root. Newton's method would
/// suffer from that too, so the root goes straight to its eigenbasis.
const NEAR: f64 = 1e-9;

/// The largest residual that is left to the rounding of an accurate, ill-conditioned `X`.
const ROUNDED: f64 = 1e-7;

/// Beyond this residual, Newton's method from a guess costs more than doubling from nothing.
const WARM: f64 = 1e-3;

impl Regulator<'_> {
    /// The stabilising solution, or the reason that there is none.
    ///
    /// The residual is below 1e-13, unless `X` is so ill-conditioned that rounding its entries
    /// prevents that. Above 1e-7 it is an error.
    pub fn solve(&self) -> Result<Solution, Error> {
        climb(&Equation::new(self)?.balanced())
    }

    /// As [`Regulator::solve`], by Newton's method from the `X` of a plant that differs slightly.
    /// A poor guess costs time, and does not change the answer.
    pub fn solve_from(&self, guess: MatRef<f64>) -> Result<Solution, Error> {
        check::symmetric("guess", guess, self.states())?;
        let equation = Equation::new(self)?.balanced();
        let guess = symmetric_part(guess);
        let guess = self.e.map(|e| congruence(guess.as_ref(), e)).unwrap_or(guess);
        let start = Candidate::new(&equation, equation.units.form(guess));
        if let Some(start) = start.filter(|start| start.expansion.residual <= WARM) {
            let root = start.polish(&equation)?;
            if root.polished && is_stabilizing(&equation, &root)? {
                return equation.solution(root.x, root.expansion);
            }
        }
        climb(&equation)
    }
}

/// The stabilising solution of a balanced equation.
pub fn climb(equation: &Equation) -> Result<Solution, Error> {
    let mut best: Option<(Mat<f64>, f64)> = None;
    for (index, factor) in ORIGINS.into_iter().enumerate() {
        if index == 2 {
            diagnosis::explain_failure(equation)?;
        }
        let origin = (index > 0).then(|| equation.uniform(factor * likely_size(equation)));
        let mut attempt = root_about(equation, origin)?;
        if let Some((root, stabilizing)) = &mut attempt {
            *stabilizing = root.polished && (*stabilizing || is_stabilizing(equation, root)?);
        }
        for rotation in 0..=ROTATIONS {
            let Some((Candidate { x, expansion, .. }, found)) = attempt.take() else { break };
            let residual = expansion.residual;
            if found && residual <= ROUNDED {
                return equation.solution(x, expansion);
            }
            drop(expansion);
            if rotation < ROTATIONS {
                attempt = in_eigenbasis(equation, &x)?;
            }
            if best.as_ref().is_none_or(|best| residual < best.1) {
                best = Some((x, residual));
            }
        }
    }
    Err(match best {
        Some((x, residual)) => Error::NotConverged { residual, last: equation.restore(x) },
        None if equation.expand(None).is_none() => Fault::Singular.of("R + BᵀXB").into(),
        None => Error::NotConverged { residual: 1.0, last: equation.uniform(0.0) },
    })
}

/// The root of the scalar equation whose coefficients are the norms of the matrices, roughly.
fn likely_size(equation: &Equation) -> f64 {
    let [a, b, q, r] = [&equation.a, &equation.b, &equation.q, &equation.r].map(|m| m.norm_max());
    let size = match equation.time {
        Time::Continuous => a * (r / b / b) + q.sqrt() * r.sqrt() / b,
        Time::Discrete => r / b / b + q,
    };
    if size.is_normal() { size } else { 1.0 }
}

/// A root by doubling and Newton's method, and whether its convergence proves it stabilising.
fn root_about(
    equation: &Equation,
    origin: Option<Mat<f64>>,
) -> Result<Option<(Candidate, bool)>, Error> {
    let Some((x, proven)) = double_about(equation, origin)? else { return Ok(None) };
    let Some(root) = Candidate::new(equation, x) else { return Ok(None) };
    let near = root.expansion.residual <= NEAR;
    Ok(Some((if near || proven { root.polish(equation)? } else { root }, near && proven)))
}

fn double_about(
    equation: &Equation,
    origin: Option<Mat<f64>>,
) -> Result<Option<(Mat<f64>, bool)>, Cancelled> {
    let expansion = equation.expand(origin.as_ref());
    let flow = expansion.and_then(|e| Flow::coefficients(equation, e).stepping(equation.time));
    let Some((mut flow, stiffness)) = flow else { return Ok(None) };
    let mut workspace = flow.workspace();
    let (mut open, mut closed) = (norm(&flow.g), norm(&flow.g));
    for step in 1..=MOST_DOUBLINGS {
        progress::report("doubling", step - 1, None)?;
        match flow.double(&mut workspace) {
            Doubling::Moving { gramian } => {
                (open, closed) = (open.max(norm(&flow.g)), closed.max(gramian));
            }
            Doubling::Overflowed => break,
            Doubling::Settled => {
                let rounding = f64::EPSILON * (norm(&flow.h) + origin.as_ref().map_or(0.0, norm));
                let horizon = (1u64 << step) as f64;
                // The proof fails if I + G H lost its identity to rounding. And rounding can split
                // a mode on the boundary into a slow stable one and its mirror image, which makes
                // Kantorovich's quantity, the last product, of order one.
                let proven = horizon.max(stiffness) <= 1e7
                    && rounding * open <= 1e-4
                    && rounding * closed * horizon * stiffness <= 1e-5;
                if let Some(origin) = origin {
                    add(&mut flow.h, 1.0, origin.as_ref());
                }
                return Ok(Some((flow.h, proven)));
            }
        }
    }
    Ok(None)
}

/// Solves again in the coordinates where `|x|` is the identity, and says whether that succeeded.
///
/// Few inputs or cheap ones spread the eigenvalues of `X` over many orders, and doubling loses the
/// small ones. Along its eigenvectors each has an entry of its own, and the closed loop contracts.
fn in_eigenbasis(equation: &Equation, x: &Mat<f64>) -> Result<Option<(Candidate, bool)>, Error> {
    let SymmetricEigen { values, vectors } = SymmetricEigen::new(x.as_ref())?;
    let (n, floor) = (values.len(), (f64::EPSILON * norm(x)).max(f64::MIN_POSITIVE));
    let roots: Vec<f64> = values.iter().map(|value| value.abs().max(floor).sqrt()).collect();
    let inverse = Mat::from_fn(n, n, |i, j| roots[i] * vectors[(j, i)]);
    let basis = Mat::from_fn(n, n, |i, j| vectors[(i, j)] / roots[j]);
    let rotated = equation.in_basis(basis.as_ref(), inverse.as_ref());
    drop(vectors);

    let Some((inner, _)) = root_about(&rotated, Some(rotated.uniform(1.0)))? else {
        return Ok(None);
    };

    let x = congruence(inner.x.as_ref(), inverse.as_ref());
    let Some(mut root) = Candidate::new(equation, x) else { return Ok(None) };
    // The caller may take a gain from the rounded X, so that one must stabilise too.
    let rounded =
        rotated.closed_loop(product(root.expansion.gain.as_ref(), basis.as_ref()).as_ref());
    let found = inner.polished
        && is_stabilizing(equation, &inner)?
        && sum_series(equation.time, rounded.as_ref(), None, 0.25)?.is_some();
    root.expansion.gain = product(inner.expansion.gain.as_ref(), inverse.as_ref());
    root.expansion.closed_loop = equation.closed_loop(root.expansion.gain.as_ref());
    Ok(Some((root, found)))
}

/// Whether the closed loop of a root decays. It is an error if it does so only by rounding.
fn is_stabilizing(equation: &Equation, root: &Candidate) -> Result<bool, Error> {
    let closed_loop = root.expansion.closed_loop.as_ref();
    let Some(decay) = sum_series(equation.time, closed_loop, None, 0.25)? else {
        return Ok(false);
    };
    diagnosis::exclude_marginal(equation, decay * equation.rate()).map(|()| true)
}
