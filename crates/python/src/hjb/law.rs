//! `solve`, its law, and closed-loop simulation.

use core_linalg::check;
use faer::MatMut;
use hjb_deterministic::{Law, Method, Precision, Quantity, Rows, Solver};
use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::evidence;
use super::problem::PyProblem;
use crate::bridge::{self, Matrix, OrRaise, Vector};
use crate::trace::PyFunction;

#[pyclass(frozen, name = "Law")]
pub struct PyLaw(pub Law);

/// Releasing the GIL costs more than evaluating fewer rows than this.
const FEW: usize = 256;

impl PyLaw {
    /// `quantity` at one state or at rows.
    fn evaluate<'py>(
        &self,
        quantity: Quantity,
        [x, parameters, time]: [&Bound<'py, PyAny>; 3],
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, law) = (x.py(), &self.0);
        if x.getattr(pyo3::intern!(py, "ndim"))?.extract::<usize>()? < 2 {
            let x = Vector::new("x", x)?;
            let (mut controller, mut out) = (law.cold_controller(), vec![0.0; law.width(quantity)]);
            if let Some(parameters) = Vector::optional("parameters", parameters)? {
                controller.set_parameters(parameters.view()).or_raise(py)?;
            }
            if let Some(time) = bridge::optional("time", time, bridge::number)? {
                controller.set_time(time).or_raise(py)?;
            }
            let result = match quantity {
                Quantity::Control => controller.control(x.view(), &mut out),
                Quantity::Value => controller.value(x.view()).map(|value| out[0] = value),
                Quantity::Gradient => controller.gradient(x.view()).map(|g| out.copy_from_slice(g)),
            };
            return result.or_raise(py).map(|()| PyArray1::from_slice(py, &out).into_any());
        }
        let rows = Matrix::new("x", x)?;
        let (parameters, times) =
            (Matrix::optional("parameters", parameters)?, Vector::optional("time", time)?);
        let (rows, width) = (rows.view(), law.width(quantity));
        let inputs = Rows {
            states: rows,
            parameters: parameters.as_ref().map(Matrix::view),
            times: times.as_ref().map(Vector::view),
        };
        check::memory("the result", 8.0 * rows.nrows() as f64 * width as f64).or_raise(py)?;
        let result = PyArray2::<f64>::zeros(py, [rows.nrows(), width], false);
        let mut entries = result.readwrite();
        let out = MatMut::from_row_major_slice_mut(entries.as_slice_mut()?, rows.nrows(), width);
        let job = || law.write_rows(quantity, inputs, out);
        if rows.nrows() < FEW { job().or_raise(py) } else { bridge::run(py, job) }?;
        Ok(result.into_any())
    }
}

#[pymethods]
impl PyLaw {
    #[new]
    fn new(
        problem: &PyProblem,
        effort: &Bound<PyAny>,
        seed: &Bound<PyAny>,
        method: &Bound<PyAny>,
        max_size: &Bound<PyAny>,
    ) -> PyResult<Self> {
        let py = effort.py();
        let methods = Method::ALL.map(|method| (method.name(), Some(method)));
        let methods = [&[("auto", None)], &methods[..]].concat();
        let solver = Solver {
            effort: bridge::number("effort", effort)?,
            seed: bridge::seed("seed", seed)?,
            method: bridge::choice("method", method, &methods)?,
            max_size: bridge::optional("max_size", max_size, bridge::count)?,
        };
        bridge::run(py, || solver.solve(&problem.0).map(Self))
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        Law::from_bytes(bytes).map(Self).or_raise(py)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        self.0.to_bytes().or_raise(py)
    }

    #[staticmethod]
    fn load(path: &Bound<PyAny>) -> PyResult<Self> {
        Law::load(bridge::path("path", path)?).map(Self).or_raise(path.py())
    }

    fn save(&self, path: &Bound<PyAny>) -> PyResult<()> {
        self.0.save(bridge::path("path", path)?).or_raise(path.py())
    }

    fn to_c(&self, py: Python, name: &str, precision: &Bound<PyAny>) -> PyResult<String> {
        let types = [("double", Precision::Double), ("float", Precision::Float)];
        self.0.to_c_in(name, bridge::choice("precision", precision, &types)?).or_raise(py)
    }

    fn covers(&self, x: &Bound<PyAny>, parameters: &Bound<PyAny>) -> PyResult<Vec<bool>> {
        let (states, parameters) =
            (Matrix::new("x", x)?, Matrix::optional("parameters", parameters)?);
        let parameters = parameters.as_ref().map(Matrix::view);
        self.0.covers_rows(Rows { parameters, ..states.view().into() }).or_raise(x.py())
    }

    fn traced(&self, quantity: &Bound<PyAny>) -> PyResult<PyFunction> {
        let quantities = [
            ("control", Quantity::Control),
            ("value", Quantity::Value),
            ("gradient", Quantity::Gradient),
        ];
        self.0
            .traced(bridge::choice("quantity", quantity, &quantities)?)
            .map(PyFunction)
            .or_raise(quantity.py())
    }

    #[getter]
    fn parameters(&self) -> usize {
        self.0.parameters()
    }

    #[getter]
    fn is_time_dependent(&self) -> bool {
        self.0.is_time_dependent()
    }

    fn sizes(&self) -> (usize, usize) {
        (self.0.states(), self.0.controls())
    }

    fn control<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        parameters: &Bound<'py, PyAny>,
        time: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.evaluate(Quantity::Control, [x, parameters, time])
    }

    fn gradient<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        parameters: &Bound<'py, PyAny>,
        time: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.evaluate(Quantity::Gradient, [x, parameters, time])
    }

    /// The value, with a last axis of length one.
    fn value<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        parameters: &Bound<'py, PyAny>,
        time: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.evaluate(Quantity::Value, [x, parameters, time])
    }

    fn report<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        evidence::report(py, self.0.report(), self.0.states() + self.0.parameters())
    }

    fn test<'py>(
        &self,
        problem: &PyProblem,
        settings: [Bound<'py, PyAny>; 4],
    ) -> PyResult<Bound<'py, PyDict>> {
        evidence::test(&self.0, &problem.0, settings.each_ref())
    }

    fn simulate<'py>(
        &self,
        problem: &PyProblem,
        settings: [Bound<'py, PyAny>; 5],
    ) -> PyResult<Bound<'py, PyDict>> {
        evidence::simulate(&self.0, &problem.0, settings.each_ref())
    }
}
