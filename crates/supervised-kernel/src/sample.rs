//! A random sample of the distinct rows of data that arrive in any order.
//!
//! Each row's inputs are hashed, and the rows with the least hashes are kept. So the sample does
//! not depend on the order of the rows or on how they are cut into chunks, and any first part of it
//! is a random sample too. Duplicates become one row, with their mean target and total weight. That
//! changes no fit, and keeps a row's twin from flattering its leave-one-out error.

use std::collections::HashMap;

use core_linalg::check::{self, InputError};
use core_linalg::kernel::{Columns, Data};
use core_linalg::random::Stream;
use serde::{Deserialize, Serialize};

use crate::table::Table;
use crate::tune::bulks;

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
    /// Their total weight.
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
        Self {
            table: table.select(kept()),
            hashes: kept().map(|row| hash(seed, data.x.row(row).iter().copied())).collect(),
            rows: table.readings().iter().fold(0, |sum, &count| sum.saturating_add(count)),
            weight: data.total_weight(),
            ..Self::new(&data, capacity, seed)
        }
    }

    /// Adds rows. Bad ones leave the sample as it was.
    pub fn add(&mut self, data: &Data) -> Result<(), InputError> {
        self.table.check_like(data)?;
        for row in (0..data.x.nrows()).filter(|&row| data.weight(row) > 0.0) {
            let hash = hash(self.seed, data.x.row(row).iter().copied());
            if hash <= self.bound {
                self.hashes.push(hash);
                self.table.push(data, row);
                if self.hashes.len() / 2 > self.capacity {
                    self.settle();
                }
            }
        }
        self.rows += data.x.nrows();
        self.weight += data.total_weight();
        Ok(())
    }

    /// Sorts the rows, merges duplicates, and drops what is beyond the capacity.
    pub fn settle(&mut self) {
        let mut order: Vec<(u64, usize)> = self.hashes.drain(..).zip(0..).collect();
        order.sort_unstable();
        let mut table = Table::like(&self.table.data());
        for (hash, row) in order {
            if self.hashes.last() == Some(&hash) {
                table.merge(table.len() - 1, &self.table, row);
            } else if table.len() < self.capacity {
                self.hashes.push(hash);
                table.copy(&self.table, row);
            } else {
                self.bound = self.hashes[table.len() - 1];
                break;
            }
        }
        self.table = table;
    }

    /// The same rows in a random order that, unlike the hashes, does not depend on the columns' units.
    pub fn reshuffled(&self) -> Self {
        let data = self.table.data();
        let mut order: Vec<usize> = (0..self.table.len()).collect();
        let compare =
            |&i: &usize, &j: &usize| data.x.row(i).iter().partial_cmp(data.x.row(j).iter());
        order.sort_unstable_by(|i, j| compare(i, j).expect("the rows are finite"));
        Stream::new(self.seed, 2).shuffle(&mut order);
        let table = self.table.select(order.iter().copied());
        Self { table, hashes: order.iter().map(|&row| self.hashes[row]).collect(), ..*self }
    }

    /// Whether no row has been dropped, as far as the last settling knows.
    pub fn is_complete(&self) -> bool {
        self.bound == u64::MAX
    }

    /// Whether `rows` more cannot make the sample drop one.
    pub fn has_room(&self, rows: usize) -> bool {
        self.table.len() + rows <= self.capacity
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Requires parts that agree, which those from a file need not.
    pub fn check(&self) -> Result<(), InputError> {
        self.table.check()?;
        check::at_least("the sample's capacity", self.capacity, 1)?;
        check::length("the sample's hashes", self.hashes.len(), self.table.len())
    }
}

/// The rows of a table, with each record merged into its first twin.
///
/// Twins differ in their inputs and outputs by little more than rounding, as when one record comes
/// from two sources. For tuning, that is as misleading as a duplicate.
pub fn without_twins(table: &Table) -> Result<Table, InputError> {
    let data = table.data();
    let sizes = |part| Columns::of(part, None).map(|columns| bulks(part, &columns.spreads));
    let parts = [(data.x, sizes(data.x)?), (data.y, sizes(data.y)?)];
    let (mut places, mut merged) = (HashMap::new(), Table::like(&data));
    for row in 0..data.x.nrows() {
        let cells = parts.iter().flat_map(|(part, sizes)| {
            let cell = move |(a, size): (usize, f64)| {
                (1e4 * (part[(row, a)] - part[(0, a)]) / size).round()
            };
            sizes.iter().copied().enumerate().map(cell)
        });
        match *places.entry(hash(0, cells)).or_insert(merged.len()) {
            place if place < merged.len() => merged.merge(place, table, row),
            _ => merged.copy(table, row),
        }
    }
    Ok(merged)
}

fn hash(seed: u64, values: impl Iterator<Item = f64>) -> u64 {
    // Adding zero gives the two zeros one pattern of bits.
    values.fold(mix(seed), |hash, value| mix(hash ^ (value + 0.0).to_bits()))
}

/// A bijection of the integers in which every bit affects every other.
fn mix(bits: u64) -> u64 {
    let round = |bits: u64| (bits ^ (bits >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    round(round(bits.wrapping_add(0x2545_f491_4f6c_dd1d))).rotate_left(29)
}
