//! States as rows, with their parameters and times.

use hjb_deterministic::{Error, Rows};
use pyo3::prelude::*;

use crate::bridge::{self, Any, Matrix, Vector};

/// The arrays that a [`Rows`] borrows.
pub struct GivenRows<'py> {
    py: Python<'py>,
    states: Matrix<'py>,
    parameters: Option<Matrix<'py>>,
    times: Option<Vector<'py>>,
}

impl<'py> GivenRows<'py> {
    pub fn new(x: Any<'_, 'py>, parameters: Any<'_, 'py>, time: Any<'_, 'py>) -> PyResult<Self> {
        Ok(Self {
            py: x.py(),
            states: Matrix::new("x", x)?,
            parameters: Matrix::optional("parameters", parameters)?,
            times: Vector::optional("time", time)?,
        })
    }

    pub fn view(&self) -> Rows<'_> {
        Rows {
            states: self.states.view(),
            parameters: self.parameters.as_ref().map(Matrix::view),
            times: self.times.as_ref().map(Vector::view),
        }
    }

    /// Runs `job` on the rows, without the GIL.
    pub fn run<T: Send>(&self, job: impl FnOnce(Rows) -> Result<T, Error> + Send) -> PyResult<T> {
        let rows = self.view();
        bridge::run(self.py, || job(rows))
    }
}
