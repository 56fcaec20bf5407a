//! The splitting method and Theorem 2.

use hjb_deterministic::splitting::{
    Method, Splitting, SplittingSolution, SplittingSteps, Transport,
};
use hjb_deterministic::theorem::Constants;
use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::problem::PyRegion;
use crate::bridge::{self, Any, Dict, OrRaise, Setting, Settings, Vector};
use crate::bridge::{add_functions, fields, named, number, settings};

named!(Method {
    "sweeping" => Sweeping,
    "repaired" => Repaired,
    "sequential" => Sequential,
    "printed" => Printed,
});
settings!(Splitting { method, tol = tolerance, max_iterations });

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, certify);
    module.add("SPLITTING", Splitting::defaults(module.py())?)?;
    module.add_class::<PyTransport>()?;
    module.add_class::<PySteps>()
}

pub fn splitting_fields(py: Python, found: SplittingSolution) -> PyResult<Dict> {
    fields!(py,
        values: found.values.into_pyarray(py),
        error_bound: found.error_bound,
        iterations: found.iterations,
    )
}

#[pyclass(frozen, name = "Transport")]
pub struct PyTransport(Transport);

#[pymethods]
impl PyTransport {
    #[new]
    fn new(
        region: &PyRegion,
        shape: Vec<usize>,
        discount_rate: Any,
        velocity: Any,
        source: Any,
    ) -> PyResult<Self> {
        let (py, alpha) = (source.py(), number("discount_rate", discount_rate)?);
        let (velocity, source) =
            (Vector::new("velocity", velocity)?, Vector::new("source", source)?);
        Transport::new(&region.0, &shape, alpha, velocity.view(), source.view())
            .map(Self)
            .or_raise(py)
    }

    fn solve<'py>(&self, settings: &Dict<'py>) -> PyResult<Dict<'py>> {
        let (py, splitting) = (settings.py(), Splitting::read(settings)?);
        splitting_fields(py, bridge::run(py, || splitting.solve(&self.0))?)
    }

    fn steps(&self, method: Any) -> PyResult<PySteps> {
        Ok(PySteps(SplittingSteps::new(&self.0, Method::read("method", method)?)))
    }
}

#[pyclass(name = "SplittingSteps")]
struct PySteps(SplittingSteps);

#[pymethods]
impl PySteps {
    fn step<'py>(&mut self, py: Python<'py>) -> PyResult<Dict<'py>> {
        splitting_fields(py, py.detach(|| self.0.step().clone()))
    }
}

#[pyfunction]
fn certify<'py>(
    discount_rate: Any,
    drift_slope: Any,
    drift_curvature: Any,
    cost_curvature: Any,
    authority: Any,
    tol: Any<'_, 'py>,
) -> PyResult<Dict<'py>> {
    let constants = Constants {
        drift_slope: number("drift_slope", drift_slope)?,
        drift_curvature: number("drift_curvature", drift_curvature)?,
        cost_curvature: number("cost_curvature", cost_curvature)?,
        authority: number("authority", authority)?,
    };
    let py = tol.py();
    let found = constants.certify(number("discount_rate", discount_rate)?).or_raise(py)?;
    fields!(py,
        growth: found.growth,
        lipschitz: found.lipschitz,
        contraction: found.contraction,
        iterations: found.iterations(number("tol", tol)?).or_raise(py)?,
        least_discount_rate: constants.least_discount_rate().or_raise(py)?,
    )
}
