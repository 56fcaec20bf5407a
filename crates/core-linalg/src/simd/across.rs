//! Operations across the lanes of many registers at once.

use pulp::Simd;

use super::{Lanes, Real};

impl<S: Simd, T: Real> Lanes<S, T> {
    /// The [`sum`](Self::sum) of each register, in a third of the instructions.
    #[inline(always)]
    pub fn sums(mut registers: [Self; 16]) -> [T; 16] {
        // Each round halves the lanes that a sum is spread over.
        registers = Self::round_of_sums::<8>(registers);
        registers = Self::round_of_sums::<4>(registers);
        registers = Self::round_of_sums::<2>(registers);
        registers = Self::round_of_sums::<1>(registers);
        let mut sums = [T::ZERO; 16];
        for i in 0..16 / Self::COUNT {
            registers[i].store(&mut sums[i * Self::COUNT..]);
        }
        sums
    }

    #[inline(always)]
    fn round_of_sums<const PAIRS: usize>(mut registers: [Self; 16]) -> [Self; 16] {
        if PAIRS * Self::COUNT >= 16 {
            for i in 0..PAIRS {
                let (a, b) = (registers[2 * i], registers[2 * i + 1]);
                registers[i] = a.alternate::<0>(b) + a.alternate::<1>(b);
            }
        }
        registers
    }

    /// Transposes the square that the first [`COUNT`](Self::COUNT) registers form.
    #[inline(always)]
    pub fn transposed(mut registers: [Self; 16]) -> [Self; 16] {
        registers = Self::round_of_transposition::<2>(registers);
        registers = Self::round_of_transposition::<4>(registers);
        registers = Self::round_of_transposition::<8>(registers);
        Self::round_of_transposition::<16>(registers)
    }

    #[inline(always)]
    fn round_of_transposition<const FROM: usize>(registers: [Self; 16]) -> [Self; 16] {
        let mut dealt = registers;
        if Self::COUNT >= FROM {
            for i in 0..Self::COUNT / 2 {
                let (a, b) = (registers[2 * i], registers[2 * i + 1]);
                (dealt[i], dealt[Self::COUNT / 2 + i]) = (a.alternate::<0>(b), a.alternate::<1>(b));
            }
        }
        dealt
    }

    /// Every second lane of `self` and then of `other`, from lane `FIRST`.
    #[inline(always)]
    fn alternate<const FIRST: usize>(self, other: Self) -> Self {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        if let Some(v4) = (&self.simd as &dyn std::any::Any).downcast_ref::<pulp::x86::V4>() {
            use bytemuck::cast;
            let (a, b, f) = (self.raw(), other.raw(), v4.avx512f);
            let raw = if Self::COUNT == 8 {
                let lanes = [0u64, 2, 4, 6, 8, 10, 12, 14].map(|lane| lane + FIRST as u64);
                cast(f._mm512_permutex2var_pd(cast(a), cast(lanes), cast(b)))
            } else {
                let lanes: [u32; 16] = std::array::from_fn(|lane| (2 * lane + FIRST) as u32);
                cast(f._mm512_permutex2var_ps(cast(a), cast(lanes), cast(b)))
            };
            return Self::from_raw(self.simd, raw);
        }
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        if let Some(v3) = (&self.simd as &dyn std::any::Any).downcast_ref::<pulp::x86::V3>() {
            use bytemuck::cast;
            let (a, b) = (cast(self.raw()), cast(other.raw()));
            // A shuffle works within each half of the register, and leaves two quarters swapped.
            let halves = match (Self::COUNT, FIRST) {
                (4, 0) => v3.avx._mm256_shuffle_ps::<0b0100_0100>(a, b),
                (4, _) => v3.avx._mm256_shuffle_ps::<0b1110_1110>(a, b),
                (_, 0) => v3.avx._mm256_shuffle_ps::<0b1000_1000>(a, b),
                (_, _) => v3.avx._mm256_shuffle_ps::<0b1101_1101>(a, b),
            };
            let raw = v3.avx2._mm256_permute4x64_pd::<0b1101_1000>(cast(halves));
            return Self::from_raw(self.simd, cast(raw));
        }
        let (mut both, mut picked) = ([T::ZERO; 32], [T::ZERO; 16]);
        self.store(&mut both);
        other.store(&mut both[Self::COUNT..]);
        for lane in 0..Self::COUNT {
            picked[lane] = both[2 * lane + FIRST];
        }
        Self::load(self.simd, &picked)
    }
}
