//! The allowed state-action pairs, sorted by state and action.

mod making;

use std::ops::Range;

use core_linalg::check;
use serde::{Deserialize, Serialize};

use super::Objective;
use crate::{Error, PairFault};

/// In a policy, the pair of a terminal state.
pub(crate) const NO_PAIR: u32 = u32::MAX;

/// A row given for a terminal state. It is never read, and only its labels are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Idle {
    pub state: usize,
    pub action: usize,
    pub row: usize,
}

/// The pairs that a policy may choose. Terminal states are those that have none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pairs {
    pub objective: Objective,
    /// Each state's first pair, and the number of pairs.
    pub first: Vec<u32>,
    pub rewards: Vec<f64>,
    /// Each pair's action. It is empty if they count from zero within each state.
    labels: Vec<usize>,
    /// Each pair's row in the caller's arrays. It is empty if that is the pair's own number.
    pub origin: Vec<u32>,
    /// The number of rows in the caller's arrays.
    pub given: usize,
    pub idle: Vec<Idle>,
    pub has_terminal: bool,
}

impl Pairs {
    /// Whether loaded pairs fit together, as pairs that were made here do.
    pub(super) fn are_consistent(&self) -> bool {
        let is_for_each_pair = |length| length == 0 || length == self.len();
        self.first.first() == Some(&0)
            && self.first.is_sorted()
            && self.first[self.states()] as usize == self.len()
            && self.len() <= self.given
            && self.rewards.iter().all(|reward| reward.is_finite())
            && is_for_each_pair(self.labels.len())
            && is_for_each_pair(self.origin.len())
            && self.origin.iter().all(|&row| (row as usize) < self.given)
            && self.idle.iter().all(|idle| idle.row < self.given)
            && self.has_terminal == (0..self.states()).any(|state| self.is_terminal(state))
    }

    #[inline(always)]
    pub fn states(&self) -> usize {
        self.first.len() - 1
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.rewards.len()
    }

    /// A state's pairs.
    #[inline(always)]
    pub fn of(&self, state: usize) -> Range<usize> {
        self.first[state] as usize..self.first[state + 1] as usize
    }

    /// The pairs of a run of states.
    #[inline(always)]
    pub fn of_all(&self, states: Range<usize>) -> Range<usize> {
        self.first[states.start] as usize..self.first[states.end] as usize
    }

    /// How many states have about `count` pairs between them.
    pub fn states_with(&self, count: usize) -> usize {
        (count * self.states()).div_ceil(self.len().max(1))
    }

    #[inline(always)]
    pub fn is_terminal(&self, state: usize) -> bool {
        self.of(state).is_empty()
    }

    /// Each state's best reward, or zero if it is terminal.
    pub fn best_rewards(&self) -> Vec<f64> {
        let best = |state| self.rewards[self.of(state)].iter().copied().reduce(f64::max);
        (0..self.states()).map(|state| best(state).unwrap_or(0.0)).collect()
    }

    /// The reward of a policy's pair.
    #[inline(always)]
    pub fn reward(&self, pair: u32) -> f64 {
        self.rewards.get(pair as usize).copied().unwrap_or(0.0)
    }

    /// The caller's row for a pair.
    #[inline(always)]
    pub fn origin(&self, pair: usize) -> usize {
        self.origin.get(pair).map_or(pair, |&row| row as usize)
    }

    /// Moves a payoff for each pair to the caller's rows, and fills in the rows that are no pair.
    pub fn by_row(&self, payoffs: Vec<f64>) -> Vec<f64> {
        if self.origin.is_empty() && self.len() == self.given {
            return payoffs;
        }
        let mut rows = vec![self.objective.orient(f64::NEG_INFINITY); self.given];
        self.origin.iter().zip(payoffs).for_each(|(&row, payoff)| rows[row as usize] = payoff);
        self.idle.iter().for_each(|idle| rows[idle.row] = 0.0);
        rows
    }

    /// The caller's label for a pair of `state`.
    #[inline(always)]
    pub fn action(&self, state: usize, pair: usize) -> usize {
        self.labels.get(pair).copied().unwrap_or_else(|| pair - self.first[state] as usize)
    }

    /// The caller's label for a policy's pair. A terminal state takes its first, or else 0.
    pub fn label(&self, state: usize, pair: u32) -> usize {
        if pair != NO_PAIR {
            return self.action(state, pair as usize);
        }
        let idle = self.idle.get(self.idle.partition_point(|idle| idle.state < state));
        idle.filter(|idle| idle.state == state).map_or(0, |idle| idle.action)
    }

    pub fn labels(&self, policy: &[u32]) -> Vec<usize> {
        let mut labels = vec![0; policy.len()];
        self.write_labels(policy, &mut labels);
        labels
    }

    pub fn write_labels(&self, policy: &[u32], labels: &mut [usize]) {
        let slots = labels.iter_mut().zip(policy);
        if self.labels.is_empty() && !self.has_terminal {
            slots
                .zip(&self.first)
                .for_each(|((label, pair), first)| *label = (pair - first) as usize);
        } else {
            slots.enumerate().for_each(|(state, (label, &pair))| *label = self.label(state, pair));
        }
    }

    /// The pair that has these labels.
    pub fn find(&self, state: usize, action: usize) -> Result<u32, Error> {
        let pairs = self.of(state);
        let place = match self.labels.get(pairs.clone()) {
            _ if pairs.is_empty() => return Ok(NO_PAIR),
            Some(labels) => labels.binary_search(&action).ok(),
            None => (action < pairs.len()).then_some(action),
        };
        let pair = place.map(|place| (pairs.start + place) as u32);
        pair.ok_or(Error::Pair { state, action, fault: PairFault::Unknown })
    }

    /// The pairs that a policy of labels chooses.
    pub fn policy(&self, actions: &[usize]) -> Result<Vec<u32>, Error> {
        check::length("policy", actions.len(), self.states())?;
        actions.iter().enumerate().map(|(state, &action)| self.find(state, action)).collect()
    }

    /// The policy of each state's first action.
    pub fn first_policy(&self) -> Vec<u32> {
        self.first.windows(2).map(|at| if at[0] == at[1] { NO_PAIR } else { at[0] }).collect()
    }

    /// The error for a fault in `pair`.
    pub fn blame(&self, pair: usize, fault: PairFault) -> Error {
        let state = self.first.partition_point(|&first| first as usize <= pair) - 1;
        Error::Pair { state, action: self.action(state, pair), fault }
    }
}
