//! The point that the solver holds, its scales, and its errors.

use super::barrier::{LimitErrors, Parameters};
use super::filter::Merit;
use super::program::{Program, Warmth};
use super::run::Run;
use super::stage::Stage;
use super::units::Units;

/// The first price of a breach of one unit, in cost scales.
const PRICE: f64 = 100.0;
/// The same for a soft start.
const SOFT_PRICE: f64 = 10.0;
/// The barrier parameter over the price in a soft start: about the units by which limits give way.
const SOFT_WIDTH: f64 = 0.3;
/// The first price is at least this many times any multiplier that is guessed.
const PRICE_MARGIN: f64 = 10.0;
/// The cost's error is relative to the cost, or to this share of the cost scale if that is larger.
const LEAST_SIZE: f64 = 1e-6;
/// The Lagrangian's slope is relative to the cost's, or to this share of the cost scale if larger.
const LEAST_SLOPE: f64 = 1e-3;
/// The cost scale stays above this share of the first. It would vanish at a quartic's minimum.
const LEAST_COST_SCALE: f64 = 1e-9;

/// The errors of an iterate.
pub struct Errors {
    /// The largest residual of an equation, in units.
    pub defect: f64,
    /// The Lagrangian's largest slope, relative to `slope_scale`.
    pub slope: f64,
    pub slope_scale: f64,
    /// The largest complementarity product.
    pub product: f64,
    pub breach: f64,
    /// The largest share of the price that a multiplier has reached.
    pub saturation: f64,
}

#[derive(Debug, Default)]
pub struct Iterate {
    /// The path's stages, and the last.
    pub runs: [Run; 2],
    pub shared: Vec<f64>,
    /// The Lagrangian's slope in the first state.
    pub first_costate: Vec<f64>,
    pub units: Units,
    pub(super) parameters: Parameters,
    /// The sum of the stages' weights.
    pub(super) weight: f64,
    /// The cost scale at the first point, and now.
    pub(super) first_cost_scale: f64,
    pub(super) cost_scale: f64,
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

    pub(super) fn apply_units(&mut self, program: &Program) {
        (0..2).for_each(|i| self.units.apply(&mut self.runs[i], &program.stages[i]));
    }

    /// Finds the units of the first point, and returns its cost scale.
    pub fn scale(&mut self, program: &Program, warmth: Warmth) -> f64 {
        self.runs.iter_mut().for_each(Run::pad);
        self.measure_units(program, warmth == Warmth::PrimalDual);
        self.apply_units(program);
        self.weight =
            self.runs.iter().map(|run| run.weights[..run.count].iter().sum::<f64>()).sum();
        self.runs.iter_mut().for_each(|run| run.scalings[0] = warmth.barrier(0.0));
        let sum: f64 = (0..2).map(|i| self.runs[i].scale(&program.stages[i], &self.shared)).sum();
        self.cost_scale = if sum.is_normal() { sum } else { 1.0 };
        self.first_cost_scale = self.cost_scale;
        self.first_cost_scale
    }

    /// Sets the first slacks and multipliers.
    pub(super) fn start(&mut self, program: &Program, warmth: Warmth) {
        self.revalue(program);
        let room = warmth.room();
        if warmth == Warmth::Soft {
            let price = SOFT_PRICE * self.first_cost_scale;
            let parameters = Parameters { barrier: SOFT_WIDTH * price, price };
            self.parameters = parameters;
            return self.each(program, |run, stage| run.centre_barrier(stage, parameters, room));
        }
        let guessed = self.runs.iter().flat_map(|run| {
            let discounts = run.discounts.iter().cycle();
            run.barrier
                .multipliers
                .iter()
                .zip(discounts)
                .map(|(y, discount)| PRICE_MARGIN * y.abs() / discount)
        });
        let price = guessed.fold(PRICE * self.first_cost_scale, f64::max);
        let defect = self.runs[0].mismatch(&program.stages[0]);
        let parameters =
            Parameters { barrier: warmth.barrier(defect) * self.stage_cost_scale(), price };
        self.parameters = parameters;
        let is_guessed = warmth == Warmth::PrimalDual;
        self.each(program, |run, stage| run.start_barrier(stage, parameters, room, is_guessed));
    }

    /// The cost scale of one stage.
    pub(super) fn stage_cost_scale(&self) -> f64 {
        self.cost_scale / self.weight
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
        let [a, b] =
            [0, 1].map(|i| self.runs[i].merit(&program.stages[i], self.parameters, length));
        [a[0] + b[0], (a[1] + b[1]) / self.objective_unit()]
    }

    pub(super) fn objective_unit(&self) -> f64 {
        self.first_cost_scale / self.weight
    }

    /// Takes the derivatives of the last stage alone, and measures its limits.
    pub(super) fn derive_end(&mut self, program: &Program) -> LimitErrors {
        let [path, end] = &mut self.runs;
        let errors = end.measure_limits(&program.stages[1], self.parameters);
        end.derive(&program.stages[1], &self.shared);
        for i in 0..program.stages[0].next {
            end.derivatives[i * end.stride] -= path.duals[i * path.stride + path.count - 1];
        }
        errors
    }

    /// Takes the derivatives, and measures the iterate.
    pub(super) fn derive(&mut self, program: &Program) -> Errors {
        let limits = [
            self.runs[0].measure_limits(&program.stages[0], self.parameters),
            self.derive_end(program),
        ];
        let path = &mut self.runs[0];
        path.derive(&program.stages[0], &self.shared);
        for (i, costate) in self.first_costate.iter_mut().enumerate() {
            *costate = std::mem::take(&mut path.derivatives[i * path.stride]);
        }
        let [a, b] = [0, 1].map(|i| self.runs[i].measure(&program.stages[i]));
        let [magnitude, slope, curvature] = [0, 1, 2].map(|i| a.costs[i] + b.costs[i]);
        let is_flat = slope + curvature == 0.0;
        self.cost_scale = if is_flat {
            self.first_cost_scale
        } else {
            (slope + curvature).max(LEAST_COST_SCALE * self.first_cost_scale)
        };
        // A large constant in the cost must not loosen the tolerance, so the slope caps the size.
        let size = if is_flat { self.cost_scale } else { magnitude.min(slope) };
        self.size = size.max(LEAST_SIZE * self.cost_scale);
        let slope_scale = slope.max(LEAST_SLOPE * self.cost_scale).max(a.costate * self.weight);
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
            saturation: limits[0].saturation.max(limits[1].saturation),
        }
    }
}
