//! Gaussian draws in SIMD lanes: xoshiro128++ generators, and Box and Muller's method.

use std::f32::consts::{FRAC_PI_2, LN_2, SQRT_2};

use bytemuck::{cast, cast_slice, cast_slice_mut, pod_read_unaligned};

use crate::simd::{Lanes, Simd};

/// Generators side by side. It is fixed, so that every instruction set draws the same bits.
pub(super) const GENERATORS: usize = 16;

/// One word from each generator.
pub(super) type Words = [u32; GENERATORS];

/// The Gaussian draws that come from two words of each generator.
pub(super) type Round = [f64; 2 * GENERATORS];

/// Each step has a loop of its own: a short body lets the processor overlap many iterations, where
/// a long one would wait on its own results. Between steps, a round's memory holds its radii and
/// then the bits of its angles.
#[inline(always)]
pub(super) fn box_muller<S: Simd>(simd: S, generators: &mut [Words; 4], rounds: &mut [Round]) {
    let lanes = Lanes::<S, f32>::COUNT;
    for i in (0..GENERATORS).step_by(lanes) {
        let mut state = [simd.splat_u32s(0); 4];
        for (state, words) in state.iter_mut().zip(&*generators) {
            *state = pod_read_unaligned(cast_slice(&words[i..i + lanes]));
        }
        for round in &mut *rounds {
            let (first, second) = (advance(simd, &mut state), advance(simd, &mut state));
            // The bits that both words have to spare refine the radius, whose tail needs them.
            let spare = simd.or_u32s(shifted(simd, first, 23, 0), shifted(simd, second, 25, 9));
            let fine = from_one(simd, spare) - (1.0 - 2f32.powi(-17));
            let uniform =
                fine.mul_add(fine.constant(f32::EPSILON.into()), from_one(simd, first) - 1.0);
            let polar = cast_slice_mut::<f64, f32>(round);
            uniform.store(&mut polar[i..]);
            float(simd, second).store(&mut polar[GENERATORS + i..]);
        }
        for (state, words) in state.iter().zip(&mut *generators) {
            cast_slice_mut(&mut words[i..i + lanes]).copy_from_slice(bytemuck::bytes_of(state));
        }
    }
    for round in &mut *rounds {
        for radius in cast_slice_mut::<f64, f32>(round)[..GENERATORS].chunks_exact_mut(lanes) {
            minus_ln(simd, Lanes::load(simd, radius)).store(radius);
        }
    }
    for round in rounds {
        let polar = cast_slice::<f64, f32>(round);
        let [mut radii, mut across, mut up] = [[0f32; GENERATORS]; 3];
        for i in (0..GENERATORS).step_by(lanes) {
            Lanes::load(simd, &polar[i..]).sqrt().store(&mut radii[i..]);
            let (x, y) = on_circle(simd, cast(Lanes::load(simd, &polar[GENERATORS + i..]).raw()));
            x.store(&mut across[i..]);
            y.store(&mut up[i..]);
        }
        // Products in double precision keep draws distinct.
        for i in 0..GENERATORS {
            round[i] = f64::from(radii[i]) * f64::from(across[i]);
            round[GENERATORS + i] = f64::from(radii[i]) * f64::from(up[i]);
        }
    }
}

/// −ln u for u in (0, 1]. With no special cases, it takes half the work of the general logarithm.
#[inline(always)]
fn minus_ln<S: Simd>(simd: S, u: Lanes<S, f32>) -> Lanes<S, f32> {
    // Doubling u so many times brings it between √½ and √2, where ln m = 2 atanh((m − 1) / (m + 1)).
    let bits: S::u32s = cast(u.raw());
    let doublings = shifted(simd, simd.sub_u32s(simd.splat_u32s(SQRT_2.to_bits()), bits), 0, 23);
    let m = float(simd, simd.add_u32s(bits, shifted(simd, doublings, 23, 0)));
    let whole = 1.0 / f32::EPSILON;
    let doublings = float(simd, simd.or_u32s(doublings, simd.splat_u32s(whole.to_bits()))) - whole;
    let s = (m - 1.0) / (m + 1.0);
    s.mul_add(
        series(s * s, [-2.0 / 9.0, -2.0 / 7.0, -2.0 / 5.0, -2.0 / 3.0, -2.0]),
        doublings * LN_2,
    )
}

/// A uniform point at distance √2: two bits choose its quadrant, and 23 its angle from the diagonal.
#[inline(always)]
fn on_circle<S: Simd>(simd: S, bits: S::u32s) -> (Lanes<S, f32>, Lanes<S, f32>) {
    let angle = (from_one(simd, shifted(simd, bits, 2, 0)) - 1.5) * FRAC_PI_2;
    let z = angle * angle;
    let sin = angle * series(z, [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0]);
    let cos = series(z, [1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0]);
    (
        (cos - sin).copysign(float(simd, bits)),
        (cos + sin).copysign(float(simd, shifted(simd, bits, 1, 0))),
    )
}

/// Horner's rule, highest power first.
#[inline(always)]
fn series<S: Simd>(z: Lanes<S, f32>, coefficients: [f64; 5]) -> Lanes<S, f32> {
    let mut sum = z.constant(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(z, z.constant(coefficient));
    }
    sum
}

/// Advances the generators of one register.
#[inline(always)]
fn advance<S: Simd>(simd: S, [a, b, c, d]: &mut [S::u32s; 4]) -> S::u32s {
    let words = simd.add_u32s(rotated(simd, simd.add_u32s(*a, *d), 7), *a);
    let moved = shifted(simd, *b, 9, 0);
    *c = simd.xor_u32s(*c, *a);
    *d = simd.xor_u32s(*d, *b);
    *b = simd.xor_u32s(*b, *c);
    *a = simd.xor_u32s(*a, *d);
    *c = simd.xor_u32s(*c, moved);
    *d = rotated(simd, *d, 11);
    words
}

/// A number in [1, 2) whose fraction is the top 23 bits.
#[inline(always)]
fn from_one<S: Simd>(simd: S, words: S::u32s) -> Lanes<S, f32> {
    float(simd, simd.or_u32s(shifted(simd, words, 0, 9), simd.splat_u32s(1f32.to_bits())))
}

#[inline(always)]
fn float<S: Simd>(simd: S, bits: S::u32s) -> Lanes<S, f32> {
    Lanes::from_raw(simd, cast(bits))
}

/// Shifted to the left, and then to the right.
#[inline(always)]
fn shifted<S: Simd>(simd: S, words: S::u32s, left: u32, right: u32) -> S::u32s {
    let words = simd.wrapping_dyn_shl_u32s(words, simd.splat_u32s(left));
    simd.wrapping_dyn_shr_u32s(words, simd.splat_u32s(right))
}

#[inline(always)]
fn rotated<S: Simd>(simd: S, words: S::u32s, by: u32) -> S::u32s {
    simd.or_u32s(shifted(simd, words, by, 0), shifted(simd, words, 0, 32 - by))
}
