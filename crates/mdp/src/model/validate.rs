//! Checks a stored matrix in one pass, and takes its checksums while it is in the cache.

use std::ops::Range;

use core_linalg::{parallel, simd};

use super::Transitions;
use crate::sparse::prefetch;

/// What a pass over the matrix found.
pub(super) struct Inspection {
    /// The rows that are not distributions, in order.
    pub bad_rows: Vec<u32>,
    pub longest_row: usize,
    pub seals: Vec<Seal>,
}

pub(super) fn inspect(transitions: &Transitions, sealed: bool) -> Inspection {
    let work = transitions.probabilities.len() as f64;
    let pieces = parallel::map(transitions.blocks(), work, |rows| {
        let entries = transitions.extent(rows.clone());
        let (clean, longest) = simd::dispatch!(|_simd| scan(transitions, rows.clone()));
        let is_bad = |&row: &usize| transitions.row(row).fault(transitions.states).is_some();
        let bad = if clean { vec![] } else { rows.clone().filter(is_bad).collect() };
        let seal =
            sealed.then(|| Seal { sum: checksum(transitions, &rows, &entries), rows, entries });
        (bad, longest, seal)
    });
    Inspection {
        bad_rows: pieces.iter().flat_map(|piece| &piece.0).map(|&row| row as u32).collect(),
        longest_row: pieces.iter().map(|piece| piece.1).max().unwrap_or(0),
        seals: pieces.into_iter().filter_map(|piece| piece.2).collect(),
    }
}

/// Whether the rows are surely distributions, and their greatest length.
#[inline(always)]
fn scan(transitions: &Transitions, rows: Range<usize>) -> (bool, usize) {
    let entries = transitions.extent(rows.clone());
    let (mut clean, mut longest) = (true, 0);
    for row in rows {
        let row = transitions.row(row);
        prefetch(row.probabilities, 256);
        prefetch(row.probabilities, 264);
        prefetch(row.next, 256);
        clean &= row.sums_to_one();
        longest = longest.max(row.len());
    }
    for &p in &transitions.probabilities[entries.clone()] {
        clean &= p >= 0.0;
    }
    let mut last = 0;
    for &next in if transitions.dense { &[] } else { &transitions.next[entries] } {
        last = last.max(next);
    }
    (clean && (last as usize) < transitions.states, longest)
}

/// The checksum of a block of rows.
#[derive(Clone, Debug)]
pub(super) struct Seal {
    rows: Range<usize>,
    entries: Range<usize>,
    sum: u64,
}

/// Whether `transitions`, which must have the sealed shape, still hold what they held.
pub(super) fn intact(transitions: &Transitions, seals: &[Seal]) -> bool {
    let check = |seal: &Seal| {
        (checksum(transitions, &seal.rows, &seal.entries) == seal.sum).then_some(()).ok_or(())
    };
    parallel::try_for_each(seals, 0.5 * transitions.probabilities.len() as f64, check).is_ok()
}

fn checksum(transitions: &Transitions, rows: &Range<usize>, entries: &Range<usize>) -> u64 {
    let sum = absorb(1, bytemuck::cast_slice(&transitions.probabilities[entries.clone()]));
    if transitions.dense {
        return sum;
    }
    let sum = absorb(sum, bytemuck::cast_slice(&transitions.next[entries.clone()]));
    absorb(sum, bytemuck::cast_slice(&transitions.offsets[rows.start..=rows.end]))
}

/// A hash that keeps up with memory: four chains of folded 128-bit products.
fn absorb(seed: u64, bytes: &[u8]) -> u64 {
    let fold = |a: u64, b: u64| {
        let product = u128::from(a ^ 0xa076_1d64_78bd_642f) * u128::from(b ^ 0xe703_7ed1_a0b4_28db);
        product as u64 ^ (product >> 64) as u64
    };
    let mut chains = [seed; 4];
    let mut take = |line: &[u8; 64]| {
        let words: [u64; 8] = bytemuck::cast(*line);
        for (lane, chain) in chains.iter_mut().enumerate() {
            *chain = fold(*chain ^ words[2 * lane], words[2 * lane + 1]);
        }
    };
    let (lines, rest) = bytes.as_chunks();
    for line in lines {
        prefetch(line, 2048);
        take(line);
    }
    let mut last = [0; 64];
    last[..rest.len()].copy_from_slice(rest);
    take(&last);
    chains.into_iter().fold(seed, fold)
}
