//! Simulators written in Python, and what is fitted to them.

use faer::MatRef;
use mdp::kernel::{Basis, Expansion, Family, Kernel, Ridge, Traced};
use mdp::{Actions, Approximator, Error, Fitted, FittedIteration, FittedPolicy, MonteCarlo, Norm};
use mdp::{FittedMethod, Objective, ResidualFit, Simulator, Steps, Stream, ValueFunction};
use numpy::{IntoPyArray, PyReadonlyArray1, ToPyArray};
use pyo3::prelude::*;

use super::convert::call_back;
use crate::bridge::{self, Any, Array2, Dict, Matrix, OrRaise, Setting, Settings, Vector};
use crate::bridge::{add_functions, array, count, fields, named, number, settings};
use crate::trace::PyFunction;

named!(Norm { "least_squares" => LeastSquares, "minimax" => Minimax });
named!(FittedMethod {
    "policy_iteration" => PolicyIteration,
    "value_iteration" => ValueIteration,
    "gradient" => Gradient,
});
settings!(MonteCarlo { paths, confidence, cutoff, spread, max_steps, seed });
settings!(ResidualFit { norm, ridge, draws, seed });
settings!(FittedIteration { method, draws, tol = tolerance, max_iterations, seed });

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, monte_carlo, fit_residual, fitted_iteration);
    module.add("MONTE_CARLO", MonteCarlo::defaults(module.py())?)?;
    module.add("RESIDUAL_FIT", ResidualFit::defaults(module.py())?)?;
    module.add("FITTED_ITERATION", FittedIteration::defaults(module.py())?)?;
    if let Approximator::Kernel { centers } = Approximator::default() {
        module.add("CENTERS", centers)?;
    }
    module.add_class::<PyApproximator>()?;
    module.add_class::<PyValues>()?;
    module.add_class::<PyPolicy>()
}

/// What the Python step returns, as flat arrays.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Stepped<'py> {
    next: PyReadonlyArray1<'py, f64>,
    payoffs: PyReadonlyArray1<'py, f64>,
    terminated: Option<PyReadonlyArray1<'py, bool>>,
    has_drawn: bool,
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
            // The stream advances only if the step drew from it, so that solvers can tell whether
            // the chain is random.
            let mut drawn = stream.clone();
            let noise: [u64; 4] = std::array::from_fn(|_| drawn.bits());
            let result = self
                .step
                .call1(py, (states.to_pyarray(py), actions.to_pyarray(py), noise.to_pyarray(py)))?;
            let Stepped { next, payoffs, terminated, has_drawn } = result.extract(py)?;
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
    fn polynomial(degree: Any) -> PyResult<Self> {
        Ok(Self(Approximator::Polynomial {
            degree: count("degree", degree)?.try_into().unwrap_or(u32::MAX),
        }))
    }

    #[staticmethod]
    fn kernel(centers: Any) -> PyResult<Self> {
        Ok(Self(Approximator::Kernel { centers: count("centers", centers)? }))
    }

    #[staticmethod]
    fn gaussian(length_scale: Any, ridge: Any, intercept: Any) -> PyResult<Self> {
        let kernel =
            Kernel::new(Family::Gaussian, Vector::new("length_scale", length_scale)?.view());
        let ridge = Ridge::new(kernel.or_raise(ridge.py())?, number("ridge", ridge)?);
        Ok(Self(Approximator::Custom(Ridge {
            intercept: bridge::flag("intercept", intercept)?,
            ..ridge
        })))
    }

    #[staticmethod]
    fn features(function: &PyFunction, ridge: Any) -> PyResult<Self> {
        let features = Traced::new(function.0.clone()).or_raise(ridge.py())?;
        Ok(Self(Approximator::Custom(Ridge::new(Basis::Traced(features), number("ridge", ridge)?))))
    }

    fn fit(&self, states: Any, values: Any) -> PyResult<PyValues> {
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

    fn at<'py>(&self, states: Any<'_, 'py>) -> PyResult<Array2<'py>> {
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

    fn at<'py>(&self, states: Any<'_, 'py>) -> PyResult<Array2<'py>> {
        let (py, states) = (states.py(), Matrix::new("states", states)?);
        let states = states.view();
        Ok(array(py, bridge::run(py, || self.0.actions(states))?.as_ref()))
    }
}

pub fn fitted(py: Python, found: Fitted) -> PyResult<Dict> {
    fields!(py,
        value: PyValues(found.value),
        policy: PyPolicy(found.policy),
        earned: found.earned,
        iterations: found.iterations,
        action_errors: array(py, found.action_errors.as_ref()),
    )
}

#[pyfunction]
fn monte_carlo<'py>(
    step: Py<PyAny>,
    states: Any,
    discount: Any,
    settings: &Dict<'py>,
) -> PyResult<Dict<'py>> {
    let (py, solver) = (settings.py(), MonteCarlo::read(settings)?);
    let (states, discount) = (Matrix::new("states", states)?, number("discount", discount)?);
    let (states, chain) = (states.view(), PySimulator::chain(step, states.view()));
    let found = bridge::run(py, || solver.evaluate(&chain, discount, states))?;
    fields!(py,
        values: found.values.into_pyarray(py),
        standard_errors: found.standard_errors.into_pyarray(py),
        margins: found.margins.into_pyarray(py),
    )
}

/// The fitted values, and their largest residual.
#[pyfunction]
fn fit_residual(
    step: Py<PyAny>,
    states: Any,
    discount: Any,
    approximator: &PyApproximator,
    settings: &Dict,
) -> PyResult<(PyValues, f64)> {
    let (py, solver) = (settings.py(), ResidualFit::read(settings)?);
    let (states, discount) = (Matrix::new("states", states)?, number("discount", discount)?);
    let (states, chain) = (states.view(), PySimulator::chain(step, states.view()));
    let (values, residual) =
        bridge::run(py, || solver.fit(&chain, discount, states, &approximator.0))?;
    Ok((PyValues(values), residual))
}

/// Either an action in each row or, if `continuous`, a row of lower and a row of upper limits.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct GivenActions<'py> {
    rows: Bound<'py, PyAny>,
    continuous: bool,
}

#[pyfunction]
fn fitted_iteration<'py>(
    step: Py<PyAny>,
    states: Any,
    discount: Any,
    objective: Any,
    actions: GivenActions,
    approximator: &PyApproximator,
    settings: &Dict<'py>,
) -> PyResult<Dict<'py>> {
    let (py, approximator) = (settings.py(), approximator.0.clone());
    let solver = FittedIteration { approximator, ..FittedIteration::read(settings)? };
    let (states, rows) = (Matrix::new("states", states)?, Matrix::new("actions", &actions.rows)?);
    let (states, rows, discount) = (states.view(), rows.view(), number("discount", discount)?);
    let limits = |side: usize| rows.row(side).iter().copied().collect();
    let actions = if actions.continuous {
        Actions::Continuous { low: limits(0), high: limits(1) }
    } else {
        Actions::Finite(rows.to_owned())
    };
    let (action_size, objective) = (actions.size(), Objective::read("objective", objective)?);
    let simulator = PySimulator { step, state_size: states.ncols(), action_size, objective };
    fitted(py, bridge::run(py, || solver.solve(&simulator, &actions, discount, states))?)
}
