//! Brings daemon threads out of native code before the interpreter shuts down.
//!
//! Python ends such a thread by unwinding its stack, which aborts the process if Rust frames are on
//! it. So at exit their calls are cancelled with `SystemExit`, and waited for.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use pyo3::exceptions::PySystemExit;
use pyo3::prelude::*;

/// A call that takes longer to stop is stuck in the user's code, and must not hold the exit up.
const PATIENCE: Duration = Duration::from_secs(2);

static EXITING_THREAD: OnceLock<ThreadId> = OnceLock::new();
static CALLS: AtomicUsize = AtomicUsize::new(0);

/// Fails once another thread has begun the interpreter's exit.
pub fn check() -> PyResult<()> {
    match EXITING_THREAD.get() {
        Some(&exiting) if exiting != thread::current().id() => Err(PySystemExit::new_err(())),
        _ => Ok(()),
    }
}

/// Calls Python from a job that has released the GIL.
pub fn attach<T>(call: impl FnOnce(Python) -> PyResult<T>) -> PyResult<T> {
    check()?;
    Python::attach(call)
}

/// A native call that may run Python's code, or release the GIL. The exit waits while it lives.
pub struct Call(());

impl Call {
    pub fn begin() -> PyResult<Self> {
        CALLS.fetch_add(1, SeqCst);
        let call = Self(());
        check().map(|()| call)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        CALLS.fetch_sub(1, SeqCst);
    }
}

#[pyfunction]
fn stop_other_threads(py: Python) {
    EXITING_THREAD.get_or_init(|| thread::current().id());
    let start = Instant::now();
    while CALLS.load(SeqCst) > 0 && start.elapsed() < PATIENCE {
        py.detach(|| thread::sleep(Duration::from_millis(1)));
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    let hook = wrap_pyfunction!(stop_other_threads, module)?;
    module.py().import("atexit")?.call_method1("register", (hook,)).map(drop)
}
