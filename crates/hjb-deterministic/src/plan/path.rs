//! What a planner is given, and what it returns.

use core_linalg::save::{Format, SaveError};
use faer::MatRef;
use serde::{Deserialize, Serialize};

use super::radau::{PLACES, POINTS};
use super::status::Status;
use crate::problem::Names;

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

/// An optimal path, and the evidence for it.
///
/// Matrices have a row for each of the [times](Self::times), except that a discrete or sampled plan
/// has no control or gain at its last. Costs to go, costates and multipliers are in the value of
/// their own time, so each row is a sample of the value function and of its gradient.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// Unless this is [`Status::Solved`], the rest describes the last iterate.
    pub status: Status,
    /// The cost, or the reward, discounted to the start. Over an endless horizon without a discount,
    /// it and the costs to go are counted beyond those of resting at the best steady state.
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
    /// The running cost at rest that the costs leave out, as a cost even if the problem maximises.
    #[serde(default)]
    pub(crate) resting_rate: f64,
    /// The size against which the cost is accurate, and each stage's relative error.
    pub(super) size: f64,
    pub(super) errors: Vec<f64>,
    /// The part of those errors that is due to ramps.
    pub(super) ramp_errors: Vec<f64>,
    /// Whether the mesh is too coarse to see a ramp or a short event.
    pub(super) is_blind: bool,
    /// The problem's names, for the message of a plan that is not solved.
    pub(super) names: Names,
}

fn rows(values: &[f64], width: usize) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(values, values.len() / width.max(1), width)
}

impl Plan {
    /// Whether this is a local minimum, within the tolerance.
    pub fn is_solved(&self) -> bool {
        self.status == Status::Solved
    }

    pub(super) fn is_infeasible(&self) -> bool {
        matches!(self.status, Status::Infeasible { .. })
    }

    /// The status in words: "solved", or what went wrong.
    pub fn outcome(&self) -> String {
        self.status.in_words(&self.names)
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

    /// `K` at time `k`: near the path, the optimal control is `control(k) − K (x − state(k))`. It is
    /// NaN if the problem is so flat in its controls that none was found.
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

    /// Fills in the gains at the collocation points, from those at the stages' starts.
    pub(super) fn interpolate_gains(&mut self) {
        let (size, count) = (self.sizes[0] * self.sizes[1], self.times.len() / POINTS);
        for k in 0..count {
            let (from, to) = (POINTS * k * size, POINTS * (k + 1).min(count - 1) * size);
            for (point, place) in PLACES.into_iter().enumerate() {
                for at in 0..size {
                    let (a, b) = (self.gains[from + at], self.gains[to + at]);
                    self.gains[from + (1 + point) * size + at] = a + place * (b - a);
                }
            }
        }
    }

    /// Counts the costs beyond a running cost of `rate`. `sign` is −1 if they are rewards.
    pub(super) fn count_beyond(&mut self, rate: f64, sign: f64) {
        let end = self.times[self.times.len() - 1];
        for (cost, time) in self.costs_to_go.iter_mut().zip(&self.times) {
            *cost -= sign * rate * (end - time);
        }
        (self.cost, self.resting_rate) = (self.costs_to_go[0], rate);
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
