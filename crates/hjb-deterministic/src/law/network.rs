//! A value function as a quadratic plus ridge functions.

use core_linalg::check::{self, InputError};
use core_linalg::dense;
use core_linalg::simd::{self, Aligned, Lanes, Simd};
use faer::{Accum, MatRef};
use serde::{Deserialize, Serialize};

use super::profile::{self, Profile, horner};
use crate::batch::{self, rows, rows_mut, transform};
pub use crate::local::origin::Origin;

/// `V = level + costate·e + ½ eᵀ curvature e + Σ φⱼ(wⱼ·e)`, where `e` is the offset from the origin.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Network {
    pub origin: Origin,
    pub level: f64,
    pub costate: Vec<f64>,
    pub curvature: Vec<f64>,
    /// The `wⱼ`, one after another.
    pub directions: Vec<f64>,
    pub profiles: Vec<Profile>,
}

/// What the evaluation of a batch leaves behind, for its derivatives.
#[derive(Debug, Default)]
pub struct Activations {
    pub offsets: Aligned,
    z: Aligned,
    t: Aligned,
    slopes: Aligned,
}

#[inline(always)]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    // A short sum is over before a SIMD one has begun.
    if a.len() < 16 { a.iter().zip(b).map(|(a, b)| a * b).sum() } else { simd::dot(a, b) }
}

impl Network {
    pub fn states(&self) -> usize {
        self.origin.state.len()
    }

    /// Checks a network that was read from a file.
    pub fn validate(&self, states: usize) -> Result<(), InputError> {
        check::length("the origin", self.states(), states)?;
        check::length("the periods", self.origin.periods.len(), states)?;
        check::length("the costate", self.costate.len(), states)?;
        check::length("the curvature", self.curvature.len(), states * states)?;
        check::length("the directions", self.directions.len(), self.profiles.len() * states)?;
        self.origin
            .periods
            .iter()
            .flatten()
            .try_for_each(|&period| check::positive("a period", period))?;
        let tables = [
            &[self.level][..],
            &self.origin.state,
            &self.costate,
            &self.curvature,
            &self.directions,
        ];
        let mut tables =
            tables.into_iter().chain(self.profiles.iter().map(|profile| &profile.0[..]));
        tables.try_for_each(|table| check::finite_slice("the value function", table))
    }

