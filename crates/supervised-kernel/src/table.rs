//! Samples that the crate owns.

use core_linalg::check::{self, InputError};
use core_linalg::kernel::{Data, Moments, RidgeError};
use faer::{ColRef, MatRef};
use serde::{Deserialize, Serialize};

/// The rows of a random sample that suffice for a column's deciles.
const DECILE_ROWS: usize = 2000;

/// Rows of inputs, outputs and any gradients, side by side.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Table {
    inputs: usize,
    outputs: usize,
    gradients: bool,
    entries: Vec<f64>,
    /// In multiples of `unit`, or of one if there is none.
    weights: Vec<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unit: Option<f64>,
    /// How many rows were merged into each.
    readings: Vec<usize>,
    /// The weighted standard deviation of those rows' outputs, as `[row][output]`.
    deviations: Vec<f64>,
}

impl Table {
    /// No rows, and the columns of `data`.
    pub fn like(data: &Data) -> Self {
        let (inputs, outputs) = (data.x.ncols(), data.y.ncols());
        Self { inputs, outputs, gradients: data.gradients.is_some(), ..Self::default() }
    }

    /// A copy of `data`.
    pub fn of(data: &Data) -> Self {
        let mut table = Self::like(data);
        table.reserve(data.x.nrows());
        (0..data.x.nrows()).for_each(|row| table.push(data, row));
        table
    }

    /// No rows, with these columns and this unit of weight.
    pub fn emptied(&self) -> Self {
        Self { unit: self.unit, ..Self::like(&self.data()) }
    }

    pub fn reserve(&mut self, rows: usize) {
        self.entries.reserve(rows * self.width());
    }

    /// The caller's weight that counts as one here. Ridges are in the same unit.
    pub fn unit(&self) -> f64 {
        self.unit.unwrap_or(1.0)
    }

    pub fn set_unit(&mut self, unit: f64) {
        let factor = self.unit() / unit;
        self.weights.iter_mut().for_each(|weight| *weight *= factor);
        self.unit = Some(unit).filter(|&unit| unit != 1.0);
    }

    /// Changes the unit of weights that are far from one, whose products could leave the range of
    /// `f64`. A power of four changes no digit, even of a root.
    pub fn normalize(&mut self) {
        let greatest = self.weights.iter().copied().fold(0.0, f64::max);
        if greatest > 0.0 && !(1e-6..1e6).contains(&greatest) {
            let power = (greatest.log2() / 2.0).clamp(-500.0, 500.0);
            self.set_unit(self.unit() * 4f64.powi(power as i32));
        }
    }

    /// Ten times the largest weight, leaving aside the five heaviest rows or a tenth of the rows,
    /// whichever is fewer.
    ///
    /// A few heavier rows, such as one that pins the fit, must not choose settings for all the others.
    pub fn weight_cap(&self) -> f64 {
        let (mut sorted, place) = (self.weights.clone(), self.len() - 1 - (self.len() / 10).min(5));
        10.0 * *sorted.select_nth_unstable_by(place, f64::total_cmp).1
    }

    /// Holds the weights to a multiple of [`Self::weight_cap`].
    pub fn cap_weights(&mut self, multiple: f64) {
        let cap = multiple * self.weight_cap();
        self.weights.iter_mut().for_each(|weight| *weight = weight.min(cap));
    }

    /// Adds the caller's rows to sums that are in this table's unit.
    pub fn sum(&self, rows: &Data, moments: &mut Moments) -> Result<(), RidgeError> {
        let Some(unit) = self.unit else { return moments.add(rows) };
        rows.check()?;
        let weights: Vec<f64> = (0..rows.x.nrows()).map(|row| rows.weight(row) / unit).collect();
        moments.add(&rows.with_weights(&weights))
    }

    pub fn len(&self) -> usize {
        self.weights.len()
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights[row]
    }

    pub fn readings(&self) -> &[usize] {
        &self.readings
    }

    pub fn deviations(&self, row: usize) -> &[f64] {
        &self.deviations[row * self.outputs..][..self.outputs]
    }

    fn width(&self) -> usize {
        self.inputs + self.outputs * if self.gradients { 1 + self.inputs } else { 1 }
    }

    /// Validates a table that may have come from a file.
    pub fn check(&self) -> Result<(), InputError> {
        let most = self.entries.len().max(1 << 30);
        check::range(
            "the columns",
            self.inputs as f64,
            self.inputs.max(self.outputs) < most,
            "fewer",
        )?;
        check::length("the samples", self.entries.len(), self.len().saturating_mul(self.width()))?;
        check::length("the readings", self.readings.len(), self.len())?;
        check::length("the deviations", self.deviations.len(), self.len() * self.outputs)?;
        check::positive("the unit of the weights", self.unit())?;
        check::finite_slice("the deviations", &self.deviations)?;
        self.data().check()
    }

