//! Plans from tested states, with their costs counted as a law's are.

use core_linalg::trace::{Expr, Function, dot};

use super::course::Course;
use super::tracker::Trail;
use crate::error::attempt;
use crate::local::frame::lifetime;
use crate::plan::{Guess, Plan, Planner, Start, Status};
use crate::{Breach, Error, Linearization, Problem};

/// A plan that saves this share of a cost has found another route. It is also the largest share of
/// a plan's cost that may come from a regulator's value at its end.
pub const SAVING: f64 = 0.01;

/// What was found from one state.
#[derive(Clone)]
pub struct Baseline {
    /// Whether it belongs to the random sample, and whether a plan was tried at all.
    pub is_sampled: bool,
    pub is_tried: bool,
    /// The least cost of a path that keeps the limits, as an [`Outcome`](super::fate::Outcome) counts it.
    pub cost: f64,
    /// The cheapest plan that was solved.
    pub plan: Option<Plan>,
    /// Whether a plan ended in breach of the limits, and no path was found that keeps them.
    pub is_infeasible: bool,
}

/// The regulator's value, beyond that of rest, as a final cost.
fn terminal_cost(problem: &Problem, local: &Linearization) -> Result<Function, Error> {
    Ok(Function::trace([problem.states(), problem.parameters()], |[x, _]| {
        let wrapped = |offset: Expr, period: f64| offset - period * (offset / period).round();
        let offsets = x.iter().zip(&local.state).map(|(&x, rest)| x - *rest).zip(problem.periods());
        let offsets: Vec<Expr> =
            offsets.map(|(e, period)| period.map_or(e, |p| wrapped(e, p))).collect();
        let slope =
            |i: usize| local.costate[i] + 0.5 * dot(local.curvature.col_as_slice(i), &offsets);
        [dot(&(0..x.len()).map(slope).collect::<Vec<_>>(), &offsets)]
    })?)
}

impl Baseline {
    /// Whether a plan of this cost is the first, or takes a cheaper route.
    fn is_bettered_by(&self, cost: f64) -> bool {
        self.plan.is_none() || cost < self.cost - SAVING * cost.abs()
    }
}

/// The search from one set of states.
pub struct Search<'a> {
    pub course: &'a Course<'a>,
    pub cases: Vec<Vec<f64>>,
    pub found: Vec<Baseline>,
    /// Set while the planner's tolerance is loose: a plan that seems to find another route is
    /// solved again to this one.
    pub polish: Option<f64>,
}

