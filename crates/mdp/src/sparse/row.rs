//! One pair's distribution over next states, and the expectations under it.

use core_linalg::simd::{self, Lanes, Real, Simd};

use crate::PairFault;

/// Rows up to this length are summed in order, and longer ones in lanes and by halves.
const SHORT: usize = 16;

/// Next states and their probabilities, which count as divided by their sum.
#[derive(Clone, Copy)]
pub(crate) struct Row<'r> {
    pub next: &'r [u32],
    pub probabilities: &'r [f64],
    /// Whether `next` lists every state in order.
    pub dense: bool,
}

impl Row<'_> {
    pub const EMPTY: Self = Self { next: &[], probabilities: &[], dense: false };

    #[inline(always)]
    pub fn len(self) -> usize {
        self.next.len()
    }

    #[inline(always)]
    pub fn entries(self) -> impl Iterator<Item = (usize, f64)> {
        self.next.iter().zip(self.probabilities).map(|(&next, &p)| (next as usize, p))
    }

    /// The states that can follow.
    #[inline(always)]
    pub fn support(self) -> impl Iterator<Item = usize> {
        self.entries().filter(|&(_, p)| p > 0.0).map(|(next, _)| next)
    }

    /// The expected value of the next state.
    #[inline(always)]
    pub fn expect(self, values: &[f64]) -> f64 {
        let (total, mass) = if self.len() <= SHORT {
            self.entries()
                .fold((0.0, 0.0), |(total, mass), (j, p)| (total + p * values[j], mass + p))
        } else if self.dense {
            dense_sums(self.probabilities, values)
        } else {
            sums(self.probabilities, self.next, values)
        };
        total / mass
    }

    /// The sum of `weights` times the values of `next`, for long rows.
    pub fn weighted(next: &[u32], weights: &[f64], values: &[f64]) -> f64 {
        sums(weights, next, values).0
    }

    /// The most additions that a term of [`Row::expect`] passes through, in rows of this length.
    pub fn depth(length: usize) -> usize {
        if length <= SHORT { length } else { SHORT + 8 + (length / SHORT).ilog2() as usize }
    }

    #[inline(always)]
    pub fn mass(self) -> f64 {
        if self.len() <= SHORT {
            return self.probabilities.iter().sum();
        }
        if self.len() <= 4 * SHORT {
            return in_lanes::<4, _>(self.probabilities, self.probabilities, |_| 0.0).1;
        }
        dense_sums(self.probabilities, self.probabilities).1
    }

    /// Whether the probabilities sum to one within the rounding of single precision.
    #[inline(always)]
    pub fn sums_to_one(self) -> bool {
        Self::is_one(self.mass(), self.len())
    }

    /// As [`Row::sums_to_one`], given the sum and the number of terms.
    #[inline(always)]
    pub fn is_one(mass: f64, terms: usize) -> bool {
        (mass - 1.0).abs() <= f64::from(f32::EPSILON) * (16 + terms).min(512) as f64
    }

    /// Why this is not a distribution over `states` states, if it is not.
    pub fn fault(self, states: usize) -> Option<PairFault> {
        let entry_fault = |(next, value): (usize, f64)| {
            if next >= states {
                return Some(PairFault::NextState { next, states });
            }
            (value < 0.0 || !value.is_finite()).then_some(PairFault::Probability { next, value })
        };
        let sum_fault = || (!self.sums_to_one()).then(|| PairFault::Sum(self.mass() + 0.0));
        self.entries().find_map(entry_fault).or_else(sum_fault)
    }
}

/// What to add to a probability that is held as a `T`, so that products in single precision do not
/// become subnormal, which is slow.
pub(crate) const fn least_weight<T: Real>() -> f64 {
    if size_of::<T>() < size_of::<f64>() { 1e-15 } else { -0.0 }
}

/// The sums of `p` times the values of `next`, and of `p`. Pairwise summation keeps the rounding
/// error of a very long row small.
fn sums(p: &[f64], next: &[u32], values: &[f64]) -> (f64, f64) {
    if p.len() <= 4 * SHORT {
        return in_lanes::<4, _>(p, next, |j| values[j as usize]);
    }
    let half = (p.len() / 2).next_multiple_of(4);
    let (left, right) =
        (sums(&p[..half], &next[..half], values), sums(&p[half..], &next[half..], values));
    (left.0 + right.0, left.1 + right.1)
}

/// As [`sums`], for a row that lists every state.
fn dense_sums(p: &[f64], values: &[f64]) -> (f64, f64) {
    if p.len() <= 8 * SHORT {
        return in_lanes::<8, _>(p, values, |value| value);
    }
    if p.len() <= 32 * SHORT {
        return simd::dispatch!(|simd| in_registers(simd, p, values));
    }
    let half = (p.len() / 2).next_multiple_of(32);
    let (left, right) =
        (dense_sums(&p[..half], &values[..half]), dense_sums(&p[half..], &values[half..]));
    (left.0 + right.0, left.1 + right.1)
}

/// Sums in 32 lanes, whatever the registers' width, so a term passes through at most 27 additions.
#[inline(always)]
fn in_registers<S: Simd>(simd: S, p: &[f64], values: &[f64]) -> (f64, f64) {
    let (count, zero) = (Lanes::<S>::COUNT, Lanes::splat(simd, 0.0));
    let (mut total, mut mass) = ([zero; 32], [zero; 32]);
    let ((p, p_rest), (values, values_rest)) = (p.as_chunks::<32>(), values.as_chunks::<32>());
    for (p, values) in p.iter().zip(values) {
        for k in 0..32 / count {
            let p = Lanes::load(simd, &p[k * count..]);
            total[k] = p.mul_add(Lanes::load(simd, &values[k * count..]), total[k]);
            mass[k] += p;
        }
    }
    let mut registers = 32 / count;
    while registers > 1 {
        registers /= 2;
        for k in 0..registers {
            (total[k], mass[k]) = (total[k] + total[k + registers], mass[k] + mass[k + registers]);
        }
    }
    let rest = in_lanes::<8, _>(p_rest, values_rest, |value| value);
    (total[0].sum() + rest.0, mass[0].sum() + rest.1)
}

/// The sums of `p * value(key)` and of `p`.
#[inline(always)]
fn in_lanes<const LANES: usize, K: Copy>(
    p: &[f64],
    keys: &[K],
    value: impl Fn(K) -> f64,
) -> (f64, f64) {
    let (mut total, mut mass) = ([0.0; LANES], [0.0; LANES]);
    let ((p, p_rest), (keys, keys_rest)) = (p.as_chunks::<LANES>(), keys.as_chunks::<LANES>());
    for (p, keys) in p.iter().zip(keys) {
        for lane in 0..LANES {
            total[lane] += p[lane] * value(keys[lane]);
            mass[lane] += p[lane];
        }
    }
    let rest = p_rest.iter().zip(keys_rest);
    let rest = rest.fold((0.0, 0.0), |(total, mass), (p, &key)| (total + p * value(key), mass + p));
    (total.iter().sum::<f64>() + rest.0, mass.iter().sum::<f64>() + rest.1)
}
