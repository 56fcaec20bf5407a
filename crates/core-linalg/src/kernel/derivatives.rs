//! Derivatives of a kernel, at one point against all the centres.
//!
//! The metric is a sum of one term `t(xₐ, yₐ)` per input, so with the profile `f`,
//! `∂k/∂xₐ = f′ tₓ` and `∂²k/∂xₐ∂y_b = f″ tₓ(a) t_y(b) + [a = b] f′ t_xy`.

use std::f64::consts::TAU;

use faer::MatRef;

use super::centers::{Axis, Centers};
use super::family::{Metric, Order};
use super::{Family, NoGradient};
use crate::dense::multiply_rows;
use crate::simd::{self, Aligned};

/// A derivative of one input's term: in the point, in the centre, or in both.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Partial {
    X,
    Y,
    Both,
}

/// The metric between one point and each centre, and the profile's slope there.
pub(super) struct Profile<'a> {
    centers: &'a Centers,
    point: &'a [f64],
    metrics: Vec<f64>,
    slope: Vec<f64>,
}

impl Centers {
    pub(super) fn profile_at<'a>(&'a self, point: &'a [f64]) -> Profile<'a> {
        let mut metrics = vec![0.0; self.len];
        self.metrics(point, 0..self.len, &mut metrics);
        let mut slope = metrics.clone();
        self.family.apply(Order::Slope, &mut slope);
        Profile { centers: self, point, metrics, slope }
    }

    /// Writes the gradient of every function at a point, as `out[input][function]`.
    pub(super) fn gradients_at(&self, point: &[f64], out: &mut [f64]) -> Result<(), NoGradient> {
        if let Family::Custom(kernel) = &self.family {
            let mut gradient = vec![0.0; self.width];
            for j in 0..self.len {
                kernel.gradient(point, self.points(j..j + 1), &mut gradient)?;
                for (a, axis) in self.axes.iter().enumerate() {
                    out[a * self.len + j] = gradient[a] * axis.weight;
                }
            }
        } else if let Family::Sum(_) = self.family {
            self.products.gradients(self.rows(point), out)?;
        } else {
            let (profile, count) = (self.profile_at(point), out.len() / self.axes.len());
            out.chunks_exact_mut(count).enumerate().for_each(|(a, row)| profile.along(a, row));
        }
        Ok(())
    }

    /// `∂²k/∂xₐ∂yₐ` at each centre against itself, one input after another.
    pub(super) fn derivative_variances(&self) -> Vec<f64> {
        let product = self.family.metric() == Metric::Product;
        let [slopes, curvatures] = [Order::Slope, Order::Curvature].map(|order| {
            let mut metrics = if product { self.norms().to_vec() } else { vec![0.0; self.len] };
            self.family.apply(order, &mut metrics);
            metrics
        });
        let variance = |axis: &Axis, j: usize| {
            let rate = axis.weight * axis.period.map_or(1.0, |period| TAU / period);
            let x = self.points(j..j + 1)[axis.place];
            rate * rate * if product { slopes[j] + curvatures[j] * x * x } else { -2.0 * slopes[j] }
        };
        let each = self.axes.iter().flat_map(|axis| (0..self.len).map(move |j| (axis, j)));
        each.map(|(axis, j)| variance(axis, j)).collect()
    }

    /// Whether [`Self::gradient_sums`] applies: the metric's gradient is linear in the centre.
    pub(super) fn sums_gradients(&self) -> bool {
        !self.derivatives
            && !matches!(self.family, Family::Laplacian | Family::Sum(_) | Family::Custom(_))
    }

    /// Writes `Σⱼ wⱼ ∇k(x, cⱼ)` as `out[row][output][input]`, where `w` is `weights(row, output)`.
    ///
    /// It is a product of matrices, and no single gradient is formed.
    pub(super) fn gradient_sums<'a>(
        &self,
        x: MatRef<f64>,
        weights: impl Fn(usize, usize) -> &'a [f64],
        scratch: &mut Aligned,
        out: &mut [f64],
    ) {
        let (points, rows, width, inputs) = (self.embed(x), x.nrows(), self.width, self.axes.len());
        scratch.resize(2 * rows * self.len);
        let (slopes, weighted) = scratch.split_at_mut(rows * self.len);
        self.metrics(&points, 0..self.len, slopes);
        self.family.apply(Order::Slope, slopes);
        let columns = MatRef::from_column_major_slice(self.columns(), self.len, width + 1);
        let (outputs, mut sums) = (out.len() / (rows * inputs), vec![0.0; rows * (width + 1)]);
        for output in 0..outputs {
            let lines = weighted.chunks_exact_mut(self.len).zip(slopes.chunks_exact(self.len));
            simd::dispatch!(|_simd| for (row, (to, slopes)) in lines.enumerate() {
                for ((to, slope), weight) in to.iter_mut().zip(slopes).zip(weights(row, output)) {
                    *to = slope * weight;
                }
            });
            multiply_rows(&mut sums, weighted, columns);
            for (row, (x, sums)) in points.chunks(width).zip(sums.chunks(width + 1)).enumerate() {
                let along = |place: usize| match self.family.metric() {
                    Metric::Product => sums[place],
                    _ => 2.0 * (x[place] * sums[width] - sums[place]),
                };
                let out = &mut out[(row * outputs + output) * inputs..];
                for (to, &Axis { weight, period, place: a }) in out.iter_mut().zip(&self.axes) {
                    *to = match period {
                        Some(period) => TAU / period * (x[a] * along(a + 1) - x[a + 1] * along(a)),
                        None => weight * along(a),
                    };
                }
            }
        }
    }
}

