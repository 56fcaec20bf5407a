//! Sets aside the states that are sure of the best possible end.
//!
//! Where only termination is rewarded, as in the chance of reaching a goal, no total exceeds the best
//! reward for each unit of the chance to terminate. The graph alone shows which states can earn that,
//! however long they take, and only the others are left to solve.

use crate::exact::{Solution, Solver};
use crate::model::NO_PAIR;
use crate::sparse::Graph;
use crate::{Builder, Error, Model, Objective, report_now_and_then};

/// The states whose value is `best`, and a policy that earns it there.
pub(super) struct Sure {
    best: f64,
    /// How far rounding may have put their value from `best`.
    doubt: f64,
    /// It has no pair in the other states.
    policy: Vec<u32>,
}

impl Sure {
    /// Gives `None` if there are no such states, or if rounding would use up the `tolerance`.
    pub fn find(model: &Model, tolerance: f64) -> Result<Option<Self>, Error> {
        let (pairs, mut reader, error) = (model.pairs(), model.reader(), model.index.payoff_error);
        let rounding = (model.index.longest_row + 4) as f64 * f64::EPSILON + error.relative;
        if error.absolute > 0.0 || !pairs.rewards.contains(&0.0) || model.index.entries > 1 << 30 {
            return Ok(None);
        }
        // A pair that cannot terminate has the rate of any other if it is free, which NaN stands for.
        let (mut rates, mut best) = (Vec::with_capacity(pairs.len()), f64::NEG_INFINITY);
        for state in 0..model.states() {
            report_now_and_then("searching the states", state, model.states())?;
            for pair in pairs.of(state) {
                let (row, reward) = (reader.row(state, pair), pairs.rewards[pair]);
                let ending =
                    |(next, p): (usize, f64)| if pairs.is_terminal(next) { p } else { 0.0 };
                rates.push(reward * row.mass() / row.entries().map(ending).sum::<f64>());
                best = best.max(rates[pair]);
            }
            if best == f64::INFINITY {
                return Ok(None);
            }
        }
        if !best.is_finite() || (best != 0.0 && 1000.0 * rounding > tolerance) {
            return Ok(None);
        }
        let is_best = |rate: &f64| rate.is_nan() || *rate >= best - 4.0 * rounding * best.abs();
        let policy = sure_to_end(model, rates.iter().map(is_best).collect())?;
        let is_any = policy.iter().any(|&pair| pair != NO_PAIR);
        Ok(is_any.then_some(Self { best: best + 0.0, doubt: 8.0 * rounding * best.abs(), policy }))
    }

    /// Solves the rest, in a model where one state stands for all these, and one for the end.
    pub fn complete(
        mut self,
        solver: &Solver,
        model: &Model,
        start: Option<Vec<f64>>,
    ) -> Result<Solution, Error> {
        let (pairs, mut reader) = (model.pairs(), model.reader());
        let is_open = |&state: &usize| self.policy[state] == NO_PAIR && !pairs.is_terminal(state);
        let open: Vec<usize> = (0..model.states()).filter(is_open).collect();
        let (sure, end) = (open.len(), open.len() + 1);
        let mut places: Vec<usize> =
            self.policy.iter().map(|&pair| if pair == NO_PAIR { end } else { sure }).collect();
        open.iter().enumerate().for_each(|(place, &state)| places[state] = place);
        let mut rest = Builder::new(end + 1, Objective::Maximize);
        for (place, &state) in open.iter().enumerate() {
            report_now_and_then("searching the states", place, open.len())?;
            for (action, pair) in pairs.of(state).enumerate() {
                let outcomes = reader.row(state, pair).entries().map(|(next, p)| (places[next], p));
                rest.pair(place, action, pairs.rewards[pair], outcomes);
            }
        }
        rest.pair(sure, 0, self.best, [(end, 1.0)]).terminal(end);
        let rest = rest.build()?.with_payoff_error(model.index.payoff_error);

        let start = start
            .map(|start| open.iter().map(|&state| start[state]).chain([self.best, 0.0]).collect());
        let mut whole = |part: Solution| {
            for (&state, action) in open.iter().zip(part.policy) {
                self.policy[state] = (pairs.of(state).start + action) as u32;
            }
            let value = |&place: &usize| if place == sure { self.best } else { part.values[place] };
            let values = pairs.objective.orient_all(places.iter().map(value).collect());
            let error_bound = part.error_bound + self.doubt;
            Solution {
                values,
                policy: pairs.labels(&self.policy),
                error_bound,
                sweeps: part.sweeps,
            }
        };
        if open.is_empty() {
            return Ok(whole(Solution {
                values: vec![0.0; 2],
                policy: vec![],
                error_bound: 0.0,
                sweeps: 0,
            }));
        }
        match super::by_numbers(
            &Solver { tolerance: 0.99 * solver.tolerance, ..*solver },
            &rest,
            start,
        ) {
            Ok(part) => Ok(whole(part)),
            Err(Error::NotConverged { last, cause }) => {
                Err(Error::NotConverged { last: Box::new(whole(*last)), cause })
            }
            Err(Error::CannotTerminate { state }) => {
                Err(Error::CannotTerminate { state: open[state] })
            }
            Err(Error::BalancedCycle { state }) => Err(Error::BalancedCycle { state: open[state] }),
            Err(error) => Err(error),
        }
    }
}

/// A policy of `usable` pairs that is sure to terminate, in the states where there is one.
fn sure_to_end(model: &Model, mut usable: Vec<bool>) -> Result<Vec<u32>, Error> {
    let (pairs, mut reader, states) = (model.pairs(), model.reader(), model.states());
    let mut owners = Vec::with_capacity(pairs.len());
    (0..states).for_each(|state| owners.resize(pairs.of(state).end, state as u32));
    let mut leads = Graph { offsets: vec![0], targets: vec![] };
    for (pair, &owner) in owners.iter().enumerate() {
        report_now_and_then("searching the states", pair, pairs.len())?;
        if usable[pair] {
            leads
                .targets
                .extend(reader.row(owner as usize, pair).support().map(|next| next as u32));
        }
        leads.offsets.push(leads.targets.len() as u32);
    }
    let (entering, mut is_lost) = (leads.reversed_onto(states), vec![false; states]);
    loop {
        let (mut policy, mut reached) =
            (vec![NO_PAIR; states], super::terminal(model).collect::<Vec<_>>());
        let mut done = 0;
        while let Some(&state) = reached.get(done) {
            report_now_and_then("searching the states", done, states)?;
            for &pair in entering.targets(state) {
                let owner = owners[pair as usize] as usize;
                if usable[pair as usize] && policy[owner] == NO_PAIR {
                    policy[owner] = pair;
                    reached.push(owner);
                }
            }
            done += 1;
        }
        // A pair that risks a lost state goes, and a state with no pair left is lost in turn.
        let is_missed = |&state: &usize| {
            policy[state] == NO_PAIR && !pairs.is_terminal(state) && !is_lost[state]
        };
        let mut lost: Vec<usize> = (0..states).filter(is_missed).collect();
        if lost.is_empty() {
            return Ok(policy);
        }
        while let Some(state) = lost.pop() {
            if std::mem::replace(&mut is_lost[state], true) {
                continue;
            }
            for &pair in entering.targets(state) {
                let owner = owners[pair as usize] as usize;
                if std::mem::take(&mut usable[pair as usize])
                    && !usable[pairs.of(owner)].contains(&true)
                {
                    lost.push(owner);
                }
            }
        }
    }
}
