//! The loops around the solver: over first guesses, over meshes, and over horizons.

mod attempts;
mod endless;
mod free;
mod gains;
mod refine;

use core_linalg::check;
use core_linalg::trace::Workspace;

use super::cold::{COLD, ColdPath};
use super::compiled::Compiled;
use super::events::Events;
use super::guess::Filling;
use super::interior::{Solver, Warmth};
use super::mesh::Mesh;
use super::path::{Guess, Plan, Start};
use super::readout::{Reader, Reading};
use super::status::Status;
use super::tail::Tail;
use crate::{Error, Horizon};

/// A plan's error estimates are not trusted if its scales changed by this factor in the solve.
const OUTGROWN: f64 = 100.0;
/// The least tolerance that rounding lets the solver meet.
pub const FINEST: f64 = 1e-10;
/// The largest discount rate times horizon. Past it, products of discounts underflow.
const MOST_DISCOUNTING: f64 = 500.0;
/// A free end is solved to this share of the tolerance, since the slope in its time is the sum of
/// all the stages' slopes.
const FREE_END_SHARE: f64 = 0.1;
/// If slacks lower the cost by more than this many tolerances, they are not tight at their kinks,
/// and the solver has solved a different problem.
const MOST_RELAXATION: f64 = 100.0;

/// Where a first path comes from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// The guess, with its costates and multipliers.
    Plan,
    /// The guess's states and controls.
    Guess,
    Cold(usize),
}

/// A second plan for each of the loops, kept so that its memory is reused.
#[derive(Debug, Default)]
struct Spares {
    guess: Plan,
    route: Plan,
    mesh: Plan,
    ramps: Plan,
    horizon: Plan,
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
    workspace: Workspace,
    spares: Spares,
    iterations: usize,
    /// Whether a second route is tried. It is not when the caller gave a guess.
    explores: bool,
    /// The present width of the model's ramps.
    width: f64,
    /// The present factor on the controls' units.
    unit_factor: f64,
    /// A span below which a free end is not sought for now.
    shortest: f64,
    /// The largest damping in the latest solve, which shows how far from convex the problem is.
    most_damping: f64,
    /// Whether the last solve began on a path that reached far beyond its answer.
    is_inflated: bool,
}

#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub compiled: &'a Compiled,
    pub tolerance: f64,
    pub max_iterations: usize,
    pub wants_gains: bool,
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
        (work.iterations, work.explores) = (0, start.guess.is_none());
        (work.unit_factor, work.shortest) = (1.0, 0.0);
        match (self.compiled.horizon, self.compiled.layout.clock.period()) {
            (Horizon::Fixed(_), _) => self.resolve(work, start, span, plan)?,
            (Horizon::Endless, _) => self.lengthen(work, start, plan)?,
            (Horizon::Free { low, high }, None) => self.free(work, start, [low, high], plan)?,
            (Horizon::Free { low, high }, Some(period)) => {
                self.scan(work, start, [low, high], period, plan)?
            }
        }
        if self.compiled.horizon != Horizon::Endless {
            self.refine_gains(work, start, plan)?;
        }
        plan.iterations = work.iterations;
        Ok(())
    }

    /// The error that a stage may have. It is estimated between the nodes, where it is of order
    /// four in the step, while the tolerance is for the cost and the nodes, which are of order
    /// five.
    fn target(self) -> f64 {
        self.tolerance.powf(0.8)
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
        let (width, unit_factor, shortest) = (work.width, work.unit_factor, work.shortest);
        let (compiled, Work { solver, meshes: [mesh, _], tail, reader, cold, events, .. }) =
            (self.compiled, &mut *work);
        check::memory("the plan", compiled.bytes_per_stage() * mesh.count() as f64)?;
        let (filling, given) = (
            Filling { compiled, mesh, start, tail, width, unit_factor, shortest },
            start.guess.unwrap_or_default(),
        );
        let (guess, warmth) = match source {
            Source::Cold(attempt) => {
                (cold.make(&filling, attempt, Guess::default()), COLD[attempt].2)
            }
            _ if given.states.is_empty() => (cold.make(&filling, 0, given), Warmth::Cold),
            Source::Guess => (given, Warmth::Primal),
            Source::Plan => (given, Warmth::PrimalDual),
        };
        filling.fill(solver, guess, warmth);
        let tolerance = if compiled.layout.is_free {
            (FREE_END_SHARE * self.tolerance).max(FINEST)
        } else {
            self.tolerance
        };
        let outcome = solver.solve(&compiled.program, warmth, tolerance, max_iterations)?;
        let end = &solver.iterate.runs[1];
        let span = mesh.span() * end.now.z[(compiled.layout.carried() - 1) * end.stride].exp();
        if compiled.layout.is_free && span.is_normal() {
            mesh.stretch_to(span);
        }
        let reading = Reading { compiled, solver, mesh, start, outcome };
        reading.read(reader, plan);
        plan.is_blind = plan.ramp_errors.iter().any(|&error| error > self.target());
        if let Some(piece) = compiled.audit.piece.as_ref().filter(|_| plan.is_solved()) {
            plan.is_blind |= events.find(piece, &solver.iterate, self.target(), plan);
        }
        plan.mesh_error = plan.errors.iter().copied().fold(0.0, f64::max);
        // Units that were far too small have inflated the weight of the controls' roughness, and
        // the size to which errors are relative. So force another mesh, which starts from better
        // units.
        if compiled.layout.is_continuous() && outcome.growth > OUTGROWN {
            plan.mesh_error = plan.mesh_error.max(1.0);
        }
        if plan.is_solved()
            && reading.relaxation(plan) > MOST_RELAXATION * self.tolerance * outcome.size
        {
            plan.status = Status::Stalled;
        }
        plan.count_beyond(tail.resting_rate, compiled.problem().sign());
        work.is_inflated = outcome.shrinkage > OUTGROWN;
        (work.iterations, work.most_damping) =
            (work.iterations + outcome.iterations, outcome.most_damping);
        Ok(())
    }
}
