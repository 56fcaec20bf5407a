//! Q-learning: equation 2.18, with the expectation replaced by what happens.

use std::hint::select_unpredictable;

use core_linalg::check;
use core_linalg::random::Stream;

use super::environment::Episodes;
use super::{Environment, TailMean, check_unit, horizon, usual};
use crate::{Error, report_now_and_then};

/// The steps that are taken before any is learned from.
const OPENING: usize = 64;

/// The settings of Q-learning.
#[derive(Clone, Debug, PartialEq)]
pub struct QLearning {
    /// The steps to take. Default one million.
    pub steps: usize,
    /// The chance of a random action instead of the best one known. Default 0.5.
    pub exploration: f64,
    /// Default 0.
    pub seed: u64,
}

impl Default for QLearning {
    fn default() -> Self {
        Self { steps: 1_000_000, exploration: 0.5, seed: 0 }
    }
}

/// What Q-learning found. It carries no bound: `visits` shows how much each estimate rests on.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Learned {
    /// Each state's best Q-value among the actions that were tried, or zero if none was.
    pub values: Vec<f64>,
    /// The action that has it.
    pub policy: Vec<usize>,
    /// Each state and action, in the environment's order.
    pub pairs: Vec<(usize, usize)>,
    /// Each pair's Q-value.
    pub q_values: Vec<f64>,
    /// How often each pair was tried.
    pub visits: Vec<usize>,
}

impl QLearning {
    /// Learns by acting in `environment`.
    pub fn learn(
        &self,
        environment: &mut dyn Environment,
        discount: f64,
    ) -> Result<Learned, Error> {
        check_unit("discount", discount)?;
        check_unit("exploration", self.exploration)?;
        check::at_least("steps", self.steps, 1)?;
        let (states, objective, mut pairs) =
            (environment.states(), environment.objective(), vec![]);
        check::memory(
            "the environment",
            64.0 * states as f64 * environment.actions(0).len().max(1) as f64,
        )?;
        let mut first = vec![0];
        for state in 0..states {
            report_now_and_then("listing the actions", state, states)?;
            pairs.extend(environment.actions(state).into_iter().map(|action| (state, action)));
            first.push(pairs.len());
        }
        let of = |state: usize| first[state]..first[state + 1];
        let (mut q, mut visits) = (vec![0.0; pairs.len()], vec![0; pairs.len()]);
        let (mut episodes, mut stream) =
            (Episodes::new(environment, self.seed), Stream::new(self.seed, 1));
        let (mut mean, horizon) = (TailMean::new(self.steps, q.len()), horizon(discount));
        let choices = |state: usize| match of(state) {
            own if own.is_empty() => Err(Error::NoAction { state }),
            own => Ok(own),
        };
        // The first steps are at random, and show where the Q-values should start.
        let mut opening = vec![];
        for _ in 0..OPENING.min(self.steps) {
            let own = choices(episodes.state()?)?;
            let pair = own.start + stream.below(own.len());
            opening.push((pair, episodes.step(pairs[pair].1)?));
        }
        let payoffs: Vec<f64> =
            opening.iter().map(|(_, step)| objective.orient(step.payoff)).collect();
        if discount < 1.0 && !opening.iter().any(|(_, step)| step.terminated) {
            q.fill(usual(&payoffs) * horizon);
        }
        for done in 0..self.steps {
            report_now_and_then("learning", done, self.steps)?;
            let (pair, step) = if let Some(&early) = opening.get(done) {
                early
            } else {
                // Starting the comparison from a random action breaks ties at random.
                let own = choices(episodes.state()?)?;
                let random = own.start + stream.below(own.len());
                let better = |(best, most), pair| {
                    select_unpredictable(q[pair] > most, (pair, q[pair]), (best, most))
                };
                let greedy = own.fold((random, q[random]), better).0;
                let pair =
                    select_unpredictable(stream.uniform() < self.exploration, random, greedy);
                (pair, episodes.step(pairs[pair].1)?)
            };
            let larger = |a: f64, b: f64| if b > a { b } else { a };
            let later =
                q[of(step.next)].iter().copied().reduce(larger).filter(|_| !step.terminated);
            let target = objective.orient(step.payoff) + discount * later.unwrap_or(0.0);
            // This rate forgets the start as quickly as the noise averages out.
            q[pair] += (target - q[pair]) * (horizon / (horizon + visits[pair] as f64));
            visits[pair] += 1;
            if mean.is_due(done) {
                mean.take(&q);
            }
        }
        // The mean lags where a pair is seldom tried, and there the last iterate has little to lose.
        let settled = |(pair, mean): (usize, f64)| match visits[pair] {
            0 => 0.0,
            often if often as f64 > 4.0 * horizon => mean,
            _ => q[pair],
        };
        let q: Vec<f64> = mean.finish()?.into_iter().enumerate().map(settled).collect();
        let tried = |state| of(state).filter(|&pair| visits[pair] > 0);
        let best =
            |state| tried(state).reduce(|best, pair| if q[pair] > q[best] { pair } else { best });
        let values = (0..states)
            .map(|state| objective.orient(best(state).map_or(0.0, |pair| q[pair])))
            .collect();
        let policy = (0..states)
            .map(|state| best(state).or(of(state).next()).map_or(0, |pair| pairs[pair].1))
            .collect();
        Ok(Learned { values, policy, pairs, q_values: objective.orient_all(q), visits })
    }
}
