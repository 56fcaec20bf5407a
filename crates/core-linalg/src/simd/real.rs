//! The two floating-point formats, and what differs between them.

use std::f64::consts::{FRAC_PI_2, LN_2};
use std::fmt::{Debug, Display};
use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub, SubAssign};

use bytemuck::Pod;
use pulp::Simd;

/// `f64` or `f32`.
pub trait Real:
    Format
    + Pod
    + Default
    + Debug
    + Display
    + PartialOrd
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
{
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// The gap between one and the next number.
    const EPSILON: f64;

    /// The number nearest to `value`.
    fn of(value: f64) -> Self;

    /// The same number as an `f64`.
    fn to_f64(self) -> f64;
}

/// A format's instructions and constants. Unnameable outside the crate, which seals [`Real`].
pub trait Format: Sized {
    type Register<S: Simd>: Pod + Debug;
    type Flags<S: Simd>: Copy + Debug;

    /// The bits of the fraction that share a 32-bit word with the exponent.
    const TOP_FRACTION_BITS: u32;
    const EXPONENT_BIAS: f64;
    const CONSTANTS: Constants;

    fn v_splat<S: Simd>(simd: S, value: Self) -> Self::Register<S>;
    fn v_load<S: Simd>(simd: S, values: &[Self]) -> Self::Register<S>;
    fn v_store<S: Simd>(simd: S, values: &mut [Self], a: Self::Register<S>);
    fn v_sum<S: Simd>(simd: S, a: Self::Register<S>) -> Self;
    fn v_sqrt<S: Simd>(simd: S, a: Self::Register<S>) -> Self::Register<S>;
    fn v_binary<S: Simd>(simd: S, op: Binary, ab: [Self::Register<S>; 2]) -> Self::Register<S>;
    fn v_mul_add<S: Simd>(simd: S, abc: [Self::Register<S>; 3]) -> Self::Register<S>;
    fn v_compare<S: Simd>(simd: S, op: Compare, ab: [Self::Register<S>; 2]) -> Self::Flags<S>;
    fn v_select<S: Simd>(
        simd: S,
        flags: Self::Flags<S>,
        ab: [Self::Register<S>; 2],
    ) -> Self::Register<S>;
    fn v_any<S: Simd>(simd: S, flags: Self::Flags<S>) -> bool;
    /// `a 2^b` in one instruction, where there is one.
    fn v_scale<S: Simd>(simd: S, ab: [Self::Register<S>; 2]) -> Option<Self::Register<S>>;
}

#[derive(Clone, Copy)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy)]
pub enum Compare {
    Less,
    AtMost,
    Equal,
}

