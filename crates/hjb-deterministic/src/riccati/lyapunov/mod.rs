//! Lyapunov equations: the Riccati equation of a plant with no input.

mod leaf;
mod substitution;
mod sylvester;

use core_linalg::check::{self, InputError};
use core_linalg::dense::product;
use faer::{Mat, MatRef};

use super::algebraic::{Candidate, is_trusted, sum_series};
use super::equation::Equation;
use super::regulator::{Discount, check_order};
use super::{Error, Regulator, Time};
pub use substitution::Substitution;
pub use sylvester::{Sylvester, SylvesterSolution};

/// A linear system `A` and a matrix `Q`, which make two equations:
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
    e: Option<MatRef<'a, f64>>,
}

/// The unique solution of a Lyapunov equation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LyapunovSolution {
    /// The matrix `X`, which is symmetric if `Q` is.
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
        check::matrix("Q", q, check::square("A", a)?, a.nrows())?;
        Ok(Self { time, a, q, e: None })
    }

    /// Puts a nonsingular `E` on the left of the system's equation. The cost's equation is then
    /// `AᵀXE + EᵀXA + Q = 0` or `AᵀXA − EᵀXE + Q = 0`, and the covariance's is its transpose.
    pub fn with_descriptor(self, e: MatRef<'a, f64>) -> Result<Self, InputError> {
        check::matrix("E", e, self.a.nrows(), self.a.nrows())?;
        Ok(Self { e: Some(e), ..self })
    }

    /// The `X` for which `xᵀXx` is the total of `xᵀQx` along the path from `x`: the observability
    /// Gramian, when `Q = CᵀC`.
    pub fn cost(&self) -> Result<LyapunovSolution, Error> {
        let Self { time, a, q, e } = *self;
        let (b, r) = (a.subcols(0, 0), a.submatrix(0, 0, 0, 0));
        let regulator = Regulator { time, a, b, q, r, s: None, e, discount: Discount::NONE };
        let equation = Equation::new(&regulator)?;
        if check::symmetric("Q", q, a.nrows()).is_err() {
            let a = equation.a.as_ref();
            let SylvesterSolution { mut x, residual, stable } =
                Sylvester::new(time, a.transpose(), a, q)?.solve()?;
            if let Some(inverse) = &equation.descriptor_inverse {
                x = product(inverse.transpose(), product(x.as_ref(), inverse.as_ref()).as_ref());
            }
            return Ok(LyapunovSolution { x, residual, stable });
        }
        let equation = equation.balanced();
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
        Self { a: self.a.transpose(), e: self.e.map(MatRef::transpose), ..*self }.cost()
    }
}

/// The quick way, for a system that is clearly stable.
fn by_squaring(equation: &Equation) -> Result<Option<Candidate>, Error> {
    let mut x = equation.q.clone();
    let decay = sum_series(equation.time, equation.a.as_ref(), Some(&mut x), f64::EPSILON)?;
    let root = decay
        .filter(|&decay| is_trusted(decay, equation.rate(), &x, &equation.q))
        .and_then(|_| Candidate::new(equation, x));
    let root = root.map(|root| root.polish(equation)).transpose()?;
    Ok(root.filter(|root| root.polished))
}

/// The solution for any system, and whether the system is stable.
fn by_substitution(equation: &Equation) -> Result<(Candidate, bool), Error> {
    let method = Substitution::new(equation.time, equation.a.as_ref())?;
    let point = |x| Candidate::new(equation, x).ok_or(Error::Overflow);
    let x = method.solve(equation.q.as_ref())?;
    let root = match method.amplifies(&x, &equation.q) {
        true => point(method.refine(x, &equation.q)?)?,
        false => point(x)?.refine(equation, |at| method.solve(at.defect.as_ref()).map(Some))?,
    };
    Ok((root, method.is_stable()))
}
