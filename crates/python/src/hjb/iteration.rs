//! The iterations of the survey's section 6.1.

use faer::{Mat, MatRef};
use hjb_deterministic::Error;
use hjb_deterministic::iteration::{
    Approximator, ControlUpdate, Iterate, Iteration, IterationSteps, Method, Snapshot, Start,
};
use pyo3::prelude::*;

use super::problem::PyProblem;
use crate::bridge::{self, Any, Array2, Dict, Matrix, OrRaise, Settings, array, named, settings};
use crate::trace::PyFunction;

named!(Method {
    "policy_gradient" => PolicyGradient,
    "policy" => Policy,
    "value_gradient" => ValueGradient,
});
named!(ControlUpdate { "minimize" => Minimize, "gradient_step" => GradientStep });
named!(Start { "regulator" => Regulator, "zero" => Zero });
settings!(Iteration {
    method, control_update, damping, start, samples, seed, tol = tolerance, max_iterations
});

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("ITERATION", Iteration::defaults(module.py())?)?;
    module.add("USUAL_WIDTH", Approximator::USUAL_WIDTH)?;
    module.add_class::<PyIteration>()?;
    module.add_class::<PySteps>()?;
    module.add_class::<PyIterate>()
}

fn read_approximator(value: Any) -> PyResult<Approximator> {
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
    /// A traced `start` takes the place of the one that the settings name.
    #[new]
    fn new(settings: &Dict, approximator: Any, start: Option<&PyFunction>) -> PyResult<Self> {
        let named = Iteration::read(settings)?;
        let start = start.map_or(named.start.clone(), |start| Start::Function(start.0.clone()));
        Ok(Self(Iteration { start, approximator: read_approximator(approximator)?, ..named }))
    }

    /// The last iterate, and the error of its gradient.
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

    #[getter]
    fn iterations(&self) -> usize {
        self.0.iterations()
    }

    #[getter]
    fn change(&self) -> f64 {
        self.0.change()
    }

    fn evaluate<'py>(&self, name: &str, x: Any<'_, 'py>) -> PyResult<Array2<'py>> {
        let (py, rows, iterate) = (x.py(), Matrix::new("x", x)?, &self.0);
        let rows = rows.view();
        let out = bridge::run::<_, Error>(py, || match name {
            "gradient" => iterate.gradient_rows(rows),
            "control" => iterate.control_rows(rows),
            "value" => iterate.value_rows(rows).map(column),
            "printed_value" => iterate.printed_value(rows).map(column),
            _ => iterate.mapped_gradient(rows),
        })?;
        Ok(array(py, out.as_ref()))
    }
}
