//! Distances and inner products between many points and many centres.
//!
//! With few coordinates a distance is a sum of squared differences. With many, `|x|² − 2 x·y + |y|²`
//! takes half the time or less. It loses the digits of points that are close, so those are
//! summed again.

use std::ops::Range;

use super::Family;
use super::centers::{Centers, PANEL, pack};
use super::family::{Metric, Order};
use crate::dense::panels::tiles::{self, Lengths};
use crate::parallel::blocks;
use crate::simd::{self, Aligned, Lanes, Simd};

/// From this many coordinates on, distances are expanded.
const MANY: usize = 40;

/// An expanded squared distance is kept if it has this share of `|x|² + |y|²`.
const APART: f64 = 1.0 / 64.0;

impl Centers {
    /// Writes the kernel as `out[point][centre]`, for a range that begins at the start of a panel.
    pub fn block(&self, points: &[f64], range: Range<usize>, out: &mut [f64]) {
        self.metrics(points, range, out);
        self.family.apply(Order::Value, out);
    }

    /// As [`Self::block`], where the points are centres that begin at the start of a panel too.
    pub fn gram(&self, own: Range<usize>, range: Range<usize>, out: &mut [f64]) {
        if !self.expands() {
            return self.block(self.points(own), range, out);
        }
        self.expand(self.points(own.clone()), self.panels(own), range, out);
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
        } else if let Family::Sum(_) = self.family {
            self.products.values(self.rows(points), range, out);
        } else if self.expands() && points.len() > PANEL / 2 * width {
            self.expand(points, &pack(points, width), range, out);
        } else {
            let job = Job { panels: self.panels(range), points, width, len };
            simd::dispatch!(|simd| job.run(simd, self.family.metric(), out));
        }
    }

    /// Whether distances to many points are expanded.
    pub fn expands(&self) -> bool {
        self.width >= MANY && self.family.is_stationary() && self.family.metric() == Metric::Squared
    }

    /// Writes squared distances, given the points both one after another and as panels.
    fn expand(&self, points: &[f64], packed: &[f64], range: Range<usize>, out: &mut [f64]) {
        let (width, len) = (self.width, range.len());
        let others: Vec<&[f64]> = packed.chunks_exact(PANEL * width).collect();
        let norms: Vec<f64> = points.chunks_exact(width).map(|x| simd::dot(x, x)).collect();
        let size = others.len() * PANEL * PANEL;
        let mut products = Aligned::zeros(size * len.div_ceil(PANEL).min(8));
        for part in blocks(len, 8 * PANEL) {
            let own = range.start + part.start..range.start + part.end;
            let panels = self.panels(own.clone()).chunks_exact(PANEL * width);
            let mut rows: Vec<_> = panels.zip(products.chunks_exact_mut(size)).collect();
            tiles::subtract(&mut rows, &others, Lengths::Alike);
            for (own, (_, products)) in own.step_by(PANEL).zip(rows) {
                let own = own..range.end.min(own + PANEL);
                let (centers, theirs) = (self.points(own.clone()), &self.norms()[own.clone()]);
                let lines = out.chunks_exact_mut(len).zip(products.as_chunks_mut::<PANEL>().0);
                let points = points.chunks_exact(width).zip(&norms);
                simd::dispatch!(
                    |simd| for ((out, products), (point, &norm)) in lines.zip(points) {
                        let out = &mut out[own.start - range.start..][..own.len()];
                        if complete(simd, out, products, theirs, norm) {
                            continue;
                        }
                        for ((to, center), other) in
                            out.iter_mut().zip(centers.chunks(width)).zip(theirs)
                        {
                            if to.is_nan() || *to <= APART * (norm + other) {
                                *to = squared_distance(simd, point, center);
                            }
                        }
                    }
                );
            }
        }
    }
}

/// Sets `out` to squared distances from negated products, which it clears, and the squared lengths
/// of the centres and of the point. Returns false if cancellation has spoiled any.
#[inline(always)]
fn complete<S: Simd>(
    simd: S,
    out: &mut [f64],
    products: &mut [f64; PANEL],
    norms: &[f64],
    norm: f64,
) -> bool {
    let (lanes, zero) = (Lanes::<S>::COUNT, Lanes::splat(simd, 0.0));
    let (whole, mut cancelled) = (out.len() == PANEL, zero);
    for start in (0..PANEL).step_by(lanes).take_while(|&start| start < norms.len()) {
        let sum = match whole {
            true => Lanes::load(simd, &norms[start..]) + norm,
            false => Lanes::load_partial(simd, &norms[start..]) + norm,
        };
        let square = Lanes::load(simd, &products[start..]).mul_add(zero + 2.0, sum);
        cancelled = square.gt(sum * APART).select(cancelled, zero + 1.0);
        if whole {
            square.store(&mut out[start..])
        } else {
            square.store_partial(&mut out[start..])
        }
    }
    *products = [0.0; PANEL];
    !cancelled.gt(zero).any()
}

