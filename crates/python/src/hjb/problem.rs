//! Regions and problems.

use hjb_deterministic::trace::Function;
use hjb_deterministic::{Clock, Expr, Horizon, Instant, Noise, Problem, ProblemBuilder, Region};
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::rows::GivenRows;
use crate::bridge::{self, Any, Array2, Dict, InputError, Matrix, OrRaise, Vector, array, fields};
use crate::trace::PyFunction;

#[pyclass(frozen, name = "Region")]
pub struct PyRegion(pub Region);

#[pymethods]
impl PyRegion {
    #[staticmethod]
    fn between(low: Any, high: Any) -> PyResult<Self> {
        let region =
            Region::between(Vector::new("low", low)?.view(), Vector::new("high", high)?.view());
        region.map(Self).or_raise(low.py())
    }

    #[staticmethod]
    fn samples(rows: Any) -> PyResult<Self> {
        Region::samples(Matrix::new("region", rows)?.view()).map(Self).or_raise(rows.py())
    }

    #[getter]
    fn states(&self) -> usize {
        self.0.states()
    }
}

#[pyclass(frozen, name = "Problem")]
pub struct PyProblem(pub Problem);

/// The keyword arguments of `Problem`. One that is absent or `None` keeps its default.
struct Keywords<'a, 'py>(&'a Dict<'py>);

impl<'py> Keywords<'_, 'py> {
    fn get(&self, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        Ok(self.0.get_item(name)?.filter(|value| !value.is_none()))
    }

    fn read<T>(
        &self,
        name: &str,
        read: impl FnOnce(&str, Any<'_, 'py>) -> PyResult<T>,
    ) -> PyResult<Option<T>> {
        self.get(name)?.map(|value| read(name, &value)).transpose()
    }

    fn flag(&self, name: &str) -> PyResult<bool> {
        Ok(self.read(name, bridge::flag)?.unwrap_or_default())
    }

    fn vector(&self, name: &str) -> PyResult<Option<Vec<f64>>> {
        self.read(name, |name, value| Ok(Vector::new(name, value)?.view().into()))
    }

    fn function(&self, name: &str) -> PyResult<Option<Function>> {
        self.read(name, |_, traced| {
            Ok(traced.getattr("native")?.cast::<PyFunction>()?.get().0.clone())
        })
    }

    fn time(&self, mut builder: ProblemBuilder) -> PyResult<ProblemBuilder> {
        if let Some(rate) = self.read("discount_rate", bridge::number)? {
            builder = builder.discount_rate(rate);
        }
        if let Some(factor) = self.read("discount", bridge::number)? {
            builder = builder.discount(factor);
        }
        let clock = match (self.flag("discrete")?, self.read("sample_time", bridge::number)?) {
            (false, None) => Clock::Continuous,
            (false, Some(period)) => Clock::Sampled(period),
            (true, None) => Clock::Discrete,
            (true, Some(_)) => {
                return Err(InputError::new_err(
                    "sample_time is for a continuous plant, not discrete",
                ));
            }
        };
        let horizon = match self.vector("horizon")?.as_deref() {
            None | Some(&[f64::INFINITY]) => Horizon::Endless,
            Some(&[end]) => Horizon::Fixed(end),
            Some(&[low, high]) => Horizon::Free { low, high },
            _ => return Err(InputError::new_err("horizon must be a time, or a pair (low, high)")),
        };
        Ok(builder.clock(clock).horizon(horizon))
    }

    fn numbers(&self, mut builder: ProblemBuilder) -> PyResult<ProblemBuilder> {
        if let Some(noise) = self.read("noise", noise)? {
            builder = builder.noise(noise);
        }
        if let (Some(low), Some(high)) = (self.vector("low")?, self.vector("high")?) {
            builder = builder.control_bounds(&low, &high);
        }
        if let (Some(low), Some(high)) = (self.vector("state_low")?, self.vector("state_high")?) {
            builder = builder.state_bounds(&low, &high);
        }
        if let Some(matrix) = self.read("switching", Matrix::new)? {
            builder = builder.switching(matrix.view());
        }
        if self.flag("reflect")? {
            builder = builder.reflect();
        }
        let objectives = [("minimize", false), ("maximize", true)];
        if self.read("objective", |name, value| bridge::choice(name, value, &objectives))?
            == Some(true)
        {
            builder = builder.maximize();
        }
        if let Some(periods) = self.get("periodic")? {
            for (state, period) in periods.cast::<PyDict>()? {
                let state = bridge::count("a periodic state", &state)?;
                builder = builder.periodic(state, bridge::number("a period", &period)?);
            }
        }
        if let Some(state) = self.vector("equilibrium")? {
            builder = builder.equilibrium(&state);
        }
        if let Some(control) = self.vector("equilibrium_control")? {
            builder = builder.equilibrium_control(&control);
        }
        Ok(builder)
    }

    fn names(&self, builder: ProblemBuilder) -> PyResult<ProblemBuilder> {
        let list = |kind| self.read(kind, |_, names| names.extract::<Vec<String>>());
        Ok(builder
            .state_names(list("state_names")?.unwrap_or_default())
            .control_names(list("control_names")?.unwrap_or_default())
            .parameter_names(list("parameter_names")?.unwrap_or_default()))
    }

    fn functions(&self, mut builder: ProblemBuilder) -> PyResult<ProblemBuilder> {
        if let Some(function) = self.function("constraints")? {
            builder = builder.constraints(|at| running(&function, at));
        }
        if let Some(function) = self.function("diffusion")? {
            let is_matrix = self.flag("diffusion_is_matrix")?;
            builder = builder.diffusion(|at| {
                let entries = running(&function, at);
                if is_matrix { entries } else { diagonal(&entries, at.x.len()) }
            });
        }
        if let Some(function) = self.function("final_cost")? {
            builder = builder.final_cost(|x, p| call(&function, x, &[], p)[0]);
        }
        if let Some(function) = self.function("stopping_cost")? {
            builder = builder.stopping_cost(|x, p| call(&function, x, &[], p)[0]);
        }
        if let Some(function) = self.function("final_constraints")? {
            builder = builder.final_constraints(|x, p| call(&function, x, &[], p));
        }
        Ok(builder)
    }
}

