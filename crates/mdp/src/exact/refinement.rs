//! Meets the tolerance at each state, where the states' values differ widely in size.
//!
//! Let m be a state's expected sum of absolute payoffs, and M the largest m. If each state's
//! residual is at most εm, then those met k steps on add at most min(εm, αᵏεM) to its error. In all
//! that is εm (1 + ln(M/m)) / (1 − α). So corrections go on, for the residuals that are still too
//! large for their own states, until ε is small enough.

use super::discounted::{Certificate, Referee};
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
    let (mut referee, rounding) =
        (Referee::new(solver, operator.model), operator.relative_rounding());
    loop {
        let evidence = search.sweep()?;
        let certificate = Certificate::new(operator, &evidence);
        let iterate = &search.iterate;
        let mut sizes = scale::sizes(operator, &iterate.policy, &iterate.values);
        let range = positive_range(operator.share(), &sizes);
        let per_step = (1.0 - operator.discount) * tolerance / (1.0 + tolerance);
        let share = per_step / (1.0 + range.high.ln() - range.low.ln());
        let widest = scale::widest_residual(operator, &evidence, &iterate.policy, tolerance);
        let most = widest.min(0.5 * per_step * certificate.size);

        let (mut is_met, mut is_stuck, mut target) = (true, true, f64::INFINITY);
        for (size, (new, old)) in sizes.iter_mut().zip(iterate.image.iter().zip(&iterate.values)) {
            let (own, residual) = (size.max(NEGLIGIBLE), (new - old).abs());
            let allowed = ((share - rounding) * own).min(most).max(rounding * own);
            is_met &=
                residual <= (share - rounding) * own || certificate.bound <= tolerance * *size;
            is_stuck &= residual <= allowed;
            // Correcting a little more than is needed leaves room for the next round's changes.
            *size = (0.25 * allowed).max(0.5 * rounding * own);
            target = if residual > *size { target.min(allowed) } else { target };
        }
        let ranks = operator.share();
        let (is_met, is_stuck, target) =
            (ranks.all(is_met), ranks.all(is_stuck), ranks.least(target));
        let solution = |search: &Search| {
            let Iterate { image, policy, .. } = &search.iterate;
            certificate.solution(operator, image, policy, search.sweeps)
        };
        let is_last = is_stuck || search.sweeps >= solver.max_sweeps;
        if is_last && is_met && certificate.meets(tolerance) {
            let restored =
                |policy| restored(&search, &evidence, policy, share - rounding, tolerance);
            return Ok(sharpened.and_then(restored).unwrap_or_else(|| solution(&search)));
        }
        search.iterate.slack = sizes;
        let change = search.iterate.open_residuals(ranks);
        let evidence = Evidence { change, rounding: RESOLUTION * change.width(), ..evidence };
        let stop = referee.stop(&evidence, search.sweeps);
        if let Some(cause) = is_stuck.then_some(Stop::Precision).or(stop) {
            return Err(Error::NotConverged { last: Box::new(solution(&search)), cause });
        }
        search.iterate.forgive();
        search.advance(&evidence, target.max(evidence.rounding))?;
    }
}

/// The solution with the actions of `policy` wherever they pass the same proof: a residual within this
/// `share` of their own terms. They were chosen before the level of the values could blur them.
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

/// Gives the values their true level. No iteration brings a value exactly to zero, as it must be
/// where nothing is ever paid, so those that may be zero start there.
fn anchor(search: &mut Search, certificate: &Certificate) {
    let iterate = &mut search.iterate;
    iterate.step();
    let rewards = search.operator.model.chosen_rewards(&iterate.policy, 1);
    let distance = |value: f64| (value + certificate.shift).abs();
    let may_be_zero =
        |value: f64, reward: f64| reward == 0.0 && distance(value) <= certificate.bound;
    let zeros = iterate.values.iter().zip(&rewards).filter(|at| may_be_zero(*at.0, *at.1));
    // States that lead to such a one share its error, and lose it by moving with it.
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
