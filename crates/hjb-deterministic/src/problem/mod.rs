//! The control problem: minimise `E ∫ exp(−αt) f(x, a) dt` subject to `dx = g(x, a) dt + σ dw`.

mod builder;
mod evaluator;
pub(crate) mod model;
mod probe;
mod region;
pub(crate) mod restated;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use core_linalg::trace::Function;
use core_linalg::{check, progress};
use faer::{Mat, MatRef};

pub use builder::{Noise, ProblemBuilder};
pub use evaluator::Evaluator;
pub use model::Model;
pub use region::Region;

use crate::hamiltonian::{Controls, Minimizer};
use crate::local::linearization::{self, Failure, Linearization};
use crate::{Error, batch};
use model::Equations;

/// An infinite-horizon control problem, validated and immutable. Clones share their data.
///
/// ```
/// use hjb_deterministic::{Problem, Region};
///
/// // Hold a pendulum at one radian from upright.
/// let problem = Problem::builder(Region::between(&[-2.0, -2.0], &[2.0, 2.0])?, 1)
///     .discount_rate(0.1)
///     .trace(
///         |x, a| [x[1], x[0].sin() + a[0]],
///         |x, a| (x[0] - 1.0).powi(2) + (a[0] + 1f64.sin()).powi(2),
///     )?;
/// assert!((problem.linearization()?.state[0] - 1.0).abs() < 1e-9);
/// # Ok::<(), hjb_deterministic::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Problem(Arc<Parts>);

type BatchJob<'a> = dyn Fn(&mut Evaluator, &mut [f64], &[f64], &mut [f64]) + 'a;

#[derive(Debug)]
struct Parts {
    equations: Equations,
    minimizer: Minimizer,
    region: Region,
    discount_rate: f64,
    controls: Controls,
    periods: Vec<Option<f64>>,
    noise: Option<Mat<f64>>,
    /// The state near which the user expects the equilibrium.
    guess: Option<Vec<f64>>,
    linearization: OnceLock<Result<Linearization, Failure>>,
}

impl Problem {
    /// Begins a problem with this many controls, whose law must work from the states of `region`.
    pub fn builder(region: Region, controls: usize) -> ProblemBuilder {
        ProblemBuilder::new(region, controls)
    }

    /// The number of states.
    pub fn states(&self) -> usize {
        self.0.region.states()
    }

    /// The number of controls.
    pub fn controls(&self) -> usize {
        self.0.controls.low.len()
    }

    /// The discount rate α, per unit time.
    pub fn discount_rate(&self) -> f64 {
        self.0.discount_rate
    }

    /// The initial states that matter.
    pub fn region(&self) -> &Region {
        &self.0.region
    }

    /// The lowest and the highest value of each control, infinite where it is free.
    pub fn control_bounds(&self) -> (&[f64], &[f64]) {
        (&self.0.controls.low, &self.0.controls.high)
    }

    /// The period of each state that has one.
    pub fn periods(&self) -> &[Option<f64>] {
        &self.0.periods
    }

