//! The crate's tests, through its public interface.

mod approximation;
mod cases;
mod constrained;
mod hostile;
mod large;
mod learning;
mod ranks;
mod saving;
mod scales;
mod steps;
mod support;
mod theorems;
mod totals;
mod undiscounted;
