//! The control problem: minimise `E ∫ exp(−αt) f(x, a) dt` subject to `dx = g(x, a) dt + σ dw`,
//! or its like in discrete time, with limits, parameters and a horizon.

mod angles;
mod builder;
mod checks;
mod controls;
mod evaluator;
mod features;
mod names;
mod noise;
mod region;
pub(crate) mod rows;
mod scales;
mod statement;
mod time;
mod traced;
mod variants;

use std::any::Any;
use std::sync::{Arc, OnceLock};

use core_linalg::trace::Function;
use faer::{Mat, MatRef};

pub use builder::ProblemBuilder;
pub use evaluator::Evaluator;
pub use features::Feature;
pub use names::Names;
pub use noise::Noise;
pub use region::Region;
pub(crate) use scales::Probes;
pub use time::{Clock, Horizon};
pub use traced::{Instant, Traced};

use crate::Error;
use crate::hamiltonian::{Controls, Minimizer};
use crate::model::Equations;
use scales::Scales;
use statement::Statement;

/// A control problem, validated and immutable. Clones share their data.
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

#[derive(Debug)]
struct Parts {
    statement: Statement,
    traced: Option<Traced>,
    is_time_dependent: bool,
    /// The dynamics and the cost at time zero, and at the centre of the parameters' range.
    equations: Equations,
    minimizer: Minimizer,
    controls: Controls,
    periods: Vec<Option<f64>>,
    noise: Option<Mat<f64>>,
    scales: OnceLock<Scales>,
    /// The equilibrium and its regulator, once found. The type is erased because `local`, which
    /// finds them, depends on this module.
    memo: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Problem {
    /// Begins a problem with this many controls, whose law must work from the states of `region`.
    pub fn builder(region: Region, controls: usize) -> ProblemBuilder {
        ProblemBuilder::new(Statement::new(region, controls))
    }

    fn from_traces(statement: Statement, traced: Traced) -> Result<Self, Error> {
        let [n, m, _] = statement.sizes();
        let center = statement.parameters.as_ref().map_or_else(Vec::new, Region::center);
        let model = Function::trace([n, m], |[x, u]| {
            Instant::call_at_start(&traced.running, x, u, &center).into_iter().take(n + 1)
        })?;
        let entries = traced.diffusion.as_ref().map(Function::constants);
        let entries: Option<Vec<f64>> = entries.and_then(|all| all.into_iter().collect());
        let noise =
            entries.map(|all| MatRef::from_row_major_slice(&all, n, all.len() / n).to_owned());
        Self::new(statement, Some(traced), Equations::traced(model)?, noise)
    }

    /// Finishes a problem whose statement is checked, by trying its functions.
    fn new(
        statement: Statement,
        traced: Option<Traced>,
        mut equations: Equations,
        noise: Option<Mat<f64>>,
    ) -> Result<Self, Error> {
        let (region, bounds) = (&statement.region, statement.control_bounds.clone());
        let given = statement.equilibrium_control.clone();
        let controls = controls::measure(&equations, region, bounds, given, statement.horizon)?;
        if let Equations::BlackBox(model) = &mut equations {
            model.scales.extend(&controls.scales);
        }
        let mut periods = vec![None; region.states()];
        statement.periodic.iter().for_each(|&(i, period)| periods[i] = Some(period));
        let problem = Self(Arc::new(Parts {
            minimizer: Minimizer::new(&equations, &controls, &|count| region.sample(count, 0))?,
            is_time_dependent: traced.as_ref().is_some_and(Traced::is_time_dependent),
            statement,
            traced,
            equations,
            controls,
            periods,
            noise,
            scales: OnceLock::new(),
            memo: OnceLock::new(),
        }));
        checks::all(&problem)?;
        Ok(problem)
    }

    /// The number of states.
    pub fn states(&self) -> usize {
        self.region().states()
    }

    /// The number of controls.
    pub fn controls(&self) -> usize {
        self.0.statement.controls
    }

    /// The number of parameters.
    pub fn parameters(&self) -> usize {
        self.0.statement.sizes()[2]
    }

    /// The number of values that must not be positive along a path.
    pub fn constraints(&self) -> usize {
        self.traced().map_or(0, |traced| traced.running.outputs() - self.states() - 1)
    }

    /// The number of values that must be zero at a path's end.
    pub fn final_constraints(&self) -> usize {
        self.traced().map_or(0, |traced| traced.terminal.outputs() - 1)
    }

    /// The number of independent sources of noise.
    pub fn sources(&self) -> usize {
        match self.traced().and_then(|traced| traced.diffusion.as_ref()) {
            Some(diffusion) => diffusion.outputs() / self.states(),
            None => self.noise().map_or(0, |noise| noise.ncols()),
        }
    }

    /// The discount rate α, per unit time. In discrete time it is −ln of a step's factor.
    pub fn discount_rate(&self) -> f64 {
        self.0.statement.discount_rate - self.0.statement.discount.ln()
    }

    /// When the control may change.
    pub fn clock(&self) -> Clock {
        self.0.statement.clock
    }

    /// When a path ends.
    pub fn horizon(&self) -> Horizon {
        self.0.statement.horizon
    }

    /// Whether any function reads the time.
    pub fn is_time_dependent(&self) -> bool {
        self.0.is_time_dependent
    }

    /// What the user calls the states, the controls and the parameters.
    pub fn names(&self) -> &Names {
        &self.0.statement.names
    }

    /// 1 if the problem minimises a cost, and −1 if it maximises a reward. Methods see only
    /// costs, and multiply the values that they show by this.
    pub fn sign(&self) -> f64 {
        self.0.statement.sign
    }

    /// The initial states that matter.
    pub fn region(&self) -> &Region {
        &self.0.statement.region
    }

    /// The values of the parameters that matter, if there are any.
    pub fn parameter_region(&self) -> Option<&Region> {
        self.0.statement.parameters.as_ref()
    }

    /// The rate, or in discrete time the chance, of a switch from each row of the parameters to each.
    pub fn switching(&self) -> Option<MatRef<'_, f64>> {
        self.0.statement.switching.as_ref().map(Mat::as_ref)
    }