    fn curvature(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.curvature, self.states(), self.states())
    }

    /// A direction in each column.
    fn directions(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.directions, self.states(), self.profiles.len())
    }

    /// Multiply-adds in one evaluation, roughly.
    pub fn operations(&self) -> usize {
        self.curvature.len() + 2 * self.directions.len() + 40 * self.profiles.len()
    }

    /// How many numbers its C holds.
    pub fn numbers(&self) -> usize {
        let coefficients = profile::TERMS * self.profiles.len();
        self.curvature.len() + self.directions.len() + coefficients + 3 * self.states()
    }

    /// The value at one state, and its gradient.
    pub fn at(&self, x: &[f64], gradient: &mut [f64], kept: &mut Activations) -> f64 {
        kept.offsets.resize(x.len());
        self.origin.offsets(x, &mut kept.offsets);
        let (offset, states, mut value) = (&kept.offsets[..], x.len(), self.level);
        for (i, row) in self.curvature.chunks_exact(states).enumerate() {
            let pull = dot(row, offset);
            gradient[i] = self.costate[i] + pull;
            value += offset[i] * (self.costate[i] + 0.5 * pull);
        }
        // In stages, so that one ridge's long chain of steps overlaps with the others'.
        const GROUP: usize = 16;
        simd::dispatch!(|_simd| {
            for (directions, profiles) in
                self.directions.chunks(GROUP * states).zip(self.profiles.chunks(GROUP))
            {
                let mut z = [0.0; GROUP];
                for (z, direction) in z.iter_mut().zip(directions.chunks_exact(states)) {
                    *z = dot(direction, offset);
                }
                let mut t = z;
                for t in &mut t {
                    *t /= (1.0 + *t * *t).sqrt();
                }
                for (j, profile) in profiles.iter().enumerate() {
                    let (height, slope) = profile.value_and_slope(z[j], t[j]);
                    (value, z[j]) = (value + height, slope);
                }
                for (slope, direction) in z.iter().zip(directions.chunks_exact(states)) {
                    for (g, w) in gradient.iter_mut().zip(direction) {
                        *g += slope * w;
                    }
                }
            }
        });
        value
    }

    /// The gradients at one state or a padded batch.
    pub fn gradients(&self, x: &[f64], out: &mut [f64], kept: &mut Activations) {
        let count = x.len() / self.states();
        if count == 1 {
            self.at(x, out, kept);
            return;
        }
        kept.offsets.resize(x.len());
        self.origin.offsets(x, &mut kept.offsets);
        out.chunks_exact_mut(count).zip(&self.costate).for_each(|(line, &p)| line.fill(p));
        transform(out, Accum::Add, &kept.offsets, self.curvature(), count);
        if self.profiles.is_empty() {
            return;
        }
        for buffer in [&mut kept.z, &mut kept.t, &mut kept.slopes] {
            buffer.resize(count * self.profiles.len());
        }
        transform(&mut kept.z, Accum::Replace, &kept.offsets, self.directions(), count);
        profile::slopes(&self.profiles, &kept.z, &mut kept.t, &mut kept.slopes);
        transform(out, Accum::Add, &kept.slopes, self.directions().transpose(), count);
    }

    /// The values of a batch.
    pub fn values(&self, x: &[f64], out: &mut [f64], kept: &mut Activations) {
        let count = out.len();
        kept.offsets.resize(x.len());
        self.origin.offsets(x, &mut kept.offsets);
        let mut secants = batch::repeat(&self.costate, count);
        let (offsets, mean) = (rows(&kept.offsets, count), rows_mut(&mut secants, count));
        dense::multiply(mean, Accum::Add, offsets, self.curvature(), 0.5);
        out.copy_from_slice(&batch::dots(&secants, &kept.offsets, count));
        out.iter_mut().for_each(|value| *value += self.level);
        if !self.profiles.is_empty() {
            kept.z.resize(count * self.profiles.len());
            transform(&mut kept.z, Accum::Replace, &kept.offsets, self.directions(), count);
            profile::add_heights(&self.profiles, &kept.z, out);
        }
    }

    /// `½ |σᵀwⱼ|²` for each ridge: how fast noise spreads along it.
    pub fn spreads(&self, noise: MatRef<f64>) -> Vec<f64> {
        let along = dense::product(noise.transpose(), self.directions());
        along.col_iter().map(|column| 0.5 * column.squared_norm_l2()).collect()
    }

    /// Adds `D²V v + ½ D tr(σσᵀD²V)` to `out`, at the states of the last call of `gradients`.
    /// Without noise, `spreads` is empty.
    pub fn add_curvature(
        &self,
        v: &[f64],
        spreads: &[f64],
        out: &mut [f64],
        kept: &mut Activations,
    ) {
        let count = v.len() / self.states();
        transform(out, Accum::Add, v, self.curvature(), count);
        if self.profiles.is_empty() {
            return;
        }
        transform(&mut kept.z, Accum::Replace, v, self.directions(), count);
        simd::dispatch!(|simd| {
            let lines = kept.z.chunks_exact_mut(count).zip(kept.t.chunks_exact(count));
            for (j, (along, t)) in lines.enumerate() {
                bend_line(simd, &self.profiles[j], spreads.get(j).copied(), t, along);
            }
        });
        transform(out, Accum::Add, &kept.z, self.directions().transpose(), count);
    }
}

/// Replaces `along` by `φ'' along + spread φ'''`.
#[inline(always)]
fn bend_line<S: Simd>(
    simd: S,
    profile: &Profile,
    spread: Option<f64>,
    t: &[f64],
    along: &mut [f64],
) {
    let (bend, twist, width) = (profile.bend(), profile.twist(), Lanes::<S>::COUNT);
    for (t, along) in t.chunks_exact(width).zip(along.chunks_exact_mut(width)) {
        let t = Lanes::load(simd, t);
        let mut result = horner(&bend, t) * Lanes::load(simd, along);
        if let Some(spread) = spread {
            let room = (t.constant(1.0) - t * t).abs();
            result += horner(&twist, t) * room * room.sqrt() * spread;
        }
        result.store(along);
    }
}
