//! Feedback laws on vector states.

use core_linalg::check::{self, InputError};
use core_linalg::kernel::Expansion;
use core_linalg::random::Stream;
use core_linalg::save::Format;
use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::approximator::Region;
use super::{Actions, Simulator, Steps, flatten, rows};
use crate::{Error, Objective};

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

/// The policy that fitted iteration found. It needs no simulator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FittedPolicy {
    pub(super) actions: Actions,
    /// A score for each of finitely many actions, or a continuous action itself.
    pub(super) fit: Expansion,
    pub(super) region: Region,
}

impl FittedPolicy {
    const FORMAT: Format = Format { kind: "mdp-policy", version: 1 };

    /// The action for each row of `states`.
    pub fn actions(&self, states: MatRef<f64>) -> Result<Mat<f64>, Error> {
        check::matrix("states", states, states.nrows(), self.fit.inputs())?;
        let fit = self.fit.predict(self.region.clamp(states).as_ref())?;
        Ok(match &self.actions {
            Actions::Continuous { low, high } => {
                Mat::from_fn(fit.nrows(), fit.ncols(), |i, j| fit[(i, j)].max(low[j]).min(high[j]))
            }
            Actions::Finite(choices) => {
                let best = |i| {
                    (0..fit.ncols())
                        .fold(0, |best, j| if fit[(i, j)] > fit[(i, best)] { j } else { best })
                };
                let best: Vec<usize> = (0..fit.nrows()).map(best).collect();
                Mat::from_fn(fit.nrows(), choices.ncols(), |i, j| choices[(best[i], j)])
            }
        })
    }

    core_linalg::saved!(Self::FORMAT, Error, Self::check);

    fn check(&self) -> Result<(), InputError> {
        self.actions.check(self.actions.size())?;
        check::length("the policy's outputs", self.fit.outputs(), self.actions.outputs())?;
        self.region.check(self.fit.inputs())
    }
}

impl Policy for FittedPolicy {
    fn choose(&self, states: MatRef<f64>, actions: &mut [f64]) -> Result<(), Error> {
        let chosen = flatten(self.actions(states)?.as_ref());
        check::length("the policy's batch of actions", chosen.len(), actions.len())?;
        actions.copy_from_slice(&chosen);
        Ok(())
    }
}
