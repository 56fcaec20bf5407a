//! The splitting method and Theorem 2.

use hjb_deterministic::splitting::{
    Method, Splitting, SplittingSolution, SplittingSteps, Transport,
};
use hjb_deterministic::theorem::Constants;
use numpy::PyArray1;
use pyo3::prelude::*;

use super::problem::PyRegion;
use crate::bridge::{self, OrRaise, Vector};

type SplittingFields = (Py<PyArray1<f64>>, f64, usize);

pub fn splitting_fields(py: Python, solution: SplittingSolution) -> SplittingFields {
    (PyArray1::from_vec(py, solution.values).unbind(), solution.error_bound, solution.iterations)
}

fn method(name: &Bound<PyAny>) -> PyResult<Method> {
    let choices = [
        ("sweeping", Method::Sweeping),
        ("repaired", Method::Repaired),
        ("sequential", Method::Sequential),
        ("printed", Method::Printed),
    ];
    bridge::choice("method", name, &choices)
}

#[pyclass(frozen, name = "Transport")]
pub struct PyTransport(Transport);

#[pymethods]
impl PyTransport {
    #[new]
    fn new(
        region: &PyRegion,
        shape: Vec<usize>,
        discount_rate: &Bound<PyAny>,
        velocity: &Bound<PyAny>,
        source: &Bound<PyAny>,
    ) -> PyResult<Self> {
        let (py, alpha) = (source.py(), bridge::number("discount_rate", discount_rate)?);
        let (velocity, source) =
            (Vector::new("velocity", velocity)?, Vector::new("source", source)?);
        Transport::new(&region.0, &shape, alpha, velocity.view(), source.view())
            .map(Self)
            .or_raise(py)
    }

    fn solve(
        &self,
        name: &Bound<PyAny>,
        tol: &Bound<PyAny>,
        max_iterations: &Bound<PyAny>,
    ) -> PyResult<SplittingFields> {
        let method = Splitting {
            method: method(name)?,
            tolerance: bridge::number("tol", tol)?,
            max_iterations: bridge::count("max_iterations", max_iterations)?,
        };
        Ok(splitting_fields(tol.py(), bridge::run(tol.py(), || method.solve(&self.0))?))
    }

    fn steps(&self, name: &Bound<PyAny>) -> PyResult<PySteps> {
        Ok(PySteps(SplittingSteps::new(&self.0, method(name)?)))
    }
}

#[pyclass(name = "SplittingSteps")]
struct PySteps(SplittingSteps);

#[pymethods]
impl PySteps {
    fn step(&mut self, py: Python) -> SplittingFields {
        splitting_fields(py, py.detach(|| self.0.step().clone()))
    }
}

/// The certificate's three numbers, the iterations to `tol`, and the least discount rate.
#[pyfunction]
pub fn certify(arguments: &Bound<PyAny>) -> PyResult<(f64, f64, f64, usize, f64)> {
    let (py, get) = (arguments.py(), |name| bridge::number(name, &arguments.get_item(name)?));
    let constants = Constants {
        drift_slope: get("drift_slope")?,
        drift_curvature: get("drift_curvature")?,
        cost_curvature: get("cost_curvature")?,
        authority: get("authority")?,
    };
    let found = constants.certify(get("discount_rate")?).or_raise(py)?;
    let iterations = found.iterations(get("tol")?).or_raise(py)?;
    let least = constants.least_discount_rate().or_raise(py)?;
    Ok((found.growth, found.lipschitz, found.contraction, iterations, least))
}
