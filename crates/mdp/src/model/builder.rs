//! Writes a model down pair by pair.

use core_linalg::check;

use super::{Model, Objective, Payoffs, Transitions};
use crate::Error;

/// Collects a model's pairs in any order. Everything is checked by [`Builder::build`].
#[derive(Clone, Debug)]
pub struct Builder {
    states: usize,
    objective: Objective,
    pairs: Vec<(usize, usize)>,
    payoffs: Vec<f64>,
    offsets: Vec<u32>,
    next: Vec<u32>,
    probabilities: Vec<f64>,
    terminal: Vec<usize>,
}

impl Builder {
    /// A model of `states` states, with no pairs yet.
    pub fn new(states: usize, objective: Objective) -> Self {
        let (pairs, payoffs, next, probabilities, terminal) = Default::default();
        Self { states, objective, pairs, payoffs, offsets: vec![0], next, probabilities, terminal }
    }

    /// Adds a pair, with its expected payoff, and its next states with their probabilities.
    pub fn pair(
        &mut self,
        state: usize,
        action: usize,
        payoff: f64,
        outcomes: impl IntoIterator<Item = (usize, f64)>,
    ) -> &mut Self {
        for (next, probability) in outcomes {
            self.next.push(u32::try_from(next).unwrap_or(u32::MAX));
            self.probabilities.push(probability);
        }
        self.pairs.push((state, action));
        self.payoffs.push(payoff);
        self.offsets.push(self.next.len() as u32);
        self
    }

    /// Makes a state terminal: its value is zero, and it needs no action.
    pub fn terminal(&mut self, state: usize) -> &mut Self {
        self.terminal.push(state);
        self
    }

    /// Checks the pairs, and makes the model.
    pub fn build(self) -> Result<Model<'static>, Error> {
        let entries = self.next.len();
        let fits = u32::try_from(entries).is_ok();
        check::range("the number of transitions", entries as f64, fits, "below 2^32")?;
        let transitions =
            Transitions::sparse(self.states, self.offsets, self.next, self.probabilities);
        let payoffs = Payoffs::new(self.objective, &self.payoffs);
        Model::from_fn(transitions, |row| self.pairs[row], payoffs, &self.terminal)
    }
}
