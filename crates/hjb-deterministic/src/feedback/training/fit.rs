//! Fits the ridges by L-BFGS, with the Gauss-Newton matrix of their coefficients as preconditioner.
//!
//! The first step is therefore the least-squares fit of the coefficients, and the rest is spent on
//! turning the directions.

use core_linalg::dense::{self, Cholesky, SymmetricEigen};
use core_linalg::optimize::Lbfgs;
use core_linalg::progress::{self, Cancelled};
use core_linalg::random::Stream;
use core_linalg::{parallel, simd};
use faer::{Accum, Mat, MatMut};

use super::data::{Block, Data};
use super::ridges::{Pass, Ridges};
use crate::feedback::batch;
use crate::feedback::law::profile::{Profile, TERMS};

/// The share of a direction's own curvature that is left once the other parameters have adapted.
const TURNING: f64 = 0.1;

/// What a ridge may do.
#[derive(Clone, Copy)]
pub struct Freedom {
    /// The first of its terms that is fitted.
    pub first: usize,
    /// The length beyond which its direction is pulled back. A longer one makes a sharper ridge.
    pub length: f64,
    /// A factor on the pull towards where it starts.
    pub restraint: f64,
}

/// For each ridge and sample, the size of the ridge's direction in that sample's metric. Where the
/// metric varies, a random row of its root stands for it, and products are right on average.
fn reaches(ridges: &Ridges, data: &Data, block: &Block, stream: &mut Stream) -> Vec<f64> {
    let (count, roots) = (block.weights.len(), block.weights.iter().map(|weight| weight.sqrt()));
    if block.levers.is_empty() {
        return roots.collect::<Vec<_>>().repeat(ridges.count());
    }
    let mut signs = |count: usize, size: f64| -> Vec<f64> {
        (0..count).map(|_| if stream.bits() & 1 == 0 { size } else { -size }).collect()
    };
    let mut row = signs(block.offsets.len(), data.shared[(0, 0)].sqrt());
    block.levers.iter().for_each(|lever| batch::add_scaled(&mut row, &signs(count, 1.0), lever));
    batch::scale(&mut row, &roots.collect::<Vec<_>>());
    let mut reaches = vec![0.0; count * ridges.count()];
    batch::transform(&mut reaches, Accum::Replace, &row, ridges.directions(), count);
    reaches
}

/// Writes the derivative of `reach · φ'` by each coefficient from `first` on, a sample in each row.
fn features(pass: &Pass, reaches: &[f64], first: usize, mut out: MatMut<f64>) {
    let (count, terms) = (out.nrows(), TERMS - first);
    let lines = pass.z.chunks_exact(count).zip(pass.t.chunks_exact(count));
    for (j, ((z, t), reach)) in lines.zip(reaches.chunks_exact(count)).enumerate() {
        let mut power: Vec<f64> = z.iter().zip(reach).map(|(z, reach)| z * reach).collect();
        for term in 0..TERMS {
            if term >= first {
                let column = out.as_mut().col_mut(j * terms + term - first);
                let column = column.try_as_col_major_mut().expect("a Mat").as_slice_mut();
                let k = term as f64 - 1.0;
                for ((entry, power), t) in column.iter_mut().zip(&power).zip(t) {
                    *entry = power * (2.0 + k * (1.0 - t * t));
                }
                if term == 0 {
                    column.copy_from_slice(reach);
                }
            }
            if term > 0 {
                batch::scale(&mut power, t);
            }
        }
    }
}

/// The lower triangle of the Gauss-Newton matrix of the coefficients from `first` on.
fn gram(ridges: &Ridges, data: &Data, first: usize, seed: u64) -> Mat<f64> {
    let (terms, profiles) = (TERMS - first, ridges.profiles());
    let mut design = Mat::zeros(data.count(), ridges.count() * terms);
    let parts =
        data.blocks.iter().zip(batch::row_blocks(design.as_mut(), data.blocks[0].weights.len()));
    let work = 10.0 * (data.count() * ridges.count()) as f64;
    parallel::for_each_with(
        parts.enumerate(),
        work,
        Pass::default,
        |pass, (index, (block, part))| {
            ridges.activate(&profiles, block, pass);
            features(
                pass,
                &reaches(ridges, data, block, &mut Stream::new(seed, index as u64)),
                first,
                part,
            );
        },
    );
    let mut gram = Mat::zeros(design.ncols(), design.ncols());
    dense::multiply_lower(gram.as_mut(), Accum::Replace, design.transpose(), design.as_ref(), 1.0);
    if data.blocks[0].levers.is_empty() {
        let overlaps = data.overlaps(ridges.directions());
        for column in 0..design.ncols() {
            let entries = gram.col_as_slice_mut(column).chunks_exact_mut(terms);
            for (entries, overlap) in entries.zip(overlaps.col_as_slice(column / terms)) {
                entries.iter_mut().for_each(|entry| *entry *= overlap);
            }
        }
    }
    gram
}

