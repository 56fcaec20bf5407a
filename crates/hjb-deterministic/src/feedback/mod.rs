//! Near-optimal feedback laws: finding them, testing them and using them.

mod batch;
mod contest;
mod frame;
mod law;
mod paths;
mod report;
mod simulate;
mod solver;
mod stand_in;
mod starts;
pub mod stochastic;
mod symmetry;
mod training;

pub use law::{Controller, Law, Method, Quantity};
pub use report::{Gap, Report, Tally};
pub use simulate::{Simulation, Trajectory};
pub use solver::{Solver, solve};
