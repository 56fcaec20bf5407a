//! Samples that the crate owns.

use core_linalg::check::{self, InputError};
use core_linalg::kernel::Data;
use faer::MatRef;
use serde::{Deserialize, Serialize};

/// Rows of inputs, outputs and any gradients, side by side.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Table {
    inputs: usize,
    outputs: usize,
    gradients: bool,
    entries: Vec<f64>,
    weights: Vec<f64>,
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
        table.entries.reserve(data.x.nrows() * table.width());
        (0..data.x.nrows()).for_each(|row| table.push(data, row));
        table
    }

    pub fn len(&self) -> usize {
        self.weights.len()
    }

    fn width(&self) -> usize {
        self.inputs + self.outputs * if self.gradients { 1 + self.inputs } else { 1 }
    }

    /// Requires entries that fill the columns, which those from a file need not.
    pub fn check(&self) -> Result<(), InputError> {
        let most = self.entries.len().max(1 << 30);
        check::range(
            "the columns",
            self.inputs as f64,
            self.inputs.max(self.outputs) < most,
            "fewer",
        )?;
        check::length("the samples", self.entries.len(), self.len().saturating_mul(self.width()))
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
        self.weights.push(data.weight(row));
    }

    /// Merges a row of `data` into the last one, which has the same inputs.
    pub fn merge(&mut self, data: &Data, row: usize) {
        let (last, width) = (self.len() - 1, self.width());
        self.weights[last] += data.weight(row);
        let share = data.weight(row) / self.weights[last];
        let parts = [Some(data.y), data.gradients].into_iter().flatten();
        let targets = parts.flat_map(|part| part.row(row).iter());
        for (mean, target) in self.entries[last * width + self.inputs..].iter_mut().zip(targets) {
            *mean += share * (target - *mean);
        }
    }

    pub fn data(&self) -> Data<'_> {
        let all = MatRef::from_row_major_slice(&self.entries, self.len(), self.width());
        let (x, rest) = all.split_at_col(self.inputs);
        let (y, gradients) = rest.split_at_col(self.outputs);
        Data { x, y, gradients: self.gradients.then_some(gradients), weights: Some(&self.weights) }
    }
}

/// The first rows of `data`, as many as there are up to `count`.
pub fn first<'a>(data: &Data<'a>, count: usize) -> Data<'a> {
    data.rows(0..count.min(data.x.nrows()))
}

/// The observations in a row: its value, and any derivatives.
pub fn kinds(data: &Data) -> usize {
    if data.gradients.is_some() { 1 + data.x.ncols() } else { 1 }
}