fn noise(name: &str, value: Any) -> PyResult<Noise> {
    Ok(match value.getattr("ndim")?.extract()? {
        0 => Noise::Scalar(bridge::number(name, value)?),
        1 => Noise::Diagonal(Vector::new(name, value)?.view().into()),
        _ => Noise::Matrix(Matrix::new(name, value)?.view().to_owned()),
    })
}

/// The matrix of independent noises, from one strength or one for each state.
fn diagonal(strengths: &[Expr], states: usize) -> Vec<Expr> {
    let mut matrix = vec![Expr::from(0.0); states * states];
    let diagonal = matrix.iter_mut().step_by(states + 1);
    diagonal.zip(strengths.iter().cycle()).for_each(|(entry, &strength)| *entry = strength);
    matrix
}

/// Python's functions take `(x, u)`, then `t` if they are time-dependent, then any `p`.
fn running(function: &Function, at: Instant) -> Vec<Expr> {
    match function.arguments().len() - usize::from(!at.p.is_empty()) {
        2 => call(function, at.x, &[at.u], at.p),
        _ => call(function, at.x, &[at.u, &[at.t]], at.p),
    }
}

fn call(function: &Function, x: &[Expr], between: &[&[Expr]], p: &[Expr]) -> Vec<Expr> {
    let p: &[&[Expr]] = if p.is_empty() { &[] } else { &[p] };
    function.call(&[&[x], between, p].concat())
}

#[pymethods]
impl PyProblem {
    #[new]
    fn new(
        dynamics: &PyFunction,
        cost: &PyFunction,
        region: &PyRegion,
        parameters: Option<&PyRegion>,
        settings: &Bound<PyDict>,
    ) -> PyResult<Self> {
        let (py, settings) = (settings.py(), Keywords(settings));
        let controls = settings.read("controls", bridge::count)?.unwrap_or_default();
        let mut builder = Problem::builder(region.0.clone(), controls);
        if let Some(range) = parameters {
            builder = builder.parameters(range.0.clone());
        }
        let builder =
            settings.functions(settings.numbers(settings.time(settings.names(builder)?)?)?)?;
        let job = || builder.trace_at(|at| running(&dynamics.0, at), |at| running(&cost.0, at)[0]);
        bridge::run(py, job).map(Self)
    }

    /// The "dynamics", the "cost" or the "constraints" at rows.
    fn evaluate<'py>(
        &self,
        part: Any,
        x: Any<'_, 'py>,
        u: Any,
        parameters: Any,
        time: Any,
    ) -> PyResult<Array2<'py>> {
        let (cost, limits) = (self.0.states(), self.0.states() + 1);
        let parts = [
            ("dynamics", 0..cost),
            ("cost", cost..limits),
            ("constraints", limits..limits + self.0.constraints()),
        ];
        let columns = bridge::choice("part", part, &parts)?;
        let (rows, u) = (GivenRows::new(x, parameters, time)?, Matrix::new("u", u)?);
        let u = u.view();
        let found =
            rows.run(|at| self.0.evaluate_at(columns, at.states, u, at.times, at.parameters))?;
        Ok(array(x.py(), found.as_ref()))
    }

    #[getter]
    fn discount_rate(&self) -> f64 {
        self.0.discount_rate()
    }

    #[getter]
    fn state_bounds(&self) -> (&[f64], &[f64]) {
        self.0.state_bounds()
    }

    #[getter]
    fn control_bounds(&self) -> (&[f64], &[f64]) {
        self.0.control_bounds()
    }

    #[getter]
    fn holds_controls(&self) -> bool {
        self.0.clock().period().is_some()
    }

    #[getter]
    fn features(&self) -> Vec<String> {
        self.0.features().iter().map(ToString::to_string).collect()
    }

    fn best_control<'py>(&self, x: Any<'_, 'py>, costate: Any<'_, 'py>) -> PyResult<Array2<'py>> {
        let (py, x, costate) = (x.py(), Matrix::new("x", x)?, Matrix::new("costate", costate)?);
        let (x, costate) = (x.view(), costate.view());
        Ok(array(py, bridge::run(py, || self.0.best_control(x, costate))?.as_ref()))
    }

    fn linearization<'py>(&self, py: Python<'py>) -> PyResult<Dict<'py>> {
        let at = bridge::run(py, || self.0.linearization())?;
        fields!(py,
            state: PyArray1::from_slice(py, &at.state),
            control: PyArray1::from_slice(py, &at.control),
            costate: PyArray1::from_slice(py, &at.costate),
            cost_rate: at.cost_rate,
            A: array(py, at.a.as_ref()),
            B: array(py, at.b.as_ref()),
            Q: array(py, at.q.as_ref()),
            R: array(py, at.r.as_ref()),
            S: array(py, at.s.as_ref()),
            X: array(py, at.curvature.as_ref()),
            K: array(py, at.gain.as_ref()),
        )
    }
}
