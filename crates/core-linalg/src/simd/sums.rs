//! The sums of many registers at once.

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
        let (mut both, mut picked) = ([T::ZERO; 32], [T::ZERO; 16]);
        self.store(&mut both);
        other.store(&mut both[Self::COUNT..]);
        for lane in 0..Self::COUNT {
            picked[lane] = both[2 * lane + FIRST];
        }
        Self::load(self.simd, &picked)
    }
}
