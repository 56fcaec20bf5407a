//! Lyapunov equations: the Riccati equation of a plant with no input.

mod leaf;
mod substitution;

use core_linalg::check::{self, InputError};
use faer::{Mat, MatRef};

use super::algebraic::{Candidate, sum_series};
use super::equation::Equation;
use super::regulator::{Discount, check_order};
use super::{Error, Regulator, Time};
use substitution::Substitution;

/// A system that takes longer than this to decay, in units of its own time, may make the equation
/// singular. Its Schur form shows whether it does.
const SLOW: f64 = 1e11;

/// A linear system `A` and a symmetric matrix `Q`, which make two equations:
///
/// | | Continuous | Discrete |
/// |---|---|---|
/// | [`Lyapunov::cost`] | `AᵀX + XA + Q = 0` | `AᵀXA − X + Q = 0` |
/// | [`Lyapunov::covariance`] | `AX + XAᵀ + Q = 0` | `AXAᵀ − X + Q = 0` |
///
/// `A` need not be stable, though only then is `X` a cost or a covariance.
#[derive(Clone, Copy, Debug)]
pub struct Lyapunov<'a> {
    time: Time,
    a: MatRef<'a, f64>,
    q: MatRef<'a, f64>,
}

/// The unique solution of a Lyapunov equation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LyapunovSolution {
    /// The symmetric matrix `X`.
    pub x: Mat<f64>,
    /// The Frobenius norm of the residual over the sum of the terms' norms.
    pub residual: f64,
    /// Whether `A` is stable.
    pub stable: bool,
}

impl<'a> Lyapunov<'a> {
    /// Checks and borrows the matrices.
    pub fn new(time: Time, a: MatRef<'a, f64>, q: MatRef<'a, f64>) -> Result<Self, InputError> {
        check_order(a.nrows())?;
        check::symmetric("Q", q, check::square("A", a)?)?;
        Ok(Self { time, a, q })
    }

    /// The `X` for which `xᵀXx` is the total of `xᵀQx` along the path from `x`: the observability
    /// Gramian, when `Q = CᵀC`.
    pub fn cost(&self) -> Result<LyapunovSolution, Error> {
        let Self { time, a, q } = *self;
        let (b, r) = (a.subcols(0, 0), a.submatrix(0, 0, 0, 0));
        let regulator = Regulator { time, a, b, q, r, s: None, e: None, discount: Discount::NONE };
        let equation = Equation::new(&regulator)?.balanced();
        let (root, stable) = match by_squaring(&equation)? {
            Some(root) => (root, true),
            None => by_substitution(&equation)?,
        };
        let (x, residual) = (equation.restore(root.x), root.expansion.residual);
        if x.is_all_finite() {
            Ok(LyapunovSolution { x, residual, stable })
        } else {
            Err(Error::Overflow)
        }
    }

    /// The stationary covariance of the state under white noise of covariance `Q`: the
    /// controllability Gramian, when `Q = BBᵀ`.
    pub fn covariance(&self) -> Result<LyapunovSolution, Error> {
        Self { a: self.a.transpose(), ..*self }.cost()
    }
}

/// The quick way, for a system that is clearly stable.
fn by_squaring(equation: &Equation) -> Result<Option<Candidate>, Error> {
    let mut x = equation.q.clone();
    let decay = sum_series(equation.time, equation.a.as_ref(), Some(&mut x), f64::EPSILON)?;
    let root = decay
        .filter(|decay| decay * equation.rate() <= SLOW)
        .and_then(|_| Candidate::new(equation, x));
    let root = root.map(|root| root.polish(equation)).transpose()?;
    Ok(root.filter(|root| root.polished))
}

/// The solution for any system, and whether the system is stable.
fn by_substitution(equation: &Equation) -> Result<(Candidate, bool), Error> {
    let method = Substitution::new(equation.time, equation.a.as_ref())?;
    let first =
        Candidate::new(equation, method.solve(equation.q.as_ref())?).ok_or(Error::Overflow)?;
    // A singular equation can have a huge X of small residual, but not one that refinement keeps.
    let size = first.x.norm_l2();
    if size * equation.rate() > 1e8 * equation.q.norm_l2()
        && method.solve(first.expansion.defect.as_ref())?.norm_l2() > 1e-4 * size
    {
        return Err(method.singular());
    }
    let root = first.refine(equation, |at| method.solve(at.defect.as_ref()).map(Some))?;
    Ok((root, method.is_stable()))
}
