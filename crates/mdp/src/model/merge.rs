//! Finds pairs that share a row, as they do when the outcome depends on a post-decision state.
//!
//! A sweep then takes each distinct row's expectation once.

use core_linalg::parallel;

use super::{Row, Transitions, scatter};

/// Merging must leave at most one row in this many.
const LEAST_GAIN: usize = 4;

/// The distinct rows, and which of them each row equals, if they are few enough to be worth it.
pub(super) fn merged(transitions: &Transitions) -> Option<(Transitions<'static>, Vec<u32>)> {
    let (rows, entries) = (transitions.rows(), transitions.probabilities.len());
    let large = entries >= 1 << 14 && entries >= 3 * rows && rows >= 8 * transitions.states;
    if !large || !looks_repetitive(transitions) {
        return None;
    }
    // Each piece finds its own distinct rows, and a second round merges those.
    let piece = rows.div_ceil((entries >> 20).clamp(1, 8));
    let mut copy_of = vec![0; rows];
    let pieces = copy_of.chunks_mut(piece).enumerate();
    let found = parallel::try_map(pieces, entries as f64, |(index, copy_of)| {
        let mut table = Table::new(transitions);
        table.classify(index * piece, copy_of, rows / LEAST_GAIN)?;
        Ok::<_, ()>(table.rows)
    })
    .ok()?;
    let mut table = Table::new(transitions);
    let renumberings: Vec<Vec<u32>> =
        found.iter().map(|rows| rows.iter().map(|&row| table.find(row)).collect()).collect();
    if table.rows.len() > rows / LEAST_GAIN {
        return None;
    }
    parallel::for_each(copy_of.chunks_mut(piece).zip(renumberings), rows as f64, |(old, new)| {
        old.iter_mut().for_each(|row| *row = new[*row as usize]);
    });
    Some((transitions.select(&table.rows), copy_of))
}

/// Judges from a sample of 4√n rows. If each row has c copies, about 8c of the sampled rows recur.
fn looks_repetitive(transitions: &Transitions) -> bool {
    let samples = 4 * transitions.rows().isqrt();
    let mut rows: Vec<usize> = scatter(samples, transitions.rows()).collect();
    rows.sort_unstable();
    rows.dedup();
    let mut hashes: Vec<u32> = rows.iter().map(|&row| hash(transitions.row(row))).collect();
    hashes.sort_unstable();
    let runs = || hashes.chunk_by(|a, b| a == b);
    runs().filter(|run| run.len() > 1).count() >= 8 * LEAST_GAIN || 2 * runs().count() < rows.len()
}

/// A hash of a few entries. Rows that differ elsewhere are told apart by comparison.
#[inline(always)]
fn hash(row: Row) -> u32 {
    let Some(last) = row.len().checked_sub(1) else { return 0 };
    let entry = |k: usize| row.probabilities[k].to_bits() ^ u64::from(row.next[k]) << 8;
    let mixed = entry(0) ^ entry(last / 2).rotate_left(19) ^ entry(last).rotate_left(41);
    let mixed = (mixed ^ last as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) as u32
}

#[inline(always)]
fn same(a: Row, b: Row) -> bool {
    (a.dense || a.next == b.next) && bytes(a.probabilities) == bytes(b.probabilities)
}

fn bytes(probabilities: &[f64]) -> &[u8] {
    bytemuck::cast_slice(probabilities)
}

/// A hash table that may miss a match, and so stays quick however the hashes collide.
struct Table<'t> {
    transitions: &'t Transitions<'t>,
    /// A hash, and one more than a place in `rows`.
    slots: Vec<(u32, u32)>,
    rows: Vec<u32>,
}

impl<'t> Table<'t> {
    const PROBES: usize = 8;

    fn new(transitions: &'t Transitions<'t>) -> Self {
        Self { transitions, slots: vec![(0, 0); 1 << 10], rows: vec![] }
    }

    /// Fails once there are more than `most` distinct rows.
    fn classify(&mut self, first: usize, copy_of: &mut [u32], most: usize) -> Result<(), ()> {
        const RUN: usize = 8;
        // Where each distinct row last occurred. The rows that followed it there often follow it
        // again.
        let (mut latest, mut at) = (vec![], 0);
        while at < copy_of.len() {
            let place = self.find((first + at) as u32);
            latest.resize(self.rows.len(), at);
            let lag = at - std::mem::replace(&mut latest[place as usize], at);
            copy_of[at] = place;
            at += 1;
            while lag > 0 && at + RUN <= copy_of.len() && self.repeats(first + at, lag, RUN) {
                for at in at..at + RUN {
                    copy_of[at] = copy_of[at - lag];
                    latest[copy_of[at] as usize] = at;
                }
                at += RUN;
            }
            if self.rows.len() > most {
                return Err(());
            }
        }
        Ok(())
    }

    /// Whether `count` rows from `start` equal those that lie `lag` rows earlier.
    #[inline(always)]
    fn repeats(&self, start: usize, lag: usize, count: usize) -> bool {
        let matrix = self.transitions;
        let (now, then) =
            (matrix.extent(start..start + count), matrix.extent(start - lag..start - lag + count));
        let shift = (now.start - then.start) as u32;
        let is_aligned = |row: usize| matrix.offsets[row] - matrix.offsets[row - lag] == shift;
        let same_pattern = || {
            matrix.next[now.clone()] == matrix.next[then.clone()]
                && (start..start + count).all(is_aligned)
        };
        (matrix.dense || same_pattern())
            && bytes(&matrix.probabilities[now]) == bytes(&matrix.probabilities[then])
    }

    /// The place of the row's equal, which is added if it is new.
    #[inline(always)]
    fn find(&mut self, index: u32) -> u32 {
        let row = self.transitions.row(index as usize);
        let hash = hash(row);
        for probe in 0..Self::PROBES {
            let (known, place) = self.slots[(hash as usize + probe) & (self.slots.len() - 1)];
            let Some(place) = place.checked_sub(1) else { break };
            if known == hash && same(row, self.transitions.row(self.rows[place as usize] as usize))
            {
                return place;
            }
        }
        self.add(index, hash)
    }

    #[inline(never)]
    fn add(&mut self, index: u32, hash: u32) -> u32 {
        self.rows.push(index);
        if 4 * self.rows.len() > self.slots.len() {
            let larger = vec![(0, 0); 4 * self.slots.len()];
            let old = std::mem::replace(&mut self.slots, larger);
            old.into_iter().filter(|slot| slot.1 != 0).for_each(|slot| self.insert(slot));
        }
        self.insert((hash, self.rows.len() as u32));
        self.rows.len() as u32 - 1
    }

    fn insert(&mut self, slot: (u32, u32)) {
        let mask = self.slots.len() - 1;
        let mut places = (0..Self::PROBES).map(|probe| (slot.0 as usize + probe) & mask);
        if let Some(free) = places.find(|&place| self.slots[place].1 == 0) {
            self.slots[free] = slot;
        }
    }
}
