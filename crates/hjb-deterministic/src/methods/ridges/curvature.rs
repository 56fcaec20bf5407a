//! The Gauss-Newton matrix of the loss, as a preconditioner.
//!
//! It is whole in the coefficients, and has a block of two numbers for each ridge's direction.

use core_linalg::dense::{self, Cholesky, SymmetricEigen};
use core_linalg::progress::{self, Cancelled};
use core_linalg::random::Stream;
use core_linalg::{parallel, simd};
use faer::{Accum, Mat, MatMut};

use super::data::{Block, Data, GROUPS, Precision};
use super::units::{Layer, Pass, Ridges};
use crate::batch;
use crate::law::profile::{Profile, TERMS};

/// The share of a direction's own curvature that is left once the other parameters have adapted.
const TURNING: f64 = 0.1;

/// The multiples of its rounding that are added in turn to the matrix's diagonal.
const DAMPINGS: [f64; 3] = [1e2, 1e3, 1e5];

/// For each ridge and sample, the size of the ridge's direction in that sample's metric. Where the
/// metric varies, a random row of its root stands for it, and products are right on average.
fn reaches<T: Precision>(
    layer: &Layer<T>,
    data: &Data<T>,
    block: &Block<T>,
    stream: &mut Stream,
) -> Vec<T> {
    let roots: Vec<T> = block.weights.iter().map(|weight| T::of(weight.to_f64().sqrt())).collect();
    if block.levers.is_empty() {
        return roots;
    }
    let mut signs = |count: usize, size: T| -> Vec<T> {
        (0..count).map(|_| if stream.bits() & 1 == 0 { size } else { -size }).collect()
    };
    let (count, mut row) =
        (roots.len(), signs(block.offsets.len(), T::of(data.shared[(0, 0)].to_f64().sqrt())));
    block.levers.iter().for_each(|lever| batch::add_scaled(&mut row, &signs(count, T::ONE), lever));
    batch::scale(&mut row, &roots);
    let mut reaches = vec![T::ZERO; count * layer.profiles.len()];
    batch::transform(&mut reaches, Accum::Replace, &row, layer.directions.as_ref(), count);
    reaches
}

/// Writes the derivative of `reach · φ'` by each coefficient from `first` on, a sample in each row.
fn features<T: Precision>(pass: &mut Pass<T>, reaches: &[T], first: usize, out: MatMut<T>) {
    let (count, mut columns) = (out.nrows(), out.col_iter_mut());
    let lines = pass.z.chunks_exact_mut(count).zip(pass.t.chunks_exact(count));
    simd::dispatch!(|_simd| {
        for ((power, t), reach) in lines.zip(reaches.chunks_exact(count).cycle()) {
            for term in 0..TERMS {
                if let Some(column) = if term >= first { columns.next() } else { None } {
                    let column = column.try_as_col_major_mut().expect("a Mat").as_slice_mut();
                    let (k, two) = (T::of(term as f64 - 1.0), T::of(2.0));
                    for ((entry, &power), &t) in column.iter_mut().zip(&*power).zip(t) {
                        *entry = power * (two + k * (T::ONE - t * t));
                    }
                    if term == 0 {
                        column.copy_from_slice(reach);
                    }
                }
                for (power, &factor) in power.iter_mut().zip(if term == 0 { reach } else { t }) {
                    // Subnormal numbers would slow the product down.
                    *power = if *power * *power < T::of(1e-30) { T::ZERO } else { *power * factor };
                }
            }
        }
    });
}

/// The lower triangle of the matrix of the coefficients from `first` on.
pub fn gram<T: Precision>(
    ridges: &Ridges,
    data: &Data<T>,
    first: usize,
    seed: u64,
) -> Result<Mat<T>, Cancelled> {
    let (terms, layer, height) = (TERMS - first, ridges.layer(), data.blocks[0].weights.len());
    let width = ridges.count() * terms;
    let (mut gram, mut design) = (Mat::zeros(width, width), Mat::zeros(GROUPS / 2 * height, width));
    for (group, blocks) in data.blocks.chunks(GROUPS / 2).enumerate() {
        progress::report("preparing the fit", group, None)?;
        let count = blocks.iter().map(|block| block.weights.len()).sum();
        let parts = batch::row_blocks(design.subrows_mut(0, count), height);
        let (items, work) = (blocks.iter().zip(parts).enumerate(), (count * width) as f64);
        parallel::for_each_with(items, work, Pass::default, |pass, (index, (block, part))| {
            let mut stream = Stream::new(seed, (group * GROUPS + index) as u64);
            layer.activate(block, pass);
            features(pass, &reaches(&layer, data, block, &mut stream), first, part);
        });
        let design = design.subrows(0, count);
        dense::multiply_lower(gram.as_mut(), Accum::Add, design.transpose(), design, 1.0);
    }
    if data.blocks[0].levers.is_empty() {
        let overlaps = batch::cast_matrix::<T>(data.overlaps(ridges.directions()).as_ref());
        for column in 0..width {
            let entries = gram.col_as_slice_mut(column).chunks_exact_mut(terms);
            for (entries, overlap) in entries.zip(overlaps.col_as_slice(column / terms)) {
                entries.iter_mut().for_each(|entry| *entry *= *overlap);
            }
        }
    }
    Ok(gram)
}

