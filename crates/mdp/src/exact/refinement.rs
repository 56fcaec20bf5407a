//! Meets the tolerance at each state, where the states' values differ widely in size.
//!
//! Let m be a state's expected sum of absolute payoffs, and M the largest m. If each state's
//! residual is at most εm, then those met k steps on add at most min(εm, αᵏεM) to its error. In all
//! that is εm (1 + ln(M/m)) / (1 − α). So corrections go on, for the residuals that are still too
//! large for their own states, until ε is small enough.

use super::discounted::{Certificate, StoppingRule};
use super::evaluation::Iterate;
use super::search::Search;
use super::{Evidence, Solution, Solver, scale};
use crate::ranks::Share;
use crate::span::Span;
use crate::{Error, Stop};

/// Sizes count as at least this, since underflow spoils the digits of smaller residuals.
const NEGLIGIBLE: f64 = 1e-280;

/// The share of the largest residual below which one correction cannot see the others.
pub(super) const RESOLUTION: f64 = 1e-8;

/// Goes on from a search whose last sweep gave `certificate`.
pub(super) fn solve(
    solver: &Solver,
    mut search: Search,
    certificate: &Certificate,
) -> Result<Solution, Error> {
    let sharpened = search.is_sharpened.then(|| search.iterate.policy.clone());
    anchor(&mut search, certificate);
    let (operator, tolerance) = (search.operator, solver.tolerance);
    let (mut rule, rounding) =
        (StoppingRule::new(solver, operator.model), operator.relative_rounding());
    loop {
        let evidence = search.sweep()?;
        let certificate = Certificate::new(operator, &evidence);
        let iterate = &search.iterate;
        let sizes = scale::sizes(operator, &iterate.policy, &iterate.values);
        let range = positive_range(operator.share(), &sizes);
        let per_step = (1.0 - operator.discount) * tolerance / (1.0 + tolerance);
        let share = per_step / (1.0 + range.high.ln() - range.low.ln());
        let widest = scale::widest_residual(operator, &evidence, &iterate.policy, tolerance);
        let most = widest.min(0.5 * per_step * certificate.size);

        let mut is_met = true;
        let allowances = Allowances::new(&search, sizes, |size, new, old| {
            let own = size.max(NEGLIGIBLE);
            let proof = (share - rounding) * own;
            is_met &= (new - old).abs() <= proof || certificate.bound <= tolerance * size;
            (proof.min(most), rounding * own)
        });
        let is_met = operator.share().all(is_met);
        let solution = |search: &Search| {
            let Iterate { image, policy, .. } = &search.iterate;
            certificate.solution(operator, image, policy, search.sweeps)
        };
        let is_last = allowances.is_stuck || search.sweeps >= solver.max_sweeps;
        if is_last && is_met && certificate.meets(tolerance) {
            let restored =
                |policy| restored(&search, &evidence, policy, share - rounding, tolerance);
            return Ok(sharpened.and_then(restored).unwrap_or_else(|| solution(&search)));
        }
        if let Some(cause) = allowances.correct(&mut search, &mut rule, evidence)? {
            return Err(Error::NotConverged { last: Box::new(solution(&search)), cause });
        }
    }
}

/// The residual that each state is allowed, and how a sweep compares with it.
pub(super) struct Allowances {
    slack: Vec<f64>,
    /// Whether no correction can gain anything.
    is_stuck: bool,
    /// The least residual that is allowed to a state that needs correcting.
    target: f64,
}

impl Allowances {
    /// `limits` takes a state's entry of `sizes`, its new value and its old one. It gives the residual
    /// that is wanted there, and that which rounding may leave.
    pub fn new(
        search: &Search,
        mut sizes: Vec<f64>,
        mut limits: impl FnMut(f64, f64, f64) -> (f64, f64),
    ) -> Self {
        let (iterate, ranks) = (&search.iterate, search.operator.share());
        let (mut is_stuck, mut target) = (true, f64::INFINITY);
        for (size, (&new, &old)) in sizes.iter_mut().zip(iterate.image.iter().zip(&iterate.values))
        {
            let (wanted, noise) = limits(*size, new, old);
            let (residual, allowed) = ((new - old).abs(), wanted.max(noise));
            is_stuck &= residual <= allowed;
            // Correcting a little more than is needed leaves room for the next round's changes.
            *size = (0.25 * allowed).max(0.5 * noise);
            target = if residual > *size { target.min(allowed) } else { target };
        }
        Self { slack: sizes, is_stuck: ranks.all(is_stuck), target: ranks.least(target) }
    }

