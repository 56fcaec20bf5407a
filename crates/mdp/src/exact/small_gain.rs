//! Bounds a gain that is lost in the rounding of the largest values, as a rare cost's is, or any
//! gain beside a huge penalty.
//!
//! Each state's residual is uncertain only by the rounding of its own terms. So the values are
//! corrected until each residual lies below the gain by more than that, which bounds the gain from
//! above, and then until each lies above. Large values are rarely visited, so that costs little.

use super::discounted::Referee;
use super::refinement::RESOLUTION;
use super::search::Search;
use super::{Evidence, Solver, scale};
use crate::span::Span;
use crate::{Error, Model};

/// How far a residual is pushed from the gain, in its own roundings: one for its error, one for the
/// slack of a correction, and a half to spare.
const PUSH: f64 = 2.5;

/// The share of the tolerance that is the slack of a correction. Each bound may take two.
const SLACK: f64 = 0.1;

/// What a policy meets in the long run.
pub(super) struct LongRun {
    /// The state that it visits most.
    home: usize,
    /// The part of its mean absolute payoff that cancels in the gain.
    pub cancelled: f64,
    /// Whether it is known to be paid anything at all.
    pub is_paid: bool,
}

impl LongRun {
    pub fn of(model: &Model, policy: &[u32], values: &[f64]) -> Result<Self, Error> {
        let rewards = model.chosen_rewards(policy, 1);
        let mut states: Vec<usize> = (0..values.len()).collect();
        let shares = match model.chain(&model.labels(policy)).and_then(|chain| chain.stationary()) {
            Ok(shares) => shares,
            Err(error @ Error::Cancelled(_)) => return Err(error),
            Err(_) => {
                // With no one distribution, the median state stands for the rest.
                let by_value = |a: &usize, b: &usize| values[*a].total_cmp(&values[*b]);
                let home = *states.select_nth_unstable_by(values.len() / 2, by_value).1;
                return Ok(Self { home, cancelled: 0.0, is_paid: false });
            }
        };
        let mean = |part: fn(f64) -> f64| {
            shares.iter().zip(&rewards).map(|(p, &r)| p * part(r)).sum::<f64>()
        };
        let (gains, losses) = (mean(|reward| reward.max(0.0)), mean(|reward| (-reward).max(0.0)));
        let home = states.into_iter().max_by(|&a, &b| shares[a].total_cmp(&shares[b])).unwrap_or(0);
        Ok(Self { home, cancelled: 2.0 * gains.min(losses), is_paid: gains + losses > 0.0 })
    }
}

/// The range of the best gain and of that of the search's policy, unless the corrections stall.
pub(super) fn bracket(
    solver: &Solver,
    search: &mut Search,
    run: &LongRun,
) -> Result<Option<Span>, Error> {
    let Some(high) = bound(solver, search, run, 1.0)? else { return Ok(None) };
    Ok(bound(solver, search, run, -1.0)?.map(|low| Span { low, high }))
}

/// A bound on the gain from above, if `side` is 1, or from below, if it is −1.
fn bound(
    solver: &Solver,
    search: &mut Search,
    run: &LongRun,
    side: f64,
) -> Result<Option<f64>, Error> {
    /// Each round gains several digits, so one that does not halve the residual is a bad sign.
    const PATIENCE: i32 = 30;
    search.centre_on(run.home);
    let (operator, mut referee) = (search.operator, Referee::new(solver, search.operator.model));
    while search.sweeps < solver.max_sweeps && search.stalled() < PATIENCE {
        let evidence = search.sweep()?;
        let iterate = &mut search.iterate;
        let (mut noise, rounding) = (
            scale::sizes(operator, &iterate.policy, &iterate.values),
            operator.relative_rounding(),
        );
        noise
            .iter_mut()
            .zip(&iterate.values)
            .for_each(|(size, own)| *size = rounding * (*size + own.abs()));
        let residual = |state: usize| iterate.image[state] - iterate.values[state];
        let gain = residual(run.home) + side * PUSH * noise[run.home];
        let slack = SLACK * solver.tolerance * (run.cancelled + gain.abs());
        let miss = |state: usize| side * (residual(state) - gain) + PUSH * noise[state];
        let is_near =
            |state: usize| miss(state).abs() <= ((PUSH - 1.0) * noise[state]).max(2.0 * slack);
        if (0..noise.len()).all(is_near) {
            let farthest = (0..noise.len()).map(|state| side * residual(state) + noise[state]);
            return Ok(Some(side * farthest.fold(f64::NEG_INFINITY, f64::max)));
        }
        iterate.aim = noise.iter().map(|noise| gain - side * PUSH * noise).collect();
        iterate.slack = noise.iter().map(|noise| noise.max(slack)).collect();
        let change = iterate.open_residuals();
        let evidence = Evidence { change, rounding: RESOLUTION * change.width(), ..evidence };
        if referee.stop(&evidence, search.sweeps).is_some() {
            break;
        }
        iterate.forgive();
        search.advance(&evidence, slack.max(evidence.rounding))?;
    }
    Ok(None)
}
