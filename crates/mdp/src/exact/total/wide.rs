//! Whole numbers of 1,024 bits, which hold differences far below a double's last digit.

use std::ops::{Add, Sub};

const LIMBS: usize = 16;

/// A number in two's complement, least limb first. Whatever falls below one is dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Wide([u64; LIMBS]);

/// The whole number m and the power e with |x| = m 2^e, or zero if `x` is subnormal.
fn decompose(x: f64) -> (u64, i32) {
    let (fraction, exponent) = (x.to_bits() & ((1 << 52) - 1), (x.to_bits() >> 52) as i32 & 0x7ff);
    (if exponent == 0 { 0 } else { fraction | 1 << 52 }, exponent - 1075)
}

impl Wide {
    /// `x`, which must be less than 2^1023 in size.
    pub fn new(x: f64) -> Self {
        let ((mantissa, exponent), mut limbs) = (decompose(x), [0; LIMBS + 1]);
        let whole = mantissa.unbounded_shr((-exponent).max(0) as u32);
        let (limb, bit) = (exponent.max(0) as usize / 64, exponent.max(0) % 64);
        let shifted = u128::from(whole) << bit;
        (limbs[limb], limbs[limb + 1]) = (shifted as u64, (shifted >> 64) as u64);
        Self(std::array::from_fn(|k| limbs[k])).negated_if(x < 0.0)
    }

    fn is_negative(self) -> bool {
        self.0[LIMBS - 1].cast_signed() < 0
    }

    #[inline]
    fn negated_if(self, condition: bool) -> Self {
        if condition { Self::default() - self } else { self }
    }

    /// The number, to within a unit in the last place.
    #[inline]
    pub fn to_f64(self) -> f64 {
        self.above(&Self::default())
    }

    /// How far this lies above `other`, to within a unit in the last place. Only the leading limbs of the
    /// difference are found.
    #[inline]
    pub fn above(&self, other: &Self) -> f64 {
        let [own, others] =
            [self, other].map(|number| i128::from(number.0[LIMBS - 1].cast_signed()));
        let (mut lead, mut limb) = (own - others, LIMBS - 1);
        while limb > 0 && lead.unsigned_abs() < 1 << 62 {
            limb -= 1;
            lead = (lead << 64) + i128::from(self.0[limb]) - i128::from(other.0[limb]);
        }
        let (size, sign) = (lead.unsigned_abs(), u64::from(lead < 0) << 63);
        let size = (size >> 64) as u64 as f64 * 2f64.powi(64) + size as u64 as f64;
        size * f64::from_bits(sign | (1023 + 64 * limb as u64) << 52)
    }

    /// The product with `p`, which is from 0 to 2.
    #[inline]
    pub fn times(self, p: f64) -> Self {
        let ((mantissa, exponent), Self(size)) =
            (decompose(p), self.negated_if(self.is_negative()));
        let (mut product, mut carry) = ([0; 2 * LIMBS + 2], 0);
        for (product, limb) in product.iter_mut().zip(size) {
            (*product, carry) = limb.carrying_mul(mantissa, carry);
        }
        product[LIMBS] = carry;
        let (kept, bit) = (&product[-exponent as usize / 64..], -exponent % 64);
        let limb = |k: usize| ((u128::from(kept[k + 1]) << 64 | u128::from(kept[k])) >> bit) as u64;
        Self(std::array::from_fn(limb)).negated_if(self.is_negative())
    }

    /// The nearest multiple of 2^`bits`.
    pub fn rounded(self, bits: u32) -> Self {
        let Self(mut limbs) = self + Self::new(0.5 * f64::from(bits).exp2());
        limbs[..bits as usize / 64].fill(0);
        limbs[bits as usize / 64] &= u64::MAX << (bits % 64);
        Self(limbs)
    }
}

impl Add for Wide {
    type Output = Self;

    #[inline]
    fn add(mut self, other: Self) -> Self {
        let mut carry = false;
        for (limb, other) in self.0.iter_mut().zip(other.0) {
            (*limb, carry) = limb.carrying_add(other, carry);
        }
        self
    }
}

impl Sub for Wide {
    type Output = Self;

    #[inline]
    fn sub(mut self, other: Self) -> Self {
        let mut borrow = false;
        for (limb, other) in self.0.iter_mut().zip(other.0) {
            (*limb, borrow) = limb.borrowing_sub(other, borrow);
        }
        self
    }
}

#[test]
fn small_parts_survive_beside_large_ones() {
    for (large, small) in [(1e300, -12345.0), (-3e200, 7e90), (1e40, 1.0)] {
        let sum = Wide::new(large) + Wide::new(4.0 * small);
        assert_eq!(sum.above(&Wide::new(large)), 4.0 * small);
        assert_eq!(sum.times(0.25).above(&Wide::new(0.25 * large)), small);
        assert_eq!(sum.rounded(small.abs().log2() as u32 + 8), Wide::new(large));
        assert!((sum.times(0.3).to_f64() / (0.3 * large) - 1.0).abs() < 1e-15);
    }
}
