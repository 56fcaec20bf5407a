//! `covalue.mdp`.

mod approximate;
mod arrays;
mod chain;
mod continuous;
mod convert;
mod errors;
mod learning;
mod model;
mod ranks;
mod variants;

use mdp::{Checkpoints, Evaluator, Method, Model, Solver};
use pyo3::prelude::*;

use crate::bridge::Settings;

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    let module = PyModule::new(parent.py(), "mdp")?;
    module.add_class::<model::PyModel>()?;
    module.add_class::<chain::PyChain>()?;
    module.add_class::<ranks::PyRanks>()?;
    module.add("SOLVER", Solver::defaults(parent.py())?)?;
    module.add("USUAL_SWEEPS", Method::USUAL_SWEEPS)?;
    module.add("USUAL_INTERVAL", Checkpoints::USUAL_INTERVAL.as_secs_f64())?;
    module.add("USUAL_EPISODE_LENGTH", Model::USUAL_EPISODE_LENGTH)?;
    module.add("USUAL_PASSES", Evaluator::USUAL_PASSES)?;
    approximate::register(&module)?;
    continuous::register(&module)?;
    learning::register(&module)?;
    variants::register(&module)?;
    parent.add_submodule(&module)
}
