//! Checks a stored matrix in one pass, and takes its checksums while it is in the cache.

use std::ops::Range;

use core_linalg::progress::{self, Cancelled};
use core_linalg::simd::prefetch;
use core_linalg::{parallel, simd};

use super::Transitions;
use super::checksum::{self, Checksum};

/// What a pass over the matrix found.
pub(super) struct Inspection {
    /// The rows that are not distributions, in order.
    pub bad_rows: Vec<u32>,
    pub longest_row: usize,
    pub checksums: Vec<Checksum>,
}

pub(super) fn inspect(
    transitions: &Transitions,
    takes_checksums: bool,
) -> Result<Inspection, Cancelled> {
    let work = transitions.probabilities.len() as f64;
    let pieces = parallel::try_map(transitions.blocks(), work, |rows| {
        if work > 1e7 {
            progress::report("checking the model", rows.start, Some(transitions.rows()))?;
        }
        let (mut clean, mut longest, mut checksums) = (true, 0, vec![]);
        let step = if checksum::is_by_row(transitions) { 1 } else { rows.len() };
        for part in rows.clone().step_by(step).map(|start| start..start + step) {
            let checksum = || Checksum::new(transitions, part.clone());
            // The first of the two passes loads the rows from memory. The checksum does that faster
            // if they are dense.
            checksums.extend((takes_checksums && transitions.dense).then(checksum));
            let found = simd::dispatch!(|_simd| scan(transitions, part.clone()));
            checksums.extend((takes_checksums && !transitions.dense).then(checksum));
            (clean, longest) = (clean && found.0, longest.max(found.1));
        }
        let is_bad = |&row: &usize| transitions.row(row).fault(transitions.states).is_some();
        let bad = if clean { vec![] } else { rows.clone().filter(is_bad).collect() };
        Ok((bad, longest, checksums))
    })?;
    Ok(Inspection {
        bad_rows: pieces.iter().flat_map(|piece| &piece.0).map(|&row| row as u32).collect(),
        longest_row: pieces.iter().map(|piece| piece.1).max().unwrap_or(0),
        checksums: pieces.into_iter().flat_map(|piece| piece.2).collect(),
    })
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
