//! Every segment's path from its own first state, with its derivatives. Segments share SIMD lanes.

use std::ops::Range;

use core_linalg::parallel;
use core_linalg::trace::Workspace;

use super::Plant;
use super::equations::Equations;
use super::flow::{Allowance, Flow, HeldInputs};
use super::records::Records;
use crate::Error;

/// A batch has as many lanes as keep about this many numbers in each stage of a step, within limits.
const BATCH: usize = 1024;
const FEWEST_LANES: usize = 16;
const MOST_LANES: usize = 64;

/// Derivatives steer the search and give standard errors, which need only a few digits.
const DERIVATIVE_TOLERANCE: f64 = 1e-4;

/// A plant, its records, and the segments that they are cut into.
pub(super) struct Segmented<'a> {
    pub plant: &'a Plant,
    pub equations: &'a Equations,
    pub records: &'a Records,
    /// The points of each segment. It ends at the first point of the next, unless it ends a run.
    pub segments: Vec<Range<usize>>,
    /// The segments of each run.
    pub runs: Vec<Range<usize>>,
}

/// The variables of the search: the first state of each segment, and the plant's unknowns.
#[derive(Clone)]
pub(super) struct Point {
    pub nodes: Vec<f64>,
    pub unknowns: Vec<f64>,
}

impl Point {
    /// The point after a `share` of a change, within the plant's bounds.
    pub fn moved(&self, change: &Self, share: f64, plant: &Plant) -> Self {
        let mut unknowns = along(&self.unknowns, &change.unknowns, share);
        for (value, (low, high)) in unknowns.iter_mut().zip(plant.low.iter().zip(&plant.high)) {
            *value = value.clamp(*low, *high);
        }
        Self { nodes: along(&self.nodes, &change.nodes, share), unknowns }
    }
}

pub(super) fn along(from: &[f64], change: &[f64], share: f64) -> Vec<f64> {
    from.iter().zip(change).map(|(from, change)| from + share * change).collect()
}

/// How closely, and for how long, to integrate.
pub(super) struct Accuracy<'a> {
    pub tolerance: f64,
    pub spreads: &'a [f64],
    pub sizes: &'a [f64],
    pub most_tries: usize,
}

/// A row holds the derivatives of a value in its segment's first state and in the unknowns, and
/// then the value itself.
#[derive(Default)]
pub(super) struct Shots {
    /// A row for each reading: its residual, times the root of its weight.
    pub residuals: Vec<f64>,
    /// A row for each state at the end of each segment.
    pub ends: Vec<f64>,
    /// The state at each point.
    pub states: Vec<f64>,
    pub tolerance: f64,
    /// The most steps that a batch tried.
    pub tries: usize,
}

/// The point after which a path could not be integrated.
pub(super) type Lost = usize;

impl<'a> Segmented<'a> {
    /// Cuts each run into segments of at most `length` points.
    pub fn new(
        plant: &'a Plant,
        equations: &'a Equations,
        records: &'a Records,
        length: usize,
    ) -> Self {
        let (mut segments, mut runs) = (Vec::new(), Vec::new());
        for run in &records.runs {
            let first = segments.len();
            segments.extend(
                run.clone().step_by(length).map(|start| start..run.end.min(start + length)),
            );
            runs.push(first..segments.len());
        }
        Self { plant, equations, records, segments, runs }
    }

    /// The length of a row.
    pub fn width(&self) -> usize {
        self.plant.states() + self.plant.unknowns.len() + 1
    }

    /// The segments that another follows.
    pub fn links(&self) -> impl Iterator<Item = usize> {
        self.runs.iter().flat_map(|run| run.start..run.end - 1)
    }

    /// By how much each segment's end misses the next one's start. That of a run's last is zero.
    pub fn gaps(&self, point: &Point, shots: &Shots) -> Vec<f64> {
        let (n, width, mut gaps) =
            (self.plant.states(), self.width(), vec![0.0; point.nodes.len()]);
        for at in self.links().flat_map(|segment| segment * n..(segment + 1) * n) {
            gaps[at] = shots.ends[(at + 1) * width - 1] - point.nodes[at + n];
        }
        gaps
    }

