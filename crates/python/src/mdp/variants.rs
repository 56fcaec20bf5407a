//! The other questions that a finite model answers.

use mdp::{Constraints, Criterion, Logit, Objective, Solver};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::labels;
use super::chain::PyChain;
use super::model::PyModel;
use super::solution;
use crate::bridge::{self, Matrix, Vector, array, count, number};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(gains, module)?)?;
    module.add_function(wrap_pyfunction!(logit, module)?)?;
    module.add_function(wrap_pyfunction!(constrained, module)?)?;
    module.add_function(wrap_pyfunction!(randomized_chain, module)?)?;
    module.add_function(wrap_pyfunction!(reach, module)?)
}

/// The tolerance and the most sweeps.
pub type Limits<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>);

pub fn solver((tolerance, max_sweeps): &Limits) -> PyResult<Solver> {
    let (tolerance, max_sweeps) = (number("tol", tolerance)?, count("max_sweeps", max_sweeps)?);
    Ok(Solver { tolerance, max_sweeps, ..Solver::default() })
}

#[pyfunction]
fn reach(
    model: &PyModel,
    goal: PyReadonlyArray1<i64>,
    avoid: PyReadonlyArray1<i64>,
    objective: &Bound<PyAny>,
    limits: Limits,
) -> PyResult<Py<PyAny>> {
    let (py, goal, avoid, solver) = (objective.py(), labels(goal), labels(avoid), solver(&limits)?);
    let objectives = [("maximize", Objective::Maximize), ("minimize", Objective::Minimize)];
    let objective = bridge::choice("objective", objective, &objectives)?;
    solution(py, model.run(py, |model| solver.reach(model, &goal, &avoid, objective))?)
}

#[pyfunction]
fn gains(py: Python, model: &PyModel, limits: Limits) -> PyResult<Py<PyAny>> {
    let solver = solver(&limits)?;
    solution(py, model.run(py, |model| solver.solve_gains(model))?)
}

#[pyfunction]
fn logit<'py>(
    model: &PyModel,
    discount: &Bound<'py, PyAny>,
    scale: &Bound<PyAny>,
    features: &Bound<PyAny>,
    start: &Bound<PyAny>,
    limits: Limits,
) -> PyResult<Bound<'py, PyDict>> {
    let (py, discount) = (discount.py(), number("discount", discount)?);
    let solver = Logit {
        scale: number("scale", scale)?,
        tolerance: number("tol", &limits.0)?,
        max_iterations: count("max_iterations", &limits.1)?,
    };
    let (features, start) =
        (Matrix::optional("features", features)?, Vector::optional("start", start)?);
    let (features, start) = (features.as_ref().map(Matrix::view), start.as_ref().map(Vector::view));
    let (slopes, found) = model.run(py, |model| {
        let found = solver.solve(model, discount, start)?;
        Ok((features.map(|features| found.derivatives(model, features)).transpose()?, found))
    })?;
    let fields = PyDict::new(py);
    fields.set_item("values", found.values.into_pyarray(py))?;
    fields.set_item("probabilities", found.probabilities.into_pyarray(py))?;
    fields.set_item("log_probabilities", found.log_probabilities.into_pyarray(py))?;
    fields.set_item("error_bound", found.error_bound)?;
    fields.set_item("iterations", found.iterations)?;
    let parts = |all: mdp::LogitDerivatives| [all.values, all.probabilities, all.log_probabilities];
    fields.set_item(
        "derivatives",
        slopes.map(|all| parts(all).map(|part| array(py, part.as_ref()))),
    )?;
    Ok(fields)
}

#[pyfunction]
fn constrained<'py>(
    model: &PyModel,
    discount: &Bound<'py, PyAny>,
    uses: &Bound<PyAny>,
    most: &Bound<PyAny>,
    start: &Bound<PyAny>,
    limits: Limits,
) -> PyResult<Bound<'py, PyDict>> {
    let (py, solver) = (discount.py(), solver(&limits)?);
    let criterion = bridge::optional("discount", discount, number)?
        .map_or(Criterion::Average, Criterion::Discounted);
    let (uses, most, start) =
        (Matrix::new("uses", uses)?, Vector::new("limits", most)?, Vector::new("start", start)?);
    let constraints = Constraints { uses: uses.view(), limits: most.view(), start: start.view() };
    let found = model.run(py, |model| solver.solve_constrained(model, criterion, constraints))?;
    let fields = PyDict::new(py);
    fields.set_item("value", found.value)?;
    fields.set_item("probabilities", found.probabilities.into_pyarray(py))?;
    fields.set_item("used", found.used.into_pyarray(py))?;
    fields.set_item("multipliers", found.multipliers.into_pyarray(py))?;
    fields.set_item("error_bound", found.error_bound)?;
    fields.set_item("iterations", found.iterations)?;
    Ok(fields)
}

#[pyfunction]
fn randomized_chain(model: &PyModel, probabilities: &Bound<PyAny>) -> PyResult<PyChain> {
    let (py, probabilities) = (probabilities.py(), Vector::new("probabilities", probabilities)?);
    let probabilities = probabilities.view();
    model.run(py, |model| model.randomized_chain(probabilities)).map(PyChain)
}
