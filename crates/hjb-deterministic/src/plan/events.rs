//! Short events in time, such as a dose or a gust, which may fall between a mesh's points and so
//! leave no trace in its estimated error.

use core_linalg::trace::{Function, Workspace};

use super::mesh::Mesh;
use super::path::Start;
use crate::Clock;

/// The cells into which a plan's time is cut, and at whose edges the problem is read.
const CELLS: usize = 1 << 14;
/// A stage is halved if a signal leaves its chord by this share of the signal's range.
const BULGE: f64 = 0.03;
/// A range below this share of a signal's size is rounding.
const ROUNDING: f64 = 1e-10;

#[derive(Debug, Default)]
pub struct Events {
    times: Vec<f64>,
    /// Each signal at each time, and the bulge that it is allowed.
    signals: Vec<f64>,
    allowances: Vec<f64>,
    workspace: Workspace,
}

impl Events {
    /// Makes `fine` from `coarse` by halving the stages that are too long for the signals of
    /// `timed`, a function of `(t, p)`. Returns whether there were any.
    pub fn split(
        &mut self,
        timed: &Function,
        start: Start,
        clock: Clock,
        coarse: &Mesh,
        fine: &mut Mesh,
    ) -> bool {
        let cell = coarse.span() / CELLS as f64;
        self.times.clear();
        self.times.extend((0..=CELLS).map(|edge| start.time + edge as f64 * cell));
        self.signals.resize(timed.outputs() * (CELLS + 1), 0.0);
        let arguments = [&self.times[..], start.parameters];
        timed.eval_block(&mut self.workspace, CELLS + 1, &arguments, &mut self.signals);
        self.allowances.clear();
        self.allowances.extend(self.signals.chunks(CELLS + 1).map(|signal| {
            let widen = |[low, high]: [f64; 2], &value: &f64| [low.min(value), high.max(value)];
            let [low, high] = signal.iter().fold([f64::INFINITY, f64::NEG_INFINITY], widen);
            BULGE * (high - low) + ROUNDING * high.abs()
        }));

        fine.nodes.clear();
        fine.is_fresh.clear();
        for k in 0..coarse.count() {
            self.halve([coarse.nodes[k], coarse.nodes[k + 1]], cell, &mut fine.nodes);
            fine.is_fresh.push(coarse.is_fresh[k]);
            fine.is_fresh.resize(fine.nodes.len(), clock == Clock::Continuous);
        }
        fine.nodes.push(coarse.span());
        fine.count() > coarse.count()
    }

    /// Adds the start of each piece of a stage to `nodes`.
    fn halve(&self, [from, to]: [f64; 2], cell: f64, nodes: &mut Vec<f64>) {
        // The edges around the stage, so that an event at its very end is inside.
        let (first, last) = ((from / cell) as usize, CELLS.min((to / cell).ceil() as usize));
        let bulges = |(signal, allowance): (&[f64], &f64)| {
            let slope = (signal[last] - signal[first]) / (last - first) as f64;
            let mut values = signal[first..last].iter().enumerate();
            values.any(|(k, value)| (value - signal[first] - k as f64 * slope).abs() > *allowance)
        };
        if to - from > 2.0 * cell
            && self.signals.chunks(CELLS + 1).zip(&self.allowances).any(bulges)
        {
            let middle = 0.5 * (from + to);
            self.halve([from, middle], cell, nodes);
            self.halve([middle, to], cell, nodes);
        } else {
            nodes.push(from);
        }
    }
}