/// The inverse of the matrix, roughly.
pub struct Preconditioner<T> {
    first: usize,
    factor: Cholesky<T>,
    metric: SymmetricEigen,
    /// The curvature of the loss as a ridge turns is about `a I + b M`, for the mean metric `M`.
    turning: Vec<[f64; 2]>,
}

impl<T: Precision> Preconditioner<T> {
    /// `None` if the samples overflowed. It holds the directions still, until
    /// [`release`](Self::release): a flat ridge has no curvature to turn by.
    pub fn new(gram: &Mat<T>, first: usize, data: &Data<T>) -> Option<Self> {
        let damped = |multiple: f64| {
            let mut damped = gram.clone();
            damped
                .diagonal_mut()
                .column_vector_mut()
                .iter_mut()
                .for_each(|d| *d *= T::of(1.0 + multiple * T::EPSILON));
            Cholesky::new(damped).ok()
        };
        Some(Self {
            first,
            factor: DAMPINGS.into_iter().find_map(damped)?,
            metric: SymmetricEigen::new(data.mean.as_ref()).ok()?,
            turning: vec![[f64::INFINITY, 0.0]; gram.nrows() / (TERMS - first)],
        })
    }

    /// Lets the directions turn, against a pull of strength `anchor`.
    pub fn release(&mut self, ridges: &Ridges, data: &Data<T>, anchor: f64) {
        let (layer, sizes, mut pass) =
            (ridges.layer(), data.sizes(ridges.directions()), Pass::default());
        self.turning.fill([anchor, 0.0]);
        // A preconditioner can do with a few of the samples.
        let stride = (data.count() / 512).clamp(1, data.blocks.len());
        let share = TURNING * data.blocks.len() as f64 / data.blocks.len().div_ceil(stride) as f64;
        for block in data.blocks.iter().step_by(stride) {
            layer.activate(block, &mut pass);
            let count = block.weights.len();
            let radii = batch::dots(&block.offsets, &block.offsets, count);
            for (j, bend) in layer.profiles.iter().map(Profile::bend).enumerate() {
                for (s, at) in (j * count..(j + 1) * count).enumerate() {
                    let [weight, radius, t, slope] =
                        [block.weights[s], radii[s], pass.t[at], pass.slopes[at]].map(T::to_f64);
                    let second = bend.iter().rev().fold(0.0, |sum, c| sum * t + c);
                    let spread = sizes[j] * radius / ridges.states as f64;
                    self.turning[j][0] += share * weight * second * second * spread;
                    self.turning[j][1] += share * weight * slope * slope;
                }
            }
        }
    }

    /// Multiplies a vector of parameters by the inverse.
    pub fn apply(&self, vector: &mut [f64]) {
        let (coefficients, directions) = vector.split_at_mut(self.turning.len() * TERMS);
        let free = coefficients.chunks_exact(TERMS).flat_map(|ridge| &ridge[self.first..]);
        let mut free: Vec<T> = free.map(|&entry| T::of(entry)).collect();
        self.factor.solve_in_place(batch::rows_mut(&mut free, self.factor.lower().nrows()));
        let solved = free.chunks_exact(TERMS - self.first);
        for (ridge, solved) in coefficients.chunks_exact_mut(TERMS).zip(solved) {
            ridge[..self.first].fill(0.0);
            ridge[self.first..].iter_mut().zip(solved).for_each(|(a, &b)| *a = b.to_f64());
        }

        let SymmetricEigen { values, vectors } = &self.metric;
        let directions = batch::rows_mut(directions, values.len());
        let mut modes = dense::product(vectors.transpose(), directions.as_ref());
        for (modes, [a, b]) in modes.col_iter_mut().zip(&self.turning) {
            modes.iter_mut().zip(values).for_each(|(mode, m)| *mode /= a + b * m);
        }
        dense::multiply(directions, Accum::Replace, vectors.as_ref(), modes.as_ref(), 1.0);
    }
}
