//! Seeded random numbers.
//!
//! Work that is shared among threads takes one [`Stream`] for each block, numbered by the block and
//! not by the thread, so that a seed gives the same result on any number of threads.

mod gaussian;

use std::convert::Infallible;

use bytemuck::cast;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{Rng, RngExt, SeedableRng, TryRng};
use rand_distr::StandardNormal;

use crate::simd;
use gaussian::{GENERATORS, Round, Words, box_muller};

/// [`Stream::fill_normal`] makes this many draws at once. Fills of whole rounds give the same draws
/// however they are cut.
pub const ROUND: usize = 2 * GENERATORS;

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

/// Sixteen of Blackman and Vigna's xoshiro128++ generators, which fill slices in SIMD lanes, and
/// one of their xoshiro256++ for single draws.
#[derive(Clone, Debug, PartialEq)]
pub struct Stream {
    single: Xoshiro256PlusPlus,
    wide: [Words; 4],
}

impl Stream {
    /// The stream of one block of work. Streams that differ in either argument are independent.
    pub fn new(seed: u64, block: u64) -> Self {
        let key = derive(seed, block);
        let words: [u64; 2 * GENERATORS] = std::array::from_fn(|i| derive(key, i as u64));
        Self { single: Xoshiro256PlusPlus::seed_from_u64(key), wide: cast(words) }
    }

    /// 64 random bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.single.next_u64()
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
        out.fill_with(|| self.uniform());
    }

    /// Fills `out` with standard Gaussian draws, by Box and Muller's method.
    ///
    /// Radius and angle are computed in single precision, from 39 and 25 random bits. The tails are
    /// right out to 7, beyond which lie three draws in 10¹².
    pub fn fill_normal(&mut self, out: &mut [f64]) {
        let (rounds, rest) = out.as_chunks_mut();
        rounds.chunks_mut(64).for_each(|rounds| self.fill_rounds(rounds));
        // A round on its own costs as much as a dozen single draws.
        if rest.len() < 12 {
            rest.fill_with(|| self.normal());
        } else {
            let mut spare = [[0.0; ROUND]];
            self.fill_rounds(&mut spare);
            rest.copy_from_slice(&spare[0][..rest.len()]);
        }
    }

    fn fill_rounds(&mut self, rounds: &mut [Round]) {
        simd::dispatch!(|simd| box_muller(simd, &mut self.wide, rounds));
    }
}

/// The top 52 bits as a fraction.
#[inline(always)]
fn unit(bits: u64) -> f64 {
    f64::from_bits(bits >> 12 | 1f64.to_bits()) - 1.0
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
