//! What the solver is given, and what it returns.

use std::sync::Arc;

use super::stage::Stage;
use super::units::Unit;

#[derive(Debug)]
pub struct Program {
    /// The repeated stage and the last one.
    pub stages: [Arc<Stage>; 2],
    /// The states that are given at the start. The rest are free there.
    pub given: usize,
    pub units: Vec<Unit>,
}

/// How far the first point can be trusted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Warmth {
    /// Not at all, and the limits start so soft that the dynamics are met first. It is slow.
    Soft,
    /// Not at all.
    Cold,
    /// The variables are near an optimum.
    Primal,
    /// So are the costates and the multipliers.
    PrimalDual,
}

impl Warmth {
    /// The least distance of a first point from a limit, in units.
    pub fn room(self) -> f64 {
        match self {
            Self::Soft | Self::Cold => 0.1,
            Self::Primal => 1e-2,
            Self::PrimalDual => 1e-4,
        }
    }

    /// The first barrier parameter, in cost scales of a stage, at a point with defects of this
    /// size.
    pub(super) fn barrier(self, defect: f64) -> f64 {
        match self {
            Self::Soft | Self::Cold => 0.03,
            Self::Primal => 1e-3,
            // Large defects need long steps, which a small barrier parameter would block.
            Self::PrimalDual => (1e-3 * defect * defect).clamp(1e-8, 1e-3),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Minimum,
    /// The first-order conditions hold, but some direction lowers the cost.
    Saddle,
    /// No price removes the breach.
    Infeasible,
    Unbounded,
    /// The functions or their derivatives are not finite.
    Undefined,
    Stalled,
}

#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub ending: Ending,
    pub iterations: usize,
    pub residual: f64,
    pub breach: f64,
    /// The size against which the cost is accurate.
    pub size: f64,
    /// The largest damping that any step needed to make its model convex.
    pub most_damping: f64,
    /// How many times as far the first path reached as the last does, if it outgrew its units.
    pub shrinkage: f64,
    /// The last cost scale over the first.
    pub growth: f64,
}
