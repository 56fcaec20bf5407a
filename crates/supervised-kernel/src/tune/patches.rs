//! Rows that lie together, which show detail that a random part of the rows passes over.

use core_linalg::check::InputError;
use core_linalg::kernel::{Columns, Data, Expansion, Family, Kernel, Observed};
use core_linalg::parallel::blocks;
use serde::{Deserialize, Serialize};

use super::{SCAN, Tuner, gains};
use crate::repeats::Repeats;
use crate::sample::{Sample, for_tuning};
use crate::table::Table;
use crate::{Error, Penalty};

/// The places around which rows are gathered.
const PLACES: usize = 4;

/// The rows that are sifted at a time.
const BATCH: usize = 1 << 14;

/// A fit has lost detail if neighbours predict all but this share of its squared errors, and what
/// they predict is at least this share of the outputs' variance.
const LEFT: f64 = 0.25;
const LOST: f64 = 0.01;

/// The `count` rows nearest to the first few, in these units of distance. The nearest come first, so
/// that any first part is as dense as the table.
pub(super) fn nearest(table: &Table, units: &[f64], count: usize) -> Table {
    let x = table.data().x;
    let around = |anchor: usize| {
        let gap = |i: usize, a: usize| (x[(i, a)] - x[(anchor, a)]) / units[a];
        // In single precision, equal distances tie whatever the columns' units.
        let square = |i| (0..x.ncols()).map(|a| gap(i, a).powi(2)).sum::<f64>() as f32;
        let mut order: Vec<_> =
            (0..x.nrows()).map(|i| (i != anchor, square(i).to_bits(), i)).collect();
        order.select_nth_unstable(count - 1);
        order.truncate(count);
        order.sort_unstable();
        order
    };
    let orders: Vec<_> = (0..PLACES.min(count)).map(around).collect();
    let ranked = (0..count).flat_map(|rank| orders.iter().map(move |order| order[rank].2));
    let mut taken = vec![false; x.nrows()];
    table.select(ranked.filter(|&row| !std::mem::replace(&mut taken[row], true)).take(count))
}

/// Of all the rows that a fit on centres has summed, those nearest to a few random ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Patches {
    rows: Table,
    units: Vec<f64>,
}

impl Patches {
    pub fn new(sample: &Table, kernel: &Kernel) -> Self {
        let units = (0..sample.data().x.ncols()).map(|input| kernel.length_scale(input)).collect();
        Self { rows: sample.select(0..PLACES.min(sample.len())), units }
    }

    pub fn add(&mut self, chunk: &Data) {
        for batch in blocks(chunk.x.nrows(), BATCH) {
            batch.filter(|&row| chunk.weight(row) > 0.0).for_each(|row| self.rows.push(chunk, row));
            self.rows = nearest(&self.rows, &self.units, SCAN.min(self.rows.len()));
        }
    }

    /// Requires a fit whose errors at these rows are small, or nearly independent of their neighbours'.
    pub fn check_detail(&self, fit: &Expansion, sample: &Data) -> Result<(), Error> {
        let rows = Sample::of(&self.rows, SCAN, 0).settled().into_table();
        let errors = rows.data().y - fit.predict(rows.data().x)?;
        let errors = for_tuning(&Table::of(&Data::new(rows.data().x, errors.as_ref())), 0)?;
        let (repeats, rows) = (Repeats::new(&errors), errors.data());
        let sizes = Columns::of(sample.y, sample.weights)?.spreads;
        let square = |i: usize| -> f64 {
            let output = |(error, size): (&f64, &f64)| (error / size).powi(2);
            rows.weight(i) * rows.y.row(i).iter().zip(&sizes).map(output).sum::<f64>()
        };
        let before: Vec<f64> = (0..errors.len()).map(square).collect();
        let (whole, least) = (before.iter().sum::<f64>(), LOST * rows.total_weight());
        if whole <= least {
            return Ok(());
        }
        let tuner = Tuner::new(&repeats, &Penalty::Auto, true, Observed::Values, 0)?;
        let tuner = Tuner { sizes, ..tuner };
        let (kernel, ridge) = tuner.kernel(&Family::Matern32, false)?;
        let after = tuner.score(&kernel, ridge, &rows)?.squares;
        let left: f64 = after.iter().sum();
        if left < LEFT * whole && whole - left > least && gains(&before, &after) {
            return Err(Error::FineDetail { ratio: (whole / left).sqrt() });
        }
        Ok(())
    }

    /// Validates patches that may have come from a file, against the `sample`.
    pub fn check(&self, sample: &Table) -> Result<(), InputError> {
        self.rows.check()?;
        sample.check_like(&self.rows.data())?;
        core_linalg::check::length("the units", self.units.len(), sample.data().x.ncols())
    }
}
