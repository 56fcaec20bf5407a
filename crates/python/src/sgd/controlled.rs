//! The online optimiser.

use numpy::{IntoPyArray, PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use sgd_meanfield::ControlledSgd;

use crate::bridge::{Any, Array1, OrRaise, Vector, number};

#[pyclass(name = "ControlledSgd")]
pub struct PyControlledSgd(ControlledSgd);

#[pymethods]
impl PyControlledSgd {
    #[new]
    fn new(initial_rate: Any, max_rate: Any) -> PyResult<Self> {
        let rates = (number("initial_rate", initial_rate)?, number("max_rate", max_rate)?);
        ControlledSgd::new(rates.0, rates.1).map(Self).or_raise(max_rate.py())
    }

    fn step(&mut self, parameters: &Bound<PyArray1<f64>>, gradient: Any) -> PyResult<()> {
        let (py, gradient) = (gradient.py(), Vector::new("gradient", gradient)?);
        if let Ok(mut parameters) = parameters.try_readwrite() {
            return self.0.step(parameters.as_slice_mut()?, gradient.view()).or_raise(py);
        }
        // The gradient is a view of the parameters.
        let copy = gradient.view().to_vec();
        drop(gradient);
        self.0.step(parameters.try_readwrite()?.as_slice_mut()?, &copy).or_raise(py)
    }

    #[getter]
    fn initial_rate(&self) -> f64 {
        self.0.initial_rate()
    }

    #[getter]
    fn max_rate(&self) -> f64 {
        self.0.max_rate()
    }

    fn rates<'py>(&self, py: Python<'py>) -> Array1<'py> {
        self.0.rates().into_pyarray(py)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        self.0.to_bytes().or_raise(py)
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        ControlledSgd::from_bytes(bytes).map(Self).or_raise(py)
    }
}
