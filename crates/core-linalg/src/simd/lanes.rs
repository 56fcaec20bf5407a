//! One register of numbers, with the usual operators.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use pulp::Simd;

use super::real::{Binary, Compare, Real};

/// As many numbers as fit a register of the instruction set `S`. Every operation but
/// [`sum`](Self::sum) treats each lane by itself.
#[derive(Clone, Copy, Debug)]
pub struct Lanes<S: Simd, T: Real = f64> {
    pub(super) simd: S,
    raw: T::Register<S>,
}

/// The outcome of a comparison in each lane.
#[derive(Clone, Copy, Debug)]
pub struct Mask<S: Simd, T: Real = f64> {
    simd: S,
    pub(super) flags: T::Flags<S>,
}

impl<S: Simd, T: Real> Lanes<S, T> {
    /// The number of lanes: a power of two, at most 8 in `f64` and 16 in `f32`.
    pub const COUNT: usize = size_of::<T::Register<S>>() / size_of::<T>();

    /// Wraps one of pulp's registers.
    #[inline(always)]
    pub fn from_raw(simd: S, raw: T::Register<S>) -> Self {
        Self { simd, raw }
    }

    /// The register, for use with pulp.
    #[inline(always)]
    pub fn raw(self) -> T::Register<S> {
        self.raw
    }

    /// `value` in every lane.
    #[inline(always)]
    pub fn splat(simd: S, value: T) -> Self {
        Self { simd, raw: T::v_splat(simd, value) }
    }

    /// `value` in every lane of a register like this one.
    #[inline(always)]
    pub fn constant(self, value: f64) -> Self {
        Self::splat(self.simd, T::of(value))
    }

    /// The first [`COUNT`](Self::COUNT) of `values`. Panics if there are fewer.
    #[inline(always)]
    pub fn load(simd: S, values: &[T]) -> Self {
        let raw = bytemuck::pod_read_unaligned(bytemuck::cast_slice(&values[..Self::COUNT]));
        Self { simd, raw }
    }

    /// Overwrites the first [`COUNT`](Self::COUNT) of `values`. Panics if there are fewer.
    #[inline(always)]
    pub fn store(self, values: &mut [T]) {
        bytemuck::cast_slice_mut::<T, u8>(&mut values[..Self::COUNT])
            .copy_from_slice(bytemuck::bytes_of(&self.raw));
    }

    /// As many of `values` as fit, followed by zeros.
    #[inline(always)]
    pub fn load_partial(simd: S, values: &[T]) -> Self {
        Self { simd, raw: T::v_load(simd, &values[..values.len().min(Self::COUNT)]) }
    }

    /// Overwrites as many of `values` as there are, up to [`COUNT`](Self::COUNT).
    #[inline(always)]
    pub fn store_partial(self, values: &mut [T]) {
        let len = values.len().min(Self::COUNT);
        T::v_store(self.simd, &mut values[..len], self.raw);
    }

    /// The sum of the lanes.
    #[inline(always)]
    pub fn sum(self) -> T {
        T::v_sum(self.simd, self.raw)
    }

