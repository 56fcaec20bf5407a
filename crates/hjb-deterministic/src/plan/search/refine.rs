//! The search for a mesh that is fine enough, and for ramps that are narrow enough.

use std::mem::{swap, take};

use core_linalg::check;

use super::{MOST_DISCOUNTING, Search, Work};
use crate::plan::mesh::{MARGIN, MOST_STAGES};
use crate::plan::path::{Plan, Start};
use crate::plan::status::Status;
use crate::{Error, Horizon};

/// The most refinements of a mesh.
const REFINEMENTS: usize = 24;
/// The first width of the ramps.
const FIRST_WIDTH: f64 = 0.1;
/// The least width that is well above rounding.
const LEAST_WIDTH: f64 = 1e-10;
/// Ramps narrow by this factor, which leaves the jumps within the fine part of the mesh.
const NARROWING: f64 = 4.0;
/// They narrow by this factor after a failure, since their width may be its cause.
const NARROWING_UNSOLVED: f64 = 1e3;
/// After a failure on the first mesh, it is refined as if each error were this many times too
/// large.
const RETRY_EXCESS: f64 = 100.0;

impl Search<'_> {
    /// Plans over `span`, and for a flow refines the mesh to the tolerance.
    pub(super) fn resolve(
        self,
        work: &mut Work,
        start: Start,
        span: f64,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        self.open(work, start, span, plan)?;
        self.polish(work, start, plan)
    }

    /// Plans over `span`, on a first mesh.
    pub(super) fn open(
        self,
        work: &mut Work,
        start: Start,
        span: f64,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let (model, layout) = (&self.compiled.model, self.compiled.layout);
        if model.problem.discount_rate() * span > MOST_DISCOUNTING {
            let requirement =
                format!("short enough for its discount to stay above exp(-{MOST_DISCOUNTING})");
            check::range("the horizon", span, false, &requirement)?;
        }
        let stages = layout.clock.period().map_or(1.0, |period| span / period);
        check::memory("the plan", self.compiled.bytes_per_stage() * stages)?;
        // An earlier plan's mesh is fine where its ramps were, and they may have moved, so it is
        // not reused.
        let guess = start.guess.filter(|_| model.ramps.outputs() == 0);
        let Work { meshes: [mesh, other], workspace, .. } = work;
        mesh.start(
            layout.clock,
            span,
            Start { guess, ..start },
            self.compiled.horizon == Horizon::Endless,
        );
        let mut is_complete = true;
        if let Some(timetable) = model.timetable.as_ref().filter(|_| !layout.is_free) {
            is_complete = timetable.cut(workspace, (start, layout.clock), mesh, other);
            swap(mesh, other);
        }
        if layout.is_continuous() {
            // The first control must respond to the fastest transient at the start, even one that
            // is too brief to affect the cost.
            let (at, units) =
                ([start.state, model.problem.reference_control()], &model.problem.scales().states);
            let pace = model.pace(workspace, at, start.time, start.parameters, units);
            other.grade(mesh, |k| if k == 0 { pace } else { 0.0 });
            swap(mesh, other);
        }
        work.width = FIRST_WIDTH;
        self.attempt(work, start, plan)?;
        if work.explores {
            self.explore(work, start, span, plan)?;
        }
        self.enlarge_units(work, start, plan)?;
        if layout.is_continuous()
            && !matches!(plan.status, Status::Solved | Status::Unbounded)
            && work.iterations < self.max_iterations
        {
            // The first mesh may be too coarse.
            work.meshes[0].stretch_to(span);
            work.meshes.swap(0, 1);
            let [fine, coarse] = &mut work.meshes;
            fine.refine(coarse, layout.clock, |_| RETRY_EXCESS);
            let mut finer = take(&mut work.spares.mesh);
            self.attempt(work, start, &mut finer)?;
            if finer.status != Status::Stalled {
                swap(plan, &mut finer);
            }
            work.spares.mesh = finer;
        }
        if !is_complete || self.is_beyond_rounding(span) {
            plan.status = Status::Unresolved;
        }
        Ok(())
    }

    /// Whether a flow's fixed horizon is so long that even its slowest state crosses the region
    /// within the rounding of the time.
    fn is_beyond_rounding(self, span: f64) -> bool {
        let scales = self.compiled.problem().scales();
        let rates = scales.speeds.iter().zip(&scales.states).map(|(speed, scale)| speed / scale);
        let slowest = rates.filter(|&rate| rate > 0.0).reduce(f64::min).unwrap_or(0.0);
        let is_fixed = matches!(self.compiled.horizon, Horizon::Fixed(_));
        is_fixed && self.compiled.layout.is_continuous() && slowest * span * MARGIN > 1.0
    }

    /// Refines the mesh of `plan`, and narrows its ramps until they no longer change the cost.
    pub(super) fn polish(
        self,
        work: &mut Work,
        start: Start,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        self.refine(work, start, plan)?;
        let mut wider = take(&mut work.spares.ramps);
        while self.compiled.model.ramps.outputs() > 0 && plan.status != Status::Unresolved {
            work.width /= if plan.is_solved() { NARROWING } else { NARROWING_UNSOLVED };
            if work.width < LEAST_WIDTH {
                plan.status = if plan.is_solved() { Status::Unresolved } else { plan.status };
                break;
            }
            swap(plan, &mut wider);
            let guess = wider.is_solved().then(|| wider.as_guess()).or(start.guess);
            if wider.is_solved() {
                // Refine first, or a narrower ramp could fall between the collocation points.
                let [mesh, other] = &mut work.meshes;
                other.refine(mesh, self.compiled.layout.clock, |k| {
                    wider.ramp_errors[k] * NARROWING.powi(4) / self.target()
                });
                swap(mesh, other);
            }
            self.attempt(work, Start { guess, ..start }, plan)?;
            self.refine(work, start, plan)?;
            let change = (plan.cost - wider.cost).abs() / plan.size;
            if plan.is_solved() && wider.is_solved() && change <= self.target() {
                plan.mesh_error = plan.mesh_error.max(change);
                break;
            } else if !plan.is_solved() && wider.is_solved() {
                break;
            }
        }
        work.spares.ramps = wider;
        Ok(())
    }

    fn refine(self, work: &mut Work, start: Start, plan: &mut Plan) -> Result<(), Error> {
        let mut coarser = take(&mut work.spares.mesh);
        for refinement in 0.. {
            if !plan.is_solved() || plan.mesh_error <= self.target() {
                break;
            }
            if refinement == REFINEMENTS || work.meshes[0].count() > MOST_STAGES {
                plan.status = Status::Unresolved;
                break;
            }
            work.meshes.swap(0, 1);
            let [fine, coarse] = &mut work.meshes;
            fine.refine(coarse, self.compiled.layout.clock, |k| plan.errors[k] / self.target());
            swap(plan, &mut coarser);
            let span = work.meshes[0].span();
            self.attempt(work, Start { guess: Some(coarser.as_guess()), ..start }, plan)?;
            if self.compiled.layout.is_free {
                self.follow(work, start, span, plan)?;
            }
            // At a corner or on a singular arc the estimate falls slowly, though the answer has settled.
            let moved = self.distance(&coarser, plan, &work.solver.iterate.units.sizes);
            let change = (plan.cost - coarser.cost).abs() / plan.size;
            let is_settled = change <= self.tolerance && moved <= self.tolerance.sqrt();
            // But two meshes that both step over a transient agree too, and its error exceeds the
            // cost. An error that is not finite comes from a singularity at a node.
            let is_missed = plan.mesh_error > 1.0 && plan.mesh_error.is_finite();
            if plan.is_solved() && is_settled && !(is_missed || plan.is_blind || coarser.is_blind) {
                plan.mesh_error = plan.mesh_error.min(change.max(moved));
                break;
            }
        }
        work.spares.mesh = coarser;
        Ok(())
    }

    /// The largest discounted distance between two plans at the coarser one's nodes, in units.
    fn distance(self, coarse: &Plan, fine: &Plan, units: &[f64]) -> f64 {
        let step = self.compiled.layout.choices();
        let share = |plan: &Plan, row: usize| {
            (plan.times[row] - plan.times[0]) / (plan.times[plan.times.len() - 1] - plan.times[0])
        };
        let (mut near, mut largest) = (0, 0f64);
        for row in (0..coarse.times.len()).step_by(step) {
            let gap = |near: usize| (share(fine, near) - share(coarse, row)).abs();
            while near + step < fine.times.len() && gap(near + step) <= gap(near) {
                near += step;
            }
            let discount = self.compiled.discount(coarse.times[row] - coarse.times[0]);
            let gaps = coarse.state(row).iter().zip(fine.state(near)).zip(units);
            largest = gaps.fold(largest, |largest, ((a, b), unit)| {
                largest.max(discount * (a - b).abs() / unit)
            });
        }
        largest
    }
}
