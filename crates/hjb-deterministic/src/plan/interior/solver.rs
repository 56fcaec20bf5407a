//! The iteration: when to stop, when to lower the barrier, and when to raise the price.

use core_linalg::progress::{self, Cancelled};

use super::iterate::{Errors, Iterate};
use super::program::{Ending, Outcome, Program, Warmth};
use super::step::Stepper;

/// A breach is given up when its price is this many times the cost of a unit move.
const HIGHEST_PRICE: f64 = 1e8;
/// The price rises further while each rise multiplies the cost by this much: it is then the cost
/// that holds the path back, in units that were too small, and not the limits.
const YIELDING: f64 = 5.0;
/// A multiplier is strained past this share of the price.
const STRAINED: f64 = 0.9;
/// A strained breach of this many units raises the price without waiting for the path to settle.
const WILD: f64 = 10.0;
/// The barrier falls once the errors are within this many times it.
const CENTRED: f64 = 10.0;
/// The defects must also be within this many units, or it would fall before the path has a route.
const FIRM: f64 = 0.02;
/// The barrier falls by this factor, or to this power if that is lower.
const FALL: [f64; 2] = [0.2, 1.5];
/// The price rises by this factor, and the barrier with it by the second, to keep the path centred.
const RISE: [f64; 2] = [30.0, 5.0];
/// Steps this short, so many in a row, have jammed against the limits. Another path does better.
const JAM: (f64, usize) = (3e-3, 5);
/// Residuals, breaches and the last barrier are this share of the tolerance, since they add up.
const SHARE: f64 = 0.1;
/// The units follow the path when it has outgrown one by this factor.
const OUTGROWN: f64 = 4.0;
/// A variable this many times its expected size is running away.
const RUNAWAY: f64 = 1e15;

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
        self.stepper.start(program, &mut self.iterate);
        let (mut jammed, mut size_at_rise) = (0, f64::INFINITY);
        let is_blurred = program.stages.iter().any(|stage| stage.is_blurred);
        let (mut iterations, mut residual, mut breach) = (0, f64::INFINITY, f64::INFINITY);
        let ending = loop {
            progress::report("planning", iterations, None)?;
            let (errors, at) = (self.iterate.derive(program), &self.iterate);

            if !(errors.slope + errors.defect + at.reach[1]).is_finite() {
                break Ending::Undefined;
            }
            let blur = if is_blurred { at.runs[0].dials[0] } else { 0.0 };
            residual = errors.slope.max(errors.product * at.weight / at.size).max(blur);
            breach = errors.defect.max(errors.breach);
            let is_stationary = residual <= tolerance && errors.defect <= SHARE * tolerance;
            if is_stationary && breach <= SHARE * tolerance {
                let is_minimum = self.stepper.is_at_minimum(program, &mut self.iterate, tolerance);
                break if is_minimum { Ending::Minimum } else { Ending::Saddle };
            }
            if iterations >= max_iterations || jammed == JAM.1 {
                break Ending::Stalled;
            }
            let is_strained = errors.strain > STRAINED && errors.breach > SHARE * tolerance;
            let is_centred = self.is_centred(&errors);

            if is_stationary || is_strained && (is_centred || errors.breach > WILD) {
                if at.pressure.price < HIGHEST_PRICE * at.reach[0].max(at.reach[1])
                    || at.size > YIELDING * size_at_rise
                {
                    size_at_rise = at.size;
                    self.raise_price(program);
                } else if is_stationary || is_centred && errors.slope <= tolerance {
                    break Ending::Infeasible;
                }
            } else if is_centred {
                self.lower_barrier(program, &errors, tolerance, is_blurred);
            }
            iterations += 1;
            let Some(length) = self.stepper.advance(program, &mut self.iterate, errors.defect)
            else {
                break Ending::Stalled;
            };
            let is_jammed =
                length < JAM.0 && errors.defect > tolerance.sqrt() && warmth != Warmth::Soft;
            jammed = if is_jammed { jammed + 1 } else { 0 };
            if !is_centred && iterations % 3 != 0 {
                continue;
            }
            // The units follow the path, but not at every step: the filter depends on them.
            let [growth, size] = self.iterate.measure_units(program, is_centred && iterations > 1);
            if size > RUNAWAY {
                break Ending::Unbounded;
            } else if is_centred || growth > OUTGROWN {
                self.iterate.give_units(program);
                self.stepper.filter.clear();
            }
        };
        Ok(Outcome {
            ending,
            iterations,
            residual,
            breach,
            size: self.iterate.size,
            bend: self.stepper.bend,
            growth: self.iterate.reach[1] / self.iterate.reach[0],
        })
    }

    /// Whether the problem with the present barrier and price is solved well enough to leave it.
    fn is_centred(&self, errors: &Errors) -> bool {
        let at = &self.iterate;
        let relative = CENTRED * at.pressure.barrier / at.stage_reach();

        let slope = errors.slope * (errors.slope_scale / at.reach[1]).min(1.0);

        errors.defect <= relative.min(FIRM)
            && slope <= relative
            && errors.product <= (1.0 + CENTRED) * at.pressure.barrier
    }

    fn lower_barrier(
        &mut self,
        program: &Program,
        errors: &Errors,
        tolerance: f64,
        is_blurred: bool,
    ) {
        let (unit, before) = (self.iterate.stage_reach(), self.iterate.pressure.barrier);
        let last = SHARE * tolerance * self.iterate.size / self.iterate.weight;
        while self.iterate.pressure.barrier > last && self.is_centred(errors) {
            let relative = self.iterate.pressure.barrier / unit;
            let lower = (FALL[0] * relative).min(relative.powf(FALL[1]));
            self.iterate.pressure.barrier = (lower * unit).max(last);
        }
        if self.iterate.pressure.barrier < before {
            self.stepper.filter.clear();
        }
        let blur = self.iterate.pressure.barrier / unit;
        if is_blurred && blur < self.iterate.runs[0].dials[0] {
            self.iterate.runs.iter_mut().for_each(|run| run.dials[0] = blur);
            self.iterate.revalue(program);
            self.iterate.derive(program);
        }
    }

    fn raise_price(&mut self, program: &Program) {
        let rise = (RISE[0] - 1.0) * self.iterate.pressure.price;
        self.iterate.each(program, |run, stage| run.raise_price(stage, rise));
        self.iterate.pressure.price += rise;
        self.iterate.pressure.barrier *= RISE[1];
        self.iterate.derive(program);
        self.stepper.filter.clear();
    }
}
