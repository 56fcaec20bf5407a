//! The loops around the solver: over first guesses, over meshes, and over horizons.

mod endless;
mod free;

use std::mem::{swap, take};

use core_linalg::check;

use super::cold::{COLD, ColdPath};
use super::compiled::Compiled;
use super::events::Events;
use super::guess::Filling;
use super::interior::{Solver, Warmth};
use super::mesh::Mesh;
use super::path::{Guess, Plan, Start, Status};
use super::readout::{Reader, Reading};
use super::tail::Tail;
use crate::{Error, Horizon};

/// A second route is tried where a step needed this much damping, to this tolerance, for so many
/// iterations. A plan that is a guess is trusted for as many.
const BENT: f64 = 0.1;
const ROUGHLY: f64 = 1e-2;
const PATIENCE: usize = 60;
/// A plan's scales are not trusted if they grew by this factor while it was solved.
const OUTGROWN: f64 = 100.0;
/// The most refinements of a mesh.
const REFINEMENTS: usize = 24;
/// No mesh is refined, and no endless plan lengthened, past this many stages.
const MOST_STAGES: usize = 20_000;
/// A discount of e to minus this is near the smallest number whose products are accurate.
const FAINTEST: f64 = 500.0;

/// Where a first path comes from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// The guess, with its costates and multipliers.
    Plan,
    /// The guess's states and controls.
    Guess,
    Cold(usize),
}

/// One thread's working memory, which serves one plan after another.
#[derive(Debug, Default)]
pub struct Work {
    solver: Solver,
    meshes: [Mesh; 2],
    reader: Reader,
    tail: Tail,
    cold: ColdPath,
    events: Events,
    /// Room for the plan of another guess, another mesh, another horizon, another route and a pinned end.
    spares: [Plan; 5],
    iterations: usize,
    /// Whether other routes are tried. A guess has chosen its route.
    explores: bool,
    is_pinned: bool,
    /// How far from convex the latest solve found its problem.
    bend: f64,
}

#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub compiled: &'a Compiled,
    pub tolerance: f64,
    pub max_iterations: usize,
}

