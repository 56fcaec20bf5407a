//! Processes in continuous time. Python holds each as its ticks and their rate.

use mdp::{ContinuousChain, ContinuousModel, Model, Solver};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::{Arrays, GivenMatrix};
use super::chain::PyChain;
use super::convert::{GivenPayoffs, average_solution, labels, solution};
use super::model::PyModel;
use crate::bridge::{self, Any, Array1, Dict, OrRaise, Settings, Vector, add_functions, number};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, uniformized, solve_in_time, average_in_time);
    add_functions!(module, evaluate_in_time, advance_in_time);
    Ok(())
}

/// The model at the ticks of a Poisson clock, and the rate of that clock.
#[pyfunction]
fn uniformized(
    py: Python,
    rates: GivenMatrix,
    states: PyReadonlyArray1<i64>,
    actions: PyReadonlyArray1<i64>,
    payoffs: GivenPayoffs,
    terminal: Option<PyReadonlyArray1<i64>>,
) -> PyResult<(PyModel, f64)> {
    let (states, actions, payoffs) = (labels(states), labels(actions), payoffs.view()?);
    let terminal = terminal.map(labels).unwrap_or_default();
    let ContinuousModel { ticks, rate } = Arrays::new(rates)?.with(py, |rates| {
        bridge::run(py, || {
            ContinuousModel::from_pairs(rates, &states, &actions, payoffs, &terminal)
        })
    })?;
    Ok((PyModel::owning(ticks).or_raise(py)?, rate))
}

#[pyfunction]
fn solve_in_time<'py>(
    ticks: &PyModel,
    rate: f64,
    discount_rate: Any,
    settings: &Dict<'py>,
) -> PyResult<Dict<'py>> {
    let (py, solver) = (settings.py(), Solver::read(settings)?);
    let discount_rate = number("discount_rate", discount_rate)?;
    let job = |ticks: &Model| {
        ContinuousModel { ticks: ticks.clone(), rate }.solve(&solver, discount_rate)
    };
    solution(py, ticks.run(py, job)?)
}

#[pyfunction]
fn average_in_time<'py>(ticks: &PyModel, rate: f64, settings: &Dict<'py>) -> PyResult<Dict<'py>> {
    let (py, solver) = (settings.py(), Solver::read(settings)?);
    let job = |ticks: &Model| ContinuousModel { ticks: ticks.clone(), rate }.solve_average(&solver);
    average_solution(py, ticks.run(py, job)?)
}

#[pyfunction]
fn evaluate_in_time<'py>(
    ticks: &PyChain,
    rate: f64,
    discount_rate: Any,
    settings: &Dict<'py>,
) -> PyResult<Dict<'py>> {
    let (py, solver) = (settings.py(), Solver::read(settings)?);
    let discount_rate = number("discount_rate", discount_rate)?;
    let job = || ContinuousChain { ticks: ticks.0.clone(), rate }.evaluate(&solver, discount_rate);
    solution(py, bridge::run(py, job)?)
}

#[pyfunction]
fn advance_in_time<'py>(
    ticks: &PyChain,
    rate: f64,
    start: Any<'_, 'py>,
    time: Any,
) -> PyResult<Array1<'py>> {
    let (py, start, time) = (start.py(), Vector::new("start", start)?, number("time", time)?);
    let (chain, start) = (ContinuousChain { ticks: ticks.0.clone(), rate }, start.view());
    Ok(bridge::run(py, || chain.advance(start, time))?.into_pyarray(py))
}
