//! The registers of a program, for one strip of samples.
//!
//! Copying arguments in and results out would be most of the work of a small program. So a register
//! is a pointer: to its home in the scratch memory, or straight into an argument or the result.
//! This file keeps one invariant: every place is the start of `used` vectors that live for `'a`.
//! It checks every index itself, and trusts neither the program nor the lengths of the slices. All
//! it asks of `block` is that a [`Target`] goes only to the registers that made it.
#![allow(unsafe_code, reason = "registers point into several slices, one of them mutable")]

use std::marker::PhantomData;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use super::program::Register;
use crate::simd::{Lanes, Simd};

/// The vectors of a sum that are held in the processor's registers together.
pub(super) const TILE: usize = 4;

pub(super) struct Registers<'a, S> {
    pub simd: S,
    /// Each register's address. Plain numbers leave the workspace free to move between threads.
    places: &'a mut [usize],
    homes: usize,
    /// The numbers from one home to the next.
    width: usize,
    out: (usize, usize),
    /// The vectors of each register that this strip uses: a multiple of `TILE`.
    used: usize,
    borrows: PhantomData<&'a mut [f64]>,
}

/// `used` vectors that may be written, at a home or in the result.
#[derive(Clone, Copy)]
pub(super) struct Target(usize);

impl<'a, S: Simd> Registers<'a, S> {
    const LANES: usize = Lanes::<S>::COUNT;

    /// Registers for a strip of `samples`, with a home of `width` numbers for each place.
    #[inline(always)]
    pub fn new(
        simd: S,
        (places, homes): (&'a mut [usize], &'a mut [f64]),
        [samples, width]: [usize; 2],
        out: &'a mut [f64],
    ) -> Self {
        let used = samples.div_ceil(TILE * Self::LANES) * TILE;
        assert!(used <= width / Self::LANES);
        assert!(places.len().checked_mul(width).is_some_and(|needed| needed <= homes.len()));
        let (homes, out) = (
            homes.as_mut_ptr().expose_provenance(),
            (out.as_mut_ptr().expose_provenance(), out.len()),
        );
        places.fill(homes);
        Self { simd, places, homes, width, out, used, borrows: PhantomData }
    }

    #[inline(always)]
    pub fn used(&self) -> usize {
        self.used
    }

    /// Vector `i` of a register.
    #[inline(always)]
    pub fn get(&self, register: Register, i: usize) -> Lanes<S> {
        assert!(i < self.used);
        let start = with_exposed_provenance::<S::f64s>(self.places[register as usize]);
        // SAFETY: the place starts `used` vectors, and any bits are a vector.
        Lanes::from_raw(self.simd, unsafe { start.add(i).read_unaligned() })
    }

    /// Vectors `TILE * tile` and onwards of a register.
    #[inline(always)]
    pub fn tile(&self, register: Register, tile: usize) -> [S::f64s; TILE] {
        assert!(tile < self.used / TILE);
        let start = with_exposed_provenance::<S::f64s>(self.places[register as usize]);
        // SAFETY: as in `get`; the tile ends within `used`.
        let read = |i| unsafe { start.add(TILE * tile + i).read_unaligned() };
        [read(0), read(1), read(2), read(3)]
    }

    #[inline(always)]
    pub fn home(&self, register: Register) -> Target {
        assert!((register as usize) < self.places.len());
        Target(self.homes + size_of::<f64>() * self.width * register as usize)
    }

    /// The result from `start` on. Panics unless whole vectors fit there.
    #[inline(always)]
    pub fn result(&self, start: usize) -> Target {
        assert!(start <= self.out.1 && self.used * Self::LANES <= self.out.1 - start);
        Target(self.out.0 + size_of::<f64>() * start)
    }

    /// Writes vector `i` of a target of these registers.
    #[inline(always)]
    pub fn set(&mut self, target: Target, i: usize, value: S::f64s) {
        assert!(i < self.used);
        // SAFETY: `home` and `result` checked that the target lies in a slice that is borrowed
        // mutably for 'a, and no reference into either outlives a method.
        unsafe { with_exposed_provenance_mut::<S::f64s>(target.0).add(i).write_unaligned(value) }
    }

    /// Makes a register the vectors that were written to `target`.
    #[inline(always)]
    pub fn bind(&mut self, register: Register, target: Target) {
        self.places[register as usize] = target.0;
    }

    /// Makes a register the first vectors of `data`, without a copy.
    #[inline(always)]
    pub fn borrow(&mut self, register: Register, data: &'a [f64]) {
        self.places[register as usize] =
            data[..self.used * Self::LANES].as_ptr().expose_provenance();
    }

    /// Fills a register with `count` numbers that lie `stride` apart.
    #[inline(always)]
    pub fn load(&mut self, register: Register, data: &[f64], stride: usize, count: usize) {
        let (home, whole) =
            (self.home(register), if stride == 1 { count / Self::LANES } else { 0 });
        for (i, numbers) in data[..whole * Self::LANES].chunks_exact(Self::LANES).enumerate() {
            self.set(home, i, Lanes::<S>::load(self.simd, numbers).raw());
        }
        // Spare lanes repeat a real sample, so that they meet no slow special case.
        for i in count / Self::LANES..self.used {
            self.set(home, i, self.simd.splat_f64s(data[0]));
        }
        assert!(count <= self.width);
        for k in whole * Self::LANES..count {
            // SAFETY: a home has `width` numbers.
            unsafe { with_exposed_provenance_mut::<f64>(home.0).add(k).write(data[k * stride]) }
        }
        self.bind(register, home);
    }

    /// Copies `count` numbers of a register to the result, `stride` apart from `start` on.
    #[inline(always)]
    pub fn store(&mut self, register: Register, start: usize, stride: usize, count: usize) {
        let (from, size) = (self.places[register as usize], self.out.1);
        let last = (count - 1).checked_mul(stride).and_then(|span| span.checked_add(start));
        assert!(last.is_some_and(|last| last < size) && count <= self.used * Self::LANES);
        let (from, to) =
            (with_exposed_provenance::<f64>(from), self.out.0 + size_of::<f64>() * start);
        let (to, whole) = (
            with_exposed_provenance_mut::<f64>(to),
            if stride == 1 { count / Self::LANES } else { 0 },
        );
        // SAFETY: the register has `count` numbers, and the last of them lands within the result.
        unsafe {
            for i in 0..whole {
                to.cast::<S::f64s>()
                    .add(i)
                    .write_unaligned(from.cast::<S::f64s>().add(i).read_unaligned());
            }
            for k in whole * Self::LANES..count {
                to.add(k * stride).write(from.add(k).read());
            }
        }
    }
}
