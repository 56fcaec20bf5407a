//! The methods of section 5.

use hjb_deterministic::Error;
use hjb_deterministic::stochastic::{
    GradientField, ParametricFeedback, ParametricSolver, Schedule, Start, ValueGradientSolver,
};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::problem::PyProblem;
use crate::bridge::{self, Any, Array1, Array2, Dict, Matrix, OrRaise, Settings, Vector};
use crate::bridge::{add_functions, array, fields, named, settings};
use crate::trace::PyFunction;

named!(Start { "regulator" => Regulator, "zero" => Zero });
named!(Schedule { "constant" => Constant, "varying" => Varying });
settings!(ValueGradientSolver {
    points, paths, shift, start, tol = tolerance, max_iterations, seed
});
settings!(ParametricSolver {
    schedule, paths, horizon, steps, tol = tolerance, max_iterations, seed
});

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, solve_parametric);
    module.add("VALUE_GRADIENT", ValueGradientSolver::defaults(module.py())?)?;
    module.add("PARAMETRIC", ParametricSolver::defaults(module.py())?)?;
    module.add_class::<PyGradientField>()
}

#[pyclass(frozen, name = "GradientField")]
pub struct PyGradientField(pub GradientField);

#[pymethods]
impl PyGradientField {
    #[new]
    fn new(problem: &PyProblem, settings: &Dict) -> PyResult<Self> {
        let (py, solver) = (settings.py(), ValueGradientSolver::read(settings)?);
        bridge::run(py, || solver.solve(&problem.0)).map(Self)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        self.0.to_bytes().or_raise(py)
    }

    #[staticmethod]
    fn from_bytes(py: Python, problem: &PyProblem, bytes: &[u8]) -> PyResult<Self> {
        GradientField::from_bytes(&problem.0, bytes).map(Self).or_raise(py)
    }

    fn changes<'py>(&self, py: Python<'py>) -> Array1<'py> {
        PyArray1::from_slice(py, self.0.changes())
    }

    fn gradient<'py>(&self, x: Any<'_, 'py>) -> PyResult<Array2<'py>> {
        Ok(array(x.py(), on_rows(x, |rows| self.0.gradient_rows(rows))?.as_ref()))
    }

    fn control<'py>(&self, x: Any<'_, 'py>) -> PyResult<Array2<'py>> {
        Ok(array(x.py(), on_rows(x, |rows| self.0.control_rows(rows))?.as_ref()))
    }

    fn value<'py>(&self, x: Any<'_, 'py>) -> PyResult<Array1<'py>> {
        Ok(PyArray1::from_vec(x.py(), on_rows(x, |rows| self.0.value_rows(rows))?))
    }
}

fn on_rows<T: Send>(
    x: Any,
    job: impl FnOnce(faer::MatRef<f64>) -> Result<T, Error> + Send,
) -> PyResult<T> {
    let rows = Matrix::new("x", x)?;
    let rows = rows.view();
    bridge::run(x.py(), || job(rows))
}

pub fn parametric_fields(py: Python, found: ParametricFeedback) -> PyResult<Dict> {
    fields!(py,
        times: found.times.into_pyarray(py),
        theta: array(py, found.parameters.as_ref()),
        cost: found.cost,
        standard_error: found.standard_error,
        history: found.history.into_pyarray(py),
    )
}

#[pyfunction]
fn solve_parametric<'py>(
    problem: &PyProblem,
    family: &PyFunction,
    theta: Any,
    settings: &Dict<'py>,
) -> PyResult<Dict<'py>> {
    let (py, solver) = (settings.py(), ParametricSolver::read(settings)?);
    let theta = Vector::new("theta", theta)?;
    let theta = theta.view();
    parametric_fields(py, bridge::run(py, || solver.solve(&problem.0, &family.0, theta))?)
}
