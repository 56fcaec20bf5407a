//! The grid solver.

use core_linalg::check;
use core_linalg::save::Format;
use hjb_deterministic::Error;
use hjb_deterministic::grid::{GridSolution, GridSolver};
use numpy::PyArray1;
use pyo3::prelude::*;

use super::problem::PyProblem;
use crate::bridge::{self, Matrix, OrRaise};

const FORMAT: Format = Format { kind: "grid-solution", version: 1 };

#[pyclass(frozen, name = "Grid")]
pub struct PyGrid(pub GridSolution);

#[pymethods]
impl PyGrid {
    #[new]
    fn new(problem: &PyProblem, effort: &Bound<PyAny>, second_order: bool) -> PyResult<Self> {
        let solver = GridSolver { effort: bridge::number("effort", effort)?, second_order };
        bridge::run(effort.py(), || solver.solve(&problem.0)).map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        FORMAT.from_bytes(bytes).map(Self).map_err(Error::Save).or_raise(py)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        FORMAT.to_bytes(&self.0).map_err(Error::Save).or_raise(py)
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

    /// The value or the gradient at each row, end to end.
    fn evaluate<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        gradient: bool,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (py, rows, grid) = (x.py(), Matrix::new("x", x)?, &self.0.value);
        let (rows, mut state) = (rows.view(), vec![0.0; grid.axes().len()]);
        check::matrix("x", rows, rows.nrows(), state.len()).or_raise(py)?;
        let width = if gradient { state.len() } else { 1 };
        let mut out = vec![0.0; width * rows.nrows()];
        for (row, out) in rows.row_iter().zip(out.chunks_mut(width)) {
            state.iter_mut().zip(row.iter()).for_each(|(state, x)| *state = *x);
            if gradient {
                grid.gradient(&state, out)
            } else {
                out[0] = grid.value(&state)
            }
            if out.iter().any(|entry| !entry.is_finite()) {
                return Err(Error::Undefined { state }).or_raise(py);
            }
        }
        Ok(PyArray1::from_vec(py, out))
    }
}
