//! Processes in continuous time. Python holds each as its ticks and their rate.

use mdp::{ContinuousChain, ContinuousModel};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::{Arrays, labels};
use super::chain::PyChain;
use super::model::{PyModel, PyPayoffs, payoffs};
use super::variants::{Limits, solver};
use super::{average_solution, solution};
use crate::bridge::{self, OrRaise, Vector, number};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(uniformized, module)?)?;
    module.add_function(wrap_pyfunction!(solve_in_time, module)?)?;
    module.add_function(wrap_pyfunction!(average_in_time, module)?)?;
    module.add_function(wrap_pyfunction!(evaluate_in_time, module)?)?;
    module.add_function(wrap_pyfunction!(advance_in_time, module)?)
}

#[pyfunction]
fn uniformized(
    rates: &Bound<PyAny>,
    states: PyReadonlyArray1<i64>,
    actions: PyReadonlyArray1<i64>,
    given: PyPayoffs,
    terminal: Option<PyReadonlyArray1<i64>>,
) -> PyResult<(PyModel, f64)> {
    let (py, states, actions, payoffs) =
        (rates.py(), labels(states), labels(actions), payoffs(&given)?);
    let terminal = terminal.map(labels).unwrap_or_default();
    let ContinuousModel { ticks, rate } = Arrays::new(rates)?.with(py, |rates| {
        bridge::run(py, || {
            ContinuousModel::from_pairs(rates, &states, &actions, payoffs, &terminal)
        })
    })?;
    Ok((PyModel::owning(ticks).or_raise(py)?, rate))
}

#[pyfunction]
fn solve_in_time(
    ticks: &PyModel,
    rate: f64,
    discount_rate: &Bound<PyAny>,
    limits: Limits,
) -> PyResult<Py<PyAny>> {
    let (py, discount_rate, solver) =
        (discount_rate.py(), number("discount_rate", discount_rate)?, solver(&limits)?);
    solution(
        py,
        ticks.run(py, |ticks| {
            ContinuousModel { ticks: ticks.clone(), rate }.solve(&solver, discount_rate)
        })?,
    )
}

#[pyfunction]
fn average_in_time(py: Python, ticks: &PyModel, rate: f64, limits: Limits) -> PyResult<Py<PyAny>> {
    let solver = solver(&limits)?;
    average_solution(
        py,
        ticks.run(py, |ticks| {
            ContinuousModel { ticks: ticks.clone(), rate }.solve_average(&solver)
        })?,
    )
}

#[pyfunction]
fn evaluate_in_time(
    ticks: &PyChain,
    rate: f64,
    discount_rate: &Bound<PyAny>,
    limits: Limits,
) -> PyResult<Py<PyAny>> {
    let (py, discount_rate, solver) =
        (discount_rate.py(), number("discount_rate", discount_rate)?, solver(&limits)?);
    solution(
        py,
        bridge::run(py, || {
            ContinuousChain { ticks: ticks.0.clone(), rate }.evaluate(&solver, discount_rate)
        })?,
    )
}

#[pyfunction]
fn advance_in_time<'py>(
    ticks: &PyChain,
    rate: f64,
    start: &Bound<'py, PyAny>,
    time: &Bound<PyAny>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, start, time) = (start.py(), Vector::new("start", start)?, number("time", time)?);
    let (chain, start) = (ContinuousChain { ticks: ticks.0.clone(), rate }, start.view());
    Ok(bridge::run(py, || chain.advance(start, time))?.into_pyarray(py))
}