    /// The matrix σ, with a row for each state, unless it is zero.
    pub fn noise(&self) -> Option<MatRef<'_, f64>> {
        self.0.noise.as_ref().map(Mat::as_ref)
    }

    /// The traced model, from state and control to `g` and then `f`. A black box has none.
    pub fn function(&self) -> Option<&Function> {
        match self.equations() {
            Equations::Traced { model, .. } => Some(model),
            Equations::BlackBox(_) => None,
        }
    }

    /// The map from a state and a costate to the best control.
    pub fn minimizer(&self) -> &Minimizer {
        &self.0.minimizer
    }

    /// Scratch space for evaluating the problem. Make one for each thread.
    pub fn evaluator(&self) -> Evaluator<'_> {
        Evaluator::new(self)
    }

    /// The dynamics and then the running cost, for each row of `states` and `controls`. Where the
    /// model is not defined, that is an error.
    pub fn evaluate(&self, states: MatRef<f64>, controls: MatRef<f64>) -> Result<Mat<f64>, Error> {
        self.outputs("the model's result", 0..self.states() + 1, states, controls)
    }

    /// The dynamics alone, as in [`Self::evaluate`].
    pub fn dynamics(&self, states: MatRef<f64>, controls: MatRef<f64>) -> Result<Mat<f64>, Error> {
        self.outputs("the result of dynamics", 0..self.states(), states, controls)
    }

    /// The running cost alone, in one column, as in [`Self::evaluate`].
    pub fn cost(&self, states: MatRef<f64>, controls: MatRef<f64>) -> Result<Mat<f64>, Error> {
        self.outputs("the result of cost", self.states()..self.states() + 1, states, controls)
    }

    fn outputs(
        &self,
        name: &str,
        wanted: Range<usize>,
        states: MatRef<f64>,
        controls: MatRef<f64>,
    ) -> Result<Mat<f64>, Error> {
        let all = self.on_rows(
            states,
            ("controls", controls, self.controls()),
            self.states() + 1,
            &|evaluator, x, a, out| evaluator.evaluate(x, a, out),
        )?;
        let wanted = all.get(.., wanted);
        check::finite(name, wanted)?;
        Ok(wanted.to_owned())
    }

    /// Has `job` turn batches of states, and of one more argument, into batches of `width` outputs.
    fn on_rows(
        &self,
        states: MatRef<f64>,
        (name, others, columns): (&str, MatRef<f64>, usize),
        width: usize,
        job: &BatchJob<'_>,
    ) -> Result<Mat<f64>, Error> {
        const BLOCK: usize = 1024;
        let count = states.nrows();
        check::memory("the result", 16.0 * count as f64 * width as f64)?;
        check::matrix("states", states, count, self.states())?;
        check::matrix(name, others, count, columns)?;
        let mut result = Mat::zeros(count, width);
        let (mut evaluator, mut out) = (self.evaluator(), Vec::new());
        for first in (0..count).step_by(BLOCK) {
            progress::report("evaluating the model", first, Some(count))?;
            let rows = BLOCK.min(count - first);
            let [mut x, others] =
                [states, others].map(|m| batch::from_rows(m.subrows(first, rows)));
            out.resize(rows * width, 0.0);
            job(&mut evaluator, &mut x, &others, &mut out);
            result
                .subrows_mut(first, rows)
                .copy_from(MatRef::from_column_major_slice(&out, rows, width));
        }
        Ok(result)
    }

    /// The control that minimises the Hamiltonian, for each row of `states` and `costates`.
    pub fn best_control(
        &self,
        states: MatRef<f64>,
        costates: MatRef<f64>,
    ) -> Result<Mat<f64>, Error> {
        let costates = ("costates", costates, self.states());
        let controls = self.on_rows(states, costates, self.controls(), &|evaluator, x, p, a| {
            self.wrap(x);
            evaluator.minimize(x, p, a);
        })?;
        if controls.is_all_finite() {
            return Ok(controls);
        }
        let row = controls.row_iter().position(|row| !row.is_all_finite()).unwrap_or(0);
        Err(Error::NoMinimum { state: states.row(row).iter().copied().collect() })
    }

    /// Moves the periodic states of a [batch](crate#batches) to within half a period of the
    /// region's centre.
    pub fn wrap(&self, x: &mut [f64]) {
        let (count, region) = (x.len() / self.states(), self.region());
        for (i, period) in self.periods().iter().enumerate() {
            let Some(period) = period else { continue };
            let center = 0.5 * (region.low()[i] + region.high()[i]);
            for value in &mut x[i * count..][..count] {
                *value -= period * ((*value - center) / period + 0.5).floor();
            }
        }
    }

    /// The equilibrium at which it is cheapest to rest, and the optimal linear law there.
    ///
    /// It is found on the first call. Some problems have none, and the grid solver needs none.
    pub fn linearization(&self) -> Result<&Linearization, Error> {
        match self.0.linearization.get() {
            Some(found) => found,
            // Outside `get_or_init`, so that a cancellation is not remembered.
            None => {
                let found = linearization::find(self)?;
                self.0.linearization.get_or_init(|| found)
            }
        }
        .as_ref()
        .map_err(Failure::error)
    }

    /// About how many nanoseconds one sample of a batch takes to evaluate.
    pub(crate) fn evaluation_cost(&self) -> f64 {
        self.function().map_or(50.0, |model| 1.0 + 0.2 * model.operations() as f64)
    }

    /// The equilibrium that [`Self::linearization`] has found, with or without a regulator, and
    /// the running cost there.
    pub(crate) fn equilibrium(&self) -> Option<(&[f64], f64)> {
        match self.0.linearization.get()? {
            Ok(Linearization { state, cost_rate, .. })
            | Err(Failure::NoRegulator { state, cost_rate, .. }) => Some((state, *cost_rate)),
            Err(Failure::NoEquilibrium) => None,
        }
    }

    pub(crate) fn equilibrium_guess(&self) -> Option<&[f64]> {
        self.0.guess.as_deref()
    }

    pub(crate) fn control_ranges(&self) -> &Controls {
        &self.0.controls
    }

    pub(crate) fn reference_control(&self) -> &[f64] {
        &self.0.controls.reference
    }

    fn equations(&self) -> &Equations {
        &self.0.equations
    }
}
