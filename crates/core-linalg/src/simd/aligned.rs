//! A buffer whose registers never straddle two cache lines.

use std::ops::{Deref, DerefMut};

use super::Real;

const CACHE_LINE: usize = 64;

/// A slice of numbers that starts on a cache line.
#[derive(Debug, Default)]
pub struct Aligned<T = f64> {
    storage: Vec<T>,
    start: usize,
    len: usize,
}

impl<T: Real> Aligned<T> {
    /// A buffer of `len` zeros.
    pub fn zeros(len: usize) -> Self {
        let storage = vec![T::ZERO; len + CACHE_LINE / size_of::<T>()];
        let start = storage.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
        Self { storage, start, len }
    }

    /// Makes this `len` long, for use as scratch space: its contents are then unspecified.
    pub fn resize(&mut self, len: usize) {
        if self.start + len > self.storage.len() {
            *self = Self::zeros(len);
        }
        self.len = len;
    }
}

impl<T: Real> From<&[T]> for Aligned<T> {
    fn from(values: &[T]) -> Self {
        let mut buffer = Self::zeros(values.len());
        buffer.copy_from_slice(values);
        buffer
    }
}

impl<T: Real> Clone for Aligned<T> {
    fn clone(&self) -> Self {
        Self::from(&self[..])
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.storage[self.start..][..self.len]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..][..self.len]
    }
}
