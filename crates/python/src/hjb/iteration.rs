//! The iterations of the survey's section 6.1.

use faer::{Mat, MatRef};
use hjb_deterministic::Error;
use hjb_deterministic::iteration::{
    Approximator, ControlUpdate, Iterate, Iteration, IterationSteps, Method, Snapshot, Start,
};
use numpy::PyArray2;
use pyo3::prelude::*;

use super::problem::PyProblem;
use crate::bridge::{self, Matrix, OrRaise, array};
use crate::trace::PyFunction;

const METHODS: [(&str, Method); 3] = [
    ("policy_gradient", Method::PolicyGradient),
    ("policy", Method::Policy),
    ("value_gradient", Method::ValueGradient),
];
const UPDATES: [(&str, ControlUpdate); 2] =
    [("minimize", ControlUpdate::Minimize), ("gradient_step", ControlUpdate::GradientStep)];

fn approximator(value: &Bound<PyAny>) -> PyResult<Approximator> {
    if let Ok(features) = value.cast::<PyFunction>() {
        return Ok(Approximator::Features(features.get().0.clone()));
    }
    if let Ok(width) = value.getattr("width") {
        return Ok(Approximator::Gaussian { width: bridge::number("width", &width)? });
    }
    let degree = bridge::optional("degree", &value.getattr("degree")?, bridge::count)?;
    Ok(Approximator::Polynomial {
        degree: degree.map(|degree| degree.try_into().unwrap_or(u32::MAX)),
    })
}

#[pyclass(frozen, name = "Iteration")]
pub struct PyIteration(Iteration);

#[pymethods]
impl PyIteration {
    #[new]
    fn new(settings: &Bound<PyAny>) -> PyResult<Self> {
        let get = |name| settings.get_item(name);
        let start = get("start")?;
        let start = match start.cast::<PyFunction>() {
            Ok(function) => Start::Function(function.get().0.clone()),
            Err(_) => bridge::choice(
                "start",
                &start,
                &[("regulator", Start::Regulator), ("zero", Start::Zero)],
            )?,
        };
        Ok(Self(Iteration {
            method: bridge::choice("method", &get("method")?, &METHODS)?,
            control_update: bridge::choice("control_update", &get("control_update")?, &UPDATES)?,
            damping: bridge::number("damping", &get("damping")?)?,
            start,
            approximator: approximator(&get("approximator")?)?,
            samples: bridge::optional("samples", &get("samples")?, bridge::count)?,
            seed: bridge::seed("seed", &get("seed")?)?,
            tolerance: bridge::number("tol", &get("tol")?)?,
            max_iterations: bridge::count("max_iterations", &get("max_iterations")?)?,
        }))
    }

    fn solve(&self, py: Python, problem: &PyProblem) -> PyResult<(PyIterate, f64)> {
        let solution = bridge::run(py, || self.0.solve(&problem.0))?;
        Ok((PyIterate(solution.iterate), solution.gradient_error))
    }

    fn steps(&self, py: Python, problem: &PyProblem) -> PyResult<PySteps> {
        bridge::run(py, || self.0.steps(&problem.0)).map(PySteps)
    }
}

#[pyclass(name = "IterationSteps")]
struct PySteps(IterationSteps);

#[pymethods]
impl PySteps {
    fn iterate(&self) -> PyIterate {
        PyIterate(self.0.iterate().clone())
    }

    fn step(&mut self, py: Python) -> PyResult<()> {
        bridge::run(py, || self.0.step().map(drop))
    }
}

#[pyclass(frozen, name = "Iterate")]
pub struct PyIterate(pub Iterate);

fn column(values: Vec<f64>) -> Mat<f64> {
    MatRef::from_column_major_slice(&values, values.len(), 1).to_owned()
}

#[pymethods]
impl PyIterate {
    #[staticmethod]
    fn from_bytes(py: Python, problem: &PyProblem, bytes: &[u8]) -> PyResult<Self> {
        Snapshot::from_bytes(bytes)
            .and_then(|saved| saved.restore(&problem.0))
            .map(Self)
            .or_raise(py)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        self.0.snapshot().to_bytes().or_raise(py)
    }

    fn progress(&self) -> (usize, f64) {
        (self.0.iterations(), self.0.change())
    }

    fn evaluate<'py>(
        &self,
        name: &str,
        x: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (py, rows, iterate) = (x.py(), Matrix::new("x", x)?, &self.0);
        let rows = rows.view();
        let out = bridge::run::<_, Error>(py, || match name {
            "gradient" => iterate.gradient(rows),
            "control" => iterate.control(rows),
            "value" => iterate.value(rows).map(column),
            "printed_value" => iterate.printed_value(rows).map(column),
            _ => iterate.mapped_gradient(rows),
        })?;
        Ok(array(py, out.as_ref()))
    }
}
