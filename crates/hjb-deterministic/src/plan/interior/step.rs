//! One step: Newton's, damped until its model has a minimum, and cut until the filter admits it.

use super::filter::{Filter, Merit};
use super::iterate::Iterate;
use super::program::Program;
use super::riccati::Riccati;
use super::stage::Give;

/// Dampings are curvatures, in costs of a stage's unit move. The least lets a variable have no
/// effect, the first is tried where the model has no minimum, and past the most the search ends.
const LEAST: f64 = 1e-13;
const FIRST: f64 = 1e-4;
const MOST: f64 = 1e12;
/// A damping that is too small grows by this factor, which itself grows by the second.
const RISE: [f64; 2] = [3.0, 1.3];
/// A step that must be cut to the first share damps the next, and one that must be cut to the
/// second is itself replaced by a more damped one.
const CUTS: [f64; 2] = [0.1, 1e-3];
/// A move of more than this many units is trusted only if it lowers the residuals, or leaves their
/// sum below the second number.
const FAR: [f64; 2] = [3.0, 0.1];
/// With defects above this, a heavy damping spoils the costates.
const SPOILING: f64 = 1e-3;
/// The least and the most of their distance from zero that slacks and multipliers must keep.
const KEPT: [f64; 2] = [1e-4, 0.01];
/// The factors by which final constraints may be softened, in turn, and that by which they stiffen
/// again with each step.
const SOFTER: [f64; 4] = [1e-2, 1e-5, 1e-8, 1e-12];
const STIFFER: f64 = 10.0;

#[derive(Debug, Default)]
pub struct Stepper {
    pub riccati: Riccati,
    pub filter: Filter,
    /// The last damping that a model needed for a minimum.
    needed: f64,
    /// The least damping of the next step.
    least: f64,
    /// The most that one has.
    pub bend: f64,
}

impl Stepper {
    pub fn start(&mut self, program: &Program, iterate: &mut Iterate) {
        let equations = (iterate.runs[0].count * program.given) as f64;
        self.filter.start(iterate.merit(program, 0.0)[0], equations);
        (self.needed, self.least, self.bend) = (0.0, 0.0, 0.0);
    }

    /// Takes in the iterate's latest derivatives.
    fn load(&mut self, program: &Program, iterate: &mut Iterate) {
        iterate.each(program, |run, stage| run.condense(stage));
        self.riccati.load(iterate.runs[0].quadratic(&program.stages[0]).transition);
    }

    fn factor(&mut self, program: &Program, iterate: &Iterate, damping: f64) -> bool {
        let runs = [0, 1].map(|i| iterate.runs[i].quadratic(&program.stages[i]));
        self.riccati.factor(runs, damping * iterate.stage_reach())
    }

    /// Whether the model has a minimum once its final constraints are softer.
    ///
    /// Softer limits make no model more convex. So it was rounding that hid the minimum: over a long
    /// horizon the recursion multiplies their stiffness by powers of the time.
    fn soften(&mut self, program: &Program, iterate: &mut Iterate, damping: f64) -> bool {
        let before = iterate.runs[1].barrier.stiffest;
        program.stages[1].limits.iter().any(|limit| limit.give == Give::Paired)
            && SOFTER.into_iter().chain([1.0]).any(|factor| {
                iterate.runs[1].barrier.stiffest = factor * before;
                iterate.derive_end(program);
                factor < 1.0 && self.factor(program, iterate, damping)
            })
    }

    /// Whether no direction lowers the cost by more than the tolerance, to second order.
    pub fn is_at_minimum(
        &mut self,
        program: &Program,
        iterate: &mut Iterate,
        tolerance: f64,
    ) -> bool {
        self.load(program, iterate);
        [LEAST, tolerance].into_iter().any(|damping| self.factor(program, iterate, damping))
            || self.soften(program, iterate, tolerance)
    }

