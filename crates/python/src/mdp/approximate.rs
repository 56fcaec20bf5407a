//! Simulators written in Python, and what is fitted to them.

use core_linalg::check;
use faer::MatRef;
use mdp::kernel::{Basis, Expansion, Family, Kernel, Ridge, Traced};
use mdp::{Actions, Approximator, Error, Fitted, FittedIteration, FittedPolicy, MonteCarlo, Norm};
use mdp::{FittedMethod, Objective, ResidualFit, Simulator, Steps, Stream, ValueFunction};
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray1, ToPyArray};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::{call_back, objective};
use crate::bridge::{self, Matrix, OrRaise, Vector, array, count, number, seed};
use crate::trace::PyFunction;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyApproximator>()?;
    module.add_class::<PyValues>()?;
    module.add_class::<PyPolicy>()?;
    module.add_function(wrap_pyfunction!(monte_carlo, module)?)?;
    module.add_function(wrap_pyfunction!(fit_residual, module)?)?;
    module.add_function(wrap_pyfunction!(fitted_iteration, module)?)
}

/// `step(states, actions, state of the generator)` on flat arrays, whose results
/// `covalue.mdp._simulator` has shaped.
struct PySimulator {
    step: Py<PyAny>,
    state_size: usize,
    action_size: usize,
    objective: Objective,
}

impl PySimulator {
    fn chain(step: Py<PyAny>, states: MatRef<f64>) -> Self {
        Self { step, state_size: states.ncols(), action_size: 0, objective: Objective::Maximize }
    }
}

impl Simulator for PySimulator {
    fn state_size(&self) -> usize {
        self.state_size
    }

    fn action_size(&self) -> usize {
        self.action_size
    }

    fn objective(&self) -> Objective {
        self.objective
    }

    fn step(
        &self,
        states: &[f64],
        actions: &[f64],
        stream: &mut Stream,
        steps: Steps,
    ) -> Result<(), Error> {
        call_back(|py| {
            // The stream moves on only if the step drew from it, which tells a random chain from a sure one.
            let mut drawn = stream.clone();
            let noise: [u64; 4] = std::array::from_fn(|_| drawn.bits());
            let result = self
                .step
                .call1(py, (states.to_pyarray(py), actions.to_pyarray(py), noise.to_pyarray(py)))?;
            type Flat<'py, T> = PyReadonlyArray1<'py, T>;
            let (next, payoffs, terminated, has_drawn): (
                Flat<f64>,
                Flat<f64>,
                Option<Flat<bool>>,
                bool,
            ) = result.extract(py)?;
            if has_drawn {
                *stream = drawn;
            }
            steps.next.copy_from_slice(next.as_slice()?);
            steps.payoffs.copy_from_slice(payoffs.as_slice()?);
            if let Some(terminated) = terminated {
                steps.terminated.copy_from_slice(terminated.as_slice()?);
            }
            Ok(())
        })
    }

    fn cost(&self) -> f64 {
        0.0
    }
}

#[pyclass(frozen, name = "Approximator")]
pub struct PyApproximator(pub Approximator);

#[pymethods]
impl PyApproximator {
    #[staticmethod]
    fn polynomial(degree: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Self(Approximator::Polynomial {
            degree: count("degree", degree)?.try_into().unwrap_or(u32::MAX),
        }))
    }

    #[staticmethod]
    fn kernel(centers: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Self(Approximator::Kernel { centers: count("centers", centers)? }))
    }

    #[staticmethod]
    fn gaussian(
        length_scale: &Bound<PyAny>,
        ridge: &Bound<PyAny>,
        intercept: &Bound<PyAny>,
    ) -> PyResult<Self> {
        let kernel =
            Kernel::new(Family::Gaussian, Vector::new("length_scale", length_scale)?.view());
        let ridge = Ridge::new(kernel.or_raise(ridge.py())?, number("ridge", ridge)?);
        Ok(Self(Approximator::Custom(Ridge {
            intercept: bridge::flag("intercept", intercept)?,
            ..ridge
        })))
    }

    #[staticmethod]
    fn features(function: &PyFunction, ridge: &Bound<PyAny>) -> PyResult<Self> {
        let features = Traced::new(function.0.clone()).or_raise(ridge.py())?;
        Ok(Self(Approximator::Custom(Ridge::new(Basis::Traced(features), number("ridge", ridge)?))))
    }

    fn fit(&self, states: &Bound<PyAny>, values: &Bound<PyAny>) -> PyResult<PyValues> {
        let (py, states, values) =
            (states.py(), Matrix::new("states", states)?, Vector::new("values", values)?);
        let (states, values) = (states.view(), values.view());
        bridge::run(py, || self.0.fit(states, values)).map(PyValues)
    }
}

#[pyclass(frozen, name = "Values")]
pub struct PyValues(pub Expansion);

#[pymethods]
impl PyValues {
    #[new]
    fn new(py: Python, saved: &[u8]) -> PyResult<Self> {
        ValueFunction::from_bytes(saved).map(|loaded| Self(loaded.0)).or_raise(py)
    }

    fn save(&self, py: Python) -> PyResult<Vec<u8>> {
        ValueFunction(self.0.clone()).to_bytes().or_raise(py)
    }

    fn at<'py>(&self, states: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (py, states) = (states.py(), Matrix::new("states", states)?);
        let states = states.view();
        Ok(array(py, bridge::run(py, || self.0.predict(states).map_err(Error::from))?.as_ref()))
    }
}

