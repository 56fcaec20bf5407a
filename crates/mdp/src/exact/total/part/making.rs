//! Copies some states of a process into a [`Part`].

use std::cell::OnceCell;

use core_linalg::check;

use super::{OUTSIDE, Pair, Part};
use crate::Error;
use crate::exact::total::bracket::Bracket;
use crate::exact::total::process::{Choice, Process};
use crate::sparse::Graph;

/// How many recent kinds of pair are remembered, as a power of two.
const RECENT_BITS: u32 = 6;

/// The values of the states that lie outside a part.
#[derive(Clone, Copy, Default)]
pub(in crate::exact::total) struct Outside<'o> {
    pub values: &'o [Bracket],
    /// Whether each state of the part gets one more pair, which ends with no payoff.
    pub may_quit: bool,
}

impl Part {
    /// The part in which each of `members` is the state at its place. They come in the order of their
    /// `places`, and those that share one are merged.
    pub fn of(
        process: &mut impl Process,
        members: &[u32],
        places: &[u32],
        outside: Outside,
    ) -> Result<Self, Error> {
        let count: usize = members.iter().map(|&state| process.choices(state as usize).len()).sum();
        check::memory("the pairs of a strong component", 100.0 * count as f64)?;
        let mut part = Self {
            first: Vec::with_capacity(members.len() + 1),
            kinds: vec![],
            kind_of: Vec::with_capacity(count),
            moves: Graph { offsets: Vec::with_capacity(count + 1), targets: vec![] },
            weights: Vec::with_capacity(2 * count),
            origin: Vec::with_capacity(count),
            names: Vec::with_capacity(members.len()),
            is_intact: true,
            backward: OnceCell::new(),
        };
        part.moves.targets.reserve(2 * count);
        part.moves.offsets.push(0);
        let mut recent = [0; 1 << RECENT_BITS];
        for (done, state) in members.iter().map(|&state| state as usize).enumerate() {
            crate::report_now_and_then("searching the states", done, members.len())?;
            process.fetch(&members[done..]);
            let (place, name) = (places[state], process.name(state));
            if place as usize == part.names.len() {
                part.first.push(part.pairs() as u32);
                part.names.push(name);
            }
            for origin in process.choices(state) {
                let choice = process.choice(state, origin);
                let pair = part.push_row(&choice, place, places, outside.values)?;
                if pair.payoff.is_lost() {
                    part.is_intact = false;
                    part.moves.targets.truncate(part.entries());
                    part.weights.truncate(part.entries());
                } else if pair.scale.is_finite() {
                    part.push(pair, origin, &mut recent);
                } else if pair.exit > 0.0 || part.weights.len() > part.entries() {
                    return Err(Error::Overflow);
                } else {
                    pair.payoff.may_repeat(name)?;
                }
            }
            if outside.may_quit {
                part.push(Pair::QUIT, 0, &mut recent);
            }
        }
        part.first.push(part.pairs() as u32);
        // [`Part::fold`] reads the first entry of every row, even of an empty last one.
        part.moves.targets.push(0);
        part.weights.push(0.0);
        Ok(part)
    }

    /// Appends the transitions of a choice that stay in the part, and returns its payoff and exit.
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

    /// Finishes the pair whose row was just appended. It reuses an equal entry of `kinds` if one is
    /// `recent`.
    #[inline(always)]
    fn push(&mut self, pair: Pair, origin: usize, recent: &mut [u32; 1 << RECENT_BITS]) {
        let bits = (pair.payoff.high + pair.exit).to_bits() ^ pair.rounding.to_bits() >> 7;
        let hash = bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_BITS);
        let kind = &mut recent[hash as usize];
        if self.kinds.get(*kind as usize) != Some(&pair) {
            *kind = self.kinds.len() as u32;
            self.kinds.push(pair);
        }
        self.kind_of.push(*kind);
        self.origin.push(origin as u32);
        self.moves.offsets.push(self.weights.len() as u32);
    }
}
