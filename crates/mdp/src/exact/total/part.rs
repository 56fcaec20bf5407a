//! Some states of a process, as a process of their own.
//!
//! The values of the other states are known, so a step to one of them is a payoff and an exit. A step
//! that stays put is left out, which changes no total and needs no subtraction.

use std::cell::OnceCell;
use std::ops::Range;

use core_linalg::check;
use core_linalg::progress::Cancelled;

use super::bracket::Bracket;
use super::process::{Choice, Process};
use crate::Error;
use crate::model::Row;
use crate::sparse::Graph;

/// The place of a state that is not in the part.
pub(super) const OUTSIDE: u32 = u32::MAX;

/// A pair, but for its row. See [`Choice`].
#[derive(Clone, Copy)]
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
        self.payoff.size == 0.0 && self.exit == 0.0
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

/// The ways to end for nothing, besides the process's own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quitting {
    Never,
    /// Staying for ever at no payoff counts as an end.
    ByStaying,
    Anywhere,
}

impl Quitting {
    /// Whether a pair that never leaves its state counts as an end. One that gains is an error.
    pub fn ends(self, payoff: Bracket, state: u32) -> Result<bool, Error> {
        if payoff.low > 0.0 {
            return Err(Error::Unbounded { state: state as usize });
        }
        Ok(self == Self::ByStaying)
    }
}

pub(super) struct Part {
    /// Each state's first pair, and the number of pairs.
    first: Vec<u32>,
    pub pairs: Vec<Pair>,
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

/// The way back along the transitions.
pub(super) struct Backward {
    /// The pairs that lead to each state.
    pub entering: Graph,
    /// Each pair's state.
    pub owners: Vec<u32>,
}

impl Part {
    /// The part in which each of `members` is the state at its place. They come in the order of their
    /// `places`, and those that share one are merged. `known` has the values of all the others.
    pub fn of(
        process: &mut impl Process,
        members: &[u32],
        places: &[u32],
        known: &[Bracket],
        quitting: Quitting,
    ) -> Result<Self, Error> {
        let count: usize = members.iter().map(|&state| process.pairs(state as usize).len()).sum();
        check::memory("the pairs of a strong component", 100.0 * count as f64)?;
        let mut part = Self {
            first: Vec::with_capacity(members.len() + 1),
            pairs: Vec::with_capacity(count),
            moves: Graph { offsets: Vec::with_capacity(count + 1), targets: vec![] },
            weights: Vec::with_capacity(2 * count),
            origin: Vec::with_capacity(count),
            names: Vec::with_capacity(members.len()),
            is_intact: true,
            backward: OnceCell::new(),
        };
        part.moves.targets.reserve(2 * count);
        part.moves.offsets.push(0);
        for (done, state) in members.iter().map(|&state| state as usize).enumerate() {
            crate::report_now_and_then("searching the states", done, members.len())?;
            process.fetch(&members[done..]);
            let (place, name) = (places[state], process.name(state));
            if place as usize == part.names.len() {
                part.first.push(part.pairs.len() as u32);
                part.names.push(name);
            }
            for origin in process.pairs(state) {
                let choice = process.choice(state, origin);
                let pair = part.push_row(&choice, place, places, known)?;
                if pair.payoff.is_lost() {
                    part.is_intact = false;
                    part.moves.targets.truncate(part.entries());
                    part.weights.truncate(part.entries());
                } else if pair.scale.is_finite() {
                    part.push(pair, origin);
                } else if pair.exit > 0.0 || part.weights.len() > part.entries() {
                    return Err(Error::Overflow);
                } else if quitting.ends(pair.payoff, name)? {
                    part.push(Pair::QUIT, origin);
                }
            }
            if quitting == Quitting::Anywhere {
                part.push(Pair::QUIT, 0);
            }
        }
        part.first.push(part.pairs.len() as u32);
        Ok(part)
    }

