//! The infinite horizon: a ladder of methods, of which an easy problem climbs only the first rung.
//!
//! 1. Doubling about zero. Quick convergence with moderate growth proves the root stabilising.
//! 2. Newton's method, while the residual is poor.
//! 3. For any other root, a test of its closed loop, and a search for marginal modes.
//! 4. For an ill-conditioned root, the same again in its own eigenbasis.
//! 5. After a failure, doubling about another point; then a diagnosis.
//! 6. If that finds no cause, the Hamiltonian's stable subspace, and then further points.

mod diagnosis;
mod doubling;
mod eigenbasis;
mod hidden;
mod least;
mod newton;
mod squaring;
mod subspace;

use core_linalg::check::{self, Fault};
use faer::{Mat, MatRef};

pub use newton::Candidate;
pub use squaring::{MOST_DOUBLINGS, is_trusted, sum_between, sum_series};

use super::equation::Equation;
use super::matrix::{congruence, symmetric_part};
use super::{Error, Regulator, Solution, Time};
use doubling::{Root, root_about};

/// The multiples of the solution's likely size about which doubling is tried, in turn.
const USUAL_ORIGINS: [f64; 2] = [0.0, 1.0];

/// Those that are tried only if the diagnosis finds no reason to fail.
const LAST_ORIGINS: [f64; 3] = [-0.61, 1e-5, 1e5];

/// How often a root that is not good enough is solved again in its own eigenbasis.
const ROTATIONS: usize = 3;

/// A root from doubling that has a larger residual does not even show its eigenbasis.
const LOST: f64 = 0.5;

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
        if let Some(root) = from_guess(&equation, equation.units.form(guess))?
            && decay(&equation, &root)?.is_some()
        {
            return equation.solution(root.x, root.expansion);
        }
        climb(&equation)
    }
}

/// The root that Newton's method reaches from a close guess.
fn from_guess(equation: &Equation, guess: Mat<f64>) -> Result<Option<Candidate>, Error> {
    let start = Candidate::new(equation, guess).filter(|start| start.expansion.residual <= WARM);
    let root = start.map(|start| start.polish(equation)).transpose()?;
    Ok(root.filter(|root| root.polished))
}

/// What a rung of the ladder came to.
struct Attempt {
    root: Candidate,
    /// Whether it is the stabilising root, as accurately as double precision allows.
    sound: bool,
}

/// The search for the stabilising solution of a balanced equation.
struct Ladder<'a> {
    equation: &'a Equation,
    /// The rejected root of least residual, and that residual.
    best: Option<(Mat<f64>, f64)>,
}

impl Ladder<'_> {
    /// The first solution that doubling about these multiples of its likely size leads to.
    fn climb_from(&mut self, origins: &[f64]) -> Result<Option<Solution>, Error> {
        let equation = self.equation;
        for &factor in origins {
            let origin = (factor != 0.0).then(|| equation.uniform(factor * likely_size(equation)));
            let Some(Root { candidate, proven }) = root_about(equation, origin)? else { continue };
            let sound = candidate.polished && (proven || decay(equation, &candidate)?.is_some());
            if let Some(solution) =
                self.accept_or_rotate(Attempt { root: candidate, sound }, LOST)?
            {
                return Ok(Some(solution));
            }
        }
        Ok(None)
    }

    /// The solution that an attempt is, or leads to while its residual is at most `lost`.
    fn accept_or_rotate(&mut self, first: Attempt, lost: f64) -> Result<Option<Solution>, Error> {
        let (mut attempt, mut rotations) = (Some(first), 0..ROTATIONS);
        while let Some(Attempt { root: Candidate { x, expansion, .. }, sound }) = attempt.take() {
            let residual = expansion.residual;
            if sound && residual <= ROUNDED {
                return self.equation.solution(x, expansion).map(Some);
            }
            drop(expansion);
            if residual <= lost && rotations.next().is_some() {
                attempt = eigenbasis::solve(self.equation, &x)?;
            }
            if self.best.as_ref().is_none_or(|best| residual < best.1) {
                self.best = Some((x, residual));
            }
        }
        Ok(None)
    }

    fn failure(self) -> Error {
        let equation = self.equation;
        match self.best {
            Some((x, residual)) => Error::NotConverged { residual, last: equation.restore(x) },
            None if equation.expand(None).is_none() => Fault::Singular.of("R + BᵀXB").into(),
            None => Error::NotConverged { residual: 1.0, last: equation.uniform(0.0) },
        }
    }
}

/// The stabilising solution of a balanced equation.
pub fn climb(equation: &Equation) -> Result<Solution, Error> {
    let mut ladder = Ladder { equation, best: None };
    if let Some(solution) = ladder.climb_from(&USUAL_ORIGINS)? {
        return Ok(solution);
    }
    diagnosis::explain_failure(equation)?;
    if let Some(root) = subspace::rough_root(equation)?
        && let Some(solution) =
            ladder.accept_or_rotate(Attempt { root, sound: false }, f64::INFINITY)?
    {
        return Ok(solution);
    }
    ladder.climb_from(&LAST_ORIGINS)?.ok_or_else(|| ladder.failure())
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

/// The time in which the closed loop of a root decays, if it does. It is an error if it does so only by
/// rounding.
fn decay(equation: &Equation, root: &Candidate) -> Result<Option<f64>, Error> {
    let closed_loop = root.expansion.closed_loop.as_ref();
    let Some(decay) = sum_series(equation.time, closed_loop, None, 0.25)? else {
        return Ok(None);
    };
    diagnosis::exclude_marginal(equation, decay * equation.rate()).map(|()| Some(decay))
}
