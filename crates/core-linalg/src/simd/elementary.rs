//! Elementary functions: reduce the argument, evaluate a short polynomial, undo the reduction.
//!
//! The reductions rely on fused multiply-adds, so the scalar instruction set calls `std` instead.

use std::f64::consts::{FRAC_2_PI, LN_2, LOG2_E, SQRT_2};

use bytemuck::cast;
use pulp::Simd;

use super::real::Binary;
use super::{Lanes, Real};

/// Beyond this, `e^-x` is lost beside `e^x`.
const SATURATION: f64 = 20.0;

/// Each function is within three units in the last place over its whole domain, and treats NaN,
/// infinities and subnormal numbers as `std` does.
impl<S: Simd, T: Real> Lanes<S, T> {
    /// `e^x`.
    #[inline(always)]
    pub fn exp(self) -> Self {
        if S::IS_SCALAR {
            return self.each(f64::exp);
        }
        let (excess, power) = self.within(T::CONSTANTS.exp_limit).split_exp();
        excess.join_exp(power)
    }

    /// `e^x - 1`, accurate near zero.
    #[inline(always)]
    pub fn exp_m1(self) -> Self {
        if S::IS_SCALAR {
            return self.each(f64::exp_m1);
        }
        let overflowed = self.constant((T::EXPONENT_BIAS + 1.25) * LN_2);
        let (excess, power) =
            self.min(overflowed).max(self.constant(-2.0 * SATURATION)).split_exp();
        // The largest results need a power of two that is one too large for the format.
        let normal = power.min(self.constant(T::EXPONENT_BIAS));
        let result = excess.join_exp_m1(normal);
        result.mul_add(power - normal, result).binary(Binary::Or, self.sign_bit())
    }

    /// The hyperbolic tangent.
    #[inline(always)]
    pub fn tanh(self) -> Self {
        if S::IS_SCALAR {
            return self.each(f64::tanh);
        }
        // x = r + power ln(2)/2. Both terms have a tanh that is a quotient, so the addition theorem
        // needs a single division.
        let x = self.within(SATURATION);
        let power = x.nearest_multiple(2.0 * LOG2_E);
        let r = power.mul_add(self.constant(-LN_2 / 2.0), x);
        let [above, below] = T::CONSTANTS.tanh;
        let (odd, even) = (r * (r * r).polynomial(above), (r * r).polynomial(below));
        let scale = power.power_of_two();
        let (minus, plus) = (self.constant(1.0) - scale, scale + T::ONE);
        (-minus).mul_add(even, plus * odd) / plus.mul_add(even, -minus * odd)
    }

    /// The hyperbolic sine.
    #[inline(always)]
    pub fn sinh(self) -> Self {
        if S::IS_SCALAR {
            return self.each(f64::sinh);
        }
        let size = self.abs().min(self.constant(T::CONSTANTS.exp_limit));
        let (excess, power) = size.split_exp();
        let large = excess.join_exp(power - T::ONE);
        let grown = excess.join_exp_m1(power);
        let moderate = (grown + grown / (grown + T::ONE)) * T::of(0.5);
        size.lt(self.constant(SATURATION)).select(moderate, large).copysign(self)
    }

    /// The hyperbolic cosine.
    #[inline(always)]
    pub fn cosh(self) -> Self {
        if S::IS_SCALAR {
            return self.each(f64::cosh);
        }
        let (excess, power) = self.abs().min(self.constant(T::CONSTANTS.exp_limit)).split_exp();
        let half = excess.join_exp(power - T::ONE);
        half + self.constant(0.25) / half
    }