impl Search<'_> {
    /// Plans from each of some states, with its guess. `closed` is the regulator whose value is the
    /// planner's final cost, if any. Returns whether any plan found a cheaper route than those
    /// before.
    fn plan(
        &mut self,
        planner: &Planner,
        closed: Option<&Linearization>,
        jobs: &[(usize, Option<&Trail>)],
    ) -> Result<bool, Error> {
        let problem = self.course.frame.problem;
        let starts = jobs.iter().map(|&(s, trail)| {
            let (state, parameters) = self.cases[s].split_at(problem.states());
            let guess = trail.filter(|trail| trail.is_finite());
            let guess = guess.map(|Trail { times, states, controls, .. }| Guess {
                times,
                states,
                controls,
                ..Guess::default()
            });
            Start { state, parameters: &parameters[..problem.parameters()], time: 0.0, guess }
        });
        let starts: Vec<Start> = starts.collect();
        let mut plans = attempt(planner.plans(&starts))?.unwrap_or_default();
        if let Some(tolerance) = self.polish {
            // A rough plan's saving may be only its own error.
            let saves = |&k: &usize| {
                let (found, cost) =
                    (&self.found[jobs[k].0], self.counted(jobs[k].0, &plans[k], closed));
                found.plan.is_some() && cost.is_some_and(|cost| found.is_bettered_by(cost))
            };
            let again: Vec<usize> = (0..plans.len()).filter(saves).collect();
            let starts: Vec<Start> = again
                .iter()
                .map(|&k| Start { guess: Some(plans[k].as_guess()), ..starts[k] })
                .collect();
            let polished = attempt(planner.clone().tolerance(tolerance).plans(&starts))?;
            for (k, plan) in again.into_iter().zip(polished.into_iter().flatten()) {
                plans[k] = plan;
            }
        }
        let mut is_improved = false;
        for (&(s, _), plan) in jobs.iter().zip(plans) {
            let (cost, found) = (self.counted(s, &plan, closed), &mut self.found[s]);
            found.is_tried = true;
            found.is_infeasible |= matches!(plan.status, Status::Infeasible { .. })
                || plan.status == Status::Stalled && plan.breach > Breach::TOLERANCE;
            if let Some(cost) = cost.filter(|&cost| found.is_bettered_by(cost)) {
                (found.plan, found.cost, is_improved) = (Some(plan), found.cost.min(cost), true);
            }
        }
        Ok(is_improved)
    }

    /// The cost of a plan from state `s`, as a law's is counted, if it can be trusted.
    fn counted(&self, s: usize, plan: &Plan, closed: Option<&Linearization>) -> Option<f64> {
        let (frame, problem) = (self.course.frame, self.course.frame.problem);
        // An endless plan has left out the cost of rest already, unless rest has no regulator.
        let resting_rate = match self.course.resting {
            None => frame.resting_rate_at(&self.cases[s][problem.states()..]) - plan.resting_rate,
            Some(_) => 0.0,
        };
        // Such a plan's total never settles, but its excess over rest does.
        let pays_at_rest = resting_rate != 0.0 && problem.discount_rate() == 0.0;
        let is_usable = plan.is_solved() || pays_at_rest && plan.status == Status::Unsettled;
        let last = plan.times().len().checked_sub(1).filter(|_| is_usable)?;
        let (end, tail) = (plan.times()[last], problem.sign() * plan.costs_to_go()[last]);
        let mut cost = problem.sign() * plan.cost - frame.resting_cost() - resting_rate * end;
        let Some(local) = closed else { return Some(cost) };
        let rest = local.cost_rate * lifetime(problem) * self.course.discount(end);
        cost += if problem.discount_rate() > 0.0 { rest } else { -frame.resting_rate() * end };
        // Only near the equilibrium is the regulator's value the cost to come.
        let offsets = plan.state(last).iter().zip(&local.state).map(|(x, at)| x - at);
        let linear: f64 =
            offsets.zip(&local.costate).map(|(offset, costate)| offset * costate).sum();
        ((tail - linear).abs() * self.course.discount(end) <= SAVING * cost.abs()).then_some(cost)
    }

    /// Plans with the jobs' trails as guesses. If they lead to an equilibrium other than the
    /// planner's own, the plans cover a window as long as the trails, which ends with the value of
    /// the regulator `local`.
    pub fn plan_along(
        &mut self,
        planner: &Planner,
        local: Option<&Linearization>,
        jobs: &[(usize, Option<&Trail>)],
    ) -> Result<bool, Error> {
        let (frame, problem) = (self.course.frame, self.course.frame.problem);
        // If rest has a cost and there is no discount, plans need a window of known length even at
        // the planner's own equilibrium.
        let is_own = |local: &&Linearization| {
            problem.linearization().is_ok_and(|own| std::ptr::eq(own, *local))
                && (problem.discount_rate() > 0.0
                    || local.cost_rate.abs() <= 1e-12 * problem.scales().cost)
        };
        let Some(local) = local.filter(|local| !jobs.is_empty() && !is_own(local)) else {
            return self.plan(planner, None, jobs);
        };
        let ends = jobs.iter().filter_map(|job| job.1?.times.last().copied());
        let length = super::fate::quantile(ends.chain([5.0 / frame.slowest]), 0.9);
        let length =
            problem.clock().period().map_or(length, |period| period * (length / period).ceil());
        let Some(window) =
            attempt(planner.clone().window(length, Some(&terminal_cost(problem, local)?)))?
        else {
            return Ok(false);
        };
        self.plan(&window, Some(local), jobs)
    }
}
