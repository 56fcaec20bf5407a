//! Reports and closed-loop simulations.

use hjb_deterministic::{Basis, Law, Problem, Report, Rows, Simulation, Tally, Test};
use numpy::{IntoPyArray, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::bridge::{self, Matrix, OrRaise};

/// A dictionary of these keys and values.
macro_rules! fields {
    ($py:expr, $($key:ident: $value:expr),* $(,)?) => {{
        let fields = PyDict::new($py);
        $(fields.set_item(stringify!($key), $value)?;)*
        PyResult::Ok(fields)
    }};
}

/// The fields of `covalue.hjb.Report`, by name, and the `width` of a state with its parameters.
pub fn report<'py>(py: Python<'py>, report: &Report, width: usize) -> PyResult<Bound<'py, PyDict>> {
    let tally = |Tally { stabilized, drifting, lost, mean_cost, standard_error, .. }| fields!(py, stabilized: stabilized, drifting: drifting, lost: lost, mean_cost: mean_cost, standard_error: standard_error);
    let (gap, breaches) = (report.gap, report.breaches.iter());
    let breaches =
        breaches.map(|each| fields!(py, limit: &each.limit, worst: each.worst, scale: each.scale));
    let plans = match gap.basis {
        Basis::Plans(count) | Basis::Hindsight(count) => count,
        _ => 0,
    };
    fields!(py,
        method: report.method.name(),
        size: report.size,
        states: report.states,
        law: tally(report.law)?,
        lqr: report.lqr.map(tally).transpose()?,
        cost_ratio: report.cost_ratio,
        gap: fields!(py, median: gap.median, p90: gap.p90, p99: gap.p99, basis: gap.basis.name(), plans: plans, bound: report.bound.map(|bound| bound.gap), standard_error: report.bound.map(|bound| bound.standard_error))?,
        value_error: report.value_error,
        equilibrium_attracts: report.equilibrium_attracts,
        lost_states: &report.lost_states,
        drifting_states: &report.drifting_states,
        breaching_states: &report.breaching_states,
        infeasible_states: &report.infeasible_states,
        breaches: breaches.collect::<PyResult<Vec<_>>>()?,
        warnings: report.warnings(),
        smoothed: report.smoothed,
        width: width,
        _text: report.to_string(),
    )
}

pub fn test<'py>(
    law: &Law,
    problem: &Problem,
    [states, parameters, sample_time, seed]: [&Bound<'py, PyAny>; 4],
) -> PyResult<Bound<'py, PyDict>> {
    let py = states.py();
    let (states, parameters) =
        (Matrix::optional("states", states)?, Matrix::optional("parameters", parameters)?);
    let test = Test {
        states: states.as_ref().map(Matrix::view),
        parameters: parameters.as_ref().map(Matrix::view),
        sample_time: bridge::optional("sample_time", sample_time, bridge::number)?,
        seed: bridge::seed("seed", seed)?,
    };
    let width = law.states() + law.parameters().max(problem.parameters());
    report(py, &bridge::run(py, || test.run(problem, law))?, width)
}

/// The fields of `covalue.hjb.Trajectory`, by name, for rows of starts.
pub fn simulate<'py>(
    law: &Law,
    problem: &Problem,
    [starts, parameters, horizon, steps, seed]: [&Bound<'py, PyAny>; 5],
) -> PyResult<Bound<'py, PyDict>> {
    let py = starts.py();
    let usual = Simulation::of(problem, bridge::optional("horizon", horizon, bridge::number)?)
        .or_raise(py)?;
    let steps = bridge::optional("steps", steps, bridge::count)?.unwrap_or(usual.steps);
    let simulation = Simulation { steps, seed: bridge::seed("seed", seed)?, ..usual };
    let (starts, parameters) =
        (Matrix::new("x0", starts)?, Matrix::optional("parameters", parameters)?);
    let starts = Rows { parameters: parameters.as_ref().map(Matrix::view), ..starts.view().into() };
    let paths = bridge::run(py, || simulation.record(problem, law, starts))?;
    let [states, controls] =
        [law.states(), law.controls()].map(|width| [paths.costs.len(), paths.times.len(), width]);
    fields!(py,
        times: paths.times.into_pyarray(py),
        states: paths.states.into_pyarray(py).reshape(states)?,
        controls: paths.controls.into_pyarray(py).reshape(controls)?,
        cost: paths.costs.into_pyarray(py),
        breach: paths.breaches.into_pyarray(py),
    )
}
