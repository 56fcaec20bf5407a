//! A kernel's centres, laid out so that their values at many points fill the SIMD registers.
//!
//! Distances are sums of squared differences. The expansion `|x|² − 2 x·y + |y|²` is no faster at
//! this width, and loses the digits of points that are close.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::OnceLock;

use faer::MatRef;

use super::family::{Metric, Order};
use super::{Family, Features, Kernel, NoGradient};
use crate::check::{self, InputError};
use crate::simd::{self, Aligned, Lanes, Simd};

/// Centres are stored in panels of this many: three of the widest registers.
pub(super) const PANEL: usize = 24;

/// Points that share each load of a panel.
const GROUP: usize = 4;

/// How an input becomes coordinates, between which the kernel's metric is taken.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    origin: f64,
    /// The inverse of the length scale.
    pub weight: f64,
    /// A periodic input becomes two coordinates, on a circle.
    pub period: Option<f64>,
    /// The place of its first coordinate.
    pub place: usize,
}

/// The functions `k(·, cⱼ)`, and with `slopes` also their derivatives in each input of `cⱼ`.
#[derive(Debug)]
pub(super) struct Centers {
    pub family: Family,
    pub axes: Vec<Axis>,
    pub len: usize,
    pub slopes: bool,
    /// Coordinates per point.
    pub width: usize,
    /// `[centre][coordinate]`.
    points: Vec<f64>,
    /// `[panel][coordinate][centre]`.
    panels: Aligned,
    /// `[coordinate][centre]`, which only derivatives need.
    columns: OnceLock<Vec<f64>>,
}

impl Centers {
    pub fn new(kernel: &Kernel, x: MatRef<f64>, slopes: bool) -> Result<Self, InputError> {
        check::not_empty("x", x.nrows())?;
        kernel.check(x.ncols())?;
        check::finite("x", x)?;
        let (family, len, mut width) = (kernel.family().clone(), x.nrows(), 0);
        let axis = |input| {
            let (period, place) = (family.period(input), width);
            width += if period.is_some() { 2 } else { 1 };
            // Measuring from a typical point keeps an offset out of the rounding.
            let typical = || {
                let mut some: [f64; 5] = std::array::from_fn(|i| x[(i * len / 5, input)]);
                *some.select_nth_unstable_by(2, f64::total_cmp).1
            };
            let origin = if family.is_stationary() { typical() } else { kernel.origin(input) };
            Axis { origin, weight: kernel.length_scale(input).recip(), period, place }
        };
        let axes = (0..x.ncols()).map(axis).collect();
        let mut panels = Aligned::zeros(len.next_multiple_of(PANEL) * width);
        let (points, empty, columns) = (Vec::new(), Aligned::default(), OnceLock::new());
        let centers = Self { family, axes, len, slopes, width, points, panels: empty, columns };
        let points = centers.embed(x);
        for (j, point) in points.chunks_exact(width).enumerate() {
            for (a, &coordinate) in point.iter().enumerate() {
                panels[(j / PANEL * width + a) * PANEL + j % PANEL] = coordinate;
            }
        }
        Ok(Self { points, panels, ..centers })
    }

    /// The coordinates of the rows of `x`, one point after another.
    pub fn embed(&self, x: MatRef<f64>) -> Vec<f64> {
        let mut points = vec![0.0; x.nrows() * self.width];
        for (point, row) in points.chunks_exact_mut(self.width).zip(x.row_iter()) {
            for (axis, &value) in self.axes.iter().zip(row.iter()) {
                let shifted = value - axis.origin;
                if let Some(period) = axis.period {
                    let (sin, cos) = (TAU * (shifted / period).fract()).sin_cos();
                    point[axis.place] = cos * axis.weight;
                    point[axis.place + 1] = sin * axis.weight;
                } else {
                    point[axis.place] = shifted * axis.weight;
                }
            }
        }
        points
    }

    /// The coordinates of some of the centres.
    pub fn points(&self, range: Range<usize>) -> &[f64] {
        &self.points[range.start * self.width..range.end * self.width]
    }

    /// One coordinate of every centre.
    pub fn coordinate(&self, place: usize) -> &[f64] {
        let column = |a| self.points.iter().skip(a).step_by(self.width).copied();
        let columns = self.columns.get_or_init(|| (0..self.width).flat_map(column).collect());
        &columns[place * self.len..][..self.len]
    }

    /// Nanoseconds for one value of the kernel.
    pub fn entry_cost(&self) -> f64 {
        match self.family {
            Family::Custom(_) => 5.0 + self.width as f64,
            _ => 0.3 + 0.02 * self.width as f64,
        }
    }

    /// `k(x, x)` for each row.
    pub fn diagonal(&self, x: MatRef<f64>) -> Vec<f64> {
        let own = |point: &[f64]| match &self.family {
            Family::Custom(kernel) => kernel.value(point, point),
            family if family.is_stationary() => 0.0,
            _ => simd::dot(point, point),
        };
        let mut values: Vec<f64> = self.embed(x).chunks_exact(self.width).map(own).collect();
        self.family.apply(Order::Value, &mut values);
        values
    }

