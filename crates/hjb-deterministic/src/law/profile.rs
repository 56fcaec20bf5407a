//! The function of one variable that a ridge applies.
//!
//! It is `φ(z) = l z + z² p(t)`, where `p` is a polynomial and `t = z / √(1 + z²)`. Near zero that
//! is a polynomial in `z`, as the value function is. Far away it is quadratic, so the law stays
//! linear where it has seen no data. Since `z dt/dz = t (1 - t²)`, its derivatives are polynomials
//! in `t` too.

use core_linalg::simd::{Lanes, Real, Simd};
use serde::{Deserialize, Serialize};

/// The number of coefficients: `l`, then those of `p` from the constant up.
pub const TERMS: usize = 8;

/// The first term that leaves the value, slope and curvature at zero alone.
pub const FIRST_CUBIC_TERM: usize = 2;

/// The coefficients of `φ`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile(pub [f64; TERMS]);

/// The polynomial `order · p + t (1 - t²) p'`: the derivative of `z^order p(t)`, over `z^(order-1)`.
#[inline(always)]
fn differentiate<const N: usize>(p: &[f64], order: f64) -> [f64; N] {
    let mut result = [0.0; N];
    for (k, c) in p.iter().enumerate() {
        result[k] += (order + k as f64) * c;
        result[k + 2] -= k as f64 * c;
    }
    result
}

impl Profile {
    /// `φ(z)` and `φ'(z)`.
    #[inline(always)]
    pub fn value_and_slope(&self, z: f64, t: f64) -> (f64, f64) {
        let horner = |(p, dp): (f64, f64), c: &f64| (p * t + c, dp * t + p);
        let (p, dp) = self.0[1..].iter().rev().fold((0.0, 0.0), horner);
        (z * (self.0[0] + z * p), self.0[0] + z * (2.0 * p + t * (1.0 - t * t) * dp))
    }

    /// The polynomial `q` for which `φ' = l + z q(t)`.
    #[inline(always)]
    pub fn slope(&self) -> [f64; TERMS + 1] {
        differentiate(&self.0[1..], 2.0)
    }

    /// The polynomial `r` for which `φ'' = r(t)`.
    #[inline(always)]
    pub fn bend(&self) -> [f64; TERMS + 3] {
        differentiate(&self.slope(), 1.0)
    }

    /// The polynomial `r'`, for which `φ''' = r'(t) (1 - t²)^(3/2)`.
    #[inline(always)]
    pub fn twist(&self) -> [f64; TERMS + 2] {
        let bend = self.bend();
        std::array::from_fn(|k| (k + 1) as f64 * bend[k + 1])
    }
}

/// `t` as a function of `z`.
#[inline(always)]
pub fn squash<S: Simd, T: Real>(z: Lanes<S, T>) -> Lanes<S, T> {
    z / z.mul_add(z, z.constant(1.0)).sqrt()
}

/// The polynomial with these coefficients, from the constant up, at `t`.
#[inline(always)]
pub fn horner<S: Simd, T: Real, const N: usize>(
    coefficients: &[f64; N],
    t: Lanes<S, T>,
) -> Lanes<S, T> {
    let mut sum = t.constant(coefficients[N - 1]);
    for &coefficient in coefficients[..N - 1].iter().rev() {
        sum = sum.mul_add(t, t.constant(coefficient));
    }
    sum
}

/// Adds each `φ` to `sums`, for a batch of `z` that has an entry for each profile.
pub fn add_heights(profiles: &[Profile], z: &[f64], sums: &mut [f64]) {
    core_linalg::simd::dispatch!(|simd| {
        for (profile, z) in profiles.iter().zip(z.chunks_exact(sums.len())) {
            add_line_of_heights(simd, profile, z, sums);
        }
    });
}

#[inline(always)]
fn add_line_of_heights<S: Simd>(simd: S, profile: &Profile, z: &[f64], sums: &mut [f64]) {
    let (&Profile([linear, p @ ..]), width) = (profile, Lanes::<S>::COUNT);
    for (z, sums) in z.chunks_exact(width).zip(sums.chunks_exact_mut(width)) {
        let z = Lanes::load(simd, z);
        let secant = horner(&p, squash(z)).mul_add(z, z.constant(linear));
        secant.mul_add(z, Lanes::load(simd, sums)).store(sums);
    }
}

/// Writes `t` and `φ'` for a batch of `z`, which has an entry for each profile.
pub fn slopes<T: Real>(profiles: &[Profile], z: &[T], t: &mut [T], slope: &mut [T]) {
    let count = z.len() / profiles.len().max(1);
    core_linalg::simd::dispatch!(|simd| {
        for (j, profile) in profiles.iter().enumerate() {
            let line = j * count..(j + 1) * count;
            line_of_slopes(simd, profile, &z[line.clone()], &mut t[line.clone()], &mut slope[line]);
        }
    });
}

#[inline(always)]
fn line_of_slopes<S: Simd, T: Real>(
    simd: S,
    profile: &Profile,
    z: &[T],
    t: &mut [T],
    slope: &mut [T],
) {
    let (q, width) = (profile.slope(), Lanes::<S, T>::COUNT);
    let outputs = t.chunks_exact_mut(width).zip(slope.chunks_exact_mut(width));
    for (z, (t, slope)) in z.chunks_exact(width).zip(outputs) {
        let z = Lanes::load(simd, z);
        let squashed = squash(z);
        squashed.store(t);
        horner(&q, squashed).mul_add(z, z.constant(profile.0[0])).store(slope);
    }
}
