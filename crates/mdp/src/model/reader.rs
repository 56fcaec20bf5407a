//! Reads any model's rows, however they are held.

use std::ops::Range;

use core_linalg::progress::Cancelled;
use core_linalg::simd::prefetch;

use super::checksum::RowChecker;
use super::{Generator, Index, Model, NO_PAIR, Outcomes, Pairs, Row, Rows};

/// A stored matrix as plain slices. A dense one has no offsets, and a generated one has nothing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stored<'m> {
    /// Each pair's row. It is empty if that is the pair's own number.
    row_of: &'m [u32],
    offsets: &'m [u32],
    next: &'m [u32],
    probabilities: &'m [f64],
}

impl<'m> Stored<'m> {
    #[inline(always)]
    fn row(&self, pair: usize) -> usize {
        self.row_of.get(pair).map_or(pair, |&row| row as usize)
    }

    /// A sparse row of up to four entries, padded with zeros. A sweep in a scattered order would
    /// otherwise spend most of its time on mispredicted branches.
    #[inline(always)]
    pub fn short(&self, pair: usize) -> Option<Short<4>> {
        const KEEP: [u64; 8] = [!0, !0, !0, !0, 0, 0, 0, 0];
        let &[start, end] = self.offsets.get(self.row(pair)..)?.first_chunk()?;
        let keep: &[u64; 4] = KEEP[4usize.checked_sub((end - start) as usize)?..].first_chunk()?;
        let next: &[u32; 4] = self.next.get(start as usize..)?.first_chunk()?;
        let p: &[f64; 4] = self.probabilities.get(start as usize..)?.first_chunk()?;
        Some(Short {
            next: std::array::from_fn(|k| next[k] & keep[k] as u32),
            probabilities: std::array::from_fn(|k| f64::from_bits(p[k].to_bits() & keep[k])),
        })
    }

    /// The expectation under each of some consecutive pairs of a sparse model.
    #[inline(never)]
    fn expectations(self, pairs: Range<usize>, values: &[f64], expected: &mut [f64]) {
        let (next, probabilities) = (self.next, &self.probabilities[..self.next.len()]);
        if self.row_of.is_empty() {
            for (expected, ends) in expected.iter_mut().zip(self.offsets[pairs.start..].windows(2))
            {
                *expected = unrolled(next, probabilities, ends, values);
            }
        } else {
            for (expected, &row) in expected.iter_mut().zip(&self.row_of[pairs]) {
                *expected = unrolled(next, probabilities, &self.offsets[row as usize..], values);
            }
        }
    }

    /// As [`Stored::expectations`], where no row is longer than `WIDTH`. Runs of rows that all have
    /// that length need no offsets.
    #[inline(never)]
    fn mostly_full<const WIDTH: usize>(
        self,
        pairs: Range<usize>,
        values: &[f64],
        expected: &mut [f64],
    ) {
        const RUN: usize = 64;
        for (first, expected) in pairs.step_by(RUN).zip(expected.chunks_mut(RUN)) {
            let run = first..first + expected.len();
            let extent = || self.offsets[run.start] as usize..self.offsets[run.end] as usize;
            if !self.row_of.is_empty() || extent().len() != WIDTH * run.len() {
                self.expectations(run, values, expected);
                continue;
            }
            let rows = self.next[extent()].as_chunks::<WIDTH>().0.iter();
            let rows = rows.zip(self.probabilities[extent()].as_chunks().0);
            for (expected, (&next, &probabilities)) in expected.iter_mut().zip(rows) {
                *expected = Short { next, probabilities }.expect(values);
            }
        }
    }

    /// A pair's row, if the matrix is sparse.
    #[inline(always)]
    fn sparse(&self, pair: usize) -> Option<Row<'m>> {
        let &[start, end] = self.offsets.get(self.row(pair)..)?.first_chunk()?;
        let extent = start as usize..end as usize;
        let (next, probabilities) = (&self.next[extent.clone()], &self.probabilities[extent]);
        Some(Row { next, probabilities, dense: false })
    }

    /// Starts to fetch where a sparse row lies.
    #[inline(always)]
    pub fn fetch_offset(&self, pair: usize) {
        if self.row_of.is_empty() {
            prefetch(self.offsets, pair)
        } else {
            prefetch(self.row_of, pair)
        }
    }

    /// Starts to fetch a sparse row, or its two ends if it is long, well before it is read.
    #[inline(always)]
    pub fn fetch(&self, pair: usize) {
        if let Some(&[start, end]) = self.offsets.get(self.row(pair)..).and_then(<[_]>::first_chunk)
        {
            let (first, last) = (start as usize, (end as usize).wrapping_sub(1));
            [first, last].into_iter().for_each(|entry| prefetch(self.next, entry));
            [first, first + 8, last]
                .into_iter()
                .for_each(|entry| prefetch(self.probabilities, entry.min(last)));
        }
    }
}

/// The expectation under the entries between two offsets, with no loop if they are few.
#[inline(always)]
fn unrolled(next: &[u32], probabilities: &[f64], ends: &[u32], values: &[f64]) -> f64 {
    let extent = ends[0] as usize..ends[1] as usize;
    let row =
        Row { next: &next[extent.clone()], probabilities: &probabilities[extent], dense: false };
    match row.len() {
        1 => Short::<1>::of(row).expect(values),
        2 => Short::<2>::of(row).expect(values),
        3 => Short::<3>::of(row).expect(values),
        4 => Short::<4>::of(row).expect(values),
        5 => Short::<5>::of(row).expect(values),
        _ => row.expect(values),
    }
}

/// A row of a fixed length.
#[derive(Clone, Copy)]
pub(crate) struct Short<const WIDTH: usize> {
    pub next: [u32; WIDTH],
    pub probabilities: [f64; WIDTH],
}

