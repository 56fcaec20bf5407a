//! The survey's own methods, by name.

pub mod iteration;
pub mod splitting;
pub mod stochastic;
