//! What merged rows say beyond their mean.
//!
//! Leaving out a merged row asks how well a new input is predicted. Inputs that take a few levels
//! are never new, and by that score alone a fit to them would be no better than a constant. So the
//! score also leaves out single readings, where those are independent of the others in their row.

use crate::table::{Table, robust_spreads};

/// The share of the score that leaves out single readings, when the inputs are levels and when they
/// are not. The rest keeps the fit smooth between the inputs. Indicators have nothing between.
const SHARES: [f64; 2] = [0.9, 1.0 / 3.0];

/// The share of an output's spread that rounding to single precision could change it by.
const ROUNDING: f64 = 5e-5;

/// Inputs are levels if the median row has at least this many readings, and no column has more than
/// twice as many values as it has readings.
const LEVEL_READINGS: usize = 3;

/// The readings behind each row of a table.
pub struct Repeats<'a> {
    pub table: &'a Table,
    /// Whether the inputs take so few values that independent rows share them. Otherwise rows with
    /// equal inputs and outputs are taken as copies of one record.
    pub levels: bool,
    /// The share of the score that leaves out single readings.
    share: f64,
    /// For each output, the deviation among a row's readings that rounding could cause.
    rounding: Vec<f64>,
}

impl<'a> Repeats<'a> {
    pub fn new(table: &'a Table) -> Self {
        let data = table.data();
        let mut counts = table.readings().to_vec();
        counts.sort_unstable();
        let typical = counts.get(counts.len() / 2).copied().unwrap_or(0);
        let distinct = |column: faer::ColRef<f64>| {
            let mut values: Vec<f64> = column.iter().copied().collect();
            values.sort_unstable_by(f64::total_cmp);
            values.dedup();
            values.len()
        };
        let most =
            (typical >= LEVEL_READINGS).then(|| data.x.col_iter().map(distinct).max()).flatten();
        let levels = most.is_some_and(|most| most.div_ceil(2) <= typical);
        let share =
            if most.is_some_and(|most| most <= 2) { 1.0 } else { SHARES[usize::from(!levels)] };
        // A robust spread, since one outlier could make the range so large that all noise counts as
        // rounding.
        let range = |y: faer::ColRef<f64>| y.max().zip(y.min()).map_or(0.0, |(a, b)| a - b);
        let ranges: Vec<f64> = data.y.col_iter().map(range).collect();
        let rounding =
            robust_spreads(data.y, &ranges).iter().map(|spread| ROUNDING * spread).collect();
        Self { table, levels, share, rounding }
    }

    /// The readings behind some of the same rows.
    pub fn within<'b>(&self, table: &'b Table) -> Repeats<'b> {
        Repeats { table, rounding: self.rounding.clone(), ..*self }
    }

    /// The independent readings of a row.
    pub fn independent(&self, row: usize) -> f64 {
        let mut deviations = self.table.deviations(row).iter().zip(&self.rounding);
        let differ = deviations.any(|(deviation, rounding)| deviation > rounding);
        if self.levels || differ { self.table.readings()[row] as f64 } else { 1.0 }
    }

    /// The root of the weighted sum of the squares of a row's readings about their mean.
    pub fn scatter(&self, row: usize, output: usize) -> f64 {
        self.table.deviations(row)[output] * self.table.weight(row).sqrt()
    }

    /// The share of a reading's error that is left once it is fitted, if that of its row is `left`.
    pub fn left(&self, row: usize, left: f64) -> f64 {
        let count = self.independent(row);
        ((count - 1.0 + left) / count).max(f64::MIN_POSITIVE)
    }

    /// The root of the weighted sum of a row's squared errors, when its readings are left out
    /// together and when they are left out singly. `residual` is that of the row's mean.
    pub fn errors(&self, row: usize, output: usize, residual: f64, left: f64) -> [f64; 2] {
        let scatter = self.scatter(row, output);
        let together = scatter.hypot(residual);
        if self.independent(row) == 1.0 {
            return [together; 2];
        }
        [together, scatter.hypot(residual * left) / self.left(row, left)]
    }

    /// A row's part of the score, for an output of this size.
    pub fn square(&self, row: usize, output: usize, residual: f64, left: f64, size: f64) -> f64 {
        if self.table.readings()[row] == 1 {
            return (residual / size).powi(2);
        }
        let [together, singly] = self.errors(row, output, residual, left).map(|e| e / size);
        (1.0 - self.share) * together * together + self.share * singly * singly
    }
}
