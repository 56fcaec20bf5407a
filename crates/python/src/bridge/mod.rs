//! What every subject's binding shares: arguments in, arrays and errors out, and a way to run.

mod convert;
mod errors;
pub mod exit;
mod run;

pub use convert::{Matrix, Vector, array, choice, count, flag, number, optional, path, seed};
pub use errors::{ConvergenceError, Error, InputError, NoSolutionError, OrRaise, PairError, Raise};
pub use run::run;
