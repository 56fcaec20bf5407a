//! A random sample of the distinct rows of data that arrive in any order.
//!
//! Each row's inputs are hashed, and the rows with the least hashes are kept. So the sample does
//! not depend on the order of the rows or on how they are cut into chunks, and any first part of it
//! is a random sample too. Duplicates become one row, with their mean target and total weight. That
//! changes no fit, and keeps a copy of a row from predicting it when it is left out.

use std::collections::HashMap;

use core_linalg::check::{self, InputError};
use core_linalg::kernel::{Columns, Data};
use core_linalg::random::Stream;
use core_linalg::{parallel, simd};
use faer::MatRef;
use serde::{Deserialize, Serialize};

use crate::table::{Table, robust_spreads};

/// The rows that are hashed at a time.
const BATCH: usize = 1 << 17;

/// Rows are near duplicates if they agree to one part in this many of each column's spread.
const RESOLUTION: f64 = 1e4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    seed: u64,
    capacity: usize,
    table: Table,
    hashes: Vec<u64>,
    /// The greatest hash that can still be kept. It falls once a row has been dropped.
    bound: u64,
    /// All the rows seen.
    pub rows: usize,
    /// Their total weight, in the table's unit.
    pub weight: f64,
}

impl Sample {
    /// An empty sample for rows like those of `data`.
    pub fn new(data: &Data, capacity: usize, seed: u64) -> Self {
        let (table, hashes) = (Table::like(data), Vec::new());
        Self { seed, capacity, table, hashes, bound: u64::MAX, rows: 0, weight: 0.0 }
    }

    /// A sample that has yet to be settled, of rows that may have been merged before.
    pub fn of(table: &Table, capacity: usize, seed: u64) -> Self {
        let data = table.data();
        let kept = || (0..table.len()).filter(|&row| table.weight(row) > 0.0);
        let hashes = hashes(seed, data.x);
        Self {
            table: table.select(kept()),
            hashes: kept().map(|row| hashes[row]).collect(),
            rows: table.readings().iter().fold(0, |sum, &count| sum.saturating_add(count)),
            weight: data.total_weight(),
            ..Self::new(&data, capacity, seed)
        }
    }

    /// Adds rows. Bad ones leave the sample as it was.
    pub fn add(&mut self, data: &Data) -> Result<(), InputError> {
        self.add_watched(data, |_| Ok(()))
    }

    /// The same, telling `report` how many rows are done. If that fails, only those were added.
    pub fn add_watched<E: From<InputError>>(
        &mut self,
        data: &Data,
        report: impl Fn(usize) -> Result<(), E>,
    ) -> Result<(), E> {
        self.table.check_like(data)?;
        for rows in parallel::blocks(data.x.nrows(), BATCH) {
            report(rows.start)?;
            let batch = data.rows(rows);
            let found = self.candidates(&batch);
            self.table.reserve(found.len().min(self.capacity.saturating_add(1)));
            for (hash, row) in found {
                self.hashes.push(hash);
                self.table.push(&batch, row);
                if self.hashes.len() / 2 > self.capacity {
                    self.settle();
                }
            }
        }
        self.rows = self.rows.saturating_add(data.x.nrows());
        self.weight += data.total_weight() / self.table.unit();
        Ok(())
    }

    /// The hashes and places of the rows that may be kept, in order. If they exceed the capacity,
    /// one extra is included, so that `settle` sees that rows were dropped.
    fn candidates(&self, data: &Data) -> Vec<(u64, usize)> {
        let open = |&(hash, row): &(u64, usize)| hash <= self.bound && data.weight(row) > 0.0;
        let all = hashes(self.seed, data.x);
        // Hashes are uniform, so unless rows repeat, enough of them lie below this.
        let share = (1.1 * self.capacity as f64 + 100.0) / all.len() as f64;
        let mut found = Vec::new();
        for limit in [(share * u64::MAX as f64) as u64, u64::MAX] {
            found =
                all.iter().copied().zip(0..).filter(|row| row.0 <= limit && open(row)).collect();
            found.sort_unstable();
            if let Some(spare) = found.chunk_by(|a, b| a.0 == b.0).nth(self.capacity) {
                let last = spare[0];
                found.truncate(found.partition_point(|&row| row <= last));
                break;
            } else if limit >= self.bound {
                break;
            }
        }
        found
    }

    /// Sorts the rows, merges duplicates, and drops what is beyond the capacity.
    fn settle(&mut self) {
        if !self.hashes.is_sorted_by(|a, b| a < b) {
            let mut order: Vec<(u64, usize)> = self.hashes.drain(..).zip(0..).collect();
            order.sort_unstable();
            let mut table = self.table.emptied();
            for equal in order.chunk_by(|a, b| a.0 == b.0).take(self.capacity.saturating_add(1)) {
                self.hashes.push(equal[0].0);
                table.copy(&self.table, equal[0].1);
                equal[1..].iter().for_each(|row| table.merge(table.len() - 1, &self.table, row.1));
            }
            self.table = table;
        }
        if self.hashes.len() > self.capacity {
            self.bound = self.hashes[self.capacity - 1];
            self.hashes.truncate(self.capacity);
            self.table.truncate(self.capacity);
        }
    }

    /// The sample of the rows so far: distinct, sorted by their hashes, and within the capacity.
    pub fn settled(mut self) -> Self {
        self.settle();
        self
    }

    /// Brings extreme weights near one: see [`Table::normalize`].
    pub fn normalize(&mut self) {
        let before = self.table.unit();
        self.table.normalize();
        self.weight *= before / self.table.unit();
    }

