//! Goals, gains by state, logit choice and constraints on a finite model.

use mdp::{Constraints, Criterion, Logit, LogitDerivatives, Objective, Solver};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use super::chain::PyChain;
use super::convert::{labels, solution};
use super::model::PyModel;
use crate::bridge::{self, Any, Dict, Matrix, Setting, Settings, Vector};
use crate::bridge::{add_functions, array, fields, number, settings};

settings!(Logit { scale, tol = tolerance, max_iterations });

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, reach, gains, logit, constrained, randomized_chain);
    module.add("LOGIT", Logit::defaults(module.py())?)
}

#[pyfunction]
fn reach<'py>(
    model: &PyModel,
    goal: PyReadonlyArray1<i64>,
    avoid: PyReadonlyArray1<i64>,
    objective: Any,
    settings: &Dict<'py>,
) -> PyResult<Dict<'py>> {
    let (py, goal, avoid) = (settings.py(), labels(goal), labels(avoid));
    let (solver, objective) = (Solver::read(settings)?, Objective::read("objective", objective)?);
    solution(py, model.run(py, |model| solver.reach(model, &goal, &avoid, objective))?)
}

#[pyfunction]
fn gains<'py>(model: &PyModel, settings: &Dict<'py>) -> PyResult<Dict<'py>> {
    let (py, solver) = (settings.py(), Solver::read(settings)?);
    solution(py, model.run(py, |model| solver.solve_gains(model))?)
}

#[pyfunction]
fn logit<'py>(
    model: &PyModel,
    discount: Any,
    features: Any,
    start: Any,
    settings: &Dict<'py>,
) -> PyResult<Dict<'py>> {
    let (py, discount) = (settings.py(), number("discount", discount)?);
    let solver = Logit::read(settings)?;
    let (features, start) =
        (Matrix::optional("features", features)?, Vector::optional("start", start)?);
    let (features, start) = (features.as_ref().map(Matrix::view), start.as_ref().map(Vector::view));
    let (slopes, found) = model.run(py, |model| {
        let found = solver.solve(model, discount, start)?;
        Ok((features.map(|features| found.derivatives(model, features)).transpose()?, found))
    })?;
    let derivatives = |slopes: LogitDerivatives| {
        fields!(py,
            values: array(py, slopes.values.as_ref()),
            probabilities: array(py, slopes.probabilities.as_ref()),
            log_probabilities: array(py, slopes.log_probabilities.as_ref()),
        )
    };
    fields!(py,
        values: found.values.into_pyarray(py),
        probabilities: found.probabilities.into_pyarray(py),
        log_probabilities: found.log_probabilities.into_pyarray(py),
        error_bound: found.error_bound,
        iterations: found.iterations,
        derivatives: slopes.map(derivatives).transpose()?,
    )
}

#[pyfunction]
fn constrained<'py>(
    model: &PyModel,
    discount: Any,
    uses: Any,
    limits: Any,
    start: Any,
    settings: &Dict<'py>,
) -> PyResult<Dict<'py>> {
    let (py, solver) = (settings.py(), Solver::read(settings)?);
    let criterion = bridge::optional("discount", discount, number)?
        .map_or(Criterion::Average, Criterion::Discounted);
    let (uses, limits, start) =
        (Matrix::new("uses", uses)?, Vector::new("limits", limits)?, Vector::new("start", start)?);
    let constraints = Constraints { uses: uses.view(), limits: limits.view(), start: start.view() };
    let found = model.run(py, |model| solver.solve_constrained(model, criterion, constraints))?;
    fields!(py,
        value: found.value,
        probabilities: found.probabilities.into_pyarray(py),
        used: found.used.into_pyarray(py),
        multipliers: found.multipliers.into_pyarray(py),
        error_bound: found.error_bound,
        iterations: found.iterations,
    )
}

#[pyfunction]
fn randomized_chain(model: &PyModel, probabilities: Any) -> PyResult<PyChain> {
    let (py, probabilities) = (probabilities.py(), Vector::new("probabilities", probabilities)?);
    let probabilities = probabilities.view();
    model.run(py, |model| model.randomized_chain(probabilities)).map(PyChain)
}
