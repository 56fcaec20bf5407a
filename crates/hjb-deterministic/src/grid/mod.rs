//! The Hamilton-Jacobi-Bellman equation on a grid, for up to four states.
//!
//! The scheme is semi-Lagrangian: each node follows a constant control for a short time, and
//! reads the value where it lands by multilinear interpolation. That is monotone, so policy
//! iteration on it finds the global optimum even where the value has kinks. A correction from
//! non-oscillatory slopes, which vanishes with the cells, makes it exact for quadratic values.
//!
//! The solver widens a coarse mesh until it holds the optimal paths from the region, and then
//! refines it until the value stops changing or the nodes run out.

mod bends;
mod domain;
mod equation;
mod evaluation;
mod flow;
mod level;
mod mesh;
mod setting;
mod slopes;
mod value;

use std::array::from_fn;

use core_linalg::check;

pub use mesh::Axis;
pub use value::ValueGrid;

use crate::{Error, Problem};
use domain::{Domain, Extent, Survey};
use level::Level;
use setting::Setting;

/// The most states that a grid can have.
pub const MAX_STATES: usize = 4;

/// By the number of states: the cells along an axis of the coarsest and the finest mesh at unit
/// effort, and the ratio from one mesh to the next.
const MESHES: [(f64, f64, f64); MAX_STATES] =
    [(64.0, 4096.0, 2.0), (32.0, 256.0, 2.0), (16.0, 64.0, 1.6), (10.0, 24.0, 1.5)];
/// The relative change between meshes that ends the refinement, at unit effort.
const TOLERANCE: f64 = 1e-3;
const PROBES: usize = 512;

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

/// A value function, and the evidence for it. Relative changes are means over the region.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GridSolution {
    /// The value and its gradient. [`Problem::minimizer`] turns the gradient into the law.
    pub value: ValueGrid,
    /// The relative change of the value from the mesh before: an estimate of its error.
    pub refinement_change: f64,
    /// The relative change of the value in the last policy iteration.
    pub iteration_change: f64,
    /// The share of the paths from the region that no mesh could hold. The value is unreliable
    /// where they start: the law lets them drift off, or cannot stop them.
    pub escaped: f64,
    /// The policy iterations on the last mesh.
    pub iterations: usize,
    /// The Gauss-Seidel sweeps on the last mesh.
    pub sweeps: usize,
}

/// The mean of `|new − old|`, each relative to the value's height above its least.
fn relative_change(old: &[f64], new: &[f64]) -> f64 {
    let mut sorted = new.to_vec();
    sorted.sort_by(f64::total_cmp);
    let (least, median) = (sorted[0], sorted[sorted.len() / 2]);
    let floor = 0.1 * (median - least) + 1e-6 * least.abs() + f64::MIN_POSITIVE;
    let change = |(old, new): (&f64, &f64)| ((new - old).abs() / (new - least + floor)).min(1.0);
    if new.iter().any(|value| !value.is_finite()) {
        return f64::NAN;
    }
    old.iter().zip(new).map(change).sum::<f64>() / new.len() as f64
}

/// One mesh, solved.
struct Stage<const D: usize> {
    solution: GridSolution,
    survey: Survey<D>,
}

struct Cascade<'a, const D: usize> {
    setting: &'a Setting<'a, D>,
    probes: Vec<[f64; D]>,
    tolerance: f64,
}

