//! Evaluates the functions of a step on many pairs at once.

use std::ops::Range;

use core_linalg::trace::{Function, Workspace};

use super::lattice::Lattice;
use crate::model::Row;
use crate::ranks::Share;
use crate::sparse::Csr;

/// Some pairs of a state and an action in one period, with room for the results.
#[derive(Default)]
pub(super) struct Batch {
    count: usize,
    /// A row for each coordinate of the states, and then of the actions.
    coordinates: Vec<f64>,
    period: [f64; 1],
    workspace: Workspace,
    results: Vec<f64>,
}

/// The pairs in a batch, unless they have many events. The tracer's strips divide it, and rows of
/// this length do not compete for the same lines of the cache.
const PAIRS: usize = 224;

/// The outcomes that a batch may hold, which is what fits in the second-level cache.
const OUTCOMES: usize = 1 << 15;

impl Batch {
    /// Cuts `points`, each of which has so many `events`, into batches.
    pub fn cut(points: Range<usize>, events: usize) -> impl Iterator<Item = Range<usize>> + Send {
        let length = (OUTCOMES / events).clamp(1, PAIRS);
        points.clone().step_by(length).map(move |start| start..points.end.min(start + length))
    }

    /// Starts on `count` pairs for `function`, and returns their coordinates, which are zero.
    pub fn start(&mut self, function: &Function, count: usize, period: usize) -> &mut [f64] {
        (self.count, self.period) = (count, [period as f64]);
        self.coordinates.clear();
        self.coordinates.resize(count * (function.arguments()[0] + function.arguments()[1]), 0.0);
        &mut self.coordinates
    }

    /// The outputs of a function of the state, the action and the period, at some points of a lattice.
    pub fn on(
        &mut self,
        function: &Function,
        lattice: &Lattice,
        points: Range<usize>,
        period: usize,
    ) -> &[f64] {
        lattice.write(points.clone(), self.start(function, points.len(), period));
        self.evaluate(function)
    }

    /// The outputs of a function of the state, the action and the period, in a row each.
    pub fn evaluate(&mut self, function: &Function) -> &[f64] {
        let (states, actions) = self.coordinates.split_at(self.count * function.arguments()[0]);
        self.results.resize(self.count * function.outputs(), 0.0);
        let arguments = [states, actions, &self.period];
        function.eval_block(&mut self.workspace, self.count, &arguments, &mut self.results);
        &self.results
    }

    /// For each event, each pair's column, or NaN, and its chance. `outcome` gives those two, and
    /// takes the event before the period.
    pub fn outcomes(
        &mut self,
        outcome: &Function,
        events: &Lattice,
    ) -> impl Iterator<Item = (&mut [f64], &mut [f64])> {
        let count = self.count;
        let (states, actions) = self.coordinates.split_at(count * outcome.arguments()[0]);
        let mut event = vec![0.0; events.axes.len()];
        self.results.resize(2 * count * events.count(), 0.0);
        for (number, results) in self.results.chunks_exact_mut(2 * count).enumerate() {
            events.write(number..number + 1, &mut event);
            let arguments = [states, actions, &event, &self.period];
            outcome.eval_block(&mut self.workspace, count, &arguments, results);
        }
        self.results.chunks_exact_mut(2 * count).map(move |results| results.split_at_mut(count))
    }

    /// Appends each pair's row, divided by its sum, or an empty one if it is no distribution.
    pub fn push_rows(
        &mut self,
        outcome: &Function,
        events: &Lattice,
        share: &Share,
        rows: &mut Csr,
    ) {
        let (count, length) = (self.count, events.count());
        let outcomes = self.outcomes(outcome, events);
        outcomes
            .for_each(|(next, _)| share.numbering().into_iter().for_each(|own| own.renumber(next)));
        let mut end = rows.columns.len();
        rows.columns.resize(end + count * length, 0);
        rows.weights.resize(end + count * length, 0.0);
        let (columns, weights) = (&mut rows.columns[..], &mut rows.weights[..]);
        for pair in 0..count {
            let (start, mut last, mut held, mut mass) = (end, f64::NAN, 0.0, 0.0);
            let mut is_valid = true;
            for results in self.results.chunks_exact(2 * count) {
                let (column, chance) = (results[pair], results[count + pair]);
                if chance != 0.0 {
                    // Events that lead to the same place are mostly neighbours, as in a demand's tail.
                    end += usize::from(column != last);
                    held = chance + if column == last { held } else { 0.0 };
                    (columns[end - 1], weights[end - 1]) = (column as u32, held);
                    is_valid &= (chance > 0.0) & !column.is_nan();
                    (last, mass) = (column, mass + chance);
                }
            }
            if !(is_valid && Row::is_one(mass, length)) {
                end = start;
            }
            let scale = mass.recip();
            weights[start..end].iter_mut().for_each(|weight| *weight *= scale);
            rows.offsets.push(end as u32);
        }
        rows.columns.truncate(end);
        rows.weights.truncate(end);
    }
}
