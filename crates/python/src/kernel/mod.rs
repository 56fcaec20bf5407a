//! `covalue._native.kernel`: kernel and parametric regression.

mod learner;
mod model;
mod parameters;

use pyo3::prelude::*;
use supervised_kernel::Error;

use crate::bridge::{self, Raise};

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    let module = PyModule::new(parent.py(), "kernel")?;
    module.add_class::<learner::Learner>()?;
    module.add_class::<learner::Stream>()?;
    module.add_class::<model::Fitted>()?;
    parent.add_submodule(&module)
}

impl Raise for Error {
    fn raise(self, py: Python) -> PyErr {
        match self {
            Self::Cancelled(error) => error.raise(py),
            Self::Save(error) => error.raise(py),
            _ => bridge::InputError::new_err(self.to_string()),
        }
    }
}
