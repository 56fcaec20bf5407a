//! Reads any model's rows, however they are held.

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

impl Stored<'_> {
    #[inline(always)]
    fn row(&self, pair: usize) -> usize {
        self.row_of.get(pair).map_or(pair, |&row| row as usize)
    }

    /// A sparse row of up to four entries, padded with zeros. Short rows of uneven length would
    /// otherwise spend most of their time on mispredicted branches.
    #[inline(always)]
    pub fn short(&self, pair: usize) -> Option<Short> {
        const KEEP: [u64; 8] = [!0, !0, !0, !0, 0, 0, 0, 0];
        let &[start, end] = self.offsets.get(self.row(pair)..)?.first_chunk()?;
        let keep: &[u64; 4] = KEEP[4usize.checked_sub((end - start) as usize)?..].first_chunk()?;
        let next: &[u32; 4] = self.next.get(start as usize..)?.first_chunk()?;
        let p: &[f64; 4] = self.probabilities.get(start as usize..)?.first_chunk()?;
        Some(Short {
            next: std::array::from_fn(|k| (u64::from(next[k]) & keep[k]) as usize),
            probabilities: std::array::from_fn(|k| f64::from_bits(p[k].to_bits() & keep[k])),
        })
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
pub(crate) struct Short {
    pub next: [usize; 4],
    pub probabilities: [f64; 4],
}

impl Short {
    #[inline(always)]
    pub fn expect(self, values: &[f64]) -> f64 {
        let Self { next, probabilities: p } = self;
        let term = |k: usize| p[k] * values[next[k]];
        ((term(0) + term(2)) + (term(1) + term(3))) / ((p[0] + p[2]) + (p[1] + p[3]))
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
}

impl<'m> Reader<'m> {
    /// The row of a pair of `state`.
    #[inline(always)]
    pub fn row(&mut self, state: usize, pair: usize) -> Row<'_> {
        let Stored { offsets, next, probabilities, .. } = self.stored;
        let row = self.stored.row(pair);
        if let Some(&[start, end]) = offsets.get(row..row + 2) {
            let extent = start as usize..end as usize;
            return Row {
                next: &next[extent.clone()],
                probabilities: &probabilities[extent],
                dense: false,
            };
        }
        if let Some(generator) = self.generator {
            return self.outcomes.generate(generator, state, self.pairs.action(state, pair)).1;
        }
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
