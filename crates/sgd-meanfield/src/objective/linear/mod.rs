//! Losses that see the parameters only through a·x, for a row a of features.
//!
//! Each path draws its own rows, so here the SIMD lanes run along a row, not across the paths, and
//! a block's points are first laid out one after another.

use std::ops::Range;

use core_linalg::random::Stream;
use core_linalg::simd::{self, Aligned, Lanes, Simd};
use core_linalg::{check, dense};
use faer::{Accum, Mat, MatMut, MatRef};

use super::gather::gather;
use super::link::Link;
use super::loss::{Batch, CHUNK, Evaluation, Loss, Sampler, Scratch, Shape};
use super::saved::Source;
use crate::Error;

/// Points are padded with zeros to a multiple of the widest register.
const PADDING: usize = 8;

/// The numbers in the rows of one group of samples, which stay in the first-level cache between
/// their two uses.
const CACHED: usize = 2048;

pub(super) struct Linear {
    dimension: usize,
    /// The length of a padded row or point.
    stride: usize,
    features: Aligned,
    targets: Vec<f64>,
    ridge: f64,
    link: Link,
}

/// The batches of a few paths, one after another.
struct Group<'a> {
    paths: Range<usize>,
    /// Where each sample's row starts.
    rows: &'a [usize],
    /// The loss's slope at each sample.
    slopes: &'a mut [f64],
}

impl Linear {
    pub fn new(
        features: MatRef<f64>,
        targets: &[f64],
        ridge: f64,
        link: Link,
    ) -> Result<Self, Error> {
        let (rows, dimension) = features.shape();
        check::not_empty("features", rows * dimension)?;
        check::finite("features", features)?;
        check::length("targets", targets.len(), rows)?;
        check::finite_slice("targets", targets)?;
        check::non_negative("ridge", ridge)?;
        let stride = dimension.next_multiple_of(PADDING);
        check::memory("features", 8.0 * rows as f64 * stride as f64)?;
        let mut padded = Aligned::zeros(rows * stride);
        let all = MatMut::from_row_major_slice_mut(&mut padded, rows, stride);
        all.subcols_mut(0, dimension).copy_from(features);
        Ok(Self { dimension, stride, features: padded, targets: targets.to_vec(), ridge, link })
    }

    /// Some rows of the data, in chunks of features and targets.
    fn chunks(&self, rows: Range<usize>) -> impl Iterator<Item = (MatRef<'_, f64>, &[f64])> {
        let features = self.features[rows.start * self.stride..].chunks(CHUNK * self.stride);
        features.zip(self.targets[rows].chunks(CHUNK)).map(|(rows, y)| {
            (MatRef::from_row_major_slice(rows, y.len(), self.stride).subcols(0, self.dimension), y)
        })
    }

    /// Lays a block's points out one after another.
    fn unpack(&self, block: &[f64], starts: &mut Vec<usize>, points: &mut Aligned) {
        let count = block.len() / self.dimension;
        points.resize(count * self.stride);
        points.chunks_exact_mut(self.stride).for_each(|x| x[self.stride - PADDING..].fill(0.0));
        starts.clear();
        starts.extend((0..self.dimension).map(|i| i * count));
        gather(block, starts, count, points, self.stride);
    }

    /// The inverse of `unpack`.
    fn pack(&self, points: &[f64], starts: &mut Vec<usize>, block: &mut [f64]) {
        starts.clear();
        starts.extend((0..points.len()).step_by(self.stride));
        gather(points, starts, self.dimension, block, starts.len());
    }

    /// The paths of a block, in groups whose batches are evaluated together.
    fn groups(&self, count: usize, batch: Batch) -> impl Iterator<Item = Range<usize>> + Clone {
        let size = ((CACHED / self.stride).clamp(PADDING, 128) / batch.draws).max(1);
        (0..count).step_by(size).map(move |first| first..count.min(first + size))
    }

