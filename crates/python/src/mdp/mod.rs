//! `covalue.mdp`.

mod approximate;
mod arrays;
mod chain;
mod continuous;
mod learning;
mod model;
mod ranks;
mod variants;

use mdp::{AverageSolution, Error, Objective, Solution};
use numpy::{IntoPyArray, PyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::bridge::{self, ConvergenceError, InputError, NoSolutionError, PairError, Raise};

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    let module = PyModule::new(parent.py(), "mdp")?;
    module.add_class::<model::PyModel>()?;
    module.add_class::<chain::PyChain>()?;
    module.add_class::<ranks::PyRanks>()?;
    approximate::register(&module)?;
    continuous::register(&module)?;
    learning::register(&module)?;
    variants::register(&module)?;
    parent.add_submodule(&module)
}

fn objective(maximize: bool) -> Objective {
    if maximize { Objective::Maximize } else { Objective::Minimize }
}

/// Labels and counts as int64. A negative label came in as a large one, and goes back as it was.
fn integers(py: Python, values: Vec<usize>) -> Bound<PyArray1<i64>> {
    values.into_iter().map(|value| value as i64).collect::<Vec<_>>().into_pyarray(py)
}

fn solution(py: Python, found: Solution) -> PyResult<Py<PyAny>> {
    let (values, policy) = (found.values.into_pyarray(py), integers(py, found.policy));
    (values, policy, found.error_bound, found.sweeps).into_py_any(py)
}

fn average_solution(py: Python, found: AverageSolution) -> PyResult<Py<PyAny>> {
    let (bias, policy) = (found.bias.into_pyarray(py), integers(py, found.policy));
    (found.gain, bias, policy, found.error_bound, found.sweeps).into_py_any(py)
}

impl Raise for Error {
    fn raise(self, py: Python) -> PyErr {
        let message = self.to_string();
        let no_solution = |cause| NoSolutionError::new_err((message.clone(), cause));
        let stopped = |last: PyResult<Py<PyAny>>| {
            last.map_or_else(
                |error| error,
                |last| ConvergenceError::new_err((message.clone(), last)),
            )
        };
        match self {
            Self::Pair { state, action, fault } => {
                PairError::new_err((state, action as i64, fault.to_string()))
            }
            Self::Input(_) | Self::NoAction { .. } | Self::Changed | Self::Overflow => {
                InputError::new_err(message)
            }
            Self::Step { .. } | Self::TimeDependent => InputError::new_err(message),
            Self::NotFiniteStep { .. } | Self::Factor(_) | Self::Fit(_) => {
                InputError::new_err(message)
            }
            Self::RanksDiffer { .. } | Self::NotInRuns { .. } | Self::OutOfStep => {
                InputError::new_err(message)
            }
            Self::Split | Self::NotCostly | Self::OtherCheckpoint { .. } => {
                InputError::new_err(message)
            }
            Self::NoWholeCheckpoint { .. } => InputError::new_err(message),
            Self::Save(error) => error.raise(py),
            Self::CannotTerminate { .. } => no_solution("cannot_terminate"),
            Self::Unbounded { .. } => no_solution("unbounded"),
            Self::BalancedCycle { .. } => no_solution("balanced_cycle"),
            Self::GainDiffers { .. } => no_solution("gain_differs"),
            Self::SeveralClasses { .. } => no_solution("several_classes"),
            Self::Infeasible { .. } => no_solution("infeasible"),
            Self::MixtureNotFound { .. } | Self::GainsNotConverged { .. } => stopped(Ok(py.None())),
            Self::NotConverged { last, .. } => stopped(solution(py, *last)),
            Self::GainNotConverged { last, .. } => stopped(average_solution(py, *last)),
            Self::DistributionNotConverged { last, .. } => {
                stopped(last.into_pyarray(py).into_py_any(py))
            }
            Self::FitNotConverged { last } | Self::FitMisleads { last, .. } => {
                stopped(approximate::fitted(py, *last))
            }
            Self::Diverged { .. } | Self::EndlessPath { .. } | Self::MinimaxNotConverged { .. } => {
                stopped(Ok(py.None()))
            }
            Self::Caller(error) => {
                error.downcast().map_or(bridge::Error::new_err(message), |error| *error)
            }
            _ => bridge::Error::new_err(message),
        }
    }
}

/// Calls Python from inside a solver. Its exception comes back out unchanged.
fn call_back<T>(call: impl FnOnce(Python) -> PyResult<T>) -> Result<T, Error> {
    bridge::exit::attach(call).map_err(|error| Error::Caller(Box::new(error)))
}
