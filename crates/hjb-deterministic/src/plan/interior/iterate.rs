//! The point that the solver holds, its scales, and its errors.

use super::barrier::{Balance, Pressure};
use super::filter::Merit;
use super::program::{Program, Warmth};
use super::run::Run;
use super::stage::Stage;
use super::units::Units;

/// The first price of a breach of one unit, in costs of a unit move.
const PRICE: f64 = 100.0;
/// The same for a soft start, and how many units its limits give at first.
const SOFT: [f64; 2] = [10.0, 0.3];
/// The cost is accurate relative to itself, or if it nearly vanishes to this share of a unit move.
const LEAST_SIZE: f64 = 1e-6;
/// The Lagrangian's slope is relative to the cost's, or at least to this share of a unit move.
const LEAST_SLOPE: f64 = 1e-3;
/// The effect of a unit move may fall to this share of what it was, as at a quartic's minimum.
const LEAST_REACH: f64 = 1e-9;

/// The errors of an iterate.
pub struct Errors {
    /// The largest residual of an equation, in units.
    pub defect: f64,
    /// The Lagrangian's largest slope, relative to `slope_scale`.
    pub slope: f64,
    pub slope_scale: f64,
    /// The largest of the products that should be the barrier.
    pub product: f64,
    pub breach: f64,
    /// The largest share of the price that a multiplier has reached.
    pub strain: f64,
}

#[derive(Debug, Default)]
pub struct Iterate {
    /// The path's stages, and the last.
    pub runs: [Run; 2],
    pub shared: Vec<f64>,
    /// The Lagrangian's slope in the first state.
    pub first_costate: Vec<f64>,
    pub units: Units,
    pub(super) pressure: Pressure,
    /// The sum of the stages' weights.
    pub(super) weight: f64,
    /// What a unit move of every variable does to the cost, at the first point and now.
    pub(super) reach: [f64; 2],
    /// The size against which the cost is accurate.
    pub(super) size: f64,
}

impl Iterate {
    pub(super) fn each(&mut self, program: &Program, mut job: impl FnMut(&mut Run, &Stage)) {
        self.runs.iter_mut().zip(&program.stages).for_each(|(run, stage)| job(run, stage));
    }

    pub(super) fn measure_units(&mut self, program: &Program, is_trusted: bool) -> [f64; 2] {
        let runs = [0, 1].map(|i| (&self.runs[i], &*program.stages[i]));
        self.units.measure(runs, is_trusted)
    }

    pub(super) fn give_units(&mut self, program: &Program) {
        (0..2).for_each(|i| self.units.give(&mut self.runs[i], &program.stages[i]));
    }

    /// Finds the scales of the first point, and returns what a unit move does to the cost.
    pub fn scale(&mut self, program: &Program, warmth: Warmth) -> f64 {
        self.runs.iter_mut().for_each(Run::pad);
        self.measure_units(program, warmth == Warmth::PrimalDual);
        self.give_units(program);
        self.weight =
            self.runs.iter().map(|run| run.weights[..run.count].iter().sum::<f64>()).sum();
        self.runs.iter_mut().for_each(|run| run.dials[0] = warmth.barrier(0.0));
        let reach: f64 = (0..2).map(|i| self.runs[i].scale(&program.stages[i], &self.shared)).sum();
        self.reach = [if reach.is_normal() { reach } else { 1.0 }; 2];
        self.reach[0]
    }

