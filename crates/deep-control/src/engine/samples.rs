//! From a problem's rows to blocks.

use core_linalg::simd::{dispatch, prefetch};

use super::tiles::{self, Matrix};
use crate::scratch::{Number, with_scratch};
use crate::{Problem, Scaling};

/// Rows of this many entries are transposed in registers.
const WIDE: usize = 32;

/// Some of a problem's samples.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Samples<'a> {
    /// From the first number up to the second.
    Range(usize, usize),
    Listed(&'a [usize]),
}

impl Problem<'_> {
    pub(crate) fn all(&self) -> Samples<'static> {
        Samples::Range(0, self.samples())
    }
}

impl Samples<'_> {
    pub fn len(self) -> usize {
        match self {
            Self::Range(start, end) => end - start,
            Self::Listed(list) => list.len(),
        }
    }

    pub fn get(self, place: usize) -> usize {
        match self {
            Self::Range(start, _) => start + place,
            Self::Listed(list) => list[place],
        }
    }

    /// One of `parts` nearly equal parts, which start at multiples of `line`.
    pub fn part(self, index: usize, parts: usize, line: usize) -> Self {
        let edge =
            |index: usize| (self.len().div_ceil(line) * index / parts * line).min(self.len());
        match self {
            Self::Range(start, _) => Self::Range(start + edge(index), start + edge(index + 1)),
            Self::Listed(list) => Self::Listed(&list[edge(index)..edge(index + 1)]),
        }
    }
}

/// Writes `share` times each sample's weight to its lane, and zero to the spare lanes.
pub(super) fn fill_shares<T: Number>(
    problem: &Problem,
    samples: Samples,
    share: f64,
    lanes: &mut [T],
) {
    let (used, spare) = lanes.split_at_mut(samples.len());
    match &problem.weights {
        None => used.fill(T::of(share)),
        Some(weights) => {
            let share = share / problem.mean_weight;
            for (place, lane) in used.iter_mut().enumerate() {
                *lane = T::of(share * weights[samples.get(place)]);
            }
        }
    }
    spare.fill(T::ZERO);
}

/// Copies some of `rows` to a block, in the network's units. The last sample fills any spare lanes,
/// so that they stay finite whenever it does.
pub(super) fn gather<T: Number>(
    rows: &[f64],
    units: &Scaling,
    samples: Samples,
    n: usize,
    block: &mut [T],
) {
    let (offset, inverse) = (units.offset(), units.inverse());
    let (width, last) = (offset.len(), samples.len() - 1);
    if width >= WIDE {
        return gather_by_rows(rows, units, samples, n, block);
    }
    for first in (0..n).step_by(8) {
        let mut lines: [&[f64]; 8] = [&[]; 8];
        for (lane, line) in lines.iter_mut().enumerate() {
            *line = &rows[samples.get(last.min(first + lane)) * width..][..width];
        }
        for (j, (offset, inverse)) in offset.iter().zip(inverse).enumerate() {
            let mut column = [T::ZERO; 8];
            for lane in 0..8 {
                column[lane] = T::of((lines[lane][j] - offset) * inverse);
            }
            block[j * n + first..][..8].copy_from_slice(&column);
        }
    }
}

/// As [`gather`], for rows that fill several registers.
fn gather_by_rows<T: Number>(
    rows: &[f64],
    units: &Scaling,
    samples: Samples,
    n: usize,
    block: &mut [T],
) {
    let (width, last) = (units.offset().len(), samples.len() - 1);
    let start = |place: usize| samples.get(place.min(last)) * width;
    let stride = width.next_multiple_of(T::LINE);
    with_scratch(T::LINE * stride, |lines: &mut [T]| {
        for first in (0..n).step_by(T::LINE) {
            for (place, line) in (first..).zip(lines.chunks_exact_mut(stride)) {
                // The rows of a shuffled batch are scattered, so the hardware cannot prefetch them.
                let ahead = start(place + 2);
                (0..width).step_by(f64::LINE).for_each(|j| prefetch(rows, ahead + j));
                dispatch!(|_simd| standardise(&rows[start(place)..], units, line));
            }
            let lines = Matrix::new(lines, T::LINE, stride).some_columns(0, width);
            tiles::transpose(lines, &mut block[first..], n);
        }
    });
}

#[inline(always)]
fn standardise<T: Number>(row: &[f64], units: &Scaling, line: &mut [T]) {
    let terms = row.iter().zip(units.offset()).zip(units.inverse());
    for (entry, ((value, offset), inverse)) in line.iter_mut().zip(terms) {
        *entry = T::of((value - offset) * inverse);
    }
}