    /// `self * factor + addend`, rounded once where the processor can.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self::from_raw(self.simd, T::v_mul_add(self.simd, [self.raw, factor.raw, addend.raw]))
    }

    /// The square root.
    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self::from_raw(self.simd, T::v_sqrt(self.simd, self.raw))
    }

    /// The absolute value.
    #[inline(always)]
    pub fn abs(self) -> Self {
        self.binary(Binary::Xor, self.sign_bit())
    }

    /// The magnitude of `self` with the sign of `sign`.
    #[inline(always)]
    pub fn copysign(self, sign: Self) -> Self {
        self.abs().binary(Binary::Or, sign.sign_bit())
    }

    /// The nearest integer; halves go to the even one.
    #[inline(always)]
    pub fn round(self) -> Self {
        let integers_only = self.constant(1.0 / T::EPSILON);
        let rounded = (self.abs() + integers_only - integers_only).copysign(self);
        self.abs().lt(integers_only).select(rounded, self)
    }

    /// The smaller of the two. A NaN in `self` is kept; one in `bound` may be ignored.
    #[inline(always)]
    pub fn min(self, bound: Self) -> Self {
        if S::IS_SCALAR {
            bound.lt(self).select(bound, self)
        } else {
            bound.binary(Binary::Min, self)
        }
    }

    /// The larger of the two. A NaN in `self` is kept; one in `bound` may be ignored.
    #[inline(always)]
    pub fn max(self, bound: Self) -> Self {
        if S::IS_SCALAR {
            bound.gt(self).select(bound, self)
        } else {
            bound.binary(Binary::Max, self)
        }
    }

    /// Where `self < other`.
    #[inline(always)]
    pub fn lt(self, other: Self) -> Mask<S, T> {
        self.compare(Compare::Less, other)
    }

    /// Where `self <= other`.
    #[inline(always)]
    pub fn le(self, other: Self) -> Mask<S, T> {
        self.compare(Compare::AtMost, other)
    }

    /// Where `self > other`.
    #[inline(always)]
    pub fn gt(self, other: Self) -> Mask<S, T> {
        other.lt(self)
    }

    /// Where `self >= other`.
    #[inline(always)]
    pub fn ge(self, other: Self) -> Mask<S, T> {
        other.le(self)
    }

    /// Where `self == other`.
    #[inline(always)]
    pub fn eq(self, other: Self) -> Mask<S, T> {
        self.compare(Compare::Equal, other)
    }

    /// Applies `function` to one lane after another, which is slow.
    #[inline(always)]
    pub fn each(mut self, function: impl Fn(f64) -> f64) -> Self {
        for lane in bytemuck::cast_slice_mut::<_, T>(std::slice::from_mut(&mut self.raw)) {
            *lane = T::of(function(lane.to_f64()));
        }
        self
    }

    #[inline(always)]
    pub(super) fn sign_bit(self) -> Self {
        self.binary(Binary::And, self.constant(-0.0))
    }

    #[inline(always)]
    pub(super) fn binary(self, op: Binary, other: Self) -> Self {
        Self::from_raw(self.simd, T::v_binary(self.simd, op, [self.raw, other.raw]))
    }

    #[inline(always)]
    fn compare(self, op: Compare, other: Self) -> Mask<S, T> {
        Mask { simd: self.simd, flags: T::v_compare(self.simd, op, [self.raw, other.raw]) }
    }
}

impl<S: Simd, T: Real> Mask<S, T> {
    /// Takes each lane from one of two registers.
    #[inline(always)]
    pub fn select(self, if_true: Lanes<S, T>, if_false: Lanes<S, T>) -> Lanes<S, T> {
        Lanes::from_raw(self.simd, T::v_select(self.simd, self.flags, [if_true.raw, if_false.raw]))
    }

    /// Whether the comparison holds in some lane.
    #[inline(always)]
    pub fn any(self) -> bool {
        T::v_any(self.simd, self.flags)
    }
}

impl<S: Simd, T: Real> Neg for Lanes<S, T> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.binary(Binary::Xor, self.constant(-0.0))
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $assign:ident, $assign_method:ident) => {
        impl<S: Simd, T: Real> $name for Lanes<S, T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.binary(Binary::$name, other)
            }
        }

        impl<S: Simd, T: Real> $name<T> for Lanes<S, T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: T) -> Self {
                self.binary(Binary::$name, Self::splat(self.simd, other))
            }
        }

        impl<S: Simd, T: Real> $assign for Lanes<S, T> {
            #[inline(always)]
            fn $assign_method(&mut self, other: Self) {
                *self = self.binary(Binary::$name, other);
            }
        }
    };
}

operator!(Add, add, AddAssign, add_assign);
operator!(Sub, sub, SubAssign, sub_assign);
operator!(Mul, mul, MulAssign, mul_assign);
operator!(Div, div, DivAssign, div_assign);
