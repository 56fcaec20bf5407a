//! The ridges being trained, with the loss and its gradient.

use core_linalg::dense;
use core_linalg::parallel;
use core_linalg::simd::{self, Aligned, Lanes, Simd};
use faer::{Accum, Mat, MatRef};

use super::coordinates::Coordinates;
use super::data::{Block, Data, GROUPS, Precision};
use crate::batch::{self, rows, rows_mut, transform};
use crate::law::Network;
use crate::law::profile::{self, Profile, TERMS, horner};

/// All coefficients, ridge by ridge, and then all directions, in whitened coordinates.
#[derive(Clone, Debug)]
pub struct Ridges {
    pub states: usize,
    pub parameters: Vec<f64>,
}

/// The ridges, with a direction in each column.
pub struct Layer<T> {
    pub profiles: Vec<Profile>,
    pub directions: Mat<T>,
}

/// The ridges at the samples of one block.
#[derive(Default)]
pub struct Pass<T> {
    pub z: Aligned<T>,
    pub t: Aligned<T>,
    pub slopes: Aligned<T>,
    /// The derivative of the loss by the gradient at each sample.
    pub pulls: Aligned<T>,
    errors: Aligned<T>,
    along: Aligned<T>,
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
        let in_user_units = |profile: Profile| Profile(profile.0.map(|c| c * coordinates.cost));
        let profiles = self.profiles().into_iter().map(in_user_units).collect();
        Network { directions, profiles, ..quadratic.clone() }
    }

    /// The ridges in the form that meets the samples.
    pub fn layer<T: Precision>(&self) -> Layer<T> {
        Layer { profiles: self.profiles(), directions: batch::cast_matrix(self.directions()) }
    }

    /// The loss. Its gradient overwrites `gradient`.
    pub fn loss<T: Precision>(&self, data: &Data<T>, gradient: &mut [f64]) -> f64 {
        let (layer, groups) =
            (self.layer(), data.blocks.chunks(data.blocks.len().div_ceil(GROUPS)));
        let mut parts = vec![(0.0, vec![T::ZERO; gradient.len()]); groups.len()];
        let work = (data.count() * self.count()) as f64 * (0.5 + 0.08 * self.states as f64);
        let (items, scratch) = (groups.zip(&mut parts), Pass::default);
        parallel::for_each_with(items, work, scratch, |pass, (blocks, part)| {
            for block in blocks {
                part.0 += layer.forward(data, block, pass);
                layer.backward(block, pass, &mut part.1);
            }
        });
        gradient.fill(0.0);
        for (_, part) in &parts {
            gradient.iter_mut().zip(part).for_each(|(sum, &entry)| *sum += entry.to_f64());
        }
        parts.iter().map(|part| part.0).sum()
    }
}

impl<T: Precision> Layer<T> {
    /// Fills in `z`, `t` and the slopes.
    pub fn activate(&self, block: &Block<T>, pass: &mut Pass<T>) {
        let count = block.weights.len();
        for buffer in [&mut pass.z, &mut pass.t, &mut pass.slopes] {
            buffer.resize(count * self.profiles.len());
        }
        transform(&mut pass.z, Accum::Replace, &block.offsets, self.directions.as_ref(), count);
        profile::slopes(&self.profiles, &pass.z, &mut pass.t, &mut pass.slopes);
    }

    /// Fills all of `pass`, and returns the block's loss.
    pub fn forward(&self, data: &Data<T>, block: &Block<T>, pass: &mut Pass<T>) -> f64 {
        let count = block.weights.len();
        pass.errors.resize(block.targets.len());
        pass.pulls.resize(block.targets.len());
        pass.errors.iter_mut().zip(&block.targets).for_each(|(error, target)| *error = -*target);
        if !self.profiles.is_empty() {
            self.activate(block, pass);
            transform(
                &mut pass.errors,
                Accum::Add,
                &pass.slopes,
                self.directions.transpose(),
                count,
            );
        }
        data.weigh_into(block, &pass.errors, &mut pass.pulls);
        0.5 * simd::dot(&pass.errors, &pass.pulls).to_f64()
    }

    /// Adds the block's share to `gradient`, after `forward`.
    fn backward(&self, block: &Block<T>, pass: &mut Pass<T>, gradient: &mut [T]) {
        let (count, states) = (block.weights.len(), self.directions.nrows());
        let (by_coefficient, by_direction) = gradient.split_at_mut(self.profiles.len() * TERMS);
        pass.along.resize(pass.z.len());
        transform(&mut pass.along, Accum::Replace, &pass.pulls, self.directions.as_ref(), count);
        simd::dispatch!(|simd| {
            for (j, gradient) in by_coefficient.chunks_exact_mut(TERMS).enumerate() {
                let line = j * count..(j + 1) * count;
                let (z, t) = (&pass.z[line.clone()], &pass.t[line.clone()]);
                add_sensitivities(simd, z, t, &pass.along[line.clone()], gradient);
                bend_line(simd, &self.profiles[j], t, &mut pass.along[line]);
            }
        });
        for (left, right) in [(&pass.pulls, &pass.slopes), (&block.offsets, &pass.along)] {
            let (left, right) = (rows(left, count).transpose(), rows(right, count));
            dense::multiply(rows_mut(by_direction, states), Accum::Add, left, right, 1.0);
        }
    }
}

/// Adds to `gradient` the derivative of `Σ along · φ'` by one ridge's coefficients.
#[inline(always)]
fn add_sensitivities<S: Simd, T: Precision>(
    simd: S,
    z: &[T],
    t: &[T],
    along: &[T],
    gradient: &mut [T],
) {
    let (width, zero) = (Lanes::<S, T>::COUNT, Lanes::splat(simd, T::ZERO));
    let (mut total, mut moments) = (zero, [zero; TERMS + 1]);
    let inputs = z.chunks_exact(width).zip(t.chunks_exact(width));
    for ((z, t), along) in inputs.zip(along.chunks_exact(width)) {
        let (t, pull) = (Lanes::load(simd, t), Lanes::load(simd, along));
        total += pull;
        let mut term = pull * Lanes::load(simd, z);
        for moment in &mut moments {
            *moment += term;
            term *= t;
        }
    }
    gradient[0] += total.sum();
    for k in 0..TERMS - 1 {
        // The slope of `z² tᵏ` is `z ((2 + k) tᵏ - k tᵏ⁺²)`.
        gradient[k + 1] += (moments[k] * zero.constant(2.0 + k as f64)
            - moments[k + 2] * zero.constant(k as f64))
        .sum();
    }
}

/// Multiplies `along` by `φ''`.
#[inline(always)]
fn bend_line<S: Simd, T: Precision>(simd: S, profile: &Profile, t: &[T], along: &mut [T]) {
    let (bend, width) = (profile.bend(), Lanes::<S, T>::COUNT);
    for (t, along) in t.chunks_exact(width).zip(along.chunks_exact_mut(width)) {
        (horner(&bend, Lanes::load(simd, t)) * Lanes::load(simd, along)).store(along);
    }
}
