//! Short paths from a batch of nodes, each under a constant control.

use std::array::from_fn;

use core_linalg::{dynamics, simd};

use super::equation::Scheme;
use super::mesh::Mesh;
use super::setting::Setting;

use crate::Evaluator;

/// A short step's share of a long one.
const SHORT: f64 = 0.28;

/// Where a node goes in one step, and at what cost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Move<const D: usize> {
    /// In cells.
    pub shift: [f64; D],
    /// Discounted, and above the cost at the equilibrium. Infinite if the model failed on the way.
    pub cost: f64,
    /// The integral of the discount factor over the step.
    pub duration: f64,
    /// Whether the step is short, or the longest allowed.
    pub short: bool,
}

impl<const D: usize> Move<D> {
    pub const NONE: Self =
        Self { shift: [0.0; D], cost: f64::INFINITY, duration: 0.0, short: false };

    /// The step's share of the longest.
    pub fn share(&self) -> f64 {
        if self.short { SHORT } else { 1.0 }
    }

    /// One over that.
    pub fn stretch(&self) -> f64 {
        if self.short { 1.0 / SHORT } else { 1.0 }
    }
}

/// One thread's buffers. All are batches.
pub(super) struct Flow<'a, const D: usize> {
    pub evaluator: Evaluator<'a>,
    setting: &'a Setting<'a, D>,
    mesh: &'a Mesh<D>,
    /// The most cells that a step may cross.
    reach: f64,
    /// The position of the equilibrium, if no regulator slows the paths as they near it.
    target: Option<[f64; D]>,
    /// One over the most cells that each node's step may cross.
    per_reach: Vec<f64>,
    /// The longest step, times the fastest rate of the dynamics.
    turn: f64,
    /// The longest step that the noise allows.
    longest: f64,
    /// The states of the nodes.
    pub start: Vec<f64>,
    stage: Vec<f64>,
    slope: Vec<f64>,
    sum: Vec<f64>,
    time: Vec<f64>,
    /// The discount factor over half a step, less one.
    decay: Vec<f64>,
}

impl<'a, const D: usize> Flow<'a, D> {
    pub fn new(scheme: &'a Scheme<'a, D>) -> Self {
        let (setting, mesh) = (scheme.setting, &scheme.mesh);
        // Steps shrink more slowly than cells, so that both sources of error vanish.
        let cells = (mesh.nodes as f64).powf(1.0 / D as f64);
        let (reach, turn) =
            (cells.sqrt(), 0.7 * (32.0 / cells.max(16.0)).powf(if D == 1 { 0.5 } else { 0.25 }));
        let [per_reach, start, stage, slope, sum, time, decay] = Default::default();
        Self {
            evaluator: setting.problem.evaluator(),
            setting,
            mesh,
            reach,
            target: (setting.can_rest && setting.linearization.is_none()).then_some(scheme.anchor),
            per_reach,
            turn,
            longest: scheme.diffusion_time(),
            start,
            stage,
            slope,
            sum,
            time,
            decay,
        }
    }

    /// Takes `count` nodes, from `first` on.
    pub fn load(&mut self, first: usize, count: usize) {
        for (buffer, rows) in [
            (&mut self.start, D),
            (&mut self.stage, D),
            (&mut self.slope, D + 1),
            (&mut self.sum, D + 1),
            (&mut self.time, 1),
            (&mut self.per_reach, 1),
            (&mut self.decay, 1),
        ] {
            buffer.resize(rows * count, 0.0);
        }
        for (s, index) in self.mesh.indices(first).take(count).enumerate() {
            for (k, axis) in self.mesh.axes.iter().enumerate() {
                self.start[k * count + s] = axis.coordinate(index[k] as i32 as f64);
            }
            // Long steps at full speed would jump to and fro across the equilibrium.
            let distance = |target: [f64; D]| {
                (0..D).fold(2.0, |most, k| (index[k] as f64 - target[k]).abs().max(most))
            };
            self.per_reach[s] = 1.0 / self.reach.min(0.5 * self.target.map_or(f64::MAX, distance));
        }
        let (low, high) =
            (self.setting.problem.region().low(), self.setting.problem.region().high());
        let off_center = |k: usize| {
            let axis = self.mesh.axes[k];
            axis.periodic && (axis.low + axis.high() - low[k] - high[k]).abs() > axis.spacing
        };
        if (0..D).any(off_center) {
            self.setting.problem.wrap(&mut self.start);
        }
    }

