//! Stochastic gradients of a linear model on a block of paths.
//!
//! Each path draws its own rows, so here the SIMD lanes run along a row, not across the paths, and
//! a block's points are first laid out one after another.

use std::ops::Range;

use core_linalg::random::Stream;
use core_linalg::simd::{Aligned, Lanes, Simd};
use core_linalg::trace::Workspace;

use super::link::Wanted;
use super::{Linear, PADDING, padded};
use crate::objective::gather::gather;
use crate::objective::loss::Batch;

/// The numbers in the rows of one group of samples, which stay in the first-level cache between
/// their two uses.
const CACHED: usize = 2048;

/// Up to this length, adding up the lanes is much of the work of a product.
const SHORT_ROW: usize = 32;

/// The batches of a few paths, one after another.
pub(super) struct Group<'a> {
    pub paths: Range<usize>,
    /// Where each sample's row starts.
    pub rows: &'a [usize],
    /// The loss's slope at each sample, and its curvature if that was wanted.
    pub slopes: &'a mut [f64],
    pub curvatures: &'a [f64],
}

/// What drawing a group needs.
pub(super) struct Draws<'a> {
    pub stream: &'a mut Stream,
    pub workspace: &'a mut Workspace,
    pub rows: &'a mut Vec<usize>,
    pub numbers: &'a mut Aligned,
}

impl Linear {
    /// Lays a block's points out one after another.
    pub(super) fn unpack(&self, block: &[f64], starts: &mut Vec<usize>, points: &mut Aligned) {
        let count = block.len() / self.dimension;
        points.resize(count * self.stride);
        points.chunks_exact_mut(self.stride).for_each(|x| x[self.stride - PADDING..].fill(0.0));
        starts.clear();
        starts.extend((0..self.dimension).map(|i| i * count));
        gather(block, starts, count, points, self.stride);
    }

    /// The inverse of `unpack`.
    pub(super) fn pack(&self, points: &[f64], starts: &mut Vec<usize>, block: &mut [f64]) {
        starts.clear();
        starts.extend((0..points.len()).step_by(self.stride));
        gather(points, starts, self.dimension, block, starts.len());
    }

    /// The paths of a block, in groups whose batches are evaluated together.
    pub(super) fn groups(
        &self,
        count: usize,
        batch: Batch,
    ) -> impl Iterator<Item = Range<usize>> + Clone {
        let size = ((CACHED / self.stride).clamp(PADDING, 128) / batch.draws).max(1);
        (0..count).step_by(size).map(move |first| first..count.min(first + size))
    }

