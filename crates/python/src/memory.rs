//! The limit on memory, for `covalue._memory`.

use core_linalg::{check, memory};
use pyo3::prelude::*;

use crate::bridge::{OrRaise, add_functions};

#[pyfunction]
fn memory_limit() -> u64 {
    memory::limit() as u64
}

#[pyfunction]
fn set_memory_limit(bytes: Option<u64>) {
    memory::set_limit(bytes);
}

#[pyfunction]
fn check_memory(py: Python, name: &str, bytes: f64) -> PyResult<()> {
    check::memory(name, bytes).or_raise(py)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, memory_limit, set_memory_limit, check_memory);
    Ok(())
}
