//! The native half of `covalue.deep`.

mod identify;
mod model;
mod training;

use deep_control::{Error, Flow, Objective, Trainer};
use pyo3::prelude::*;

use crate::bridge::{
    self, ConvergenceError, NoSolutionError, Raise, Settings, add_functions, stopped,
};

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    let module = PyModule::new(parent.py(), "deep")?;
    module.add_class::<model::PyStage>()?;
    module.add_class::<model::PyNetwork>()?;
    module.add_class::<identify::PyPlant>()?;
    module.add_class::<training::PyObjective>()?;
    add_functions!(&module, model::usual_width, training::train, training::descend);
    add_functions!(&module, training::value, training::gradient_into, training::inspect);
    add_functions!(&module, training::successive_approximation, model::activation_for_classes);
    module.add("USUAL_LAYERS", Flow::USUAL_LAYERS)?;
    module.add("USUAL_HORIZON", Flow::USUAL_HORIZON)?;
    module.add("USUAL_STEPS", Flow::USUAL_STEPS)?;
    module.add("OBJECTIVE", Objective::defaults(parent.py())?)?;
    module.add("TRAINER", Trainer::defaults(parent.py())?)?;
    parent.add_submodule(&module)
}

impl Raise for Error {
    fn raise(self, py: Python) -> PyErr {
        let message = self.to_string();
        match self {
            Error::Input(error) => error.raise(py),
            Error::Save(error) => error.raise(py),
            Error::NotFinite { .. } | Error::Unintegrable { .. } => {
                NoSolutionError::new_err((message, "not_finite"))
            }
            Error::CoarseSteps { .. } => ConvergenceError::new_err((message,)),
            Error::Unidentified { last, .. } => stopped(message, identify::identified(py, &last)),
            Error::NoLipschitzBound { .. } => NoSolutionError::new_err((message, "no_bound")),
            Error::Diverged { last }
            | Error::NotConverged { last }
            | Error::Unresolved { last } => stopped(message, training::fit(py, *last)),
            _ => bridge::Error::new_err(message),
        }
    }
}
