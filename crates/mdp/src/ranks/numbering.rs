//! A rank's own numbers for the states that its rows read: its own states, and then its *ghosts*,
//! which are those of other ranks, in order.
//!
//! It takes a bit for each state of the model. The system grants only the pages that hold a ghost.

use std::hint::select_unpredictable;
use std::ops::Range;

use core_linalg::check::{self, InputError};

/// A rank that reads all but one in this many states fetches them all. That lets it stop marking
/// early, and makes a column a simple sum.
const NEGLIGIBLE: usize = 16;

/// The states that have been read so far.
pub(crate) struct Marks {
    bits: Vec<u64>,
    states: usize,
    unread: usize,
}

impl Marks {
    pub fn new(states: usize) -> Result<Self, InputError> {
        check::memory("the number of states", 12.0 * (states / 64) as f64)?;
        Ok(Self { bits: vec![0; states / 64 + 1], states, unread: states })
    }

    /// A state that the model does not have is passed over.
    #[inline(always)]
    pub fn add(&mut self, state: usize) {
        if state < self.states {
            let (word, bit) = (&mut self.bits[state / 64], 1 << (state % 64));
            self.unread -= usize::from(*word & bit == 0);
            *word |= bit;
        }
    }

    /// Whether all states count as read, so that no more need be added.
    pub fn is_full(&self) -> bool {
        self.unread <= self.states / NEGLIGIBLE && self.states < u32::MAX as usize
    }

    /// The numbering for the rank that has the `own` states.
    pub(super) fn finish(self, own: Range<usize>) -> Result<Numbering, InputError> {
        let (is_full, Self { mut bits, states, .. }) = (self.is_full(), self);
        if is_full {
            bits.fill(u64::MAX);
            bits[states / 64] = !(u64::MAX << (states % 64));
        }
        let fits = |count: usize| {
            let name = "the number of states that one rank holds or reads";
            check::range(name, count as f64, count < u32::MAX as usize, "at most 2^32 - 2")
        };
        fits(own.len())?;
        own.clone().for_each(|state| bits[state / 64] &= !(1 << (state % 64)));
        let (mut before, mut columns) = (vec![0; bits.len()], own.len());
        for (before, word) in before.iter_mut().zip(&bits).filter(|at| *at.1 != 0) {
            *before = columns as u32;
            columns += word.count_ones() as usize;
        }
        fits(columns)?;
        Ok(Numbering { own, states, columns, bits, before })
    }
}

pub(crate) struct Numbering {
    pub own: Range<usize>,
    /// The states of all ranks.
    pub states: usize,
    /// The rank's own states and its ghosts.
    pub columns: usize,
    bits: Vec<u64>,
    /// The column of the first ghost in each word of `bits`.
    before: Vec<u32>,
}

impl Numbering {
    /// The column of a state that was marked. It is out of range only if the state is.
    #[inline(always)]
    pub fn column(&self, state: usize) -> u32 {
        if state >= self.states {
            return u32::MAX;
        }
        let ghost = if self.columns == self.states {
            // No state is left out, so none need be counted.
            (state + if state < self.own.start { self.own.len() } else { 0 }) as u32
        } else {
            let earlier = (self.bits[state / 64] & !(u64::MAX << (state % 64))).count_ones();
            (self.before[state / 64] + earlier).min((self.columns as u32).wrapping_sub(1))
        };
        let own = state.wrapping_sub(self.own.start);
        select_unpredictable(own < self.own.len(), own as u32, ghost)
    }

    /// Replaces states by their columns, and leaves NaN as it is.
    pub fn renumber(&self, states: &mut [f64]) {
        let (first, end) = (self.own.start as f64, self.own.end as f64);
        if states.iter().fold(true, |all, &state| all & (first <= state) & (state < end)) {
            return states.iter_mut().for_each(|state| *state -= first);
        }
        for state in states.iter_mut().filter(|state| !state.is_nan()) {
            *state = self.column(*state as i64 as usize).into();
        }
    }

    /// The ghosts, in order.
    pub fn ghosts(&self) -> impl Iterator<Item = usize> {
        self.bits.iter().enumerate().flat_map(|(place, &word)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            rests
                .take_while(|&rest| rest != 0)
                .map(move |rest| 64 * place + rest.trailing_zeros() as usize)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_past_32_bits_get_small_columns() {
        let far = 1usize << 32;
        let mut marks = Marks::new(far + 200).unwrap();
        let read = [far + 199, 5, far + 70, far - 1, far + 9, 5, far + 200];
        read.iter().for_each(|&state| marks.add(state));
        let numbering = marks.finish(far + 10..far + 100).unwrap();
        assert_eq!(read.map(|state| numbering.column(state)), [93, 90, 60, 91, 92, 90, u32::MAX]);
        assert_eq!(numbering.columns, 94);
    }
}