    /// Puts the rows in a random order that, unlike the hashes, does not depend on the columns' units.
    pub fn reshuffle(&mut self) {
        let mut order = random_order(self.table.data().x, self.seed);
        // In place, as fresh pages cost more than the copying.
        for start in 0..order.len() {
            let mut place = start;
            loop {
                let from = std::mem::replace(&mut order[place], place);
                if from == start || from == place {
                    break;
                }
                self.table.swap(place.min(from), place.max(from));
                self.hashes.swap(place, from);
                place = from;
            }
        }
    }

    /// Holds the weights of a complete sample to a multiple of their cap.
    pub fn cap_weights(&mut self, multiple: f64) {
        self.table.cap_weights(multiple);
        self.weight = self.table.data().total_weight();
    }

    /// The total weight of all the rows, were the few heaviest capped.
    pub fn capped_weight(&self) -> f64 {
        let (table, cap) = (&self.table, self.table.weight_cap());
        let kept: f64 = (0..table.len()).map(|row| table.weight(row).min(cap)).sum();
        let readings: f64 = table.readings().iter().map(|&count| count as f64).sum();
        self.weight.min(kept * (self.rows as f64 / readings))
    }

    /// Whether no row has been dropped, as far as the last settling knows.
    pub fn is_complete(&self) -> bool {
        self.bound == u64::MAX
    }

    /// Whether `rows` more cannot make the sample drop one.
    pub fn has_room(&self, rows: usize) -> bool {
        self.table.len().saturating_add(rows) <= self.capacity
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn into_table(self) -> Table {
        self.table
    }

    /// Validates a value that may have come from a file.
    pub fn check(&self) -> Result<(), InputError> {
        self.table.check()?;
        check::at_least("the sample's capacity", self.capacity, 1)?;
        check::length("the sample's hashes", self.hashes.len(), self.table.len())
    }
}

/// The rows of a table, with near duplicates merged and the weights capped.
///
/// Near duplicates differ in their inputs and outputs by little more than rounding, as when one record comes
/// from two sources. For tuning, that is as misleading as a duplicate.
pub fn for_tuning(table: &Table, seed: u64) -> Result<Table, InputError> {
    let data = table.data();
    let sizes =
        |part| Columns::of(part, None).map(|columns| robust_spreads(part, &columns.spreads));
    let parts = [(data.x, sizes(data.x)?), (data.y, sizes(data.y)?)];
    let (mut places, mut merged) = (HashMap::new(), table.emptied());
    let [x, y] = parts.map(|(part, sizes)| {
        hash_rows(0, part.shape(), |i, a| {
            (RESOLUTION * (part[(i, a)] - part[(0, a)]) / sizes[a]).round()
        })
    });
    for (row, cell) in x.into_iter().zip(y).enumerate() {
        match *places.entry(cell).or_insert(merged.len()) {
            place if place < merged.len() => merged.merge(place, table, row),
            _ => merged.copy(table, row),
        }
    }
    if merged.len() < table.len() {
        // Tuning holds rows back by their place, so they take the order that they would have had
        // without the duplicates.
        merged = merged.select(random_order(merged.data().x, seed));
    }
    merged.cap_weights(1.0);
    Ok(merged)
}

/// A random order of distinct rows. It depends only on their ranks, and so not on the columns' units.
fn random_order(x: MatRef<f64>, seed: u64) -> Vec<usize> {
    let mut order: Vec<(f64, usize)> = x.col(0).iter().copied().zip(0..).collect();
    let whole = |i: usize, j: usize| x.row(i).iter().partial_cmp(x.row(j).iter());
    order.sort_unstable_by(|a, b| {
        let order = if a.0 == b.0 { whole(a.1, b.1) } else { a.0.partial_cmp(&b.0) };
        order.expect("the rows are finite")
    });
    let mut order: Vec<usize> = order.into_iter().map(|row| row.1).collect();
    Stream::new(seed, 2).shuffle(&mut order);
    order
}

fn hashes(seed: u64, x: MatRef<f64>) -> Vec<u64> {
    hash_rows(seed, x.shape(), |i, a| x[(i, a)])
}

/// A hash of each row of a matrix. Saved streams hold these, so they must not change.
fn hash_rows(
    seed: u64,
    (rows, columns): (usize, usize),
    entry: impl Fn(usize, usize) -> f64 + Sync,
) -> Vec<u64> {
    // Several rows at a time hide the latency of the multiplications.
    const GROUP: usize = 8;
    let mut hashes = vec![[mix(seed); GROUP]; rows.div_ceil(GROUP)];
    let parts = hashes.chunks_mut(64).zip((0..).step_by(64 * GROUP));
    parallel::for_each(parts, (rows * columns) as f64, |(groups, start)| {
        simd::dispatch!(
            |_simd| for (group, top) in groups.iter_mut().zip((start..).step_by(GROUP)) {
                let mut state = *group;
                for a in 0..columns {
                    let entries: [f64; GROUP] =
                        std::array::from_fn(|i| entry((top + i).min(rows - 1), a));
                    // Adding zero gives the two zeros one pattern of bits.
                    for (hash, entry) in state.iter_mut().zip(entries) {
                        *hash = mix(*hash ^ (entry + 0.0).to_bits());
                    }
                }
                *group = state;
            }
        );
    });
    let mut hashes = hashes.into_flattened();
    hashes.truncate(rows);
    hashes
}

/// A bijection of the integers in which every bit affects every other.
#[inline(always)]
fn mix(bits: u64) -> u64 {
    let round = |bits: u64| (bits ^ (bits >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    round(round(bits.wrapping_add(0x2545_f491_4f6c_dd1d))).rotate_left(29)
}
