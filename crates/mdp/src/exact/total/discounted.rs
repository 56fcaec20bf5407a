//! A discounted problem as a total, where its strong components are small and one pass does most of the work.

use super::probe::{PROBED_STATES, seems_acyclic};
use super::process::{Process, Terms, Whole};
use crate::{Error, Model, Solution, Solver};

/// With a lower discount, a few sweeps suffice.
const LEAST_DISCOUNT: f64 = 0.8;

/// The size above which a component counts as large, and the share of the states that may lie in such.
const LARGE: usize = 64;
const MOST_IN_LARGE: f64 = 0.25;

/// Gives `None` where it would not pay, or cannot prove the tolerance.
pub(crate) fn solve(
    solver: &Solver,
    model: &Model,
    discount: f64,
) -> Result<Option<Solution>, Error> {
    let states = model.states();
    let is_candidate =
        discount >= LEAST_DISCOUNT && states >= PROBED_STATES && model.stepped().is_none();
    if !is_candidate || model.is_merged() || model.is_dense() || model.index.entries > 1 << 30 {
        return Ok(None);
    }
    if !seems_acyclic(model) {
        return Ok(None);
    }
    let mut whole = Whole { model, reader: model.reader(), terms: Terms::default() };
    let all = vec![true; states];
    let sizes = whole.graph(&all)?.components_in_order(&all)?.1.into_iter().map(|run| run.len());
    if sizes.filter(|&size| size > LARGE).sum::<usize>() as f64 > MOST_IN_LARGE * states as f64 {
        return Ok(None);
    }
    // A total also discounts its first payoff, which is undone.
    let solver = Solver { tolerance: 0.9 * solver.tolerance, ..*solver };
    match solver.solve_with_odds(model, (1.0 - discount) / discount) {
        Ok(mut found) => {
            found.values.iter_mut().for_each(|value| *value /= discount);
            let size = crate::span::Span::of(&found.values).size();
            found.error_bound = found.error_bound / discount + f64::EPSILON * size;
            Ok(Some(found).filter(|found| {
                found.error_bound <= solver.tolerance / 0.9 * size && size.is_finite()
            }))
        }
        Err(Error::Cancelled(cancelled)) => Err(cancelled.into()),
        Err(_) => Ok(None),
    }
}
