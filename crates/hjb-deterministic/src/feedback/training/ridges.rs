//! The ridges being trained, with the loss and its gradient.

use core_linalg::dense;
use core_linalg::parallel;
use core_linalg::simd::{self, Aligned, Lanes, Simd};
use faer::{Accum, MatRef};

use super::coordinates::Coordinates;
use super::data::{Block, Data};
use crate::feedback::batch::{rows, rows_mut, transform};
use crate::feedback::law::Network;
use crate::feedback::law::profile::{self, Profile, TERMS, horner};

/// The blocks are summed in this many groups, whatever the number of threads.
const GROUPS: usize = 8;

/// All coefficients, ridge by ridge, and then all directions, in whitened coordinates.
#[derive(Clone, Debug)]
pub struct Ridges {
    pub states: usize,
    pub parameters: Vec<f64>,
}

/// The ridges at the samples of one block.
#[derive(Default)]
pub struct Pass {
    pub z: Aligned,
    pub t: Aligned,
    pub slopes: Aligned,
    /// The derivative of the loss by the gradient at each sample.
    pub pulls: Aligned,
    errors: Aligned,
    along: Aligned,
}

impl Ridges {
    pub fn count(&self) -> usize {
        self.parameters.len() / (TERMS + self.states)
    }

    pub fn profiles(&self) -> Vec<Profile> {
        self.parameters[..self.count() * TERMS].as_chunks().0.iter().copied().map(Profile).collect()
    }

    /// A direction in each column.
    pub fn directions(&self) -> MatRef<'_, f64> {
        rows(&self.parameters[self.count() * TERMS..], self.states)
    }

    /// Adds a ridge that is flat.
    pub fn push(&mut self, direction: impl IntoIterator<Item = f64>) {
        let end = self.count() * TERMS;
        self.parameters.splice(end..end, [0.0; TERMS]);
        self.parameters.extend(direction);
    }

    /// The ridges that lie a `share` of the way from `earlier`, which may have fewer, to these.
    pub fn blend(&self, earlier: &Self, share: f64) -> Self {
        let mut blend = earlier.clone();
        let added = self.directions().col_iter().skip(earlier.count());
        added.for_each(|direction| blend.push(direction.iter().copied()));
        blend.parameters.iter_mut().zip(&self.parameters).for_each(|(a, b)| *a += share * (b - *a));
        blend
    }

    /// The value function that these ridges make of `quadratic`.
    pub fn network(&self, quadratic: &Network, coordinates: &Coordinates) -> Network {
        let mut directions = vec![0.0; self.count() * self.states];
        let (out, to_user) =
            (rows_mut(&mut directions, self.states), coordinates.forward.transpose());
        dense::multiply(out, Accum::Replace, to_user, self.directions(), 1.0);
        Network { directions, profiles: self.profiles(), ..quadratic.clone() }
    }

    /// Fills in `z`, `t` and the slopes.
    pub fn activate(&self, profiles: &[Profile], block: &Block, pass: &mut Pass) {
        let count = block.weights.len();
        for buffer in [&mut pass.z, &mut pass.t, &mut pass.slopes] {
            buffer.resize(count * profiles.len());
        }
        transform(&mut pass.z, Accum::Replace, &block.offsets, self.directions(), count);
        profile::slopes(profiles, &pass.z, &mut pass.t, &mut pass.slopes);
    }

    /// Fills all of `pass`, and returns the block's loss.
    pub fn forward(
        &self,
        profiles: &[Profile],
        data: &Data,
        block: &Block,
        pass: &mut Pass,
    ) -> f64 {
        let count = block.weights.len();
        pass.errors.resize(block.targets.len());
        pass.pulls.resize(block.targets.len());
        pass.errors.iter_mut().zip(&block.targets).for_each(|(error, target)| *error = -target);
        if !profiles.is_empty() {
            self.activate(profiles, block, pass);
            transform(
                &mut pass.errors,
                Accum::Add,
                &pass.slopes,
                self.directions().transpose(),
                count,
            );
        }
        data.weigh_into(block, &pass.errors, &mut pass.pulls);
        0.5 * simd::dot(&pass.errors, &pass.pulls)
    }

    /// Adds the block's share to `gradient`, after `forward`.
    fn backward(&self, profiles: &[Profile], block: &Block, pass: &mut Pass, gradient: &mut [f64]) {
        let count = block.weights.len();
        let (by_coefficient, by_direction) = gradient.split_at_mut(profiles.len() * TERMS);
        pass.along.resize(pass.z.len());
        transform(&mut pass.along, Accum::Replace, &pass.pulls, self.directions(), count);
        simd::dispatch!(|simd| {
            for (j, gradient) in by_coefficient.chunks_exact_mut(TERMS).enumerate() {
                let line = j * count..(j + 1) * count;
                let (z, t) = (&pass.z[line.clone()], &pass.t[line.clone()]);
                back_line(simd, &profiles[j], z, t, &mut pass.along[line], gradient);
            }
        });
        for (left, right) in [(&pass.pulls[..], &pass.slopes), (&block.offsets, &pass.along)] {
            let (left, right) = (rows(left, count).transpose(), rows(right, count));
            dense::multiply(rows_mut(by_direction, self.states), Accum::Add, left, right, 1.0);
        }
    }

    /// The loss. Its gradient overwrites `gradient`.
    pub fn loss(&self, data: &Data, gradient: &mut [f64]) -> f64 {
        let profiles = self.profiles();
        let groups = data.blocks.chunks(data.blocks.len().div_ceil(GROUPS));
        let mut parts = vec![(0.0, vec![0.0; gradient.len()]); groups.len()];
        let work = (data.count() * self.count()) as f64 * (1.0 + 0.15 * self.states as f64);
        parallel::for_each_with(
            groups.zip(&mut parts),
            work,
            Pass::default,
            |pass, (blocks, part)| {
                for block in blocks {
                    part.0 += self.forward(&profiles, data, block, pass);
                    self.backward(&profiles, block, pass, &mut part.1);
                }
            },
        );
        gradient.fill(0.0);
        parts.iter().for_each(|part| simd::axpy(gradient, 1.0, &part.1));
        parts.iter().map(|part| part.0).sum()
    }
}

/// Adds to `gradient` the derivative by one ridge's coefficients, and multiplies `along` by `φ''`.
#[inline(always)]
fn back_line<S: Simd>(
    simd: S,
    profile: &Profile,
    z: &[f64],
    t: &[f64],
    along: &mut [f64],
    gradient: &mut [f64],
) {
    let (bend, width, zero) = (profile.bend(), Lanes::<S>::COUNT, Lanes::splat(simd, 0.0));
    let (mut total, mut moments) = (zero, [zero; TERMS + 1]);
    let inputs = z.chunks_exact(width).zip(t.chunks_exact(width));
    for ((z, t), along) in inputs.zip(along.chunks_exact_mut(width)) {
        let (t, pull) = (Lanes::load(simd, t), Lanes::load(simd, along));
        (horner(&bend, t) * pull).store(along);
        total += pull;
        let mut term = pull * Lanes::load(simd, z);
        for moment in &mut moments {
            *moment += term;
            term *= t;
        }
    }
    let mut sums = [0.0; TERMS + 1];
    for k in 0..sums.len() {
        sums[k] = moments[k].sum();
    }
    for (entry, change) in gradient.iter_mut().zip(Profile::sensitivities(total.sum(), &sums)) {
        *entry += change;
    }
}
