//! A rank's part of a model whose pairs are listed or generated.
//!
//! It is a model like any other, in the rank's own numbers, except that it has more columns than states.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use core_linalg::{check, parallel, progress, simd};

use super::{Generator, Model, Objective, Outcomes, Payoffs, Transitions};
use crate::checks::{check_state, check_states};
use crate::ranks::{Marks, Ranks, Share};
use crate::{Error, PairFault};

/// The entries that are marked or renumbered between two reports of progress.
const BLOCK: usize = 1 << 16;

/// One rank's rows, as in [`Transitions::sparse`], except that next states may be of any integer type.
#[derive(Clone, Copy, Debug)]
pub struct OwnRows<'a, 'n, I> {
    /// The number of states on all ranks together.
    pub states: usize,
    /// Where each row starts, and where the last one ends.
    pub offsets: &'a [u32],
    /// Each entry's next state, by its number in the whole model.
    pub next: &'n [I],
    /// Each entry's probability.
    pub probabilities: &'a [f64],
}

impl<'a> Model<'a> {
    /// As [`Model::from_fn`], where each rank gives the pairs of its own states, or none.
    ///
    /// Each rank's states must all come before those of the next rank. Any rank may name any terminal state.
    pub fn split_pairs<I: Copy + Sync + TryInto<usize>>(
        ranks: &Ranks,
        rows: OwnRows<'a, '_, I>,
        pair: impl Fn(usize) -> (usize, usize) + Sync,
        payoffs: Payoffs,
        terminal: &[usize],
    ) -> Result<Self, Error> {
        let OwnRows { states, offsets, next, probabilities } = rows;
        let number = |next: &I| (*next).try_into().unwrap_or(usize::MAX);
        if ranks.size() == 1 {
            let narrow = |next| u32::try_from(number(next)).unwrap_or(u32::MAX);
            let next: Vec<u32> = next.iter().map(narrow).collect();
            let transitions = Transitions::sparse(states, offsets, next, probabilities);
            return Self::from_fn(transitions, pair, payoffs, terminal);
        }
        ranks.together(|| {
            let count = offsets.len().saturating_sub(1);
            let share = agreed(Share::among(ranks), states, payoffs.objective)?;
            let share = divide(share, states, (0..count).map(|row| pair(row).0))?;
            check_states("terminal", terminal, states)?;
            let ends = share.named(terminal)?;

            let mut marks = Marks::new(states)?;
            for (block, entries) in next.chunks(BLOCK).enumerate() {
                progress::report("making the model", block * BLOCK, Some(next.len()))?;
                entries.iter().for_each(|next| marks.add(number(next)));
                if marks.is_full() {
                    break;
                }
            }
            let (share, mut columns) = (share.reading(marks)?, vec![0; next.len()]);
            let numbering = share.numbering().ok_or(Error::OutOfStep)?;
            let blocks = columns.chunks_mut(BLOCK).zip(next.chunks(BLOCK));
            parallel::for_each(blocks, 2.0 * next.len() as f64, |(columns, next)| {
                simd::dispatch!(|_simd| for (column, next) in columns.iter_mut().zip(next) {
                    *column = numbering.column(number(next));
                });
            });

            let (width, first) = (numbering.columns.max(1), share.first());
            let own_pair = |row| (pair(row).0 - first, pair(row).1);
            let transitions = Transitions::sparse(width, offsets, columns, probabilities);
            let has_terminal = !share.all(ends.is_empty());
            let model = Self::of_share(transitions, own_pair, payoffs, &ends, share.clone());
            let model = model.map_err(|error| {
                as_given(error, &share, |state, action| {
                    let row = (0..count).find(|&row| pair(row) == (state, action))?;
                    let entries = offsets[row] as usize..offsets[row + 1] as usize;
                    entries.map(|entry| number(&next[entry])).find(|&next| next >= states)
                })
            })?;
            Ok(model.ending(has_terminal))
        })
    }

    /// As [`Model::generated`], where each rank takes an equal run of the generator's states.
    pub fn split_generated(
        ranks: &Ranks,
        generator: impl Generator + 'a,
        objective: Objective,
    ) -> Result<Self, Error> {
        if ranks.size() == 1 {
            return Self::generated(generator, objective);
        }
        ranks.together(|| {
            let states = generator.states();
            let share = agreed(Share::evenly(ranks, states), states, objective)?;
            let (own, mut outcomes) = (share.own().unwrap_or_default(), Outcomes::default());
            check::memory("the model", 64.0 * own.len() as f64)?;
            let mut marks = Marks::new(states)?;
            for state in own.clone() {
                crate::report_now_and_then("making the model", state - own.start, own.len())?;
                for action in 0..generator.actions(state) {
                    outcomes.generate(&generator, state, action);
                    outcomes.next_states().for_each(|next| marks.add(next));
                }
                if marks.is_full() {
                    break;
                }
            }
            let share = share.reading(marks)?;
            let part = Arc::new(Part { generator, own, share: share.clone() });
            let model = Self::from_generator(part.clone(), objective, &share);
            let model = model.map_err(|error| {
                as_given(error, &share, |state, action| {
                    outcomes.generate(&part.generator, state, action);
                    outcomes.next_states().find(|&next| next >= states)
                })
            })?;
            let has_terminal = !share.all(!model.pairs().has_terminal);
            Ok(model.ending(has_terminal))
        })
    }

