//! The linear-quadratic problem at the equilibrium.

use core_linalg::progress::Cancelled;
use faer::Mat;

use crate::Error;
use crate::local::equilibrium::{self, Expansion};
use crate::problem::Problem;
use crate::riccati::{self, Regulator};

/// An equilibrium, the model's expansion there, and the optimal linear law.
///
/// Near it the gradient of the value is `costate + curvature (x − state)`, and the optimal
/// control is `control − gain (x − state)`. Noise is left out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Linearization {
    /// The state at rest.
    pub state: Vec<f64>,
    /// The control that holds it.
    pub control: Vec<f64>,
    /// The gradient of the value there. It is zero unless the cost pulls away from the state.
    pub costate: Vec<f64>,
    /// The running cost there.
    pub cost_rate: f64,
    /// The derivative of the dynamics by the state.
    pub a: Mat<f64>,
    /// The derivative of the dynamics by the control.
    pub b: Mat<f64>,
    /// The second derivative of the Hamiltonian by the state.
    pub q: Mat<f64>,
    /// The second derivative of the Hamiltonian by the control.
    pub r: Mat<f64>,
    /// The mixed second derivative of the Hamiltonian, with a row for each state.
    pub s: Mat<f64>,
    /// The second derivative of the value, which solves the Riccati equation.
    pub curvature: Mat<f64>,
    /// The feedback gain. A control that presses on its bound has a zero row.
    pub gain: Mat<f64>,
}

/// Why there is no linearisation. Unlike [`Error`], it can be kept and reported again.
#[derive(Debug)]
pub(crate) enum Failure {
    NoEquilibrium,
    NoRegulator { state: Vec<f64>, cost_rate: f64, cause: String },
}

impl Failure {
    pub fn error(&self) -> Error {
        match self {
            Self::NoEquilibrium => Error::NoEquilibrium,
            Self::NoRegulator { state, cause, .. } => {
                Error::NoRegulator { state: state.clone(), cause: cause.clone() }
            }
        }
    }
}

fn regulate(problem: &Problem, at: &Expansion) -> Result<Linearization, riccati::Error> {
    let (d, m) = (problem.states(), problem.controls());
    let (a, b) = at.jacobian.split_at_col(d);
    let (q, s, _, r) = at.hessian.split_at(d, d);
    // A saturated control stays on its bound, so the regulator must not see it act.
    let free = |j: usize| f64::from(!at.saturated[j]);
    let free_b = Mat::from_fn(d, m, |i, j| free(j) * b[(i, j)]);
    let free_s = Mat::from_fn(d, m, |i, j| free(j) * s[(i, j)]);
    let free_r = Mat::from_fn(m, m, |i, j| {
        if i == j && at.saturated[j] { 1.0 } else { free(i) * free(j) * r[(i, j)] }
    });
    let solution = Regulator::continuous(a, free_b.as_ref(), q, free_r.as_ref())?
        .with_cross_term(free_s.as_ref())?
        .with_discount_rate(problem.discount_rate())?
        .solve()?;
    Ok(Linearization {
        state: at.point[..d].into(),
        control: at.point[d..d + m].into(),
        costate: at.point[d + m..].into(),
        cost_rate: at.cost_rate,
        a: a.to_owned(),
        b: b.to_owned(),
        q: q.to_owned(),
        r: r.to_owned(),
        s: s.to_owned(),
        curvature: solution.x,
        gain: solution.gain,
    })
}

impl Problem {
    /// A regulator that suits the region, if the Hamiltonian is so flat at the equilibrium that the
    /// exact one is missing, or has next to no value along some state.
    pub(crate) fn secant_linearization(&self) -> Result<Option<Linearization>, Cancelled> {
        let Some(mut at) = equilibrium::find(self)?.into_iter().next() else { return Ok(None) };
        let secant = equilibrium::stiffen(self, &mut at).then(|| regulate(self, &at).ok());
        Ok(secant.flatten().filter(|secant| {
            let flatter = |exact: &Linearization, k: usize| {
                exact.curvature[(k, k)].abs() < 0.02 * secant.curvature[(k, k)]
            };
            self.linearization().ok().is_none_or(|at| (0..self.states()).any(|k| flatter(at, k)))
        }))
    }
}

pub(crate) fn find(problem: &Problem) -> Result<Result<Linearization, Failure>, Cancelled> {
    let mut failure = None;
    for root in equilibrium::find(problem)? {
        let cause = match regulate(problem, &root) {
            Ok(linearization) => return Ok(Ok(linearization)),
            Err(riccati::Error::Cancelled(cancelled)) => return Err(cancelled),
            Err(cause) => cause,
        };
        let (state, cost_rate) = (root.point[..problem.states()].into(), root.cost_rate);
        failure.get_or_insert(Failure::NoRegulator { state, cost_rate, cause: cause.to_string() });
        // Where some motion is cheaper than rest, the paths go to another equilibrium.
        if !matches!(cause, riccati::Error::NoRealSolution { .. }) {
            break;
        }
    }
    Ok(Err(failure.unwrap_or(Failure::NoEquilibrium)))
}
