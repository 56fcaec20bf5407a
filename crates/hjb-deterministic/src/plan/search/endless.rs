//! The search for a length past which an endless plan's cost no longer changes.

use std::mem::{swap, take};

use super::{MOST_DISCOUNTING, Search, Work};
use crate::Error;
use crate::plan::mesh::MOST_STAGES;
use crate::plan::path::{Plan, Start};
use crate::plan::status::Status;
use crate::plan::tail::Tail;

/// The most doublings of the first length.
const DOUBLINGS: usize = 14;
/// Nothing that comes later matters once the discount is down to this many tolerances.
const FADED: f64 = 100.0;
/// A state is at rest when it moves by less than this share of the way that it has come.
const RESTING: f64 = 0.01;
/// What is left of the cost is negligible at this many times the accuracy asked for.
const ENOUGH: f64 = 10.0;
/// A path has not come to rest while its second half has this share of its cost.
const LATE_SHARE: f64 = 0.25;

impl Search<'_> {
    /// Doubles an endless plan's length until the rest no longer matters.
    ///
    /// Equal costs at two lengths do not show that: a path may coast for a while, or the cost may
    /// change at a later time. So the path must also have come to rest in a time-invariant problem,
    /// or the discount must have become negligible.
    pub(super) fn lengthen(
        self,
        work: &mut Work,
        start: Start,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let problem = self.compiled.problem();
        let (rate, is_timed) = (problem.discount_rate(), problem.is_time_dependent());
        if work.tail.numbers.is_empty() || work.tail.parameters != start.parameters {
            work.tail = Tail::new(problem, start.parameters)?;
        }
        let period = problem.clock().period();
        let guessed =
            start.guess.and_then(|guess| Some(guess.times.last()? - start.time)).unwrap_or(0.0);
        let longest = 0.5 * MOST_DISCOUNTING / rate.abs();
        let whole =
            |span: f64| period.map_or(span, |period| period * (span / period).round().max(1.0));
        let mut span = whole(work.tail.span.max(guessed).min(0.5 * longest));
        self.resolve(work, start, span, plan)?;
        // The length since which the cost has not changed.
        let (mut shorter, mut settled) = (take(&mut work.spares.horizon), None);
        for doubling in 0.. {
            let discount = self.compiled.discount(span);
            if plan.is_solved() {
                let accuracy = self.tolerance * plan.size;
                if rate == 0.0 && is_timed {
                    plan.status = Status::Unsettled;
                    break;
                }
                let error = work.tail.error_bound(problem, plan.state(plan.times.len() - 1));
                // A path that is stuck away from the equilibrium pays without end, and that cost
                // would in time make any error look small.
                let middle = plan.times.partition_point(|time| time - start.time < 0.5 * span);
                let is_stuck = rate == 0.0
                    && plan.costs_to_go[middle].abs() > LATE_SHARE * plan.cost.abs() + accuracy;
                let is_closed =
                    !is_stuck && error.is_some_and(|error| discount * error <= ENOUGH * accuracy);
                let units = &work.solver.iterate.units.sizes;
                let is_over =
                    discount <= FADED * self.tolerance || !is_timed && self.rests(plan, units);
                if is_closed || settled.is_some() && is_over {
                    break;
                }
            } else if plan.status != Status::Stalled || work.iterations >= self.max_iterations {
                // Only a stall is tried again, since a longer horizon can make the problem easier.
                break;
            }
            if doubling == DOUBLINGS || work.meshes[0].count() > MOST_STAGES || span > longest {
                // A settled cost is accepted even if a state never rests, unless the problem
                // depends on time.
                if settled.is_none() || is_timed {
                    plan.status = Status::Unsettled;
                }
                break;
            }
            swap(plan, &mut shorter);
            let guess = shorter.is_solved().then(|| shorter.as_guess());
            self.resolve(work, Start { guess, ..start }, 2.0 * span, plan)?;
            let has_failed = !matches!(plan.status, Status::Solved | Status::Infeasible { .. });
            if has_failed && settled.is_some() && !is_timed {
                swap(plan, &mut shorter);
                break;
            }
            if plan.status == Status::Unbounded && shorter.is_solved() {
                // The shorter plan was bounded, so it is the states that grow with the length.
                plan.status = Status::Unsettled;
            }
            let is_same = plan.is_solved()
                && shorter.is_solved()
                && (plan.cost - shorter.cost).abs() <= ENOUGH * self.tolerance * plan.size;
            settled = settled.or(Some(span)).filter(|_| is_same);
            span *= 2.0;
        }
        self.refine_gains(work, start, plan)?;
        if let Some(span) = settled {
            // The later part is distorted by the artificial end, and is dropped.
            let kept = plan.times.partition_point(|time| time - start.time <= span * (1.0 + 1e-9));
            plan.truncate(kept.max(2));
        }
        work.spares.horizon = shorter;
        Ok(())
    }

    /// Whether every state is at rest over the third quarter of a plan.
    fn rests(self, plan: &Plan, units: &[f64]) -> bool {
        let (first, last) = (plan.times[0], plan.times[plan.times.len() - 1]);
        let [from, to] = [0.5, 0.75]
            .map(|share| plan.times.partition_point(|time| time - first < share * (last - first)));
        (0..self.compiled.layout.states).all(|i| {
            let gap = |row: usize| (plan.state(row)[i] - plan.state(from)[i]).abs();
            let [before, after] =
                [0..=from, from..=to].map(|rows| rows.map(gap).fold(0.0, f64::max));
            after <= RESTING * before + self.tolerance * units[i]
        })
    }
}
