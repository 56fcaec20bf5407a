//! A root by doubling, and what the way in which it converged proves.

use core_linalg::progress::{self, Cancelled};
use faer::Mat;

use super::{Candidate, MOST_DOUBLINGS};
use crate::riccati::Error;
use crate::riccati::equation::Equation;
use crate::riccati::flow::{Doubling, Flow};
use crate::riccati::matrix::{Small, Square, add, norm};

/// Doubling that leaves a larger residual has met an ill-conditioned root. Newton's method would
/// suffer from that too, so the root is left for its eigenbasis.
const NEAR: f64 = 1e-9;

pub struct Root {
    pub candidate: Candidate,
    /// Whether quick convergence with moderate growth has shown it to be the stabilising one.
    pub proven: bool,
}

/// How a flow came to forget its terminal cost.
struct Settling {
    /// The steps of the first flow that it took.
    horizon: f64,
    /// The largest norms on the way of the open and the closed loop's controllability Gramians.
    open: f64,
    closed: f64,
}

fn settle<M: Square>(flow: &mut Flow<M>) -> Result<Option<Settling>, Cancelled> {
    let mut workspace = flow.workspace();
    let (mut open, mut closed) = (flow.g.norm(), flow.g.norm());
    for step in 1..=MOST_DOUBLINGS {
        match flow.double(&mut workspace)? {
            Doubling::Moving { gramian } => {
                (open, closed) = (open.max(flow.g.norm()), closed.max(gramian));
            }
            Doubling::Overflowed => break,
            Doubling::Settled => {
                return Ok(Some(Settling { horizon: (1u64 << step) as f64, open, closed }));
            }
        }
    }
    Ok(None)
}

/// As [`settle`], for at most `N` states. Only `H` is brought up to date.
fn settle_small<const N: usize>(flow: &mut Flow) -> Result<Option<Settling>, Cancelled> {
    let [a, g, h] = [&flow.a, &flow.g, &flow.h].map(Small::<N>::new);
    let mut small = Flow { a, g, h };
    settle(&mut small).inspect(|_| small.h.store(&mut flow.h))
}

/// The root that doubling about `origin`, or about zero, reaches, after Newton's method.
pub fn root_about(equation: &Equation, origin: Option<Mat<f64>>) -> Result<Option<Root>, Error> {
    progress::report("doubling", 0, None)?;
    let Some(expansion) = equation.expand(origin.as_ref()) else { return Ok(None) };
    let Some((mut flow, stiffness)) =
        Flow::coefficients(equation, expansion).stepping(equation.time)?
    else {
        return Ok(None);
    };
    let settling = match equation.states() {
        ..=4 => settle_small::<4>(&mut flow),
        5..=6 => settle_small::<6>(&mut flow),
        _ => settle(&mut flow),
    };
    let Some(Settling { horizon, open, closed }) = settling? else { return Ok(None) };
    let Flow { h: mut x, a, g } = flow;
    drop((a, g));

    // The proof fails if I + G H lost its identity to rounding. And rounding can split a mode on the
    // boundary into a slow stable one and its mirror image, which makes Kantorovich's quantity, the
    // last product, of order one.
    let rounding = f64::EPSILON * (norm(&x) + origin.as_ref().map_or(0.0, norm));
    let quick = horizon.max(stiffness) <= 1e7
        && rounding * open <= 1e-4
        && rounding * closed * horizon * stiffness <= 1e-5;
    if let Some(origin) = origin {
        add(&mut x, 1.0, origin.as_ref());
    }
    let Some(candidate) = Candidate::new(equation, x) else { return Ok(None) };
    let near = candidate.expansion.residual <= NEAR;
    let candidate = if near || quick { candidate.polish(equation)? } else { candidate };
    Ok(Some(Root { candidate, proven: near && quick }))
}
