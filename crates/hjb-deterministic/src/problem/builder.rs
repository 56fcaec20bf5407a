//! Stating a problem.

use std::sync::Arc;

use core_linalg::check;
use core_linalg::trace::{Expr, Function, TraceError};
use faer::MatRef;

use super::statement::Statement;
use super::{Clock, Horizon, Instant, Noise, Problem, Region, Traced, angles};
use crate::model::{BlackBox, Equations};
use crate::{Error, Model};

/// A function as it was recorded. A failure is reported when the problem is finished.
type Recorded = Option<Result<Function, TraceError>>;

/// The settings of a [`Problem`]. Giving the model ends it, and checks everything.
///
/// Each closure is called at once, on symbols, so give [`parameters`](Self::parameters) before any
/// closure that reads them.
#[derive(Clone, Debug)]
#[must_use]
pub struct ProblemBuilder {
    statement: Statement,
    noise: Noise,
    diffusion: Recorded,
    constraints: Recorded,
    final_cost: Recorded,
    stopping_cost: Recorded,
    final_constraints: Recorded,
}

impl ProblemBuilder {
    pub(super) fn new(statement: Statement) -> Self {
        Self {
            statement,
            noise: Noise::Scalar(0.0),
            diffusion: None,
            constraints: None,
            final_cost: None,
            stopping_cost: None,
            final_constraints: None,
        }
    }

    /// The initial states that matter, in place of those that the builder began with.
    pub fn region(mut self, region: Region) -> Self {
        self.statement.region = region;
        self
    }

    /// The discount rate α, per unit time. The default is zero.
    pub fn discount_rate(mut self, discount_rate: f64) -> Self {
        self.statement.discount_rate = discount_rate;
        self
    }

    /// The discount factor of one step in [discrete time](Clock::Discrete). The default is one.
    pub fn discount(mut self, discount: f64) -> Self {
        self.statement.discount = discount;
        self
    }

