//! Unconstrained minimisers. Each is driven a step at a time, so that the caller decides when to
//! stop and what to record.

mod adam;
mod lbfgs;
mod line_search;

pub use adam::Adam;
pub use lbfgs::Lbfgs;
