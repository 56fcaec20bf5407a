//! Losses that see the parameters only through a·x, for a row a of features.

mod batches;
mod link;
mod noise;
mod recognise;

use std::ops::Range;

use core_linalg::progress;
use core_linalg::random::Stream;
use core_linalg::simd::{self, Aligned};
use core_linalg::{check, dense, parallel};
use faer::{Accum, Mat, MatMut, MatRef};

pub(super) use link::Link;

use super::loss::{Batch, CHUNK, Evaluation, Loss, MeanCovariance, Sampler, Scratch, Structure};
use super::source::Source;
use crate::Error;
use batches::{Draws, products};
use link::Wanted;

/// Points are padded with zeros to a multiple of the widest register.
const PADDING: usize = 8;

/// The room that [`Link::evaluate`] needs for `count` samples.
fn padded(count: usize) -> usize {
    if count == 1 { 1 } else { count.next_multiple_of(PADDING) }
}

/// A callback that gets a `T`, the link's slopes, and its values or curvatures.
type Visitor<'a, T> = &'a mut dyn FnMut(T, &[f64], &[f64]);

pub(super) struct Linear {
    dimension: usize,
    /// The length of a padded row or point.
    stride: usize,
    features: Aligned,
    /// Whatever else the link reads of each row.
    targets: Mat<f64>,
    ridge: f64,
    link: Link,
    /// The traced loss that this was recognised in.
    source: Option<Source>,
}

impl Linear {
    pub fn new(
        features: MatRef<f64>,
        targets: &[f64],
        ridge: f64,
        link: Link,
    ) -> Result<Self, Error> {
        let (rows, dimension) = features.shape();
        check::not_empty("features", rows.min(dimension))?;
        check::finite("features", features)?;
        check::length("targets", targets.len(), rows)?;
        check::finite_slice("targets", targets)?;
        let mut model =
            Self::empty(dimension, Mat::from_fn(rows, 1, |i, _| targets[i]), ridge, link)?;
        let all = MatMut::from_row_major_slice_mut(&mut model.features, rows, model.stride);
        all.subcols_mut(0, dimension).copy_from(features);
        Ok(model)
    }

    /// A model whose features are still zero.
    fn empty(dimension: usize, targets: Mat<f64>, ridge: f64, link: Link) -> Result<Self, Error> {
        check::non_negative("ridge", ridge)?;
        let stride = dimension.next_multiple_of(PADDING);
        check::memory("features", 8.0 * targets.nrows() as f64 * stride as f64)?;
        let features = Aligned::zeros(targets.nrows() * stride);
        Ok(Self { dimension, stride, features, targets, ridge, link, source: None })
    }

    fn rows(&self) -> usize {
        self.targets.nrows()
    }

    fn features(&self, rows: Range<usize>) -> MatRef<'_, f64> {
        let all = MatRef::from_row_major_slice(&self.features, self.rows(), self.stride);
        all.submatrix(rows.start, 0, rows.len(), self.dimension)
    }

    /// Evaluates the link at some `rows` for each column of `points`, and gives `visit` the column's
    /// number, the slopes, and the values or the curvatures.
    fn at_rows(
        &self,
        (rows, points): (Range<usize>, MatRef<f64>),
        wanted: Wanted,
        Scratch { workspace, buffers: [fits, numbers, ..], .. }: &mut Scratch,
        visit: Visitor<usize>,
    ) {
        let (n, width) = (rows.len(), padded(rows.len()));
        numbers.resize((2 + self.targets.ncols()) * width);
        let (found, targets) = numbers.split_at_mut(2 * width);
        for (j, targets) in targets.chunks_mut(width).enumerate() {
            targets[..n].copy_from_slice(&self.targets.col_as_slice(j)[rows.clone()]);
        }
        fits.resize(width * points.ncols());
        let fitted = MatMut::from_column_major_slice_mut(fits, width, points.ncols());
        dense::multiply(fitted.subrows_mut(0, n), Accum::Replace, self.features(rows), points, 1.0);
        for (point, fits) in fits.chunks_exact(width).enumerate() {
            simd::dispatch!(|simd| self.link.evaluate(
                simd,
                wanted,
                [fits, targets],
                workspace,
                found
            ));
            visit(point, &found[..n], &found[width..][..n]);
        }
    }
}

