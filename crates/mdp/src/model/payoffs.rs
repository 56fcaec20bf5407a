//! Rewards and costs.

use std::borrow::Cow;

use core_linalg::check::{self, InputError};
use core_linalg::parallel;
use serde::{Deserialize, Serialize};

use super::Transitions;
use crate::PairFault;
use crate::span::two_sum;

/// Whether payoffs are rewards or costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Objective {
    /// Payoffs are rewards.
    Maximize,
    /// Payoffs are costs.
    Minimize,
}

impl Objective {
    /// Turns a payoff into a reward, or back. Inside the crate everything is maximised.
    #[inline(always)]
    pub(crate) fn orient(self, value: f64) -> f64 {
        match self {
            Self::Maximize => value,
            Self::Minimize => 0.0 - value,
        }
    }

    pub(crate) fn orient_in_place(self, values: &mut [f64]) {
        if self == Self::Minimize {
            values.iter_mut().for_each(|value| *value = 0.0 - *value);
        }
    }

    pub(crate) fn orient_all(self, mut values: Vec<f64>) -> Vec<f64> {
        self.orient_in_place(&mut values);
        values
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Maximize => "rewards",
            Self::Minimize => "costs",
        }
    }

    pub(super) fn fault(self, payoff: f64) -> PairFault {
        match self {
            Self::Maximize => PairFault::Reward(payoff),
            Self::Minimize => PairFault::Cost(payoff),
        }
    }
}

/// The payoff of each row of the transitions. A reward of −∞ or a cost of +∞ forbids the action.
#[derive(Clone, Copy, Debug)]
pub struct Payoffs<'p> {
    pub(super) objective: Objective,
    values: Option<&'p [f64]>,
    per_transition: bool,
}

/// How far the stored payoffs may be from the exact expectations that they stand for.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PayoffError {
    pub relative: f64,
    pub absolute: f64,
}

impl<'p> Payoffs<'p> {
    /// Payoffs to maximise or to minimise.
    pub fn new(objective: Objective, values: &'p [f64]) -> Self {
        Self { objective, values: Some(values), per_transition: false }
    }

    /// A reward of zero everywhere, for a model whose only questions are about chances.
    pub fn none() -> Self {
        Self { objective: Objective::Maximize, values: None, per_transition: false }
    }

    /// Payoffs to maximise.
    pub fn rewards(values: &'p [f64]) -> Self {
        Self::new(Objective::Maximize, values)
    }

    /// Payoffs to minimise.
    pub fn costs(values: &'p [f64]) -> Self {
        Self::new(Objective::Minimize, values)
    }

    /// Reads the values as one for each stored probability, in the same order.
    pub fn per_transition(self) -> Self {
        Self { per_transition: true, ..self }
    }

    /// The payoffs, which must be one for each of so many rows.
    pub(super) fn listed(self, rows: usize) -> Result<Cow<'p, [f64]>, InputError> {
        let Some(values) = self.values else { return Ok(vec![0.0; rows].into()) };
        let (name, count) = (format!("the number of {}", self.objective.name()), values.len());
        check::range(&name, count as f64, !self.per_transition, "one for each pair")?;
        check::length(self.objective.name(), count, rows)?;
        Ok(values.into())
    }

    /// The expected payoff of each row.
    pub(super) fn per_row(
        self,
        transitions: &Transitions,
    ) -> Result<(Cow<'p, [f64]>, PayoffError), InputError> {
        let (name, entries) = (self.objective.name(), transitions.probabilities.len());
        let Some(values) = self.values.filter(|_| self.per_transition) else {
            return Ok((self.listed(transitions.rows())?, PayoffError::default()));
        };
        check::length(name, values.len(), entries)?;
        let pieces = parallel::map(transitions.blocks(), entries as f64, |rows| {
            let mut error = PayoffError::default();
            let means = rows.map(|row| {
                let extent = transitions.extent(row..row + 1);
                mean(&transitions.probabilities[extent.clone()], &values[extent], &mut error)
            });
            (means.collect::<Vec<f64>>(), error)
        });
        let error = PayoffError {
            relative: pieces.iter().fold(0.0, |most, piece| piece.1.relative.max(most)),
            absolute: pieces.iter().fold(0.0, |most, piece| piece.1.absolute.max(most)),
        };
        Ok((pieces.into_iter().flat_map(|piece| piece.0).collect(), error))
    }
}

/// The expected payoff. Bad probabilities are passed over here, and reported with their row.
fn mean(probabilities: &[f64], payoffs: &[f64], error: &mut PayoffError) -> f64 {
    let (mut total, mut size, mut mass, mut terms) = (0.0, 0.0, 0.0, 2.0);
    for (&p, &payoff) in probabilities.iter().zip(payoffs) {
        if (p > 0.0 && p.is_finite()) || payoff.is_nan() {
            total += p * payoff;
            size += p * payoff.abs();
            mass += p;
            terms += 1.0;
        }
    }
    if size.is_finite() {
        // Only the error from cancellation is recorded as absolute, so that one huge penalty does
        // not loosen the bounds of other states.
        error.relative = error.relative.max(terms * f64::EPSILON);
        let mut lost = size - f64::abs(total);
        if lost > 0.0 && terms < 20.0 {
            (total, lost) = compensated(probabilities, payoffs);
        }
        error.absolute = error.absolute.max(terms * f64::EPSILON * lost);
    }
    if mass == 0.0 { total } else { total / mass }
}

/// The sum of products in twice the precision, and the size of the terms that are still rounded, or
/// zero if that is negligible. Without a discount, even a tiny absolute error in every payoff
/// accumulates without limit.
fn compensated(probabilities: &[f64], payoffs: &[f64]) -> (f64, f64) {
    let (mut total, mut rest, mut size) = (0.0, 0.0, 0.0);
    for (&p, &payoff) in
        probabilities.iter().zip(payoffs).filter(|(p, _)| **p > 0.0 && p.is_finite())
    {
        let term = p * payoff;
        let (sum, lost) = two_sum(total, term);
        total = sum;
        for error in [p.mul_add(payoff, -term), lost] {
            (rest, size) = (rest + error, size + f64::abs(error));
        }
    }
    (total + rest, if 20.0 * size <= f64::abs(total + rest) { 0.0 } else { size })
}
