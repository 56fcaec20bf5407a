//! `covalue.sgd`.

mod controlled;
mod objective;
mod paths;
mod training;

use pyo3::prelude::*;
use sgd_meanfield::{Descent, Ensemble, Error, Tuner};

use crate::bridge::{ConvergenceError, InputError, Raise, Settings, add_functions};

impl Raise for Error {
    fn raise(self, py: Python) -> PyErr {
        let message = self.to_string();
        match self {
            Self::Input(_) | Self::Save(_) | Self::NoExactMoments(_) => {
                InputError::new_err(message)
            }
            Self::Cancelled(cancelled) => cancelled.raise(py),
            _ => ConvergenceError::new_err(message),
        }
    }
}

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    let module = PyModule::new(parent.py(), "sgd")?;
    module.add_class::<controlled::PyControlledSgd>()?;
    module.add_class::<objective::PyObjective>()?;
    module.add_class::<training::PyFeedback>()?;
    module.add_class::<training::PyTraining>()?;
    add_functions!(&module, paths::simulate);
    module.add("DESCENT", Descent::defaults(parent.py())?)?;
    module.add("ENSEMBLE", Ensemble::defaults(parent.py())?)?;
    module.add("TUNER", Tuner::defaults(parent.py())?)?;
    parent.add_submodule(&module)
}
