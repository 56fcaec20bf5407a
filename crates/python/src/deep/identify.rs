//! Plants, and their fit to records.

use deep_control::identify::{Identified, Plant, Run};
use numpy::PyArray1;
use pyo3::prelude::*;

use super::model::PyNetwork;
use crate::bridge::{self, Any, Array2, Dict, Matrix, OrRaise, Vector, array, fields, run};
use crate::trace::PyFunction;

#[pyclass(frozen, name = "Plant")]
pub struct PyPlant(Plant);

/// `covalue.deep._identify._Run`.
#[derive(FromPyObject)]
struct Record<'py> {
    times: Bound<'py, PyAny>,
    observed: Bound<'py, PyAny>,
    x0: Bound<'py, PyAny>,
    inputs: Bound<'py, PyAny>,
    weights: Bound<'py, PyAny>,
}

#[pymethods]
impl PyPlant {
    #[new]
    fn new(
        dynamics: &PyFunction,
        observe: &PyFunction,
        parameters: Any,
        network: Option<&PyNetwork>,
    ) -> PyResult<Self> {
        let (py, parameters) = (parameters.py(), Vector::new("guess", parameters)?);
        let plant = Plant::new(dynamics.0.clone(), parameters.view(), network.map(|net| &net.0));
        let plant = plant.and_then(|plant| plant.with_outputs(observe.0.clone()));
        plant.map(Self).or_raise(py)
    }

    fn with_bounds(&self, low: Any, high: Any) -> PyResult<Self> {
        let (py, low, high) = (low.py(), Vector::new("bounds", low)?, Vector::new("bounds", high)?);
        self.0.clone().with_bounds(low.view(), high.view()).map(Self).or_raise(py)
    }

    fn identify<'py>(&self, runs: Vec<Record<'py>>, fit_x0: Any<'_, 'py>) -> PyResult<Dict<'py>> {
        let (py, fit_x0) = (fit_x0.py(), bridge::flag("fit_x0", fit_x0)?);
        let borrow = |run: &Record<'py>| {
            let vectors = [Vector::new("times", &run.times)?, Vector::new("x0", &run.x0)?];
            let optional = [
                Matrix::optional("inputs", &run.inputs)?,
                Matrix::optional("weights", &run.weights)?,
            ];
            Ok((vectors, Matrix::new("observed", &run.observed)?, optional))
        };
        let arrays = runs.iter().map(borrow).collect::<PyResult<Vec<_>>>()?;
        let runs: Vec<_> = (arrays.iter())
            .map(|([times, x0], observed, optional)| {
                let [inputs, weights] =
                    optional.each_ref().map(|array| array.as_ref().map(Matrix::view));
                Run {
                    fit_x0,
                    inputs,
                    weights,
                    ..Run::new(times.view(), observed.view(), x0.view())
                }
            })
            .collect();
        identified(py, &run(py, || self.0.identify(&runs))?)
    }

    fn simulate<'py>(&self, times: Any<'_, 'py>, x0: Any, inputs: Any) -> PyResult<Array2<'py>> {
        let (py, times, x0) = (times.py(), Vector::new("times", times)?, Vector::new("x0", x0)?);
        let inputs = Matrix::optional("inputs", inputs)?;
        let (times, x0, inputs) = (times.view(), x0.view(), inputs.as_ref().map(Matrix::view));
        Ok(array(py, run(py, || self.0.simulate(times, x0, inputs))?.as_ref()))
    }
}

pub fn identified<'py>(py: Python<'py>, fit: &Identified) -> PyResult<Dict<'py>> {
    fields!(py,
        parameters: PyArray1::from_slice(py, fit.parameters()),
        standard_errors: PyArray1::from_slice(py, &fit.standard_errors),
        noise: PyArray1::from_slice(py, &fit.noise),
        unexplained: PyArray1::from_slice(py, &fit.unexplained),
        covariance: array(py, fit.covariance.as_ref()),
        states: fit.states.iter().map(|run| array(py, run.as_ref())).collect::<Vec<_>>(),
        undetermined: fit.undetermined(),
        evaluations: fit.evaluations,
        network: fit.plant.network().cloned().map(PyNetwork),
    )
}
