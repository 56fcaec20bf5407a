//! Losses that see the parameters only through a·x, for a row a of features.
//!
//! Each path draws its own rows, so here the SIMD lanes run along a row, not across the paths.

use core_linalg::random::Stream;
use core_linalg::simd::{self, Aligned, Lanes, Simd};
use core_linalg::trace::{Expr, Function, Workspace, gradient};
use core_linalg::{check, dense};
use faer::{Accum, Mat, MatMut, MatRef};

use super::loss::{CHUNK, Evaluation, Loss, Sampler, Scratch, Shape};
use crate::Error;

/// Points are padded with zeros to a multiple of the widest register.
const PADDING: usize = 8;

/// Samples whose rows stay in the first-level cache between their two uses.
const GROUP: usize = 64;

pub(super) struct Linear {
    dimension: usize,
    /// Row by row, with spare entries at the end so that every row can be read in whole registers.
    features: Vec<f64>,
    targets: Vec<f64>,
    ridge: f64,
    /// `[a·x, y]` to the loss's slope in a·x; to that and its value; to that and its curvature.
    slope: Function,
    with_value: Function,
    with_curvature: Function,
}

impl Linear {
    pub fn new(
        features: MatRef<f64>,
        targets: &[f64],
        ridge: f64,
        loss: fn(Expr, Expr) -> Expr,
    ) -> Result<Self, Error> {
        check::not_empty("features", features.nrows() * features.ncols())?;
        check::finite("features", features)?;
        check::length("targets", targets.len(), features.nrows())?;
        check::finite_slice("targets", targets)?;
        check::non_negative("ridge", ridge)?;
        let (rows, dimension) = features.shape();
        let mut entries = vec![0.0; rows * dimension + PADDING];
        MatMut::from_row_major_slice_mut(&mut entries[..rows * dimension], rows, dimension)
            .copy_from(features);
        let derivatives = |orders: &[usize]| {
            Function::trace([1, 1], |[fit, y]| {
                let value = loss(fit[0], y[0]);
                let slope = gradient(value, fit)[0];
                let all = [value, slope, gradient(slope, fit)[0]];
                orders.iter().map(move |&order| all[order])
            })
        };
        Ok(Self {
            dimension,
            features: entries,
            targets: targets.to_vec(),
            ridge,
            slope: derivatives(&[1])?,
            with_value: derivatives(&[1, 0])?,
            with_curvature: derivatives(&[1, 2])?,
        })
    }

    fn stride(&self) -> usize {
        self.dimension.next_multiple_of(PADDING)
    }

    /// The data in chunks of features and targets.
    fn chunks(&self) -> impl Iterator<Item = (MatRef<'_, f64>, &[f64])> {
        let d = self.dimension;
        self.features.chunks(CHUNK * d).zip(self.targets.chunks(CHUNK)).map(move |(rows, y)| {
            (MatRef::from_row_major_slice(&rows[..y.len() * d], y.len(), d), y)
        })
    }

    /// Lays a block's points out one after another, padded.
    fn unpack(&self, block: &[f64], points: &mut Aligned) {
        let (count, stride) = (block.len() / self.dimension, self.stride());
        points.resize(count * stride);
        for (s, point) in points.chunks_exact_mut(stride).enumerate() {
            point[stride - PADDING..].fill(0.0);
            point.iter_mut().zip(block.chunks_exact(count)).for_each(|(x, row)| *x = row[s]);
        }
    }

