//! Some states of a process, as a process of their own.
//!
//! The values of the other states are known, so a step to one of them is a payoff and an exit. A step
//! that stays put is left out, which changes no total and needs no subtraction.

mod making;

use std::cell::OnceCell;
use std::ops::Range;

use core_linalg::progress::Cancelled;

pub(super) use making::Outside;

use super::bracket::{Bracket, larger, lesser};
use super::process::{Choice, Process};
use crate::model::Row;
use crate::sparse::Graph;

/// The place of a state that is not in the part.
pub(super) const OUTSIDE: u32 = u32::MAX;

/// A pair without its row. See [`Choice`].
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Pair {
    pub payoff: Bracket,
    pub exit: f64,
    /// One over the sum of its weights.
    pub scale: f64,
    pub rounding: f64,
}

impl Pair {
    const QUIT: Self = Self {
        payoff: Bracket { low: 0.0, high: 0.0, size: 0.0 },
        exit: 1.0,
        scale: 1.0,
        rounding: f64::EPSILON,
    };

    /// Whether it neither pays nor ends.
    pub fn is_free(&self) -> bool {
        self.payoff.size + self.exit == 0.0
    }

    /// Its payoff for each unit of the chance to exit.
    pub fn rate(&self) -> Bracket {
        self.payoff.times(self.exit.recip()).rounded(self.rounding)
    }

    /// Whether it could gain on a cycle.
    pub fn may_gain(&self) -> bool {
        self.payoff.high > 0.0 && self.exit == 0.0
    }
}

pub(super) struct Part {
    /// Each state's first pair, and the number of pairs.
    first: Vec<u32>,
    /// The distinct pairs, apart from their rows, with a few repeats. A generated model has few.
    pub kinds: Vec<Pair>,
    kind_of: Vec<u32>,
    /// Each pair's next states, and their weights.
    moves: Graph,
    weights: Vec<f64>,
    /// Each pair's number in the process that this is a part of.
    pub origin: Vec<u32>,
    pub names: Vec<u32>,
    /// Whether no pair was left out for leading to a lost state.
    pub is_intact: bool,
    backward: OnceCell<Backward>,
}

/// The reversed transitions.
pub(super) struct Backward {
    /// The pairs that lead to each state.
    pub entering: Graph,
    /// Each pair's state.
    pub owners: Vec<u32>,
}

impl Part {
    pub fn states(&self) -> usize {
        self.names.len()
    }

    pub fn pairs(&self) -> usize {
        self.kind_of.len()
    }

    #[inline(always)]
    pub fn pair(&self, pair: usize) -> &Pair {
        &self.kinds[self.kind_of[pair] as usize]
    }

    /// Whether each pair passes a `test`.
    pub fn marked(&self, test: impl FnMut(&Pair) -> bool) -> Vec<bool> {
        let marks: Vec<bool> = self.kinds.iter().map(test).collect();
        self.kind_of.iter().map(|&kind| marks[kind as usize]).collect()
    }

    /// The policy of each state's first pair.
    pub fn first_policy(&self) -> Vec<u32> {
        self.first[..self.states()].to_vec()
    }

    /// The transitions of all its pairs.
    pub fn entries(&self) -> usize {
        self.moves.offsets[self.pairs()] as usize
    }

    #[inline(always)]
    pub fn choices(&self, state: usize) -> Range<usize> {
        self.first[state] as usize..self.first[state + 1] as usize
    }

