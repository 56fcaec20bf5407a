//! What a planner is given, and what it returns.

use std::fmt;

use core_linalg::save::{Format, SaveError};
use faer::MatRef;
use serde::{Deserialize, Serialize};

const FORMAT: Format = Format { kind: "plan", version: 1 };

/// Where a plan begins.
#[derive(Clone, Copy, Debug, Default)]
pub struct Start<'a> {
    /// The first state.
    pub state: &'a [f64],
    /// The problem's parameters.
    pub parameters: &'a [f64],
    /// The first time. A plan runs from here to the problem's horizon.
    pub time: f64,
    /// A path near which to search first.
    pub guess: Option<Guess<'a>>,
}

impl<'a> Start<'a> {
    /// This state at time zero, with no parameters and no guess.
    pub fn at(state: &'a [f64]) -> Self {
        Self { state, ..Self::default() }
    }
}

/// A path near an optimum. Each slice holds a row for each time, or fewer, or none.
///
/// Rows are interpolated, and the last is held. The path need not obey the dynamics or the limits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Guess<'a> {
    /// Increasing times, on the clock of [`Start::time`]. If there are none, the rows are the
    /// plan's steps, or in continuous time are spread evenly over it.
    pub times: &'a [f64],
    /// The states.
    pub states: &'a [f64],
    /// The controls.
    pub controls: &'a [f64],
    /// The costates. With them, the multipliers are trusted too.
    pub costates: &'a [f64],
    /// The multipliers of the constraints, the state bounds and the control bounds.
    pub multipliers: &'a [f64],
    /// The multipliers of the final constraints.
    pub final_multipliers: &'a [f64],
}

/// One of a problem's limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Constraint {
    /// An entry of the constraints along the path.
    Path(usize),
    /// A bound on this state.
    StateBound(usize),
    /// A bound on this control.
    ControlBound(usize),
    /// An entry of the final constraints.
    Final(usize),
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Path(i) => write!(f, "constraints[{i}]"),
            Self::StateBound(i) => write!(f, "the bound on state {i}"),
            Self::ControlBound(j) => write!(f, "the bound on control {j}"),
            Self::Final(i) => write!(f, "final_constraints[{i}]"),
        }
    }
}

/// How the search for a plan ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Status {
    /// At a local minimum, within the tolerance.
    Solved,
    /// At a path that breaks a limit, and near which none breaks the limits less.
    Infeasible {
        /// The limit that is broken most.
        constraint: Constraint,
        /// When it is.
        time: f64,
        /// By how much, in its own units.
        amount: f64,
    },
    /// The cost fell without end.
    Unbounded,
    /// The model or its derivatives were not finite on any path that was tried.
    Undefined,
    /// The iterations ran out, or made no progress.
    #[default]
    Stalled,
    /// No mesh that was tried follows the plant closely enough.
    Unresolved,
    /// The cost of an endless horizon may still change when the plan is lengthened.
    Unsettled,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Solved => "solved",
            Self::Infeasible { constraint, time, amount } => {
                return write!(
                    f,
                    "no path was found that keeps the limits: the nearest breaks {constraint} \
                     by {amount:.3e} at time {}",
                    *time as f32
                );
            }
            Self::Unbounded => "the cost falls without end: bound the states or the controls",
            Self::Undefined => {
                "the model or its derivatives are not finite along the path: bound the states \
                 and the controls to its domain, or give a guess inside it"
            }
            Self::Stalled => "the search stalled: try a guess, or more iterations",
            Self::Unresolved => "the mesh's error is still above the tolerance: try a looser one",
            Self::Unsettled => {
                "the cost may still change when the plan is lengthened: give a discount or a horizon"
            }
        })
    }
}

/// An optimal path, and the evidence for it.
///
/// Matrices have a row for each of the [times](Self::times), except that a discrete or sampled plan
/// has no control or gain at its last. Costs to go, costates and multipliers are in the value of
/// their own time, so each row is a sample of the value function and of its gradient.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// Unless this is [`Status::Solved`], the rest describes the last iterate.
    pub status: Status,
    /// The cost, or the reward, discounted to the start.
    pub cost: f64,
    /// The relative error in the conditions of optimality.
    pub residual: f64,
    /// The worst breach of the dynamics or of a limit, relative to the variables' sizes.
    pub breach: f64,
    /// The estimated relative error of the mesh. It is zero in discrete time.
    pub mesh_error: f64,
    /// The Newton steps, on all meshes and from all guesses.
    pub iterations: usize,
    /// Whether the problem has noise, which the plan leaves out.
    pub ignores_noise: bool,
    /// The numbers of states, controls and constraints.
    pub(super) sizes: [usize; 3],
    pub(super) times: Vec<f64>,
    pub(super) states: Vec<f64>,
    pub(super) controls: Vec<f64>,
    pub(super) costates: Vec<f64>,
    pub(super) multipliers: Vec<f64>,
    pub(super) final_multipliers: Vec<f64>,
    pub(super) gains: Vec<f64>,
    pub(super) costs_to_go: Vec<f64>,
    /// The size against which the cost is accurate, and each stage's relative error.
    pub(super) size: f64,
    pub(super) errors: Vec<f64>,
}

