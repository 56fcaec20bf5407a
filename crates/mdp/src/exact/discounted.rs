//! Discounted problems: MacQueen's bounds, and the default method's loop.

use super::evaluation::Iterate;
use super::search::Search;
use super::{Evidence, Operator, Solution, Solver};
use crate::{Error, Model, Stop};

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
        let centre = if operator.model.pairs().has_terminal { 0.0 } else { change.middle() };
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
        Solution { values, policy: pairs.labels(policy), error_bound: self.bound, sweeps }
    }
}

/// Decides after each sweep whether to stop.
pub(super) struct Referee<'s> {
    solver: &'s Solver,
    /// The sweeps that have ended at the limit of precision.
    futile: usize,
    /// The least width of the residual, and the sweep that had it.
    best: (f64, usize),
    /// How many sweeps may pass without a new least width.
    pub patience: usize,
}

impl<'s> Referee<'s> {
    pub fn new(solver: &'s Solver, model: &Model) -> Self {
        // News can take a sweep for each state to spread, but no longer.
        Self { solver, futile: 0, best: (f64::INFINITY, 0), patience: 100 + 2 * model.states() }
    }

    /// Why to give up after a sweep that missed the tolerance, if it is time to.
    pub fn stop(&mut self, evidence: &Evidence, sweeps: usize) -> Option<Stop> {
        self.futile += usize::from(evidence.is_at_precision());
        let out_of_sweeps = (sweeps >= self.solver.max_sweeps).then_some(Stop::Sweeps);
        if evidence.change.width() < (1.0 - 1e-9) * self.best.0 {
            self.best = (evidence.change.width(), sweeps);
        }
        let stalled = (sweeps - self.best.1 > self.patience).then_some(Stop::Stalled);
        (self.futile > 3).then_some(Stop::Precision).or(out_of_sweeps).or(stalled)
    }

    /// The outcome of a discounted problem, if this sweep settles it.
    pub fn verdict(
        &mut self,
        operator: Operator,
        evidence: &Evidence,
        Iterate { image, policy, .. }: &Iterate,
        sweeps: usize,
    ) -> Option<Result<Solution, Error>> {
        let certificate = Certificate::new(operator, evidence);
        let solution = || certificate.solution(operator, image, policy, sweeps);
        if !certificate.size.is_finite() {
            return Some(Err(Error::Overflow));
        }
        if certificate.meets(self.solver.tolerance) {
            return Some(Ok(solution()));
        }
        let cause = self.stop(evidence, sweeps)?;
        Some(Err(Error::NotConverged { last: Box::new(solution()), cause }))
    }
}

pub(super) fn solve(
    solver: &Solver,
    operator: Operator,
    start: Option<Vec<f64>>,
) -> Result<Solution, Error> {
    let (mut search, mut referee) =
        (Search::new(operator, start), Referee::new(solver, operator.model));
    loop {
        let evidence = search.sweep()?;
        let Search { iterate, sweeps, .. } = &search;
        if let Some(verdict) = referee.verdict(operator, &evidence, iterate, *sweeps) {
            return verdict;
        }
        search
            .advance(&evidence, Certificate::new(operator, &evidence).target(solver.tolerance))?;
    }
}
