//! The search on one mesh: from one first path after another, and by another route.

use std::mem::{replace, swap, take};

use super::{Search, Source, Work};
use crate::Error;
use crate::plan::cold::COLD;
use crate::plan::path::{Plan, Start};
use crate::plan::status::Status;

/// A second route is tried where a step needed this much damping, to this tolerance, for so many
/// iterations. A plan that is a guess is trusted for as many.
const BENT: f64 = 0.1;
const ROUGHLY: f64 = 1e-2;
pub const PATIENCE: usize = 60;
/// A cost or a control is far below its unit at this share of it. Below the second, a control is zero.
const FAINT: f64 = 0.05;
const LEAST_SHRINK: f64 = 1e-13;

impl Search<'_> {
    /// The ways to use a start's guess, the more trusting first.
    pub(super) fn warm_sources(self, start: Start) -> impl Iterator<Item = Source> + use<> {
        // A plan does not hold its slacks' multipliers.
        let is_plan = start.guess.is_some_and(|guess| !guess.costates.is_empty())
            && self.compiled.layout.slacks == 0;
        [is_plan.then_some(Source::Plan), start.guess.map(|_| Source::Guess)].into_iter().flatten()
    }

    /// Tries the guess and then cold paths, until one leads to a minimum.
    pub(super) fn attempt(
        self,
        work: &mut Work,
        start: Start,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let (last, span) =
            (work.iterations.saturating_add(self.max_iterations), work.meshes[0].span());
        let each = self.max_iterations.min(100).max(self.max_iterations / 3);
        let sources = self.warm_sources(start).chain((0..COLD.len()).map(Source::Cold));
        let (mut other, mut infeasible) = (take(&mut work.spares.guess), 0);
        for (attempt, source) in sources.enumerate() {
            work.meshes[0].stretch_to(span);
            let each = if source == Source::Plan { each.min(PATIENCE) } else { each };
            self.solve(work, start, source, each.min(last - work.iterations), &mut other)?;
            let (is_infeasible, is_final) = match other.status {
                Status::Infeasible { .. } => (true, false),
                // A wild guess looks like a path that has run away.
                Status::Unbounded => (false, matches!(source, Source::Cold(_))),
                status => (false, status == Status::Solved),
            };
            // Of the failures, the nearest to feasible says most.
            let is_nearer = (is_infeasible || infeasible == 0) && other.breach < plan.breach;
            if attempt == 0 || is_final || is_nearer || is_infeasible && infeasible == 0 {
                swap(plan, &mut other);
            }
            infeasible += usize::from(is_infeasible);

            if matches!(source, Source::Cold(1..)) {
                // A second route has been tried already.
                work.bend = 0.0;
            }
            if is_final
                || infeasible >= 2 && matches!(source, Source::Cold(2..))
                || work.iterations >= last
            {
                break;
            }
        }
        work.spares.guess = other;
        self.rescale(work, start, plan)
    }

    /// Solves again in smaller units, while the controls are so far below theirs that the cost is too.
    /// The tolerance would otherwise be relative to a cost that the plan comes nowhere near.
    fn rescale(self, work: &mut Work, start: Start, plan: &mut Plan) -> Result<(), Error> {
        let (units, mut coarse) =
            (&self.compiled.model.units[start.state.len()..], take(&mut work.spares.guess));
        // A rough mesh damps what it cannot follow, which also makes a cost vanish.
        while plan.is_solved() && plan.mesh_error < FAINT && plan.cost.abs() < FAINT * plan.size {
            let shares = plan
                .controls
                .iter()
                .zip(units.iter().cycle())
                .map(|(u, unit)| u.abs() / unit.size());
            let shrink = shares.fold(0.0, f64::max) / FAINT;
            if !(LEAST_SHRINK..FAINT * work.shrink).contains(&shrink) {
                break;
            }
            swap(plan, &mut coarse);
            let (before, start) = (
                replace(&mut work.shrink, shrink),
                Start { guess: Some(coarse.as_guess()), ..start },
            );
            self.solve(work, start, Source::Guess, self.max_iterations.min(2 * PATIENCE), plan)?;
            let vanishes =
                plan.breach <= self.tolerance && plan.cost.abs() < FAINT * coarse.cost.abs();
            if !plan.is_solved() && (plan.size > FAINT * coarse.size || vanishes) {
                // The states set the cost's scale, or there is no cost, so nothing was to be gained.
                swap(plan, &mut coarse);
                work.shrink = before;
                break;
            }
        }
        work.spares.guess = coarse;
        Ok(())
    }

    /// Where the problem is far from convex, tries another route roughly, and keeps it if better.
    pub(super) fn explore(
        self,
        work: &mut Work,
        start: Start,
        span: f64,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        if !plan.is_solved() || work.bend < BENT {
            return Ok(());
        }
        let (mut rough, mut other) = (take(&mut work.spares.route), take(&mut work.spares.guess));
        let (patience, sign) = (self.max_iterations.min(PATIENCE), self.compiled.problem().sign());
        let roughly = Self { tolerance: self.tolerance.max(ROUGHLY), ..self };
        let is_better =
            |other: &Plan, plan: &Plan| other.is_solved() && sign * (plan.cost - other.cost) > 0.0;
        let route = usize::from(start.guess.is_none());
        work.meshes[0].stretch_to(span);
        roughly.solve(work, start, Source::Cold(route), patience, &mut rough)?;
        if is_better(&rough, plan) {
            let start = Start { guess: Some(rough.as_guess()), ..start };
            for source in self.warm_sources(start) {
                self.solve(work, start, source, patience, &mut other)?;
                if other.is_solved() {
                    break;
                }
            }
            if is_better(&other, plan) {
                swap(plan, &mut other);
            }
        }
        if self.compiled.layout.is_free {
            work.meshes[0].stretch_to(plan.times[plan.times.len() - 1] - start.time);
        }
        (work.spares.route, work.spares.guess) = (rough, other);
        Ok(())
    }
}
