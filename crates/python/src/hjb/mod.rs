//! `covalue.hjb`: nonlinear control problems and their solvers.

mod errors;
mod evidence;
mod grid;
mod iteration;
mod law;
mod paper;
mod plan;
mod problem;
mod stochastic;

use pyo3::prelude::*;

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    let module = PyModule::new(parent.py(), "hjb")?;
    module.add_class::<problem::PyRegion>()?;
    module.add_class::<problem::PyProblem>()?;
    module.add_class::<plan::PyPlanner>()?;
    module.add_class::<plan::PyPlans>()?;
    module.add_class::<grid::PyGrid>()?;
    module.add_class::<iteration::PyIteration>()?;
    module.add_class::<iteration::PyIterate>()?;
    module.add_class::<paper::PyTransport>()?;
    module.add_function(wrap_pyfunction!(paper::certify, &module)?)?;
    module.add_class::<law::PyLaw>()?;
    module.add_class::<stochastic::PyGradientField>()?;
    module.add_function(wrap_pyfunction!(stochastic::solve_parametric, &module)?)?;
    parent.add_submodule(&module)
}