    /// The longest step that the local dynamics allow from each node.
    pub fn longest_times(&mut self, controls: &[f64], times: &mut [f64]) {
        let count = times.len();
        self.evaluator.evaluate(&self.start, controls, &mut self.sum);
        let columns: [Vec<f64>; D] = from_fn(|j| {
            let step = 1e-3 * self.mesh.axes[j].spacing;
            self.stage.copy_from_slice(&self.start);
            self.stage[j * count..][..count].iter_mut().for_each(|x| *x += step);
            self.evaluator.evaluate(&self.stage, controls, &mut self.slope);
            self.slope.iter().zip(&self.sum).map(|(moved, g)| (moved - g).abs() / step).collect()
        });
        for (s, time) in times.iter_mut().enumerate() {
            // A measure of the Jacobian that does not depend on the states' units.
            let pair =
                |i: usize, j: usize| (columns[j][i * count + s] * columns[i][j * count + s]).sqrt();
            let rate = (0..D).map(|i| (0..D).map(|j| pair(i, j)).sum::<f64>());
            let fastest =
                rate.filter(|rate| rate.is_finite()).fold(self.setting.fastest_rate, f64::max);
            *time = self.longest.min(self.turn / fastest);
        }
    }

    /// One Runge-Kutta step from each node. It takes the move's share of the longest step, which
    /// is within the node's longest time and the reach.
    #[inline(always)]
    pub fn advance(&mut self, controls: &[f64], longest: &[f64], moves: &mut [Move<D>]) {
        let (count, alpha, reach) = (longest.len(), self.setting.discount_rate, self.reach);
        let per_cell: [f64; D] = from_fn(|k| 1.0 / self.mesh.axes[k].spacing);
        self.evaluator.evaluate(&self.start, controls, &mut self.slope);
        self.time.iter_mut().zip(longest).for_each(|(pace, longest)| *pace = 1.0 / longest);
        for (row, per_cell) in self.slope.chunks(count).zip(per_cell) {
            for ((pace, g), per_reach) in self.time.iter_mut().zip(row).zip(&self.per_reach) {
                *pace = pace.max(g.abs() * (per_cell * per_reach));
            }
        }
        for ((time, decay), step) in self.time.iter_mut().zip(&mut self.decay).zip(&*moves) {
            *time = step.share() / *time;
            *decay = -0.5 * alpha * *time;
        }
        simd::exp_m1(&mut self.decay);

        self.sum.fill(0.0);
        for (number, stage) in dynamics::Scheme::Rk4.stages().iter().enumerate() {
            if number > 0 {
                let rows = self.stage.chunks_mut(count).zip(self.start.chunks(count));
                for ((moved, start), slope) in rows.zip(self.slope.chunks(count)) {
                    for (((moved, x), g), time) in
                        moved.iter_mut().zip(start).zip(slope).zip(&self.time)
                    {
                        *moved = x + stage.offset * time * g;
                    }
                }
                self.evaluator.evaluate(&self.stage, controls, &mut self.slope);
            }
            let ((shifts, costs), (g, f)) =
                (self.sum.split_at_mut(D * count), self.slope.split_at(D * count));
            shifts.iter_mut().zip(g).for_each(|(sum, g)| *sum += stage.weight * g);
            let (middle, end) = (f64::from(stage.offset >= 0.5), f64::from(stage.offset == 1.0));
            for ((sum, f), decay) in costs.iter_mut().zip(f).zip(&self.decay) {
                let discount = (1.0 + middle * decay) * (1.0 + end * decay);
                *sum += stage.weight * discount * (f - self.setting.cost_offset);
            }
        }
        let horizon = 1.0 / alpha;
        for (s, slot) in moves.iter_mut().enumerate() {
            let (time, decay) = (self.time[s], self.decay[s]);
            let shift: [f64; D] = from_fn(|k| time * self.sum[k * count + s] * per_cell[k]);
            let cost = time * self.sum[D * count + s];
            // A path far longer than planned has met dynamics that one step cannot follow.
            let sound = cost.is_finite() && shift.iter().all(|shift| shift.abs() <= 4.0 * reach);
            let duration = -decay * (2.0 + decay) * horizon;
            *slot =
                if sound { Move { shift, cost, duration, short: slot.short } } else { Move::NONE };
        }
    }
}
