//! The iteration: when to stop, when to lower the barrier, and when to raise the price.

use core_linalg::progress::{self, Cancelled};

use super::iterate::{Errors, Iterate};
use super::program::{Ending, Outcome, Program, Warmth};
use super::step::Stepper;

/// A breach that remains at this price, in cost scales, makes the program infeasible.
const HIGHEST_PRICE: f64 = 1e8;
/// The price still rises past the highest while each rise multiplies the cost by this much, which
/// shows that the cost scale was underestimated.
const COST_GROWTH: f64 = 5.0;
/// A multiplier above this share of the price shows that the price is too low.
const SATURATED: f64 = 0.9;
/// With a saturated multiplier, a breach of this many units raises the price at once.
const LARGE_BREACH: f64 = 10.0;
/// The barrier parameter falls once the errors are within this many times it.
const CENTRED: f64 = 10.0;
/// The defects must also be within this many units, so that the barrier stays wide until the path
/// nearly obeys the dynamics.
const CENTRED_DEFECT: f64 = 0.02;
/// The barrier parameter falls by this factor, or is raised to the power below if that is lower.
const BARRIER_FALL: f64 = 0.2;
const BARRIER_POWER: f64 = 1.5;
/// The factor by which the price rises.
const PRICE_RISE: f64 = 30.0;
/// The factor by which the barrier parameter rises with it, to keep the iterate centred.
const BARRIER_RISE: f64 = 5.0;
/// After so many steps in a row that are this short, the iterate is jammed against its limits, and
/// another first path is a better use of the iterations.
const SHORT_STEP: f64 = 3e-3;
const MOST_SHORT_STEPS: usize = 5;
/// Defects, breaches and the last barrier must be within this share of the tolerance, since their
/// effects add up.
const SHARE: f64 = 0.1;
/// The units are updated when the path has outgrown one by this factor.
const OUTGROWN: f64 = 4.0;
/// A variable this many times its expected size makes the program unbounded.
const RUNAWAY: f64 = 1e15;
/// Away from the central path, the units are measured once in so many iterations, since changing
/// them clears the filter.
const MEASURE_EVERY: usize = 3;

#[derive(Debug, Default)]
pub struct Solver {
    pub iterate: Iterate,
    stepper: Stepper,
}

impl Solver {
    /// Makes room for `count` stages before the last. The caller then fills and scales the iterate.
    pub fn resize(&mut self, program: &Program, count: usize) {
        let ([stage, last], [path, end]) = (&program.stages, &mut self.iterate.runs);
        path.resize(stage, count);
        end.resize(last, 1);
        self.iterate.first_costate.resize(program.given, 0.0);
        self.stepper.riccati.resize(
            [stage.next, program.given],
            count,
            [stage.explicit(), last.explicit()],
        );
    }

    /// Writes `K` of stage `k` at a minimum, by rows, in `du = −K dx`.
    pub fn gain(&self, k: usize, gain: &mut [f64]) {
        self.stepper.riccati.gain(k, gain);
    }