    /// Lists the moves of a choice at `place`, and returns the rest of it.
    #[inline(always)]
    fn push_row(
        &mut self,
        choice: &Choice,
        place: u32,
        places: &[u32],
        known: &[Bracket],
    ) -> Result<Pair, Error> {
        let Choice { mut payoff, mut exit, row, rounding } = *choice;
        if self.weights.capacity() - self.weights.len() < row.len() {
            check::memory("a strong component", 40.0 * (self.weights.len() + row.len()) as f64)?;
        }
        let mut inside = 0.0;
        for (next, p) in row.entries().filter(|entry| entry.1 > 0.0) {
            if places[next] == OUTSIDE {
                (payoff, exit) = (payoff.plus(p, known[next]), exit + p);
            } else if places[next] != place {
                self.moves.targets.push(places[next]);
                self.weights.push(p);
                inside += p;
            }
        }
        let payoff = payoff.rounded(rounding);
        if !payoff.size.is_finite() {
            return Err(Error::Overflow);
        }
        Ok(Pair { payoff, exit, scale: (exit + inside).recip(), rounding })
    }

    #[inline(always)]
    fn push(&mut self, pair: Pair, origin: usize) {
        self.pairs.push(pair);
        self.origin.push(origin as u32);
        self.moves.offsets.push(self.weights.len() as u32);
    }

    pub fn states(&self) -> usize {
        self.names.len()
    }

    /// The transitions of all its pairs.
    pub fn entries(&self) -> usize {
        self.moves.offsets[self.pairs.len()] as usize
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

    /// A pair's value, given those of the states.
    #[inline(always)]
    pub fn value(&self, pair: usize, values: &[Bracket]) -> Bracket {
        let Pair { payoff, scale, rounding, .. } = self.pairs[pair];
        let total =
            self.row(pair).entries().fold(payoff, |sum, (next, p)| sum.plus(p, values[next]));
        total.times(scale).rounded(rounding)
    }

    /// The upper bound alone of each of a state's pairs.
    #[inline(always)]
    pub fn for_each_high(
        &self,
        state: usize,
        values: &[Bracket],
        mut visit: impl FnMut(usize, f64),
    ) {
        let own = self.choices(state);
        let ends = &self.moves.offsets[own.start..=own.end];
        let (targets, mut entry) = (&self.moves.targets[..self.weights.len()], ends[0] as usize);
        for ((pair, &end), index) in self.pairs[own.clone()].iter().zip(&ends[1..]).zip(own) {
            let (mut high, mut size) = (pair.payoff.high, pair.payoff.size);
            while entry < end as usize {
                let (p, next) = (self.weights[entry], &values[targets[entry] as usize]);
                (high, size, entry) = (high + p * next.high, size + p * next.size, entry + 1);
            }
            visit(index, (high + pair.rounding * size) * pair.scale);
        }
    }

    /// The relative width that its payoffs already have, and pass on to its values.
    pub fn inherited_width(&self) -> f64 {
        Bracket::widest(self.pairs.iter().map(|pair| pair.payoff))
    }

    /// Where only exits gain, no total exceeds the best of their rates.
    pub fn best_end(&self) -> Option<Bracket> {
        let mut best = Bracket::LOST;
        for pair in &self.pairs {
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
            let mut owners = Vec::with_capacity(self.pairs.len());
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
    fn pairs(&self, state: usize) -> Range<usize> {
        self.choices(state)
    }

    #[inline(always)]
    fn choice(&mut self, _: usize, pair: usize) -> Choice<'_> {
        let Pair { payoff, exit, rounding, .. } = self.pairs[pair];
        Choice { payoff, exit, row: self.row(pair), rounding }
    }

    fn name(&self, state: usize) -> u32 {
        self.names[state]
    }

    fn graph(&mut self, open: &[bool]) -> Result<Graph, Cancelled> {
        Ok(self.graph_of(|state, _| open[state]))
    }
}