    /// A new model, told whether any rank has a terminal state.
    pub(super) fn ending(mut self, has_terminal: bool) -> Self {
        if let Some(index) = Arc::get_mut(&mut self.index) {
            index.pairs.has_terminal = has_terminal;
        }
        self
    }

    #[inline(always)]
    pub(crate) fn share(&self) -> &Share {
        &self.index.share
    }

    /// The states that this rank holds. Every vector that a solver takes or gives has an entry for each.
    pub fn own_states(&self) -> Range<usize> {
        self.share().own().unwrap_or(0..self.states())
    }

    /// The number of states on all ranks together.
    pub fn all_states(&self) -> usize {
        self.share().total().unwrap_or(self.states())
    }

    /// The states that rows may lead to: this rank's own, and those of others that it reads.
    pub(crate) fn columns(&self) -> usize {
        self.share().numbering().map_or(self.states(), |numbering| numbering.columns)
    }

    /// Joins the ranks' values or actions, and gives them all to each rank.
    pub fn gather<T: Pod>(&self, own: &[T]) -> Result<Vec<T>, Error> {
        const { assert!(align_of::<T>() >= align_of::<u32>(), "items must be whole words") };
        self.share().together(|| {
            check::length("own", own.len(), self.states())?;
            check::memory("gathering", 3.0 * size_of::<T>() as f64 * self.all_states() as f64)?;
            Ok(self.share().gather(own.into()))
        })
    }

    /// Refuses a model that is split, on behalf of a method that needs all the states at hand.
    pub(crate) fn require_whole(&self) -> Result<(), Error> {
        if self.share().is_split() { Err(Error::Split) } else { Ok(()) }
    }
}

fn agreed(share: Share, states: usize, objective: Objective) -> Result<Share, Error> {
    check::at_least("the number of states", states, 1)?;
    share.agree("numbers of states", || states.to_le_bytes().into())?;
    share.agree("objectives", || objective.name().into())?;
    Ok(share)
}

/// Gives each rank the run that starts at the least of its `given` states.
fn divide(share: Share, states: usize, given: impl Iterator<Item = usize>) -> Result<Share, Error> {
    let (mut low, mut high) = (usize::MAX, 0);
    for (row, state) in given.enumerate() {
        check_state("states", row, state, states)?;
        (low, high) = (low.min(state), high.max(state));
    }
    let runs = share.gather(vec![[low, high]]);
    share.check()?;
    let mut starts = vec![states; runs.len() + 1];
    for (rank, &[low, high]) in runs.iter().enumerate().rev() {
        if low <= high && high >= starts[rank + 1] {
            return Err(Error::NotInRuns { rank, state: high, later: starts[rank + 1] });
        }
        starts[rank] = low.min(starts[rank + 1]);
    }
    // The states before the first one that has a pair go to that one's rank.
    let first = starts[0];
    starts
        .iter_mut()
        .take(runs.len())
        .filter(|start| **start == first)
        .for_each(|start| *start = 0);
    Ok(share.divided(starts))
}

/// Renumbers an error from a rank's states to the whole model's. `stray` finds a pair's next state
/// that is out of range.
fn as_given(
    error: Error,
    share: &Share,
    stray: impl FnOnce(usize, usize) -> Option<usize>,
) -> Error {
    let (Some(numbering), first) = (share.numbering(), share.first()) else { return error };
    let named = |column: usize| numbering.own.clone().chain(numbering.ghosts()).nth(column);
    match error {
        Error::NoAction { state } => Error::NoAction { state: first + state },
        Error::Pair { state, action, mut fault } => {
            match &mut fault {
                PairFault::NextState { next, states } => {
                    (*next, *states) =
                        (stray(first + state, action).unwrap_or(*next), numbering.states);
                }
                PairFault::Probability { next, .. } => *next = named(*next).unwrap_or(*next),
                _ => {}
            }
            Error::Pair { state: first + state, action, fault }
        }
        error => error,
    }
}

/// A generator as one rank sees it.
struct Part<G> {
    generator: G,
    own: Range<usize>,
    share: Share,
}

impl<G: Generator> Generator for Part<G> {
    fn states(&self) -> usize {
        self.own.len()
    }

    fn actions(&self, state: usize) -> usize {
        self.generator.actions(self.own.start + state)
    }

    fn transitions(&self, state: usize, action: usize, outcomes: &mut Outcomes) -> f64 {
        let payoff = self.generator.transitions(self.own.start + state, action, outcomes);
        if let Some(numbering) = self.share.numbering() {
            outcomes.renumber(|next| numbering.column(next));
        }
        payoff
    }
}
