//! `covalue.hjb`: nonlinear control problems and their solvers.

mod errors;
mod grid;
mod iteration;
mod paper;
mod problem;

use pyo3::prelude::*;

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    let module = PyModule::new(parent.py(), "hjb")?;
    module.add_class::<problem::PyRegion>()?;
    module.add_class::<problem::PyProblem>()?;
    module.add_class::<grid::PyGrid>()?;
    module.add_class::<iteration::PyIteration>()?;
    module.add_class::<paper::PyTransport>()?;
    module.add_function(wrap_pyfunction!(paper::certify, &module)?)?;
    parent.add_submodule(&module)
}
