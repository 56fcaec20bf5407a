//! What a problem looks like near rest: its equilibria, its regulator, and the pace of its paths.

pub mod equilibrium;
pub mod frame;
pub mod guesses;
pub mod limits;
pub mod linearization;
pub mod origin;
mod stationarity;
pub mod symmetry;

pub(crate) use crate::riccati::modes;
