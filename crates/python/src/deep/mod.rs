//! The native half of `covalue.deep`.

mod identify;
mod model;
mod training;

use deep_control::Error;
use pyo3::prelude::*;

use crate::bridge::{self, ConvergenceError, NoSolutionError, Raise};

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    let module = PyModule::new(parent.py(), "deep")?;
    module.add_class::<model::PyStage>()?;
    module.add_class::<model::PyNetwork>()?;
    module.add_class::<identify::PyPlant>()?;
    module.add_class::<training::PyObjective>()?;
    module.add_function(wrap_pyfunction!(training::value, &module)?)?;
    module.add_function(wrap_pyfunction!(training::gradient_into, &module)?)?;
    module.add_function(wrap_pyfunction!(training::inspect, &module)?)?;
    module.add_function(wrap_pyfunction!(training::successive_approximation, &module)?)?;
    module.add_function(wrap_pyfunction!(training::descend, &module)?)?;
    module.add_function(wrap_pyfunction!(model::usual_width, &module)?)?;
    module.add_function(wrap_pyfunction!(training::train, &module)?)?;
    parent.add_submodule(&module)
}

impl Raise for Error {
    fn raise(self, py: Python) -> PyErr {
        let message = self.to_string();
        match self {
            Error::Input(error) => error.raise(py),
            Error::Save(error) => error.raise(py),
            Error::NotFinite { .. } | Error::Unintegrable { .. } => {
                NoSolutionError::new_err((message, "not_finite"))
            }
            Error::CoarseSteps { .. } => ConvergenceError::new_err((message,)),
            Error::Unidentified { last, .. } => identify::fields(py, &last).map_or_else(
                |error| error,
                |fields| ConvergenceError::new_err((message, fields.unbind())),
            ),
            Error::NoLipschitzBound { .. } => NoSolutionError::new_err((message, "no_bound")),
            Error::Diverged { last: fit }
            | Error::NotConverged { last: fit }
            | Error::Unresolved { last: fit } => training::fit(py, *fit).map_or_else(
                |error| error,
                |fit| ConvergenceError::new_err((message, fit.unbind())),
            ),
            _ => bridge::Error::new_err(message),
        }
    }
}

/// The one of `all` that `value` names.
fn named<T: Copy>(
    argument: &str,
    value: &Bound<PyAny>,
    all: &[T],
    name: fn(T) -> &'static str,
) -> PyResult<T> {
    let choices: Vec<_> = all.iter().map(|&choice| (name(choice), choice)).collect();
    bridge::choice(argument, value, &choices)
}