/// Polynomials are Chebyshev interpolants computed with 50 digits, highest power first.
pub struct Constants {
    /// `(e^r - 1 - r) / r²` for `|r| ≤ ln 2 / 2`.
    pub exp: &'static [f64],
    /// `(2 atanh s - 2s) / s³` in `s²`, for `|s| ≤ 3 - 2√2`.
    pub ln: &'static [f64],
    /// `(sin r - r) / r³` in `r²`, for `|r| ≤ π/4`.
    pub sin: &'static [f64],
    /// `(cos r - 1 + r²/2) / r⁴` likewise.
    pub cos: &'static [f64],
    /// The numerator and denominator of `tanh r / r` in `r²`, for `|r| ≤ ln 2 / 4`.
    pub tanh: [&'static [f64]; 2],
    /// `ln 2` as a sum of numbers of the format.
    pub ln_2: [f64; 2],
    /// `π/2` likewise.
    pub half_pi: [f64; 3],
    /// Beyond this magnitude `e^x` has overflowed or underflowed.
    pub exp_limit: f64,
    /// Beyond this magnitude `half_pi` is too short to reduce an angle.
    pub angle_limit: f64,
}

const DOUBLE: Constants = Constants {
    exp: &[
        2.510038549551032e-08,
        2.7620088445409746e-07,
        2.7557268459997064e-06,
        2.4801521295954376e-05,
        0.00019841269863053618,
        0.0013888888917213717,
        0.008333333333330062,
        0.04166666666662413,
        0.16666666666666669,
        0.5000000000000001,
    ],
    ln: &[
        0.14617807153462828,
        0.15331611722050653,
        0.18182892432537032,
        0.22222211089379493,
        0.28571428626253836,
        0.3999999999989889,
        0.666666666666667,
    ],
    sin: &[
        1.5917988979397204e-10,
        -2.505112989645018e-08,
        2.7557316093198404e-06,
        -0.00019841269836740532,
        0.008333333333330936,
        -0.16666666666666666,
    ],
    cos: &[
        -1.1382544645349108e-11,
        2.087614504941318e-09,
        -2.755731726587808e-07,
        2.48015872987544e-05,
        -0.0013888888888887389,
        0.041666666666666664,
    ],
    tanh: [
        &[0.0010574777304479296, 0.11110025419702514, 1.0],
        &[0.015868673575199447, 0.44443358753035556, 1.0],
    ],
    ln_2: [LN_2, 2.3190468138462996e-17],
    half_pi: [FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33],
    exp_limit: 750.0,
    angle_limit: 1e9,
};

const SINGLE: Constants = Constants {
    exp: &[0.0013926184, 0.008363179, 0.041666556, 0.16666576, 0.5],
    ln: &[0.29580986, 0.3998876, 0.66666687],
    sin: &[-0.00019587639, 0.008332747, -0.16666664],
    cos: &[2.454769e-05, -0.0013888301, 0.041666664],
    tanh: [&[0.06659509, 1.0], &[0.39992824, 1.0]],
    ln_2: [LN_2, -1.9046542e-09],
    half_pi: [FRAC_PI_2, -4.371139e-08, -1.7151245e-15],
    exp_limit: 105.0,
    angle_limit: 4e3,
};

macro_rules! implement {
    (
        $real:ty, $register:ident, $flags:ident, $top_bits:literal, $constants:ident,
        $splat:ident, $load:ident, $store:ident, $sum:ident, $sqrt:ident, $mul_add:ident,
        $select:ident, $first_true:ident, $scale:ident,
        {$($binary:ident: $binary_fn:ident),*}, {$($compare:ident: $compare_fn:ident),*}
    ) => {
        impl Real for $real {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const EPSILON: f64 = <$real>::EPSILON as f64;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }
        }

        impl Format for $real {
            type Register<S: Simd> = S::$register;
            type Flags<S: Simd> = S::$flags;

            const TOP_FRACTION_BITS: u32 = $top_bits;
            const EXPONENT_BIAS: f64 = (<$real>::MAX_EXP - 1) as f64;
            const CONSTANTS: Constants = $constants;

            #[inline(always)]
            fn v_splat<S: Simd>(simd: S, value: Self) -> S::$register {
                simd.$splat(value)
            }

            #[inline(always)]
            fn v_load<S: Simd>(simd: S, values: &[Self]) -> S::$register {
                simd.$load(values)
            }

            #[inline(always)]
            fn v_store<S: Simd>(simd: S, values: &mut [Self], a: S::$register) {
                simd.$store(values, a)
            }

            #[inline(always)]
            fn v_sum<S: Simd>(simd: S, a: S::$register) -> Self {
                simd.$sum(a)
            }

            #[inline(always)]
            fn v_sqrt<S: Simd>(simd: S, a: S::$register) -> S::$register {
                simd.$sqrt(a)
            }

            #[inline(always)]
            fn v_binary<S: Simd>(simd: S, op: Binary, [a, b]: [S::$register; 2]) -> S::$register {
                match op {
                    $(Binary::$binary => simd.$binary_fn(a, b)),*
                }
            }

            #[inline(always)]
            fn v_mul_add<S: Simd>(simd: S, [a, b, c]: [S::$register; 3]) -> S::$register {
                simd.$mul_add(a, b, c)
            }

            #[inline(always)]
            fn v_compare<S: Simd>(simd: S, op: Compare, [a, b]: [S::$register; 2]) -> S::$flags {
                match op {
                    $(Compare::$compare => simd.$compare_fn(a, b)),*
                }
            }

            #[inline(always)]
            fn v_select<S: Simd>(simd: S, on: S::$flags, ab: [S::$register; 2]) -> S::$register {
                simd.$select(on, ab[0], ab[1])
            }

            #[inline(always)]
            fn v_any<S: Simd>(simd: S, flags: S::$flags) -> bool {
                #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
                if let Some(v3) = (&simd as &dyn std::any::Any).downcast_ref::<pulp::x86::V3>() {
                    return v3.avx._mm256_movemask_ps(bytemuck::cast(flags)) != 0;
                }
                simd.$first_true(flags) < size_of::<S::$register>() / size_of::<Self>()
            }

            #[inline(always)]
            fn v_scale<S: Simd>(_simd: S, _ab: [S::$register; 2]) -> Option<S::$register> {
                #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
                if let Some(v4) = (&_simd as &dyn std::any::Any).downcast_ref::<pulp::x86::V4>() {
                    use bytemuck::cast;
                    return Some(cast(v4.avx512f.$scale(cast(_ab[0]), cast(_ab[1]))));
                }
                None
            }
        }
    };
}

implement! {
    f64, f64s, m64s, 20, DOUBLE,
    splat_f64s, partial_load_f64s, partial_store_f64s, reduce_sum_f64s, sqrt_f64s, mul_add_e_f64s,
    select_f64s, first_true_m64s, _mm512_scalef_pd,
    {
        Add: add_f64s, Sub: sub_f64s, Mul: mul_f64s, Div: div_f64s, Min: min_f64s, Max: max_f64s,
        And: and_f64s, Or: or_f64s, Xor: xor_f64s
    },
    { Less: less_than_f64s, AtMost: less_than_or_equal_f64s, Equal: equal_f64s }
}

implement! {
    f32, f32s, m32s, 23, SINGLE,
    splat_f32s, partial_load_f32s, partial_store_f32s, reduce_sum_f32s, sqrt_f32s, mul_add_e_f32s,
    select_f32s, first_true_m32s, _mm512_scalef_ps,
    {
        Add: add_f32s, Sub: sub_f32s, Mul: mul_f32s, Div: div_f32s, Min: min_f32s, Max: max_f32s,
        And: and_f32s, Or: or_f32s, Xor: xor_f32s
    },
    { Less: less_than_f32s, AtMost: less_than_or_equal_f32s, Equal: equal_f32s }
}
