//! The range of a vector, which is the measure that Bellman operators contract.

use core_linalg::simd::{self, Lanes, Real, Simd};

/// The least and the greatest of some numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Span {
    pub low: f64,
    pub high: f64,
}

impl Span {
    pub const EMPTY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY };
    pub const ZERO: Self = Self { low: 0.0, high: 0.0 };

    /// The range of `values`, which is the whole line if one of them is not finite.
    pub fn of<T: Real>(values: &[T]) -> Self {
        simd::dispatch!(|simd| Self::of_lanes::<_, T, false>(simd, values, values))
    }

    /// The range of `after - before`.
    pub fn of_change(before: &[f64], after: &[f64]) -> Self {
        simd::dispatch!(|simd| Self::of_lanes::<_, f64, true>(simd, before, after))
    }

    #[inline(always)]
    fn of_lanes<S: Simd, T: Real, const CHANGE: bool>(simd: S, before: &[T], after: &[T]) -> Self {
        let (count, length) = (Lanes::<S, T>::COUNT, before.len().min(after.len()));
        let mut span = Self::EMPTY;
        // Comparisons ignore NaN, so it is detected by summing products with zero.
        let mut zero = 0.0;
        if length >= count {
            let origin = Lanes::splat(simd, T::ZERO);
            let mut lanes = [origin.constant(span.low), origin.constant(span.high), origin];
            for (before, after) in before.chunks_exact(count).zip(after.chunks_exact(count)) {
                let (before, after) = (Lanes::load(simd, before), Lanes::load(simd, after));
                let value = if CHANGE { after - before } else { after };
                lanes = [value.min(lanes[0]), value.max(lanes[1]), value * origin + lanes[2]];
            }
            let (mut lows, mut highs) = ([T::ZERO; 16], [T::ZERO; 16]);
            lanes[0].store(&mut lows);
            lanes[1].store(&mut highs);
            let mut count = count;
            while count > 1 {
                count /= 2;
                for lane in 0..count {
                    let (low, high) = (lows[lane + count], highs[lane + count]);
                    lows[lane] = if low < lows[lane] { low } else { lows[lane] };
                    highs[lane] = if high > highs[lane] { high } else { highs[lane] };
                }
            }
            span = Self { low: lows[0].to_f64(), high: highs[0].to_f64() };
            zero = lanes[2].sum().to_f64();
        }
        for k in length - length % count..length {
            let value = if CHANGE { after[k] - before[k] } else { after[k] }.to_f64();
            span = span.join(Self { low: value, high: value });
            zero += 0.0 * value;
        }
        if zero == 0.0 { span } else { Self { low: f64::NEG_INFINITY, high: f64::INFINITY } }
    }

    pub fn join(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn width(self) -> f64 {
        self.high - self.low
    }

    pub fn middle(self) -> f64 {
        0.5 * self.low + 0.5 * self.high
    }

    /// The largest absolute value.
    pub fn size(self) -> f64 {
        self.high.max(-self.low)
    }
}

/// A rounded sum, and exactly what rounding took from it.
pub(crate) fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let taken = sum - a;
    (sum, (a - (sum - taken)) + (b - taken))
}
