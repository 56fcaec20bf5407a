//! Progress and cancellation, kept outside the algorithms.
//!
//! Every long loop calls [`report`]. A caller who wants to watch or stop a job wraps it in
//! [`observe`], which reaches nested solvers too.
//!
//! ```
//! use core_linalg::progress::{self, Cancelled};
//! use std::ops::ControlFlow::{Break, Continue};
//!
//! let job = || (0..100).try_for_each(|step| progress::report("counting", step, Some(100)));
//! let outcome = progress::observe(|now| if now.done < 3 { Continue(()) } else { Break(()) }, job);
//! assert_eq!(outcome, Err(Cancelled));
//! ```

use std::cell::Cell;
use std::ops::ControlFlow;

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// What the job is doing now.
    pub task: &'static str,
    /// The steps of that task that are finished.
    pub done: usize,
    /// The steps that it will take, if that is known.
    pub total: Option<usize>,
}

/// The observer asked the job to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cancelled by the observer")]
pub struct Cancelled;

type Observer = Box<dyn FnMut(Progress) -> ControlFlow<()>>;

thread_local! {
    static OBSERVER: Cell<Option<Observer>> = const { Cell::new(None) };
}

/// Puts an observer back when dropped, so that a panic leaves the thread as it was.
struct Restore(Option<Observer>);

impl Drop for Restore {
    fn drop(&mut self) {
        OBSERVER.set(self.0.take());
    }
}

/// Runs `job`, and calls `observer` on this thread with each report of progress.
///
/// Once the observer returns `Break`, every further report fails with [`Cancelled`].
pub fn observe<T>(
    mut observer: impl FnMut(Progress) -> ControlFlow<()> + 'static,
    job: impl FnOnce() -> T,
) -> T {
    let mut verdict = ControlFlow::Continue(());
    let _outer = Restore(OBSERVER.replace(Some(Box::new(move |progress| {
        verdict?;
        verdict = observer(progress);
        verdict
    }))));
    job()
}

/// Tells this thread's observer, if there is one, how far the job has come.
///
/// It costs a few nanoseconds, and may be called inside the jobs of [`crate::parallel`], where
/// the calling thread's share of them is heard.
pub fn report(task: &'static str, done: usize, total: Option<usize>) -> Result<(), Cancelled> {
    // The observer is out of its cell while it runs, so it may itself call a solver.
    let mut current = Restore(OBSERVER.take());
    match current.0.as_mut().map(|observer| observer(Progress { task, done, total })) {
        Some(ControlFlow::Break(())) => Err(Cancelled),
        _ => Ok(()),
    }
}
