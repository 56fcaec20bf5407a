//! Arithmetic and elementary functions on the widest registers that the processor has.
//!
//! A kernel is an `#[inline(always)]` function, generic over the instruction set, that works on
//! [`Lanes`]. [`dispatch!`] compiles it once for each set and picks one at run time. Whatever the
//! kernel calls, closures included, must be `#[inline(always)]` too: code left out of line is
//! compiled without the wide instructions and runs many times slower.
//!
//! ```
//! use core_linalg::simd;
//!
//! let mut values = [0.0, 1.0, f64::INFINITY];
//! simd::dispatch!(|simd| simd::map(simd, &mut values, #[inline(always)] |x| (-x * x).exp()));
//! assert_eq!([values[0], values[2]], [1.0, 0.0]);
//! ```

mod across;
mod aligned;
mod elementary;
mod gather;
mod lanes;
mod real;
mod slices;

use std::sync::LazyLock;

use pulp::Arch;

pub use aligned::Aligned;
pub use lanes::{Lanes, Mask};
pub use pulp::{self, Simd};
pub use real::Real;
pub use slices::{axpy, cos, dot, exp, exp_m1, map, sin, tanh};

#[doc(inline)]
pub use crate::__simd_dispatch as dispatch;

/// The widest instruction set of this processor, or the narrower one that the environment variable
/// `COVALUE_SIMD` names: `avx2` or `scalar`.
#[inline]
pub fn instruction_set() -> Arch {
    static CHOSEN: LazyLock<Arch> =
        LazyLock::new(|| match std::env::var("COVALUE_SIMD").as_deref() {
            Ok("scalar") => Arch::Scalar,
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Ok("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
            _ => Arch::new(),
        });
    *CHOSEN
}

/// Starts to bring `values[index]` into the cache. Any `index` is harmless.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn prefetch<T>(values: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse) = pulp::core_arch::x86::Sse::try_new() {
        let address = values.as_ptr().wrapping_add(index).cast();
        sse._mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
}

/// Runs `job` with the instructions of `simd`. The bound makes a closure written in the call a
/// plain `FnOnce`; any other kind is called through a shim that stays out of line.
#[doc(hidden)]
#[inline(always)]
pub fn compiled_for<R>(simd: impl Simd, job: impl FnOnce() -> R) -> R {
    simd.vectorize(job)
}

/// Evaluates `|simd| body` with the best instruction set of this processor.
#[doc(hidden)]
#[macro_export]
macro_rules! __simd_dispatch {
    (|$simd:ident| $body:expr) => {
        match $crate::simd::instruction_set() {
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            $crate::simd::pulp::Arch::V4($simd) => $crate::simd::dispatch!(@with $simd, $body),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            $crate::simd::pulp::Arch::V3($simd) => $crate::simd::dispatch!(@with $simd, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::simd::pulp::Arch::Neon($simd) => $crate::simd::dispatch!(@with $simd, $body),
            _ => {
                let $simd = $crate::simd::pulp::Scalar::new();
                $crate::simd::dispatch!(@with $simd, $body)
            }
        }
    };
    (@with $simd:ident, $body:expr) => {
        $crate::simd::compiled_for($simd, #[inline(always)] || $body)
    };
}