    /// Factors with about the least damping that gives the model a minimum, and returns that. Unless
    /// the path `is_near` to obeying the dynamics, the model seldom has one.
    fn damp(
        &mut self,
        program: &Program,
        iterate: &mut Iterate,
        most: f64,
        is_near: bool,
    ) -> Option<f64> {
        let mut damping = self.least.max(LEAST);
        let first = if self.needed > 0.0 { self.needed / RISE[0] } else { FIRST };
        let (mut rise, mut may_soften) = (RISE[0], is_near);
        while !self.factor(program, iterate, damping) {
            if std::mem::take(&mut may_soften) && self.soften(program, iterate, damping) {
                break;
            } else if damping >= most {
                return None;
            }
            damping = first.max(rise * damping).min(most);
            rise *= RISE[1];
            (self.needed, self.bend) = (damping, self.bend.max(damping));
        }
        Some(damping)
    }

    /// Makes one step and returns its length, unless even the most damped one is no progress.
    pub fn advance(
        &mut self,
        program: &Program,
        iterate: &mut Iterate,
        defect: f64,
    ) -> Option<f64> {
        self.load(program, iterate);
        let now = iterate.merit(program, 0.0);
        // The costates, and so the curvatures, may rightly be as large as the price.
        let heavy = (iterate.pressure.price / iterate.reach[1]).max(1.0);
        let mut may_forget = defect > SPOILING;
        while self.least <= MOST * heavy {
            match self.damp(
                program,
                iterate,
                if may_forget { heavy } else { MOST * heavy },
                !may_forget,
            ) {
                Some(damping) => {
                    if let Some(length) = self.search(program, iterate, now, damping) {
                        return Some(length);
                    }
                }
                // Damping inflates the costates, whose curvature then asks for more. Without them
                // the step is Gauss and Newton's, and finds new ones.
                None if may_forget => {
                    iterate.runs[0].duals.fill(0.0);
                    iterate.derive(program);
                    self.load(program, iterate);
                    (may_forget, self.needed) = (false, 0.1 * self.needed);
                }
                None => break,
            }
        }
        None
    }

    /// Moves along the step of the last factorisation, or else raises the least damping.
    fn search(
        &mut self,
        program: &Program,
        iterate: &mut Iterate,
        now: Merit,
        damping: f64,
    ) -> Option<f64> {
        let (pressure, [path, end], [stage, last]) =
            (iterate.pressure, &mut iterate.runs, &program.stages);
        self.riccati.solve([path.side(stage, pressure), end.side(last, pressure)]);
        let [a, b] = [path.follow(stage, pressure), end.follow(last, pressure)];
        let kept = (pressure.barrier / iterate.stage_reach()).clamp(KEPT[0], KEPT[1]);
        let [longest, dual] = [0, 1].map(|i| ((1.0 - kept) / a.rates[i].max(b.rates[i])).min(1.0));
        let (mut length, slope) = (longest, (a.slope + b.slope) / iterate.objective_unit());
        while slope.is_finite() && length > CUTS[1] * longest {
            iterate.evaluate(program, length);
            let trial = iterate.merit(program, length);
            let is_borne_out = trial[0] <= ((1.0 - 0.25 * length) * now[0]).max(FAR[1]);
            if !is_borne_out && length * iterate.runs[0].largest_move(stage) > FAR[0] {
                self.least = 10.0 * damping.max(FIRST);
                return None;
            }
            if self.filter.admits(now, trial, slope, length) {
                iterate.each(program, |run, stage| run.accept(stage, [length, dual]));
                iterate.runs[1].barrier.stiffen(STIFFER);
                if length < CUTS[0] * longest {
                    self.least = (RISE[0] * damping).max(FIRST);
                } else if length == longest {
                    self.least = if self.least < 0.01 * FIRST { 0.0 } else { 0.1 * self.least };
                }
                return Some(length);
            }
            length *= 0.5;
        }
        self.least = (100.0 * damping).max(FIRST);
        self.filter.clear();
        None
    }
}
