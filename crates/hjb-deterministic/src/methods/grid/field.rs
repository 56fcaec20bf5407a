//! The value at the nodes, and the second derivatives that the scheme may rely on.

use std::array::from_fn;

use core_linalg::parallel;

use super::settings::SETTINGS;
use crate::law::table::mesh::{Mesh, Point, SIGNS, Site};

const BLOCK: usize = 4096;

/// Fills a table from its nodes, on threads.
pub(super) fn tabulate<const D: usize, T: Send>(
    mesh: &Mesh<D>,
    table: &mut [T],
    write: impl Fn(Site<D>, &mut T) + Sync,
) {
    let work = (table.len() * 10 * D) as f64;
    parallel::for_each(table.chunks_mut(BLOCK).enumerate(), work, |(block, entries)| {
        mesh.sites(block * BLOCK).zip(entries).for_each(|(site, entry)| write(site, entry));
    });
}

/// The limiter: one second derivative from neighbouring ones between `low` and `high`. It is their
/// middle if they are close, little more than the least if they are not, and zero if they differ in
/// sign. So at a kink or a jump the scheme is the monotone one.
///
/// The middle is always accepted up to `trusted`, the regulator's curvature. In a narrow valley of
/// the value, limiting it would make the value rougher, and so cause yet more limiting.
#[inline(always)]
fn limit_between(low: f64, high: f64, trusted: f64) -> f64 {
    let slack = SETTINGS.limiter_slack;
    (0.5 * (low + high)).min((slack * low).max(trusted)).max(slack * high.min(0.0))
}

pub(super) struct Field<'a, const D: usize> {
    pub mesh: Mesh<'a, D>,
    pub values: Vec<f64>,
    /// The second difference along each axis. A wall has its neighbour's.
    seconds: Vec<[f64; D]>,
    /// The limited second derivatives, which correct the cell or the edges above each node.
    pub limited: Vec<[f64; D]>,
    /// All second differences, if the best control needs them.
    pub hessians: Vec<[[f64; D]; D]>,
}

/// The settings of the limiter for one iteration.
pub(super) struct Limiter<'a, const D: usize> {
    pub trusted: [f64; D],
    /// Whether they serve whole cells, or only edges.
    pub in_cells: bool,
    /// Whether they may only shrink.
    pub settles: bool,
    /// Whether the value at a node is still falling too fast for its second differences to be
    /// trusted.
    pub collapses: &'a (dyn Fn(usize, f64) -> bool + Sync),
}

impl<'a, const D: usize> Field<'a, D> {
    pub fn new(mesh: Mesh<'a, D>, values: Vec<f64>, needs_hessians: bool) -> Self {
        let zeros = vec![[0.0; D]; values.len()];
        let hessians = vec![[[0.0; D]; D]; if needs_hessians { values.len() } else { 0 }];
        Self { mesh, values, seconds: zeros.clone(), limited: zeros, hessians }
    }

    /// Brings the second differences up to date with the values.
    pub fn differentiate(&mut self) {
        let (mesh, values) = (&self.mesh, &self.values[..]);
        let second = |site: Site<D>, k: usize| {
            let (below, above) = (mesh.neighbor(site, k, 0)?, mesh.neighbor(site, k, 1)?);
            let [down, up] = [below, above]
                .map(|to| (values[to.site.node] - values[site.node]) * to.per_distance);
            Some(2.0 * (down + up) / (below.distance + above.distance))
        };
        tabulate(mesh, &mut self.seconds, |site, seconds| {
            let inner = |k: usize| mesh.neighbor(site, k, usize::from(site.index[k] == 0));
            *seconds =
                from_fn(|k| second(site, k).or_else(|| second(inner(k)?.site, k)).unwrap_or(0.0));
        });
        let across = |site: Site<D>, k: usize, of: &dyn Fn(Site<D>) -> f64| {
            let [(below, down), (above, up)] = [0, 1].map(|side| {
                mesh.neighbor(site, k, side).map_or((site, 0.0), |to| (to.site, to.distance))
            });
            (of(above) - of(below)) / (down + up)
        };
        tabulate(mesh, &mut self.hessians, |site, hessian| {
            let mixed = |k, j| across(site, k, &|at| across(at, j, &|at| values[at.node]));
            *hessian = from_fn(|k| {
                from_fn(|j| if j == k { self.seconds[site.node][k] } else { mixed(k, j) })
            });
        });
    }

