//! The Hamilton-Jacobi-Bellman equation on a grid, for up to four states.
//!
//! A law makes a Markov chain of the nodes, whether time is continuous or discrete, and with or
//! without noise, regimes or stopping. The scheme is monotone, so policy iteration on it finds the
//! global optimum even where the value has kinks. A correction from limited second differences
//! makes it exact for quadratics. The limiter turns that off at kinks.
//!
//! The same chain gives the *doubt*: the part of the value that depends on the artificial walls of
//! the box, on a broken bound or on a path that never stops paying. The solver widens a coarse mesh
//! until the doubt is negligible, and then refines it until the value stops changing or the nodes
//! run out.

mod cascade;
mod chain;
mod coverage;
mod distribution;
mod field;
mod horizon;
mod layers;
mod layout;
mod level;
mod plant;
mod probes;
mod rotation;
mod scheme;
mod settings;
mod solution;
mod thinning;

use core_linalg::check;

pub use crate::law::table::{Axis, MAX_STATES, ValueGrid};
pub use solution::GridSolution;

use crate::law::Policy;
use crate::law::table::ControlTable;
use crate::local::limits::guard;
use crate::{Error, Feature, Horizon, Problem};
use cascade::{Cascade, MeshSolution};
use layout::Span;
use plant::Plant;
use probes::Probes;
use rotation::Rotated;
use settings::SETTINGS;
use thinning::Thinning;

/// The grid solver's settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GridSolver {
    /// Scales the most nodes that may be used, and the accuracy sought. The default is 1.
    pub effort: f64,
    /// Whether to correct the interpolation. Without, the scheme is strictly monotone but of
    /// first order. The default is `true`.
    pub second_order: bool,
}

impl Default for GridSolver {
    fn default() -> Self {
        Self { effort: 1.0, second_order: true }
    }
}

/// Refuses a problem that a grid cannot take.
fn require(problem: &Problem) -> Result<(), Error> {
    use Feature::*;
    let mut taken = vec![StateBounds, FixedHorizon, DiscreteTime, Reward, Stopping];
    taken.extend([Noise, VaryingNoise, Reflection]);
    if problem.has(Switching) {
        taken.extend([Switching, Parameters]);
    }
    if problem.horizon() != Horizon::Endless {
        taken.push(TimeDependence);
    }
    problem.require("the grid", &taken)?;
    match problem.states() {
        ..=MAX_STATES => Ok(()),
        states => Err(Error::Unsupported(format!(
            "a grid takes at most {MAX_STATES} states, and the problem has {states}"
        ))),
    }
}

fn plant(problem: &Problem) -> Result<Plant<'_>, Error> {
    require(problem)?;
    let plant = Plant::new(problem)?;
    (0..problem.states()).try_for_each(|k| Span::check_noise(&plant, k))?;
    Ok(plant)
}

/// The grid's law, without the nodes that its accuracy does not need. If that takes over `max_size`
/// bytes, the most accurate one that fits follows it. `is_as_good` judges a smaller law against a
/// larger.
///
/// An unconverged value is still proposed, because the report will judge it.
pub(crate) fn propose(
    problem: &Problem,
    effort: f64,
    max_size: usize,
    is_as_good: impl Fn(&Policy, &Policy) -> Result<bool, Error>,
) -> Result<Vec<Policy>, Error> {
    let solution = match (GridSolver { effort, ..GridSolver::default() }).solve(problem) {
        Err(Error::GridNotConverged { last }) if last.iteration_change.is_finite() => *last,
        result => result?,
    };
    let GridSolution { value, table, .. } = solution;
    let whole =
        table.map_or_else(|| Policy::Grid(value, problem.minimizer().clone()), Policy::Table);
    if whole.size() <= SETTINGS.small_table.min(max_size) {
        return Ok(vec![whole]);
    }
    let Some(thinning) = Thinning::of(&whole, problem.region()) else { return Ok(vec![whole]) };
    let mut size = SETTINGS.small_table;
    let mut law = thinning.within(thinning.error_at(size).min(SETTINGS.thinning / effort));
    while law.size() > SETTINGS.large_table.max(size) {
        let smaller = thinning.within(thinning.error_at(size));
        if is_as_good(&smaller, &law)? {
            law = smaller;
        }
        size *= SETTINGS.table_growth;
    }
    let fitting = (law.size() > max_size).then(|| thinning.within(thinning.error_at(max_size)));
    Ok([law].into_iter().chain(fitting).collect())
}

impl GridSolver {
    /// Solves a problem of up to [`MAX_STATES`] states.
    pub fn solve(&self, problem: &Problem) -> Result<GridSolution, Error> {
        self.run(problem, None)
    }

    /// The same, starting from the mesh and the value of a like problem, such as one at another price.
    pub fn solve_from(
        &self,
        problem: &Problem,
        start: &GridSolution,
    ) -> Result<GridSolution, Error> {
        self.run(problem, Some(start))
    }

    fn run(&self, problem: &Problem, start: Option<&GridSolution>) -> Result<GridSolution, Error> {
        check::positive("effort", self.effort)?;
        let plant = plant(problem)?;
        start.iter().try_for_each(|start| start.check_fit(&plant))?;
        let rotated = Rotated::find(&plant)?;
        let other = rotated.as_ref().map(|rotated| Plant::new(&rotated.problem)).transpose()?;
        let start = start.filter(|_| rotated.is_none());
        let cascade =
            Cascade::new(other.as_ref().unwrap_or(&plant), self.effort, self.second_order)?;
        let layers = start.map(GridSolution::layers);
        let start = start.and_then(|start| start.layout.as_ref()).zip(layers.as_deref());
        let MeshSolution { spans, cells, tables, coverage, change, iterations, sweeps, .. } =
            cascade.solve(start.map(|((spans, cells), layers)| (&spans[..], *cells, layers)))?;
        let (value, spans) = match (&rotated, tables.layers[0].value.clone()) {
            (Some(rotated), value) => rotated.restore(&plant, value, &spans, cells),
            (None, value) => (value, spans),
        };
        let mut solution = GridSolution {
            value,
            refinement_change: change.worst,
            tolerance: cascade.sizes.tolerance,
            iteration_change: tables.iteration_change,
            escaped: coverage.escaped(),
            iterations,
            sweeps,
            table: None,
            layout: Some((spans, cells)),
            is_reward: problem.sign() < 0.0,
        };
        if !plant.is_plain {
            solution.table = Some(ControlTable {
                times: tables.times,
                blends: !plant.is_discrete,
                regimes: plant.regimes.clone(),
                layers: tables.layers,
                guard: guard(problem, 0.0)?,
            });
        }
        let is_answer = solution.iteration_change <= SETTINGS.unsettled
            && change.initial <= SETTINGS.unresolved
            && solution.escaped <= SETTINGS.lost;
        if !is_answer {
            return Err(Error::GridNotConverged { last: Box::new(solution) });
        }
        if solution.table.is_none() {
            // This fails if the Hamiltonian has no minimum at one of the probes.
            solution.control_rows(problem, Probes::new(&plant).rows().as_ref())?;
        }
        Ok(solution)
    }
}
