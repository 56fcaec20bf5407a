//! `covalue.sgd`.

mod controlled;
mod objective;
mod paths;
mod training;

use pyo3::prelude::*;
use sgd_meanfield::Error;
use sgd_meanfield::save::{Format, SaveError};

use crate::bridge::{self, ConvergenceError, InputError, Raise};

impl Raise for Error {
    fn raise(self, _: Python) -> PyErr {
        let message = self.to_string();
        match self {
            Self::Input(_) | Self::NoExactMoments(_) => InputError::new_err(message),
            Self::BlownUp { .. } | Self::Unstable | Self::NoStableRate { .. } => {
                ConvergenceError::new_err(message)
            }
            _ => bridge::Error::new_err(message),
        }
    }
}

/// The format in which one kind of object is pickled.
const fn format(kind: &'static str) -> Format {
    Format { kind, version: 1 }
}

fn refusal(error: SaveError) -> PyErr {
    InputError::new_err(error.to_string())
}

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    let module = PyModule::new(parent.py(), "sgd")?;
    module.add_class::<controlled::PyControlledSgd>()?;
    module.add_class::<objective::PyObjective>()?;
    module.add_class::<training::PyFeedback>()?;
    module.add_class::<training::PyTraining>()?;
    module.add_function(wrap_pyfunction!(paths::simulate, &module)?)?;
    parent.add_submodule(&module)
}
