//! The Python exception for each error of the crates.

use core_linalg::save::SaveError;
use core_linalg::{check, progress};
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(covalue._errors, Error);
import_exception!(covalue._errors, InputError);
import_exception!(covalue._errors, FileError);
import_exception!(covalue._errors, PairError);
import_exception!(covalue._errors, NoSolutionError);
import_exception!(covalue._errors, ConvergenceError);

/// A `ConvergenceError` that holds the last iterate, or the error from converting that iterate.
pub fn stopped<T>(message: String, last: PyResult<Bound<T>>) -> PyErr {
    last.map_or_else(
        |error| error,
        |last| ConvergenceError::new_err((message, last.into_any().unbind())),
    )
}

/// An error that has a Python counterpart.
pub trait Raise {
    fn raise(self, py: Python) -> PyErr;
}

impl Raise for check::InputError {
    fn raise(self, _: Python) -> PyErr {
        InputError::new_err(self.to_string())
    }
}

impl Raise for progress::Cancelled {
    fn raise(self, _: Python) -> PyErr {
        Error::new_err(self.to_string())
    }
}

impl Raise for SaveError {
    fn raise(self, _: Python) -> PyErr {
        match &self {
            Self::Io { path, source } => {
                let path = path.clone().into_os_string();
                FileError::new_err((self.to_string(), source.raw_os_error(), path))
            }
            _ => InputError::new_err(self.to_string()),
        }
    }
}

impl Raise for PyErr {
    fn raise(self, _: Python) -> PyErr {
        self
    }
}

/// Turns a crate's result into Python's.
pub trait OrRaise<T> {
    fn or_raise(self, py: Python) -> PyResult<T>;
}

impl<T, E: Raise> OrRaise<T> for Result<T, E> {
    fn or_raise(self, py: Python) -> PyResult<T> {
        self.map_err(|error| error.raise(py))
    }
}
