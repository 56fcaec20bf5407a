//! The arguments and results that the methods on decision processes share.

use mdp::{AverageSolution, Error, Objective, Payoffs, Solution, Solver};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::bridge::{Dict, exit, fields, named, settings};

named!(Objective { "maximize" => Maximize, "minimize" => Minimize });
settings!(Solver { tol = tolerance, max_sweeps });

/// Rewards or costs: one for each pair, or for each stored transition.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct GivenPayoffs<'py> {
    maximize: bool,
    values: PyReadonlyArray1<'py, f64>,
    per_transition: bool,
}

impl GivenPayoffs<'_> {
    pub fn view(&self) -> PyResult<Payoffs<'_>> {
        let objective = if self.maximize { Objective::Maximize } else { Objective::Minimize };
        let payoffs = Payoffs::new(objective, self.values.as_slice()?);
        Ok(if self.per_transition { payoffs.per_transition() } else { payoffs })
    }
}

/// Copies states or actions from an int64 array. A negative label wraps round to a large one.
pub fn labels(array: PyReadonlyArray1<i64>) -> Vec<usize> {
    array.as_array().iter().map(|&label| label as usize).collect()
}

/// Labels or counts as int64: the inverse of [`labels`].
pub fn integers(py: Python, values: Vec<usize>) -> Bound<PyArray1<i64>> {
    values.into_iter().map(|value| value as i64).collect::<Vec<_>>().into_pyarray(py)
}

pub fn solution(py: Python, found: Solution) -> PyResult<Dict> {
    fields!(py,
        values: found.values.into_pyarray(py),
        policy: integers(py, found.policy),
        error_bound: found.error_bound,
        sweeps: found.sweeps,
    )
}

pub fn average_solution(py: Python, found: AverageSolution) -> PyResult<Dict> {
    fields!(py,
        gain: found.gain,
        bias: found.bias.into_pyarray(py),
        policy: integers(py, found.policy),
        error_bound: found.error_bound,
        sweeps: found.sweeps,
    )
}

/// Calls Python from inside a solver. Its exception comes back out unchanged.
pub fn call_back<T>(call: impl FnOnce(Python) -> PyResult<T>) -> Result<T, Error> {
    exit::attach(call).map_err(|error| Error::Caller(Box::new(error)))
}
