//! Discounted problems: MacQueen's bounds, and when they suffice.

use super::evaluation::Iterate;
use super::{Evidence, Operator, Solution, Solver, scale};
use crate::{Error, Model, Stop};

/// The sweeps that may fail to lower the residual, in addition to two for each state. A change in
/// value can take a sweep for each state to propagate.
const LEAST_PATIENCE: usize = 100;

/// The sweeps that may end with a residual that is all rounding.
const MOST_AT_PRECISION: usize = 3;

/// What a sweep from w proves: the optimal values are within `bound` of Tw + `shift`.
pub(crate) struct Certificate {
    pub shift: f64,
    pub bound: f64,
    /// The largest absolute value of Tw + `shift`.
    pub size: f64,
    /// The bound for each unit of the width of Tw − w.
    leverage: f64,
}

impl Certificate {
    pub fn new(operator: Operator, evidence: &Evidence) -> Self {
        let Evidence { change, image, rounding, .. } = *evidence;
        let horizon = operator.discount / (1.0 - operator.discount);
        // A terminal state's value must stay zero, and its change of zero lies in the range.
        let centre = if operator.anchored { 0.0 } else { change.middle() };
        let radius = (change.high - centre).max(centre - change.low);
        let leverage = if centre == 0.0 { horizon } else { 0.5 * horizon };
        let shift = horizon * centre;
        let size = (image.high + shift).max(-image.low - shift);
        let bound =
            horizon * (radius + rounding) + rounding + 2.0 * f64::EPSILON * (shift.abs() + size);
        Self { shift, bound: bound * (1.0 + 4.0 * f64::EPSILON), size, leverage }
    }

    /// Whether the error is within `tolerance` of the largest value, computed or true.
    pub fn meets(&self, tolerance: f64) -> bool {
        self.bound * (1.0 + tolerance) <= tolerance * self.size
    }

    /// The width of Tw − w that would meet `tolerance`.
    pub fn target(&self, tolerance: f64) -> f64 {
        tolerance * self.size / self.leverage
    }

    /// The certified solution, from Tw in rewards.
    pub fn solution(
        &self,
        operator: Operator,
        image: &[f64],
        policy: &[u32],
        sweeps: usize,
    ) -> Solution {
        let pairs = operator.model.pairs();
        let values = image.iter().map(|value| pairs.objective.orient(value + self.shift)).collect();
        Solution { values, policy: operator.model.labels(policy), error_bound: self.bound, sweeps }
    }
}

/// Where the least state's size is below this share of the largest value, it is cheaper to meet the
/// tolerance state by state than to hold all states to the least one's.
const WIDE: f64 = 1e-6;

/// Such a model is first solved to this share of the tolerance, after which refinement usually
/// needs one sweep.
const HEAD_START: f64 = 0.03;

/// What a sweep of a discounted problem calls for.
pub(super) enum Verdict {
    /// More work, toward a residual of this width.
    Continue(f64),
    Done(Solution),
    /// The values are accurate enough, but their rounding error is too large to tell the actions
    /// apart.
    Sharpen,
    /// The largest values meet the tolerance, but the least ones need [`super::refinement`].
    Refine(Certificate),
}

/// Decides after each sweep whether to stop.
pub(super) struct StoppingRule<'s> {
    solver: &'s Solver,
    /// The sweeps that have ended at the limit of precision.
    futile: usize,
    /// The least width of the residual, and the sweep that had it.
    best: (f64, usize),
    /// How many sweeps may pass without a new least width.
    pub patience: usize,
    has_sharpened: bool,
}

impl<'s> StoppingRule<'s> {
    pub fn new(solver: &'s Solver, model: &Model) -> Self {
        Self {
            solver,
            futile: 0,
            best: (f64::INFINITY, 0),
            patience: LEAST_PATIENCE + 2 * model.all_states(),
            has_sharpened: false,
        }
    }

    /// Why to give up after a sweep that missed the tolerance, if it is time to.
    pub fn stop(&mut self, evidence: &Evidence, sweeps: usize) -> Option<Stop> {
        self.futile += usize::from(evidence.is_at_precision());
        let out_of_sweeps = (sweeps >= self.solver.max_sweeps).then_some(Stop::Sweeps);
        if evidence.change.width() < (1.0 - 1e-9) * self.best.0 {
            self.best = (evidence.change.width(), sweeps);
        }
        let stalled = (sweeps - self.best.1 > self.patience).then_some(Stop::Stalled);
        (self.futile > MOST_AT_PRECISION).then_some(Stop::Precision).or(out_of_sweeps).or(stalled)
    }

    /// Whether it is time for [`super::levelling::sharpen`], which it is only once.
    pub fn calls_for_sharpening(
        &mut self,
        evidence: &Evidence,
        widest: f64,
        sweeps: usize,
    ) -> bool {
        // Values that differ by little more than rounding have no digits left to recover.
        let values_differ = self.solver.tolerance * evidence.image.width() > evidence.rounding;
        values_differ
            && evidence.rounding > scale::TIE * widest
            && sweeps < self.solver.max_sweeps
            && !std::mem::replace(&mut self.has_sharpened, true)
    }

    /// Judges a sweep of a discounted problem.
    pub fn verdict(
        &mut self,
        operator: Operator,
        evidence: &Evidence,
        Iterate { image, policy, .. }: &Iterate,
        sweeps: usize,
    ) -> Result<Verdict, Error> {
        let (certificate, tolerance) =
            (Certificate::new(operator, evidence), self.solver.tolerance);
        let Certificate { shift, bound, size, .. } = certificate;
        if !size.is_finite() {
            return Err(Error::Overflow);
        }
        let mut least = (evidence.image.low + shift).max(-evidence.image.high - shift);
        if least < WIDE * size {
            least = scale::least_size(operator.model, policy, image, shift).min(size);
        }
        let (is_wide, is_at_precision) = (least < WIDE * size, evidence.is_at_precision());
        let is_met = bound * (1.0 + tolerance) <= tolerance * least;
        let widest = scale::widest_residual(operator, evidence, policy, tolerance);
        let is_sharp = evidence.change.width() <= widest || is_at_precision;
        let stop = self.stop(evidence, sweeps);
        let is_done = is_met && (is_sharp || stop.is_some());
        let can_refine = certificate.meets(tolerance) && stop != Some(Stop::Sweeps);
        let is_refined = can_refine && (is_wide || is_at_precision || stop.is_some());
        if (is_done || is_refined) && self.calls_for_sharpening(evidence, widest, sweeps) {
            return Ok(Verdict::Sharpen);
        }
        let solution = || certificate.solution(operator, image, policy, sweeps);
        if is_done {
            return Ok(Verdict::Done(solution()));
        }
        if is_refined {
            return Ok(Verdict::Refine(certificate));
        }
        if let Some(cause) = stop {
            return Err(Error::NotConverged { last: Box::new(solution()), cause });
        }
        let target = certificate.target(tolerance);
        Ok(Verdict::Continue(match is_wide {
            true => HEAD_START * target,
            false => widest.min(target * least / size),
        }))
    }
}
