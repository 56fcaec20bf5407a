//! A run of like stages: their variables, and everything that is done to all of them at once.
//!
//! Stages lie in SIMD lanes. The columns that fill the last register repeat the first stage, with
//! no cost, limits or defects, so they never move.

use core_linalg::simd::{self, Aligned, Lanes, Simd};
use core_linalg::trace::Workspace;

use super::barrier::{Barrier, Context, LimitErrors, Parameters};
use super::condense::{Condensed, Matrices};
use super::sparse::{PAD, Sparse, add_scaled, clear, get, inner, lanes, largest};
use super::stage::{GATES, Gate, Stage};

/// The variables, and the stage's values there. The next state is replaced by its defect.
#[derive(Debug, Default)]
pub struct Point {
    pub z: Aligned,
    pub values: Aligned,
}

/// How far a run is from the conditions of optimality, and the sizes to judge that by.
#[derive(Clone, Copy, Debug)]
pub struct Measures {
    /// The largest defect, in units.
    pub defect: f64,
    /// The largest slope of the Lagrangian over a unit, undiscounted.
    pub slope: f64,
    /// The mean size of a costate over a unit, undiscounted.
    pub costate: f64,
    /// The sums of the costs' magnitudes, slopes and curvatures.
    pub costs: [f64; 3],
}

#[derive(Debug, Default)]
pub struct Run {
    pub count: usize,
    pub stride: usize,
    pub now: Point,
    pub trial: Point,
    pub data: Aligned,
    /// Each stage's share of the horizon times its discount, relative to the mean share.
    pub weights: Aligned,
    /// Each stage's discount.
    pub discounts: Aligned,
    /// The costate of the next state, and then the multipliers of the equations.
    pub duals: Aligned,
    pub barrier: Barrier,
    pub derivatives: Aligned,
    /// The smoothing width, a factor for each limit, and the unit of each variable.
    pub scalings: Vec<f64>,
    /// The inverse square of each unit.
    pub metric: Vec<f64>,
    pub step: Aligned,
    dual_step: Aligned,
    gates: Aligned,
    memory: Aligned,
    gradient: Aligned,
    condensed: Condensed,
    pub workspace: Workspace,
}

macro_rules! context {
    ($run:ident, $stage:ident, $parameters:expr) => {
        Context {
            limits: &$stage.limits,
            weights: &$run.weights,
            discounts: &$run.discounts,
            parameters: $parameters,
        }
    };
}

// After the macro, which it uses.
mod newton;

/// The matrices that condensing reads, and the limits' normals.
fn matrices<'a>(
    stage: &'a Stage,
    derivatives: &'a [f64],
    stride: usize,
) -> (Matrices<'a>, Sparse<'a>) {
    let [transition, equations, normals, hessian] = stage.matrices(derivatives, stride);
    ([transition, equations, hessian], normals)
}

impl Run {
    /// Makes this `count` stages of zeros.
    pub fn resize(&mut self, stage: &Stage, count: usize) {
        // Rows that lie a power of two apart would compete for the same lines of the cache.
        let stride = count.next_multiple_of(PAD);
        let stride = stride + PAD * usize::from(stride.is_multiple_of(32 * PAD));
        (self.count, self.stride) = (count, stride);
        let (size, duals) = (stage.size(), stage.duals());
        for (buffer, rows) in [
            (&mut self.now.z, size),
            (&mut self.trial.z, size),
            (&mut self.step, size),
            (&mut self.gradient, size),
            (&mut self.duals, duals),
            (&mut self.dual_step, duals),
            (&mut self.data, stage.shape.data),
            (&mut self.gates, GATES),
            (&mut self.memory, stage.memory),
            (&mut self.weights, 1),
            (&mut self.discounts, 1),
        ] {
            clear(buffer, rows * stride);
        }
        self.now.values.resize(stage.values.outputs() * stride);
        self.trial.values.resize(stage.values.outputs() * stride);
        self.derivatives.resize(stage.derivatives.outputs() * stride);
        self.gates[..count].fill(1.0);
        self.barrier.resize(stage.limits.len() * stride);
        self.scalings.clear();
        self.scalings.resize(1 + stage.limits.len() + size, 1.0);
        self.metric.resize(size, 1.0);
        if stage.implicit() > 0 {
            self.condensed.resize(stage, stride);
        }
    }

    /// Makes stage `k` the beginning of a sample.
    pub fn begin_sample(&mut self, k: usize) {
        self.gates[Gate::Samples as usize * self.stride + k] = 1.0;
        self.gates[Gate::LaterSamples as usize * self.stride + k] = f64::from(k > 0);
    }

