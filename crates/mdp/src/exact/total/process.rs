//! What the solver of totals reads: a whole model, or a [`Part`](super::part::Part) of one.

use std::ops::Range;

use core_linalg::progress::Cancelled;
use core_linalg::simd::prefetch;

use super::bracket::Bracket;
use crate::Model;
use crate::model::{Reader, Row};
use crate::span::Span;
use crate::sparse::{AHEAD, Graph};

/// Repeated successors of a state are removed only after this many, since the search costs more
/// than a few repeats.
const FEW: usize = 16;

/// The transitions that a core's own cache holds.
const CACHED: usize = 1 << 15;

/// A pair's weights need not sum to one. Its value is its `payoff`, plus the weights of its `row`
/// times the next values, over the sum of those weights and its `exit`.
pub(super) struct Choice<'r> {
    pub payoff: Bracket,
    /// The weight of ending at once.
    pub exit: f64,
    pub row: Row<'r>,
    /// The relative error of working out that value.
    pub rounding: f64,
}

pub(super) trait Process {
    fn choices(&self, state: usize) -> Range<usize>;

    fn choice(&mut self, state: usize, pair: usize) -> Choice<'_>;

    /// The model's own number for a state.
    fn name(&self, state: usize) -> u32;

    /// Prefetches the rows of the states that are `coming`.
    fn fetch(&self, _coming: &[u32]) {}

    /// The transitions out of the states that are `open`.
    fn graph(&mut self, open: &[bool]) -> Result<Graph, Cancelled>;
}

/// How a model's rewards are read.
#[derive(Clone, Copy, Default)]
pub(super) struct RewardMap {
    /// The factor on every reward. With zero they are not read.
    pub unit: f64,
    /// The factor by which a reward's absolute error is added to its size, so that the error stays
    /// within the tolerance of that size.
    pub allowance: f64,
    /// The odds of ending at each step, which is how a discount acts.
    pub odds: f64,
    /// The average reward that is subtracted from every reward.
    pub gain: f64,
}

impl RewardMap {
    pub fn new(model: &Model, tolerance: f64, odds: f64) -> Self {
        // Scaling by a power of two is exact, and brings the largest reward up to about one.
        let unit =
            (-Span::of(&model.pairs().rewards).size().clamp(1e-300, 1.0).log2()).ceil().exp2();
        Self { unit, allowance: 8.0 / tolerance.min(1e-3), odds, gain: 0.0 }
    }
}

pub(super) struct Whole<'m> {
    pub model: &'m Model<'m>,
    pub reader: Reader<'m>,
    pub terms: RewardMap,
}

impl Process for Whole<'_> {
    #[inline(always)]
    fn choices(&self, state: usize) -> Range<usize> {
        self.model.pairs().of(state)
    }

    #[inline(always)]
    fn choice(&mut self, state: usize, pair: usize) -> Choice<'_> {
        let (row, RewardMap { unit, allowance, odds, gain }) =
            (self.reader.row(state, pair), self.terms);
        let rounding = (row.len() + 4) as f64 * f64::EPSILON;
        if unit == 0.0 {
            return Choice { payoff: Bracket::default(), exit: 0.0, row, rounding };
        }
        let (reward, error) =
            (self.model.pairs().rewards[pair] - gain, self.model.index.payoff_error);
        let (mass, uncertainty) = (row.mass(), if reward == 0.0 { 0.0 } else { error.absolute });
        let mut payoff = Bracket::exactly(reward).widened(uncertainty);
        payoff.size += allowance * uncertainty;
        let payoff = payoff.times(unit * mass).rounded(error.relative);
        Choice { payoff, exit: odds * mass, row, rounding }
    }

    fn name(&self, state: usize) -> u32 {
        state as u32
    }

    #[inline(always)]
    fn fetch(&self, coming: &[u32]) {
        // Locating a state's rows takes two dependent reads, which are prefetched earlier still.
        if let Some(&last) = coming.get(3 * AHEAD).filter(|_| self.model.index.entries > CACHED) {
            let (pairs, stored) = (self.model.pairs(), self.reader.stored);
            let first = |ahead: usize| pairs.first[coming[ahead] as usize] as usize;
            prefetch(&pairs.first, last as usize);
            stored.fetch_offset(first(2 * AHEAD));
            prefetch(&pairs.rewards, first(AHEAD));
            stored.fetch(first(AHEAD));
        }
    }

    fn graph(&mut self, open: &[bool]) -> Result<Graph, Cancelled> {
        let (pairs, states, entries) = (self.model.pairs(), open.len(), self.model.index.entries);
        let (mut offsets, mut targets) = (Vec::with_capacity(states + 1), vec![]);
        targets.reserve(entries.min(FEW * states));
        let mut last_source = vec![];
        for state in (0..states).filter(|&state| open[state]) {
            offsets.resize(state + 1, targets.len() as u32);
            crate::report_now_and_then("searching the states", state, states)?;
            let start = targets.len();
            for pair in pairs.of(state) {
                for next in self.reader.row(state, pair).support() {
                    if targets.len() - start >= FEW {
                        last_source.resize(states, u32::MAX);
                        if std::mem::replace(&mut last_source[next], state as u32) == state as u32 {
                            continue;
                        }
                    }
                    targets.push(next as u32);
                }
            }
        }
        offsets.resize(states + 1, targets.len() as u32);
        Ok(Graph { offsets, targets })
    }
}
