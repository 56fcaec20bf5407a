//! A total in which every step costs something, as in a maze.
//!
//! If a sweep moves no value by more than a share δ of the least cost, then 1 ± δ times the values bound the
//! true ones, and what the greedy policy earns. So the search of the discounted solver can run on the model
//! as it stands. That is twice as quick where the states form one tangled component.

use super::probe::{PROBED_STATES, seems_acyclic};
use crate::exact::search::Search;
use crate::exact::{Operator, Solution, Solver};
use crate::span::Span;
use crate::{Error, Model};

/// The rounds that may fail to halve the residual, as they do if there is a trap.
const MOST_STALLED: i32 = 16;

/// The least transitions for each state. A thinner model is cheap to factor.
const TANGLED: usize = 6;

/// Gives `None` where it would not pay, or cannot prove the tolerance.
pub(super) fn solve(
    solver: &Solver,
    model: &Model,
    start: Option<&[f64]>,
) -> Result<Option<Solution>, Error> {
    let pairs = model.pairs();
    if !pairs.has_terminal
        || model.states() < PROBED_STATES
        || model.index.entries < TANGLED * model.states()
    {
        return Ok(None);
    }
    let (least_cost, share) = (-Span::of(&pairs.rewards).high, 0.5 * solver.tolerance.min(1.0));
    if least_cost <= 0.0 || seems_acyclic(model) {
        return Ok(None);
    }
    let allowed = share * least_cost;
    let mut search = Search::new(Operator::new(model, 1.0), start.map(<[f64]>::to_vec));
    while search.sweeps < solver.max_sweeps && search.stalled() <= MOST_STALLED {
        let evidence = match search.sweep() {
            Err(Error::Overflow) => break,
            evidence => evidence?,
        };
        if evidence.change.size() + evidence.rounding < allowed {
            let (values, policy) = (search.iterate.values, pairs.labels(&search.iterate.policy));
            let error_bound = share * Span::of(&values).size();
            let (values, sweeps) = (pairs.objective.orient_all(values), search.sweeps);
            return Ok(Some(Solution { values, policy, error_bound, sweeps }));
        }
        if evidence.is_at_precision() {
            break;
        }
        search.advance(&evidence, allowed)?;
    }
    Ok(None)
}
