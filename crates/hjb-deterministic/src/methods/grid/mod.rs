//! The Hamilton-Jacobi-Bellman equation on a grid, for up to four states.
//!
//! The scheme is semi-Lagrangian: each node follows a constant control for a short time, and
//! reads the value where it lands by multilinear interpolation. That is monotone, so policy
//! iteration on it finds the global optimum even where the value has kinks. A correction from
//! limited second differences makes the interpolation exact for quadratics. It is off at kinks,
//! and vanishes with the cells.
//!
//! The solver widens a coarse mesh until it holds the optimal paths from the region, and then
//! refines it until the value stops changing or the nodes run out. Far outliers among a region's
//! samples get meshes of their own.

mod bends;
mod cascade;
mod domain;
mod equation;
mod flow;
mod level;
mod mesh;
mod noisy;
mod search;
mod setting;
mod shells;
mod slopes;
mod sweeps;
mod value;

use core_linalg::check;
use core_linalg::save::Format;
use serde::{Deserialize, Serialize};

pub use mesh::Axis;
pub use value::ValueGrid;

use crate::{Error, Problem};
use cascade::Plan;
use level::Level;
use setting::Setting;
use shells::{Shell, shells};

/// The most states that a grid can have.
pub const MAX_STATES: usize = 4;

const FORMAT: Format = Format { kind: "grid-solution", version: 1 };

/// The meshes at unit effort, by the number of states.
const PLANS: [Plan; MAX_STATES] = [
    Plan { coarsest: 64.0, finest: 8192.0, ratio: 2.0, tolerance: 2e-5 },
    Plan { coarsest: 32.0, finest: 256.0, ratio: 2.0, tolerance: 5e-4 },
    Plan { coarsest: 16.0, finest: 64.0, ratio: 1.6, tolerance: 2e-3 },
    Plan { coarsest: 12.0, finest: 24.0, ratio: 1.4, tolerance: 5e-3 },
];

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
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GridSolution {
    /// The value and its gradient. [`Problem::minimizer`] turns the gradient into the law.
    pub value: ValueGrid,
    /// The relative change of the value from the mesh before: an estimate of its error. States
    /// whose paths escape are left out.
    pub refinement_change: f64,
    /// The relative change of the value in the last policy iteration.
    pub iteration_change: f64,
    /// The share of the paths from the region that no mesh could hold. The value is unreliable
    /// where they start: the law lets them drift off, cannot stop them, or never stops paying.
    pub escaped: f64,
    /// The policy iterations on the last mesh.
    pub iterations: usize,
    /// The sweeps over the last mesh.
    pub sweeps: usize,
}

impl GridSolution {
    core_linalg::saved!(FORMAT, Error);

    /// Whether next to no path stays within the mesh.
    fn is_lost(&self) -> bool {
        self.escaped > 0.9
    }

    /// Why this is no answer, and what to do about it.
    pub(crate) fn fault(&self) -> String {
        let Self { refinement_change, iteration_change, escaped, .. } = self;
        let lost = format!(
            "no grid holds {:.0}% of the paths from the region, whose cost may have no bound",
            100.0 * escaped
        );
        if self.is_lost() {
            return format!("{lost}: check the control bounds, or raise the discount_rate");
        }
        format!(
            "the grid does not resolve the value, which changed by {refinement_change:.2} of itself \
             from the mesh before and by {iteration_change:.1e} in the last iteration{}: raise the \
             effort, or shrink the region",
            if *escaped > 0.0 { format!(", and {lost}") } else { String::new() }
        )
    }
}

impl GridSolver {
    /// Solves a problem of up to [`MAX_STATES`] states.
    pub fn solve(&self, problem: &Problem) -> Result<GridSolution, Error> {
        problem.require("the grid", &[crate::Feature::Noise])?;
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
        let mut plan = PLANS[D - 1];
        plan.finest = (plan.finest * self.effort.powf(1.0 / D as f64)).max(8.0 * plan.ratio);
        plan.tolerance /= self.effort;
        let nodes = (plan.finest + 2.0).powi(D as i32);
        check::memory("a grid of this effort", nodes * Level::<D>::node_size(problem))?;
        let secant = problem.secant_linearization()?;
        if let Err(Error::Cancelled(cancelled)) = problem.linearization() {
            return Err(cancelled.into());
        }
        let solve = |shell: &Shell| {
            let setting =
                Setting::<D>::new(problem, &shell.region, secant.as_ref(), self.second_order)?;
            cascade::solve(&setting, plan)
        };
        let shells = shells(problem);
        let (mut whole, mut held) = solve(&shells[0])?;
        whole.refinement_change *= shells[0].share;
        whole.escaped *= shells[0].share;
        for shell in &shells[1..] {
            match solve(shell) {
                Ok((outer, wider)) => {
                    whole.refinement_change += shell.share * outer.refinement_change;
                    whole.escaped += shell.share * outer.escaped;
                    whole.value.surround(&held.0, outer.value);
                    held = wider;
                }
                Err(Error::GridNotConverged { .. }) => whole.escaped += shell.share,
                Err(other) => return Err(other),
            }
        }
        Ok(whole)
    }
}
