//! Working memory in either precision. It outlives a call, so that the next finds it mapped and cached.

use std::borrow::Cow;
use std::cell::RefCell;

use core_linalg::simd::{Aligned, Real};

/// `f64` or `f32`.
pub(crate) trait Number: Real {
    /// The samples in a cache line, which is also the widest register.
    const LINE: usize = 64 / size_of::<Self>();
}

impl Number for f64 {}
impl Number for f32 {}

/// A thread does not keep a buffer of more numbers than this: 64 MiB.
const KEPT: usize = 1 << 23;

thread_local! {
    static BUFFERS: RefCell<Vec<Aligned>> = const { RefCell::new(Vec::new()) };
}

/// Runs `job` on `len` numbers of unspecified value that start on a cache line.
pub(crate) fn with_scratch<T: Number, R>(len: usize, job: impl FnOnce(&mut [T]) -> R) -> R {
    let mut buffer = BUFFERS.with_borrow_mut(Vec::pop).unwrap_or_default();
    buffer.resize((len * size_of::<T>()).div_ceil(size_of::<f64>()));
    let result = job(&mut bytemuck::cast_slice_mut(&mut buffer)[..len]);
    if buffer.len() > KEPT {
        buffer = Aligned::default();
    }
    BUFFERS.with_borrow_mut(|buffers| buffers.push(buffer));
    result
}

/// Splits the first `len` numbers off `space`.
pub(crate) fn take<'a, T>(space: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    space.split_off_mut(..len).expect("the space was sized for its parts")
}

/// `values` in `f64`, in which a user's function works.
pub(crate) fn widen<T: Number>(values: &[T]) -> Cow<'_, [f64]> {
    if size_of::<T>() == size_of::<f64>() {
        Cow::Borrowed(bytemuck::cast_slice(values))
    } else {
        values.iter().map(|value| value.to_f64()).collect()
    }
}

/// Lets a user's function, which works in `f64`, add to `values`.
pub(crate) fn add_wide<T: Number>(values: &mut [T], add: impl FnOnce(&mut [f64])) {
    if size_of::<T>() == size_of::<f64>() {
        return add(bytemuck::cast_slice_mut(values));
    }
    let mut sums = widen(values).into_owned();
    add(&mut sums);
    values.iter_mut().zip(sums).for_each(|(value, sum)| *value = T::of(sum));
}

/// Lets a user's function, which works in `f64`, overwrite `values`.
pub(crate) fn fill_wide<T: Number>(values: &mut [T], fill: impl FnOnce(&mut [f64])) {
    if size_of::<T>() == size_of::<f64>() {
        return fill(bytemuck::cast_slice_mut(values));
    }
    with_scratch(values.len(), |wide| {
        fill(wide);
        values.iter_mut().zip(wide).for_each(|(value, wide)| *value = T::of(*wide));
    });
}
