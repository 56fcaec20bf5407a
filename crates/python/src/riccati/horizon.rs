//! Finite horizons, as stacks of matrices with time on the first axis.

use core_linalg::{check, dense};
use faer::{Mat, MatMut};
use hjb_deterministic::riccati::{self, Regulator, Schedule};
use numpy::{PyArray3, PyArrayMethods};
use pyo3::prelude::*;

use super::Any;
use super::problem::{Problem, final_cost};
use crate::bridge::{OrRaise, Vector, count, run};

type Stack<'py> = Bound<'py, PyArray3<f64>>;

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

/// The stacks, with this many layers each, that `fill` writes.
fn stacks<'py>(
    py: Python<'py>,
    of: &Regulator,
    [costs, gains]: [usize; 2],
    fill: impl FnOnce(Layers) -> PyResult<()>,
) -> PyResult<[Stack<'py>; 2]> {
    let (n, m) = (of.states(), of.inputs());
    check::memory("the schedule", 8.0 * costs as f64 * (n * (n + m)) as f64).or_raise(py)?;
    let stacks = [(costs, n, n), (gains, m, n)].map(|shape| PyArray3::zeros(py, shape, false));
    let [mut x, mut gains] = stacks.each_ref().map(PyArrayMethods::readwrite);
    fill(Layers { x: x.as_slice_mut()?, gains: gains.as_slice_mut()? })?;
    Ok(stacks)
}

fn copied<'py>(py: Python<'py>, of: &Regulator, schedule: Schedule) -> PyResult<[Stack<'py>; 2]> {
    stacks(py, of, [schedule.x.len(), schedule.gains.len()], |mut layers| {
        schedule.x.into_iter().enumerate().for_each(|(point, x)| layers.set_cost(point, &x));
        schedule.gains.iter().enumerate().for_each(|(point, gain)| layers.set_gain(point, gain));
        Ok(())
    })
}

#[pyfunction]
pub fn over_steps<'py>(
    py: Python<'py>,
    problem: Any,
    steps: Any,
    terminal: Any,
) -> PyResult<[Stack<'py>; 2]> {
    let (problem, steps) = (Problem::new(&problem)?, count("steps", &steps)?);
    let regulator = problem.regulator().or_raise(py)?;
    let mut terminal = final_cost(&terminal, regulator.states())?;
    stacks(py, &regulator, [steps.saturating_add(1), steps], |mut layers| {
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

#[pyfunction]
pub fn time_varying<'py>(
    py: Python<'py>,
    problem: Any,
    steps: usize,
    varying: [bool; 6],
    terminal: Any,
) -> PyResult<[Stack<'py>; 2]> {
    check::not_empty("the stack of matrices", steps).or_raise(py)?;
    let (problem, layers) =
        (Problem::new(&problem)?, varying.map(|varies| if varies { steps } else { 1 }));
    let stage = |step| {
        problem
            .stage(step, layers)
            .map_err(|error| error.fault.of(format!("{} at step {step}", error.name)))
    };
    let stages = (0..steps).map(stage).collect::<Result<Vec<_>, _>>().or_raise(py)?;
    let terminal = final_cost(&terminal, stages[0].states())?;
    copied(py, &stages[0], run(py, || riccati::time_varying(&stages, terminal.as_ref()))?)
}

#[pyfunction]
pub fn over_times<'py>(
    py: Python<'py>,
    problem: Any,
    times: Any,
    terminal: Any,
) -> PyResult<([Stack<'py>; 2], Option<f64>)> {
    let (problem, times) = (Problem::new(&problem)?, Vector::new("times", &times)?);
    let (regulator, times) = (problem.regulator().or_raise(py)?, times.view());
    let terminal = final_cost(&terminal, regulator.states())?;
    let schedule = run(py, || regulator.over_times(times, terminal.as_ref()))?;
    let error = schedule.error;
    Ok((copied(py, &regulator, schedule)?, error))
}
