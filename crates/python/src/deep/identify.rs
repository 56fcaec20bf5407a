//! Plants, and their fit to records.

use deep_control::identify::{Identified, Plant, Run};
use numpy::{PyArray1, PyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::model::PyNetwork;
use crate::bridge::{self, Matrix, OrRaise, Vector, array, run};
use crate::trace::PyFunction;

type Any<'a, 'py> = &'a Bound<'py, PyAny>;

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

    fn identify<'py>(
        &self,
        runs: Vec<Record<'py>>,
        fit_x0: Any<'_, 'py>,
    ) -> PyResult<Bound<'py, PyDict>> {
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
        fields(py, &run(py, || self.0.identify(&runs))?)
    }

    fn simulate<'py>(
        &self,
        times: Any<'_, 'py>,
        x0: Any,
        inputs: Any,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (py, times, x0) = (times.py(), Vector::new("times", times)?, Vector::new("x0", x0)?);
        let inputs = Matrix::optional("inputs", inputs)?;
        let (times, x0, inputs) = (times.view(), x0.view(), inputs.as_ref().map(Matrix::view));
        Ok(array(py, run(py, || self.0.simulate(times, x0, inputs))?.as_ref()))
    }
}

/// The fields of a fit, by name.
pub fn fields<'py>(py: Python<'py>, fit: &Identified) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(py);
    for (name, values) in [
        ("parameters", fit.parameters()),
        ("standard_errors", &fit.standard_errors),
        ("noise", &fit.noise),
        ("unexplained", &fit.unexplained),
    ] {
        fields.set_item(name, PyArray1::from_slice(py, values))?;
    }
    fields.set_item("covariance", array(py, fit.covariance.as_ref()))?;
    fields.set_item(
        "states",
        fit.states.iter().map(|run| array(py, run.as_ref())).collect::<Vec<_>>(),
    )?;
    fields.set_item("undetermined", fit.undetermined())?;
    fields.set_item("evaluations", fit.evaluations)?;
    fields.set_item("network", fit.plant.network().cloned().map(PyNetwork))?;
    Ok(fields)
}
