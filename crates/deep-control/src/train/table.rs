//! Data that list a function in full, such as a truth table.
//!
//! A row that is held out of a table says nothing about new data, as there are no other inputs.

use std::collections::HashMap;

use crate::Problem;

/// A column with more values than this is taken to be continuous.
const MOST_LEVELS: usize = 16;

/// The most values in a column, if the inputs hold every point of an even grid, and equal inputs
/// have equal targets.
pub(super) fn levels(problem: &Problem) -> Option<usize> {
    let mut levels = vec![Vec::new(); problem.inputs];
    let mut targets = HashMap::new();
    let rows = problem.x.chunks_exact(problem.inputs).zip(problem.y.chunks_exact(problem.outputs));
    for (row, target) in rows {
        let mut cell = Vec::with_capacity(row.len());
        for (value, known) in row.iter().zip(&mut levels) {
            cell.push(known.iter().position(|level| level == value).unwrap_or_else(|| {
                known.push(*value);
                known.len() - 1
            }));
        }
        if cell.iter().any(|&level| level >= MOST_LEVELS)
            || *targets.entry(cell).or_insert(target) != target
        {
            return None;
        }
    }
    if !levels.iter_mut().all(|levels| evenly_spaced(levels)) {
        return None;
    }
    let counts = levels.iter().map(Vec::len);
    counts.clone().max().filter(|_| counts.fold(1, usize::saturating_mul) == targets.len())
}

fn evenly_spaced(levels: &mut [f64]) -> bool {
    /// Levels may have been rounded when they were written down.
    const UNEVENNESS: f64 = 1e-3;
    levels.sort_by(f64::total_cmp);
    levels.windows(3).all(|at| ((at[2] - at[1]) / (at[1] - at[0]) - 1.0).abs() < UNEVENNESS)
}
