//! A problem's traced functions, and the one stage that maps and flows both become.

use core_linalg::dynamics::Scheme;
use core_linalg::trace::{self, Expr, Function, TraceError};

use super::{Clock, Problem};
use crate::Error;

/// The symbols on which a problem's functions are traced.
#[derive(Clone, Copy, Debug)]
pub struct Instant<'a> {
    /// The state.
    pub x: &'a [Expr],
    /// The control.
    pub u: &'a [Expr],
    /// The time, or in discrete time the number of the step.
    pub t: Expr,
    /// The parameters.
    pub p: &'a [Expr],
}

impl Instant<'_> {
    /// Records `body` as a function of `(x, u, t, p)`, for these numbers of `x`, `u` and `p`.
    pub fn trace<G: IntoIterator<Item = Expr>>(
        [states, controls, parameters]: [usize; 3],
        body: impl FnOnce(Instant) -> G,
    ) -> Result<Function, TraceError> {
        let sizes = [states, controls, 1, parameters];
        Function::trace(sizes, |[x, u, t, p]| body(Instant { x, u, t: t[0], p }))
    }

    /// Applies a function of `(x, u, t, p)` at time zero, and at these values of the parameters.
    pub(crate) fn call_at_start(
        function: &Function,
        x: &[Expr],
        u: &[Expr],
        p: &[f64],
    ) -> Vec<Expr> {
        let p: Vec<Expr> = p.iter().map(|&value| value.into()).collect();
        Instant { x, u, t: 0.0.into(), p: &p }.call(function)
    }

    /// Applies a function of `(x, u, t, p)` here.
    pub fn call(self, function: &Function) -> Vec<Expr> {
        function.call(&[self.x, self.u, &[self.t], self.p])
    }
}

/// The functions of a traced problem. Where it maximises a reward, the costs are its negative.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Traced {
    /// From `(x, u, t, p)` to the dynamics, the cost, and then the constraints.
    pub running: Function,
    /// From `(x, p)` to the final cost, and then the final constraints.
    pub terminal: Function,
    /// From `(x, u, t, p)` to the noise's matrix, by rows: a row for each state, and a column for
    /// each source. There is none without noise.
    pub diffusion: Option<Function>,
    /// From `(x, p)` to the cost of stopping, if that is a choice.
    pub stopping: Option<Function>,
}

impl Traced {
    pub(super) fn is_time_dependent(&self) -> bool {
        [&self.running].into_iter().chain(&self.diffusion).any(|each| each.degree(2) != Some(0))
    }
}

impl Problem {
    /// The traced functions, or an error that says that `method` cannot take a black box.
    pub fn require_traced(&self, method: &str) -> Result<&Traced, Error> {
        let refusal = || Error::Unsupported(format!("{method} cannot take a black-box model"));
        self.traced().ok_or_else(refusal)
    }

    /// One step with the control held, as a function from `(x, u, t, p, noise, step)` to the next
    /// state, the cost of the step, and the constraints at its start.
    ///
    /// `noise` holds a standard normal draw for each of the [sources](Self::sources). A flow takes
    /// `substeps` steps of `scheme` in the time `step`, and its cost is discounted to the step's
    /// start. Discrete time ignores all three.
    pub fn stage(&self, scheme: Scheme, substeps: usize) -> Result<Function, Error> {
        core_linalg::check::at_least("substeps", substeps, 1)?;
        let (traced, n) = (self.require_traced("a traced stage")?, self.states());
        let sizes = [n, self.controls(), 1, self.parameters(), self.sources(), 1];
        Ok(Function::trace(sizes, |[x, u, t, p, noise, step]| {
            let at = Instant { x, u, t: t[0], p };
            let (mut outputs, mut spread) = (at.call(&traced.running), Expr::from(1.0));
            if self.clock() != Clock::Discrete {
                let end = self.flow(&traced.running, at, scheme, substeps, step[0]);
                outputs[..=n].copy_from_slice(&end);
                spread = step[0].sqrt();
            }
            if let Some(diffusion) = &traced.diffusion {
                for (next, row) in outputs.iter_mut().zip(at.call(diffusion).chunks(noise.len())) {
                    *next += spread * trace::dot(row, noise);
                }
            }
            outputs
        })?)
    }

    /// The state and the discounted cost, a time `step` after `at`.
    fn flow(
        &self,
        running: &Function,
        at: Instant,
        scheme: Scheme,
        substeps: usize,
        step: Expr,
    ) -> Vec<Expr> {
        let (n, h) = (self.states(), step / substeps as f64);
        let rates = |elapsed: Expr, x: &[Expr]| {
            let mut rates = Instant { x, t: at.t + elapsed, ..at }.call(running);
            rates.truncate(n + 1);
            rates[n] *= (-self.discount_rate() * elapsed).exp();
            rates
        };
        (0..substeps).fold([at.x, &[0.0.into()]].concat(), |before, k| {
            let mut after = scheme.tableau().step(k as f64 * h, h, &before[..n], rates);
            after[n] += before[n];
            after
        })
    }
}
