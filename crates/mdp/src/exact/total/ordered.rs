//! Discounted and average problems as totals, where strong components are small and one pass does most of
//! the work.

use std::ops::Range;

use super::Problem;
use super::probe::{PROBED_STATES, seems_acyclic};
use super::process::{Process, RewardMap, Whole};
use crate::exact::ordering;
use crate::span::Span;
use crate::{Builder, Error, Model, Objective, Solution, Solver};

/// With a lower discount, a few sweeps suffice.
const LEAST_DISCOUNT: f64 = 0.8;

/// The size above which a component counts as large, and the share of the states that may lie in such.
const LARGE: usize = 64;
const MOST_IN_LARGE: f64 = 0.25;

/// The members of a component that leads to no other, if the components are worth taking in order.
fn closed_component(model: &Model) -> Result<Option<Vec<u32>>, Error> {
    let states = model.states();
    let is_listed = model.stepped().is_none() && !model.is_merged() && !model.is_dense();
    if states < PROBED_STATES
        || !is_listed
        || model.share().is_split()
        || !ordering::graph_fits(model)
        || !seems_acyclic(model)
    {
        return Ok(None);
    }
    let (mut whole, all) =
        (Whole { model, reader: model.reader(), terms: RewardMap::default() }, vec![true; states]);
    let (mut order, larger) = whole.graph(&all)?.components_in_order(&all)?;
    let in_large: usize = larger.iter().map(Range::len).filter(|&size| size > LARGE).sum();
    order.truncate(larger.first().filter(|first| first.start == 0).map_or(1, Range::len));
    Ok((in_large as f64 <= MOST_IN_LARGE * states as f64).then_some(order))
}

/// Turns any error but cancellation into `None`, so that another method can take over.
pub(super) fn attempt<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(error @ Error::Cancelled(_)) => Err(error),
        outcome => Ok(outcome.ok()),
    }
}

/// Gives `None` where it would not pay, or cannot prove the tolerance.
pub(crate) fn discounted(
    solver: &Solver,
    model: &Model,
    discount: f64,
) -> Result<Option<Solution>, Error> {
    if discount < LEAST_DISCOUNT || closed_component(model)?.is_none() {
        return Ok(None);
    }
    let tighter = Solver { tolerance: 0.9 * solver.tolerance, ..*solver };
    let Some(mut found) = attempt(tighter.solve_with_odds(model, (1.0 - discount) / discount))?
    else {
        return Ok(None);
    };
    // A total with odds of ending also discounts the first payoff, so that is undone.
    found.values.iter_mut().for_each(|value| *value /= discount);
    let size = Span::of(&found.values).size();
    found.error_bound = found.error_bound / discount + f64::EPSILON * size;
    Ok((found.error_bound <= solver.tolerance * size && size.is_finite()).then_some(found))
}

/// A guess at the bias, in rewards: that of a closed component, and elsewhere the best total, net of its gain,
/// on the way there. Gives `None` where it would not pay, or where some state does better not to go there.
pub(crate) fn bias(solver: &Solver, model: &Model) -> Result<Option<Vec<f64>>, Error> {
    let Some(mut members) = closed_component(model)? else { return Ok(None) };
    let (pairs, mut reader) = (model.pairs(), model.reader());
    let mut open: Vec<bool> = (0..model.states()).map(|state| !pairs.is_terminal(state)).collect();
    let (mut terms, mut given) = (RewardMap::new(model, solver.tolerance, 0.0), vec![]);
    if !pairs.has_terminal {
        members.sort_unstable();
        let mut closed = Builder::new(members.len(), Objective::Maximize);
        for (place, state) in members.iter().map(|&state| state as usize).enumerate() {
            for pair in pairs.of(state) {
                let steps = reader.row(state, pair).entries().filter(|entry| entry.1 > 0.0);
                let steps = steps.map(|(next, p)| {
                    (members.partition_point(|&other| (other as usize) < next), p)
                });
                closed.pair(place, pair, pairs.rewards[pair], steps);
            }
            open[state] = false;
        }
        let Some(found) = attempt(closed.build().and_then(|closed| solver.solve_average(&closed)))?
        else {
            return Ok(None);
        };
        given.extend(
            members
                .iter()
                .zip(found.bias)
                .map(|(&state, bias)| (state as usize, bias * terms.unit)),
        );
        terms.gain = found.gain;
    }
    let found =
        attempt(Problem { given, ..Problem::of_total(model, open, terms, None) }.answer(solver))?;
    let values = found.map(|found| pairs.objective.orient_all(found.values));
    Ok(values.filter(|values| Span::of(values).size().is_finite()))
}
