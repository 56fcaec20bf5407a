//! Threads, where they pay.
//!
//! Callers cut their work into items by its size alone, never by the number of threads, so the
//! result is the same on any pool. The calling thread works too: short jobs do not wait for a
//! wake-up, and [`crate::progress`] reports reach the caller's observer.
//!
//! `work` is the whole job's cost in nanoseconds on one core, to within a factor of three.

use std::cell::Cell;
use std::convert::Infallible;
use std::error::Error;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use crate::memory;

/// Below this many nanoseconds, waking a thread costs more than it saves.
const WORTH_A_THREAD: f64 = 100_000.0;

/// How long the calling thread spins for its helpers before it sleeps.
const PATIENCE: Duration = Duration::from_micros(60);

thread_local! {
    static SHARING: Cell<bool> = const { Cell::new(false) };
}

/// Marks this thread as running shared items, so that loops nested in them stay on it. It holds
/// the previous mark, which it restores.
struct Sharing(bool);

impl Drop for Sharing {
    fn drop(&mut self) {
        SHARING.set(self.0);
    }
}

/// `0..count` in consecutive ranges of at most `size`.
pub fn blocks(count: usize, size: usize) -> impl Iterator<Item = Range<usize>> + Send {
    (0..count).step_by(size).map(move |start| start..count.min(start + size))
}

/// A block size that cuts `count` into an even number of nearly equal blocks, which two threads
/// finish together. It is a multiple of `step`, and about `most` at the largest.
pub(crate) fn even_share(count: usize, most: usize, step: usize) -> usize {
    count.div_ceil(count.div_ceil(2 * most).max(1) * 2).max(1).next_multiple_of(step)
}

/// How many threads a job of this cost gets from the current rayon pool.
pub fn threads(work: f64) -> usize {
    // A forked child inherits the pool but not its threads, and would wait for them for ever.
    static OWNER: OnceLock<u32> = OnceLock::new();
    let forked = || *OWNER.get_or_init(std::process::id) != std::process::id();
    if work < WORTH_A_THREAD || SHARING.get() || forked() || !has_pool() {
        return 1;
    }
    rayon::current_num_threads().min((2.0 * work / WORTH_A_THREAD) as usize)
}

/// Whether there are threads to share with. rayon would panic at each use of a pool that the
/// system did not let it start.
fn has_pool() -> bool {
    static STARTED: LazyLock<bool> = LazyLock::new(|| {
        let Some(_promised) = memory::hold_promised() else { return false };
        match rayon::ThreadPoolBuilder::new().build_global() {
            // The threads take their stacks, heaps and buffers now, while this one waits.
            Ok(()) => rayon::broadcast(|_| memory::has_room_to_help()).contains(&true),
            // Only the system's refusal has a source. The other error says that a pool is running.
            Err(why) => why.source().is_none(),
        }
    });
    rayon::current_thread_index().is_some() || *STARTED
}

/// Runs `worker` on the calling thread and on `helpers` more.
fn share(helpers: usize, worker: &(dyn Fn() + Sync)) {
    let marked = || {
        let _sharing = Sharing(SHARING.replace(true));
        worker();
    };
    if helpers == 0 {
        return worker();
    }
    let working = AtomicUsize::new(helpers);
    rayon::in_place_scope(|scope| {
        for _ in 0..helpers {
            scope.spawn(|_| {
                if memory::has_room_to_help() {
                    marked();
                }
                working.fetch_sub(1, Ordering::Relaxed);
            });
        }
        marked();
        // The scope would put this thread to sleep, and waking takes longer than most waits.
        let idle = Instant::now();
        while working.load(Ordering::Relaxed) > 0 && idle.elapsed() < PATIENCE {
            std::hint::spin_loop();
        }
    });
}

/// Calls `job` on each item, with a scratch value that `scratch` makes once per thread.
///
/// After a failure no further item starts, and the error of the earliest item is returned.
pub fn try_for_each_with<T, S, E: Send>(
    items: impl IntoIterator<Item = T, IntoIter: Send>,
    work: f64,
    scratch: impl Fn() -> S + Sync,
    job: impl Fn(&mut S, T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let items = items.into_iter().enumerate();
    let helpers = threads(work).min(items.size_hint().1.unwrap_or(usize::MAX)).saturating_sub(1);
    let queue = Mutex::new((items, None::<(usize, E)>));
    let lock = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    let next = || match &mut *lock() {
        (items, None) => items.next(),
        _ => None,
    };
    share(helpers, &|| {
        let mut state = None;
        while let Some((index, item)) = next() {
            if let Err(error) = job(state.get_or_insert_with(&scratch), item) {
                let failure = &mut lock().1;
                if failure.as_ref().is_none_or(|earlier| index < earlier.0) {
                    *failure = Some((index, error));
                }
            }
        }
    });
    lock().1.take().map_or(Ok(()), |failure| Err(failure.1))
}

/// Calls `job` on each item until one fails.
pub fn try_for_each<T, E: Send>(
    items: impl IntoIterator<Item = T, IntoIter: Send>,
    work: f64,
    job: impl Fn(T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    try_for_each_with(items, work, || (), |(), item| job(item))
}

/// Calls `job` on each item, with a scratch value that `scratch` makes once per thread.
pub fn for_each_with<T, S>(
    items: impl IntoIterator<Item = T, IntoIter: Send>,
    work: f64,
    scratch: impl Fn() -> S + Sync,
    job: impl Fn(&mut S, T) + Sync,
) {
    let Ok(()) = try_for_each_with(items, work, scratch, |state, item| {
        job(state, item);
        Ok::<(), Infallible>(())
    });
}

/// Calls `job` on each item.
pub fn for_each<T>(
    items: impl IntoIterator<Item = T, IntoIter: Send>,
    work: f64,
    job: impl Fn(T) + Sync,
) {
    for_each_with(items, work, || (), |(), item| job(item));
}

/// The results of `job` on each item, in the items' order, or the earliest failure.
pub fn try_map<T: Send, R: Send, E: Send>(
    items: impl IntoIterator<Item = T>,
    work: f64,
    job: impl Fn(T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let items: Vec<T> = items.into_iter().collect();
    let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
    try_for_each(items.into_iter().zip(&mut results), work, |(item, slot)| {
        job(item).map(|result| *slot = Some(result))
    })?;
    Ok(results.into_iter().flatten().collect())
}

/// The results of `job` on each item, in the items' order.
pub fn map<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: f64,
    job: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let Ok(results) = try_map(items, work, |item| Ok::<R, Infallible>(job(item)));
    results
}