#[inline(always)]
fn squared_distance<S: Simd>(simd: S, x: &[f64], y: &[f64]) -> f64 {
    let (lanes, mut sums) = (Lanes::<S>::COUNT, [Lanes::splat(simd, 0.0); 4]);
    let (x, y) = (x.chunks_exact(4 * lanes), y.chunks_exact(4 * lanes));
    let rest: f64 = x.remainder().iter().zip(y.remainder()).map(|(x, y)| (x - y) * (x - y)).sum();
    for (x, y) in x.zip(y) {
        for (v, sum) in sums.iter_mut().enumerate() {
            let gap = Lanes::load(simd, &x[v * lanes..]) - Lanes::load(simd, &y[v * lanes..]);
            *sum = gap.mul_add(gap, *sum);
        }
    }
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).sum() + rest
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
    fn run<S: Simd>(&self, simd: S, metric: Metric, out: &mut [f64]) {
        // A difference needs a spare register, so with only sixteen the group is one point smaller.
        let has_32_registers = Lanes::<S>::COUNT == 8;
        macro_rules! sum {
            (|$sum:ident, $x:ident, $y:ident| $body:expr, $has_32_registers:expr) => {
                match $has_32_registers {
                    true => self.sum::<S, 4>(
                        simd,
                        out,
                        #[inline(always)]
                        |$sum, $x, $y| $body,
                    ),
                    false => self.sum::<S, 3>(
                        simd,
                        out,
                        #[inline(always)]
                        |$sum, $x, $y| $body,
                    ),
                }
            };
        }
        match metric {
            Metric::Squared => sum!(|sum, x, y| (x - y).mul_add(x - y, sum), has_32_registers),
            Metric::Absolute => sum!(|sum, x, y| sum + (x - y).abs(), has_32_registers),
            Metric::Product => sum!(|sum, x, y| x.mul_add(y, sum), true),
        }
    }

    /// `GROUP` points share each load of a panel.
    #[inline(always)]
    fn sum<S: Simd, const GROUP: usize>(
        &self,
        simd: S,
        out: &mut [f64],
        add: impl Fn(Lanes<S>, Lanes<S>, Lanes<S>) -> Lanes<S>,
    ) {
        let (lanes, width, len) = (Lanes::<S>::COUNT, self.width, self.len);
        let count = self.points.len() / width;
        // A run of centres stays in the first-level cache while every point passes.
        for run in blocks(len, PANEL * (128 / width).max(1)) {
            for top in (0..count).step_by(GROUP) {
                // A short last group repeats its last point.
                let (mut rows, mut points) = ([0; GROUP], [self.points; GROUP]);
                for i in 0..GROUP {
                    rows[i] = (top + i).min(count - 1);
                    points[i] = &self.points[rows[i] * width..][..width];
                }
                for first in run.clone().step_by(3 * lanes) {
                    let panel =
                        &self.panels.as_chunks::<PANEL>().0[first / PANEL * width..][..width];
                    let mut sums = [[Lanes::splat(simd, 0.0); 3]; GROUP];
                    for (a, coordinates) in panel.iter().enumerate() {
                        let y = &coordinates[first % PANEL..][..3 * lanes];
                        for i in 0..GROUP {
                            let x = Lanes::splat(simd, points[i][a]);
                            for v in 0..3 {
                                sums[i][v] = add(sums[i][v], x, Lanes::load(simd, &y[v * lanes..]));
                            }
                        }
                    }
                    if first + 3 * lanes <= len {
                        for i in 0..GROUP {
                            let row = &mut out[rows[i] * len + first..][..3 * lanes];
                            for (v, sum) in sums[i].into_iter().enumerate() {
                                sum.store(&mut row[v * lanes..]);
                            }
                        }
                    } else {
                        for i in 0..GROUP {
                            let row = &mut out[rows[i] * len..][first..len];
                            for (v, sum) in sums[i].into_iter().enumerate() {
                                sum.store_partial(row.get_mut(v * lanes..).unwrap_or_default());
                            }
                        }
                    }
                }
            }
        }
    }
}
