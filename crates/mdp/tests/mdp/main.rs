//! The crate's tests, through its public interface.

mod approximation;
mod cases;
mod hostile;
mod large;
mod learning;
mod saving;
mod support;
mod theorems;
mod undiscounted;
