//! The allowed state-action pairs, sorted by state and action.

use std::ops::Range;

use core_linalg::{check, parallel};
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
    /// `pair` gives the state and the action of each row.
    pub fn new(
        states: usize,
        pair: impl Fn(usize) -> (usize, usize) + Sync,
        objective: Objective,
        payoffs: &[f64],
        terminal: &[usize],
    ) -> Result<Self, Error> {
        let in_range = terminal.iter().all(|&state| state < states);
        match in_range.then(|| Self::as_given(states, &pair, objective, payoffs)).flatten() {
            Some(pairs) if terminal.is_empty() => Ok(pairs),
            Some(pairs) => Ok(pairs.ending_in(terminal)),
            None => Self::sorted(states, &pair, objective, payoffs, terminal),
        }
    }

    /// Takes the pairs of `terminal` states out of pairs that are as they were given.
    fn ending_in(mut self, terminal: &[usize]) -> Self {
        let (mut is_terminal, mut kept) = (vec![false; self.states()], 0);
        terminal.iter().for_each(|&state| is_terminal[state] = true);
        self.origin.reserve(self.given);
        let mut start = 0;
        for run in is_terminal.chunk_by(|a, b| a == b) {
            let states = start..start + run.len();
            let rows = self.of_all(states.clone());
            start = states.end;
            if run[0] {
                for state in states {
                    for row in self.of(state) {
                        self.idle.push(Idle { state, action: self.action(state, row), row });
                    }
                    self.first[state] = kept as u32;
                }
                continue;
            }
            self.first[states].iter_mut().for_each(|first| *first -= (rows.start - kept) as u32);
            self.rewards.copy_within(rows.clone(), kept);
            if !self.labels.is_empty() {
                self.labels.copy_within(rows.clone(), kept);
            }
            self.origin.extend(rows.start as u32..rows.end as u32);
            kept += rows.len();
        }
        self.rewards.truncate(kept);
        self.labels.truncate(kept);
        (self.first[start], self.has_terminal) = (kept as u32, true);
        self
    }

    /// The same pairs with a new payoff for each of the caller's rows, less those that it forbids.
    pub(super) fn repaid(&self, objective: Objective, payoffs: &[f64]) -> Result<Self, Error> {
        let mut pairs = Self {
            objective,
            first: vec![0],
            rewards: Vec::with_capacity(self.len()),
            labels: vec![],
            origin: Vec::with_capacity(self.len()),
            given: self.given,
            idle: self.idle.clone(),
            has_terminal: self.has_terminal,
        };
        let mut rows = vec![];
        for state in 0..self.states() {
            let row = |pair| (self.action(state, pair), self.origin(pair));
            rows.clear();
            rows.extend(self.of(state).map(row).map(|(a, row)| (a, payoffs[row], row as u32)));
            pairs.push_state(&mut rows, self.is_terminal(state))?;
        }
        // The rows of forbidden actions were never checked, and their labels were not kept.
        let known = self.by_row(vec![0.0; self.len()]);
        let forbidding = objective.orient(f64::NEG_INFINITY);
        if let Some(row) =
            (0..self.given).find(|&row| known[row] != 0.0 && payoffs[row] != forbidding)
        {
            let name = format!("{}[{row}]", objective.name());
            let requirement =
                format!("{forbidding}, since the model was made with that pair forbidden");
            check::range(&name, payoffs[row], false, &requirement)?;
        }
        if pairs.len() == self.given && self.origin.is_empty() {
            pairs.origin = vec![];
        }
        Ok(pairs)
    }

    /// For a model that lists no pairs: these tell only which states are terminal.
    pub(super) fn unlisted(
        states: usize,
        actions: usize,
        objective: Objective,
        terminal: &[usize],
    ) -> Self {
        let mut is_live = vec![true; states];
        terminal.iter().for_each(|&state| is_live[state] = false);
        let (rewards, labels, origin, idle) = Default::default();
        let (first, given) =
            (super::offsets(is_live.into_iter().map(usize::from)), states * actions);
        Self {
            objective,
            first,
            rewards,
            labels,
            origin,
            given,
            idle,
            has_terminal: !terminal.is_empty(),
        }
    }

    /// The usual case, in one pass: every row is allowed, and they are in order.
    fn as_given(
        states: usize,
        pair: &(impl Fn(usize) -> (usize, usize) + Sync),
        objective: Objective,
        payoffs: &[f64],
    ) -> Option<Self> {
        const BLOCK: usize = 1 << 14;
        let given = payoffs.len();
        let mut rewards = vec![0.0; given];
        let blocks = rewards.chunks_mut(BLOCK).zip(payoffs.chunks(BLOCK)).enumerate();
        let scan = |(block, (rewards, payoffs)): (usize, (&mut [f64], &[f64]))| {
            let (mut tidy, mut counted, mut first) = (true, true, vec![]);
            for (reward, &payoff) in rewards.iter_mut().zip(payoffs) {
                *reward = objective.orient(payoff);
                tidy &= payoff.is_finite();
            }
            let start = block * BLOCK;
            let mut previous = start.checked_sub(1).map_or((usize::MAX, usize::MAX), pair);
            for row in start..start + payoffs.len() {
                let (state, action) = pair(row);
                if state == previous.0 {
                    tidy &= action > previous.1;
                    counted &= action == previous.1.wrapping_add(1);
                } else {
                    tidy &= state == previous.0.wrapping_add(1);
                    counted &= action == 0;
                    first.push(row as u32);
                }
                previous = (state, action);
            }
            if tidy { Ok((first, counted)) } else { Err(()) }
        };
        let scans = parallel::try_map(blocks, 2.0 * given as f64, scan).ok()?;
        let mut first = scans.iter().map(|scan| &scan.0[..]).collect::<Vec<_>>().concat();
        first.push(given as u32);
        let counted = scans.iter().all(|scan| scan.1);
        (first.len() == states + 1).then(|| Self {
            objective,
            first,
            rewards,
            labels: if counted { vec![] } else { (0..given).map(|row| pair(row).1).collect() },
            origin: vec![],
            given,
            idle: vec![],
            has_terminal: false,
        })
    }

    /// Any order, by a counting sort, without the rows that are forbidden or terminal.
    fn sorted(
        states: usize,
        pair: &impl Fn(usize) -> (usize, usize),
        objective: Objective,
        payoffs: &[f64],
        terminal: &[usize],
    ) -> Result<Self, Error> {
        let given = payoffs.len();
        let stray = |name: String, state: usize| {
            let requirement = format!("a state from 0 to {}", states - 1);
            check::range(&name, state as isize as f64, false, &requirement)
        };
        // With more states than this, one of them has no action, and is found below.
        let listed = states.min(given + terminal.len() + 1);
        let (mut ends, mut is_terminal) = (vec![0u32; listed + 1], vec![false; listed + 1]);
        for (place, &state) in terminal.iter().enumerate() {
            if state >= states {
                stray(format!("terminal[{place}]"), state)?;
            }
            is_terminal[state.min(listed)] = true;
        }
        for row in 0..given {
            let state = pair(row).0;
            if state >= states {
                stray(format!("states[{row}]"), state)?;
            }
            ends[state.min(listed)] += 1;
        }
        let mut total = 0;
        ends.iter_mut().for_each(|end| (*end, total) = (total, total + *end));
        let mut by_state = vec![0; given];
        for row in 0..given {
            crate::report_now_and_then("sorting the pairs", row, given)?;
            let end = &mut ends[pair(row).0.min(listed)];
            by_state[*end as usize] = row as u32;
            *end += 1;
        }

        let mut pairs = Self {
            objective,
            first: vec![0],
            rewards: Vec::with_capacity(given),
            labels: vec![],
            origin: Vec::with_capacity(given),
            given,
            idle: vec![],
            has_terminal: !terminal.is_empty(),
        };
        let (mut start, mut rows) = (0, vec![]);
        for state in 0..listed {
            crate::report_now_and_then("sorting the pairs", state, listed)?;
            let own = &by_state
                [std::mem::replace(&mut start, ends[state] as usize)..ends[state] as usize];
            rows.clear();
            rows.extend(own.iter().map(|&row| (pair(row as usize).1, payoffs[row as usize], row)));
            pairs.push_state(&mut rows, is_terminal[state])?;
        }
        Ok(pairs)
    }

    /// Adds the next state, given the action, the payoff and the number of each of its rows.
    fn push_state(&mut self, rows: &mut [(usize, f64, u32)], terminal: bool) -> Result<(), Error> {
        let state = self.states();
        rows.sort_unstable_by_key(|row| row.0);
        if let Some(twice) = rows.windows(2).find(|two| two[0].0 == two[1].0) {
            return Err(Error::Pair { state, action: twice[0].0, fault: PairFault::Repeated });
        }
        for &(action, payoff, row) in &*rows {
            let reward = self.objective.orient(payoff);
            if terminal {
                self.idle.push(Idle { state, action, row: row as usize });
            } else if reward.is_finite() {
                self.push_label(action);
                self.rewards.push(reward);
                self.origin.push(row);
            } else if reward != f64::NEG_INFINITY {
                return Err(Error::Pair { state, action, fault: self.objective.fault(payoff) });
            }
        }
        self.first.push(self.rewards.len() as u32);
        if self.is_terminal(state) == terminal { Ok(()) } else { Err(Error::NoAction { state }) }
    }

    /// Notes the next pair's action. Labels are stored only from the first that does not count up.
    #[inline(always)]
    fn push_label(&mut self, action: usize) {
        let place = self.len() - self.first[self.states()] as usize;
        if self.labels.is_empty() {
            if action == place {
                return;
            }
            self.labels = (0..self.states())
                .flat_map(|state| 0..self.of(state).len())
                .chain(0..place)
                .collect();
        }
        self.labels.push(action);
    }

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