/// Cuts rows into those that are evaluated together.
fn chunks(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(CHUNK).map(move |first| first..rows.end.min(first + CHUNK))
}

fn column(x: &[f64]) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(x, x.len(), 1)
}

impl Loss for Linear {
    fn dimension(&self) -> usize {
        self.dimension
    }

    fn cost(&self) -> f64 {
        5.0 + 0.1 * self.dimension as f64 + self.link.cost()
    }

    fn mean_cost(&self) -> f64 {
        self.rows() as f64 * (2.0 + 0.05 * self.dimension as f64 + self.link.cost())
    }

    fn structure(&self) -> Structure {
        if self.link.is_quadratic() { Structure::Quadratic } else { Structure::General }
    }

    fn source(&self) -> Option<Source> {
        let features = || self.features(0..self.rows()).to_owned();
        let (targets, ridge) = (|| self.targets.col_as_slice(0).to_vec(), self.ridge);
        match self.link {
            Link::Squares => {
                Some(Source::LeastSquares { features: features(), targets: targets(), ridge })
            }
            Link::Logistic => {
                Some(Source::Logistic { features: features(), labels: targets(), ridge })
            }
            Link::Traced(_) => self.source.clone(),
        }
    }

    fn gradients(&self, x: &[f64], batch: Batch, from: Sampler, out: &mut [f64]) {
        let Scratch { workspace, buffers: [points, numbers, ..], rows } = from.scratch;
        self.unpack(x, rows, points);
        let (factors, slopes) = ([self.ridge * batch.total(), 1.0], (batch.draws, Wanted::Slope));
        let mut draws = Draws { stream: from.stream, workspace, rows, numbers };
        simd::dispatch!(|simd| for paths in self.groups(x.len() / self.dimension, batch) {
            let group = self.draw(simd, (points, paths), slopes, &mut draws);
            self.combine(simd, group, batch, factors, points);
        });
        self.pack(points, rows, out);
    }

    fn descend(&self, x: &mut [f64], rates: &[f64], batch: Batch, from: Sampler, _: &mut Aligned) {
        let Scratch { workspace, buffers: [points, numbers, ..], rows } = from.scratch;
        self.unpack(x, rows, points);
        if x.len() == self.dimension && batch.draws == 1 {
            let run = (rates, batch.weight(0));
            simd::dispatch!(|simd| self.descend_alone(
                simd,
                points,
                run,
                from.stream,
                workspace,
                numbers
            ));
            return self.pack(points, rows, x);
        }
        let groups = self.groups(x.len() / self.dimension, batch);
        let (shrink, slopes) = (self.ridge * batch.total(), (batch.draws, Wanted::Slope));
        let mut draws = Draws { stream: from.stream, workspace, rows, numbers };
        simd::dispatch!(|simd| for &rate in rates {
            for paths in groups.clone() {
                let group = self.draw(simd, (points, paths), slopes, &mut draws);
                self.combine(simd, group, batch, [1.0 - rate * shrink, -rate], points);
            }
        });
        self.pack(points, rows, x);
    }

    fn curvatures(&self, x: &[f64], p: &[f64], batch: Batch, from: Sampler, out: &mut [f64]) {
        let Scratch { workspace, buffers: [points, numbers, directions, changes], rows } =
            from.scratch;
        let (out, along) = out.split_at_mut(x.len());
        self.unpack(x, rows, points);
        self.unpack(p, rows, directions);
        changes.resize(batch.draws);
        let (pull, stride, size) = (self.ridge * batch.total(), self.stride, batch.draws);
        let mut draws = Draws { stream: from.stream, workspace, rows, numbers };
        simd::dispatch!(|simd| for paths in self.groups(along.len(), batch) {
            let group =
                self.draw(simd, (points, paths), (size, Wanted::SlopeAndCurvature), &mut draws);
            for (first, s) in (0..).step_by(size).zip(group.paths.clone()) {
                let (x, p) = (&points[s * stride..][..stride], &directions[s * stride..][..stride]);
                products(simd, &self.features, &group.rows[first..][..size], p, changes);
                along[s] = if pull > 0.0 { pull * simd::dot(p, x) } else { 0.0 };
                for (k, &change) in changes.iter().enumerate() {
                    along[s] += batch.weight(k) * group.slopes[first + k] * change;
                    group.slopes[first + k] = group.curvatures[first + k] * change;
                }
            }
            self.combine(simd, group, batch, [pull, 1.0], directions);
        });
        self.pack(directions, rows, out);
    }

