//! The numerics that covalue's method crates share.
//!
//! Users rarely name this crate: each method crate re-exports what its signatures need.

pub mod check;
pub mod dense;
pub mod parallel;
pub mod progress;

pub use faer;
