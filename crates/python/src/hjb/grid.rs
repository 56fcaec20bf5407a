//! The grid solver.

use hjb_deterministic::grid::{GridSolution, GridSolver};
use numpy::PyArray1;
use pyo3::prelude::*;

use super::problem::PyProblem;
use super::rows::GivenRows;
use crate::bridge::{self, Any, Array1, Array2, Dict, OrRaise, Settings, array, fields, settings};

settings!(GridSolver { effort, second_order });

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("GRID_SOLVER", GridSolver::defaults(module.py())?)?;
    module.add_class::<PyGrid>()
}

#[pyclass(frozen, name = "Grid")]
pub struct PyGrid(pub GridSolution);

#[pymethods]
impl PyGrid {
    #[new]
    fn new(problem: &PyProblem, settings: &Dict, start: Option<&Self>) -> PyResult<Self> {
        let solver = GridSolver::read(settings)?;
        let job = || match start {
            Some(start) => solver.solve_from(&problem.0, &start.0),
            None => solver.solve(&problem.0),
        };
        bridge::run(settings.py(), job).map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        GridSolution::from_bytes(bytes).map(Self).or_raise(py)
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        self.0.to_bytes().or_raise(py)
    }

    fn axes<'py>(&self, py: Python<'py>) -> Vec<Array1<'py>> {
        self.0.value.axes().iter().map(|axis| PyArray1::from_slice(py, axis.nodes())).collect()
    }

    fn values<'py>(&self, py: Python<'py>) -> Array1<'py> {
        PyArray1::from_vec(py, self.0.node_values())
    }

    fn evidence<'py>(&self, py: Python<'py>) -> PyResult<Dict<'py>> {
        fields!(py,
            refinement_change: self.0.refinement_change,
            tolerance: self.0.tolerance,
            meets_tolerance: self.0.meets_tolerance(),
            iteration_change: self.0.iteration_change,
            escaped: self.0.escaped,
            iterations: self.0.iterations,
            sweeps: self.0.sweeps,
        )
    }

    fn value<'py>(&self, x: Any<'_, 'py>, parameters: Any, time: Any) -> PyResult<Array1<'py>> {
        let values = GivenRows::new(x, parameters, time)?.run(|rows| self.0.value_rows(rows))?;
        Ok(PyArray1::from_vec(x.py(), values))
    }

    fn stops<'py>(
        &self,
        x: Any<'_, 'py>,
        parameters: Any,
        time: Any,
    ) -> PyResult<Bound<'py, PyArray1<bool>>> {
        let stops = GivenRows::new(x, parameters, time)?.run(|rows| self.0.stops(rows))?;
        Ok(PyArray1::from_vec(x.py(), stops))
    }

    fn gradient<'py>(&self, x: Any<'_, 'py>, parameters: Any, time: Any) -> PyResult<Array2<'py>> {
        let gradients =
            GivenRows::new(x, parameters, time)?.run(|rows| self.0.gradient_rows(rows))?;
        Ok(array(x.py(), gradients.as_ref()))
    }

    fn control<'py>(
        &self,
        problem: &PyProblem,
        x: Any<'_, 'py>,
        parameters: Any,
        time: Any,
    ) -> PyResult<Array2<'py>> {
        let rows = GivenRows::new(x, parameters, time)?;
        Ok(array(x.py(), rows.run(|rows| self.0.control_rows(&problem.0, rows))?.as_ref()))
    }

    fn distribution<'py>(&self, py: Python<'py>, problem: &PyProblem) -> PyResult<Array1<'py>> {
        Ok(PyArray1::from_vec(py, bridge::run(py, || self.0.distribution(&problem.0))?))
    }
}
