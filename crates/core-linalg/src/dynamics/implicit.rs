//! The solves with `I - γhJ` that let steps outgrow the fastest mode.

use std::sync::OnceLock;

use faer::{Accum, Mat, MatMut, MatRef};

use super::{Paths, System};
use crate::dense::{self, Lu};

/// The ratio of consecutive steps for which an inverse is kept, and the number of those steps.
const RATIO: f64 = std::f64::consts::SQRT_2;
const STEPS: usize = 96;

/// The matrices `(I - γhJ)⁻¹` of one `J` for a geometric series of `h`, each made when first needed.
#[derive(Clone, Debug)]
pub struct Resolvents {
    jacobian: Mat<f64>,
    gamma: f64,
    shortest: f64,
    inverses: Vec<OnceLock<Mat<f64>>>,
}

impl Resolvents {
    /// The series that begins at the step `shortest`.
    pub fn new(jacobian: Mat<f64>, gamma: f64, shortest: f64) -> Self {
        Self { jacobian, gamma, shortest, inverses: vec![OnceLock::new(); STEPS] }
    }

    fn position(&self, step: f64) -> f64 {
        (step / self.shortest).log(RATIO)
    }

    /// The longest step of the series that is no longer than `step`.
    pub(super) fn round_down(&self, step: f64) -> f64 {
        self.shortest * RATIO.powf(self.position(step).floor().min((STEPS - 1) as f64))
    }

    /// A matrix that serves all of `steps`. One made for too long a step is safe.
    pub fn serving(&self, steps: &[f64]) -> MatRef<'_, f64> {
        let longest = steps.iter().copied().fold(0.0, f64::max);
        let index = ((self.position(longest) - 1e-6).ceil() as usize).min(STEPS - 1);
        let make = || {
            let (a, scale) =
                (&self.jacobian, self.gamma * self.shortest * RATIO.powi(index as i32));
            let identity = Mat::identity(a.nrows(), a.nrows());
            // Where an unstable pole makes it singular, the explicit method is as good.
            Lu::new(&identity - a * scale)
                .map_or(identity.clone(), |lu| lu.solve(identity.as_ref()))
        };
        self.inverses[index].get_or_init(make).as_ref()
    }
}

/// The inverses for one step.
pub(super) enum Inverses<'a> {
    Shared(MatRef<'a, f64>),
    /// A matrix of this order for each lane, row by row as a batch.
    Local(Vec<f64>, usize),
}

impl Inverses<'_> {
    /// The inverses at the present states. `scales` size the differences, if any are needed.
    pub fn local(
        system: &mut impl System,
        paths: &Paths,
        scales: &[f64],
        gamma: f64,
        lengths: &[f64],
    ) -> Self {
        let (count, mut all) = (paths.count(), Vec::new());
        let order = system.jacobian(&paths.time, &paths.state, &mut all).unwrap_or_else(|| {
            all = differences(system, paths, scales);
            scales.len()
        });
        let mut matrix = vec![0.0; order * order];
        for (lane, length) in lengths.iter().enumerate() {
            let identity = |k: usize| f64::from(k.is_multiple_of(order + 1));
            for (k, entry) in matrix.iter_mut().enumerate() {
                *entry = identity(k) - gamma * length * all[k * count + lane];
            }
            invert(&mut matrix, order);
            // Where the Jacobian is not finite, or the matrix is singular, the step is explicit.
            let is_sound = matrix.iter().all(|entry| entry.is_finite());
            for (k, &entry) in matrix.iter().enumerate() {
                all[k * count + lane] = if is_sound { entry } else { identity(k) };
            }
        }
        Self::Local(all, order)
    }

    /// Writes the product with each vector of a batch of `count`.
    pub fn apply(&self, vectors: &[f64], count: usize, out: &mut [f64]) {
        match self {
            Self::Shared(inverse) => {
                let from = MatRef::from_column_major_slice(vectors, count, inverse.nrows());
                let to = MatMut::from_column_major_slice_mut(out, count, inverse.nrows());
                dense::multiply(to, Accum::Replace, from, inverse.transpose(), 1.0);
            }
            Self::Local(all, order) => {
                out.fill(0.0);
                let size = order * count;
                for (from, to) in vectors.chunks_exact(size).zip(out.chunks_exact_mut(size)) {
                    for (row, to) in all.chunks_exact(size).zip(to.chunks_exact_mut(count)) {
                        for (a, x) in row.chunks_exact(count).zip(from.chunks_exact(count)) {
                            to.iter_mut().zip(a).zip(x).for_each(|((to, a), x)| *to += a * x);
                        }
                    }
                }
            }
        }
    }
}

/// The Jacobian of each lane by forward differences.
fn differences(system: &mut impl System, paths: &Paths, scales: &[f64]) -> Vec<f64> {
    let (count, order) = (paths.count(), scales.len());
    let (mut moved, mut rates) = (paths.state.clone(), paths.rates.clone());
    let mut all = vec![0.0; order * order * count];
    for (j, scale) in scales.iter().enumerate() {
        let line = j * count..(j + 1) * count;
        moved[line.clone()].iter_mut().for_each(|x| *x += f64::EPSILON.sqrt() * (scale + x.abs()));
        system.rates(&paths.time, &moved, &mut rates);
        for (i, lane) in (0..order).flat_map(|i| (0..count).map(move |lane| (i, lane))) {
            let (from, at) = (line.start + lane, i * count + lane);
            all[(i * order + j) * count + lane] =
                (rates[at] - paths.rates[at]) / (moved[from] - paths.state[from]);
        }
        moved[line.clone()].copy_from_slice(&paths.state[line]);
    }
    all
}

/// Gauss and Jordan's elimination in place, with row pivots. The matrices are too small and too
/// many for a blocked factorisation.
fn invert(matrix: &mut [f64], order: usize) {
    let mut pivots = Vec::with_capacity(order);
    for k in 0..order {
        let size = |i: usize| matrix[i * order + k].abs();
        let pivot = (k..order).fold(k, |best, i| if size(i) > size(best) { i } else { best });
        (0..order).for_each(|j| matrix.swap(k * order + j, pivot * order + j));
        pivots.push(pivot);
        let (before, rest) = matrix.split_at_mut(k * order);
        let (row, after) = rest.split_at_mut(order);
        let factor = std::mem::replace(&mut row[k], 1.0).recip();
        row.iter_mut().for_each(|entry| *entry *= factor);
        for other in before.chunks_exact_mut(order).chain(after.chunks_exact_mut(order)) {
            let factor = std::mem::take(&mut other[k]);
            other.iter_mut().zip(&*row).for_each(|(entry, own)| *entry -= factor * own);
        }
    }
    for (k, pivot) in pivots.into_iter().enumerate().rev() {
        matrix.chunks_exact_mut(order).for_each(|row| row.swap(k, pivot));
    }
}
