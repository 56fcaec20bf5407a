//! Bounds totals by a small payment for each step.
//!
//! Solving with a toll on each step gives l with Tl > l, and solving with a bonus gives u with
//! Tu < u. The second shows that every endless policy loses without limit. The first then shows that
//! the policy greedy for l terminates, and that l ≤ its values ≤ the optimal values ≤ u.

use super::{ceiling, free_cycles, terminates};
use crate::exact::discounted::Referee;
use crate::exact::search::Search;
use crate::exact::{Operator, Solution, Solver, ordering};
use crate::span::Span;
use crate::{Error, Model, Stop};

/// How long to go on while the residual does not halve.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Patience {
    /// Another method waits its turn.
    Short,
    Long,
}

/// Narrows the bracket, by shrinking the bonus, until it meets the tolerance.
pub(super) fn solve(
    solver: &Solver,
    model: &Model,
    start: Option<Vec<f64>>,
    mut bonus: f64,
    patience: Patience,
    sweeps: usize,
) -> Result<Solution, Error> {
    let contracted = free_cycles::contract(model)?;
    let mut bracket = Bracket { solver, model, contracted: contracted.as_ref(), patience, sweeps };
    let mut search = Search::new(Operator::new(model, 1.0), start);
    let (mut narrowest, mut bonus_works) = (None::<Solution>, true);
    loop {
        let mut stop = bracket.lower(&mut search, bonus)?;
        let (floor, policy) = (search.iterate.values.clone(), search.iterate.policy.clone());
        let size = Span::of(&floor).size();
        let least_bonus = 4.0 * search.operator.rounding(size, size);
        let allowed = solver.tolerance * size / (1.0 + 2.0 * solver.tolerance);
        let (mut ceiling, mut endless) = (None, None);
        if stop.is_none() && bonus_works {
            match bracket.upper(&mut search, bonus)? {
                (Settled::Yes, values) => ceiling = Some(values),
                (Settled::Endless(state), _) => endless = Some(state),
                (Settled::Stopped(cause), _) if patience == Patience::Short => stop = Some(cause),
                (Settled::Stopped(_), _) => bonus_works = false,
            }
        }
        let is_last = stop.is_some() || bonus <= least_bonus;
        let too_wide = |ceiling: &Vec<f64>| Span::of_change(&floor, ceiling).size() > 2.0 * allowed;
        let is_stuck = !bonus_works || (is_last && ceiling.as_ref().is_none_or(too_wide));
        if patience == Patience::Long && stop.is_none() && is_stuck && terminates(model, &policy)? {
            let (step, most) = (bonus.max(least_bonus), 1.9 * allowed);
            let (sweeps, limit) = (&mut bracket.sweeps, solver.max_sweeps);
            ceiling = ceiling::raise(model, &floor, step, most, sweeps, limit)?.or(ceiling);
        }

        let top = ceiling.as_ref().unwrap_or(&floor);
        let mut solution = Solution::between(model, &floor, top, &policy, bracket.sweeps);
        if ceiling.is_none() {
            solution.error_bound = f64::INFINITY;
        } else if solution.meets(solver.tolerance) {
            return Ok(solution);
        }
        let shrink =
            ceiling.map_or(1e-2, |_| (0.4 * allowed / solution.error_bound).clamp(1e-4, 0.5));
        let is_narrower = |earlier: &Solution| earlier.error_bound < solution.error_bound;
        let last = narrowest.take().filter(is_narrower).unwrap_or(solution);
        if is_last {
            let last = Box::new(Solution { sweeps: bracket.sweeps, ..last });
            let out_of_sweeps = (bracket.sweeps >= solver.max_sweeps).then_some(Stop::Sweeps);
            return Err(match endless {
                Some(state) if patience == Patience::Long => Error::BalancedCycle { state },
                _ => Error::NotConverged {
                    last,
                    cause: out_of_sweeps.or(stop).unwrap_or(Stop::Precision),
                },
            });
        }
        (bonus, narrowest) = ((shrink * bonus).max(0.99 * least_bonus), Some(last));
        search.iterate.values = floor;
    }
}

