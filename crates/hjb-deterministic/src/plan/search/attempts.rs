//! The search on one mesh: from one first path after another, and by another route.

use std::mem::{replace, swap, take};

use super::{Search, Source, Work};
use crate::Error;
use crate::plan::cold::COLD;
use crate::plan::path::{Plan, Start};
use crate::plan::status::Status;

/// A second route is tried if a step needed this much damping, since there may be several minima.
const NONCONVEX: f64 = 0.1;
/// The tolerance to which the second route is solved before the two are compared.
const ROUGH_TOLERANCE: f64 = 1e-2;
/// The most iterations for a second route, and for a start from an earlier plan.
const TRIAL_ITERATIONS: usize = 60;
/// Each first path may use a third of the iterations, or this many if that is more.
const LEAST_ITERATIONS: usize = 100;
/// A cost or a control is far below its unit at this share of it.
const SMALL: f64 = 0.05;
/// Controls below this share of their units count as zero.
const LEAST_FACTOR: f64 = 1e-13;
/// A start this many units from the region's centre may need controls far above their units.
const DISTANT: f64 = 100.0;

impl Search<'_> {
    /// The ways to use a start's guess, the more trusting first.
    fn warm_sources(self, start: Start) -> impl Iterator<Item = Source> + use<> {
        // A plan does not hold its slacks' multipliers.
        let is_plan = start.guess.is_some_and(|guess| !guess.costates.is_empty())
            && self.compiled.layout.slacks == 0;
        [is_plan.then_some(Source::Plan), start.guess.map(|_| Source::Guess)].into_iter().flatten()
    }

    /// Solves from the start's guess alone, in few iterations.
    pub(super) fn solve_warm(
        self,
        work: &mut Work,
        start: Start,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        for source in self.warm_sources(start) {
            self.solve(work, start, source, self.max_iterations.min(TRIAL_ITERATIONS), plan)?;
            if plan.is_solved() {
                break;
            }
        }
        Ok(())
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
        let each = self.max_iterations.min(LEAST_ITERATIONS).max(self.max_iterations / 3);
        let sources = self.warm_sources(start).chain((0..COLD.len()).map(Source::Cold));
        let (mut other, mut infeasible) = (take(&mut work.spares.guess), 0);
        for (attempt, source) in sources.enumerate() {
            work.meshes[0].stretch_to(span);
            let each = if source == Source::Plan { each.min(TRIAL_ITERATIONS) } else { each };
            self.solve(work, start, source, each.min(last - work.iterations), &mut other)?;
            let (is_infeasible, is_final) = match other.status {
                Status::Infeasible { .. } => (true, false),
                // A guess can itself be far out, so only a cold path shows that there is no bound.
                Status::Unbounded => (false, matches!(source, Source::Cold(_))),
                status => (false, status == Status::Solved),
            };
            // Of the failures, keep the one that is nearest to feasible.
            let is_nearer = (is_infeasible || infeasible == 0) && other.breach < plan.breach;
            if attempt == 0 || is_final || is_nearer || is_infeasible && infeasible == 0 {
                swap(plan, &mut other);
            }
            infeasible += usize::from(is_infeasible);

            if matches!(source, Source::Cold(1..)) {
                // A second route has been tried already.
                work.most_damping = 0.0;
            }
            if is_final
                || infeasible >= 2 && matches!(source, Source::Cold(2..))
                || work.iterations >= last
            {
                break;
            }
        }
        if plan.is_solved() && work.is_inflated && plan.cost.abs() < SMALL * plan.size {
            // Its tolerances were relative to that path's cost.
            swap(plan, &mut other);
            let start = Start { guess: Some(other.as_guess()), ..start };
            self.solve(work, start, Source::Guess, each, plan)?;
        }
        work.spares.guess = other;
        self.rescale(work, start, plan)
    }

    /// Solves again with smaller units for the controls, while both they and the cost are far below
    /// their scales. The tolerance would otherwise be relative to a cost far above the plan's.
    fn rescale(self, work: &mut Work, start: Start, plan: &mut Plan) -> Result<(), Error> {
        let (units, mut coarse) =
            (&self.compiled.model.units[start.state.len()..], take(&mut work.spares.guess));
        let iterations = self.max_iterations.min(2 * TRIAL_ITERATIONS);
        // A coarse mesh can also make the cost small, by damping what it cannot resolve.
        while plan.is_solved() && plan.mesh_error < SMALL && plan.cost.abs() < SMALL * plan.size {
            let shares = plan
                .controls
                .iter()
                .zip(units.iter().cycle())
                .map(|(u, unit)| u.abs() / unit.size());
            let unit_factor = shares.fold(0.0, f64::max) / SMALL;
            if !(LEAST_FACTOR..SMALL * work.unit_factor).contains(&unit_factor) {
                break;
            }
            swap(plan, &mut coarse);
            let (before, start) = (
                replace(&mut work.unit_factor, unit_factor),
                Start { guess: Some(coarse.as_guess()), ..start },
            );
            self.solve(work, start, Source::Guess, iterations, plan)?;
            let vanishes =
                plan.breach <= self.tolerance && plan.cost.abs() < SMALL * coarse.cost.abs();
            if !plan.is_solved() && vanishes {
                // The cost may only be tiny, and the coarse path too near its limits to start from.
                self.solve(
                    work,
                    Start { guess: None, ..start },
                    Source::Cold(0),
                    iterations,
                    plan,
                )?;
                if plan.cost.abs() > coarse.cost.abs() {
                    plan.status = Status::Stalled;
                }
            }
            if !plan.is_solved() && (plan.size > SMALL * coarse.size || vanishes) {
                // Smaller units gain nothing if the states set the cost's scale, or if the cost is
                // zero.
                swap(plan, &mut coarse);
                work.unit_factor = before;
                break;
            }
        }
        work.spares.guess = coarse;
        Ok(())
    }

    /// From a distant start, solves again with the controls' units grown by the distance, and keeps
    /// the better plan. Those units were measured on the region, and a control that needs to be
    /// millions of them looks as if it had no effect on the cost.
    pub(super) fn enlarge_units(
        self,
        work: &mut Work,
        start: Start,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let (problem, units) = (self.compiled.problem(), &self.compiled.model.units);
        let (low, high) = (problem.region().low(), problem.region().high());
        let offset = |i: usize| (start.state[i] - low[i].midpoint(high[i])).abs() / units[i].size();
        let distance = (0..start.state.len()).map(offset).fold(0.0, f64::max);
        if !plan.is_solved() || distance <= DISTANT * work.unit_factor.max(1.0) {
            return Ok(());
        }
        let (mut other, before) =
            (take(&mut work.spares.route), replace(&mut work.unit_factor, distance));
        let iterations = self.max_iterations.min(TRIAL_ITERATIONS);
        self.solve(
            work,
            Start { guess: Some(plan.as_guess()), ..start },
            Source::Guess,
            iterations,
            &mut other,
        )?;
        if other.is_solved()
            && problem.sign() * (plan.cost - other.cost) > self.tolerance * plan.size
        {
            swap(plan, &mut other);
        } else {
            work.unit_factor = before;
        }
        self.fit_mesh(work, start, plan);
        work.spares.route = other;
        Ok(())
    }

    /// Stretches the mesh to the end of `plan`, after another plan has moved a free end.
    fn fit_mesh(self, work: &mut Work, start: Start, plan: &Plan) {
        if self.compiled.layout.is_free {
            work.meshes[0].stretch_to(plan.times[plan.times.len() - 1] - start.time);
        }
    }

    /// If the problem is far from convex, solves roughly from a second route, and keeps the better.
    pub(super) fn explore(
        self,
        work: &mut Work,
        start: Start,
        span: f64,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        if !plan.is_solved() || work.most_damping < NONCONVEX {
            return Ok(());
        }
        let (mut rough, mut other) = (take(&mut work.spares.route), take(&mut work.spares.guess));
        let (iterations, sign) =
            (self.max_iterations.min(TRIAL_ITERATIONS), self.compiled.problem().sign());
        let roughly = Self { tolerance: self.tolerance.max(ROUGH_TOLERANCE), ..self };
        let is_better =
            |other: &Plan, plan: &Plan| other.is_solved() && sign * (plan.cost - other.cost) > 0.0;

        work.meshes[0].stretch_to(span);
        roughly.solve(
            work,
            start,
            Source::Cold(usize::from(start.guess.is_none())),
            iterations,
            &mut rough,
        )?;
        if is_better(&rough, plan) {
            let start = Start { guess: Some(rough.as_guess()), ..start };
            self.solve_warm(work, start, &mut other)?;
            if is_better(&other, plan) {
                swap(plan, &mut other);
            }
        }
        self.fit_mesh(work, start, plan);
        (work.spares.route, work.spares.guess) = (rough, other);
        Ok(())
    }
}
