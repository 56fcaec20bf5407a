//! The best long-run payoff per step, where it differs between states.
//!
//! Every policy ends up in an end component: a set of states that can reach each other, and need
//! never leave. Each has one best gain. Choosing the component to stay in is then a total until
//! termination.

use crate::exact::end_components;
use crate::{Builder, Error, Model, Objective, Solution, Solver};

impl Solver {
    /// Each state's best long-run payoff per step, as its value, and a policy that earns them all.
    ///
    /// Unlike [`Solver::solve_average`] it takes any model. A terminal state's gain is zero.
    pub fn solve_gains(&self, model: &Model) -> Result<Solution, Error> {
        self.check(1.0)?;
        let (model, solver) =
            (&*model.listed()?, Solver { tolerance: 0.5 * self.tolerance, ..*self });
        let (pairs, states, mut reader) = (model.pairs(), model.states(), model.reader());
        let (sets, mut members) = (end_components(model)?, (0..states).collect::<Vec<usize>>());
        members.sort_by_key(|&state| sets[state]);
        let sets_of_members = || members.chunk_by(|&a, &b| sets[a] == sets[b]);

        // In `choice`, an action is a pair of the model; or, for the first state of a set, staying there.
        let (mut choice, stay) = (Builder::new(states + 1, Objective::Maximize), pairs.len());
        let (mut within, mut error_bound, mut sweeps) = (pairs.first_policy(), 0.0f64, 0);
        for (done, set) in sets_of_members().enumerate() {
            crate::report_now_and_then("solving the end components", done, states)?;
            let (mut inner, mut best) =
                (Builder::new(set.len(), Objective::Maximize), None::<usize>);
            for (place, &state) in set.iter().enumerate() {
                for pair in pairs.of(state) {
                    let row = reader.row(state, pair);
                    choice.pair(state, pair, 0.0, row.entries());
                    if row.support().any(|next| sets[next] != sets[state]) {
                        continue;
                    }
                    let steps = row.entries().filter(|entry| entry.1 > 0.0);
                    let steps =
                        steps.map(|(next, p)| (set.partition_point(|&other| other < next), p));
                    inner.pair(place, pair, pairs.rewards[pair], steps);
                    best = best
                        .filter(|&best| pairs.rewards[best] >= pairs.rewards[pair])
                        .or(Some(pair));
                }
            }
            let gain = match (set, best) {
                (&[state], None) if pairs.is_terminal(state) => 0.0,
                (_, None) => continue,
                (&[state], Some(pair)) => {
                    within[state] = pair as u32;
                    pairs.rewards[pair]
                }
                _ => {
                    let found = solver.solve_average(&inner.build()?).map_err(without_last)?;
                    set.iter()
                        .zip(found.policy)
                        .for_each(|(&state, pair)| within[state] = pair as u32);
                    (error_bound, sweeps) =
                        (error_bound.max(found.error_bound), sweeps.max(found.sweeps));
                    found.gain
                }
            };
            choice.pair(set[0], stay, gain, [(states, 1.0)]);
        }
        choice.terminal(states);
        let mut found = solver.solve(&choice.build()?, 1.0).map_err(without_last)?;

        for set in sets_of_members().filter(|set| found.policy[set[0]] != stay) {
            set.iter().for_each(|&state| within[state] = found.policy[state] as u32);
        }
        found.values.pop();
        let payoffs = model.index.payoff_error;
        let payoff_error = payoffs.absolute
            + payoffs.relative * crate::span::Span::of(&pairs.rewards).size().max(0.0);
        Ok(Solution {
            values: pairs.objective.orient_all(found.values),
            policy: pairs.labels(&within),
            error_bound: found.error_bound + error_bound + payoff_error,
            sweeps: sweeps + found.sweeps,
        })
    }
}

/// The last iterate of a part of the problem says nothing of the whole.
fn without_last(error: Error) -> Error {
    match error {
        Error::GainNotConverged { cause, .. } | Error::NotConverged { cause, .. } => {
            Error::GainsNotConverged { cause }
        }
        error => error,
    }
}
