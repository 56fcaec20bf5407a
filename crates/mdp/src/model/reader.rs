//! Reads any model's rows, however they are held.

use std::ops::Range;

use super::seal::Watch;
use super::{Generator, Index, Model, NO_PAIR, Outcomes, Pairs, Row, Rows};
use crate::sparse::prefetch;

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

    /// A sparse row of up to `WIDTH` entries, padded with the next row's at no probability. Short
    /// rows of uneven length would otherwise spend most of their time on mispredicted branches.
    #[inline(always)]
    pub fn short<const WIDTH: usize>(&self, pair: usize, states: usize) -> Option<Short<WIDTH>> {
        const KEEP: [u64; 16] = [!0, !0, !0, !0, !0, !0, !0, !0, 0, 0, 0, 0, 0, 0, 0, 0];
        let &[start, end] = self.offsets.get(self.row(pair)..)?.first_chunk()?;
        let padding = WIDTH.checked_sub((end - start) as usize)?;
        let keep: &[u64; WIDTH] = KEEP[8 - WIDTH + padding..].first_chunk()?;
        let next: &[u32; WIDTH] = self.next.get(start as usize..)?.first_chunk()?;
        let p: &[f64; WIDTH] = self.probabilities.get(start as usize..)?.first_chunk()?;
        // The next row may be one that is ignored, and so was never checked.
        next.iter().all(|&next| (next as usize) < states).then(|| Short {
            next: *next,
            probabilities: std::array::from_fn(|k| f64::from_bits(p[k].to_bits() & keep[k])),
        })
    }

    /// The expectation under each of some consecutive pairs of a sparse model.
    #[inline(never)]
    fn expectations<const WIDTH: usize>(
        self,
        pairs: Range<usize>,
        is_widest: bool,
        values: &[f64],
        expected: &mut [f64],
    ) {
        const RUN: usize = 32;
        for (first, expected) in pairs.step_by(RUN).zip(expected.chunks_mut(RUN)) {
            let extent =
                || self.offsets[first] as usize..self.offsets[first + expected.len()] as usize;
            if is_widest && self.row_of.is_empty() && extent().len() == WIDTH * expected.len() {
                let next = self.next[extent()].as_chunks::<WIDTH>().0;
                let rows = next.iter().zip(self.probabilities[extent()].as_chunks().0);
                for (expected, (&next, &probabilities)) in expected.iter_mut().zip(rows) {
                    *expected = Short { next, probabilities }.expect(values);
                }
                continue;
            }
            for (pair, expected) in (first..).zip(expected) {
                *expected = match self.short::<WIDTH>(pair, values.len()) {
                    Some(row) => row.expect(values),
                    None => self.sparse(pair).map_or(0.0, |row| row.expect(values)),
                };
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

/// See [`Stored::short`].
#[derive(Clone, Copy)]
pub(crate) struct Short<const WIDTH: usize> {
    pub next: [u32; WIDTH],
    pub probabilities: [f64; WIDTH],
}

impl<const WIDTH: usize> Short<WIDTH> {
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
    watch: Option<&'m Watch<'m>>,
}

impl Model<'_> {
    #[inline(always)]
    pub(crate) fn reader(&self) -> Reader<'_> {
        let Index { pairs, shared, .. } = &*self.index;
        let stored = self.matrix().map_or_else(Stored::default, |matrix| Stored {
            row_of: if shared.is_empty() { &pairs.origin } else { shared },
            offsets: &matrix.offsets,
            next: &matrix.next,
            probabilities: &matrix.probabilities,
        });
        let generator =
            if let Rows::Generated(generator) = &self.rows { Some(&**generator) } else { None };
        Reader { stored, pairs, generator, outcomes: Outcomes::default(), watch: self.watch() }
    }

    /// Writes the expectation of `values`, which must be finite, under each pair of `states`.
    pub(crate) fn expectations(&self, states: Range<usize>, values: &[f64], expected: &mut [f64]) {
        let (mut reader, pairs, longest) = (self.reader(), self.pairs(), self.index.longest_row);
        if reader.stored.offsets.is_empty() || self.row_length() > 8 {
            let all = states.flat_map(|state| pairs.of(state).map(move |pair| (state, pair)));
            return all.zip(expected).for_each(|((state, pair), expected)| {
                *expected = reader.row(state, pair).expect(values);
            });
        }
        let width = longest.min(2 * self.row_length()).clamp(1, 8);
        let read = [
            Stored::expectations::<1>,
            Stored::expectations::<2>,
            Stored::expectations::<3>,
            Stored::expectations::<4>,
            Stored::expectations::<5>,
            Stored::expectations::<6>,
            Stored::expectations::<7>,
            Stored::expectations::<8>,
        ];
        read[width - 1](reader.stored, pairs.of_all(states), width == longest, values, expected);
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
        if self.watch.is_some_and(|watch| !watch.passes(row, probabilities)) {
            // The call will be refused. Until then, any valid row keeps its arithmetic sound.
            return Row { next: &[0], probabilities: &[1.0], dense: false };
        }
        Row { next, probabilities, dense: true }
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
        move |state, pair, values| match stored.short::<4>(pair, values.len()) {
            Some(row) => row.expect(values),
            None => self.expect(state, pair, values),
        }
    }

    #[inline(never)]
    fn expect(&mut self, state: usize, pair: usize, values: &[f64]) -> f64 {
        self.row(state, pair).expect(values)
    }
}