/// The curvature of the loss as each ridge turns is about `a I + b M`, for the mean metric `M`.
fn turning(ridges: &Ridges, data: &Data) -> Vec<[f64; 2]> {
    let (profiles, overlaps) = (ridges.profiles(), data.overlaps(ridges.directions()));
    let (mut curvatures, mut pass) = (vec![[0.0; 2]; profiles.len()], Pass::default());
    // A preconditioner can do with a few of the samples.
    let stride = (data.count() / 512).clamp(1, data.blocks.len());
    let share = data.blocks.len() as f64 / data.blocks.len().div_ceil(stride) as f64;
    for block in data.blocks.iter().step_by(stride) {
        ridges.activate(&profiles, block, &mut pass);
        let count = block.weights.len();
        let radii = batch::dots(&block.offsets, &block.offsets, count);
        for (j, bend) in profiles.iter().map(Profile::bend).enumerate() {
            for (s, at) in (j * count..(j + 1) * count).enumerate() {
                let second = bend.iter().rev().fold(0.0, |sum, c| sum * pass.t[at] + c);
                let (weight, spread) = (share * block.weights[s], radii[s] / ridges.states as f64);
                curvatures[j][0] += weight * overlaps[(j, j)] * second * second * spread;
                curvatures[j][1] += weight * pass.slopes[at].powi(2);
            }
        }
    }
    curvatures
}

/// Replaces the coefficients' part of `vector` by its solution with the Gauss-Newton matrix.
fn solve(factor: &Cholesky, first: usize, vector: &mut [f64]) {
    let mut free: Vec<f64> =
        vector.chunks_exact(TERMS).flat_map(|ridge| &ridge[first..]).copied().collect();
    factor.solve_in_place(batch::rows_mut(&mut free, factor.lower().nrows()));
    for (ridge, solved) in vector.chunks_exact_mut(TERMS).zip(free.chunks_exact(TERMS - first)) {
        ridge[..first].fill(0.0);
        ridge[first..].copy_from_slice(solved);
    }
}

/// Takes up to `steps` steps.
pub fn fit(
    ridges: &mut Ridges,
    data: &Data,
    freedom: Freedom,
    steps: usize,
    seed: u64,
) -> Result<(), Cancelled> {
    let (start, split, states) = (ridges.parameters.clone(), ridges.count() * TERMS, ridges.states);
    let loss = ridges.loss(data, &mut vec![0.0; start.len()]);
    let mut gram = gram(ridges, data, freedom.first, seed);

    // A pull towards the start keeps what the samples do not determine. It fades with the loss.
    let (terms, anchor) =
        (TERMS - freedom.first, 0.01 * freedom.restraint * loss / ridges.count() as f64);
    let (share, mut holds) = (
        freedom.restraint * (3e-4 * loss / data.scale).clamp(1e-10, 1e-4),
        vec![anchor; start.len()],
    );
    let (total, overlaps) = (data.total_weight(), data.overlaps(ridges.directions()));
    for (j, holds) in holds[..split].chunks_exact_mut(TERMS).enumerate() {
        let own = gram.diagonal_mut().column_vector_mut().subrows_mut(j * terms, terms);
        // A ridge that the samples barely see would be wild just beside them.
        let size = (own.as_ref().sum() / terms as f64).max(0.05 * total * overlaps[(j, j)]);
        holds.fill(share * size);
        own.iter_mut().for_each(|entry| *entry += holds[0]);
    }
    let (Ok(factor), Ok(metric)) = (Cholesky::new(gram), SymmetricEigen::new(data.mean.as_ref()))
    else {
        return Ok(());
    };
    let mut trial = ridges.clone();
    let mut objective = |point: &[f64], gradient: &mut [f64]| {
        trial.parameters.copy_from_slice(point);
        let mut value = trial.loss(data, gradient);
        for (((gradient, now), start), hold) in
            gradient.iter_mut().zip(point).zip(&start).zip(&holds)
        {
            value += 0.5 * hold * (now - start).powi(2);
            *gradient += hold * (now - start);
        }
        for (w, gradient) in
            point[split..].chunks_exact(states).zip(gradient[split..].chunks_exact_mut(states))
        {
            let excess = simd::dot(w, w) / freedom.length.powi(2) - 1.0;
            if excess > 0.0 {
                value += 0.025 * loss * excess * excess;
                simd::axpy(gradient, 0.1 * loss * excess / freedom.length.powi(2), w);
            }
        }
        Ok::<_, Cancelled>(value)
    };
    let mut search = Lbfgs::start(start.clone(), &mut objective)?;
    // A flat ridge has no curvature to turn by, so the first step leaves the directions alone.
    let mut curvatures = vec![[f64::INFINITY, 0.0]; ridges.count()];
    for step in 0..steps {
        progress::report("fitting the value", step, Some(steps))?;
        let precondition = |vector: &mut [f64]| {
            solve(&factor, freedom.first, &mut vector[..split]);
            let directions = batch::rows_mut(&mut vector[split..], states);
            let mut modes = dense::product(metric.vectors.transpose(), directions.as_ref());
            for (modes, [a, b]) in modes.col_iter_mut().zip(&curvatures) {
                modes
                    .iter_mut()
                    .zip(&metric.values)
                    .for_each(|(mode, m)| *mode /= TURNING * (a + b * m) + anchor);
            }
            dense::multiply(
                directions,
                Accum::Replace,
                metric.vectors.as_ref(),
                modes.as_ref(),
                1.0,
            );
        };
        if !search.step_preconditioned(&mut objective, &precondition)? && step > 0 {
            break;
        }
        ridges.parameters.copy_from_slice(search.point());
        if step == 0 {
            curvatures = turning(ridges, data);
        }
    }
    Ok(())
}