    /// Sets the first slacks and multipliers.
    pub(super) fn start(&mut self, program: &Program, warmth: Warmth) {
        self.revalue(program);
        let room = warmth.room();
        if warmth == Warmth::Soft {
            let price = SOFT[0] * self.reach[0];
            let pressure = Pressure { barrier: SOFT[1] * price, price };
            self.pressure = pressure;
            return self.each(program, |run, stage| run.centre_barrier(stage, pressure, room));
        }
        // Multipliers that are guessed must be well below the price.
        let guessed = self.runs.iter().flat_map(|run| {
            let worths = run.worths.iter().cycle();
            run.barrier.multipliers.iter().zip(worths).map(|(y, worth)| 10.0 * y.abs() / worth)
        });
        let price = guessed.fold(PRICE * self.reach[0], f64::max);
        let defect = self.runs[0].mismatch(&program.stages[0]);
        let pressure = Pressure { barrier: warmth.barrier(defect) * self.stage_reach(), price };
        self.pressure = pressure;
        let is_guessed = warmth == Warmth::PrimalDual;
        self.each(program, |run, stage| run.start_barrier(stage, pressure, room, is_guessed));
    }

    /// What a unit move does to the cost of one stage.
    pub(super) fn stage_reach(&self) -> f64 {
        self.reach[1] / self.weight
    }

    pub(super) fn evaluate(&mut self, program: &Program, length: f64) {
        let [path, end] = &mut self.runs;
        end.evaluate(&program.stages[1], &self.shared, length, None);
        path.evaluate(&program.stages[0], &self.shared, length, Some(end));
    }

    /// Evaluates the present point again.
    pub(super) fn revalue(&mut self, program: &Program) {
        self.evaluate(program, 0.0);
        self.runs.iter_mut().for_each(|run| std::mem::swap(&mut run.now, &mut run.trial));
    }

    /// The merit of the trial point, or of the present one if `length` is zero.
    pub(super) fn merit(&mut self, program: &Program, length: f64) -> Merit {
        let [a, b] = [0, 1].map(|i| self.runs[i].merit(&program.stages[i], self.pressure, length));
        [a[0] + b[0], (a[1] + b[1]) / self.objective_unit()]
    }

    pub(super) fn objective_unit(&self) -> f64 {
        self.reach[0] / self.weight
    }

    /// Takes the derivatives of the last stage alone, and measures its limits.
    pub(super) fn derive_end(&mut self, program: &Program) -> Balance {
        let [path, end] = &mut self.runs;
        let balance = end.balance(&program.stages[1], self.pressure);
        end.derive(&program.stages[1], &self.shared);
        for i in 0..program.stages[0].next {
            end.derivatives[i * end.stride] -= path.duals[i * path.stride + path.count - 1];
        }
        balance
    }

    /// Takes the derivatives, and measures the iterate.
    pub(super) fn derive(&mut self, program: &Program) -> Errors {
        let limits =
            [self.runs[0].balance(&program.stages[0], self.pressure), self.derive_end(program)];
        let path = &mut self.runs[0];
        path.derive(&program.stages[0], &self.shared);
        for (i, costate) in self.first_costate.iter_mut().enumerate() {
            *costate = std::mem::take(&mut path.derivatives[i * path.stride]);
        }
        let [a, b] = [0, 1].map(|i| self.runs[i].measure(&program.stages[i]));
        let [magnitude, slope, curvature] = [0, 1, 2].map(|i| a.costs[i] + b.costs[i]);
        let is_flat = slope + curvature == 0.0;
        self.reach[1] = if is_flat {
            self.reach[0]
        } else {
            (slope + curvature).max(LEAST_REACH * self.reach[0])
        };
        // The slope stands in for a cost that hides behind a constant.
        let size = if is_flat { self.reach[1] } else { magnitude.min(slope) };
        self.size = size.max(LEAST_SIZE * self.reach[1]);
        let slope_scale = slope.max(LEAST_SLOPE * self.reach[1]).max(a.costate * self.weight);
        let steepest = if (a.slope + b.slope + magnitude).is_finite() {
            a.slope.max(b.slope)
        } else {
            f64::INFINITY
        };
        Errors {
            defect: a.defect.max(b.defect).max(limits[0].residual).max(limits[1].residual),
            slope: steepest * self.weight / slope_scale,
            slope_scale,
            product: limits[0].product.max(limits[1].product),
            breach: limits[0].breach.max(limits[1].breach),
            strain: limits[0].strain.max(limits[1].strain),
        }
    }
}
