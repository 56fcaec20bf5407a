//! A total in which every step costs something, as in a maze.
//!
//! If a sweep moves no value by more than a share δ / (1 + δ) of its state's least cost, then 1 ± δ times the
//! values bound the true ones, and what the greedy policy earns. So the search of the discounted solver can
//! run on the model as it stands. That is twice as quick where the states form one tangled component.

use super::probe::{PROBED_STATES, seems_acyclic};
use crate::exact::discounted::StoppingRule;
use crate::exact::refinement::Allowances;
use crate::exact::search::Search;
use crate::exact::{Operator, Solution, Solver, ordering};
use crate::span::Span;
use crate::{Error, Model, Stop};

/// The rounds that may fail to halve the residual, as they do if there is a trap.
const MOST_STALLED: i32 = 16;

/// The least transitions for each state. A thinner model is cheap to factor.
const LEAST_ENTRIES: usize = 6;

/// Gives `None` where it would not pay, or cannot prove the tolerance.
pub(super) fn solve(
    solver: &Solver,
    model: &Model,
    start: Option<&[f64]>,
) -> Result<Option<Solution>, Error> {
    let pairs = model.pairs();
    if !pairs.has_terminal
        || model.states() < PROBED_STATES
        || model.index.entries < LEAST_ENTRIES * model.states()
    {
        return Ok(None);
    }
    if least_cost(model) <= 0.0 || seems_acyclic(model) {
        return Ok(None);
    }
    match search(solver, Operator::new(model, 1.0), start.map(<[f64]>::to_vec), MOST_STALLED) {
        Err(Error::Overflow | Error::NotConverged { .. }) => Ok(None),
        found => found.map(Some),
    }
}

/// As [`solve`], for ranks and checkpoints, which have no other method to fall back on.
pub(crate) fn solve_or_fail(
    solver: &Solver,
    operator: Operator,
    start: Option<Vec<f64>>,
) -> Result<Solution, Error> {
    let (model, share) = (operator.model, operator.share());
    if !model.pairs().has_terminal || least_cost(model) <= 0.0 {
        return Err(Error::NotCostly);
    }
    let ends: Vec<f64> = (0..model.states()).map(|s| model.pairs().is_terminal(s).into()).collect();
    let predecessors = ordering::successors(model, |_| true)?.reversed();
    let trapped =
        ordering::greatest_ahead(share, &predecessors, &ends)?.iter().position(|&end| end == 0.0);
    drop(predecessors);
    if let Some([_, state]) = share.least_by_key(trapped.map(|s| [0.0, (share.first() + s) as f64]))
    {
        return Err(Error::CannotTerminate { state: state as usize });
    }
    // A terminal state's value can take a round for each state to propagate.
    let patience = i32::try_from(model.all_states()).unwrap_or(i32::MAX).max(MOST_STALLED);
    search(solver, operator, start, patience)
}

fn least_cost(model: &Model) -> f64 {
    -model.share().span(Span::of(&model.pairs().rewards)).high
}

/// Gives up when the residual has not halved in `patience` rounds.
fn search(
    solver: &Solver,
    operator: Operator,
    start: Option<Vec<f64>>,
    patience: i32,
) -> Result<Solution, Error> {
    let (model, share) = (operator.model, 0.5 * solver.tolerance.min(1.0));
    let (per_cost, mut search) = (share / (1.0 + share), Search::new(operator, start));
    let allowed = per_cost * least_cost(model);
    let stop = loop {
        let evidence = search.sweep()?;
        match () {
            _ if evidence.change.size() + evidence.rounding < allowed => break None,
            _ if evidence.is_at_precision() => break refine(solver, &mut search, per_cost)?,
            _ if search.sweeps >= solver.max_sweeps => break Some(Stop::Sweeps),
            _ if search.stalled() > patience => break Some(Stop::Stalled),
            _ => search.advance(&evidence, allowed)?,
        }
    };
    let (values, policy) = (search.iterate.values, model.labels(&search.iterate.policy));
    let size = model.share().span(Span::of(&values)).size();
    let error_bound = if stop.is_none() { share * size } else { f64::INFINITY };
    let values = model.objective().orient_all(values);
    let found = Solution { values, policy, error_bound, sweeps: search.sweeps };
    match stop {
        Some(cause) => Err(Error::NotConverged { last: Box::new(found), cause }),
        None => Ok(found),
    }
}

/// Continues where the rounding error of the largest values exceeds what the least cost allows,
/// until each residual is within the share `per_cost` of its own state's cost. Returns the cause if
/// it fails.
fn refine(solver: &Solver, search: &mut Search, per_cost: f64) -> Result<Option<Stop>, Error> {
    let Operator { model, .. } = search.operator;
    let (rewards, rounding) = (model.best_rewards()?, search.operator.relative_rounding());
    let mut rule = StoppingRule::new(solver, model);
    loop {
        let (evidence, mut is_met) = (search.sweep()?, true);
        let allowances = Allowances::new(search, rewards.clone(), |reward, new, old| {
            // If no value is positive nothing cancels, so each rounding error is relative to its
            // own value.
            let noise = rounding * new.abs();
            let allowed = per_cost * reward.abs() - noise;
            is_met &= old <= 0.0 && (new - old).abs() <= allowed;
            (allowed, noise)
        });
        if model.share().all(is_met) {
            return Ok(None);
        }
        if let Some(cause) = allowances.correct(search, &mut rule, evidence)? {
            return Ok(Some(cause));
        }
    }
}
