//! Looks a register of indices up in a table.
#![allow(unsafe_code, reason = "the gather instructions take a raw pointer")]

use pulp::Simd;

use super::Lanes;

impl<S: Simd> Lanes<S> {
    /// Each lane that is a whole number from zero to below `length`, and `otherwise` for the rest.
    #[inline(always)]
    pub(crate) fn index_or(self, length: Self, otherwise: Self) -> Self {
        let whole = self.abs().round().eq(self).select(self, length);
        whole.lt(length).select(whole, otherwise)
    }

    /// The entries of `table` at these indices, and NaN where it has none.
    #[inline(always)]
    pub fn gather(self, table: &[f64]) -> Self {
        let (length, missing) = (self.constant(table.len() as f64), self.constant(f64::NAN));
        let index = self.index_or(length, length);
        let found = index.lt(length);
        #[cfg(target_arch = "x86_64")]
        {
            use std::any::TypeId;
            use std::arch::x86_64::{_mm256_mask_i64gather_pd, _mm512_mask_i64gather_pd};

            use bytemuck::cast;
            use pulp::x86::{V3, V4};

            // Above 2⁵², the low bits of a number are the whole number that was added to it.
            let shift = self.constant(1.0 / f64::EPSILON);
            let offsets = (index + shift).binary(super::real::Binary::Xor, shift).raw();
            let (start, missing) = (table.as_ptr(), missing.raw());
            if TypeId::of::<S>() == TypeId::of::<V4>() {
                // SAFETY: `S` proves the instructions. Only the lanes in `found` are read, and their
                // offsets are below the table's length.
                let entries = unsafe {
                    let mask = std::mem::transmute_copy::<_, u8>(&found.flags);
                    _mm512_mask_i64gather_pd::<8>(cast(missing), mask, cast(offsets), start)
                };
                return Self::from_raw(self.simd, cast(entries));
            }
            if TypeId::of::<S>() == TypeId::of::<V3>() {
                let mask = found.select(self.constant(-1.0), self.constant(0.0)).raw();
                // SAFETY: as above. This instruction reads the lanes whose mask is negative.
                let entries = unsafe {
                    _mm256_mask_i64gather_pd::<8>(cast(missing), start, cast(offsets), cast(mask))
                };
                return Self::from_raw(self.simd, cast(entries));
            }
        }
        found.select(index.each(|i| table.get(i as usize).copied().unwrap_or_default()), missing)
    }
}
