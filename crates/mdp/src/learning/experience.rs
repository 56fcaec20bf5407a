//! Observed steps of a chain.

use core_linalg::check;
use faer::MatRef;

use super::environment::Episodes;
use super::{Environment, Numbered};
use crate::Error;
use crate::approximate::{flatten, rows};

/// Steps of a chain, in the order in which they were seen. A step continues an episode if it starts
/// where the one before ended. A finite chain's state is its number, as a vector of length one.
#[derive(Clone, Debug, PartialEq)]
pub struct Experience {
    size: usize,
    states: Vec<f64>,
    next: Vec<f64>,
    payoffs: Vec<f64>,
    terminated: Vec<bool>,
}

impl Experience {
    /// Step `i` goes from row `i` of `states` to row `i` of `next`.
    pub fn new(
        states: MatRef<f64>,
        payoffs: &[f64],
        next: MatRef<f64>,
        terminated: &[bool],
    ) -> Result<Self, Error> {
        let (count, size) = states.shape();
        check::not_empty("states", count.min(size))?;
        check::finite("states", states)?;
        check::matrix("next_states", next, count, size)?;
        check::length("payoffs", payoffs.len(), count)?;
        check::finite_slice("payoffs", payoffs)?;
        check::length("terminated", terminated.len(), count)?;
        let (payoffs, terminated) = (payoffs.into(), terminated.into());
        Ok(Self { size, states: flatten(states), next: flatten(next), payoffs, terminated })
    }

    /// Follows `policy`, an action for each state, for some steps.
    pub fn collect(
        environment: &mut dyn Environment,
        policy: &[usize],
        steps: usize,
        seed: u64,
    ) -> Result<Self, Error> {
        check::length("policy", policy.len(), environment.states())?;
        check::at_least("steps", steps, 1)?;
        check::memory("steps", 25.0 * steps as f64)?;
        let mut episodes = Episodes::new(environment, seed);
        let mut seen =
            Self { size: 1, states: vec![], next: vec![], payoffs: vec![], terminated: vec![] };
        for done in 0..steps {
            crate::report_now_and_then("collecting experience", done, steps)?;
            let state = episodes.state()?;
            let step = episodes.step(policy[state])?;
            seen.states.push(state as f64);
            seen.next.push(step.next as f64);
            seen.payoffs.push(step.payoff);
            seen.terminated.push(step.terminated);
        }
        Ok(seen)
    }

    /// Each step's first state.
    pub fn states(&self) -> MatRef<'_, f64> {
        rows(&self.states, self.size)
    }

    /// Each step's next state.
    pub fn next_states(&self) -> MatRef<'_, f64> {
        rows(&self.next, self.size)
    }

    /// Each step's payoff.
    pub fn payoffs(&self) -> &[f64] {
        &self.payoffs
    }

    /// Whether each step ended the process.
    pub fn terminated(&self) -> &[bool] {
        &self.terminated
    }

    /// The same steps, if each state is one number.
    pub(super) fn numbered(&self) -> Result<Numbered<'_, f64>, Error> {
        check::length("each state of a table", self.size, 1)?;
        let Self { states, next, payoffs, terminated, .. } = self;
        Ok(Numbered { states, payoffs, next_states: next, terminated })
    }

    /// Whether `step` goes on from the step before it.
    pub(super) fn continues(&self, step: usize) -> bool {
        let (start, end) = (step * self.size, (step + 1) * self.size);
        step > 0
            && !self.terminated[step - 1]
            && self.next[start - self.size..start] == self.states[start..end]
    }
}
