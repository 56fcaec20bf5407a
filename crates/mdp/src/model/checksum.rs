//! Checksums, by which a model knows that borrowed arrays still hold what was validated.

use std::ops::Range;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use core_linalg::parallel;
use core_linalg::simd::prefetch;

use super::Transitions;

/// The checksum of a block of rows.
#[derive(Clone, Debug)]
pub(super) struct Checksum {
    rows: Range<usize>,
    entries: Range<usize>,
    sum: u64,
}

impl Checksum {
    pub fn new(transitions: &Transitions, rows: Range<usize>) -> Self {
        let entries = transitions.extent(rows.clone());
        Self { sum: hash_rows(transitions, &rows, &entries), rows, entries }
    }
}

/// Whether each row has its own checksum, for a [`RowChecker`].
pub(super) fn is_by_row(transitions: &Transitions) -> bool {
    transitions.dense && transitions.states >= 256
}

/// Whether `transitions`, which must have the shape that was summed, still hold what they held.
pub(super) fn intact(transitions: &Transitions, checksums: &[Checksum]) -> bool {
    let check = |checksum: &Checksum| {
        (hash_rows(transitions, &checksum.rows, &checksum.entries) == checksum.sum)
            .then_some(())
            .ok_or(())
    };
    parallel::try_for_each(checksums, 0.5 * transitions.probabilities.len() as f64, check).is_ok()
}

/// Checks each long dense row when a call first reads it, since most are never read.
pub(super) struct RowChecker<'w> {
    checksums: &'w [Checksum],
    verdicts: Vec<AtomicU8>,
}

impl<'w> RowChecker<'w> {
    const UNREAD: u8 = 0;
    const INTACT: u8 = 1;
    const CHANGED: u8 = 2;

    pub fn new(checksums: &'w [Checksum]) -> Self {
        Self { checksums, verdicts: checksums.iter().map(|_| Self::UNREAD.into()).collect() }
    }

    /// Whether `row`, which holds these `probabilities`, still has its checksum.
    #[inline(never)]
    pub fn passes(&self, row: usize, probabilities: &[f64]) -> bool {
        let verdict = &self.verdicts[row];
        if verdict.load(Relaxed) == Self::UNREAD {
            let is_intact =
                absorb(1, bytemuck::cast_slice(probabilities)) == self.checksums[row].sum;
            verdict.fetch_max(if is_intact { Self::INTACT } else { Self::CHANGED }, Relaxed);
        }
        verdict.load(Relaxed) == Self::INTACT
    }

    pub fn saw_change(&self) -> bool {
        self.verdicts.iter().any(|verdict| verdict.load(Relaxed) == Self::CHANGED)
    }
}

fn hash_rows(transitions: &Transitions, rows: &Range<usize>, entries: &Range<usize>) -> u64 {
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
