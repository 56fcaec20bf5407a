//! An allocator that asks Linux to back large blocks with huge pages, as NumPy does for its arrays.
//!
//! A job that fills a large block once can spend a third of its time on faults of small pages.
#![allow(unsafe_code, reason = "an allocator is an unsafe trait")]

use std::alloc::{GlobalAlloc, Layout, System};

/// The system's allocator, with huge pages for large blocks.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: core_linalg::memory::HugePages = core_linalg::memory::HugePages;
///
/// let mut grown = vec![1u8; 5 << 20];
/// grown.resize(50 << 20, 2);
/// assert_eq!(grown[(5 << 20) - 1..][..2], [1, 2]);
/// ```
pub struct HugePages;

#[cfg(target_os = "linux")]
#[inline]
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    /// A block of this size holds a whole huge page wherever it starts.
    const LARGE: usize = 4 << 20;

    if size >= LARGE && !block.is_null() {
        // SAFETY: This advice changes no contents and no protection. If it is refused, nothing changes.
        unsafe {
            let before = block.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            libc::madvise(block.wrapping_sub(before).cast(), before + size, libc::MADV_HUGEPAGE);
        }
    }
    block
}

#[cfg(not(target_os = "linux"))]
fn advised(block: *mut u8, _: usize) -> *mut u8 {
    block
}

// SAFETY: Each method passes its arguments to `System`, and returns that block.
unsafe impl GlobalAlloc for HugePages {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller's contract is the same.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: As above.
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: As above.
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: As above.
        unsafe { System.dealloc(block, layout) }
    }
}
