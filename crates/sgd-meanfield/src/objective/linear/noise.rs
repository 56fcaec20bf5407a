//! The mean of Σ(X) for a quadratic link, over an X of a given mean and covariance C.
//!
//! A row's gradient is s a, and its slope s is affine in x, with the link's curvature h. So the mean
//! is E[s² aaᵀ] − ggᵀ − HCH, where H is the mean of h aaᵀ, and g that of s a at the mean of X.

use std::ops::Range;

use core_linalg::progress::{self, Cancelled};
use core_linalg::{dense, parallel, simd};
use faer::{Accum, Mat, MatRef};

use super::link::Wanted;
use super::{Linear, Visitor, chunks, column};
use crate::Error;
use crate::objective::loss::{CHUNK, MeanCovariance, Scratch};

/// The largest dimension d for which a [`Table`], of d⁴/4 numbers, is made.
const LARGEST_TABLE: usize = 64;

/// A pass over the data is cut into at most this many parts, for the threads.
const PARTS: usize = 8;

/// A sum from the table is not trusted once it has cancelled to this share of its terms.
const CANCELLED: f64 = 1e-5;

pub(super) fn mean_covariance<'a>(
    model: &'a Linear,
    centre: &[f64],
    uses: f64,
) -> Result<MeanCovariance<'a>, Error> {
    let (d, share) = (model.dimension, 1.0 / model.rows() as f64);
    let mut hessian = Mat::zeros(d, d);
    model.expand(0..model.rows(), centre, &mut |a, _, curvatures| {
        add_weighted(&mut hessian, a, curvatures, share);
    })?;
    dense::mirror_lower(hessian.as_mut());
    // Making the table costs about d²/4 passes over the data, and using it about d² rows.
    let pays = d <= LARGEST_TABLE && d * d < model.rows() && ((d * d) as f64) < 4.0 * uses;
    let table = pays.then(|| Table::new(model, centre)).transpose()?;
    Ok(Box::new(move |mean, spread| {
        let (mut total, slope) = match table.as_ref().and_then(|t| t.at(&hessian, mean, spread)) {
            Some(found) => found,
            None => by_rows(model, mean, spread)?,
        };
        dense::mirror_lower(total.as_mut());
        let (slope, half) = (column(&slope), dense::product(hessian.as_ref(), spread));
        dense::multiply(total.as_mut(), Accum::Add, slope, slope.transpose(), -1.0);
        dense::multiply(total.as_mut(), Accum::Add, half.as_ref(), hessian.as_ref(), -1.0);
        Ok(total)
    }))
}

/// The lower triangle of E[s² aaᵀ], and g.
type Sums = (Mat<f64>, Vec<f64>);

impl Linear {
    /// Calls `visit` with the features, a few rows at a time, with the link's slopes and curvatures at x.
    fn expand<'a>(
        &'a self,
        rows: Range<usize>,
        x: &[f64],
        visit: Visitor<MatRef<'a, f64>>,
    ) -> Result<(), Cancelled> {
        let scratch = &mut Scratch::default();
        chunks(rows).try_for_each(|rows| {
            let (first, a) = (rows.start, self.features(rows.clone()));
            let wanted = Wanted::SlopeAndCurvature;
            self.at_rows((rows, column(x)), wanted, scratch, &mut |_, s, h| visit(a, s, h));
            progress::report("summing over the rows", first, Some(self.rows()))
        })
    }
}

/// Adds `scale` aᵀ diag(`weights`) a to a lower triangle.
fn add_weighted(sum: &mut Mat<f64>, a: MatRef<f64>, weights: &[f64], scale: f64) {
    let mut weighted = a.transpose().to_owned();
    for (i, weight) in weights.iter().enumerate() {
        weighted.col_as_slice_mut(i).iter_mut().for_each(|entry| *entry *= weight);
    }
    dense::multiply_lower(sum.as_mut(), Accum::Add, weighted.as_ref(), a, scale);
}

fn add_slopes(sum: &mut [f64], a: MatRef<f64>, slopes: &[f64], scale: f64) {
    let sum = faer::MatMut::from_column_major_slice_mut(sum, a.ncols(), 1);
    dense::multiply(sum, Accum::Add, a.transpose(), column(slopes), scale);
}