    fn terms(&self) -> usize {
        self.rows()
    }

    fn means(&self, x: &[f64], terms: Range<usize>, from: Sampler, out: &mut [f64]) {
        let (d, count) = (self.dimension, x.len() / self.dimension);
        let ((gradients, values), share) = (out.split_at_mut(x.len()), 1.0 / self.rows() as f64);
        let points = MatRef::from_row_major_slice(x, d, count);
        if terms.start == 0 && self.ridge > 0.0 {
            gradients.iter_mut().zip(x).for_each(|(gradient, x)| *gradient = self.ridge * x);
            for (value, point) in values.iter_mut().zip(points.col_iter()) {
                *value = 0.5 * self.ridge * point.squared_norm_l2();
            }
        }
        let (mut slopes, shares) = (std::mem::take(&mut from.scratch.buffers[2]), [share; CHUNK]);
        for rows in chunks(terms) {
            let (n, features) = (rows.len(), self.features(rows.clone()));
            slopes.resize(n * count);
            self.at_rows(
                (rows, points),
                Wanted::SlopeAndValue,
                from.scratch,
                &mut |s, own, losses| {
                    slopes[s * n..][..n].copy_from_slice(own);
                    values[s] += simd::dot(losses, &shares[..n]);
                },
            );
            let slopes = MatRef::from_column_major_slice(&slopes, n, count);
            let sum = MatMut::from_row_major_slice_mut(gradients, d, count);
            dense::multiply(sum, Accum::Add, features.transpose(), slopes, share);
        }
        from.scratch.buffers[2] = slopes;
    }

    fn evaluate(&self, x: &[f64]) -> Result<Evaluation, Error> {
        // Parts of a few milliseconds, whose sums are added in order.
        let size = (1usize << 20).div_ceil(self.stride).min(1 << 14).next_multiple_of(CHUNK);
        let parts =
            (0..self.rows()).step_by(size).map(|first| first..self.rows().min(first + size));
        let sums = parallel::try_map(parts, 4.0 * self.mean_cost(), |rows| {
            progress::report("evaluating the objective", rows.start, Some(self.rows()))?;
            let from = Sampler { stream: &mut Stream::new(0, 0), scratch: &mut Scratch::default() };
            let mut sum = vec![0.0; x.len() + 1];
            self.means(x, rows, from, &mut sum);
            Ok::<_, Error>(sum)
        })?;
        let mut gradient = vec![0.0; x.len() + 1];
        sums.iter().for_each(|sum| simd::axpy(&mut gradient, 1.0, sum));
        Ok(Evaluation { value: gradient.remove(x.len()), gradient, standard_error: 0.0 })
    }

    fn samples(
        &self,
        x: &[f64],
        _: bool,
        visit: &mut dyn FnMut(&mut [f64], &[f64]),
    ) -> Result<bool, Error> {
        let (mut samples, mut scratch) = (Vec::new(), Scratch::default());
        let penalty = 0.5 * self.ridge * simd::dot(x, x);
        for rows in chunks(0..self.rows()) {
            progress::report("sampling gradients", rows.start, Some(self.rows()))?;
            let features = self.features[rows.start * self.stride..].chunks(self.stride);
            samples.clear();
            self.at_rows(
                (rows, column(x)),
                Wanted::SlopeAndValue,
                &mut scratch,
                &mut |_, slopes, values| {
                    for ((row, slope), value) in features.clone().zip(slopes).zip(values) {
                        samples.extend(row.iter().zip(x).map(|(a, x)| slope * a + self.ridge * x));
                        samples.push(value + penalty);
                    }
                },
            );
            visit(&mut samples, &[]);
        }
        Ok(true)
    }

    fn mean_covariance(&self, centre: &[f64], uses: f64) -> Result<MeanCovariance<'_>, Error> {
        noise::mean_covariance(self, centre, uses)
    }
}
