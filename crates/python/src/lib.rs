//! The native half of the Python package `covalue`. It converts, and computes nothing.

#![allow(dead_code, unused_imports, reason = "scaffolding")]

mod bridge;
#[cfg(feature = "hjb")]
mod hjb;
mod trace;

#[cfg(feature = "hjb")]
mod riccati;

#[cfg(feature = "kernel")]
mod kernel;

use pyo3::prelude::*;

/// The module `covalue._native`, with a submodule for each subject.
#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    // deep

    #[cfg(feature = "hjb")]
    hjb::register(module)?;

    #[cfg(feature = "kernel")]
    kernel::register(module)?;

    // mdp

    #[cfg(feature = "hjb")]
    riccati::register(module)?;

    // sgd

    trace::register(module)?;

    Ok(())
}
