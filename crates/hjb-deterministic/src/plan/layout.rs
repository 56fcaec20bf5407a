//! Where each quantity of a problem lies among a stage's variables and data.
//!
//! The variables are: the states; a sampled plant's held controls; the logarithm of a free
//! horizon's stretch; the controls, once or at each collocation point; the slacks of the cost's
//! kinks; and the states at the collocation points. The last stage has the first three, and slacks
//! of its own.

use super::radau::POINTS;
use super::status::Constraint;
use crate::Clock;

/// The rows of a stage's data: when it starts, and how long it is, before a free horizon is
/// stretched; and whether a sampled control may change there.
pub const ELAPSED: usize = 0;
pub const STEP: usize = 1;
pub const FRESH: usize = 2;
/// The last stage's rows from here on hold the regulator that closes an endless horizon.
pub const DATA: usize = 3;

/// The places in the shared data: the start's time, the bounds on a free horizon's stretch, the
/// ramps' width, the parameters, and last the weight of each control's roughness.
pub const START: usize = 0;
pub const SPANS: usize = 1;
pub const WIDTH: usize = 3;
pub const PARAMETERS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub clock: Clock,
    pub states: usize,
    pub controls: usize,
    pub constraints: usize,
    /// The slacks that the running cost has at one point.
    pub slacks: usize,
    pub is_free: bool,
}

impl Layout {
    pub fn is_continuous(&self) -> bool {
        self.clock == Clock::Continuous
    }

    pub fn is_flow(&self) -> bool {
        self.clock != Clock::Discrete
    }

    /// The points of a stage at which the model is evaluated.
    pub fn points(&self) -> usize {
        if self.is_flow() { POINTS } else { 1 }
    }

    /// The points of a stage that have controls of their own.
    pub fn choices(&self) -> usize {
        if self.is_continuous() { POINTS } else { 1 }
    }

    pub fn held(&self) -> usize {
        if matches!(self.clock, Clock::Sampled(_)) { self.controls } else { 0 }
    }

    /// The variables that one stage hands to the next.
    pub fn carried(&self) -> usize {
        self.states + self.held() + usize::from(self.is_free)
    }

    pub fn control(&self, point: usize, j: usize) -> usize {
        self.carried() + point * self.controls + j
    }

    pub fn slack(&self, point: usize, k: usize) -> usize {
        self.control(self.choices(), 0) + point * self.slacks + k
    }

    /// A state's points are neighbours, which keeps a banded plant's equations banded.
    pub fn collocated(&self, point: usize, i: usize) -> usize {
        self.slack(self.points(), 0) + i * POINTS + point
    }

    /// The place of a limit's multiplier among those of its time.
    pub fn multiplier(&self, constraint: Constraint) -> usize {
        match constraint {
            Constraint::Path(i) | Constraint::Final(i) => i,
            Constraint::StateBound(i) => self.constraints + i,
            Constraint::ControlBound(j) => self.constraints + self.states + j,
        }
    }

    /// The multipliers at one time: the constraints', the state bounds' and the control bounds'.
    pub fn multipliers(&self) -> usize {
        self.constraints + self.states + self.controls
    }
}