    /// Corrects the residuals that exceed their slack, or returns why to give up.
    pub fn correct(
        self,
        search: &mut Search,
        rule: &mut StoppingRule,
        evidence: Evidence,
    ) -> Result<Option<Stop>, Error> {
        search.iterate.slack = self.slack;
        let change = search.iterate.open_residuals(search.operator.share());
        let evidence = Evidence { change, rounding: RESOLUTION * change.width(), ..evidence };
        let stop = self.is_stuck.then_some(Stop::Precision).or(rule.stop(&evidence, search.sweeps));
        if stop.is_none() {
            search.iterate.keep_only_misses();
            search.advance(&evidence, self.target.max(evidence.rounding))?;
        }
        Ok(stop)
    }
}

/// The solution with the actions of `policy` wherever their residual is within this `share` of
/// their own terms. Those actions were chosen from centred values, whose rounding error is smaller.
fn restored(
    search: &Search,
    evidence: &Evidence,
    mut policy: Vec<u32>,
    share: f64,
    tolerance: f64,
) -> Option<Solution> {
    let (operator, Iterate { values, image, policy: greedy, .. }) =
        (search.operator, &search.iterate);
    let (sizes, mut earned) = (scale::sizes(operator, &policy, values), vec![0.0; values.len()]);
    operator.under(&policy, None, values, &mut earned);
    for (state, earned) in earned.into_iter().enumerate() {
        let is_proved = (earned - values[state]).abs() <= share * sizes[state];
        if !is_proved || image[state] - earned > evidence.rounding {
            policy[state] = greedy[state];
        }
    }
    let rounding = 2.0 * evidence.rounding;
    let certificate = Certificate::new(operator, &Evidence { rounding, ..*evidence });
    certificate
        .meets(tolerance)
        .then(|| certificate.solution(operator, image, &policy, search.sweeps))
}

/// Shifts the values to their true level. A state that never earns anything must have a value of
/// exactly zero, which no iteration would reach, so values that may be zero are set to zero.
fn anchor(search: &mut Search, certificate: &Certificate) {
    let iterate = &mut search.iterate;
    iterate.step();
    let rewards = search.operator.model.chosen_rewards(&iterate.policy, 1);
    let distance = |value: f64| (value + certificate.shift).abs();
    let may_be_zero =
        |value: f64, reward: f64| reward == 0.0 && distance(value) <= certificate.bound;
    let zeros = iterate.values.iter().zip(&rewards).filter(|at| may_be_zero(*at.0, *at.1));
    // States that lead to such a state share its error, so shifting them by the same amount removes
    // it.
    let nearest = zeros.map(|at| *at.0).min_by(|a, b| distance(*a).total_cmp(&distance(*b)));
    let nearest =
        search.operator.share().least_by_key(nearest.map(|value| [distance(value), value]));
    let shift = nearest.map_or(certificate.shift, |[_, value]| -value);
    for (value, &reward) in iterate.values.iter_mut().zip(&rewards) {
        *value = if may_be_zero(*value, reward) { 0.0 } else { *value + shift };
    }
    search.anchor();
}

/// The range of the sizes that are not zero.
fn positive_range(share: &Share, sizes: &[f64]) -> Span {
    let high = share.span(Span::of(sizes)).high.max(NEGLIGIBLE);
    let low =
        sizes.iter().fold(high, |low, &size| if size > 0.0 && size < low { size } else { low });
    Span { low: share.least(low).max(NEGLIGIBLE), high }
}
