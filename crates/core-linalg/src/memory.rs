//! How much memory a call may use, and whether the system will grant it.
//!
//! A refused allocation aborts a Rust program, so large work asks first, through
//! [`check::memory`](crate::check::memory).

use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

use faer::{Accum, Mat};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::dense::Real;
pub use crate::pages::HugePages;

/// The limit that the user has set, or zero.
static CHOSEN: AtomicU64 = AtomicU64::new(0);

/// The size of the last large grant, which its caller may not have allocated yet.
static PROMISED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static HAS_BUFFER: Cell<bool> = const { Cell::new(false) };
}

/// The size of a thread's buffer, with a margin. It is twice all the last-level caches together.
static BUFFER: LazyLock<usize> = LazyLock::new(|| {
    // Processors that have several such caches give each core about this much.
    const CACHE_PER_CORE: usize = 4 << 20;
    let [.., one] = *gemm_common::cache::CACHE_INFO;
    let cores = System::physical_core_count().unwrap_or(1);
    2 * one.cache_bytes.max(cores * CACHE_PER_CORE) + LARGE as usize
});

/// Smaller requests are too frequent to test with a trial allocation.
const LARGE: f64 = (16 << 20) as f64;

/// The most working memory that one call may ask for, in bytes.
///
/// Unless it has been set, it is the machine's memory, or that of the process's control group if
/// that is less.
pub fn limit() -> f64 {
    static OWN: LazyLock<u64> = LazyLock::new(|| of_this_process().unwrap_or(u64::MAX));
    match CHOSEN.load(Relaxed) {
        0 => *OWN as f64,
        chosen => chosen as f64,
    }
}

/// Sets [`limit`] for the whole process. `None` restores the default.
pub fn set_limit(bytes: Option<u64>) {
    CHOSEN.store(bytes.map_or(0, |bytes| bytes.max(1)), Relaxed);
}

fn of_this_process() -> Option<u64> {
    let (mut system, own) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    let nothing = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, nothing);
    let group = system.process(own).and_then(|process| process.cgroup_limits());
    Some(group.map_or(u64::MAX, |group| group.total_memory).min(system.total_memory()))
}

/// Whether this thread can start work that needs so many bytes.
pub(crate) fn has_room(bytes: f64) -> bool {
    if bytes < LARGE && CHOSEN.load(Relaxed) == 0 {
        return allocate_buffer(0);
    }
    let fits = bytes <= limit() && allocate_buffer(0) && reserve(bytes as usize).is_some();
    if fits {
        PROMISED.store(bytes as usize, Relaxed);
    }
    fits
}

/// The bytes that this thread still needs for any work at all.
pub(crate) fn overhead() -> f64 {
    if HAS_BUFFER.get() { 0.0 } else { *BUFFER as f64 }
}

/// Whether this thread has the memory to take part in shared work. Each thread tests once, and one
/// at a time, because the trial allocation could make a working thread's own allocation fail.
pub(crate) fn has_room_to_help() -> bool {
    static TURN: Mutex<()> = Mutex::new(());
    thread_local! {
        static CAN_HELP: bool = {
            let _turn = TURN.lock();
            allocate_buffer(PROMISED.load(Relaxed))
        };
    }
    CAN_HELP.with(|can| *can)
}

/// Keeps the memory that was promised to running work from being taken by new threads, until the
/// result is dropped. There is none if that memory has gone already.
pub(crate) fn hold_promised() -> Option<Vec<u8>> {
    reserve(PROMISED.load(Relaxed) + LARGE as usize)
}

/// Address space that is held until it is dropped. No page of it is touched.
fn reserve(bytes: usize) -> Option<Vec<u8>> {
    let mut held = Vec::new();
    held.try_reserve_exact(bytes).ok()?;
    Some(black_box(held))
}

/// Gets this thread its buffer for matrix products, if that leaves `spare` bytes. faer would
/// allocate it in the middle of the first product, and abort if it could not.
fn allocate_buffer(spare: usize) -> bool {
    /// faer multiplies smaller matrices without the buffer.
    const ORDER: usize = 17;

    if !HAS_BUFFER.get() && reserve(*BUFFER).zip(reserve(spare)).is_some() {
        let (a, mut product) = (Mat::zeros(ORDER, ORDER), Mat::zeros(ORDER, ORDER));
        f64::tile(product.as_mut(), false, Accum::Replace, a.as_ref(), a.as_ref(), 1.0);
        HAS_BUFFER.set(true);
    }
    HAS_BUFFER.get()
}