    /// Draws a batch of `size` for each of `paths`, and differentiates the loss there.
    #[inline(always)]
    pub(super) fn draw<'a, S: Simd>(
        &self,
        simd: S,
        (points, paths): (&[f64], Range<usize>),
        (size, wanted): (usize, Wanted),
        Draws { stream, workspace, rows, numbers }: &'a mut Draws,
    ) -> Group<'a> {
        let n = paths.len() * size;
        let width = padded(n);
        rows.resize(n, 0);
        numbers.resize((3 + self.targets.ncols()) * width);
        let (fits, rest) = numbers.split_at_mut(width);
        let (found, targets) = rest.split_at_mut(2 * width);
        rows.fill_with(|| stream.below(self.rows()));
        for j in 0..self.targets.ncols() {
            let (column, targets) = (self.targets.col_as_slice(j), &mut targets[j * width..]);
            targets.iter_mut().zip(&**rows).for_each(|(target, &row)| *target = column[row]);
        }
        rows.iter_mut().for_each(|row| *row *= self.stride);
        let point = |k: usize| &points[(paths.start + k) * self.stride..][..self.stride];
        // Paths that draw one row each add up the lanes of their products together.
        let together = if size == 1 && self.stride <= SHORT_ROW { n / 16 * 16 } else { 0 };
        for first in (0..together).step_by(16) {
            let mut sums = [Lanes::splat(simd, 0.0); 16];
            let (rows, points) =
                (&rows[first..][..16], &points[(paths.start + first) * self.stride..]);
            for j in (0..self.stride).step_by(Lanes::<S>::COUNT) {
                for (k, sum) in sums.iter_mut().enumerate() {
                    let x = Lanes::load(simd, &points[k * self.stride + j..]);
                    *sum = Lanes::load(simd, &self.features[rows[k] + j..]).mul_add(x, *sum);
                }
            }
            fits[first..][..16].copy_from_slice(&Lanes::sums(sums));
        }
        for k in together..paths.len() {
            let (rows, fits) = (&rows[k * size..][..size], &mut fits[k * size..][..size]);
            products(simd, &self.features, rows, point(k), fits);
        }
        self.link.evaluate(simd, wanted, [fits, targets], workspace, found);
        let (slopes, curvatures) = found.split_at_mut(width);
        Group { paths, rows, slopes: &mut slopes[..n], curvatures: &curvatures[..n] }
    }

    /// The steps of one path on one row each, at `rates` times `weight`.
    ///
    /// Each slope would wait for the last step and then for a product. So the product with the next
    /// row is taken before the step, and corrected for it.
    #[inline(always)]
    pub(super) fn descend_alone<S: Simd>(
        &self,
        simd: S,
        point: &mut [f64],
        (rates, weight): (&[f64], f64),
        stream: &mut Stream,
        workspace: &mut Workspace,
        targets: &mut Aligned,
    ) {
        let (features, lanes, mut found) = (&self.features[..], Lanes::<S>::COUNT, [0.0; 2]);
        let entries = |row: usize| features[row * self.stride..][..self.stride].chunks_exact(lanes);
        let Some(last) = rates.len().checked_sub(1) else { return };
        let (mut row, mut fit) = (stream.below(self.rows()), [0.0]);
        products(simd, features, &[row * self.stride], point, &mut fit);
        targets.resize(self.targets.ncols());
        let targets = &mut targets[..];
        for (step, rate) in rates.iter().enumerate() {
            let next = if step < last { stream.below(self.rows()) } else { row };
            let [mut ahead, mut overlap] = [Lanes::splat(simd, 0.0); 2];
            for ((x, a), b) in point.chunks_exact(lanes).zip(entries(row)).zip(entries(next)) {
                let b = Lanes::load(simd, b);
                ahead = Lanes::load(simd, x).mul_add(b, ahead);
                overlap = Lanes::load(simd, a).mul_add(b, overlap);
            }
            let (keep, scale) = (1.0 - rate * weight * self.ridge, -rate * weight);
            let (ahead, overlap) = (keep * ahead.sum(), scale * overlap.sum());
            targets.iter_mut().enumerate().for_each(|(j, target)| *target = self.targets[(row, j)]);
            self.link.evaluate(simd, Wanted::Slope, [&fit, targets], workspace, &mut found);
            for (x, a) in point.chunks_exact_mut(lanes).zip(entries(row)) {
                add(simd, Lanes::load(simd, x) * keep, scale * found[0], a).store(x);
            }
            (row, fit) = (next, [ahead + overlap * found[0]]);
        }
    }

    /// For each path of a group, sets its vector v in `out` to `keep` v plus `scale` times the
    /// batch's weighted sum of rows times slopes.
    #[inline(always)]
    pub(super) fn combine<S: Simd>(
        &self,
        simd: S,
        group: Group,
        batch: Batch,
        [keep, scale]: [f64; 2],
        out: &mut [f64],
    ) {
        let (features, lanes) = (&self.features[..], Lanes::<S>::COUNT);
        if batch.draws == 1 {
            let (mut rest, scale) =
                (&mut out[group.paths.start * self.stride..], scale * batch.weight(0));
            for (&row, slope) in group.rows.iter().zip(group.slopes) {
                let vector;
                (vector, rest) = rest.split_at_mut(self.stride);
                let row = features[row..][..self.stride].chunks_exact(lanes);
                for (v, a) in vector.chunks_exact_mut(lanes).zip(row) {
                    add(simd, Lanes::load(simd, v) * keep, scale * *slope, a).store(v);
                }
            }
            return;
        }
        for (k, path) in group.paths.enumerate() {
            let vector = &mut out[path * self.stride..][..self.stride];
            let (rows, slopes) = (&group.rows[k * batch.draws..], &group.slopes[k * batch.draws..]);
            let (mut keep, mut done) = (keep, 0);
            while done < batch.draws {
                let factor = |k: usize| scale * batch.weight(done + k) * slopes[done + k];
                let row = |k: usize| features[rows[done + k]..][..vector.len()].chunks_exact(lanes);
                // Four rows at a time share the loads and stores of the vector.
                if batch.draws - done >= 4 {
                    let f = [factor(0), factor(1), factor(2), factor(3)];
                    let rows = row(0).zip(row(1)).zip(row(2).zip(row(3)));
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
pub(super) fn products<S: Simd>(
    simd: S,
    features: &[f64],
    rows: &[usize],
    point: &[f64],
    out: &mut [f64],
) {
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
