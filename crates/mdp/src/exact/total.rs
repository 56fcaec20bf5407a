//! The total payoff until termination, over the policies that are sure to terminate.
//!
//! Without a discount a small residual proves nothing, so the answer is bracketed. Solving with a
//! small toll on each step gives l with Tl > l, and solving with a small bonus gives u with Tu < u.
//! The second shows that every endless policy loses without limit. The first then shows that the
//! policy greedy for l terminates, and that l ≤ its values ≤ the optimal values ≤ u.

use core_linalg::check;

use super::discounted::Referee;
use super::search::Search;
use super::{Operator, Solution, Solver, ceiling, free_cycles, ordering};
use crate::model::NO_PAIR;
use crate::span::Span;
use crate::sparse::ranks;
use crate::{Error, Model, Stop};

pub(super) fn solve(
    solver: &Solver,
    model: &Model,
    start: Option<Vec<f64>>,
) -> Result<Solution, Error> {
    let pairs = model.pairs();
    let fits = ordering::graph_fits(model);
    check::range(
        "the number of transitions",
        model.index.entries as f64,
        fits,
        "at most 2^30 with no discount",
    )?;
    if let (_, Some(state)) =
        ordering::successors(model, |_| true).reversed().reach(terminal(model))
    {
        return Err(Error::CannotTerminate { state });
    }
    let best_rewards = pairs.best_rewards();
    let mut step =
        best_rewards.iter().map(|reward| reward.abs() / pairs.states() as f64).sum::<f64>();
    if step == 0.0 {
        if let Some(solution) = at_no_cost(model) {
            return Ok(solution);
        }
        let costs = pairs.rewards.iter().filter(|&&reward| reward < 0.0);
        step = costs.fold(f64::INFINITY, |least, reward| least.min(-reward));
    }

    bracket(solver, model, start, 0.25 * solver.tolerance * step)
}

/// Narrows the bracket, by shrinking the bonus, until it meets the tolerance.
fn bracket(
    solver: &Solver,
    model: &Model,
    start: Option<Vec<f64>>,
    mut bonus: f64,
) -> Result<Solution, Error> {
    let (pairs, contracted) = (model.pairs(), free_cycles::contract(model)?);
    let mut search = Search::new(Operator::new(model, 1.0), start);
    let (mut other_sweeps, mut narrowest, mut bonus_works) = (0, None, true);
    loop {
        let mut below = settle(solver, &mut search, -bonus)?;
        if let (Settled::Stopped(Stop::Stalled), Some(contracted)) = (&below, &contracted) {
            // Values that have overshot on a free cycle fall by only a toll a sweep.
            let mut fresh = Search::new(Operator::new(contracted, 1.0), None);
            if let Settled::Yes = settle(solver, &mut fresh, -bonus)? {
                other_sweeps += search.sweeps + fresh.sweeps;
                search = Search::new(Operator::new(model, 1.0), Some(fresh.iterate.values));
                below = settle(solver, &mut search, -bonus)?;
            }
        }
        let (floor, choices) = (search.iterate.values.clone(), search.iterate.policy.clone());
        let size = Span::of(&floor).size();
        let (least_bonus, allowed) = (
            4.0 * search.operator.rounding(size, size),
            solver.tolerance * size / (1.0 + 2.0 * solver.tolerance),
        );
        let (mut ceiling, mut endless, mut stop) = (None, None, None);
        match below {
            Settled::Endless(state) => return Err(Error::Unbounded { state }),
            Settled::Stopped(cause) => stop = Some(cause),
            Settled::Yes if bonus_works => {
                let mut own = contracted
                    .as_ref()
                    .map(|model| Search::new(Operator::new(model, 1.0), Some(floor.clone())));
                let upper = own.as_mut().unwrap_or(&mut search);
                match settle(solver, upper, bonus)? {
                    Settled::Yes => ceiling = Some(upper.iterate.values.clone()),
                    Settled::Endless(state) => endless = Some(state),
                    Settled::Stopped(_) => bonus_works = false,
                }
                other_sweeps += own.map_or(0, |own| own.sweeps);
            }
            Settled::Yes => {}
        }
        let is_last = stop.is_some() || bonus <= least_bonus;
        let too_wide = |ceiling: &Vec<f64>| Span::of_change(&floor, ceiling).size() > 2.0 * allowed;
        if stop.is_none()
            && (!bonus_works || (is_last && ceiling.as_ref().is_none_or(too_wide)))
            && terminates(model, &choices)
        {
            // This converges no faster than value iteration, so its work is capped.
            let limit = solver
                .max_sweeps
                .saturating_sub(search.sweeps)
                .min(1000 + (1 << 30) / (model.index.entries + 1000));
            ceiling = ceiling::raise(
                model,
                &floor,
                bonus.max(least_bonus),
                1.9 * allowed,
                &mut other_sweeps,
                limit,
            )?
            .or(ceiling);
        }

        let (policy, sweeps) = (pairs.labels(&choices), search.sweeps + other_sweeps);
        let values = pairs.objective.orient_all(floor.clone());
        let (mut solution, mut shrink) =
            (Solution { values, policy, error_bound: f64::INFINITY, sweeps }, 1e-2);
        if let Some(ceiling) = ceiling {
            let middle = floor.iter().zip(&ceiling).map(|(low, high)| 0.5 * low + 0.5 * high);
            solution.values = pairs.objective.orient_all(middle.collect());
            let gap = Span::of_change(&floor, &ceiling).size();
            solution.error_bound = 0.5 * gap + 2.0 * f64::EPSILON * (size + gap);
            if solution.error_bound <= allowed {
                return Ok(solution);
            }
            shrink = (0.4 * allowed / solution.error_bound).max(1e-4);
        }
        let last = narrowest
            .take()
            .filter(|last: &Solution| last.error_bound < solution.error_bound)
            .unwrap_or(solution);
        if is_last {
            let cause = stop.unwrap_or(if sweeps >= solver.max_sweeps {
                Stop::Sweeps
            } else {
                Stop::Precision
            });
            return Err(endless
                .map_or(Error::NotConverged { last: Box::new(last), cause }, |state| {
                    Error::BalancedCycle { state }
                }));
        }
        (bonus, narrowest, search.iterate.values) =
            ((shrink * bonus).max(0.99 * least_bonus), Some(last), floor);
    }
}

