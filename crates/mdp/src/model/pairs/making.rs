//! Sorts and checks the pairs that a caller gives.

use core_linalg::{check, parallel};

use super::{Idle, Pairs};
use crate::checks::{check_state, check_states};
use crate::model::{Objective, offsets};
use crate::{Error, PairFault};

impl Pairs {
    /// `pair` gives the state and the action of each row.
    pub fn new(
        states: usize,
        pair: impl Fn(usize) -> (usize, usize) + Sync,
        objective: Objective,
        payoffs: &[f64],
        terminal: &[usize],
    ) -> Result<Self, Error> {
        check_states("terminal", terminal, states)?;
        match Self::as_given(states, &pair, objective, payoffs) {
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
    pub(in crate::model) fn repaid(
        &self,
        objective: Objective,
        payoffs: &[f64],
    ) -> Result<Self, Error> {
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
    pub(in crate::model) fn unlisted(
        states: usize,
        actions: usize,
        objective: Objective,
        terminal: &[usize],
    ) -> Self {
        let mut is_live = vec![true; states];
        terminal.iter().for_each(|&state| is_live[state] = false);
        let (rewards, labels, origin, idle) = Default::default();
        let (first, given) = (offsets(is_live.into_iter().map(usize::from)), states * actions);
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
        // If there are more states than this, one of the first has no action. That error is found
        // below, without allocating for them all.
        let listed = states.min(given + terminal.len() + 1);
        let (mut ends, mut is_terminal) = (vec![0u32; listed + 1], vec![false; listed + 1]);
        terminal.iter().for_each(|&state| is_terminal[state.min(listed)] = true);
        for row in 0..given {
            let state = pair(row).0;
            check_state("states", row, state, states)?;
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
}