    /// Draws a batch for each of `paths`, and finds the loss's slopes there.
    #[inline(always)]
    fn draw<'a, S: Simd>(
        &self,
        simd: S,
        (points, paths): (&[f64], Range<usize>),
        draws: usize,
        stream: &mut Stream,
        (rows, numbers): (&'a mut Vec<usize>, &'a mut Aligned),
    ) -> Group<'a> {
        let (n, lanes) = (paths.len() * draws, Lanes::<S>::COUNT);
        rows.resize(n, 0);
        numbers.resize(2 * n.next_multiple_of(PADDING));
        let (fits, targets) = numbers.split_at_mut(n.next_multiple_of(PADDING));
        for (row, target) in rows.iter_mut().zip(&mut *targets) {
            let index = stream.below(self.targets.len());
            (*row, *target) = (index * self.stride, self.targets[index]);
        }
        let points = points[paths.start * self.stride..].chunks_exact(self.stride);
        for ((point, rows), fits) in
            points.zip(rows.chunks_exact(draws)).zip(fits.chunks_exact_mut(draws))
        {
            products(simd, &self.features, rows, point, fits);
        }
        for (fit, y) in fits.chunks_exact_mut(lanes).zip(targets.chunks_exact(lanes)) {
            self.link.slope(Lanes::load(simd, fit), Lanes::load(simd, y)).store(fit);
        }
        Group { paths, rows, slopes: &mut fits[..n] }
    }

    /// For each path of a group, sets its vector v in `out` to `keep` v plus `scale` times the
    /// batch's weighted sum of rows times slopes.
    #[inline(always)]
    fn combine<S: Simd>(
        &self,
        simd: S,
        group: Group,
        batch: Batch,
        [keep, scale]: [f64; 2],
        out: &mut [f64],
    ) {
        let (features, lanes) = (&self.features[..], Lanes::<S>::COUNT);
        let vectors = out[group.paths.start * self.stride..].chunks_exact_mut(self.stride);
        let samples =
            group.rows.chunks_exact(batch.draws).zip(group.slopes.chunks_exact(batch.draws));
        for (vector, (rows, slopes)) in vectors.zip(samples) {
            let (mut keep, mut done) = (keep, 0);
            while done < batch.draws {
                let factor = |k: usize| scale * batch.weight(done + k) * slopes[done + k];
                let row = |k: usize| features[rows[done + k]..][..vector.len()].chunks_exact(lanes);
                // Four rows at a time share the loads and stores of the vector.
                if batch.draws - done >= 4 {
                    let (f, rows) =
                        ([0, 1, 2, 3].map(factor), row(0).zip(row(1)).zip(row(2).zip(row(3))));
                    for (v, ((a, b), (c, d))) in vector.chunks_exact_mut(lanes).zip(rows) {
                        let left =
                            add(simd, add(simd, Lanes::load(simd, v) * keep, f[0], a), f[1], b);
                        add(simd, add(simd, left, f[2], c), f[3], d).store(v);
                    }
                    done += 4;
                } else {
                    let (factor, row) = (factor(0), row(0));
                    for (v, a) in vector.chunks_exact_mut(lanes).zip(row) {
                        add(simd, Lanes::load(simd, v) * keep, factor, a).store(v);
                    }
                    done += 1;
                }
                keep = 1.0;
            }
        }
    }
}

/// `sum` plus `factor` times the first lanes of `row`.
#[inline(always)]
fn add<S: Simd>(simd: S, sum: Lanes<S>, factor: f64, row: &[f64]) -> Lanes<S> {
    Lanes::load(simd, row).mul_add(Lanes::splat(simd, factor), sum)
}

