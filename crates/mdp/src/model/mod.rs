//! A finite Markov decision process, validated once.

mod builder;
mod detached;
mod generator;
mod merge;
mod pairs;
mod payoffs;
mod rates;
mod reader;

mod checksum;
mod saved;
mod split;
mod steps;
mod transitions;
mod validate;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use core_linalg::check::{self, InputError};

pub use builder::Builder;
pub use detached::Detached;
pub use generator::{Generator, Outcomes};
pub(crate) use pairs::{NO_PAIR, Pairs};
pub(crate) use payoffs::PayoffError;
pub use payoffs::{Objective, Payoffs};
pub(crate) use reader::Reader;

pub use split::OwnRows;
pub(crate) use steps::Pass;
use steps::Stepped;
pub use steps::{Sizes, Step, StepPlace};
pub use transitions::Transitions;
pub(crate) use transitions::offsets;

use crate::Error;
use crate::ranks::Share;
pub(crate) use crate::sparse::{Row, least_weight};

/// A finite Markov decision process: the pairs of a state and an action that is allowed in it,
/// each with a payoff and a distribution over next states.
///
/// States count from zero. Actions are labels, and may differ from state to state. A terminal
/// state has the value zero, and rows given for it are ignored, as are those of forbidden actions.
/// A row whose sum is within single-precision rounding of one counts as divided by that sum.
#[derive(Clone)]
pub struct Model<'a> {
    pub(crate) index: Arc<Index>,
    rows: Rows<'a>,
}

/// Everything about a model but its matrix.
#[derive(Debug)]
pub(crate) struct Index {
    pub pairs: Pairs,
    /// Each pair's stored row, if equal rows were merged.
    pub shared: Vec<u32>,
    /// The transitions of all pairs, before merging.
    pub entries: usize,
    pub longest_row: usize,
    pub payoff_error: PayoffError,
    checksums: Vec<checksum::Checksum>,
    share: Share,
}

