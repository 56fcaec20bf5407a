//! The methods of section 5.

use hjb_deterministic::Error;
use hjb_deterministic::stochastic::{
    GradientField, ParametricFeedback, ParametricSolver, Schedule, Start, ValueGradientSolver,
};
use numpy::{PyArray1, PyArray2};
use pyo3::prelude::*;

use super::problem::PyProblem;
use crate::bridge::{self, Matrix, OrRaise, Vector, array};
use crate::trace::PyFunction;

/// The settings that Python passes as a dictionary.
struct Settings<'a, 'py>(&'a Bound<'py, PyAny>);

type Reader<T> = fn(&str, &Bound<PyAny>) -> PyResult<T>;

impl Settings<'_, '_> {
    fn get<T>(&self, name: &str, read: Reader<T>) -> PyResult<T> {
        read(name, &self.0.get_item(name)?)
    }

    fn optional<T>(&self, name: &str, read: Reader<T>) -> PyResult<Option<T>> {
        bridge::optional(name, &self.0.get_item(name)?, read)
    }

    fn choice<T: Clone>(&self, name: &str, choices: &[(&'static str, T)]) -> PyResult<T> {
        bridge::choice(name, &self.0.get_item(name)?, choices)
    }
}

#[pyclass(frozen, name = "GradientField")]
pub struct PyGradientField(pub GradientField);

#[pymethods]
impl PyGradientField {
    #[new]
    fn new(problem: &PyProblem, settings: &Bound<PyAny>) -> PyResult<Self> {
        let (py, settings) = (settings.py(), Settings(settings));
        let solver = ValueGradientSolver {
            points: settings.get("points", bridge::count)?,
            paths: settings.get("paths", bridge::count)?,
            shift: settings.optional("shift", bridge::number)?,
            start: settings
                .choice("start", &[("regulator", Start::Regulator), ("zero", Start::Zero)])?,
            tolerance: settings.get("tol", bridge::number)?,
            max_iterations: settings.get("max_iterations", bridge::count)?,
            seed: settings.get("seed", bridge::seed)?,
        };
        bridge::run(py, || solver.solve(&problem.0)).map(Self)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        self.0.to_bytes().or_raise(py)
    }

    #[staticmethod]
    fn from_bytes(py: Python, problem: &PyProblem, bytes: &[u8]) -> PyResult<Self> {
        GradientField::from_bytes(&problem.0, bytes).map(Self).or_raise(py)
    }

    fn changes<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, self.0.changes())
    }

    fn gradient<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        Ok(array(x.py(), on_rows(x, |rows| self.0.gradient(rows))?.as_ref()))
    }

    fn control<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        Ok(array(x.py(), on_rows(x, |rows| self.0.control(rows))?.as_ref()))
    }

    fn value<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(PyArray1::from_vec(x.py(), on_rows(x, |rows| self.0.value(rows))?))
    }
}

fn on_rows<T: Send>(
    x: &Bound<PyAny>,
    job: impl FnOnce(faer::MatRef<f64>) -> Result<T, Error> + Send,
) -> PyResult<T> {
    let rows = Matrix::new("x", x)?;
    let rows = rows.view();
    bridge::run(x.py(), || job(rows))
}

/// The times, the parameters, the cost, its standard error and the history.
pub type ParametricFields = (Py<PyArray1<f64>>, Py<PyArray2<f64>>, f64, f64, Py<PyArray1<f64>>);

pub fn parametric_fields(py: Python, found: ParametricFeedback) -> ParametricFields {
    let [times, history] = [found.times, found.history].map(|v| PyArray1::from_vec(py, v).unbind());
    (
        times,
        array(py, found.parameters.as_ref()).unbind(),
        found.cost,
        found.standard_error,
        history,
    )
}

#[pyfunction]
pub fn solve_parametric(
    problem: &PyProblem,
    family: &PyFunction,
    parameters: &Bound<PyAny>,
    settings: &Bound<PyAny>,
) -> PyResult<ParametricFields> {
    let (py, settings) = (settings.py(), Settings(settings));
    let schedules = [("constant", Schedule::Constant), ("varying", Schedule::Varying)];
    let solver = ParametricSolver {
        schedule: settings.choice("schedule", &schedules)?,
        paths: settings.get("paths", bridge::count)?,
        horizon: settings.optional("horizon", bridge::number)?,
        steps: settings.optional("steps", bridge::count)?,
        tolerance: settings.get("tol", bridge::number)?,
        max_iterations: settings.get("max_iterations", bridge::count)?,
        seed: settings.get("seed", bridge::seed)?,
    };
    let parameters = Vector::new("theta", parameters)?;
    let parameters = parameters.view();
    Ok(parametric_fields(py, bridge::run(py, || solver.solve(&problem.0, &family.0, parameters))?))
}