    /// The natural logarithm.
    #[inline(always)]
    pub fn ln(self) -> Self {
        if S::IS_SCALAR {
            return self.each(f64::ln);
        }
        let zero = self.constant(0.0);
        let tiny = self.lt(self.constant(1e-30));
        let normal = tiny.select(self * T::of((1u64 << 60) as f64), self);
        // Adding the distance from √2 to 2 to the bits carries into the exponent just when the
        // fraction is over √2, so that 1 + f is between √2/2 and √2.
        let (one, carry) =
            (self.constant(1.0), self.constant(2.0).minus_words(self.constant(SQRT_2)));
        let scale = normal.plus_words(carry).binary(Binary::And, self.constant(f64::INFINITY));
        let f = normal.minus_words(scale.minus_words(one)) - one;
        let power = scale.exponent() - tiny.select(self.constant(60.0), zero);

        // ln(1 + f) = 2 atanh s, and 2s = f - sf.
        let s = f / (f + T::of(2.0));
        let tail = (s * s).mul_add((s * s).polynomial(T::CONSTANTS.ln), -f);
        let [high, low] = T::CONSTANTS.ln_2;
        let small = s.mul_add(tail, power.mul_add(self.constant(low), f));
        let ordinary = power.mul_add(self.constant(high), small);

        let edge = self.eq(zero).select(self.constant(f64::NEG_INFINITY), self.constant(f64::NAN));
        self.le(zero).select(edge, self.le(self.largest()).select(ordinary, self))
    }

    /// `ln(1 + x)`, accurate near zero.
    #[inline(always)]
    pub fn ln_1p(self) -> Self {
        if S::IS_SCALAR {
            return self.each(f64::ln_1p);
        }
        let sum = self + T::ONE;
        let lost = (self - (sum - T::ONE)) / sum;
        let finite = lost.abs().le(self.constant(1.0));
        (sum.ln() + finite.select(lost, self.constant(0.0))).copysign(self)
    }

    /// The sine.
    #[inline(always)]
    pub fn sin(self) -> Self {
        if S::IS_SCALAR {
            self.each(f64::sin)
        } else {
            self.reduced_sin_cos().0.mend(self, f64::sin)
        }
    }

    /// The cosine.
    #[inline(always)]
    pub fn cos(self) -> Self {
        if S::IS_SCALAR {
            self.each(f64::cos)
        } else {
            self.reduced_sin_cos().1.mend(self, f64::cos)
        }
    }

    /// The sine and the cosine, for the price of one.
    #[inline(always)]
    pub fn sin_cos(self) -> (Self, Self) {
        if S::IS_SCALAR {
            return (self.sin(), self.cos());
        }
        let (sin, cos) = self.reduced_sin_cos();
        (sin.mend(self, f64::sin), cos.mend(self, f64::cos))
    }

    #[inline(always)]
    fn reduced_sin_cos(self) -> (Self, Self) {
        let quarters = self.abs().nearest_multiple(FRAC_2_PI);
        let mut r = self.abs();
        for part in T::CONSTANTS.half_pi {
            r = quarters.mul_add(self.constant(-part), r);
        }
        let z = r * r;
        let sin = (r * z).mul_add(z.polynomial(T::CONSTANTS.sin), r);
        let cos = z.mul_add(z.polynomial(T::CONSTANTS.cos), self.constant(-0.5));
        let cos = z.mul_add(cos, self.constant(1.0));

        // The quarter turns left after whole ones, from -2 to 2.
        let turn = quarters.nearest_multiple(0.25).mul_add(self.constant(-4.0), quarters);
        let odd = turn.abs().eq(self.constant(1.0));
        let sign = self.constant(1.0) - turn.abs();
        let turned_sin = odd.select(turn * cos, sign * sin);
        (turned_sin.binary(Binary::Xor, self.sign_bit()), odd.select(-turn * sin, sign * cos))
    }

    /// Replaces the lanes whose `angle` is too large to reduce by `exact(angle)`.
    #[inline(always)]
    fn mend(self, angle: Self, exact: fn(f64) -> f64) -> Self {
        let huge = angle.abs().gt(self.constant(T::CONSTANTS.angle_limit));
        if huge.any() {
            std::hint::cold_path();
            return huge.select(angle.each(exact), self);
        }
        self
    }

    /// `(excess, power)` such that `e^x = (1 + excess) 2^power`.
    #[inline(always)]
    fn split_exp(self) -> (Self, Self) {
        let power = self.nearest_multiple(LOG2_E);
        let [high, low] = T::CONSTANTS.ln_2;
        let r = power.mul_add(self.constant(-low), power.mul_add(self.constant(-high), self));
        ((r * r).mul_add(r.polynomial(T::CONSTANTS.exp), r), power)
    }

    /// `(1 + self) 2^power - 1`, for a power within the normal range.
    #[inline(always)]
    fn join_exp_m1(self, power: Self) -> Self {
        let scale = power.power_of_two();
        self.mul_add(scale, scale - T::ONE)
    }

