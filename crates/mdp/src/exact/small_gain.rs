//! Bounds a gain that is smaller than the rounding error of the largest values, as happens when
//! costs are rare or one penalty is huge.
//!
//! Each state's residual is uncertain only by the rounding of its own terms. So the values are
//! corrected until each residual lies below the gain by more than that, which bounds the gain from
//! above, and then until each lies above. Large values are rarely visited, so that costs little.

use super::search::Search;
use super::{Solver, levelling, ordering, scale};
use crate::span::Span;
use crate::{Error, Model};

/// The slack of a correction, as a share of the tolerance. Each of the two bounds may be off by
/// twice this.
const SLACK: f64 = 0.1;

/// A summary of a policy's stationary distribution.
pub(super) struct LongRun {
    /// The state that it visits most.
    reference: usize,
    /// Its gain, if that is known.
    pub gain: Option<f64>,
    /// The part of its mean absolute payoff that cancels in the gain.
    pub cancelled: f64,
    /// Whether some recurrent state is known to have a nonzero payoff.
    pub is_paid: bool,
}

impl LongRun {
    pub fn of(model: &Model, policy: &[u32], values: &[f64]) -> Result<Self, Error> {
        let rewards = model.chosen_rewards(policy, 1);
        let shares = match model.chain(&model.labels(policy)).and_then(|chain| chain.stationary()) {
            Ok(shares) => shares,
            Err(error @ Error::Cancelled(_)) => return Err(error),
            Err(Error::Split) => return Self::of_ranks(model, policy, values, &rewards),
            Err(_) => return Ok(Self::unknown(model, values)),
        };
        let mean = |part: fn(f64) -> f64| {
            shares.iter().zip(&rewards).map(|(p, &r)| p * part(r)).sum::<f64>()
        };
        let (gains, losses) = (mean(|reward| reward.max(0.0)), mean(|reward| (-reward).max(0.0)));
        let reference =
            (0..values.len()).max_by(|&a, &b| shares[a].total_cmp(&shares[b])).unwrap_or(0);
        Ok(Self {
            reference,
            gain: Some(gains - losses),
            cancelled: 2.0 * gains.min(losses),
            is_paid: gains + losses > 0.0,
        })
    }

    /// Without a unique stationary distribution, the state of median value is the reference.
    fn unknown(model: &Model, values: &[f64]) -> Self {
        Self {
            reference: scale::median_state(model.share(), values),
            gain: None,
            cancelled: 0.0,
            is_paid: false,
        }
    }

    /// Ranks cannot compute the stationary distribution. But if the payoffs have one sign, nothing
    /// cancels and the graph shows whether they recur. The reference is then the state with the
    /// least payoff ahead of it.
    fn of_ranks(
        model: &Model,
        policy: &[u32],
        values: &[f64],
        rewards: &[f64],
    ) -> Result<Self, Error> {
        let (share, range) = (model.share(), model.share().span(Span::of(rewards)));
        if range.low < 0.0 && range.high > 0.0 {
            return Ok(Self::unknown(model, values));
        }
        let graph = match model.stepped().map(|step| step.restricted(policy)).transpose()? {
            Some(chain) => ordering::policy_graph(&chain, &chain.first_policy())?,
            None => ordering::policy_graph(model, policy)?,
        };
        let paid: Vec<f64> = rewards.iter().map(|&reward| f64::from(reward != 0.0)).collect();
        let is_paid =
            share.all(!ordering::greatest_ahead(share, &graph.reversed(), &paid)?.contains(&0.0));
        let ahead = values
            .iter()
            .zip(share.first()..)
            .map(|(value, state)| [range.middle().signum() * value, state as f64]);
        let reference = share.least_by_key(ahead.min_by(|a, b| a[0].total_cmp(&b[0])));
        Ok(Self {
            reference: reference.map_or(0, |reference| reference[1] as usize),
            gain: None,
            cancelled: 0.0,
            is_paid,
        })
    }
}

/// The range of the best gain and of that of the search's policy, unless the corrections stall.
pub(super) fn bracket(
    solver: &Solver,
    search: &mut Search,
    run: &LongRun,
) -> Result<Option<Span>, Error> {
    let slack = |gain: f64| SLACK * solver.tolerance * (run.cancelled + gain.abs());
    let mut bound = |side| levelling::level(solver, search, run.reference, side, slack);
    let Some(high) = bound(1.0)? else { return Ok(None) };
    Ok(bound(-1.0)?.map(|low| Span { low, high }))
}