    /// Requires `data` to be valid, and to have this table's columns.
    pub fn check_like(&self, data: &Data) -> Result<(), InputError> {
        let rows = data.x.nrows();
        check::shape("x", data.x, rows, self.inputs)?;
        check::shape("y", data.y, rows, self.outputs)?;
        data.check()?;
        let found = data.gradients.map_or(0, |gradients| gradients.ncols());
        check::length("each row of gradients", found, self.width() - self.inputs - self.outputs)
    }

    pub fn push(&mut self, data: &Data, row: usize) {
        for part in [Some(data.x), Some(data.y), data.gradients].into_iter().flatten() {
            match part.row(row).try_as_row_major() {
                Some(row) => self.entries.extend_from_slice(row.as_slice()),
                None => self.entries.extend(part.row(row).iter()),
            }
        }
        self.weights.push(data.weight(row) / self.unit());
        self.readings.push(1);
        self.deviations.resize(self.len() * self.outputs, 0.0);
    }

    /// Some of the rows, in this order.
    pub fn select(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let (mut table, rows) = (self.emptied(), rows.into_iter());
        table.reserve(rows.size_hint().0);
        rows.for_each(|row| table.copy(self, row));
        table
    }

    /// Keeps the first rows.
    pub fn truncate(&mut self, rows: usize) {
        self.entries.truncate(rows.saturating_mul(self.width()));
        self.deviations.truncate(rows.saturating_mul(self.outputs));
        self.weights.truncate(rows);
        self.readings.truncate(rows);
    }

    /// Exchanges two rows, of which `first` is the earlier.
    pub fn swap(&mut self, first: usize, second: usize) {
        let width = self.width();
        for (rows, width) in [(&mut self.entries, width), (&mut self.deviations, self.outputs)] {
            let (before, after) = rows.split_at_mut(second * width);
            before[first * width..][..width].swap_with_slice(&mut after[..width]);
        }
        self.weights.swap(first, second);
        self.readings.swap(first, second);
    }

    /// Adds a row of a table with the same columns.
    pub fn copy(&mut self, from: &Self, row: usize) {
        self.entries.extend_from_slice(&from.entries[row * from.width()..][..from.width()]);
        self.weights.push(from.weights[row]);
        self.readings.push(from.readings[row]);
        self.deviations.extend_from_slice(from.deviations(row));
    }

    /// Merges a row of a table with the same columns into the row `place`, which keeps its inputs.
    pub fn merge(&mut self, place: usize, from: &Self, row: usize) {
        let width = self.width();
        self.weights[place] += from.weights[row];
        self.readings[place] = self.readings[place].saturating_add(from.readings[row]);
        let share = from.weights[row] / self.weights[place];
        let means = &mut self.entries[place * width..][self.inputs..width];
        let targets = &from.entries[row * width..][self.inputs..width];
        let (own, other) = ((1.0 - share).sqrt(), share.sqrt());
        for (o, theirs) in from.deviations(row).iter().enumerate() {
            let deviation = &mut self.deviations[place * self.outputs + o];
            let between = own * other * (targets[o] - means[o]);
            *deviation = (own * *deviation).hypot(other * theirs).hypot(between);
        }
        means.iter_mut().zip(targets).for_each(|(mean, target)| *mean += share * (target - *mean));
    }

    pub fn data(&self) -> Data<'_> {
        let all = MatRef::from_row_major_slice(&self.entries, self.len(), self.width());
        let (x, rest) = all.split_at_col(self.inputs);
        let (y, gradients) = rest.split_at_col(self.outputs);
        Data { x, y, gradients: self.gradients.then_some(gradients), weights: Some(&self.weights) }
    }
}

/// Each column's standard deviation as its deciles imply it, which outliers do not inflate. Where
/// the deciles are equal, it is the entry in `spreads`.
pub fn robust_spreads(x: MatRef<f64>, spreads: &[f64]) -> Vec<f64> {
    let robust = |(column, spread): (ColRef<f64>, &f64)| {
        let mut values: Vec<f64> = column.iter().take(DECILE_ROWS).copied().collect();
        let count = values.len();
        let mut decile = |k| *values.select_nth_unstable_by(count * k / 10, f64::total_cmp).1;
        // A normal variable's first and last deciles are 2.56 deviations apart.
        let found = (decile(9) - decile(1)) / 2.56;
        if found > 0.0 && spread.is_finite() { found } else { *spread }
    };
    x.col_iter().zip(spreads).map(robust).collect()
}

/// The first rows of `data`, as many as there are up to `count`.
pub fn first<'a>(data: &Data<'a>, count: usize) -> Data<'a> {
    data.rows(0..count.min(data.x.nrows()))
}

/// The observations in a row: its value, and any derivatives.
pub fn kinds(data: &Data) -> usize {
    if data.gradients.is_some() { 1 + data.x.ncols() } else { 1 }
}
