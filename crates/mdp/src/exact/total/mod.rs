//! The total payoff until termination, over the policies that are sure to terminate.
//!
//! Without a discount a small residual proves nothing. [`sure`] settles what the graph alone can.
//! [`bracket`] bounds the other values by charging and paying a little for each step, which works
//! while no policy takes an astronomical number of them.
//! [`precise`] needs no limit on time, but must factor each policy's matrix.

mod bracket;
mod ceiling;
mod free_cycles;
mod precise;
mod sure;
mod wide;

use core_linalg::check;

use super::{Solution, Solver, ordering};
use crate::{Error, Model, Stop};
use bracket::Patience;
use sure::Sure;

pub(super) fn solve(
    solver: &Solver,
    model: &Model,
    start: Option<Vec<f64>>,
) -> Result<Solution, Error> {
    let entries = model.index.entries as f64;
    let limit = "at most 2^30 with no discount";
    check::range("the number of transitions", entries, ordering::graph_fits(model), limit)?;
    match Sure::find(model, solver.tolerance)? {
        Some(sure) => sure.complete(solver, model, start),
        None => by_numbers(solver, model, start),
    }
}

fn by_numbers(solver: &Solver, model: &Model, start: Option<Vec<f64>>) -> Result<Solution, Error> {
    let pairs = model.pairs();
    let predecessors = ordering::successors(model, |_| true)?.reversed();
    if let (_, Some(state)) = predecessors.reach(terminal(model)) {
        return Err(Error::CannotTerminate { state });
    }
    drop(predecessors);
    let share = |reward: f64| reward.abs() / model.states() as f64;
    let mut step = pairs.best_rewards().into_iter().map(share).sum::<f64>();
    if step == 0.0 {
        let costs = pairs.rewards.iter().filter(|&&reward| reward < 0.0).map(|reward| -reward);
        step = costs.reduce(f64::min).unwrap_or(model.index.payoff_error.absolute);
    }

    let bonus = 0.25 * solver.tolerance * step;
    let last = match bracket::solve(solver, model, start.clone(), bonus, Patience::Short, 0) {
        Err(Error::NotConverged { last, cause: Stop::Stalled | Stop::Precision }) => last,
        outcome => return outcome,
    };
    match precise::solve(solver, model, pairs.policy(&last.policy)?, last.sweeps)? {
        Some(solution) => Ok(solution),
        None => bracket::solve(solver, model, start, bonus, Patience::Long, last.sweeps),
    }
}

fn terminal<'m>(model: &'m Model) -> impl Iterator<Item = usize> + 'm {
    let pairs = model.pairs();
    (0..model.states()).filter(move |&state| pairs.is_terminal(state))
}

/// The states from which `policy` can terminate.
fn terminating(model: &Model, policy: &[u32]) -> Result<Vec<u32>, Error> {
    Ok(ordering::policy_graph(model, policy)?.reversed().reach(terminal(model)).0)
}

fn terminates(model: &Model, policy: &[u32]) -> Result<bool, Error> {
    Ok(terminating(model, policy)?.len() == model.states())
}

/// Turns `policy` toward `targets` in the other states, wherever pairs that `allows` accepts lead
/// there.
fn attract(
    model: &Model,
    targets: impl Iterator<Item = usize>,
    allows: impl Fn(usize) -> bool,
    policy: &mut [u32],
) -> Result<(), Error> {
    let (targets, mut reader) = (targets.collect::<Vec<usize>>(), model.reader());
    let (order, _) = ordering::successors(model, &allows)?.reversed().reach(targets.clone());
    let mut is_nearer = vec![false; model.states()];
    for (place, &state) in order.iter().enumerate() {
        let state = state as usize;
        let mut leads_on = |&pair: &usize| {
            allows(pair) && reader.row(state, pair).support().any(|next| is_nearer[next])
        };
        if place >= targets.len() {
            let held = policy[state] as usize;
            let mut choices = std::iter::once(held).chain(model.pairs().of(state));
            policy[state] = choices.find(&mut leads_on).unwrap_or(held) as u32;
        }
        is_nearer[state] = true;
    }
    Ok(())
}
