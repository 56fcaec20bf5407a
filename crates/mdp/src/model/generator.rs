//! Models that compute their transitions on demand.

use std::sync::Arc;

use core_linalg::{check, parallel, progress};

use super::{Index, Model, Objective, Pairs, PayoffError, Row, Rows, blocks, transitions};
use crate::Error;
use crate::ranks::Share;

/// A model whose matrix is never stored. Only a payoff for each pair is.
///
/// Each call must give what it gave before. A state's actions count from zero.
pub trait Generator: Send + Sync {
    /// The number of states.
    fn states(&self) -> usize;

    /// The number of actions in `state`. A terminal state has none.
    fn actions(&self, state: usize) -> usize;

    /// Adds the pair's next states to `outcomes`, and returns its expected payoff.
    fn transitions(&self, state: usize, action: usize, outcomes: &mut Outcomes) -> f64;
}

/// The next states of one pair, with their probabilities.
#[derive(Debug, Default)]
pub struct Outcomes {
    next: Vec<u32>,
    probabilities: Vec<f64>,
    /// The next states that are too large for `next`, in order.
    wide: Vec<usize>,
}

impl Outcomes {
    /// Adds a next state. Repeats add up.
    #[inline]
    pub fn push(&mut self, next: usize, probability: f64) {
        if next >= u32::MAX as usize {
            self.wide.push(next);
        }
        self.next.push(next.min(u32::MAX as usize) as u32);
        self.probabilities.push(probability);
    }

    pub(super) fn next_states(&self) -> impl Iterator<Item = usize> {
        let mut wide = self.wide.iter();
        self.next.iter().map(move |&next| widened(next, &mut wide))
    }

    /// Replaces each next state by its `column`.
    pub(super) fn renumber(&mut self, column: impl Fn(usize) -> u32) {
        let mut wide = self.wide.iter();
        self.next.iter_mut().for_each(|next| *next = column(widened(*next, &mut wide)));
    }

    /// A pair's payoff and row.
    pub(super) fn generate(
        &mut self,
        from: &dyn Generator,
        state: usize,
        action: usize,
    ) -> (f64, Row<'_>) {
        self.next.clear();
        self.probabilities.clear();
        self.wide.clear();
        let payoff = from.transitions(state, action, self);
        (payoff, Row { next: &self.next, probabilities: &self.probabilities, dense: false })
    }
}

/// The state for which `next` stands, given the `wide` ones from its place on.
#[inline(always)]
fn widened<'w>(next: u32, wide: &mut impl Iterator<Item = &'w usize>) -> usize {
    if next == u32::MAX { wide.next().copied().unwrap_or(usize::MAX) } else { next as usize }
}

impl<'a> Model<'a> {
    /// A model that asks `generator` for each row when it needs it. Every row is checked once here.
    pub fn generated(generator: impl Generator + 'a, objective: Objective) -> Result<Self, Error> {
        super::check_count("the number of states", generator.states())?;
        Self::from_generator(Arc::new(generator), objective, &Share::default())
    }

    pub(super) fn from_generator(
        generator: Arc<dyn Generator + 'a>,
        objective: Objective,
        share: &Share,
    ) -> Result<Self, Error> {
        let states = generator.states();
        let columns = share.numbering().map_or(states, |numbering| numbering.columns);
        check::memory("the model", 64.0 * states as f64)?;
        let counts = || (0..states).map(|state| generator.actions(state));
        let given = counts().fold(0, usize::saturating_add);
        super::check_count("the number of pairs", given.max(1))?;
        check::memory("the model", 20.0 * given as f64)?;
        let first = transitions::offsets(counts());

        let (mut payoffs, mut state_of) = (vec![0.0; given], Vec::with_capacity(given));
        counts()
            .enumerate()
            .for_each(|(s, count)| state_of.resize(state_of.len() + count, s as u32));
        let pair =
            |row: usize| (state_of[row] as usize, row - first[state_of[row] as usize] as usize);
        let mut rest = &mut payoffs[..];
        let pieces = blocks(given, 8 * given)
            .filter_map(|rows| rest.split_off_mut(..rows.len()).map(|payoffs| (rows, payoffs)));
        let sizes = parallel::try_map(pieces, 30.0 * given as f64, |(rows, payoffs)| {
            progress::report("checking the model", rows.start, Some(given))?;
            let (mut outcomes, mut entries, mut longest) = (Outcomes::default(), 0, 0);
            for ((state, action), slot) in rows.map(pair).zip(payoffs) {
                let (payoff, row) = outcomes.generate(&*generator, state, action);
                let allowed = objective.orient(payoff) != f64::NEG_INFINITY;
                if let Some(fault) = allowed.then(|| row.fault(columns)).flatten() {
                    return Err(Error::Pair { state, action, fault });
                }
                (*slot, entries, longest) = (payoff, entries + row.len(), longest.max(row.len()));
            }
            Ok((entries, longest))
        })?;

        let terminal: Vec<usize> = (0..states).filter(|&s| first[s] == first[s + 1]).collect();
        let index = Index {
            pairs: Pairs::new(states, pair, objective, &payoffs, &terminal)?,
            shared: vec![],
            entries: sizes.iter().map(|size| size.0).sum(),
            longest_row: sizes.iter().map(|size| size.1).max().unwrap_or(0),
            payoff_error: PayoffError::default(),
            checksums: vec![],
            share: share.clone(),
        };
        Ok(Self { index: Arc::new(index), rows: Rows::Generated(generator) })
    }
}