    #[inline(always)]
    pub fn row(&self, pair: usize) -> Row<'_> {
        let extent = self.moves.offsets[pair] as usize..self.moves.offsets[pair + 1] as usize;
        let (next, probabilities) = (&self.moves.targets[extent.clone()], &self.weights[extent]);
        Row { next, probabilities, dense: false }
    }

    /// The next states of all a state's pairs.
    #[inline(always)]
    pub fn successors(&self, state: usize) -> &[u32] {
        let Range { start, end } = self.choices(state);
        &self.moves.targets[self.moves.offsets[start] as usize..self.moves.offsets[end] as usize]
    }

    /// Folds a pair's weights and next values. Rows of up to two moves take no branch, which would often
    /// be mispredicted: a move that is missing has no weight, and the second repeats the first.
    #[inline(always)]
    fn fold<T>(
        &self,
        pair: usize,
        values: &[Bracket],
        sum: T,
        add: impl Fn(T, f64, Bracket) -> T,
    ) -> T {
        let (targets, weights) = (&self.moves.targets[..self.weights.len()], &self.weights[..]);
        let [end, start] = [1, 0].map(|side| self.moves.offsets[pair + side] as usize);
        let step = |sum, entry: usize, is_there: bool| {
            let weight = weights[entry].to_bits() & u64::from(is_there).wrapping_neg();
            add(sum, f64::from_bits(weight), values[targets[entry] as usize])
        };
        let has_two = start + 1 < end;
        let mut sum = step(step(sum, start + usize::from(has_two), has_two), start, start < end);
        let mut entry = start + 2;
        while entry < end {
            (sum, entry) = (step(sum, entry, true), entry + 1);
        }
        sum
    }

    /// A pair's value, given those of the states.
    #[inline(always)]
    pub fn value(&self, pair: usize, values: &[Bracket]) -> Bracket {
        let Pair { payoff, scale, rounding, .. } = *self.pair(pair);
        self.fold(pair, values, payoff, Bracket::plus).times(scale).rounded(rounding)
    }

    /// The upper bound of [`Part::value`], but no more than the best next state's if the pair is free.
    #[inline(always)]
    pub fn least_high(&self, pair: usize, values: &[Bracket]) -> f64 {
        let own = self.pair(pair);
        let most = [f64::INFINITY, f64::NEG_INFINITY][usize::from(own.is_free())];
        let add = |(sum, most): (Bracket, f64), p, next: Bracket| {
            (sum.plus(p, next), larger(most, next.high))
        };
        let (sum, most) = self.fold(pair, values, (own.payoff, most), add);
        lesser(sum.times(own.scale).rounded(own.rounding).high, most)
    }

    /// The relative width that its payoffs already have, and pass on to its values.
    pub fn inherited_width(&self) -> f64 {
        Bracket::widest(self.kinds.iter().map(|pair| pair.payoff))
    }

    /// The best [`Pair::rate`] of an exit, which bounds every total if only exits have a positive
    /// payoff.
    pub fn best_end(&self) -> Option<Bracket> {
        let mut best = Bracket::LOST;
        for pair in &self.kinds {
            let rate = if pair.exit > 0.0 { pair.rate() } else { Bracket::LOST };
            if pair.may_gain() || !rate.size.is_finite() {
                return None;
            }
            best = if rate.high > best.high { rate } else { best };
        }
        Some(best)
    }

    pub fn backward(&self) -> &Backward {
        self.backward.get_or_init(|| {
            let mut owners = Vec::with_capacity(self.pairs());
            (0..self.states())
                .for_each(|state| owners.resize(self.choices(state).end, state as u32));
            Backward { entering: self.moves.reversed_onto(self.states()), owners }
        })
    }

    /// The graph of the pairs that `allows` accepts, given their state too.
    pub fn graph_of(&self, allows: impl Fn(usize, usize) -> bool) -> Graph {
        Graph::new(self.states(), |state, targets| {
            for pair in self.choices(state).filter(|&pair| allows(state, pair)) {
                self.moves.targets(pair).iter().for_each(|&next| targets.add(next as usize));
            }
        })
    }
}

impl Process for &Part {
    #[inline(always)]
    fn choices(&self, state: usize) -> Range<usize> {
        Part::choices(self, state)
    }

    #[inline(always)]
    fn choice(&mut self, _: usize, pair: usize) -> Choice<'_> {
        let Pair { payoff, exit, rounding, .. } = *self.pair(pair);
        Choice { payoff, exit, row: self.row(pair), rounding }
    }

    fn name(&self, state: usize) -> u32 {
        self.names[state]
    }

    fn graph(&mut self, open: &[bool]) -> Result<Graph, Cancelled> {
        Ok(self.graph_of(|state, _| open[state]))
    }
}
