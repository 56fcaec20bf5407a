//! A kernel's centres, laid out so that their values at many points fill the SIMD registers.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::OnceLock;

use faer::MatRef;

use super::family::Order;
use super::{Family, Features, Kernel, NoGradient, RidgeError, factor};
use crate::check::{self, InputError};
use crate::dense::panels::{Put, Symmetric, layout, tiles};
use crate::dense::{PanelCholesky, contiguous};
use crate::parallel::blocks;
use crate::simd::{self, Aligned};

/// Centres are stored in panels of this many.
pub(super) const PANEL: usize = tiles::side::<f64>();

/// Points, one after another, as panels.
pub(super) fn pack(points: &[f64], width: usize) -> Aligned {
    let mut panels = Aligned::zeros(points.len().next_multiple_of(PANEL * width));
    for (panel, points) in panels.chunks_mut(PANEL * width).zip(points.chunks(PANEL * width)) {
        layout::pack(panel, &points.chunks_exact(width).collect::<Vec<_>>());
    }
    panels
}

/// Each term's weight, and the centres as each of its factors sees them. Only a sum has any.
#[derive(Debug, Default)]
pub(super) struct Products(pub Vec<(f64, Vec<Centers>)>);

/// How an input becomes coordinates, between which the kernel's metric is taken.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    /// The inverse of the length scale.
    pub weight: f64,
    /// A periodic input becomes two coordinates, on a circle.
    pub period: Option<f64>,
    /// The place of its first coordinate.
    pub place: usize,
}

/// The functions `k(·, cⱼ)`, and with `derivatives` also their derivatives in each input of `cⱼ`.
#[derive(Debug)]
pub(super) struct Centers {
    pub family: Family,
    /// The terms of a sum, which scale the inputs themselves. Empty for other families.
    pub products: Products,
    pub axes: Vec<Axis>,
    /// What is subtracted from each input.
    pub origins: Vec<f64>,
    /// The axes' weights again, as a slice that vectorises.
    weights: Vec<f64>,
    pub len: usize,
    pub derivatives: bool,
    /// Coordinates per point.
    pub width: usize,
    /// `[centre][coordinate]`.
    points: Vec<f64>,
    /// `[panel][coordinate][centre]`.
    panels: Aligned,
    /// `[coordinate][centre]` and then a column of ones, which only derivatives need.
    columns: OnceLock<Vec<f64>>,
    /// The squared length of each centre, which only expanded distances need.
    norms: OnceLock<Vec<f64>>,
}

impl Centers {
    pub fn new(kernel: &Kernel, x: MatRef<f64>, derivatives: bool) -> Result<Self, InputError> {
        check::not_empty("x", x.nrows())?;
        kernel.check(x.ncols())?;
        check::finite("x", x)?;
        let (family, len, mut width) = (kernel.family().clone(), x.nrows(), 0);
        let (products, sum) = (Products::new(kernel, x)?, matches!(family, Family::Sum(_)));
        let axis = |input| {
            let (period, place) = (family.period(input), width);
            width += if period.is_some() { 2 } else { 1 };
            let weight = if sum { 1.0 } else { kernel.length_scale(input).recip() };
            Axis { weight, period, place }
        };
        let axes: Vec<Axis> = (0..x.ncols()).map(axis).collect();
        // Coordinates are relative to a median point, so that a large offset costs no digits.
        let typical = |input| {
            let mut some: [f64; 5] = std::array::from_fn(|i| x[(i * len / 5, input)]);
            *some.select_nth_unstable_by(2, f64::total_cmp).1
        };
        let origin = |a| if family.is_stationary() { typical(a) } else { kernel.origin(a) };
        let origins = (0..x.ncols()).map(|a| if sum { 0.0 } else { origin(a) }).collect();
        let weights = axes.iter().map(|axis| axis.weight).collect();
        let (points, panels, columns, norms) = Default::default();
        let centers = Self {
            family,
            products,
            axes,
            origins,
            weights,
            len,
            derivatives,
            width,
            points,
            panels,
            columns,
            norms,
        };
        let points = centers.embed(x);
        Ok(Self { panels: pack(&points, width), points, ..centers })
    }

    /// The coordinates of the rows of `x`, one point after another.
    pub fn embed(&self, x: MatRef<f64>) -> Vec<f64> {
        let (mut points, mut spare) = (vec![0.0; x.nrows() * self.width], Vec::new());
        let rows = points.chunks_exact_mut(self.width).zip(x.transpose().col_iter());
        simd::dispatch!(|_simd| for (point, row) in rows {
            let values = contiguous(row, &mut spare).iter().zip(&self.origins);
            if self.width == self.axes.len() {
                for ((to, (value, origin)), weight) in
                    point.iter_mut().zip(values).zip(&self.weights)
                {
                    *to = (value - origin) * weight;
                }
                continue;
            }
            for (&Axis { weight, period, place }, (value, origin)) in self.axes.iter().zip(values) {
                if let Some(period) = period {
                    let (sin, cos) = (TAU * ((value - origin) / period).fract()).sin_cos();
                    (point[place], point[place + 1]) = (cos * weight, sin * weight);
                } else {
                    point[place] = (value - origin) * weight;
                }
            }
        });
        points
    }