    /// Writes the kernel as `out[point][centre]`, for a range that begins at the start of a panel.
    pub fn block(&self, points: &[f64], range: Range<usize>, out: &mut [f64]) {
        self.metrics(points, range, out);
        self.family.apply(Order::Value, out);
    }

    /// As [`Self::block`], before the profile is applied.
    pub fn metrics(&self, points: &[f64], range: Range<usize>, out: &mut [f64]) {
        let (width, len) = (self.width, range.len());
        if let Family::Custom(kernel) = &self.family {
            for (row, point) in out.chunks_exact_mut(len).zip(points.chunks_exact(width)) {
                let centers = self.points(range.clone()).chunks_exact(width);
                row.iter_mut().zip(centers).for_each(|(to, y)| *to = kernel.value(point, y));
            }
            return;
        }
        assert!(range.start.is_multiple_of(PANEL));
        let panels = &self.panels[range.start * width..range.end.next_multiple_of(PANEL) * width];
        let job = Job { panels, points, width, len };
        simd::dispatch!(|simd| match self.family.metric() {
            Metric::Squared => job.run(
                simd,
                out,
                #[inline(always)]
                |sum, x, y| (x - y).mul_add(x - y, sum),
            ),
            Metric::Absolute => job.run(
                simd,
                out,
                #[inline(always)]
                |sum, x, y| sum + (x - y).abs(),
            ),
            Metric::Product => job.run(
                simd,
                out,
                #[inline(always)]
                |sum, x, y| x.mul_add(y, sum),
            ),
        });
    }
}

/// Sums a term over the coordinates, for each of `points` and each of `len` centres.
struct Job<'a> {
    panels: &'a [f64],
    points: &'a [f64],
    width: usize,
    len: usize,
}

impl Job<'_> {
    #[inline(always)]
    fn run<S: Simd>(
        &self,
        simd: S,
        out: &mut [f64],
        add: impl Fn(Lanes<S>, Lanes<S>, Lanes<S>) -> Lanes<S>,
    ) {
        let (lanes, width, len) = (Lanes::<S>::COUNT, self.width, self.len);
        let count = self.points.len() / width;
        for first in (0..len).step_by(3 * lanes) {
            let panel = &self.panels[first / PANEL * PANEL * width..][..PANEL * width];
            let (panel, within) = (panel.as_chunks::<PANEL>().0, first % PANEL);
            for top in (0..count).step_by(GROUP) {
                // A short last group repeats its last point.
                let (mut rows, mut points) = ([0; GROUP], [self.points; GROUP]);
                for i in 0..GROUP {
                    rows[i] = (top + i).min(count - 1);
                    points[i] = &self.points[rows[i] * width..][..panel.len()];
                }
                let mut sums = [[Lanes::splat(simd, 0.0); 3]; GROUP];
                for (a, coordinates) in panel.iter().enumerate() {
                    let y = &coordinates[within..][..3 * lanes];
                    for i in 0..GROUP {
                        let x = Lanes::splat(simd, points[i][a]);
                        for v in 0..3 {
                            sums[i][v] = add(sums[i][v], x, Lanes::load(simd, &y[v * lanes..]));
                        }
                    }
                }
                for (row, sums) in rows.into_iter().zip(sums) {
                    let row = &mut out[row * len..][first..len];
                    for (v, sum) in sums.into_iter().enumerate() {
                        if row.len() >= 3 * lanes {
                            sum.store(&mut row[v * lanes..]);
                        } else {
                            sum.store_partial(row.get_mut(v * lanes..).unwrap_or_default());
                        }
                    }
                }
            }
        }
    }
}

impl Features for Centers {
    fn inputs(&self) -> usize {
        self.axes.len()
    }

    fn count(&self) -> usize {
        if self.slopes { self.len * (1 + self.inputs()) } else { self.len }
    }

    fn cost(&self) -> f64 {
        self.len as f64 * self.entry_cost() + (self.count() - self.len) as f64
    }

    fn values(&self, x: MatRef<f64>, out: &mut [f64]) {
        let points = self.embed(x);
        if !self.slopes {
            return self.block(&points, 0..self.len, out);
        }
        let rows = out.chunks_exact_mut(self.count());
        rows.zip(points.chunks_exact(self.width)).for_each(|(row, x)| self.section(x).values(row));
    }

    fn gradients(&self, x: MatRef<f64>, out: &mut [f64]) -> Result<(), NoGradient> {
        let (points, count) = (self.embed(x), self.count());
        let rows = out.chunks_exact_mut(count * self.inputs());
        rows.zip(points.chunks_exact(self.width)).try_for_each(|(rows, x)| self.slopes_at(x, rows))
    }
}
