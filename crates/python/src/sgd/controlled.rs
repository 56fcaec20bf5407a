//! The online optimiser.

use numpy::{IntoPyArray, PyArray1, PyReadwriteArray1};
use pyo3::prelude::*;
use sgd_meanfield::ControlledSgd;
use sgd_meanfield::save::Format;

use super::{format, refusal};
use crate::bridge::{OrRaise, Vector, number};

const FORMAT: Format = format("controlled-sgd");

#[pyclass(name = "ControlledSgd")]
pub struct PyControlledSgd(ControlledSgd);

#[pymethods]
impl PyControlledSgd {
    #[new]
    fn new(initial_rate: &Bound<PyAny>, max_rate: &Bound<PyAny>) -> PyResult<Self> {
        let rates = (number("initial_rate", initial_rate)?, number("max_rate", max_rate)?);
        ControlledSgd::new(rates.0, rates.1).map(Self).or_raise(max_rate.py())
    }

    fn step(
        &mut self,
        mut parameters: PyReadwriteArray1<f64>,
        gradient: &Bound<PyAny>,
    ) -> PyResult<()> {
        let outcome =
            self.0.step(parameters.as_slice_mut()?, Vector::new("gradient", gradient)?.view());
        outcome.or_raise(gradient.py())
    }

    fn rates<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.0.rates().into_pyarray(py)
    }

    fn to_bytes(&self) -> PyResult<Vec<u8>> {
        FORMAT.to_bytes(&self.0).map_err(refusal)
    }

    #[staticmethod]
    fn from_bytes(bytes: &[u8]) -> PyResult<Self> {
        FORMAT.from_bytes(bytes).map(Self).map_err(refusal)
    }
}
