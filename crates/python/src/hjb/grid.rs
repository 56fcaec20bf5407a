//! The grid solver.

use faer::Mat;
use hjb_deterministic::grid::{GridSolution, GridSolver};
use hjb_deterministic::{Error, Rows};
use numpy::{PyArray1, PyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::problem::PyProblem;
use crate::bridge::{self, Matrix, OrRaise, Vector};

#[pyclass(frozen, name = "Grid")]
pub struct PyGrid(pub GridSolution);

/// The states, the parameters and the times.
type Given<'py> = [Bound<'py, PyAny>; 3];

fn on_rows<T: Send>(
    [x, parameters, time]: &Given,
    job: impl FnOnce(Rows) -> Result<T, Error> + Send,
) -> PyResult<T> {
    let (states, times) = (Matrix::new("x", x)?, Vector::optional("time", time)?);
    let parameters = Matrix::optional("parameters", parameters)?;
    let (parameters, times) =
        (parameters.as_ref().map(Matrix::view), times.as_ref().map(Vector::view));
    let rows = Rows { states: states.view(), parameters, times };
    bridge::run(x.py(), || job(rows))
}

fn matrix<'py>(
    given: Given<'py>,
    job: impl FnOnce(Rows) -> Result<Mat<f64>, Error> + Send,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    Ok(bridge::array(given[0].py(), on_rows(&given, job)?.as_ref()))
}

#[pymethods]
impl PyGrid {
    #[new]
    fn new(
        problem: &PyProblem,
        effort: &Bound<PyAny>,
        second_order: &Bound<PyAny>,
        start: Option<&Self>,
    ) -> PyResult<Self> {
        let second_order = bridge::flag("second_order", second_order)?;
        let solver = GridSolver { effort: bridge::number("effort", effort)?, second_order };
        let job = || match start {
            Some(start) => solver.solve_from(&problem.0, &start.0),
            None => solver.solve(&problem.0),
        };
        bridge::run(effort.py(), job).map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        GridSolution::from_bytes(bytes).map(Self).or_raise(py)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        self.0.to_bytes().or_raise(py)
    }

    fn axes<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyArray1<f64>>> {
        self.0.value.axes().iter().map(|axis| PyArray1::from_slice(py, axis.nodes())).collect()
    }

    fn values<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_vec(py, self.0.node_values())
    }

    fn evidence<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (at, fields) = (&self.0, PyDict::new(py));
        fields.set_item("refinement_change", at.refinement_change)?;
        fields.set_item("tolerance", at.tolerance)?;
        fields.set_item("meets_tolerance", at.meets_tolerance())?;
        fields.set_item("iteration_change", at.iteration_change)?;
        fields.set_item("escaped", at.escaped)?;
        fields.set_item("iterations", at.iterations)?;
        fields.set_item("sweeps", at.sweeps)?;
        Ok(fields)
    }

    fn value<'py>(&self, given: Given<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(PyArray1::from_vec(given[0].py(), on_rows(&given, |rows| self.0.values(rows))?))
    }

    fn stops<'py>(&self, given: Given<'py>) -> PyResult<Bound<'py, PyArray1<bool>>> {
        Ok(PyArray1::from_vec(given[0].py(), on_rows(&given, |rows| self.0.stops(rows))?))
    }

    fn gradient<'py>(&self, given: Given<'py>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        matrix(given, |rows| self.0.gradients(rows))
    }

    fn control<'py>(
        &self,
        problem: &PyProblem,
        given: Given<'py>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        matrix(given, |rows| self.0.controls(&problem.0, rows))
    }

    fn distribution<'py>(
        &self,
        py: Python<'py>,
        problem: &PyProblem,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(PyArray1::from_vec(py, bridge::run(py, || self.0.distribution(&problem.0))?))
    }
}