/// The product of `point` with each of `rows`.
#[inline(always)]
fn products<S: Simd>(simd: S, features: &[f64], rows: &[usize], point: &[f64], out: &mut [f64]) {
    let (lanes, zero) = (Lanes::<S>::COUNT, Lanes::splat(simd, 0.0));
    let entries = |row: usize| features[row..][..point.len()].chunks_exact(lanes);
    let ((fours, rest), (out_fours, out_rest)) = (rows.as_chunks::<4>(), out.as_chunks_mut::<4>());
    for (&[a, b, c, d], out) in fours.iter().zip(out_fours) {
        let mut sums = [zero; 4];
        let rows = entries(a).zip(entries(b)).zip(entries(c).zip(entries(d)));
        for (x, ((a, b), (c, d))) in point.chunks_exact(lanes).zip(rows) {
            for (sum, row) in sums.iter_mut().zip([a, b, c, d]) {
                *sum = Lanes::load(simd, row).mul_add(Lanes::load(simd, x), *sum);
            }
        }
        *out = [sums[0].sum(), sums[1].sum(), sums[2].sum(), sums[3].sum()];
    }
    for (&row, out) in rest.iter().zip(out_rest) {
        // Two sums take turns, so that a long row does not wait on each addition.
        let mut sums = [zero; 2];
        for (x, a) in point.chunks_exact(lanes).zip(entries(row)) {
            sums = [sums[1], Lanes::load(simd, a).mul_add(Lanes::load(simd, x), sums[0])];
        }
        *out = (sums[0] + sums[1]).sum();
    }
}

impl Loss for Linear {
    fn dimension(&self) -> usize {
        self.dimension
    }

    fn cost(&self) -> f64 {
        5.0 + 0.1 * self.dimension as f64
    }

    fn mean_cost(&self) -> f64 {
        self.targets.len() as f64 * (2.0 + 0.05 * self.dimension as f64)
    }

    fn shape(&self) -> Shape {
        if self.link == Link::Squares { Shape::Quadratic } else { Shape::General }
    }

    fn source(&self) -> Option<Source> {
        let padded = MatRef::from_row_major_slice(&self.features, self.targets.len(), self.stride);
        let (features, targets) =
            (padded.subcols(0, self.dimension).to_owned(), self.targets.clone());
        Some(match self.link {
            Link::Squares => Source::LeastSquares { features, targets, ridge: self.ridge },
            Link::Logistic => Source::Logistic { features, labels: targets, ridge: self.ridge },
        })
    }

    fn gradients(&self, x: &[f64], batch: Batch, from: Sampler, out: &mut [f64]) {
        let Scratch { buffers: [points, numbers, ..], rows, .. } = from.scratch;
        self.unpack(x, rows, points);
        let factors = [self.ridge * batch.total(), 1.0];
        simd::dispatch!(|simd| for paths in self.groups(x.len() / self.dimension, batch) {
            let group = self.draw(simd, (points, paths), batch.draws, from.stream, (rows, numbers));
            self.combine(simd, group, batch, factors, points);
        });
        self.pack(points, rows, out);
    }

    fn descend(&self, x: &mut [f64], rates: &[f64], batch: Batch, from: Sampler, _: &mut Aligned) {
        let Scratch { buffers: [points, numbers, ..], rows, .. } = from.scratch;
        self.unpack(x, rows, points);
        let (groups, shrink) =
            (self.groups(x.len() / self.dimension, batch), self.ridge * batch.total());
        simd::dispatch!(|simd| for &rate in rates {
            for paths in groups.clone() {
                let group =
                    self.draw(simd, (points, paths), batch.draws, from.stream, (rows, numbers));
                self.combine(simd, group, batch, [1.0 - rate * shrink, -rate], points);
            }
        });
        self.pack(points, rows, x);
    }

