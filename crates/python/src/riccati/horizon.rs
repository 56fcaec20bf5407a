//! Finite horizons, as stacks of matrices with time on the first axis.

use core_linalg::{check, dense};
use faer::{Mat, MatMut};
use hjb_deterministic::riccati::{self, Regulator, Schedule};
use numpy::{PyArray3, PyArrayMethods};
use pyo3::prelude::*;

use super::problem::{Problem, PyProblem, final_cost};
use crate::bridge::{Any, Dict, OrRaise, Vector, count, fields, run};

/// The entries of the stacks of `X` and `K`.
struct Layers<'a> {
    x: &'a mut [f64],
    gains: &'a mut [f64],
}

impl Layers<'_> {
    /// `X` is symmetric, so its columns are copied as rows.
    fn set_cost(&mut self, point: usize, x: &Mat<f64>) {
        let rows = self.x.chunks_mut(x.nrows()).skip(point * x.nrows());
        rows.zip(0..x.ncols()).for_each(|(row, j)| row.copy_from_slice(x.col_as_slice(j)));
    }

    fn set_gain(&mut self, point: usize, gain: &Mat<f64>) {
        let (m, n) = gain.shape();
        MatMut::from_row_major_slice_mut(&mut self.gains[point * m * n..][..m * n], m, n)
            .copy_from(gain);
    }
}

/// The fields of a schedule, whose stacks have this many layers each and are written by `fill`.
fn stacks<'py>(
    py: Python<'py>,
    of: &Regulator,
    [costs, gains]: [usize; 2],
    error: Option<f64>,
    fill: impl FnOnce(Layers) -> PyResult<()>,
) -> PyResult<Dict<'py>> {
    let (n, m) = (of.states(), of.inputs());
    check::memory("the schedule", 8.0 * costs as f64 * (n * (n + m)) as f64).or_raise(py)?;
    let stacks = [(costs, n, n), (gains, m, n)].map(|shape| PyArray3::zeros(py, shape, false));
    let [mut x, mut gains] = stacks.each_ref().map(PyArrayMethods::readwrite);
    fill(Layers { x: x.as_slice_mut()?, gains: gains.as_slice_mut()? })?;
    fields!(py, X: &stacks[0], K: &stacks[1], error: error)
}

fn copied<'py>(py: Python<'py>, of: &Regulator, schedule: Schedule) -> PyResult<Dict<'py>> {
    stacks(py, of, [schedule.x.len(), schedule.gains.len()], schedule.error, |mut layers| {
        schedule.x.into_iter().enumerate().for_each(|(point, x)| layers.set_cost(point, &x));
        schedule.gains.iter().enumerate().for_each(|(point, gain)| layers.set_gain(point, gain));
        Ok(())
    })
}

#[pyfunction]
pub fn over_steps<'py>(
    py: Python<'py>,
    problem: &PyProblem,
    steps: Any,
    terminal: Any,
) -> PyResult<Dict<'py>> {
    let (problem, steps) = (Problem::new(py, problem)?, count("steps", steps)?);
    let regulator = problem.regulator().or_raise(py)?;
    let mut terminal = final_cost(terminal, regulator.states())?;
    stacks(py, &regulator, [steps.saturating_add(1), steps], None, |mut layers| {
        run(py, || {
            regulator.each_step(steps, terminal.as_ref(), |step, x, gain| {
                layers.set_cost(step, x);
                layers.set_gain(step, gain);
            })
        })?;
        dense::symmetrize(terminal.as_mut());
        layers.set_cost(steps, &terminal);
        Ok(())
    })
}

/// `varying` says which of `A`, `B`, `Q`, `R`, `S` and `E` hold a layer for each step.
#[pyfunction]
pub fn time_varying<'py>(
    py: Python<'py>,
    problem: &PyProblem,
    steps: usize,
    varying: [bool; 6],
    terminal: Any,
) -> PyResult<Dict<'py>> {
    check::not_empty("the stack of matrices", steps).or_raise(py)?;
    let (problem, layers) =
        (Problem::new(py, problem)?, varying.map(|varies| if varies { steps } else { 1 }));
    let stage = |step| {
        problem
            .stage(step, layers)
            .map_err(|error| error.fault.of(format!("{} at step {step}", error.name)))
    };
    let stages = (0..steps).map(stage).collect::<Result<Vec<_>, _>>().or_raise(py)?;
    let terminal = final_cost(terminal, stages[0].states())?;
    copied(py, &stages[0], run(py, || riccati::time_varying(&stages, terminal.as_ref()))?)
}

#[pyfunction]
pub fn over_times<'py>(
    py: Python<'py>,
    problem: &PyProblem,
    times: Any,
    terminal: Any,
) -> PyResult<Dict<'py>> {
    let (problem, times) = (Problem::new(py, problem)?, Vector::new("times", times)?);
    let (regulator, times) = (problem.regulator().or_raise(py)?, times.view());
    let terminal = final_cost(terminal, regulator.states())?;
    let schedule = run(py, || regulator.over_times(times, terminal.as_ref()))?;
    copied(py, &regulator, schedule)
}
