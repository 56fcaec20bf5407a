//! One Newton step, damped until its model is convex, and shortened until the filter admits it.

use super::filter::{Filter, Merit};
use super::iterate::Iterate;
use super::program::Program;
use super::riccati::Riccati;
use super::stage::Kind;

/// Dampings are curvatures, in cost scales of a stage. This one is always added, so that a variable
/// with no effect has a positive pivot.
const LEAST: f64 = 1e-13;
/// The first damping that is tried on a model that is not convex.
const FIRST: f64 = 1e-4;
/// The damping past which the search ends.
const MOST: f64 = 1e12;
/// The factor by which a damping that is too small grows.
const RISE: f64 = 3.0;
/// That factor itself grows by this one at each try.
const RISE_GROWTH: f64 = 1.3;
/// The factor by which the damping falls after a full step.
const FALL: f64 = 0.1;
/// A least damping below this share of the first is dropped.
const NEGLIGIBLE: f64 = 0.01;
/// A step that is cut below this share of its length raises the damping of the next.
const SHORT: f64 = 0.1;
/// A step that would be cut below this share is made again, with `FAILED_RISE` times the damping.
const SHORTEST: f64 = 1e-3;
const FAILED_RISE: f64 = 100.0;
/// A move of more than this many units is made again with `FAR_RISE` times the damping, unless the
/// residuals fall by `FAR_GAIN` of what the model predicts, or sum to less than `FAR_RESIDUAL`.
const FAR: f64 = 3.0;
const FAR_RISE: f64 = 10.0;
const FAR_GAIN: f64 = 0.25;
const FAR_RESIDUAL: f64 = 0.1;
/// With defects above this, heavy damping inflates the costates.
const LARGE_DEFECT: f64 = 1e-3;
/// The range of the share of its value that a slack or a multiplier must keep in a step.
const KEPT: [f64; 2] = [1e-4, 0.01];
/// The factors that are tried in turn on the stiffness of the final constraints.
const SOFTER: [f64; 4] = [1e-2, 1e-5, 1e-8, 1e-12];
/// The factor by which that stiffness recovers at each step.
const STIFFER: f64 = 10.0;

#[derive(Debug, Default)]
pub struct Stepper {
    pub riccati: Riccati,
    pub filter: Filter,
    /// The last damping that a model needed to be convex.
    needed: f64,
    /// The least damping of the next step.
    least: f64,
    /// The largest damping that any model has needed.
    pub most_damping: f64,
}

impl Stepper {
    pub fn start(&mut self, program: &Program, iterate: &mut Iterate) {
        let equations = (iterate.runs[0].count * program.given) as f64;
        self.filter.start(iterate.merit(program, 0.0)[0], equations);
        (self.needed, self.least, self.most_damping) = (0.0, 0.0, 0.0);
    }

    /// Takes in the iterate's latest derivatives.
    fn load(&mut self, program: &Program, iterate: &mut Iterate) {
        iterate.each(program, |run, stage| run.condense(stage));
        self.riccati.load(iterate.runs[0].quadratic(&program.stages[0]).transition);
    }

    fn factor(&mut self, program: &Program, iterate: &Iterate, damping: f64) -> bool {
        let runs = [0, 1].map(|i| iterate.runs[i].quadratic(&program.stages[i]));
        self.riccati.factor(runs, damping * iterate.stage_cost_scale())
    }

    /// Whether the model factors once its final constraints are less stiff.
    ///
    /// Less stiffness cannot make a model more convex, so success shows that the failure was
    /// rounding: over a long horizon the recursion multiplies the stiffness by powers of the time.
    fn soften(&mut self, program: &Program, iterate: &mut Iterate, damping: f64) -> bool {
        let before = iterate.runs[1].barrier.stiffest;
        program.stages[1].limits.iter().any(|limit| limit.kind == Kind::Paired)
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

    /// Factors with about the least damping that makes the model convex, and returns it. Softening
    /// is tried only if the path `is_near` to obeying the dynamics, since it seldom helps
    /// otherwise.
    fn damp(
        &mut self,
        program: &Program,
        iterate: &mut Iterate,
        most: f64,
        is_near: bool,
    ) -> Option<f64> {
        let mut damping = self.least.max(LEAST);
        let first = if self.needed > 0.0 { self.needed / RISE } else { FIRST };
        let (mut rise, mut may_soften) = (RISE, is_near);
        while !self.factor(program, iterate, damping) {
            if std::mem::take(&mut may_soften) && self.soften(program, iterate, damping) {
                break;
            } else if damping >= most {
                return None;
            }
            damping = first.max(rise * damping).min(most);
            rise *= RISE_GROWTH;
            (self.needed, self.most_damping) = (damping, self.most_damping.max(damping));
        }
        Some(damping)
    }

    /// Makes one step and returns its length, or `None` if even the most damped step makes no
    /// progress.
    pub fn advance(
        &mut self,
        program: &Program,
        iterate: &mut Iterate,
        defect: f64,
    ) -> Option<f64> {
        self.load(program, iterate);
        let now = iterate.merit(program, 0.0);
        // The costates, and so the curvatures, may rightly be as large as the price.
        let heavy = (iterate.parameters.price / iterate.cost_scale).max(1.0);
        let mut may_reset = defect > LARGE_DEFECT;
        while self.least <= MOST * heavy {
            match self.damp(
                program,
                iterate,
                if may_reset { heavy } else { MOST * heavy },
                !may_reset,
            ) {
                Some(damping) => {
                    if let Some(length) = self.search(program, iterate, now, damping) {
                        return Some(length);
                    }
                }
                // Damping inflates the costates, whose curvature then needs more damping. Zero
                // costates break the cycle: the step is then Gauss-Newton, and estimates them
                // afresh.
                None if may_reset => {
                    iterate.runs[0].duals.fill(0.0);
                    iterate.derive(program);
                    self.load(program, iterate);
                    (may_reset, self.needed) = (false, FALL * self.needed);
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
        let (parameters, [path, end], [stage, last]) =
            (iterate.parameters, &mut iterate.runs, &program.stages);
        self.riccati.solve([path.side(stage, parameters), end.side(last, parameters)]);
        let [a, b] = [path.finish_step(stage, parameters), end.finish_step(last, parameters)];
        let kept = (parameters.barrier / iterate.stage_cost_scale()).clamp(KEPT[0], KEPT[1]);
        let [longest, dual] = [0, 1].map(|i| ((1.0 - kept) / a.rates[i].max(b.rates[i])).min(1.0));
        let (mut length, slope) = (longest, (a.slope + b.slope) / iterate.objective_unit());
        while slope.is_finite() && length > SHORTEST * longest {
            iterate.evaluate(program, length);
            let trial = iterate.merit(program, length);
            let is_as_predicted =
                trial[0] <= ((1.0 - FAR_GAIN * length) * now[0]).max(FAR_RESIDUAL);
            if !is_as_predicted && length * iterate.runs[0].largest_move(stage) > FAR {
                self.least = FAR_RISE * damping.max(FIRST);
                return None;
            }
            if self.filter.admits(now, trial, slope, length) {
                iterate.each(program, |run, stage| run.accept(stage, [length, dual]));
                iterate.runs[1].barrier.stiffen(STIFFER);
                if length < SHORT * longest {
                    self.least = (RISE * damping).max(FIRST);
                } else if length == longest {
                    self.least =
                        if self.least < NEGLIGIBLE * FIRST { 0.0 } else { FALL * self.least };
                }
                return Some(length);
            }
            length *= 0.5;
        }
        self.least = (FAILED_RISE * damping).max(FIRST);
        self.filter.clear();
        None
    }
}