    pub fn solve(
        &mut self,
        program: &Program,
        warmth: Warmth,
        tolerance: f64,
        max_iterations: usize,
    ) -> Result<Outcome, Cancelled> {
        self.iterate.start(program, warmth);
        let first_reach = self.iterate.units.reach();
        self.stepper.start(program, &mut self.iterate);
        let (mut jammed, mut size_at_rise) = (0, f64::INFINITY);
        let is_smoothed = program.stages.iter().any(|stage| stage.is_smoothed);
        let (mut iterations, mut residual, mut breach) = (0, f64::INFINITY, f64::INFINITY);
        let ending = loop {
            progress::report("planning", iterations, None)?;
            let (errors, at) = (self.iterate.derive(program), &self.iterate);

            if !(errors.slope + errors.defect + at.cost_scale).is_finite() {
                break Ending::Undefined;
            }
            let smoothing = if is_smoothed { at.runs[0].scalings[0] } else { 0.0 };
            residual = errors.slope.max(errors.product * at.weight / at.size).max(smoothing);
            breach = errors.defect.max(errors.breach);
            let is_stationary = residual <= tolerance && errors.defect <= SHARE * tolerance;
            if is_stationary && breach <= SHARE * tolerance {
                let is_minimum = self.stepper.is_at_minimum(program, &mut self.iterate, tolerance);
                break if is_minimum { Ending::Minimum } else { Ending::Saddle };
            }
            if iterations >= max_iterations || jammed == MOST_SHORT_STEPS {
                break Ending::Stalled;
            }
            let is_saturated = errors.saturation > SATURATED && errors.breach > SHARE * tolerance;
            let is_centred = self.is_centred(&errors);

            if is_stationary || is_saturated && (is_centred || errors.breach > LARGE_BREACH) {
                if at.parameters.price < HIGHEST_PRICE * at.first_cost_scale.max(at.cost_scale)
                    || at.size > COST_GROWTH * size_at_rise
                {
                    size_at_rise = at.size;
                    self.raise_price(program);
                } else if is_stationary || is_centred && errors.slope <= tolerance {
                    break Ending::Infeasible;
                }
            } else if is_centred {
                self.lower_barrier(program, &errors, tolerance, is_smoothed);
            }
            iterations += 1;
            let Some(length) = self.stepper.advance(program, &mut self.iterate, errors.defect)
            else {
                break Ending::Stalled;
            };
            let is_jammed =
                length < SHORT_STEP && errors.defect > tolerance.sqrt() && warmth != Warmth::Soft;
            jammed = if is_jammed { jammed + 1 } else { 0 };
            if !is_centred && iterations % MEASURE_EVERY != 0 {
                continue;
            }
            let [growth, size] = self.iterate.measure_units(program, is_centred && iterations > 1);
            if size > RUNAWAY {
                break Ending::Unbounded;
            } else if is_centred || growth > OUTGROWN {
                self.iterate.apply_units(program);
                self.stepper.filter.clear();
            }
        };
        let shrinkage = match first_reach > OUTGROWN {
            true => first_reach / self.iterate.measure_units(program, false)[1],
            false => 1.0,
        };
        Ok(Outcome {
            shrinkage,
            ending,
            iterations,
            residual,
            breach,
            size: self.iterate.size,
            most_damping: self.stepper.most_damping,
            growth: self.iterate.cost_scale / self.iterate.first_cost_scale,
        })
    }

    /// Whether the barrier problem is solved well enough to change its parameters.
    fn is_centred(&self, errors: &Errors) -> bool {
        let at = &self.iterate;
        let relative = CENTRED * at.parameters.barrier / at.stage_cost_scale();
        let slope = errors.slope * (errors.slope_scale / at.cost_scale).min(1.0);
        errors.defect <= relative.clamp(at.units.grain, CENTRED_DEFECT)
            && slope <= relative
            && errors.product <= (1.0 + CENTRED) * at.parameters.barrier
    }

    fn lower_barrier(
        &mut self,
        program: &Program,
        errors: &Errors,
        tolerance: f64,
        is_smoothed: bool,
    ) {
        let (unit, before) = (self.iterate.stage_cost_scale(), self.iterate.parameters.barrier);
        let last = SHARE * tolerance * self.iterate.size / self.iterate.weight;
        while self.iterate.parameters.barrier > last && self.is_centred(errors) {
            let relative = self.iterate.parameters.barrier / unit;
            let lower = (BARRIER_FALL * relative).min(relative.powf(BARRIER_POWER));
            self.iterate.parameters.barrier = (lower * unit).max(last);
        }
        if self.iterate.parameters.barrier < before {
            self.stepper.filter.clear();
        }
        let smoothing = self.iterate.parameters.barrier / unit;
        if is_smoothed && smoothing < self.iterate.runs[0].scalings[0] {
            self.iterate.runs.iter_mut().for_each(|run| run.scalings[0] = smoothing);
            self.iterate.revalue(program);
            self.iterate.derive(program);
        }
    }

    fn raise_price(&mut self, program: &Program) {
        let rise = (PRICE_RISE - 1.0) * self.iterate.parameters.price;
        self.iterate.each(program, |run, stage| run.raise_price(stage, rise));
        self.iterate.parameters.price += rise;
        self.iterate.parameters.barrier *= BARRIER_RISE;
        self.iterate.derive(program);
        self.stepper.filter.clear();
    }
}