fn rows(values: &[f64], width: usize) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(values, values.len() / width.max(1), width)
}

impl Plan {
    /// Whether this is a local minimum, within the tolerance.
    pub fn is_solved(&self) -> bool {
        self.status == Status::Solved
    }

    /// The steps or the samples. In continuous time, the start and the mesh's collocation points.
    pub fn times(&self) -> &[f64] {
        &self.times
    }

    /// The states. Periodic ones are not wrapped.
    pub fn states(&self) -> MatRef<'_, f64> {
        rows(&self.states, self.sizes[0])
    }

    /// The controls, which are within their bounds exactly.
    pub fn controls(&self) -> MatRef<'_, f64> {
        rows(&self.controls, self.sizes[1])
    }

    /// The gradient of the cost to go in the state.
    pub fn costates(&self) -> MatRef<'_, f64> {
        rows(&self.costates, self.sizes[0])
    }

    /// The cost from each time on.
    pub fn costs_to_go(&self) -> &[f64] {
        &self.costs_to_go
    }

    fn all_multipliers(&self) -> MatRef<'_, f64> {
        rows(&self.multipliers, self.sizes.iter().sum())
    }

    /// What easing each constraint by one would gain: in continuous time, per unit of time.
    pub fn multipliers(&self) -> MatRef<'_, f64> {
        self.all_multipliers().subcols(0, self.sizes[2])
    }

    /// The same for the state bounds: positive at an upper bound, and negative at a lower.
    pub fn state_multipliers(&self) -> MatRef<'_, f64> {
        self.all_multipliers().subcols(self.sizes[2], self.sizes[0])
    }

    /// The same for the control bounds.
    pub fn control_multipliers(&self) -> MatRef<'_, f64> {
        self.all_multipliers().subcols(self.sizes[2] + self.sizes[0], self.sizes[1])
    }

    /// What each final constraint would gain by being one in place of zero.
    pub fn final_multipliers(&self) -> &[f64] {
        &self.final_multipliers
    }

    /// Row `k` of the states.
    pub fn state(&self, k: usize) -> &[f64] {
        &self.states[k * self.sizes[0]..][..self.sizes[0]]
    }

    /// Row `k` of the controls.
    pub fn control(&self, k: usize) -> &[f64] {
        &self.controls[k * self.sizes[1]..][..self.sizes[1]]
    }

    /// Row `k` of the costates.
    pub fn costate(&self, k: usize) -> &[f64] {
        &self.costates[k * self.sizes[0]..][..self.sizes[0]]
    }

    /// Each [`gain`](Self::gain), flattened by rows.
    pub fn gains(&self) -> MatRef<'_, f64> {
        rows(&self.gains, self.sizes[0] * self.sizes[1])
    }

    /// `K` at time `k`: near the path, the optimal control is `control(k) − K (x − state(k))`.
    pub fn gain(&self, k: usize) -> MatRef<'_, f64> {
        let [n, m, _] = self.sizes;
        rows(&self.gains[k * m * n..][..m * n], n)
    }

    /// This plan, as a guess for another.
    pub fn as_guess(&self) -> Guess<'_> {
        let Self { times, states, controls, costates, multipliers, final_multipliers, .. } = self;
        Guess { times, states, controls, costates, multipliers, final_multipliers }
    }

    /// The plan in covalue's saved format.
    pub fn to_bytes(&self) -> Result<Vec<u8>, SaveError> {
        FORMAT.to_bytes(self)
    }

    /// The plan that [`Self::to_bytes`] saved.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, SaveError> {
        let plan: Self = FORMAT.from_bytes(bytes)?;
        let ([n, m, c], times) = (plan.sizes.map(|size| size as f64), plan.times.len() as f64);
        let controls = if plan.controls.len() as f64 == times * m { times } else { times - 1.0 };
        let lengths = [
            (&plan.costs_to_go, times),
            (&plan.states, times * n),
            (&plan.costates, times * n),
            (&plan.multipliers, times * (n + m + c)),
            (&plan.controls, controls * m),
            (&plan.gains, controls * m * n),
        ];
        let fits = lengths.iter().all(|(values, length)| values.len() as f64 == *length);
        if fits && n * m * controls > 0.0 {
            Ok(plan)
        } else {
            Err(SaveError::damaged("its arrays differ in length"))
        }
    }

    /// Keeps the first `times`, and the controls that go with them.
    pub(super) fn truncate(&mut self, times: usize) {
        let [n, m, c] = self.sizes;
        let controls = times.saturating_sub(self.times.len() - self.controls.len() / m);
        for (values, length) in [
            (&mut self.times, times),
            (&mut self.costs_to_go, times),
            (&mut self.states, times * n),
            (&mut self.costates, times * n),
            (&mut self.multipliers, times * (n + m + c)),
            (&mut self.controls, controls * m),
            (&mut self.gains, controls * m * n),
        ] {
            values.truncate(length);
        }
    }
}
