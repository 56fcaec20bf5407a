//! The native half of the Python package `covalue`. It converts, and computes nothing.

mod bridge;
mod deep;
mod hjb;
mod kernel;
mod mdp;
mod memory;
mod riccati;
mod sgd;
mod trace;

use core_linalg::memory::HugePages;
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

/// The module `covalue._native`, with a submodule for each subject.
#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    bridge::exit::register(module)?;
    deep::register(module)?;
    hjb::register(module)?;
    kernel::register(module)?;
    mdp::register(module)?;
    memory::register(module)?;
    riccati::register(module)?;
    sgd::register(module)?;
    trace::register(module)?;
    Ok(())
}
