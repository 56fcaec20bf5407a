//! What every subject's binding shares: arguments in, arrays and errors out, and a way to run.

mod convert;
mod errors;
pub mod exit;
mod run;
mod settings;

pub(crate) use convert::fields;
pub use convert::{Any, Array1, Array2, Dict, Matrix, Vector, array};
pub use convert::{choice, count, flag, number, optional, path, seed};
pub use errors::{ConvergenceError, Error, InputError, NoSolutionError, PairError};
pub use errors::{OrRaise, Raise, stopped};
pub use run::run;
pub use settings::{Named, Setting, Settings};
pub(crate) use settings::{named, settings};

/// Adds functions to a module.
macro_rules! add_functions {
    ($module:expr, $($function:path),* $(,)?) => {
        $($module.add_function(pyo3::wrap_pyfunction!($function, $module)?)?;)*
    };
}

pub(crate) use add_functions;