/// A pass over the data.
fn by_rows(model: &Linear, mean: &[f64], spread: MatRef<f64>) -> Result<Sums, Cancelled> {
    let (d, share) = (mean.len(), 1.0 / model.rows() as f64);
    let zeros = || (Mat::zeros(d, d), vec![0.0; d]);
    let size = model.rows().div_ceil(PARTS).next_multiple_of(CHUNK);
    let parts = (0..model.rows()).step_by(size).map(|first| first..model.rows().min(first + size));
    let sums = parallel::try_map(parts, 0.04 * (model.rows() * d * d) as f64, |rows| {
        let ((mut total, mut slope), mut features) =
            (zeros(), model.features[rows.start * model.stride..].chunks(model.stride));
        model.expand(rows, mean, &mut |a, s, h| {
            let moved = dense::product(spread, a.transpose());
            let square = |(i, row): (usize, &[f64])| {
                s[i] * s[i] + h[i] * h[i] * simd::dot(&row[..d], moved.col_as_slice(i))
            };
            let squares: Vec<f64> = (0..s.len()).zip(&mut features).map(square).collect();
            add_weighted(&mut total, a, &squares, share);
            add_slopes(&mut slope, a, s, share);
        })?;
        Ok((total, slope))
    })?;
    Ok(sums.into_iter().fold(zeros(), |(total, mut slope), part| {
        simd::axpy(&mut slope, 1.0, &part.1);
        (total + part.0, slope)
    }))
}

/// The data's fourth moments, which replace a pass over its rows.
///
/// With y = (x − centre, 1) and b = (h a, s at the centre), the slope is b·y. So E[s² aaᵀ] is linear
/// in E[yyᵀ].
struct Table {
    centre: Vec<f64>,
    slope: Vec<f64>,
    /// The means of bᵢbⱼ aₖaₗ, with a row for each pair of b and a column for each pair of a.
    moments: Mat<f64>,
}

/// The entries of a lower triangle.
fn pairs(order: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..order).flat_map(|i| (0..=i).map(move |j| (i, j)))
}

impl Table {
    fn new(model: &Linear, centre: &[f64]) -> Result<Self, Cancelled> {
        let (d, share) = (centre.len(), 1.0 / model.rows() as f64);
        let [of_b, of_a] = [d + 1, d].map(|order| pairs(order).collect::<Vec<_>>());
        let (mut moments, mut slope) = (Mat::zeros(of_b.len(), of_a.len()), vec![0.0; d]);
        model.expand(0..model.rows(), centre, &mut |a, s, h| {
            let b =
                Mat::from_fn(s.len(), d + 1, |i, j| if j < d { h[i] * a[(i, j)] } else { s[i] });
            let [b_pairs, a_pairs] = [(b.as_ref(), &of_b), (a, &of_a)].map(|(m, pairs)| {
                Mat::from_fn(s.len(), pairs.len(), |i, k| m[(i, pairs[k].0)] * m[(i, pairs[k].1)])
            });
            dense::multiply(
                moments.as_mut(),
                Accum::Add,
                b_pairs.transpose(),
                a_pairs.as_ref(),
                share,
            );
            add_slopes(&mut slope, a, s, share);
        })?;
        Ok(Self { centre: centre.to_vec(), slope, moments })
    }

    /// `None` where the slopes have become so small that too few digits are left.
    fn at(&self, hessian: &Mat<f64>, mean: &[f64], spread: MatRef<f64>) -> Option<Sums> {
        let d = mean.len();
        let y: Vec<f64> = mean.iter().zip(&self.centre).map(|(x, c)| x - c).chain([1.0]).collect();
        let second = |(i, j): (usize, usize)| {
            let moment = y[i] * y[j] + if i < d { spread[(i, j)] } else { 0.0 };
            if i == j { moment } else { 2.0 * moment }
        };
        let (second, mut total): (Vec<f64>, _) =
            (pairs(d + 1).map(second).collect(), Mat::zeros(d, d));
        for (pair, (k, l)) in pairs(d).enumerate() {
            let moments = self.moments.col_as_slice(pair);
            total[(k, l)] = simd::dot(moments, &second);
            let size = || moments.iter().zip(&second).map(|(a, b)| (a * b).abs()).sum::<f64>();
            if k == l && total[(k, l)] < CANCELLED * size() {
                return None;
            }
        }
        let slope = |i| self.slope[i] + simd::dot(hessian.col_as_slice(i), &y[..d]);
        Some((total, (0..d).map(slope).collect()))
    }
}