    /// `(1 + self) 2^power` for an integer power, with gradual underflow.
    #[inline(always)]
    fn join_exp(self, power: Self) -> Self {
        if let Some(scaled) = T::v_scale(self.simd, [(self + T::ONE).raw(), power.raw()]) {
            return Self::from_raw(self.simd, scaled);
        }
        // Each half of the power is within the normal range.
        let biased = power + T::of(Self::LAST_BIT + 2.0 * T::EXPONENT_BIAS);
        let half = biased.shifted_right(1).shifted_left(T::TOP_FRACTION_BITS);
        self.mul_add(half, half) * biased.shifted_left(T::TOP_FRACTION_BITS).minus_words(half)
    }

    /// Horner's rule, highest power first. A long polynomial's even and odd terms are summed side
    /// by side, since each step waits for the one before.
    #[inline(always)]
    fn polynomial(self, coefficients: &[f64]) -> Self {
        if coefficients.len() < 6 {
            return self.horner(coefficients, 1);
        }
        let square = self * self;
        let (first, second) =
            (square.horner(coefficients, 2), square.horner(&coefficients[1..], 2));
        let even = coefficients.len().is_multiple_of(2);
        if even { first.mul_add(self, second) } else { second.mul_add(self, first) }
    }

    #[inline(always)]
    fn horner(self, coefficients: &[f64], stride: usize) -> Self {
        let mut sum = self.constant(coefficients[0]);
        for k in 1..coefficients.len().div_ceil(stride) {
            sum = sum.mul_add(self, self.constant(coefficients[k * stride]));
        }
        sum
    }

    /// The integer nearest to `self * factor`: adding a number with no fraction bits rounds.
    #[inline(always)]
    fn nearest_multiple(self, factor: f64) -> Self {
        let shift = self.constant(1.5 / T::EPSILON);
        self.mul_add(self.constant(factor), shift) - shift
    }

    #[inline(always)]
    fn within(self, limit: f64) -> Self {
        self.min(self.constant(limit)).max(self.constant(-limit))
    }

    #[inline(always)]
    fn largest(self) -> Self {
        self.constant(if size_of::<T>() == 8 { f64::MAX } else { f32::MAX.into() })
    }

    /// An integer that is added to this lands in the last bits of the number's top 32-bit word.
    const LAST_BIT: f64 = (1u32 << T::TOP_FRACTION_BITS) as f64;

    /// `2^self` for an integer within the normal range.
    #[inline(always)]
    fn power_of_two(self) -> Self {
        if let Some(scaled) = T::v_scale(self.simd, [self.constant(1.0).raw(), self.raw()]) {
            return Self::from_raw(self.simd, scaled);
        }
        (self + T::of(Self::LAST_BIT + T::EXPONENT_BIAS)).shifted_left(T::TOP_FRACTION_BITS)
    }

    /// The inverse of `power_of_two`.
    #[inline(always)]
    fn exponent(self) -> Self {
        let biased = self.shifted_right(T::TOP_FRACTION_BITS);
        biased.binary(Binary::Or, self.constant(Self::LAST_BIT))
            - T::of(Self::LAST_BIT + T::EXPONENT_BIAS)
    }
}

/// Integer arithmetic on each 32-bit word, which serves both formats and leaves the multipliers free.
impl<S: Simd, T: Real> Lanes<S, T> {
    #[inline(always)]
    fn shifted_left(self, bits: u32) -> Self {
        self.with_words(self.simd.wrapping_dyn_shl_u32s(self.words(), self.simd.splat_u32s(bits)))
    }

    #[inline(always)]
    fn shifted_right(self, bits: u32) -> Self {
        self.with_words(self.simd.wrapping_dyn_shr_u32s(self.words(), self.simd.splat_u32s(bits)))
    }

    #[inline(always)]
    fn plus_words(self, other: Self) -> Self {
        self.with_words(self.simd.add_u32s(self.words(), other.words()))
    }

    #[inline(always)]
    fn minus_words(self, other: Self) -> Self {
        self.with_words(self.simd.sub_u32s(self.words(), other.words()))
    }

    #[inline(always)]
    fn words(self) -> S::u32s {
        cast(self.raw())
    }

    #[inline(always)]
    fn with_words(self, words: S::u32s) -> Self {
        Self::from_raw(self.simd, cast(words))
    }
}