fn terminates(model: &Model, policy: &[u32]) -> bool {
    ordering::policy_graph(model, policy).reversed().reach(terminal(model)).1.is_none()
}

enum Settled {
    /// The residual is surely smaller than the bonus.
    Yes,
    /// From this state the policy never terminates, and gains with the bonus.
    Endless(usize),
    Stopped(Stop),
}

/// Solves the problem with `bonus` added to each reward.
fn settle(solver: &Solver, search: &mut Search, bonus: f64) -> Result<Settled, Error> {
    let model = search.operator.model;
    let can_gain = Span::of(&model.pairs().rewards).high + bonus > 0.0;
    let mut referee = Referee::new(solver, model);
    if bonus > 0.0 {
        // It starts next to its solution, unless the bonus has carried that far away.
        referee.patience = 30;
    }
    search.set_bonus(bonus);
    loop {
        let evidence = search.sweep()?;
        if evidence.change.size() + evidence.rounding < 0.75 * bonus.abs() {
            return Ok(Settled::Yes);
        }
        if can_gain && search.stalled() >= 1 {
            let is_safe = |&state: &usize| {
                search.iterate.image[state] - search.iterate.values[state] <= evidence.rounding
            };
            let ancestors = ordering::policy_graph(model, &search.iterate.policy).reversed();
            if let (_, Some(state)) = ancestors.reach((0..model.states()).filter(is_safe)) {
                return Ok(Settled::Endless(state));
            }
        }
        if let Some(cause) = referee.stop(&evidence, search.sweeps) {
            return Ok(Settled::Stopped(cause));
        }
        search.advance(&evidence, bonus.abs())?;
    }
}

fn terminal<'m>(model: &'m Model) -> impl Iterator<Item = usize> + 'm {
    let pairs = model.pairs();
    (0..model.states()).filter(move |&state| pairs.is_terminal(state))
}

/// The solution, if no reward is positive and every state can terminate for nothing.
fn at_no_cost(model: &Model) -> Option<Solution> {
    let (pairs, mut reader) = (model.pairs(), model.reader());
    let is_free = |pair: usize| pairs.rewards[pair] == 0.0;
    let (order, None) = ordering::successors(model, is_free).reversed().reach(terminal(model))
    else {
        return None;
    };
    let ranks = ranks(&order);
    let choose = |state: usize| {
        let mut nearer =
            |pair| reader.row(state, pair).support().any(|next| ranks[next] < ranks[state]);
        pairs
            .of(state)
            .find(|&pair| is_free(pair) && nearer(pair))
            .map_or(NO_PAIR, |pair| pair as u32)
    };
    let policy: Vec<u32> = (0..model.states()).map(choose).collect();
    let values = vec![0.0; model.states()];
    Some(Solution { values, policy: pairs.labels(&policy), error_bound: 0.0, sweeps: 0 })
}