impl<const D: usize> Cascade<'_, D> {
    fn stage(
        &self,
        extent: Extent<D>,
        cells: f64,
        before: Option<&Stage<D>>,
    ) -> Result<Stage<D>, Error> {
        let setting = self.setting;
        let offset = setting.cost_offset / setting.discount_rate
            * f64::from(setting.problem.discount_rate() > 0.0);
        let guess = |state: [f64; D]| match before {
            Some(before) => before.solution.value.value(&state) - offset,
            None => setting.quadratic.at(state),
        };
        let domain = Domain::around(setting, extent);
        let mut level =
            Level::new(setting, domain.mesh(setting, [cells.round() as usize; D]), &guess);
        let probe =
            |level: &Level<D>| self.probes.iter().map(|x| level.value(x)).collect::<Vec<_>>();
        let first = probe(&level);
        let (mut last, mut iteration_change, mut refinement_change) =
            (first.clone(), f64::INFINITY, 0.0);
        while level.iterations < 60 {
            level.iterate()?;
            let now = probe(&level);
            (iteration_change, refinement_change) =
                (relative_change(&last, &now), relative_change(&first, &now));
            last = now;

            // Iterating far below the mesh's own error gains nothing.
            let enough = (0.1 * self.tolerance).max(0.01 * refinement_change.min(0.05));
            if (level.iterations >= 3 && iteration_change <= enough) || iteration_change.is_nan() {
                break;
            }
        }
        let survey = Survey::new(&level, &domain);

        let solution = GridSolution {
            value: ValueGrid::new(&level, offset),
            refinement_change,
            iteration_change,
            escaped: survey.escaped,
            iterations: level.iterations,
            sweeps: level.sweeps,
        };
        Ok(Stage { solution, survey })
    }

    /// Widens a coarse mesh for as long as that keeps more paths within it.
    fn explore(&self, cells: f64) -> Result<Stage<D>, Error> {
        let mut best = self.stage(Extent::core(self.setting), cells, None)?;
        let (mut latest, mut failures) = (None, 0);
        while best.survey.escaped > 0.0 && failures < if best.survey.escaped > 0.9 { 8 } else { 3 }
        {
            let before = latest.as_ref().unwrap_or(&best);
            let wider = self.stage(before.survey.widened(), cells, Some(before))?;
            if wider.survey.escaped < 0.9 * best.survey.escaped {
                (best, latest, failures) = (wider, None, 0);
            } else {
                (latest, failures) = (Some(wider), failures + 1);
            }
        }
        Ok(best)
    }
}

impl GridSolver {
    /// Solves a problem of up to [`MAX_STATES`] states.
    pub fn solve(&self, problem: &Problem) -> Result<GridSolution, Error> {
        check::positive("effort", self.effort)?;
        match problem.states() {
            1 => self.solve_in::<1>(problem),
            2 => self.solve_in::<2>(problem),
            3 => self.solve_in::<3>(problem),
            4 => self.solve_in::<4>(problem),
            states => Err(Error::Unsupported(format!(
                "a grid takes at most {MAX_STATES} states, and the problem has {states}"
            ))),
        }
    }

    fn solve_in<const D: usize>(&self, problem: &Problem) -> Result<GridSolution, Error> {
        let (coarsest, finest, ratio) = MESHES[D - 1];
        let finest = (finest * self.effort.powf(1.0 / D as f64)).max(8.0 * ratio);
        let nodes = (finest + 2.0).powi(D as i32);
        check::memory("a grid of this effort", nodes * Level::<D>::node_size(problem.controls()))?;
        let setting = Setting::<D>::new(problem, self.second_order)?;
        let x = problem.region().sample(PROBES, 3);
        let probes = (0..PROBES).map(|s| from_fn(|k| x[k * PROBES + s])).collect();
        let cascade = Cascade { setting: &setting, probes, tolerance: TOLERANCE / self.effort };

        let refinements = (finest / coarsest).log(ratio).round().max(1.0) as i32;
        let mut stage = cascade.explore(finest / ratio.powi(refinements))?;
        // States that are lost on any mesh must not keep pushing its walls outwards.
        let lossy = stage.survey.escaped > 0.0;
        for left in (0..refinements).rev() {
            let extent = if lossy { stage.survey.held } else { stage.survey.all };
            stage = cascade.stage(extent, finest / ratio.powi(left), Some(&stage))?;
            if stage.solution.refinement_change <= cascade.tolerance {
                break;
            }
        }
        let solution = stage.solution;
        if solution.iteration_change <= 0.01 {
            Ok(solution)
        } else {
            Err(Error::GridNotConverged { last: Box::new(solution) })
        }
    }
}