    /// Fills the spare columns.
    pub fn pad(&mut self) {
        for buffer in [&mut self.now.z, &mut self.data, &mut self.weights, &mut self.discounts] {
            for row in buffer.chunks_exact_mut(self.stride) {
                let first = row[0];
                row[self.count..].fill(first);
            }
        }
    }

    pub fn units(&self, stage: &Stage) -> &[f64] {
        &self.scalings[1 + stage.limits.len()..]
    }

    /// The limits' values, each times its factor.
    pub fn limits(&self, stage: &Stage) -> &[f64] {
        &self.now.values[(stage.duals() + 1) * self.stride..]
    }

    pub fn normals<'a>(&'a self, stage: &'a Stage) -> Sparse<'a> {
        matrices(stage, &self.derivatives, self.stride).1
    }

    /// Scales each limit to a size of one, and returns the cost's change over a unit move.
    pub fn scale(&mut self, stage: &Stage, shared: &[f64]) -> f64 {
        let (stride, arguments) =
            (self.stride, [&self.now.z, &self.data, shared, &self.gates, &self.scalings]);
        let sizes = &mut self.derivatives[..stage.sizes.outputs() * stride];
        stage.sizes.eval_block(&mut self.workspace, stride, &arguments, sizes);
        let (costs, limits) = sizes.split_at(2 * stride);
        let rows =
            limits.chunks_exact(stride).zip(self.barrier.multipliers.chunks_exact_mut(stride));
        for ((sizes, multipliers), factor) in rows.zip(&mut self.scalings[1..]) {
            let size = sizes[..self.count].iter().sum::<f64>() / self.count as f64;
            *factor = if size.is_normal() { size.recip() } else { 1.0 };
            multipliers.iter_mut().for_each(|multiplier| *multiplier /= *factor);
        }
        costs.iter().sum()
    }

    /// Evaluates the trial point, a `length` along the step, given the states that follow the run.
    pub fn evaluate(&mut self, stage: &Stage, shared: &[f64], length: f64, after: Option<&Self>) {
        let (Point { z, values }, count, stride) = (&mut self.trial, self.count, self.stride);
        z.copy_from_slice(&self.now.z);
        if length != 0.0 {
            simd::dispatch!(|simd| add_scaled(simd, z, Lanes::splat(simd, length), &self.step));
        }
        let arguments = [z, &self.data, shared, &self.gates, &self.scalings];
        stage.values.eval_block(&mut self.workspace, stride, &arguments, values);
        for (i, row) in values.chunks_exact_mut(stride).take(stage.duals()).enumerate() {
            if let Some(after) = after.filter(|_| i < stage.next) {
                let later = &z[i * stride + 1..i * stride + count];
                row.iter_mut().zip(later).for_each(|(next, later)| *next -= later);
                row[count - 1] -= after.trial.z[i * after.stride];
            }
            row[count..].fill(0.0);
        }
    }

    /// The sum of all residuals, and the barrier problem's objective: at the trial point, or at the
    /// present one if `length` is zero.
    pub fn merit(&mut self, stage: &Stage, parameters: Parameters, length: f64) -> [f64; 2] {
        let values = if length == 0.0 { &self.now.values } else { &self.trial.values };
        let (residuals, rest) = values.split_at(stage.duals() * self.stride);
        let (costs, limits) = rest.split_at(self.stride);
        simd::dispatch!(|simd| {
            let mut sum = 0.0;
            for (i, row) in residuals.chunks_exact(self.stride).enumerate() {
                sum += magnitudes(simd, row).sum() / stage.unit_of_equation(&self.scalings, i);
            }
            let barrier =
                self.barrier.attempt(simd, context!(self, stage, parameters), limits, length);
            [sum + barrier[0], inner(simd, costs, &self.gates).sum() + barrier[1]]
        })
    }

    pub fn start_barrier(
        &mut self,
        stage: &Stage,
        parameters: Parameters,
        room: f64,
        is_guessed: bool,
    ) {
        let limits = &self.now.values[(stage.duals() + 1) * self.stride..];
        self.barrier.start(context!(self, stage, parameters), limits, room, is_guessed);
    }

    pub fn centre_barrier(&mut self, stage: &Stage, parameters: Parameters, room: f64) {
        let limits = &self.now.values[(stage.duals() + 1) * self.stride..];
        self.barrier.centre(context!(self, stage, parameters), limits, room);
    }