    /// Limits the present second differences.
    pub fn limit(&mut self, Limiter { trusted, in_cells, settles, collapses }: Limiter<D>) {
        let (mesh, seconds) = (&self.mesh, &self.seconds[..]);
        tabulate(mesh, &mut self.limited, |site, limited| {
            let ahead: [usize; D] =
                from_fn(|k| if site.index[k] < mesh.axes[k].cells() { mesh.strides[k] } else { 0 });
            let (mut low, mut high) = (seconds[site.node], seconds[site.node]);
            for corner in 1..1usize << D {
                let at = seconds
                    [site.node + (0..D).map(|k| (corner >> k & 1) * ahead[k]).sum::<usize>()];
                for k in (0..D).filter(|k| in_cells || corner == 1 << k) {
                    (low[k], high[k]) = (low[k].min(at[k]), high[k].max(at[k]));
                }
            }
            let is_collapsing = collapses(site.node, self.values[site.node]);
            *limited = from_fn(|k| {
                let (old, new) = (limited[k], limit_between(low[k], high[k], trusted[k]));
                let new = if is_collapsing { new.clamp(0.0, trusted[k]) } else { new };
                if settles { new.max(old.min(0.0)).min(old.max(0.0)) } else { new }
            });
        });
    }

    /// What makes multilinear interpolation exact for quadratics.
    #[inline(always)]
    pub fn correction(&self, Point { base, fraction }: &Point<D>) -> f64 {
        let mut sag = 0.0;
        for (k, second) in self.limited[base.node].into_iter().enumerate() {
            let width = self.mesh.axes[k].width(base.index[k]);
            sag += fraction[k] * (1.0 - fraction[k]) * width * width * second;
        }
        -0.5 * sag
    }

    pub fn value(&self, point: &Point<D>) -> f64 {
        self.mesh.interpolate(point, |node| self.values[node]) + self.correction(point)
    }

    /// The gradient of [`Self::value`].
    #[inline(always)]
    pub fn gradient(&self, point: &Point<D>) -> [f64; D] {
        let Point { base, fraction } = *point;
        let mut gradient = [0.0; D];
        for k in 0..D {
            let (mut face, axis, mut rise) = (*point, self.mesh.axes[k], 0.0);
            face.fraction[k] = 0.0;
            self.mesh.corners(&face, |node, weight, corner| {
                if corner >> k & 1 == 0 {
                    rise += weight * (self.values[node + self.mesh.strides[k]] - self.values[node]);
                }
            });
            gradient[k] = rise * axis.per_width(base.index[k])
                + (fraction[k] - 0.5) * axis.width(base.index[k]) * self.limited[base.node][k];
        }
        gradient
    }

    /// The slope at a node along axis `k`, from one side or else from both. A wall has only one.
    #[inline(always)]
    pub fn slope(&self, site: Site<D>, k: usize, side: Option<usize>) -> f64 {
        let secant = |side: usize| {
            let to = self.mesh.neighbor(site, k, side)?;
            let rise = (self.values[to.site.node] - self.values[site.node]) * to.per_distance;
            Some((SIGNS[side] * rise, 0.5 * SIGNS[side] * to.distance, to.edge))
        };
        let one_sided =
            |(slope, reach, edge): (f64, f64, usize)| slope - reach * self.limited[edge][k];
        match (side, secant(0), secant(1)) {
            (None, Some(_), Some((slope, reach, _))) => slope - reach * self.seconds[site.node][k],
            (Some(0), Some(below), _) | (_, Some(below), None) => one_sided(below),
            (.., above) => above.map_or(0.0, one_sided),
        }
    }

    /// A weighted essentially non-oscillatory (WENO) gradient at a node, which does not reach
    /// across a kink. Of the three parabolas through the node, the more curved one is, the less it
    /// counts.
    pub fn smooth_gradient(&self, site: Site<D>) -> [f64; D] {
        from_fn(|k| {
            let central = self.slope(site, k, None);
            let sides = [0, 1].map(|side| self.mesh.neighbor(site, k, side));
            // Each parabola's weight where the value is smooth, its slope, and its second
            // derivative.
            let mut parabolas = [(0.0, 0.0, 0.0); 3];
            for (side, to) in sides.into_iter().enumerate() {
                let Some(to) = to.filter(|to| self.mesh.neighbor(to.site, k, side).is_some())
                else {
                    continue;
                };
                let rise = self.values[to.site.node] - self.values[site.node];
                let second = self.seconds[to.site.node][k];
                parabolas[side] = (
                    1.0,
                    SIGNS[side] * (rise * to.per_distance - 0.5 * to.distance * second),
                    second,
                );
            }
            if sides.iter().all(Option::is_some) {
                parabolas[2] = (4.0, central, self.seconds[site.node][k]);
            }
            let smooth = 1e-3 * central / self.mesh.axes[k].width(site.index[k]);
            let largest = parabolas.iter().fold(smooth.abs(), |size, each| size.max(each.2.abs()));
            let size = largest.max(f64::MIN_POSITIVE);
            let weights = parabolas.map(|(share, _, second)| {
                share / ((second / size).powi(2) + (smooth / size).powi(2) + 1e-100)
            });
            (0..3).map(|j| weights[j] * parabolas[j].1).sum::<f64>() / weights.iter().sum::<f64>()
        })
    }

    /// The second differences at a point, over its cell: how much interpolation misses along each axis.
    pub fn roughness(&self, Point { base, .. }: &Point<D>) -> [f64; D] {
        from_fn(|k| {
            (self.seconds[base.node][k] * self.mesh.axes[k].width(base.index[k]).powi(2)).abs()
        })
    }
}