    /// Embedded points as rows.
    pub fn rows<'a>(&self, points: &'a [f64]) -> MatRef<'a, f64> {
        MatRef::from_row_major_slice(points, points.len() / self.width, self.width)
    }

    /// The coordinates of some of the centres.
    pub fn points(&self, range: Range<usize>) -> &[f64] {
        &self.points[range.start * self.width..range.end * self.width]
    }

    /// The panels of a range of centres that begins at the start of one.
    pub fn panels(&self, range: Range<usize>) -> &[f64] {
        assert!(range.start.is_multiple_of(PANEL));
        &self.panels[range.start * self.width..range.end.next_multiple_of(PANEL) * self.width]
    }

    /// Each coordinate of every centre, and then a one for each.
    pub fn columns(&self) -> &[f64] {
        self.columns.get_or_init(|| {
            let mut columns = Vec::with_capacity(self.len * (self.width + 1));
            for a in 0..self.width {
                let runs = self.panels.chunks_exact(PANEL).skip(a).step_by(self.width);
                runs.for_each(|run| columns.extend_from_slice(run));
                columns.truncate((a + 1) * self.len);
            }
            columns.resize(columns.len() + self.len, 1.0);
            columns
        })
    }

    /// The squared length of each centre.
    pub fn norms(&self) -> &[f64] {
        let square = |point| simd::dot(point, point);
        self.norms.get_or_init(|| self.points.chunks_exact(self.width).map(square).collect())
    }

    /// Nanoseconds for one value of the kernel.
    pub fn entry_cost(&self) -> f64 {
        match self.family {
            Family::Custom(_) => 5.0 + self.width as f64,
            Family::Sum(_) => self.products.entry_cost(),
            _ if self.expands() => 0.6 + 0.011 * self.width as f64,
            _ => 0.3 + 0.02 * self.width as f64,
        }
    }

    /// `k(x, x)` for each of the embedded points.
    pub fn diagonal(&self, points: &[f64]) -> Vec<f64> {
        if let Family::Sum(_) = self.family {
            return self.products.diagonal(self.rows(points));
        }
        let own = |point: &[f64]| match &self.family {
            Family::Custom(kernel) => kernel.value(point, point),
            family if family.is_stationary() => 0.0,
            _ => simd::dot(point, point),
        };
        let mut values: Vec<f64> = points.chunks_exact(self.width).map(own).collect();
        self.family.apply(Order::Value, &mut values);
        values
    }

    /// The diagonal of `S K S`, where `K` is the Gram matrix of these functions and `S` holds `roots`.
    pub fn weighted_diagonal(&self, roots: &[f64]) -> Vec<f64> {
        let mut diagonal = self.diagonal(&self.points);
        if self.derivatives {
            diagonal.extend(self.derivative_variances());
        }
        diagonal.iter_mut().zip(roots).for_each(|(entry, root)| *entry = *entry * root * root);
        diagonal
    }

    /// The factor of `S K S + ridge I`.
    pub fn factor(&self, roots: &[f64], ridge: f64) -> Result<PanelCholesky, RidgeError> {
        let (diagonal, cost) = (&self.weighted_diagonal(roots), self.entry_cost());
        let fill = &|rows, put: &mut Put| self.fill(rows, put);
        factor::with_ridge(&Symmetric { fill, cost, roots, diagonal }, ridge, |_| 0.0)
    }

    /// Passes these rows of `K` to `put`, from the first column to the last row's diagonal.
    pub fn fill(&self, rows: Range<usize>, put: &mut Put) {
        if self.derivatives {
            let mut lines = vec![0.0; rows.len() * self.count()];
            for (j, out) in rows.clone().zip(lines.chunks_exact_mut(self.count())) {
                let (kind, i) = (j / self.len, j % self.len);
                let profile = self.profile_at(self.points(i..i + 1));
                if kind == 0 { profile.values(out) } else { profile.along(kind - 1, out) }
            }
            return put(0, MatRef::from_row_major_slice(&lines, rows.len(), self.count()));
        }
        let size = if self.expands() { 8 * PANEL } else { 2 * PANEL };
        let mut buffer = Aligned::zeros(size.min(rows.end) * rows.len());
        for columns in blocks(rows.end, size) {
            let block = &mut buffer[..columns.len() * rows.len()];
            self.gram(columns.clone(), rows.clone(), block);
            put(columns.start, MatRef::from_column_major_slice(block, rows.len(), columns.len()));
        }
    }
}

impl Features for Centers {
    fn inputs(&self) -> usize {
        self.axes.len()
    }

    fn count(&self) -> usize {
        if self.derivatives { self.len * (1 + self.inputs()) } else { self.len }
    }

    fn cost(&self) -> f64 {
        self.len as f64 * self.entry_cost() + (self.count() - self.len) as f64
    }

    fn values(&self, x: MatRef<f64>, out: &mut [f64]) {
        let points = self.embed(x);
        if !self.derivatives {
            return self.block(&points, 0..self.len, out);
        }
        let rows = out.chunks_exact_mut(self.count());
        rows.zip(points.chunks_exact(self.width))
            .for_each(|(row, x)| self.profile_at(x).values(row));
    }

    fn gradients(&self, x: MatRef<f64>, out: &mut [f64]) -> Result<(), NoGradient> {
        let (points, count) = (self.embed(x), self.count());
        let rows = out.chunks_exact_mut(count * self.inputs());
        rows.zip(points.chunks_exact(self.width))
            .try_for_each(|(rows, x)| self.gradients_at(x, rows))
    }
}