    pub fn shoot(&self, point: &Point, accuracy: &Accuracy) -> Result<Result<Shots, Lost>, Error> {
        let Accuracy { tolerance, spreads, sizes, most_tries } = *accuracy;
        let of_derivative = |size: &f64, spread: &f64| Allowance {
            tolerance: DERIVATIVE_TOLERANCE,
            least: spread / size,
            most: f64::INFINITY,
        };
        let columns = spreads.iter().chain(sizes);
        let allowances: Vec<_> = (spreads
            .iter()
            .map(|&spread| Allowance::of_state(tolerance, spread)))
        .chain(
            columns.flat_map(|size| spreads.iter().map(move |spread| of_derivative(size, spread))),
        )
        .collect();
        let lanes = (BATCH / allowances.len()).next_power_of_two().clamp(FEWEST_LANES, MOST_LANES);
        let work = self.records.points() as f64 * self.equations.rates.operations() as f64;
        let count = self.segments.len();
        let batches = parallel::try_map((0..count).step_by(lanes), work, |first| {
            self.batch(first..count.min(first + lanes), point, &allowances, most_tries)
        })?;
        let joined = batches.into_iter().reduce(|all, batch| {
            let (mut all, batch) = (all?, batch?);
            all.residuals.extend(batch.residuals);
            all.ends.extend(batch.ends);
            all.states.extend(batch.states);
            Ok(Shots { tries: all.tries.max(batch.tries), ..all })
        });
        Ok(joined.expect("a record has a segment"))
    }

    fn batch(
        &self,
        lanes: Range<usize>,
        point: &Point,
        allowances: &[Allowance],
        most_tries: usize,
    ) -> Result<Result<Shots, Lost>, Error> {
        let Self { plant, equations, records, .. } = *self;
        let (n, inputs, outputs, width) =
            (plant.states(), plant.inputs(), plant.outputs(), self.width());
        let (segments, count) = (&self.segments[lanes.clone()], lanes.len());
        let (first, points) = (segments[0].start, segments[count - 1].end - segments[0].start);
        let mut extended = vec![0.0; n * width * count];
        for i in 0..n {
            let nodes = point.nodes[lanes.start * n + i..].iter().step_by(n);
            extended[i * count..][..count].iter_mut().zip(nodes).for_each(|(x, node)| *x = *node);
            extended[((1 + i) * n + i) * count..][..count].fill(1.0);
        }
        let (rates, jacobian, unknowns) =
            (&equations.rates, &equations.jacobian, &point.unknowns[..]);
        let held = vec![0.0; inputs * count];
        let system = HeldInputs {
            rates,
            jacobian,
            strays: equations.strays.as_ref(),
            unknowns,
            allowances,
            inputs: held,
            space: Workspace::default(),
        };
        let mut flow = Flow::new(system, extended);
        let (mut residuals, mut states) =
            (vec![0.0; points * outputs * width], vec![0.0; points * n]);
        let (mut seen, mut spans) = (vec![0.0; outputs * width * count], vec![0.0; count]);
        for offset in 0..segments.iter().map(Range::len).max().unwrap_or(0) {
            let (state, system) = (&flow.paths.state, &mut flow.system);
            equations.outputs.eval_block(&mut system.space, count, &[state, unknowns], &mut seen);
            for (lane, segment) in segments.iter().enumerate() {
                let at = segment.start + offset;
                spans[lane] = 0.0;
                if at >= segment.end {
                    continue;
                }
                spans[lane] = records.spans[at];
                (0..inputs).for_each(|i| {
                    system.inputs[i * count + lane] = records.inputs[at * inputs + i]
                });
                (0..n).for_each(|i| states[(at - first) * n + i] = state[i * count + lane]);
                for j in (0..outputs).filter(|j| records.roots[at * outputs + j] > 0.0) {
                    let row = &mut residuals[((at - first) * outputs + j) * width..][..width];
                    let root = records.roots[at * outputs + j];
                    let lines = seen[j * width * count..].chunks_exact(count);
                    row.iter_mut().zip(lines).for_each(|(entry, line)| *entry = root * line[lane]);
                    row[width - 1] -= root * records.readings[at * outputs + j];
                }
            }
            if let Some(lane) = flow.cross(&spans, most_tries)? {
                return Ok(Err(segments[lane].start + offset));
            }
        }
        if !crate::finite::all_finite(&residuals) {
            let place = residuals.iter().take_while(|entry| entry.is_finite()).count();
            return Ok(Err(first + place / (outputs * width)));
        }
        let mut ends = vec![0.0; count * n * width];
        for (place, row) in ends.chunks_exact_mut(width).enumerate() {
            let entry =
                |vector: usize| flow.paths.state[(vector * n + place % n) * count + place / n];
            row.iter_mut().zip((1..width).chain([0])).for_each(|(to, vector)| *to = entry(vector));
        }
        Ok(Ok(Shots {
            residuals,
            ends,
            states,
            tolerance: allowances[0].tolerance,
            tries: flow.tries,
        }))
    }
}
