//! Objectives, and what is computed from data.

use deep_control::{Error, Fit, Loss, Method, Objective, Problem, Record, Trainer};
use faer::Mat;
use numpy::{IntoPyArray, PyReadwriteArray1};
use pyo3::prelude::*;

use super::model::PyNetwork;
use crate::bridge::{self, Any, Dict, Matrix, Settings, Vector};
use crate::bridge::{array, count, fields, named, number, run, settings};
use crate::trace::PyFunction;

named!(Loss);
named!(Method);
settings!(Objective { loss, weight_decay, smoothness, state_cost });
settings!(Trainer { method, iterations, batch_size, learning_rate, tol = tolerance, seed });

#[pyclass(frozen, name = "Objective")]
pub struct PyObjective(Objective);

#[pymethods]
impl PyObjective {
    #[new]
    fn new(settings: &Dict, running_cost: Option<&PyFunction>) -> PyResult<Self> {
        let running_cost = running_cost.map(|cost| cost.0.clone());
        Ok(Self(Objective { running_cost, ..Objective::read(settings)? }))
    }
}

/// What a network is measured on. With no objective, the loss is least squares.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Data<'py> {
    x: Bound<'py, PyAny>,
    y: Bound<'py, PyAny>,
    weights: Bound<'py, PyAny>,
    objective: Option<PyRef<'py, PyObjective>>,
}

fn on_problem<T: Send>(
    Data { x, y, weights, objective }: &Data,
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
pub fn inspect<'py>(network: &PyNetwork, data: Data<'py>) -> PyResult<Dict<'py>> {
    let (py, found) = (data.x.py(), on_problem(&data, |problem| problem.inspect(&network.0))?);
    let arrays = |matrices: Vec<Mat<f64>>| {
        matrices.into_iter().map(|a| array(py, a.as_ref())).collect::<Vec<_>>()
    };
    fields!(py,
        objective: found.objective,
        states: arrays(found.states),
        costates: arrays(found.costates),
        hamiltonians: found.hamiltonians.into_pyarray(py),
        residuals: found.residuals.into_pyarray(py),
    )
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
    settings: &Dict,
) -> PyResult<Dict<'py>> {
    let trainer = Trainer::read(settings)?;
    let found = on_problem(&data, |problem| match resume {
        true => trainer.resume(&network.0, problem),
        false => trainer.fit(network.0.architecture(), problem),
    });
    fit(data.x.py(), found?)
}

pub fn fit(py: Python, fit: Fit) -> PyResult<Dict> {
    let column = |entry: fn(&Record) -> Option<f64>| {
        let entries: Option<Vec<f64>> = fit.history.iter().map(entry).collect();
        entries.map(|entries| entries.into_pyarray(py))
    };
    let history = fields!(py,
        objective: column(|record| Some(record.objective)),
        gradient_norm: column(|record| record.gradient_norm),
        validation: column(|record| record.validation),
        passes: column(|record| Some(record.passes)),
    )?;
    fields!(py,
        network: PyNetwork(fit.network),
        method: fit.method.name(),
        weight_decay: fit.weight_decay,
        stop: fit.stop.name(),
        history: history,
    )
}