#[pyclass(frozen, name = "Policy")]
struct PyPolicy(FittedPolicy);

#[pymethods]
impl PyPolicy {
    #[new]
    fn new(py: Python, saved: &[u8]) -> PyResult<Self> {
        FittedPolicy::from_bytes(saved).map(Self).or_raise(py)
    }

    fn save(&self, py: Python) -> PyResult<Vec<u8>> {
        self.0.to_bytes().or_raise(py)
    }

    fn at<'py>(&self, states: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (py, states) = (states.py(), Matrix::new("states", states)?);
        let states = states.view();
        Ok(array(py, bridge::run(py, || self.0.actions(states))?.as_ref()))
    }
}

pub fn fitted(py: Python, found: Fitted) -> PyResult<Py<PyAny>> {
    let errors = array(py, found.action_errors.as_ref());
    (PyValues(found.value), PyPolicy(found.policy), found.earned, found.iterations, errors)
        .into_py_any(py)
}

pub fn residual_fit(norm: &str, ridge: &Bound<PyAny>) -> PyResult<ResidualFit> {
    let norms = [("least_squares", Norm::LeastSquares), ("minimax", Norm::Minimax)];
    let norm = check::choice("norm", norm, &norms).or_raise(ridge.py())?;
    Ok(ResidualFit { norm, ridge: number("ridge", ridge)?, ..ResidualFit::default() })
}

/// The keyword arguments of the Python function, by name.
type Settings<'a, 'py> = &'a Bound<'py, PyAny>;

fn setting<T>(
    settings: Settings,
    name: &str,
    read: fn(&str, &Bound<PyAny>) -> PyResult<T>,
) -> PyResult<T> {
    read(name, &settings.get_item(name)?)
}

#[pyfunction]
fn monte_carlo(step: Py<PyAny>, states: &Bound<PyAny>, settings: Settings) -> PyResult<Py<PyAny>> {
    let solver = MonteCarlo {
        paths: setting(settings, "paths", count)?,
        confidence: setting(settings, "confidence", number)?,
        cutoff: setting(settings, "cutoff", number)?,
        spread: setting(settings, "spread", |name, value| bridge::optional(name, value, number))?,
        max_steps: setting(settings, "max_steps", count)?,
        seed: setting(settings, "seed", seed)?,
    };
    let (py, states, discount) =
        (states.py(), Matrix::new("states", states)?, setting(settings, "discount", number)?);
    let (states, chain) = (states.view(), PySimulator::chain(step, states.view()));
    let found = bridge::run(py, || solver.evaluate(&chain, discount, states))?;
    [found.values, found.standard_errors, found.margins]
        .map(|values| values.into_pyarray(py))
        .into_py_any(py)
}

#[pyfunction]
fn fit_residual(
    step: Py<PyAny>,
    states: &Bound<PyAny>,
    approximator: &PyApproximator,
    norm: &str,
    settings: Settings,
) -> PyResult<(PyValues, f64)> {
    let solver = ResidualFit {
        draws: setting(settings, "draws", count)?,
        seed: setting(settings, "seed", seed)?,
        ..residual_fit(norm, &settings.get_item("ridge")?)?
    };
    let (py, states, discount) =
        (states.py(), Matrix::new("states", states)?, setting(settings, "discount", number)?);
    let (states, chain) = (states.view(), PySimulator::chain(step, states.view()));
    let (values, residual) =
        bridge::run(py, || solver.fit(&chain, discount, states, &approximator.0))?;
    Ok((PyValues(values), residual))
}

/// `choices` has an action in each row or, if `continuous`, the lower and the upper limits.
#[pyfunction]
fn fitted_iteration(
    step: Py<PyAny>,
    states: &Bound<PyAny>,
    choices: (Bound<PyAny>, bool),
    approximator: &PyApproximator,
    names: (String, String),
    settings: Settings,
) -> PyResult<Py<PyAny>> {
    let ((choices, continuous), (goal, method)) = (choices, names);
    let (py, states, choices) =
        (states.py(), Matrix::new("states", states)?, Matrix::new("actions", &choices)?);
    let methods = [
        ("policy_iteration", FittedMethod::PolicyIteration),
        ("value_iteration", FittedMethod::ValueIteration),
        ("gradient", FittedMethod::Gradient),
    ];
    let limit = |name: &str, value: &Bound<PyAny>| bridge::optional(name, value, count);
    let solver = FittedIteration {
        approximator: approximator.0.clone(),
        method: check::choice("method", &method, &methods).or_raise(py)?,
        draws: setting(settings, "draws", count)?,
        tolerance: setting(settings, "tol", number)?,
        max_iterations: setting(settings, "max_iterations", limit)?,
        seed: setting(settings, "seed", seed)?,
    };
    let (states, choices, discount) =
        (states.view(), choices.view(), setting(settings, "discount", number)?);
    let limits = |side: usize| choices.row(side).iter().copied().collect();
    let actions = if continuous {
        Actions::Continuous { low: limits(0), high: limits(1) }
    } else {
        Actions::Finite(choices.to_owned())
    };
    let maximize = check::choice("objective", &goal, &[("maximize", true), ("minimize", false)])
        .or_raise(py)?;
    let (action_size, objective) = (actions.size(), objective(maximize));
    let simulator = PySimulator { step, state_size: states.ncols(), action_size, objective };
    fitted(py, bridge::run(py, || solver.solve(&simulator, &actions, discount, states))?)
}