    /// How far a guess is from a path, in units: its defects' mean, or the first if that is larger.
    pub fn mismatch(&self, stage: &Stage) -> f64 {
        let rows = self.now.values.chunks_exact(self.stride).take(stage.duals()).enumerate();
        let mismatch = |(i, row): (usize, &[f64])| {
            let mean = row.iter().map(|defect| defect.abs()).sum::<f64>() / self.count as f64;
            mean.max(row[0].abs()) / stage.unit_of_equation(&self.scalings, i)
        };
        rows.map(mismatch).fold(0.0, f64::max)
    }

    /// The step's largest move, in units.
    pub fn largest_move(&self, stage: &Stage) -> f64 {
        let rows = self.step.chunks_exact(self.stride).zip(self.units(stage));
        rows.flat_map(|(row, unit)| row.iter().map(move |step| step.abs() / unit))
            .fold(0.0, f64::max)
    }

    pub fn raise_price(&mut self, stage: &Stage, rise: f64) {
        self.barrier.raise(context!(self, stage, Parameters::default()), rise);
    }

    pub fn measure_limits(&mut self, stage: &Stage, parameters: Parameters) -> LimitErrors {
        let limits = &self.now.values[(stage.duals() + 1) * self.stride..];
        simd::dispatch!(|simd| self.barrier.measure_limits(
            simd,
            context!(self, stage, parameters),
            limits
        ))
    }

    /// Takes the derivatives. The Lagrangian's slope in the first state lacks the term of its
    /// costate.
    pub fn derive(&mut self, stage: &Stage, shared: &[f64]) {
        let (y, stiffnesses) = (&self.barrier.multipliers, &self.barrier.stiffnesses);
        let arguments = [
            &self.now.z,
            &self.data,
            shared,
            &self.gates,
            &self.scalings,
            &self.duals,
            y,
            stiffnesses,
            &self.memory,
            &[],
        ];
        stage.derivatives.eval_block(
            &mut self.workspace,
            self.stride,
            &arguments,
            &mut self.derivatives,
        );
        let rows = self
            .derivatives
            .chunks_exact_mut(self.stride)
            .zip(self.duals.chunks_exact(self.stride));
        for (slopes, costates) in rows.take(stage.next) {
            slopes[1..self.count].iter_mut().zip(costates).for_each(|(slope, own)| *slope -= own);
        }
    }

    pub fn measure(&self, stage: &Stage) -> Measures {
        let (stride, size) = (self.stride, stage.size());
        simd::dispatch!(|simd| {
            let (mut defect, mut slope) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 0.0));
            // `max` drops NaN, so a sum of zeros carries it to the result.
            let (mut costate, mut zero_or_nan) = (defect, defect);
            for column in (0..stride).step_by(lanes(simd)) {
                let (mut steepest, mut sum) = (slope.constant(0.0), slope.constant(0.0));
                for (i, &unit) in self.units(stage).iter().enumerate() {
                    let entry = get(simd, &self.derivatives, i * stride + column);
                    (steepest, zero_or_nan) =
                        (steepest.max(entry.abs() * unit), zero_or_nan + entry * 0.0);
                }
                for i in 0..stage.duals() {
                    let (at, unit) =
                        (i * stride + column, stage.unit_of_equation(&self.scalings, i));
                    defect = defect.max(get(simd, &self.now.values, at).abs() * unit.recip());
                    sum += get(simd, &self.duals, at).abs() * unit;
                }
                let discount = get(simd, &self.discounts, column);
                (slope, costate) = (slope.max(steepest / discount), costate + sum / discount);
            }
            let mut costs = [0.0; 3];
            let rows = [
                (&self.now.values, stage.duals()),
                (&self.derivatives, size),
                (&self.derivatives, size + 1),
            ];
            for (sum, (values, row)) in costs.iter_mut().zip(rows) {
                *sum = magnitudes(simd, &values[row * stride..][..stride]).sum();
            }
            let costate = costate.sum() / (self.count * stage.duals().max(1)) as f64;
            Measures {
                defect: largest(defect),
                slope: largest(slope) + zero_or_nan.sum(),
                costate,
                costs,
            }
        })
    }
}

#[inline(always)]
fn magnitudes<S: Simd>(simd: S, values: &[f64]) -> Lanes<S> {
    let mut sum = Lanes::splat(simd, 0.0);
    for chunk in values.chunks_exact(Lanes::<S>::COUNT) {
        sum += get(simd, chunk, 0).abs();
    }
    sum
}
