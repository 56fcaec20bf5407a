//! `solve`, its law, and closed-loop simulation.

use core_linalg::check;
use faer::MatMut;
use hjb_deterministic::{Law, Method, Precision, Quantity, Rows, Simulation, Solver, Test};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;

use super::evidence;
use super::problem::PyProblem;
use super::rows::GivenRows;
use crate::bridge::{self, Any, Dict, Matrix, OrRaise, Settings, Vector, fields, settings};
use crate::trace::PyFunction;

settings!(Solver { effort, seed, max_size });

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("SOLVER", Solver::defaults(module.py())?)?;
    module.add_class::<PyLaw>()
}

#[pyclass(frozen, name = "Law")]
pub struct PyLaw(pub Law);

/// Releasing the GIL costs more than evaluating fewer rows than this.
const FEW: usize = 256;

impl PyLaw {
    /// `quantity` at one state or at rows.
    fn evaluate<'py>(
        &self,
        quantity: Quantity,
        x: Any<'_, 'py>,
        parameters: Any,
        time: Any,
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
        let given = GivenRows::new(x, parameters, time)?;
        let (inputs, width) = (given.view(), law.width(quantity));
        let rows = inputs.states;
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
    fn new(problem: &PyProblem, settings: &Dict, method: Any) -> PyResult<Self> {
        let methods = Method::ALL.map(|method| (method.name(), Some(method)));
        let methods = [&[("auto", None)], &methods[..]].concat();
        let method = bridge::choice("method", method, &methods)?;
        let solver = Solver { method, ..Solver::read(settings)? };
        bridge::run(settings.py(), || solver.solve(&problem.0).map(Self))
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        Law::from_bytes(bytes).map(Self).or_raise(py)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        self.0.to_bytes().or_raise(py)
    }

    #[staticmethod]
    fn load(path: Any) -> PyResult<Self> {
        Law::load(bridge::path("path", path)?).map(Self).or_raise(path.py())
    }

    fn save(&self, path: Any) -> PyResult<()> {
        self.0.save(bridge::path("path", path)?).or_raise(path.py())
    }

    fn to_c(&self, py: Python, name: &str, precision: Any) -> PyResult<String> {
        let types = [("double", Precision::Double), ("float", Precision::Float)];
        self.0.to_c_in(name, bridge::choice("precision", precision, &types)?).or_raise(py)
    }

    fn covers(&self, x: Any, parameters: Any) -> PyResult<Vec<bool>> {
        let (states, parameters) =
            (Matrix::new("x", x)?, Matrix::optional("parameters", parameters)?);
        let parameters = parameters.as_ref().map(Matrix::view);
        self.0.covers_rows(Rows { parameters, ..states.view().into() }).or_raise(x.py())
    }

    fn traced(&self, quantity: Any) -> PyResult<PyFunction> {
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

    #[getter]
    fn states(&self) -> usize {
        self.0.states()
    }

    #[getter]
    fn controls(&self) -> usize {
        self.0.controls()
    }

    fn control<'py>(
        &self,
        x: Any<'_, 'py>,
        parameters: Any,
        time: Any,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.evaluate(Quantity::Control, x, parameters, time)
    }

    fn gradient<'py>(
        &self,
        x: Any<'_, 'py>,
        parameters: Any,
        time: Any,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.evaluate(Quantity::Gradient, x, parameters, time)
    }

    /// The value, with a last axis of length one.
    fn value<'py>(
        &self,
        x: Any<'_, 'py>,
        parameters: Any,
        time: Any,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.evaluate(Quantity::Value, x, parameters, time)
    }

    fn report<'py>(&self, py: Python<'py>) -> PyResult<Dict<'py>> {
        evidence::report(py, self.0.report(), self.0.states() + self.0.parameters())
    }

    fn test<'py>(
        &self,
        problem: &PyProblem,
        states: Any<'_, 'py>,
        parameters: Any,
        sample_time: Any,
        seed: Any,
    ) -> PyResult<Dict<'py>> {
        let (py, law, problem) = (states.py(), &self.0, &problem.0);
        let states = Matrix::optional("states", states)?;
        let parameters = Matrix::optional("parameters", parameters)?;
        let test = Test {
            states: states.as_ref().map(Matrix::view),
            parameters: parameters.as_ref().map(Matrix::view),
            sample_time: bridge::optional("sample_time", sample_time, bridge::number)?,
            seed: bridge::seed("seed", seed)?,
        };
        let width = law.states() + law.parameters().max(problem.parameters());
        evidence::report(py, &bridge::run(py, || test.run(problem, law))?, width)
    }

    /// Every array but the times has a first axis for the rows of `x0`.
    fn simulate<'py>(
        &self,
        problem: &PyProblem,
        x0: Any<'_, 'py>,
        parameters: Any,
        horizon: Any,
        steps: Any,
        seed: Any,
    ) -> PyResult<Dict<'py>> {
        let (py, law, problem) = (x0.py(), &self.0, &problem.0);
        let horizon = bridge::optional("horizon", horizon, bridge::number)?;
        let usual = Simulation::of(problem, horizon).or_raise(py)?;
        let steps = bridge::optional("steps", steps, bridge::count)?.unwrap_or(usual.steps);
        let simulation = Simulation { steps, seed: bridge::seed("seed", seed)?, ..usual };
        let (x0, parameters) =
            (Matrix::new("x0", x0)?, Matrix::optional("parameters", parameters)?);
        let starts = Rows { parameters: parameters.as_ref().map(Matrix::view), ..x0.view().into() };
        let paths = bridge::run(py, || simulation.record(problem, law, starts))?;
        let (count, times) = (paths.costs.len(), paths.times.len());
        fields!(py,
            times: paths.times.into_pyarray(py),
            states: paths.states.into_pyarray(py).reshape([count, times, law.states()])?,
            controls: paths.controls.into_pyarray(py).reshape([count, times, law.controls()])?,
            cost: paths.costs.into_pyarray(py),
            breach: paths.breaches.into_pyarray(py),
        )
    }
}
