//! Runs a solver without the GIL, while Ctrl-C and `covalue.progress` keep working.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::{Duration, Instant};

use core_linalg::check;
use core_linalg::progress::{self, Progress};
use pyo3::prelude::*;

use super::errors::{OrRaise, Raise};
use super::exit;

/// Taking the GIL can cost milliseconds when other threads want it, so it is done rarely.
const POLL: Duration = Duration::from_millis(100);

fn poll(py: Python, now: Progress) -> PyResult<()> {
    py.check_signals()?;
    let module = py.import("covalue._progress")?;
    module.call_method1("notify", (now.task, now.done, now.total)).map(drop)
}

/// Runs `job` with the GIL released. An exception from a signal handler or from the user's
/// observer cancels it, and is raised in its place.
pub fn run<T: Send, E: Raise + Send>(
    py: Python,
    job: impl FnOnce() -> Result<T, E> + Send,
) -> PyResult<T> {
    let _call = exit::Call::begin()?;
    check::memory("the call", 0.0).or_raise(py)?;
    let (result, interruption) = py.detach(|| {
        let interruption = Rc::new(Cell::new(None));
        let (slot, mut polled) = (Rc::clone(&interruption), Instant::now());
        let observer = move |now| {
            if polled.elapsed() >= POLL {
                if let Err(error) = exit::attach(|py| poll(py, now)) {
                    slot.set(Some(error));
                    return ControlFlow::Break(());
                }
                polled = Instant::now();
            }
            ControlFlow::Continue(())
        };
        (progress::observe(observer, job), interruption.take())
    });
    interruption.map_or_else(|| result.or_raise(py), Err)
}
