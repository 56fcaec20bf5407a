//! A process given by a way to sample its next step, and the policies that control it.

use core_linalg::check;
use core_linalg::random::Stream;
use faer::MatRef;

use super::{flatten, rows};
use crate::{Error, Objective};

/// Where a simulator writes one step from each of a batch of states.
#[derive(Debug)]
#[non_exhaustive]
pub struct Steps<'s> {
    /// The next states, one after another.
    pub next: &'s mut [f64],
    /// The payoff of each step.
    pub payoffs: &'s mut [f64],
    /// Whether each step ends the process. All start false.
    pub terminated: &'s mut [bool],
}

/// Samples steps of a process whose states and actions are vectors. [`Dynamics`] is the usual one.
pub trait Simulator: Sync {
    /// The length of a state.
    fn state_size(&self) -> usize;

    /// The length of an action, which is zero for a chain without actions.
    fn action_size(&self) -> usize;

    /// Whether payoffs are rewards or costs.
    fn objective(&self) -> Objective;

    /// Takes one step from each state. States and actions lie one after another.
    ///
    /// All randomness must come from `stream`: actions are compared by replaying it.
    fn step(
        &self,
        states: &[f64],
        actions: &[f64],
        stream: &mut Stream,
        steps: Steps,
    ) -> Result<(), Error>;

    /// Roughly the nanoseconds of one step. Zero keeps every call on the caller's thread.
    fn cost(&self) -> f64 {
        50.0
    }

    /// The chain without actions that `policy` makes of this process.
    fn under<'s>(&'s self, policy: &'s dyn Policy) -> Controlled<'s>
    where
        Self: Sized,
    {
        Controlled { simulator: self, policy }
    }
}

/// A simulator written for one state at a time.
#[derive(Clone, Debug)]
pub struct Dynamics<F, T = fn(&[f64]) -> bool> {
    state_size: usize,
    action_size: usize,
    objective: Objective,
    step: F,
    is_terminal: T,
}

impl<F: Fn(&[f64], &[f64], &mut Stream, &mut [f64]) -> f64> Dynamics<F> {
    /// `step(state, action, stream, next)` writes the next state and returns the payoff.
    pub fn new(state_size: usize, action_size: usize, objective: Objective, step: F) -> Self {
        Self { state_size, action_size, objective, step, is_terminal: |_| false }
    }

    /// Ends the process on entering a state that `is_terminal` accepts.
    pub fn until<T: Fn(&[f64]) -> bool>(self, is_terminal: T) -> Dynamics<F, T> {
        let Self { state_size, action_size, objective, step, .. } = self;
        Dynamics { state_size, action_size, objective, step, is_terminal }
    }
}

impl<F, T> Simulator for Dynamics<F, T>
where
    F: Fn(&[f64], &[f64], &mut Stream, &mut [f64]) -> f64 + Sync,
    T: Fn(&[f64]) -> bool + Sync,
{
    fn state_size(&self) -> usize {
        self.state_size
    }

    fn action_size(&self) -> usize {
        self.action_size
    }

    fn objective(&self) -> Objective {
        self.objective
    }

    fn step(
        &self,
        states: &[f64],
        actions: &[f64],
        stream: &mut Stream,
        steps: Steps,
    ) -> Result<(), Error> {
        let (n, m) = (self.state_size, self.action_size);
        for (i, payoff) in steps.payoffs.iter_mut().enumerate() {
            let next = &mut steps.next[i * n..][..n];
            *payoff = (self.step)(&states[i * n..][..n], &actions[i * m..][..m], stream, next);
            steps.terminated[i] = (self.is_terminal)(next);
        }
        Ok(())
    }
}

/// Chooses actions. A closure `|state, action|` that writes one state's action is a policy.
pub trait Policy: Sync {
    /// Writes the action for each row of `states`, one after another.
    fn choose(&self, states: MatRef<f64>, actions: &mut [f64]) -> Result<(), Error>;

    /// Whether it may be called on other threads than the caller's.
    fn allows_threads(&self) -> bool {
        true
    }
}

impl<F: Fn(&[f64], &mut [f64]) + Sync> Policy for F {
    fn choose(&self, states: MatRef<f64>, actions: &mut [f64]) -> Result<(), Error> {
        let (n, m) = (states.ncols().max(1), (actions.len() / states.nrows().max(1)).max(1));
        flatten(states)
            .chunks(n)
            .zip(actions.chunks_mut(m))
            .for_each(|(state, action)| self(state, action));
        Ok(())
    }
}

/// A simulator under a policy: a chain without actions.
#[derive(Clone, Copy)]
pub struct Controlled<'s> {
    /// The process.
    pub simulator: &'s dyn Simulator,
    /// What chooses its actions.
    pub policy: &'s dyn Policy,
}

impl Simulator for Controlled<'_> {
    fn state_size(&self) -> usize {
        self.simulator.state_size()
    }

    fn action_size(&self) -> usize {
        0
    }

    fn objective(&self) -> Objective {
        self.simulator.objective()
    }

    fn step(
        &self,
        states: &[f64],
        _: &[f64],
        stream: &mut Stream,
        steps: Steps,
    ) -> Result<(), Error> {
        let (count, size) = (steps.payoffs.len(), self.simulator.action_size());
        check::memory("a batch of actions", 8.0 * count as f64 * size as f64)?;
        let mut actions = vec![0.0; count * size];
        self.policy.choose(rows(states, self.state_size()), &mut actions)?;
        check::finite_slice("the policy's batch of actions", &actions)?;
        self.simulator.step(states, &actions, stream, steps)
    }

    fn cost(&self) -> f64 {
        if self.policy.allows_threads() { 2.0 * self.simulator.cost() } else { 0.0 }
    }
}
