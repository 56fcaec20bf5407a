//! Riccati and Hamilton-Jacobi-Bellman equations: linear and nonlinear feedback laws.

pub mod riccati;

pub use core_linalg::{
    check::{Fault, InputError},
    progress,
};
pub use faer;