#[derive(Clone)]
enum Rows<'a> {
    Borrowed(Transitions<'a>, Option<&'a checksum::RowChecker<'a>>),
    Owned(Arc<Transitions<'static>>),
    Generated(Arc<dyn Generator + 'a>),
    Stepped(Arc<Stepped>),
}

/// Matrices with up to this many entries are copied, which costs no more than a checksum.
const COPIED: usize = 1 << 16;

impl<'a> Model<'a> {
    /// Row `i` of `transitions` belongs to the pair of `states[i]` and `actions[i]`, in any order.
    pub fn from_pairs(
        transitions: Transitions<'a>,
        states: &[usize],
        actions: &[usize],
        payoffs: Payoffs,
        terminal: &[usize],
    ) -> Result<Self, Error> {
        transitions.check_shape()?;
        check::length("states", states.len(), transitions.rows())?;
        check::length("actions", actions.len(), transitions.rows())?;
        Self::from_fn(transitions, |row| (states[row], actions[row]), payoffs, terminal)
    }

    /// Every state has the same actions: `transitions` is indexed by state, action and next state,
    /// in that order, and `payoffs` by state and action.
    pub fn from_arrays(
        states: usize,
        actions: usize,
        transitions: impl Into<Cow<'a, [f64]>>,
        payoffs: Payoffs,
        terminal: &[usize],
    ) -> Result<Self, Error> {
        let transitions = transitions.into();
        check::at_least("the number of actions", actions, 1)?;
        let entries = states.saturating_mul(actions).saturating_mul(states);
        check::length("transitions", transitions.len(), entries)?;
        let pair = |row| (row / actions, row % actions);
        Self::from_fn(Transitions::dense(states, transitions), pair, payoffs, terminal)
    }

    /// As [`Model::from_pairs`], where `pair` gives each row's state and action.
    pub fn from_fn(
        transitions: Transitions<'a>,
        pair: impl Fn(usize) -> (usize, usize) + Sync,
        payoffs: Payoffs,
        terminal: &[usize],
    ) -> Result<Self, Error> {
        Self::of_share(transitions, pair, payoffs, terminal, Share::default())
    }

    /// As [`Model::from_fn`], by the numbers that `share` gives to states.
    fn of_share(
        transitions: Transitions<'a>,
        pair: impl Fn(usize) -> (usize, usize) + Sync,
        payoffs: Payoffs,
        terminal: &[usize],
        share: Share,
    ) -> Result<Self, Error> {
        transitions.check_shape()?;
        let states = share.own().map_or(transitions.states, |own| own.len());
        let (per_row, payoff_error) = payoffs.per_row(&transitions)?;
        let pairs = Pairs::new(states, pair, payoffs.objective, &per_row, terminal)?;
        Self::assemble(transitions, pairs, payoff_error, share)
    }

    /// Chooses how to hold the matrix.
    fn assemble(
        given: Transitions<'a>,
        pairs: Pairs,
        error: PayoffError,
        share: Share,
    ) -> Result<Self, Error> {
        let matrix = given.compressed().unwrap_or(given);
        let entries = matrix.probabilities.len();
        let (matrix, shared) = match merge::merged(&matrix) {
            Some((distinct, copy_of)) if pairs.origin.is_empty() => (distinct, copy_of),
            Some((distinct, copy_of)) => {
                (distinct, pairs.origin.iter().map(|&row| copy_of[row as usize]).collect())
            }
            None => (matrix, vec![]),
        };
        Self::checked(matrix, pairs, shared, entries, error, share)
    }

    /// Checks the rows that the pairs use.
    fn checked(
        matrix: Transitions<'a>,
        pairs: Pairs,
        shared: Vec<u32>,
        entries: usize,
        error: PayoffError,
        share: Share,
    ) -> Result<Self, Error> {
        let borrowed = entries > COPIED && matches!(matrix.probabilities, Cow::Borrowed(_));
        let validate::Inspection { bad_rows, longest_row, checksums } =
            validate::inspect(&matrix, borrowed)?;
        if !bad_rows.is_empty() {
            for pair in 0..pairs.len() {
                let row = shared.get(pair).map_or(pairs.origin(pair), |&row| row as usize);
                if bad_rows.binary_search(&(row as u32)).is_ok()
                    && let Some(fault) = matrix.row(row).fault(matrix.states)
                {
                    return Err(pairs.blame(pair, fault));
                }
            }
        }
        let index =
            Index { pairs, shared, entries, longest_row, payoff_error: error, checksums, share };
        let rows = if borrowed {
            Rows::Borrowed(matrix, None)
        } else {
            Rows::Owned(Arc::new(matrix.into_owned()))
        };
        Ok(Self { index: Arc::new(index), rows })
    }

    /// The same transitions, neither copied nor checked again, with a new payoff for each row.
    ///
    /// The new payoffs may forbid more actions, but must forbid those that the old ones did.
    pub fn with_payoffs(&self, payoffs: Payoffs) -> Result<Self, Error> {
        self.require_whole()?;
        if self.stepped().is_some() {
            return self.listed()?.with_payoffs(payoffs);
        }
        let old = &*self.index;
        let pairs = old.pairs.repaid(payoffs.objective, &payoffs.listed(self.rows())?)?;
        let mut shared = vec![];
        if self.is_merged() {
            let mut row_of = vec![0; self.rows()];
            (0..old.pairs.len()).for_each(|pair| row_of[old.pairs.origin(pair)] = old.shared[pair]);
            shared.extend((0..pairs.len()).map(|pair| row_of[pairs.origin(pair)]));
        }
        let (payoff_error, checksums) = (PayoffError::default(), old.checksums.clone());
        let index =
            Index { pairs, shared, payoff_error, checksums, share: Share::default(), ..*old };
        Ok(Self { index: Arc::new(index), rows: self.rows.clone() })
    }

    /// The number of states, or of those that this rank holds.
    pub fn states(&self) -> usize {
        self.index.pairs.states()
    }

    /// The number of rows that the model was given. Q-values come in their order.
    pub fn rows(&self) -> usize {
        self.index.pairs.given
    }

    /// Whether payoffs are rewards or costs.
    pub fn objective(&self) -> Objective {
        self.index.pairs.objective
    }

    /// The actions that are allowed in `state`, in ascending order. A terminal state has none.
    pub fn actions(&self, state: usize) -> impl ExactSizeIterator<Item = usize> {
        let pairs = &self.index.pairs;
        let range = if state < self.states() { pairs.of(state) } else { 0..0 };
        match self.stepped().filter(|_| !range.is_empty()) {
            Some(stepped) => stepped.allowed(state).into_iter(),
            None => range.map(|pair| pairs.action(state, pair)).collect::<Vec<_>>().into_iter(),
        }
    }

    #[inline(always)]
    pub(crate) fn pairs(&self) -> &Pairs {
        &self.index.pairs
    }

    fn matrix(&self) -> Option<&Transitions<'a>> {
        match &self.rows {
            Rows::Borrowed(matrix, _) => Some(matrix),
            Rows::Owned(matrix) => Some(matrix),
            Rows::Generated(_) | Rows::Stepped(_) => None,
        }
    }

    #[inline(always)]
    fn row_checker(&self) -> Option<&checksum::RowChecker<'a>> {
        if let Rows::Borrowed(_, row_checker) = self.rows { row_checker } else { None }
    }

    pub(crate) fn is_dense(&self) -> bool {
        self.matrix().is_some_and(|matrix| matrix.dense)
    }

    pub(crate) fn is_merged(&self) -> bool {
        !self.index.shared.is_empty()
    }

    /// Whether rows mostly have four entries or fewer.
    pub(crate) fn has_short_rows(&self) -> bool {
        self.row_length() <= 4
    }

    /// Whether a sweep does better to read every row than to rule some out.
    pub(crate) fn is_cheap_to_read(&self) -> bool {
        let is_sparse = self.matrix().is_some_and(|matrix| !matrix.dense);
        let is_light = self.row_length() <= 8 && self.index.entries <= 40 * self.states();
        is_sparse && (self.has_short_rows() || is_light)
    }

    /// The mean length of a row.
    pub(crate) fn row_length(&self) -> usize {
        self.index.entries.div_ceil(self.rows().max(1))
    }

    /// The expectation of `values` under each distinct row of a merged model.
    pub(crate) fn shared_expectations(&self, values: &[f64]) -> Vec<f64> {
        let Some(matrix) = self.matrix().filter(|_| self.is_merged()) else { return vec![] };
        let work = matrix.probabilities.len() as f64;
        let expect = |rows: Range<usize>| rows.map(|row| matrix.row(row).expect(values)).collect();
        core_linalg::parallel::map::<_, Vec<f64>>(matrix.blocks(), work, expect).concat()
    }
}

impl fmt::Debug for Model<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Model")
            .field("states", &self.states())
            .field("rows", &self.rows())
            .field("transitions", &self.index.entries)
            .field("objective", &self.objective())
            .finish()
    }
}

fn check_count(name: &str, count: usize) -> Result<(), InputError> {
    check::range(name, count as f64, (1..NO_PAIR as usize).contains(&count), "from 1 to 2^32 - 2")
}

/// How many of `count` items, which hold `entries` entries in all, make one task.
pub(crate) fn block_length(count: usize, entries: usize) -> usize {
    count.div_ceil(entries.max(count).div_ceil(1 << 15).max(1)).max(1)
}

/// Cuts `0..count` into tasks.
pub(crate) fn blocks(count: usize, entries: usize) -> impl Iterator<Item = Range<usize>> {
    let length = block_length(count, entries);
    (0..count).step_by(length).map(move |start| start..count.min(start + length))
}

/// A fixed sample of `0..count`.
fn scatter(samples: usize, count: usize) -> impl Iterator<Item = usize> {
    let mut stream = core_linalg::random::Stream::new(0, 0);
    (0..samples).map(move |_| stream.below(count))
}