impl Profile<'_> {
    /// Writes every function's value.
    pub fn values(&self, out: &mut [f64]) {
        let (values, slopes) = out.split_at_mut(self.centers.len);
        values.copy_from_slice(&self.metrics);
        self.centers.family.apply(Order::Value, values);
        for (b, row) in slopes.chunks_exact_mut(values.len()).enumerate() {
            self.times(b, Partial::Y, &self.slope, row);
        }
    }

    /// Writes every function's derivative in the input `a`.
    pub fn along(&self, a: usize, out: &mut [f64]) {
        let len = self.centers.len;
        let (values, slopes) = out.split_at_mut(len);
        self.times(a, Partial::X, &self.slope, values);
        if slopes.is_empty() {
            return;
        }
        let (mut spare, mut curved) = (self.metrics.clone(), vec![0.0; len]);
        self.centers.family.apply(Order::Curvature, &mut spare);
        self.times(a, Partial::X, &spare, &mut curved);
        for (b, row) in slopes.chunks_exact_mut(len).enumerate() {
            self.times(b, Partial::Y, &curved, row);
        }
        self.times(a, Partial::Both, &self.slope, &mut spare);
        simd::axpy(&mut slopes[a * len..][..len], 1.0, &spare);
    }

    /// Sets `out` to `factors` times a derivative of the term of one input.
    fn times(&self, input: usize, partial: Partial, factors: &[f64], out: &mut [f64]) {
        let axis = self.centers.axes[input];
        let (w, x, last) = (axis.weight, &self.point[axis.place..], axis.period.is_some());
        let sign = if partial == Partial::Y { -1.0 } else { 1.0 };
        let metric = self.centers.family.metric();
        // Each derivative has the form p (y − shift) + q y₂ + constant, where y and y₂ are the
        // centre's coordinates. The absolute metric keeps only the sign of that.
        let (p, shift, q, constant) = match (axis.period.map(|p| TAU / p), metric, partial) {
            (Some(f), _, Partial::Both) => (-2.0 * f * f * x[0], 0.0, -2.0 * f * f * x[1], 0.0),
            (Some(f), _, _) => (2.0 * f * sign * x[1], 0.0, -2.0 * f * sign * x[0], 0.0),
            (_, Metric::Product, Partial::X) => (w, 0.0, 0.0, 0.0),
            (_, Metric::Product, Partial::Y) => (0.0, 0.0, 0.0, w * x[0]),
            (_, Metric::Product, Partial::Both) => (0.0, 0.0, 0.0, w * w),
            (_, _, Partial::Both) => (0.0, 0.0, 0.0, -2.0 * w * w),
            _ => (-2.0 * w * sign, x[0], 0.0, 0.0),
        };
        let y = &self.centers.columns()[axis.place * self.centers.len..];
        let y2 = &y[usize::from(last) * self.centers.len..];
        let size = (metric == Metric::Absolute).then_some(w);
        simd::dispatch!(|_simd| scaled_terms(out, factors, y, y2, [p, shift, q, constant], size));
    }
}

/// Sets `out` to `factors` times the terms, or times `size` with the terms' signs.
#[inline(always)]
fn scaled_terms(
    out: &mut [f64],
    factors: &[f64],
    y: &[f64],
    y2: &[f64],
    [p, shift, q, constant]: [f64; 4],
    size: Option<f64>,
) {
    let terms = y.iter().zip(y2).map(|(y, y2)| p * (y - shift) + q * y2 + constant);
    let entries = out.iter_mut().zip(factors).zip(terms);
    if let Some(size) = size {
        for ((to, factor), term) in entries {
            *to = if term == 0.0 { 0.0 } else { factor * size.copysign(term) };
        }
    } else {
        for ((to, factor), term) in entries {
            *to = factor * term;
        }
    }
}