    /// When the control may change. The default is at any time.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.statement.clock = clock;
        self
    }

    /// When a path ends. The default is never.
    pub fn horizon(mut self, horizon: Horizon) -> Self {
        self.statement.horizon = horizon;
        self
    }

    /// Reads the running and final costs as rewards, and maximises them.
    pub fn maximize(mut self) -> Self {
        self.statement.sign = -1.0;
        self
    }

    /// Bounds on the controls: one for all, or one for each. They may be infinite.
    pub fn control_bounds(mut self, low: &[f64], high: &[f64]) -> Self {
        self.statement.control_bounds = [low.into(), high.into()];
        self
    }

    /// Bounds on the states, given as those on the controls are. They hold after the first state.
    pub fn state_bounds(mut self, low: &[f64], high: &[f64]) -> Self {
        self.statement.state_bounds = [low.into(), high.into()];
        self
    }

    /// Lets the state bounds reflect noise that would cross them.
    pub fn reflect(mut self) -> Self {
        self.statement.reflects = true;
        self
    }

    /// Numbers that are constant along a path and known to the law, such as a setpoint or a
    /// payload. `range` holds the values that matter.
    pub fn parameters(mut self, range: Region) -> Self {
        self.statement.parameters = Some(range);
        self
    }

    /// Makes the rows of the [parameters](Self::parameters) regimes, between which the plant switches
    /// at random. Entry `(i, j)` is the rate from row `i` to row `j` or, in discrete time, the chance.
    pub fn switching(mut self, matrix: MatRef<f64>) -> Self {
        self.statement.switching = Some(matrix.to_owned());
        self
    }

    /// Lets a path end at any time, for `cost(x, p)`. That is discounted like the running cost.
    pub fn stopping_cost(self, cost: impl FnOnce(&[Expr], &[Expr]) -> Expr) -> Self {
        Self { stopping_cost: self.record_end(|x, p| [cost(x, p)]), ..self }
    }

    /// Declares that the dynamics and the cost repeat in this state, as they do in an angle.
    pub fn periodic(mut self, state: usize, period: f64) -> Self {
        self.statement.periodic.push((state, period));
        self
    }

    /// Adds constant noise. Over an endless horizon it needs a discount.
    pub fn noise(self, noise: Noise) -> Self {
        Self { noise, diffusion: None, ..self }
    }

    /// Adds noise that varies. `matrix` gives σ by rows: one for each state, with an entry for
    /// each source. In discrete time, σ times standard normal draws is added to the next state.
    pub fn diffusion<G: IntoIterator<Item = Expr>>(
        self,
        matrix: impl FnOnce(Instant) -> G,
    ) -> Self {
        Self { diffusion: Some(Instant::trace(self.statement.sizes(), matrix)), ..self }
    }

    /// Values that must not be positive, after the first state and to the last.
    pub fn constraints<G: IntoIterator<Item = Expr>>(
        self,
        values: impl FnOnce(Instant) -> G,
    ) -> Self {
        Self { constraints: Some(Instant::trace(self.statement.sizes(), values)), ..self }
    }

    /// The cost of the last state, as `cost(x, p)`. It is discounted like the running cost.
    pub fn final_cost(self, cost: impl FnOnce(&[Expr], &[Expr]) -> Expr) -> Self {
        Self { final_cost: self.record_end(|x, p| [cost(x, p)]), ..self }
    }

    /// Values that must be zero at the last state, as `values(x, p)`.
    pub fn final_constraints<G: IntoIterator<Item = Expr>>(
        self,
        values: impl FnOnce(&[Expr], &[Expr]) -> G,
    ) -> Self {
        Self { final_constraints: self.record_end(values), ..self }
    }

    /// Takes the equilibrium at or near this state, instead of searching the region for one.
    pub fn equilibrium(mut self, state: &[f64]) -> Self {
        self.statement.equilibrium = Some(state.into());
        self
    }

    /// The control that holds the equilibrium, or one near it. Searches start from it.
    pub fn equilibrium_control(mut self, control: &[f64]) -> Self {
        self.statement.equilibrium_control = Some(control.into());
        self
    }

    /// A name for each state, which errors, reports and exported C use.
    pub fn state_names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.statement.names.states = names.into_iter().map(Into::into).collect();
        self
    }

    /// A name for each control.
    pub fn control_names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.statement.names.controls = names.into_iter().map(Into::into).collect();
        self
    }

    /// A name for each parameter.
    pub fn parameter_names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.statement.names.parameters = names.into_iter().map(Into::into).collect();
        self
    }

    /// Records `dynamics(x, a)` and `cost(x, a)`, which are called once, on symbols.
    pub fn trace<G: IntoIterator<Item = Expr>>(
        self,
        dynamics: impl FnOnce(&[Expr], &[Expr]) -> G,
        cost: impl FnOnce(&[Expr], &[Expr]) -> Expr,
    ) -> Result<Problem, Error> {
        self.trace_at(|at| dynamics(at.x, at.u), |at| cost(at.x, at.u))
    }

    /// As [`trace`](Self::trace), for dynamics and a cost that may read the time and the parameters.
    pub fn trace_at<G: IntoIterator<Item = Expr>>(
        self,
        dynamics: impl FnOnce(Instant) -> G,
        cost: impl FnOnce(Instant) -> Expr,
    ) -> Result<Problem, Error> {
        let statement = self.statement.clone().checked()?;
        let (sizes @ [n, _, q], sign) = (statement.sizes(), statement.sign);
        let dynamics = Instant::trace(sizes, dynamics)?;
        check::length("the result of dynamics", dynamics.outputs(), n)?;
        let diffusion = self.diffusion_function()?;
        let constraints = self.constraints.transpose()?;
        let running = Instant::trace(sizes, |at| {
            let limits = constraints.map_or_else(Vec::new, |each| call(&each, at));
            [at.call(&dynamics), vec![sign * cost(at)], limits].concat()
        })?;
        let ends = [self.final_cost.transpose()?, self.final_constraints.transpose()?];
        if statement.horizon == Horizon::Endless && ends.iter().any(Option::is_some) {
            return Err(Error::Unsupported(
                "final_cost and final_constraints need a horizon that ends".into(),
            ));
        }
        let terminal = Function::trace([n, q], |[x, p]| {
            let [cost, limits] = ends.map(|end| end.map(|end| end.call(&[x, known(&end, p)])));
            let cost = cost.map_or(0.0.into(), |cost| sign * cost[0]);
            [vec![cost], limits.unwrap_or_default()].concat()
        })?;
        let signed = |cost: Function| {
            Function::trace([n, q], |[x, p]| [sign * cost.call(&[x, known(&cost, p)])[0]])
        };
        let stopping = self.stopping_cost.transpose()?.map(signed).transpose()?;
        let traced = Traced { running, terminal, diffusion, stopping };
        let problem = Problem::from_traces(statement.clone(), traced.clone())?;
        match angles::wrapped(&problem, &traced)? {
            Some(wrapped) => Problem::from_traces(statement, wrapped),
            None => Ok(problem),
        }
    }

    /// Takes dynamics and a cost that are already traced, as functions of state and control.
    pub fn functions(self, dynamics: &Function, cost: &Function) -> Result<Problem, Error> {
        let [n, m, _] = self.statement.sizes();
        for (name, function, outputs) in [("dynamics", dynamics, n), ("cost", cost, 1)] {
            let arguments = function.arguments();
            check::length(&format!("the argument list of {name}"), arguments.len(), 2)?;
            check::length(&format!("the state of {name}"), arguments[0], n)?;
            check::length(&format!("the control of {name}"), arguments[1], m)?;
            check::length(&format!("the result of {name}"), function.outputs(), outputs)?;
        }
        self.trace(|x, a| dynamics.call(&[x, a]), |x, a| cost.call(&[x, a])[0])
    }

    /// Takes a black-box model, for an endless horizon in continuous time, with at most bounds on
    /// the controls and constant noise.
    pub fn model(self, model: impl Model + 'static) -> Result<Problem, Error> {
        let statement = self.statement.checked()?;
        let traces = [
            self.diffusion,
            self.constraints,
            self.final_cost,
            self.final_constraints,
            self.stopping_cost,
        ];
        if traces.iter().any(Option::is_some) {
            let refusal = "a black-box model cannot be joined with traced functions";
            return Err(Error::Unsupported(refusal.into()));
        }
        let (states, scales) = (statement.region.states(), statement.region.scales());
        let equations = Equations::BlackBox(BlackBox { model: Arc::new(model), states, scales });
        let problem = Problem::new(statement, None, equations, self.noise.matrix(states)?)?;
        problem.require("a black-box model", &[super::Feature::Noise])?;
        Ok(problem)
    }

    /// Records a function of `(x, p)`.
    fn record_end<G: IntoIterator<Item = Expr>>(
        &self,
        body: impl FnOnce(&[Expr], &[Expr]) -> G,
    ) -> Recorded {
        let [n, _, q] = self.statement.sizes();
        Some(Function::trace([n, q], |[x, p]| body(x, p)))
    }

    /// The noise of either kind as one function, unless it is zero.
    fn diffusion_function(&self) -> Result<Option<Function>, Error> {
        let sizes @ [n, ..] = self.statement.sizes();
        let function = match (self.diffusion.clone().transpose()?, self.noise.matrix(n)?) {
            (Some(given), _) => Instant::trace(sizes, |at| call(&given, at))?,
            (None, Some(matrix)) => Instant::trace(sizes, |_| {
                matrix.row_iter().flat_map(|row| row.iter().map(|&entry| Expr::from(entry)))
            })?,
            (None, None) => return Ok(None),
        };
        let entries = function.outputs();
        let requirement = format!("a multiple of the number of states, {n}");
        check::range(
            "the number of the noise's entries",
            entries as f64,
            entries % n == 0,
            &requirement,
        )?;
        Ok(function.constants().iter().any(|&entry| entry != Some(0.0)).then_some(function))
    }
}

/// The parameters that had been declared when `function`, which takes them last, was recorded.
fn known<'a>(function: &Function, p: &'a [Expr]) -> &'a [Expr] {
    function.arguments().last().and_then(|&count| p.get(..count)).unwrap_or(p)
}

fn call(function: &Function, at: Instant) -> Vec<Expr> {
    Instant { p: known(function, at.p), ..at }.call(function)
}
