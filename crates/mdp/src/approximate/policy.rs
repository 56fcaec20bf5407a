//! The policy that fitted iteration returns.

use core_linalg::check::{self, InputError};
use core_linalg::kernel::Expansion;

use core_linalg::save::Format;
use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::approximator::Region;
use super::{Actions, Policy, flatten};
use crate::Error;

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
