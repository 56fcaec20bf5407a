//! Objectives, and what is computed from data.

use deep_control::{Error, Fit, Loss, Method, Objective, Problem, Record, Trainer};
use faer::Mat;
use numpy::{IntoPyArray, PyReadwriteArray1};
use pyo3::prelude::*;

use super::model::PyNetwork;
use super::named;
use crate::bridge::{self, Matrix, Vector, array, count, number, optional, run};
use crate::trace::PyFunction;

type Any<'a, 'py> = &'a Bound<'py, PyAny>;

#[pyclass(frozen, name = "Objective")]
pub struct PyObjective(Objective);

#[pymethods]
impl PyObjective {
    #[new]
    fn new(
        loss: Any,
        weight_decay: Any,
        smoothness: Any,
        state_cost: Any,
        running_cost: Option<&PyFunction>,
    ) -> PyResult<Self> {
        Ok(Self(Objective {
            loss: named("loss", loss, &Loss::ALL, Loss::name)?,
            weight_decay: optional("weight_decay", weight_decay, number)?,
            smoothness: number("smoothness", smoothness)?,
            state_cost: number("state_cost", state_cost)?,
            running_cost: running_cost.map(|cost| cost.0.clone()),
        }))
    }
}

/// The samples, their targets, their weights and the objective, which is least squares if there is none.
type Data<'py> =
    (Bound<'py, PyAny>, Bound<'py, PyAny>, Bound<'py, PyAny>, Option<PyRef<'py, PyObjective>>);

fn on_problem<T: Send>(
    (x, y, weights, objective): &Data,
    job: impl FnOnce(&Problem) -> Result<T, Error> + Send,
) -> PyResult<T> {
    let (py, x, y) = (x.py(), Matrix::new("x", x)?, Matrix::new("y", y)?);
    let weights = Vector::optional("weights", weights)?;
    let (x, y, weights) = (x.view(), y.view(), weights.as_ref().map(Vector::view));
    let objective = objective.as_ref().map(|objective| objective.0.clone()).unwrap_or_default();
    run(py, || {
        let problem = Problem::new(x, y)?.with_objective(objective)?;
        job(&match weights {
            Some(weights) => problem.with_weights(weights)?,
            None => problem,
        })
    })
}

#[pyfunction]
pub fn value(network: &PyNetwork, data: Data) -> PyResult<f64> {
    on_problem(&data, |problem| problem.value(&network.0))
}

#[pyfunction]
pub fn gradient_into(
    network: &PyNetwork,
    data: Data,
    mut gradient: PyReadwriteArray1<f64>,
) -> PyResult<f64> {
    let gradient = gradient.as_slice_mut()?;
    on_problem(&data, |problem| problem.gradient_into(&network.0, gradient))
}

#[pyfunction]
pub fn inspect<'py>(network: &PyNetwork, data: Data<'py>) -> PyResult<Bound<'py, PyAny>> {
    let (py, found) = (data.0.py(), on_problem(&data, |problem| problem.inspect(&network.0))?);
    let arrays = |matrices: Vec<Mat<f64>>| {
        matrices.into_iter().map(|a| array(py, a.as_ref())).collect::<Vec<_>>()
    };
    let (states, costates) = (arrays(found.states), arrays(found.costates));
    let (hamiltonians, residuals) =
        (found.hamiltonians.into_pyarray(py), found.residuals.into_pyarray(py));
    let module = py.import("covalue.deep._objective")?;
    module.call_method1("Inspection", (found.objective, states, costates, hamiltonians, residuals))
}

#[pyfunction]
pub fn successive_approximation(network: &PyNetwork, data: Data, rho: Any) -> PyResult<PyNetwork> {
    let rho = number("rho", rho)?;
    on_problem(&data, |problem| problem.successive_approximation(&network.0, rho)).map(PyNetwork)
}

/// Steps of one rate: on all samples, or on single ones if `stochastic`.
#[pyfunction]
pub fn descend(
    network: &PyNetwork,
    data: Data,
    rate: Any,
    steps: Any,
    stochastic: Any,
    seed: Any,
) -> PyResult<PyNetwork> {
    let (rate, steps) = (number("rate", rate)?, count("steps", steps)?);
    let (stochastic, seed) = (bridge::flag("stochastic", stochastic)?, bridge::seed("seed", seed)?);
    let found = on_problem(&data, |problem| match stochastic {
        true => problem.stochastic_descent(&network.0, rate, steps, seed),
        false => problem.gradient_descent(&network.0, rate, steps),
    });
    found.map(PyNetwork)
}

/// Trains on from `network` if `resume`, and otherwise uses only its architecture.
#[pyfunction]
pub fn train<'py>(
    network: &PyNetwork,
    resume: bool,
    data: Data<'py>,
    settings: [Bound<'py, PyAny>; 6],
) -> PyResult<Bound<'py, PyAny>> {
    let [method, iterations, batch_size, learning_rate, tolerance, seed] = &settings;
    let trainer = Trainer {
        method: named("method", method, &Method::ALL, Method::name)?,
        iterations: optional("iterations", iterations, count)?,
        batch_size: optional("batch_size", batch_size, count)?,
        learning_rate: optional("learning_rate", learning_rate, number)?,
        tolerance: number("tol", tolerance)?,
        seed: bridge::seed("seed", seed)?,
    };
    let found = on_problem(&data, |problem| match resume {
        true => trainer.resume(&network.0, problem),
        false => trainer.fit(network.0.architecture(), problem),
    });
    fit(method.py(), found?)
}

/// The Python `Fit`.
pub fn fit(py: Python<'_>, fit: Fit) -> PyResult<Bound<'_, PyAny>> {
    let column = |entry: fn(&Record) -> Option<f64>| {
        let entries: Option<Vec<f64>> = fit.history.iter().map(entry).collect();
        entries.map(|entries| entries.into_pyarray(py))
    };
    let history = (
        column(|record| Some(record.objective)),
        column(|record| record.gradient_norm),
        column(|record| record.validation),
        column(|record| Some(record.passes)),
    );
    let parts =
        (PyNetwork(fit.network), fit.method.name(), fit.weight_decay, fit.stop.name(), history);
    py.import("covalue.deep._training")?.call_method1("assemble", parts)
}
