//! The numerics that covalue's method crates share.
//!
//! Users rarely name this crate: each method crate re-exports what its signatures need.

pub mod check;
pub mod dense;
pub mod dynamics;
#[cfg(feature = "hostile")]
pub mod hostile;
pub mod kernel;
pub mod krylov;
pub mod memory;
pub mod optimize;
mod packed;
mod pages;
pub mod parallel;
pub mod progress;
pub mod random;
pub mod save;
pub mod simd;
pub mod trace;

pub use faer;
