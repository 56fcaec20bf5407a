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

/// A plan's scales are not trusted if they grew by this factor while it was solved.
const OUTGROWN: f64 = 100.0;
/// The least tolerance that rounding lets the solver meet.
pub const FINEST: f64 = 1e-10;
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

/// Room for a second plan in each of the loops.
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
    /// Whether other routes are tried. A guess has chosen its route.
    explores: bool,
    /// The present width of the model's ramps.
    width: f64,
    /// The present factor on the controls' units.
    shrink: f64,
    /// A span below which a free end is not sought for now.
    shortest: f64,
    /// How far from convex the latest solve found its problem.
    bend: f64,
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
        (work.shrink, work.shortest) = (1.0, 0.0);
        match (self.compiled.horizon, self.compiled.layout.clock.period()) {
            (Horizon::Fixed(_), _) => self.resolve(work, start, span, plan)?,
            (Horizon::Endless, _) => self.lengthen(work, start, plan)?,
            (Horizon::Free { low, high }, None) => self.free(work, start, [low, high], plan)?,
            (Horizon::Free { low, high }, Some(period)) => {
                self.scan(work, start, [low, high], period, plan)?
            }
        }
        if self.compiled.horizon != Horizon::Endless {
            self.sharpen(work, start, plan)?;
        }
        plan.iterations = work.iterations;
        Ok(())
    }

    /// The error that a stage may have. Within it the states are of order four, and the cost and the
    /// nodes are of order five.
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
        let (width, shrink, shortest) = (work.width, work.shrink, work.shortest);
        let (compiled, Work { solver, meshes: [mesh, _], tail, reader, cold, events, .. }) =
            (self.compiled, &mut *work);
        check::memory("the plan", compiled.bytes_per_stage() * mesh.count() as f64)?;
        let (filling, given) = (
            Filling { compiled, mesh, start, tail, width, shrink, shortest },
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
        // The slope in a free end is the sum of all the stages' slopes.
        let tolerance = if compiled.layout.is_free {
            (0.1 * self.tolerance).max(FINEST)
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
}