impl<const WIDTH: usize> Short<WIDTH> {
    #[inline(always)]
    fn of(row: Row) -> Self {
        Self {
            next: std::array::from_fn(|k| row.next[k]),
            probabilities: std::array::from_fn(|k| row.probabilities[k]),
        }
    }

    #[inline(always)]
    fn expect(self, values: &[f64]) -> f64 {
        let Self { next, probabilities: p } = self;
        if WIDTH == 1 {
            return values[next[0] as usize];
        }
        // Even and odd terms are summed side by side.
        let sum = |x: [f64; WIDTH]| {
            let mut halves = [x[0], x[1 % WIDTH]];
            for k in 2..WIDTH {
                halves[k % 2] += x[k];
            }
            halves[0] + halves[1]
        };
        sum(std::array::from_fn(|k| p[k] * values[next[k] as usize])) / sum(p)
    }
}

/// A view of the rows, for one thread.
pub(crate) struct Reader<'m> {
    pub stored: Stored<'m>,
    pairs: &'m Pairs,
    generator: Option<&'m dyn Generator>,
    outcomes: Outcomes,
    row_checker: Option<&'m RowChecker<'m>>,
}

impl Model<'_> {
    #[inline(always)]
    pub(crate) fn reader(&self) -> Reader<'_> {
        debug_assert!(self.stepped().is_none(), "a step's rows must be listed first");
        let Index { pairs, shared, .. } = &*self.index;
        let stored = self.matrix().map_or_else(Stored::default, |matrix| Stored {
            row_of: if shared.is_empty() { &pairs.origin } else { shared },
            offsets: &matrix.offsets,
            next: &matrix.next,
            probabilities: &matrix.probabilities,
        });
        let generator =
            if let Rows::Generated(generator) = &self.rows { Some(&**generator) } else { None };
        Reader {
            stored,
            pairs,
            generator,
            outcomes: Outcomes::default(),
            row_checker: self.row_checker(),
        }
    }

    /// Writes the expectation of `values` under each pair of `states`.
    pub(crate) fn expectations(&self, states: Range<usize>, values: &[f64], expected: &mut [f64]) {
        let (mut reader, pairs) = (self.reader(), self.pairs());
        if !reader.stored.offsets.is_empty() {
            let (stored, own) = (reader.stored, pairs.of_all(states));
            return match self.index.longest_row {
                1 => stored.mostly_full::<1>(own, values, expected),
                2 => stored.mostly_full::<2>(own, values, expected),
                3 => stored.mostly_full::<3>(own, values, expected),
                4 => stored.mostly_full::<4>(own, values, expected),
                _ => stored.expectations(own, values, expected),
            };
        }
        let all = states.flat_map(|state| pairs.of(state).map(move |pair| (state, pair)));
        for ((state, pair), expected) in all.zip(expected) {
            *expected = reader.row(state, pair).expect(values);
        }
    }
}

impl<'m> Reader<'m> {
    /// The row of a pair of `state`.
    #[inline(always)]
    pub fn row(&mut self, state: usize, pair: usize) -> Row<'_> {
        if let Some(row) = self.stored.sparse(pair) {
            return row;
        }
        if let Some(generator) = self.generator {
            return self.outcomes.generate(generator, state, self.pairs.action(state, pair)).1;
        }
        let (Stored { next, probabilities, .. }, row) = (self.stored, self.stored.row(pair));
        let probabilities = &probabilities[row * next.len()..][..next.len()];
        if self.row_checker.is_some_and(|row_checker| !row_checker.passes(row, probabilities)) {
            // The call will end in `Error::Changed`. Until then, any valid row keeps the solver
            // from panicking.
            return Row { next: &[0], probabilities: &[1.0], dense: false };
        }
        Row { next, probabilities, dense: true }
    }

    /// Calls `visit` with the state, the pair and the next state of each move out of an `open` state.
    #[inline(always)]
    pub fn for_each_move(
        &mut self,
        open: &[bool],
        mut visit: impl FnMut(usize, usize, usize),
    ) -> Result<(), Cancelled> {
        let Stored { row_of, offsets, next, probabilities } = self.stored;
        // Rows that lie in the pairs' order are read straight through.
        let is_plain = row_of.is_empty() && !offsets.is_empty();
        for (state, ends) in self.pairs.first.windows(2).enumerate().filter(|at| open[at.0]) {
            crate::report_now_and_then("searching the states", state, open.len())?;
            for pair in ends[0] as usize..ends[1] as usize {
                if !is_plain {
                    self.row(state, pair).support().for_each(|next| visit(state, pair, next));
                    continue;
                }
                for entry in offsets[pair] as usize..offsets[pair + 1] as usize {
                    if probabilities[entry] > 0.0 {
                        visit(state, pair, next[entry] as usize);
                    }
                }
            }
        }
        Ok(())
    }

    /// The row of a policy's pair, which is empty in a terminal state.
    #[inline(always)]
    pub fn chosen(&mut self, state: usize, pair: u32) -> Row<'_> {
        if pair == NO_PAIR { Row::EMPTY } else { self.row(state, pair as usize) }
    }

    /// A function of a state, its pair and some values that gives their expectation, and is
    /// quickest on short rows.
    #[inline(always)]
    pub fn expectation(mut self) -> impl FnMut(usize, usize, &[f64]) -> f64 + 'm {
        let stored = self.stored;
        #[inline(always)]
        move |state, pair, values| match stored.short(pair) {
            Some(row) => row.expect(values),
            None => self.expect(state, pair, values),
        }
    }

    #[inline(never)]
    fn expect(&mut self, state: usize, pair: usize, values: &[f64]) -> f64 {
        self.row(state, pair).expect(values)
    }
}
