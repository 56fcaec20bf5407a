//! Reports.

use hjb_deterministic::{Basis, Report, Tally};
use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;

use crate::bridge::{Dict, fields};

fn tally(py: Python, tally: Tally) -> PyResult<Dict> {
    fields!(py,
        stabilized: tally.stabilized,
        drifting: tally.drifting,
        lost: tally.lost,
        mean_cost: tally.mean_cost,
        standard_error: tally.standard_error,
    )
}

fn gap<'py>(py: Python<'py>, Report { gap, bound, .. }: &Report) -> PyResult<Dict<'py>> {
    let plans = match gap.basis {
        Basis::Plans(count) | Basis::Hindsight(count) => count,
        _ => 0,
    };
    fields!(py,
        median: gap.median,
        p90: gap.p90,
        p99: gap.p99,
        basis: gap.basis.name(),
        plans: plans,
        bound: bound.map(|bound| bound.gap),
        standard_error: bound.map(|bound| bound.standard_error),
    )
}

/// `width` is the length of a state with its parameters.
pub fn report<'py>(py: Python<'py>, report: &Report, width: usize) -> PyResult<Dict<'py>> {
    let breaches = (report.breaches.iter())
        .map(|each| fields!(py, limit: &each.limit, worst: each.worst, scale: each.scale));
    let rows =
        |states: &[f64]| PyArray1::from_slice(py, states).reshape([states.len() / width, width]);
    fields!(py,
        method: report.method.name(),
        size: report.size,
        states: report.states,
        law: tally(py, report.law)?,
        lqr: report.lqr.map(|lqr| tally(py, lqr)).transpose()?,
        cost_ratio: report.cost_ratio,
        gap: gap(py, report)?,
        value_error: report.value_error,
        equilibrium_attracts: report.equilibrium_attracts,
        lost_states: rows(&report.lost_states.concat())?,
        drifting_states: rows(&report.drifting_states.concat())?,
        breaching_states: rows(&report.breaching_states.concat())?,
        infeasible_states: rows(&report.infeasible_states.concat())?,
        breaches: breaches.collect::<PyResult<Vec<_>>>()?,
        warnings: report.warnings(),
        smoothed: report.smoothed,
        _text: report.to_string(),
    )
}