impl Search<'_> {
    /// Plans from `start` into `plan`. A fixed horizon lasts `span`.
    pub fn plan(
        self,
        work: &mut Work,
        start: Start,
        span: f64,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        (work.iterations, work.explores, work.is_pinned) = (0, start.guess.is_none(), false);
        match (self.compiled.horizon, self.compiled.layout.clock.period()) {
            (Horizon::Fixed(_), _) => self.resolve(work, start, span, plan)?,
            (Horizon::Endless, _) => self.lengthen(work, start, plan)?,
            (Horizon::Free { low, high }, None) => self.free(work, start, [low, high], plan)?,
            (Horizon::Free { low, high }, Some(period)) => {
                self.scan(work, start, [low, high], period, plan)?
            }
        }
        plan.iterations = work.iterations;
        Ok(())
    }

    /// Solves on the present mesh, from the guess or from one of the cold paths.
    fn solve(
        self,
        work: &mut Work,
        start: Start,
        source: Source,
        max_iterations: usize,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let is_pinned = work.is_pinned;
        let (compiled, Work { solver, meshes: [mesh, _], tail, reader, cold, .. }) =
            (self.compiled, &mut *work);
        check::memory("the plan", compiled.bytes_per_stage() * mesh.count() as f64)?;
        let (filling, given) =
            (Filling { compiled, mesh, start, tail, is_pinned }, start.guess.unwrap_or_default());
        let (guess, warmth) = match source {
            Source::Cold(attempt) => {
                (cold.make(&filling, attempt, Guess::default()), COLD[attempt].2)
            }
            _ if given.states.is_empty() => (cold.make(&filling, 0, given), Warmth::Cold),
            Source::Guess => (given, Warmth::Primal),
            Source::Plan => (given, Warmth::PrimalDual),
        };
        filling.fill(solver, guess, warmth);
        let outcome = solver.solve(&compiled.program, warmth, self.tolerance, max_iterations)?;
        let end = &solver.iterate.runs[1];
        let span = mesh.span() * end.now.z[(compiled.layout.carried() - 1) * end.stride].exp();
        if compiled.layout.is_free && span.is_normal() {
            mesh.stretch_to(span);
        }
        let reading = Reading { compiled, solver, mesh, start, outcome };
        reading.read(reader, plan);
        // Units that were guessed far too small have overpriced the controls' roughness, and the
        // errors are relative to that price. The next mesh starts from better ones.
        if compiled.layout.is_continuous() && outcome.growth > OUTGROWN {
            plan.mesh_error = plan.mesh_error.max(1.0);
        }
        // A slack that the cost does not press onto its kink has solved some other problem.
        if plan.is_solved() && reading.relaxation(plan) > 100.0 * self.tolerance * outcome.size {
            plan.status = Status::Stalled;
        }

        (work.iterations, work.bend) = (work.iterations + outcome.iterations, outcome.bend);
        Ok(())
    }

    /// The ways to use a start's guess, the more trusting first.
    fn warm_sources(self, start: Start) -> impl Iterator<Item = Source> + use<> {
        // A plan does not hold its slacks' multipliers.
        let is_plan = start.guess.is_some_and(|guess| !guess.costates.is_empty())
            && self.compiled.layout.slacks == 0;
        [is_plan.then_some(Source::Plan), start.guess.map(|_| Source::Guess)].into_iter().flatten()
    }

    /// Tries the guess and then cold paths, until one leads to a minimum.
    fn attempt(self, work: &mut Work, start: Start, plan: &mut Plan) -> Result<(), Error> {
        let (last, span) =
            (work.iterations.saturating_add(self.max_iterations), work.meshes[0].span());
        let each = self.max_iterations.min(100).max(self.max_iterations / 3);
        let sources = self.warm_sources(start).chain((0..COLD.len()).map(Source::Cold));
        let (mut other, mut infeasible) = (take(&mut work.spares[0]), 0);
        for (attempt, source) in sources.enumerate() {
            work.meshes[0].stretch_to(span);
            let each = if source == Source::Plan { each.min(PATIENCE) } else { each };
            self.solve(work, start, source, each.min(last - work.iterations), &mut other)?;
            let (is_infeasible, is_final) = match other.status {
                Status::Infeasible { .. } => (true, false),
                status => (false, matches!(status, Status::Solved | Status::Unbounded)),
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
        work.spares[0] = other;
        Ok(())
    }

    /// Where the problem is far from convex, tries another route roughly, and keeps it if better.
    fn explore(
        self,
        work: &mut Work,
        start: Start,
        span: f64,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        if !plan.is_solved() || work.bend < BENT {
            return Ok(());
        }
        let (mut rough, mut other) = (take(&mut work.spares[3]), take(&mut work.spares[0]));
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
        (work.spares[3], work.spares[0]) = (rough, other);
        Ok(())
    }

    /// Plans over `span`, and for a flow refines the mesh to the tolerance.
    fn resolve(
        self,
        work: &mut Work,
        start: Start,
        span: f64,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let (problem, layout) = (self.compiled.problem(), self.compiled.layout);
        let (clock, exponent) = (layout.clock, problem.discount_rate() * span);
        let requirement =
            format_args!("short enough for its discount to stay above exp(-{FAINTEST})");
        if exponent > FAINTEST {
            check::range("the horizon", span, false, &requirement.to_string())?;
        }
        let stages = clock.period().map_or(1.0, |period| span / period);
        check::memory("the plan", self.compiled.bytes_per_stage() * stages)?;
        let kind = [self.compiled.horizon == Horizon::Endless, problem.is_time_dependent()];
        work.meshes[0].start(clock, span, start, kind);
        self.attempt(work, start, plan)?;
        if work.explores {
            self.explore(work, start, span, plan)?;
        }
        if !layout.is_flow() {
            return Ok(());
        }
        if layout.is_continuous()
            && !plan.is_solved()
            && plan.status != Status::Unbounded
            && work.iterations < self.max_iterations
        {
            // The fault may be the mesh's.
            work.meshes[0].stretch_to(span);
            work.meshes.swap(0, 1);
            let [fine, coarse] = &mut work.meshes;
            fine.refine(coarse, clock, |_| 100.0);
            let mut finer = take(&mut work.spares[1]);
            self.attempt(work, start, &mut finer)?;
            if finer.status != Status::Stalled {
                swap(plan, &mut finer);
            }
            work.spares[1] = finer;
        }
        // Within a stage the states are of order four, and the cost and the nodes are of order five.
        let target = self.tolerance.powf(0.8);
        let mut coarser = take(&mut work.spares[1]);
        for refinement in 0.. {
            if !plan.is_solved() {
                break;
            }
            // Events stay where they were on the mesh, unless a free end has stretched it.
            let ([mesh, finer], timed) = (&mut work.meshes, self.compiled.model.timed.as_ref());
            let misses_events = timed
                .filter(|_| refinement == 0 || layout.is_free)
                .is_some_and(|timed| work.events.split(timed, start, clock, mesh, finer));
            if !misses_events && plan.mesh_error <= target {
                break;
            }
            if refinement == REFINEMENTS || work.meshes[0].count() > MOST_STAGES {
                plan.status = Status::Unresolved;
                break;
            }
            work.meshes.swap(0, 1);
            if !misses_events {
                let [fine, coarse] = &mut work.meshes;
                fine.refine(coarse, clock, |k| plan.errors[k] / target);
            }
            swap(plan, &mut coarser);
            self.attempt(work, Start { guess: Some(coarser.as_guess()), ..start }, plan)?;
            // At a jump or on a singular arc the estimate falls slowly, though the answer has settled.
            let moved = self.distance(&coarser, plan, &work.solver.iterate.units.sizes);
            let change = (plan.cost - coarser.cost).abs() / plan.size;
            let is_settled = change <= self.tolerance && moved <= self.tolerance.sqrt();
            if plan.is_solved() && is_settled && !misses_events {
                plan.mesh_error = plan.mesh_error.min(change.max(moved));
                break;
            }
        }
        work.spares[1] = coarser;
        Ok(())
    }

    /// The largest discounted distance between two plans at the coarser one's nodes, in units.
    fn distance(self, coarse: &Plan, fine: &Plan, units: &[f64]) -> f64 {
        let (step, rate) =
            (self.compiled.layout.choices(), self.compiled.problem().discount_rate());
        let share = |plan: &Plan, row: usize| {
            (plan.times[row] - plan.times[0]) / (plan.times[plan.times.len() - 1] - plan.times[0])
        };
        let (mut near, mut largest) = (0, 0f64);
        for row in (0..coarse.times.len()).step_by(step) {
            let gap = |near: usize| (share(fine, near) - share(coarse, row)).abs();
            while near + step < fine.times.len() && gap(near + step) <= gap(near) {
                near += step;
            }
            let worth = (-rate * (coarse.times[row] - coarse.times[0])).exp();
            let gaps = coarse.state(row).iter().zip(fine.state(near)).zip(units);
            largest = gaps
                .fold(largest, |largest, ((a, b), unit)| largest.max(worth * (a - b).abs() / unit));
        }
        largest
    }
}