    fn curvatures(&self, x: &[f64], p: &[f64], batch: Batch, from: Sampler, out: &mut [f64]) {
        let Scratch { buffers: [points, numbers, directions, changes], rows, .. } = from.scratch;
        let (out, along) = out.split_at_mut(x.len());
        self.unpack(x, rows, points);
        self.unpack(p, rows, directions);
        changes.resize(batch.draws);
        let (pull, stride) = (self.ridge * batch.total(), self.stride);
        simd::dispatch!(|simd| for paths in self.groups(along.len(), batch) {
            let group = self.draw(simd, (points, paths), batch.draws, from.stream, (rows, numbers));
            let samples = group
                .rows
                .chunks_exact(batch.draws)
                .zip(group.slopes.chunks_exact_mut(batch.draws));
            for (s, (rows, slopes)) in group.paths.clone().zip(samples) {
                let p = &directions[s * stride..][..stride];
                products(simd, &self.features, rows, p, changes);
                let mut sum = if pull > 0.0 {
                    pull * simd::dot(p, &points[s * stride..][..stride])
                } else {
                    0.0
                };
                for (k, (slope, &change)) in slopes.iter_mut().zip(changes.iter()).enumerate() {
                    sum += batch.weight(k) * *slope * change;
                    *slope = self.link.curvature(*slope) * change;
                }
                along[s] = sum;
            }
            self.combine(simd, group, batch, [pull, 1.0], directions);
        });
        self.pack(directions, rows, out);
    }

    fn terms(&self) -> usize {
        self.targets.len()
    }

    fn means(&self, x: &[f64], terms: Range<usize>, from: Sampler, out: &mut [f64]) {
        let (d, count) = (self.dimension, x.len() / self.dimension);
        let (fits, share) = (&mut from.scratch.buffers[0], 1.0 / self.targets.len() as f64);
        let (gradients, values) = out.split_at_mut(x.len());
        let points = MatRef::from_row_major_slice(x, d, count);
        if terms.start == 0 {
            gradients.iter_mut().zip(x).for_each(|(gradient, x)| *gradient = self.ridge * x);
            for (value, point) in values.iter_mut().zip(points.col_iter()) {
                *value = 0.5 * self.ridge * point.squared_norm_l2();
            }
        }
        for (features, y) in self.chunks(terms) {
            fits.resize(y.len() * count);
            let fitted = MatMut::from_column_major_slice_mut(fits, y.len(), count);
            dense::multiply(fitted, Accum::Replace, features, points, 1.0);
            for (value, fits) in values.iter_mut().zip(fits.chunks_exact_mut(y.len())) {
                *value += share * simd::dispatch!(|simd| self.link.total(simd, fits, y));
            }
            let slopes = MatRef::from_column_major_slice(fits, y.len(), count);
            let sum = MatMut::from_row_major_slice_mut(gradients, d, count);
            dense::multiply(sum, Accum::Add, features.transpose(), slopes, share);
        }
    }

    fn evaluate(&self, x: &[f64]) -> Evaluation {
        let mut gradient = vec![0.0; x.len() + 1];
        let from = Sampler { stream: &mut Stream::new(0, 0), scratch: &mut Scratch::default() };
        self.means(x, 0..self.terms(), from, &mut gradient);
        Evaluation { value: gradient.remove(x.len()), gradient, standard_error: 0.0 }
    }

    fn samples(&self, x: &[f64], _: bool, visit: &mut dyn FnMut(&mut [f64])) -> bool {
        let (mut samples, penalty) = (Vec::new(), 0.5 * self.ridge * simd::dot(x, x));
        for (rows, targets) in
            self.features.chunks(CHUNK * self.stride).zip(self.targets.chunks(CHUNK))
        {
            samples.clear();
            for (row, &y) in rows.chunks(self.stride).zip(targets) {
                let mut slope = [simd::dot(&row[..x.len()], x)];
                let value = simd::dispatch!(|simd| self.link.total(simd, &mut slope, &[y]));
                samples.extend(row.iter().zip(x).map(|(a, x)| slope[0] * a + self.ridge * x));
                samples.push(value + penalty);
            }
            visit(&mut samples);
        }
        true
    }

    /// For least squares: Σ(mean), plus the mean of (aᵀCa) aaᵀ, less HCH with H the mean of aaᵀ.
    fn mean_covariance(&self, mean: &[f64], spread: MatRef<f64>) -> Result<Mat<f64>, Error> {
        let (d, share) = (self.dimension, 1.0 / self.targets.len() as f64);
        let (mut total, mut hessian) = (self.covariance(mean), Mat::zeros(d, d));
        for (a, _) in self.chunks(0..self.terms()) {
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
