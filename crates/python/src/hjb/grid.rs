//! The grid solver.

use hjb_deterministic::grid::{GridSolution, GridSolver};
use numpy::{PyArray1, PyArray2};
use pyo3::prelude::*;

use super::problem::PyProblem;
use crate::bridge::{self, Matrix, OrRaise};

#[pyclass(frozen, name = "Grid")]
pub struct PyGrid(pub GridSolution);

#[pymethods]
impl PyGrid {
    #[new]
    fn new(
        problem: &PyProblem,
        effort: &Bound<PyAny>,
        second_order: &Bound<PyAny>,
    ) -> PyResult<Self> {
        let second_order = bridge::flag("second_order", second_order)?;
        let solver = GridSolver { effort: bridge::number("effort", effort)?, second_order };
        bridge::run(effort.py(), || solver.solve(&problem.0)).map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        GridSolution::from_bytes(bytes).map(Self).or_raise(py)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        self.0.to_bytes().or_raise(py)
    }

    /// The first node, the last, and the number of nodes.
    fn axes(&self) -> Vec<(f64, f64, usize)> {
        self.0.value.axes().iter().map(|axis| (axis.low, axis.high(), axis.cells + 1)).collect()
    }

    fn values<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, self.0.value.values())
    }

    fn evidence(&self) -> (f64, f64, f64, usize, usize) {
        let at = &self.0;
        (at.refinement_change, at.iteration_change, at.escaped, at.iterations, at.sweeps)
    }

    fn value<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (py, rows) = (x.py(), Matrix::new("x", x)?);
        let rows = rows.view();
        Ok(PyArray1::from_vec(py, bridge::run(py, || self.0.value.values_at(rows))?))
    }

    fn gradient<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (py, rows) = (x.py(), Matrix::new("x", x)?);
        let rows = rows.view();
        Ok(bridge::array(py, bridge::run(py, || self.0.value.gradients_at(rows))?.as_ref()))
    }
}
