//! The slots of a program, for one strip of samples.
//!
//! Copying arguments in and results out would be most of the work of a small program. So a slot is
//! a pointer: to a home in the scratch memory, or straight into an argument or the result.
//!
//! This file keeps one invariant: every place is the start of `used` vectors that live for `'a`, and
//! only an input's may lie in an argument. It checks every index itself, and trusts neither the
//! program nor the lengths of the slices.
#![allow(unsafe_code, reason = "slots point into several slices, one of them mutable")]

use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::slice;

use super::instruction::Slot;
use crate::simd::{Lanes, Simd};

const NUMBER: usize = size_of::<f64>();

pub(super) struct Strip<'a, S> {
    pub simd: S,
    /// Each slot's address. Plain numbers leave the workspace free to move between threads.
    places: &'a mut [usize],
    inputs: usize,
    homes: usize,
    /// The numbers from one home to the next.
    width: usize,
    /// The address and the length of the result.
    out: (usize, usize),
    used: usize,
    borrows: PhantomData<&'a mut [f64]>,
}

/// The sole access to a strip's slots while it lives. It cannot move them, so its shorter lifetime
/// cannot leave the strip with a place that dangles.
pub(super) struct Slots<'a, S> {
    pub simd: S,
    places: &'a [usize],
    inputs: usize,
    used: usize,
}

impl<S: Simd> Slots<'_, S> {
    /// A copy that a loop can keep in the processor's registers.
    #[inline(always)]
    pub fn reborrow(&mut self) -> Slots<'_, S> {
        Slots { ..*self }
    }

    /// The vectors of each slot that are in use.
    #[inline(always)]
    pub fn used(&self) -> usize {
        self.used
    }

    /// `N` vectors of a slot, from vector `first` on.
    #[inline(always)]
    pub fn get<const N: usize>(&self, slot: Slot, first: usize) -> [S::f64s; N] {
        assert!(N <= self.used && first <= self.used - N);
        let start = with_exposed_provenance::<S::f64s>(self.places[slot as usize]);
        let mut vectors = [self.simd.splat_f64s(0.0); N];
        for (i, vector) in vectors.iter_mut().enumerate() {
            // SAFETY: the place starts `used` vectors, and any bits are a vector.
            *vector = unsafe { start.add(first + i).read_unaligned() };
        }
        vectors
    }

    /// Writes `N` vectors of a slot that is not an input.
    #[inline(always)]
    pub fn set<const N: usize>(&mut self, slot: Slot, first: usize, vectors: [S::f64s; N]) {
        assert!(N <= self.used && first <= self.used - N && slot as usize >= self.inputs);
        let start = with_exposed_provenance_mut::<S::f64s>(self.places[slot as usize]);
        for (i, &vector) in vectors.iter().enumerate() {
            // SAFETY: the place is a home or in the result. The strip borrows both mutably, and
            // lends no reference into either while `self` borrows it.
            unsafe { start.add(first + i).write_unaligned(vector) }
        }
    }
}

impl<'a, S: Simd> Strip<'a, S> {
    const LANES: usize = Lanes::<S>::COUNT;

    /// Slots that are all at their homes, of `width` numbers each. The first are the `inputs`.
    #[inline(always)]
    pub fn new(
        simd: S,
        (places, homes): (&'a mut [usize], &'a mut [f64]),
        [inputs, width]: [usize; 2],
        out: &'a mut [f64],
    ) -> Self {
        assert!(places.len().checked_mul(width).is_some_and(|needed| needed <= homes.len()));
        let (slots, used) = (places.len(), width / Self::LANES);
        let homes = homes.as_mut_ptr().expose_provenance();
        let out = (out.as_mut_ptr().expose_provenance(), out.len());
        let mut strip =
            Self { simd, places, inputs, homes, width, out, used, borrows: PhantomData };
        strip.lodge(0..slots, 0);
        strip
    }

    /// The slots where they now lie, for a program to read and write.
    #[inline(always)]
    pub fn slots(&mut self) -> Slots<'_, S> {
        Slots { simd: self.simd, places: self.places, inputs: self.inputs, used: self.used }
    }

    /// The vectors of each slot that are in use.
    #[inline(always)]
    pub fn used(&self) -> usize {
        self.used
    }

    #[inline(always)]
    pub fn narrow(&mut self, used: usize) {
        assert!(used <= self.used);
        self.used = used;
    }

    #[inline(always)]
    fn point(&mut self, slots: Range<usize>, start: usize, stride: usize) {
        let mut address = start;
        for place in &mut self.places[slots] {
            (*place, address) = (address, address.wrapping_add(NUMBER * stride));
        }
    }

    /// Whether `length` numbers hold the vectors of `rows` slots that lie `stride` apart.
    #[inline(always)]
    pub fn fits(&self, rows: usize, stride: usize, length: usize) -> bool {
        let last = rows.saturating_sub(1).checked_mul(stride);
        let end = last.and_then(|last| last.checked_add(self.used * Self::LANES));
        rows == 0 || end.is_some_and(|end| end <= length)
    }

    /// Moves slots to the homes of those from `host` on.
    #[inline(always)]
    pub fn lodge(&mut self, slots: Range<usize>, host: usize) {
        assert!(host <= self.places.len() && slots.len() <= self.places.len() - host);
        self.point(slots, self.homes + NUMBER * self.width * host, self.width);
    }

    /// Makes inputs the rows of `data`, which lie `stride` apart, without a copy.
    #[inline(always)]
    pub fn borrow(&mut self, inputs: Range<usize>, data: &'a [f64], stride: usize) {
        assert!(inputs.end <= self.inputs && self.fits(inputs.len(), stride, data.len()));
        self.point(inputs, data.as_ptr().expose_provenance(), stride);
    }

    /// Makes slots rows of the result, which lie `stride` apart from `start` on.
    #[inline(always)]
    pub fn lend(&mut self, slots: Range<usize>, start: usize, stride: usize) {
        assert!(self.fits(slots.len(), stride, self.out.1.saturating_sub(start)));
        self.point(slots, self.out.0.wrapping_add(NUMBER * start), stride);
    }

    /// Moves a slot to its home, whose vectors are then to be filled.
    #[inline(always)]
    pub fn home(&mut self, slot: usize) -> &mut [f64] {
        self.lodge(slot..slot + 1, slot);
        let start = with_exposed_provenance_mut(self.places[slot]);
        // SAFETY: the home is borrowed mutably for 'a, and this is the only reference into it.
        unsafe { slice::from_raw_parts_mut(start, self.used * Self::LANES) }
    }

    /// The vectors at the home of a slot, and the whole result.
    #[inline(always)]
    pub fn home_and_result(&mut self, slot: usize) -> (&[f64], &mut [f64]) {
        let out = self.out;
        // SAFETY: the result is borrowed mutably for 'a, apart from the homes.
        let out = unsafe { slice::from_raw_parts_mut(with_exposed_provenance_mut(out.0), out.1) };
        (self.home(slot), out)
    }
}