    /// The gradients, or with `p` the curvatures, as [`Loss`] describes them.
    #[inline(always)]
    fn accumulate<S: Simd>(
        &self,
        simd: S,
        (x, p): (&[f64], Option<&[f64]>),
        (draws, weight): (usize, f64),
        Sampler { stream, scratch }: Sampler,
        out: &mut [f64],
    ) {
        let (d, stride, count) = (self.dimension, self.stride(), x.len() / self.dimension);
        let Scratch { workspace, buffers: [points, directions, sums], rows } = scratch;
        let (out, along) = out.split_at_mut(x.len());
        self.unpack(x, points);
        if let Some(p) = p {
            self.unpack(p, directions);
        }
        sums.resize(count * stride);
        let (points, directions, sums) = (&points[..], &directions[..], &mut sums[..]);
        sums.fill(0.0);

        let [mut fits, mut targets] = [[0.0; GROUP]; 2];
        let mut slopes = [0.0; 2 * GROUP];
        for first in (0..count * draws).step_by(GROUP) {
            let n = GROUP.min(count * draws - first);
            let paths = || (first % count..count).chain((0..count).cycle());
            rows.clear();
            rows.extend((0..n).map(|_| stream.below(self.targets.len())));
            for (k, (&row, s)) in rows.iter().zip(paths()).enumerate() {
                fits[k] = dot(simd, &self.features[row * d..], &points[s * stride..][..stride]);
                targets[k] = self.targets[row];
            }
            let link = if p.is_some() { &self.with_curvature } else { &self.slope };
            let slopes = &mut slopes[..n * link.outputs()];
            link.eval_block(workspace, n, &[&fits[..n], &targets[..n]], slopes);
            for (k, (&row, s)) in rows.iter().zip(paths()).enumerate() {
                let (row, mut factor) = (&self.features[row * d..], slopes[k]);
                if p.is_some() {
                    let change = dot(simd, row, &directions[s * stride..][..stride]);
                    along[s] += weight * factor * change;
                    factor = slopes[n + k] * change;
                }
                axpy(simd, &mut sums[s * stride..][..stride], factor, row);
            }
        }

        for (s, sum) in sums.chunks_exact(stride).enumerate() {
            out.chunks_exact_mut(count).zip(sum).for_each(|(row, sum)| row[s] += weight * sum);
        }
        if self.ridge > 0.0 {
            let pull = self.ridge * weight * draws as f64;
            simd::axpy(out, pull, p.unwrap_or(x));
            add_products(along, pull, x, p.unwrap_or(&[]));
        }
    }
}

/// Adds `factor` a·b for each point of two blocks.
fn add_products(out: &mut [f64], factor: f64, a: &[f64], b: &[f64]) {
    for (k, (a, b)) in a.iter().zip(b).enumerate() {
        out[k % out.len()] += factor * a * b;
    }
}

/// What follows the row meets the point's padding, and so adds nothing.
#[inline(always)]
fn dot<S: Simd>(simd: S, row: &[f64], point: &[f64]) -> f64 {
    let lanes = Lanes::<S>::COUNT;
    let mut sum = Lanes::splat(simd, 0.0);
    for (a, x) in row[..point.len()].chunks_exact(lanes).zip(point.chunks_exact(lanes)) {
        sum = Lanes::load(simd, a).mul_add(Lanes::load(simd, x), sum);
    }
    sum.sum()
}

#[inline(always)]
fn axpy<S: Simd>(simd: S, sum: &mut [f64], factor: f64, row: &[f64]) {
    let (lanes, factor) = (Lanes::<S>::COUNT, Lanes::splat(simd, factor));
    for (a, sum) in row[..sum.len()].chunks_exact(lanes).zip(sum.chunks_exact_mut(lanes)) {
        Lanes::load(simd, a).mul_add(factor, Lanes::load(simd, sum)).store(sum);
    }
}

impl Loss for Linear {
    fn dimension(&self) -> usize {
        self.dimension
    }

    fn cost(&self) -> f64 {
        4.0 + 0.15 * self.dimension as f64
    }

    fn mean_cost(&self) -> f64 {
        self.targets.len() as f64 * (2.0 + 0.05 * self.dimension as f64)
    }

    fn shape(&self) -> Shape {
        if self.slope.degree(0) == Some(1) { Shape::Quadratic } else { Shape::General }
    }

    fn add_gradients(&self, x: &[f64], draws: usize, weight: f64, from: Sampler, out: &mut [f64]) {
        simd::dispatch!(|simd| self.accumulate(simd, (x, None), (draws, weight), from, out));
    }

    fn add_curvatures(
        &self,
        x: &[f64],
        p: &[f64],
        draws: usize,
        weight: f64,
        from: Sampler,
        out: &mut [f64],
    ) {
        simd::dispatch!(|simd| self.accumulate(simd, (x, Some(p)), (draws, weight), from, out));
    }