impl Solution {
    /// The middle of two bounds on the rewards to go.
    pub(super) fn between(
        model: &Model,
        floor: &[f64],
        ceiling: &[f64],
        policy: &[u32],
        sweeps: usize,
    ) -> Self {
        let (pairs, gap) = (model.pairs(), Span::of_change(floor, ceiling).size());
        let middle = floor.iter().zip(ceiling).map(|(low, high)| 0.5 * low + 0.5 * high);
        let error_bound = 0.5 * gap + 3.0 * f64::EPSILON * (Span::of(floor).size() + gap);
        Self {
            values: pairs.objective.orient_all(middle.collect()),
            policy: pairs.labels(policy),
            error_bound,
            sweeps,
        }
    }

    /// Whether the error is within `tolerance` of the largest value, computed or true.
    pub(super) fn meets(&self, tolerance: f64) -> bool {
        let allowed = tolerance / (1.0 + tolerance) * Span::of(&self.values).size();
        self.error_bound <= allowed && allowed.is_finite()
    }
}

enum Settled {
    /// The residual is surely smaller than the bonus.
    Yes,
    /// From this state the policy never terminates, and gains with the bonus.
    Endless(usize),
    Stopped(Stop),
}

struct Bracket<'m> {
    solver: &'m Solver,
    model: &'m Model<'m>,
    /// The model without its free cycles, if it has any.
    contracted: Option<&'m Model<'m>>,
    patience: Patience,
    sweeps: usize,
}

impl<'m> Bracket<'m> {
    /// Solves the problem with a toll, or says why it could not.
    fn lower(&mut self, search: &mut Search<'m>, toll: f64) -> Result<Option<Stop>, Error> {
        let mut outcome = self.settle(search, -toll)?;
        if let (Settled::Stopped(Stop::Stalled), Some(contracted)) = (&outcome, self.contracted) {
            // Values that have overshot on a free cycle fall by only a toll a sweep.
            let mut fresh = Search::new(Operator::new(contracted, 1.0), None);
            if let Settled::Yes = self.settle(&mut fresh, -toll)? {
                *search = Search::new(Operator::new(self.model, 1.0), Some(fresh.iterate.values));
                outcome = self.settle(search, -toll)?;
            }
        }
        match outcome {
            Settled::Yes => Ok(None),
            Settled::Endless(state) => Err(Error::Unbounded { state }),
            Settled::Stopped(cause) => Ok(Some(cause)),
        }
    }

    /// Solves the problem with a bonus, from where `search` stands.
    fn upper(&mut self, search: &mut Search<'m>, bonus: f64) -> Result<(Settled, Vec<f64>), Error> {
        let from_here =
            |model| Search::new(Operator::new(model, 1.0), Some(search.iterate.values.clone()));
        let mut own = self.contracted.map(from_here);
        let search = own.as_mut().unwrap_or(search);
        Ok((self.settle(search, bonus)?, search.iterate.values.clone()))
    }

    /// Solves the problem with `bonus` added to each reward.
    fn settle(&mut self, search: &mut Search, bonus: f64) -> Result<Settled, Error> {
        let model = search.operator.model;
        let can_gain = Span::of(&model.pairs().rewards).high + bonus > 0.0;
        let mut referee = Referee::new(self.solver, model);
        // With a bonus it starts next to its solution, unless the bonus has carried that far away.
        let most_stalled = match (self.patience, bonus > 0.0) {
            (Patience::Short, true) => 12,
            (Patience::Short, false) => 40,
            (Patience::Long, true) => 300,
            (Patience::Long, false) => i32::MAX,
        };
        if bonus > 0.0 {
            referee.patience = 30;
        }
        search.set_bonus(bonus);
        loop {
            if self.sweeps >= self.solver.max_sweeps {
                return Ok(Settled::Stopped(Stop::Sweeps));
            }
            let evidence = search.sweep()?;
            self.sweeps += 1;
            if evidence.change.size() + evidence.rounding < 0.75 * bonus.abs() {
                return Ok(Settled::Yes);
            }
            if can_gain && search.stalled() >= 1 {
                let iterate = &search.iterate;
                let is_safe = |&state: &usize| {
                    iterate.image[state] - iterate.values[state] <= evidence.rounding
                };
                let ancestors = ordering::policy_graph(model, &iterate.policy)?.reversed();
                if let (_, Some(state)) = ancestors.reach((0..model.states()).filter(is_safe)) {
                    return Ok(Settled::Endless(state));
                }
            }
            let stalled = (search.stalled() > most_stalled).then_some(Stop::Stalled);
            if let Some(cause) = referee.stop(&evidence, self.sweeps).or(stalled) {
                return Ok(Settled::Stopped(cause));
            }
            search.advance(&evidence, bonus.abs())?;
        }
    }
}
