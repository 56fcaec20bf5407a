//! Bounds on a total, which stay true under rounding.

use crate::Error;

/// The size below which a total has only absolute accuracy. Rewards are scaled so that the largest
/// is at least one, and the rounding error of this number is still not subnormal.
pub(super) const TINY: f64 = 1e-280;

/// The least share of its size by which a bracket can be widened so as to stand out from rounding.
pub(super) const LEAST_PADDING: f64 = 16.0 * f64::EPSILON;

/// As [`f64::max`] in one instruction, which keeps `a` if either is NaN.
#[inline(always)]
pub(super) fn larger(a: f64, b: f64) -> f64 {
    if b > a { b } else { a }
}

#[inline(always)]
pub(super) fn lesser(a: f64, b: f64) -> f64 {
    if b < a { b } else { a }
}

/// Bounds on a sum of rewards. `size` is the sum of their absolute values, which neither bound
/// exceeds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Bracket {
    pub high: f64,
    pub size: f64,
    pub low: f64,
}

impl Bracket {
    /// The value of a state from which no policy is sure to end.
    pub const LOST: Self = Self { low: f64::NEG_INFINITY, high: f64::NEG_INFINITY, size: 0.0 };

    #[inline(always)]
    pub fn exactly(value: f64) -> Self {
        Self { low: value, high: value, size: value.abs() }
    }

    #[inline(always)]
    pub fn is_lost(self) -> bool {
        self.high == f64::NEG_INFINITY
    }

    /// Fails if this payoff, which `state` can repeat for ever, is positive.
    pub fn may_repeat(self, state: u32) -> Result<(), Error> {
        if self.low > 0.0 { Err(Error::Unbounded { state: state as usize }) } else { Ok(()) }
    }

    /// This, plus a positive `weight` times `other`.
    #[inline(always)]
    pub fn plus(self, weight: f64, other: Self) -> Self {
        Self {
            low: self.low + weight * other.low,
            high: self.high + weight * other.high,
            size: self.size + weight * other.size,
        }
    }

    /// The product with a positive `factor`.
    #[inline(always)]
    pub fn times(self, factor: f64) -> Self {
        Self { low: self.low * factor, high: self.high * factor, size: self.size * factor }
    }

    #[inline(always)]
    pub fn widened(self, margin: f64) -> Self {
        Self { low: self.low - margin, high: self.high + margin, size: self.size + margin }
    }

    /// The same, but no higher than `top`.
    #[inline(always)]
    pub fn capped(self, top: f64) -> Self {
        Self { high: lesser(self.high, top), ..self }
    }

    /// Allows for an error of this `share` of the size.
    #[inline(always)]
    pub fn rounded(self, share: f64) -> Self {
        self.widened(share * self.size)
    }

    #[inline(always)]
    pub fn middle(self) -> f64 {
        0.5 * self.low + 0.5 * self.high
    }

    /// What errors are relative to.
    #[inline(always)]
    pub fn scale(self) -> f64 {
        self.size + TINY
    }

    /// The greatest relative width among `brackets`.
    pub fn widest(brackets: impl Iterator<Item = Self>) -> f64 {
        brackets.map(|each| (each.high - each.low) / each.scale()).fold(0.0, larger)
    }
}

/// A value and a pair for each state. The pairs earn at least the lower bounds, and no policy that is
/// sure to end earns more than the upper ones.
#[derive(Clone)]
pub(super) struct Answer {
    pub values: Vec<Bracket>,
    pub policy: Vec<u32>,
}

impl Answer {
    pub fn zero(states: usize) -> Self {
        let policy = vec![crate::model::NO_PAIR; states];
        Self { values: vec![Bracket::default(); states], policy }
    }
}
