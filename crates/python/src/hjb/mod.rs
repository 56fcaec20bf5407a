//! `covalue.hjb`: nonlinear control problems and their solvers.

mod errors;
mod evidence;
mod grid;
mod iteration;
mod law;
mod paper;
mod plan;
mod problem;
mod rows;
mod stochastic;

use pyo3::prelude::*;

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    let module = PyModule::new(parent.py(), "hjb")?;
    module.add_class::<problem::PyRegion>()?;
    module.add_class::<problem::PyProblem>()?;
    grid::register(&module)?;
    iteration::register(&module)?;
    law::register(&module)?;
    paper::register(&module)?;
    plan::register(&module)?;
    stochastic::register(&module)?;
    parent.add_submodule(&module)
}
