//! What a problem looks like near rest: its equilibria, its regulator and its scales.

pub mod equilibrium;
pub mod frame;
pub mod linearization;
pub mod modes;
pub mod symmetry;
