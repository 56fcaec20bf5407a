//! The native half of the Python package `covalue`. It converts, and computes nothing.

#![allow(dead_code, unused_imports, reason = "scaffolding")]

mod bridge;
#[cfg(feature = "deep")]
mod deep;
#[cfg(feature = "hjb")]
mod hjb;
#[cfg(feature = "mdp")]
mod mdp;
#[cfg(feature = "sgd")]
mod sgd;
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
    #[cfg(feature = "deep")]
    deep::register(module)?;

    #[cfg(feature = "hjb")]
    hjb::register(module)?;

    #[cfg(feature = "kernel")]
    kernel::register(module)?;

    #[cfg(feature = "mdp")]
    mdp::register(module)?;

    #[cfg(feature = "hjb")]
    riccati::register(module)?;

    #[cfg(feature = "sgd")]
    sgd::register(module)?;

    trace::register(module)?;

    Ok(())
}