    fn means(&self, x: &[f64], from: Sampler, out: &mut [f64]) {
        let (d, count) = (self.dimension, x.len() / self.dimension);
        let Scratch { workspace, buffers: [fits, targets, links], .. } = from.scratch;
        let (gradients, values) = out.split_at_mut(x.len());
        let (points, share) =
            (MatRef::from_row_major_slice(x, d, count), 1.0 / self.targets.len() as f64);
        for (features, y) in self.chunks() {
            let (n, size) = (y.len(), y.len() * count);
            fits.resize(size);
            targets.resize(size);
            links.resize(2 * size);
            let fitted = MatMut::from_column_major_slice_mut(fits, n, count);
            dense::multiply(fitted, Accum::Replace, features, points, 1.0);
            targets.chunks_exact_mut(n).for_each(|column| column.copy_from_slice(y));
            self.with_value.eval_block(workspace, size, &[fits, targets], links);
            let slopes = MatRef::from_column_major_slice(&links[..size], n, count);
            let sum = MatMut::from_row_major_slice_mut(gradients, d, count);
            dense::multiply(sum, Accum::Add, features.transpose(), slopes, share);
            for (value, losses) in values.iter_mut().zip(links[size..].chunks_exact(n)) {
                *value += simd::dot(losses, &[share; CHUNK][..n]);
            }
        }
        simd::axpy(gradients, self.ridge, x);
        add_products(values, 0.5 * self.ridge, x, x);
    }

    fn samples(&self, x: &[f64], _: bool, visit: &mut dyn FnMut(&mut [f64])) -> bool {
        let (mut workspace, mut samples, mut link) = (Workspace::default(), Vec::new(), [0.0; 2]);
        let penalty = 0.5 * self.ridge * simd::dot(x, x);
        for (rows, targets) in self.features.chunks(CHUNK * x.len()).zip(self.targets.chunks(CHUNK))
        {
            samples.clear();
            for (row, &y) in rows.chunks(x.len()).zip(targets) {
                self.with_value.eval(&mut workspace, &[&[simd::dot(row, x)], &[y]], &mut link);
                samples.extend(row.iter().zip(x).map(|(a, x)| link[0] * a + self.ridge * x));
                samples.push(link[1] + penalty);
            }
            visit(&mut samples);
        }
        true
    }

    fn evaluate(&self, x: &[f64]) -> Evaluation {
        let mut gradient = vec![0.0; x.len() + 1];
        let from = Sampler { stream: &mut Stream::new(0, 0), scratch: &mut Scratch::default() };
        self.means(x, from, &mut gradient);
        Evaluation { value: gradient.remove(x.len()), gradient, standard_error: 0.0 }
    }

    /// For least squares: Σ(mean), plus the mean of (aᵀCa) aaᵀ, less HCH with H the mean of aaᵀ.
    fn mean_covariance(&self, mean: &[f64], spread: MatRef<f64>) -> Result<Mat<f64>, Error> {
        let (d, share) = (self.dimension, 1.0 / self.targets.len() as f64);
        let (mut total, mut hessian) = (self.covariance(mean), Mat::zeros(d, d));
        for (a, _) in self.chunks() {
            let mut weighted = dense::product(a, spread);
            for (row, a) in weighted.row_iter_mut().zip(a.row_iter()) {
                let weight: f64 = row.as_ref().iter().zip(a.iter()).map(|(ca, a)| ca * a).sum();
                row.iter_mut().zip(a.iter()).for_each(|(entry, a)| *entry = weight * a);
            }
            dense::multiply(total.as_mut(), Accum::Add, a.transpose(), weighted.as_ref(), share);
            dense::multiply(hessian.as_mut(), Accum::Add, a.transpose(), a, share);
        }
        let half = dense::product(hessian.as_ref(), spread);
        dense::multiply(total.as_mut(), Accum::Add, half.as_ref(), hessian.as_ref(), -1.0);
        Ok(total)
    }
}
