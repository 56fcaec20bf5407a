//! Seeded random numbers.
//!
//! Work that is shared among threads takes one [`Stream`] for each block, numbered by the block and
//! not by the thread, so that a seed gives the same result on any number of threads.

use std::convert::Infallible;
use std::f64::consts::TAU;

use rand::seq::SliceRandom;
use rand::{RngExt, TryRng};
use rand_distr::StandardNormal;

use crate::simd::{self, Lanes, Simd};

/// Generators side by side. It is fixed, so that every instruction set draws the same bits.
const GENERATORS: usize = 8;

/// Box and Muller's method turns two uniform draws into two Gaussian ones.
const PAIR: usize = 2 * GENERATORS;

/// A seed for a part of a job, unrelated to `seed` itself and to those of other labels.
pub fn derive(seed: u64, label: u64) -> u64 {
    mix(mix(seed).wrapping_add(label))
}

/// One step of Steele, Lea and Flood's SplitMix64.
fn mix(state: u64) -> u64 {
    let z = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// Eight of Blackman and Vigna's xoshiro256++ generators, which fill slices in SIMD lanes.
#[derive(Clone, Debug)]
pub struct Stream {
    state: [[u64; GENERATORS]; 4],
}

impl Stream {
    /// The stream of one block of work. Streams that differ in either argument are independent.
    pub fn new(seed: u64, block: u64) -> Self {
        let key = derive(seed, block);
        let word = |i, lane| derive(key, (i * GENERATORS + lane) as u64);
        Self { state: std::array::from_fn(|i| std::array::from_fn(|lane| word(i, lane))) }
    }

    /// 64 random bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.advance(0)
    }

    /// A uniform draw from [0, 1).
    #[inline]
    pub fn uniform(&mut self) -> f64 {
        unit(self.bits())
    }

    /// A uniform draw between two numbers.
    #[inline]
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.uniform()
    }

    /// A uniform draw from `0..count`, or 0 if that is empty. Its bias is below `count` / 2⁶⁴.
    #[inline]
    pub fn below(&mut self, count: usize) -> usize {
        ((u128::from(self.bits()) * count as u128) >> 64) as usize
    }

    /// A standard Gaussian draw.
    #[inline]
    pub fn normal(&mut self) -> f64 {
        self.sample(StandardNormal)
    }

    /// Puts `items` in a uniformly random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        items.shuffle(self);
    }

    /// Fills `out` with uniform draws from [0, 1).
    pub fn fill_uniform(&mut self, out: &mut [f64]) {
        simd::dispatch!(|_simd| self.uniforms(out));
    }

    /// Fills `out` with standard Gaussian draws. Their tails are exact out to 8.4, beyond which
    /// lies less than one draw in 10¹⁶.
    pub fn fill_normal(&mut self, out: &mut [f64]) {
        let (whole, rest) = out.split_at_mut(out.len() / PAIR * PAIR);
        self.fill_pairs(whole);
        if !rest.is_empty() {
            let mut spare = [0.0; PAIR];
            self.fill_pairs(&mut spare);
            rest.copy_from_slice(&spare[..rest.len()]);
        }
    }

    fn fill_pairs(&mut self, out: &mut [f64]) {
        simd::dispatch!(|simd| for chunk in out.chunks_mut(64 * PAIR) {
            self.uniforms(chunk);
            box_muller(simd, chunk.as_chunks_mut().0);
        });
    }

    #[inline(always)]
    fn uniforms(&mut self, out: &mut [f64]) {
        // A copy stays in registers, where the caller's state would be stored after each draw.
        let mut stream = self.clone();
        let (whole, rest) = out.as_chunks_mut::<GENERATORS>();
        for draws in whole {
            for (lane, draw) in draws.iter_mut().enumerate() {
                *draw = unit(stream.advance(lane));
            }
        }
        *self = stream;
        for (lane, draw) in rest.iter_mut().enumerate() {
            *draw = unit(self.advance(lane));
        }
    }

    #[inline(always)]
    fn advance(&mut self, lane: usize) -> u64 {
        let [a, b, c, d] = &mut self.state;
        let bits = a[lane].wrapping_add(d[lane]).rotate_left(23).wrapping_add(a[lane]);
        let shifted = b[lane] << 17;
        c[lane] ^= a[lane];
        d[lane] ^= b[lane];
        b[lane] ^= c[lane];
        a[lane] ^= d[lane];
        c[lane] ^= shifted;
        d[lane] = d[lane].rotate_left(45);
        bits
    }
}

/// The top 52 bits as a fraction.
#[inline(always)]
fn unit(bits: u64) -> f64 {
    f64::from_bits(bits >> 12 | 1f64.to_bits()) - 1.0
}

/// Turns uniform draws into Gaussian ones. Each step has a loop of its own: a short body lets the
/// processor overlap many iterations, where a long one would wait on its own results.
#[inline(always)]
fn box_muller<S: Simd>(simd: S, pairs: &mut [[f64; PAIR]]) {
    for pair in &mut *pairs {
        for radius in pair[..GENERATORS].chunks_exact_mut(Lanes::<S>::COUNT) {
            let above_zero = -Lanes::load(simd, radius) + 1.0;
            (above_zero.ln() * -2.0).store(radius);
        }
    }
    for pair in pairs {
        for i in (0..GENERATORS).step_by(Lanes::<S>::COUNT) {
            let radius = Lanes::load(simd, &pair[i..]).sqrt();
            let (sin, cos) = (Lanes::load(simd, &pair[GENERATORS + i..]) * TAU).sin_cos();
            (radius * cos).store(&mut pair[i..]);
            (radius * sin).store(&mut pair[GENERATORS + i..]);
        }
    }
}

impl TryRng for Stream {
    type Error = Infallible;

    #[inline]
    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok((self.bits() >> 32) as u32)
    }

    #[inline]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.bits())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        for chunk in bytes.chunks_mut(8) {
            chunk.copy_from_slice(&self.bits().to_le_bytes()[..chunk.len()]);
        }
        Ok(())
    }
}
