//! A stored transition matrix, with a row for each state-action pair.

use std::borrow::Cow;
use std::ops::Range;

use core_linalg::check::{self, InputError};
use core_linalg::parallel;

use super::{Row, blocks};

/// Transition probabilities: a row for each state-action pair, and a column for each next state.
///
/// The arrays may be borrowed or owned. Their contents are checked when a model is made of them.
#[derive(Clone, Debug)]
pub struct Transitions<'a> {
    pub(super) states: usize,
    /// Where each row starts. Dense matrices have none.
    pub(super) offsets: Cow<'a, [u32]>,
    /// Each entry's column. Dense matrices share one row of them.
    pub(super) next: Cow<'a, [u32]>,
    pub(super) probabilities: Cow<'a, [f64]>,
    pub(super) dense: bool,
}

impl<'a> Transitions<'a> {
    /// Compressed sparse rows: row `i` is the entries `offsets[i]..offsets[i + 1]` of `next` and
    /// `probabilities`. Within a row, next states may come in any order, and repeats add up.
    pub fn sparse(
        states: usize,
        offsets: impl Into<Cow<'a, [u32]>>,
        next: impl Into<Cow<'a, [u32]>>,
        probabilities: impl Into<Cow<'a, [f64]>>,
    ) -> Self {
        let (offsets, next) = (offsets.into(), next.into());
        Self { states, offsets, next, probabilities: probabilities.into(), dense: false }
    }

    /// Dense rows of length `states`, one after another.
    pub fn dense(states: usize, probabilities: impl Into<Cow<'a, [f64]>>) -> Self {
        let probabilities = probabilities.into();
        let next = (0..states.min(probabilities.len()) as u32).collect();
        Self { states, offsets: Cow::default(), next, probabilities, dense: true }
    }

    /// The number of columns.
    pub fn states(&self) -> usize {
        self.states
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        if self.dense {
            self.probabilities.len().checked_div(self.states).unwrap_or(0)
        } else {
            self.offsets.len().saturating_sub(1)
        }
    }

    /// Checks that every row lies within the arrays.
    pub(super) fn check_shape(&self) -> Result<(), InputError> {
        super::check_count("the number of states", self.states)?;
        super::check_count("the number of rows", self.rows().max(1))?;
        let entries = self.probabilities.len();
        if self.dense {
            return check::length("transitions", entries, self.rows() * self.states);
        }
        check::not_empty("offsets", self.offsets.len())?;
        check::length("probabilities", entries, self.next.len())?;
        let steps = || self.offsets.iter().zip(&self.offsets[1..]);
        let rising = steps().fold(true, |rising, (start, end)| rising & (start <= end));
        if !rising && let Some(row) = steps().position(|(start, end)| start > end) {
            let name = format!("the offset that ends row {row}");
            return check::range(&name, self.offsets[row + 1].into(), false, "at least its start");
        }
        check::range("the first offset", self.offsets[0].into(), self.offsets[0] == 0, "0")?;
        check::length("next states", entries, self.offsets[self.rows()] as usize)
    }

    /// Where some rows' probabilities lie.
    #[inline(always)]
    pub(super) fn extent(&self, rows: Range<usize>) -> Range<usize> {
        if self.dense {
            rows.start * self.states..rows.end * self.states
        } else {
            self.offsets[rows.start] as usize..self.offsets[rows.end] as usize
        }
    }

    #[inline(always)]
    pub(super) fn row(&self, row: usize) -> Row<'_> {
        let extent = self.extent(row..row + 1);
        let next = if self.dense { &self.next } else { &self.next[extent.clone()] };
        Row { next, probabilities: &self.probabilities[extent], dense: self.dense }
    }

    /// The rows, cut into pieces that fit a core's cache.
    pub(super) fn blocks(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        blocks(self.rows(), self.probabilities.len())
    }

    pub(super) fn into_owned(self) -> Transitions<'static> {
        Transitions {
            offsets: self.offsets.into_owned().into(),
            next: self.next.into_owned().into(),
            probabilities: self.probabilities.into_owned().into(),
            ..self
        }
    }

    /// A copy of the listed rows.
    pub(super) fn select(&self, rows: &[u32]) -> Transitions<'static> {
        let rows = || rows.iter().map(|&row| self.row(row as usize));
        let probabilities = rows().map(|row| row.probabilities).collect::<Vec<_>>().concat();
        if self.dense {
            return Transitions::dense(self.states, probabilities);
        }
        let next = rows().map(|row| row.next).collect::<Vec<_>>().concat();
        Transitions::sparse(self.states, offsets(rows().map(Row::len)), next, probabilities)
    }

    /// The sparse form of a dense matrix that is mostly zeros.
    pub(super) fn compressed(&self) -> Option<Transitions<'static>> {
        const SAMPLES: usize = 512;
        let entries = self.probabilities.len();
        if !self.dense || entries == 0 || entries > 16 * u32::MAX as usize {
            return None;
        }
        let samples = SAMPLES.min(entries);
        let mut filled = super::scatter(samples, entries).filter(|&k| self.probabilities[k] != 0.0);
        if filled.nth(samples / 5).is_some() {
            return None;
        }
        let pieces = parallel::map(self.blocks(), 0.3 * entries as f64, |rows| {
            let (mut lengths, mut next, mut probabilities) = (vec![], vec![], vec![]);
            for row in rows {
                let before = next.len();
                for (k, run) in self.row(row).probabilities.chunks(16).enumerate() {
                    if run.iter().fold(0, |bits, p| bits | p.to_bits()) != 0 {
                        for (j, &p) in run.iter().enumerate().filter(|(_, p)| **p != 0.0) {
                            next.push((16 * k + j) as u32);
                            probabilities.push(p);
                        }
                    }
                }
                lengths.push(next.len() - before);
            }
            (lengths, next, probabilities)
        });
        u32::try_from(pieces.iter().map(|piece| piece.1.len()).sum::<usize>()).ok()?;
        let offsets = offsets(pieces.iter().flat_map(|piece| piece.0.iter().copied()));
        let next = pieces.iter().map(|piece| &piece.1[..]).collect::<Vec<_>>().concat();
        let probabilities = pieces.iter().map(|piece| &piece.2[..]).collect::<Vec<_>>().concat();
        Some(Transitions::sparse(self.states, offsets, next, probabilities))
    }
}

/// Where rows of these lengths start, and where the last one ends.
pub(crate) fn offsets(lengths: impl Iterator<Item = usize>) -> Vec<u32> {
    let mut end = 0;
    let ends = lengths.map(|length| {
        end += length as u32;
        end
    });
    std::iter::once(0).chain(ends).collect()
}