    /// The lowest and the highest value of each control, infinite where it is free.
    pub fn control_bounds(&self) -> (&[f64], &[f64]) {
        (&self.0.controls.low, &self.0.controls.high)
    }

    /// The lowest and the highest value of each state, infinite where it is free.
    pub fn state_bounds(&self) -> (&[f64], &[f64]) {
        let [low, high] = &self.0.statement.state_bounds;
        (low, high)
    }

    /// Whether the state bounds reflect noise that would cross them.
    pub fn reflects(&self) -> bool {
        self.0.statement.reflects
    }

    /// The period of each state that has one.
    pub fn periods(&self) -> &[Option<f64>] {
        &self.0.periods
    }

    /// The matrix σ, with a row for each state, if it is constant and not zero.
    pub fn noise(&self) -> Option<MatRef<'_, f64>> {
        self.0.noise.as_ref().map(Mat::as_ref)
    }

    /// The traced functions. A black box has none.
    pub fn traced(&self) -> Option<&Traced> {
        self.0.traced.as_ref()
    }

    /// The traced model, from state and control to `g` and then `f`, at time zero and the centre
    /// of the parameters' range. A black box has none.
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

    /// Caches the first success of `find`, which must be of the same type at every call.
    pub(crate) fn remembered<T: Any + Send + Sync, E>(
        &self,
        find: impl FnOnce() -> Result<T, E>,
    ) -> Result<&T, E> {
        let kept = match self.0.memo.get() {
            Some(kept) => kept,
            None => find().map(|found| self.0.memo.get_or_init(|| Box::new(found)))?,
        };
        Ok(kept.downcast_ref().expect("a problem remembers one type"))
    }

    /// About how many nanoseconds one sample of a batch takes to evaluate.
    pub(crate) fn evaluation_cost(&self) -> f64 {
        self.function().map_or(50.0, |model| 1.0 + 0.2 * model.operations() as f64)
    }

    pub(crate) fn equilibrium_guess(&self) -> Option<&[f64]> {
        self.0.statement.equilibrium.as_deref()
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
