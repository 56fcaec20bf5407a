//! The box that a mesh covers: the region, the paths from it, and a margin.

use std::array::from_fn;

use core_linalg::dense::{self, Lu};
use core_linalg::random::Stream;
use faer::Mat;

use super::level::Level;
use super::mesh::{Axis, Mesh};
use super::setting::Setting;
use crate::batch;

const PATHS: usize = 192;
/// The room beyond the paths on each side, as a share of their extent.
const MARGIN: f64 = 0.12;
/// A path that comes within this share of the mesh's width from a wall has felt it.
const CLEARANCE: f64 = 0.03;

/// The low and the high end along each axis.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent<const D: usize>(pub [[f64; 2]; D]);

impl<const D: usize> Extent<D> {
    /// The region and the equilibrium.
    pub fn core(setting: &Setting<D>) -> Self {
        let (region, scales) = (setting.region, setting.region.scales());
        let mut core = Self(from_fn(|k| [region.low()[k], region.high()[k]]));
        core.include(setting.quadratic.state);
        for (ends, scale) in core.0.iter_mut().zip(scales).filter(|(ends, _)| ends[0] == ends[1]) {
            *ends = [ends[0] - 0.5 * scale, ends[1] + 0.5 * scale];
        }
        core
    }

    /// The core, and the paths from it if the problem were its linearisation.
    pub fn linear(setting: &Setting<D>) -> Self {
        let (mut extent, starts) = (Self::core(setting), starts(setting));
        let Some(at) = setting.linearization else { return extent };
        let closed_loop = &at.a - dense::product(at.b.as_ref(), at.gain.as_ref());
        let mut paths = Mat::from_fn(D, PATHS, |k, s| starts[s][k] - at.state[k]);
        let horizon = 3.0 / setting.slowest_rate.max(setting.discount_rate);
        let mut time = 0.0;
        while time < horizon {
            // The trapezoidal rule, in steps that grow with time, so that stiffness costs little.
            let step = 0.1 * (time + 1.0 / setting.fastest_rate);
            let [implicit, explicit] = [-0.5, 0.5].map(|share| {
                Mat::from_fn(D, D, |i, j| f64::from(i == j) + share * step * closed_loop[(i, j)])
            });
            let Ok(factor) = Lu::new(implicit) else { break };
            paths = factor.solve(dense::product(explicit.as_ref(), paths.as_ref()).as_ref());
            paths.col_iter().for_each(|path| extent.include(from_fn(|k| at.state[k] + path[k])));
            time += step;
        }
        extent
    }

    /// How many times as wide as `inner` this is, in the geometric mean.
    pub fn enlargement(&self, inner: &Self) -> f64 {
        let volume =
            |extent: &Self| extent.0.iter().map(|[low, high]| (high - low).ln()).sum::<f64>();
        ((volume(self) - volume(inner)) / D as f64).exp()
    }

    fn include(&mut self, state: [f64; D]) {
        self.0 = from_fn(|k| [self.0[k][0].min(state[k]), self.0[k][1].max(state[k])]);
    }

    pub fn join(&mut self, other: &Self) {
        (0..2).for_each(|side| self.include(other.0.map(|ends| ends[side])));
    }
}

/// An extent with its margin, as far as the model is defined.
#[derive(Clone, Copy, Debug)]
pub(super) struct Domain<const D: usize> {
    extent: Extent<D>,
    /// The sides beyond which the model gives no number.
    pub closed: [[bool; 2]; D],
}

/// Whether the model is finite where state `k` of the region's samples is moved to `value`.
fn defined<const D: usize>(setting: &Setting<D>, k: usize, value: f64) -> bool {
    const COUNT: usize = 16;
    let problem = setting.problem;
    let control = setting.linearization.map_or(problem.reference_control(), |at| &at.control);
    let (mut x, mut out) = (setting.region.sample(COUNT, 0), vec![0.0; (D + 1) * COUNT]);
    x[k * COUNT..][..COUNT].fill(value);
    problem.evaluator().evaluate(&x, &batch::repeat(control, COUNT), &mut out);
    (0..COUNT).any(|s| batch::sample(&out, COUNT, s).all(f64::is_finite))
}

/// A little short of where the model stops being defined, on the way from `inner` to `outer`.
fn edge<const D: usize>(setting: &Setting<D>, k: usize, inner: f64, mut outer: f64) -> f64 {
    let mut last = inner;
    for _ in 0..24 {
        let middle = 0.5 * (last + outer);
        *(if defined(setting, k, middle) { &mut last } else { &mut outer }) = middle;
    }
    inner + 0.97 * (last - inner)
}

impl<const D: usize> Domain<D> {
    pub fn around(setting: &Setting<D>, mut extent: Extent<D>) -> Self {
        let (core, mut closed) = (Extent::core(setting), [[false; 2]; D]);
        for (k, closed) in closed.iter_mut().enumerate() {
            let margin = MARGIN * (extent.0[k][1] - extent.0[k][0]);
            for (side, sign) in [-1.0, 1.0].into_iter().enumerate() {
                let (inner, outer) = (core.0[k][side], extent.0[k][side] + sign * margin);
                // A pole at zero, as in `1 / c`, has numbers beyond it, but they mean nothing.
                let pole = inner * outer < 0.0 && !defined(setting, k, 0.0);
                let outer = if pole { 0.0 } else { outer };
                closed[side] = !defined(setting, k, outer);
                extent.0[k][side] =
                    if closed[side] { edge(setting, k, inner, outer) } else { outer };
            }
        }
        Self { extent, closed }
    }

    /// A mesh of about `cells` along each axis, with the equilibrium on a node.
    pub fn mesh(&self, setting: &Setting<D>, cells: [usize; D]) -> Mesh<D> {
        Mesh::new(from_fn(|k| {
            let (anchor, cells) = (setting.quadratic.state[k], cells[k]);
            if let Some(period) = setting.problem.periods()[k] {
                let (cells, spacing) =
                    (cells.next_multiple_of(2), period / cells.next_multiple_of(2) as f64);
                return Axis { low: anchor - 0.5 * period, spacing, cells, periodic: true };
            }
            let [low, high] = self.extent.0[k];
            let spacing = (high - low) / cells as f64;
            let [below, above] = [0, 1].map(|side| {
                let count = (self.extent.0[k][side] - anchor).abs() / spacing;
                if self.closed[k][side] { count.floor() } else { count.round() }
            });
            Axis {
                low: anchor - below * spacing,
                spacing,
                cells: (below + above) as usize,
                periodic: false,
            }
        }))
    }
}

/// Where the law of a level takes the states of the region.
pub(super) struct Survey<const D: usize> {
    /// The share of the paths that come to a wall, or never stop paying.
    pub escaped: f64,
    /// Where the other paths start.
    pub kept: Vec<[f64; D]>,
    /// The core and the other paths.
    pub held: Extent<D>,
    /// The core and all paths.
    pub all: Extent<D>,
    /// The walls that are reached.
    walls: [[bool; 2]; D],
}

/// The corners of a box, and then states from within the region.
fn starts<const D: usize>(setting: &Setting<D>) -> Vec<[f64; D]> {
    let (region, x) = (setting.region, setting.region.sample(PATHS, 2));
    let corner = |s: usize| from_fn(|k| [region.low(), region.high()][s >> k & 1][k]);
    let corners = if region.points().is_none() { 1 << D } else { 0 };
    (0..PATHS)
        .map(|s| if s < corners { corner(s) } else { from_fn(|k| x[k * PATHS + s]) })
        .collect()
}

impl<const D: usize> Survey<D> {
    /// Follows the moves of the nearest nodes, until the discount leaves little of the cost.
    pub fn new(level: &Level<D>, domain: &Domain<D>) -> Self {
        let (setting, mesh) = (level.scheme.setting, &level.scheme.mesh);
        let core = Extent::core(setting);
        let mut survey =
            Self { escaped: 0.0, kept: Vec::new(), held: core, all: core, walls: [[false; 2]; D] };
        let mut stream = Stream::new(0, 0);
        // A path with no equilibrium must be followed until the discount ends it.
        let patience = if setting.drifts() && setting.diffusion.is_none() { 200 } else { 20 };
        let steps = patience * mesh.axes.iter().map(|axis| axis.cells).max().unwrap_or(0).min(50);
        for start in starts(setting) {
            let (mut position, mut weight) = (mesh.fold(mesh.position(&start)), 1.0);
            let (mut path, mut escaped) = (core, false);
            let first_value = level.values[mesh.nearest(position)].abs();
            for _ in 0..steps {
                let node = mesh.nearest(position);
                let step = &level.moves[node];
                weight *= 1.0 - setting.discount_rate * step.duration;
                // With no regulator to price what lies beyond the walls, a growing cost counts longer.
                let priced = setting.linearization.is_some()
                    || weight * level.values[node].abs() <= 0.01 * first_value;
                if step.duration == 0.0 || (weight < 0.03 && priced) || escaped {
                    break;
                }
                position = from_fn(|k| position[k] + step.shift[k]);
                for column in setting.problem.noise().iter().flat_map(|noise| noise.col_iter()) {
                    let kick = step.duration.sqrt() * stream.normal();
                    position = from_fn(|k| position[k] + kick * column[k] / mesh.axes[k].spacing);
                }
                position = mesh.fold(position);
                path.include(mesh.state(position));
                for k in (0..D).filter(|&k| !mesh.axes[k].periodic) {
                    let share = position[k] / mesh.axes[k].cells as f64;
                    for (side, room) in [share, 1.0 - share].into_iter().enumerate() {
                        let hit = room < CLEARANCE && !domain.closed[k][side];
                        survey.walls[k][side] |= hit;
                        escaped |= hit;
                    }
                }
            }
            // Without a discount, the value of a path that pays for ever is set by the stand-in rate.
            let last = mesh.nearest(position);
            let (value, step) = (level.values[last].abs(), &level.moves[last]);
            escaped |= setting.problem.discount_rate() == 0.0
                && value > 0.5 * first_value
                && setting.discount_rate * value * step.duration > 0.003 * step.cost.abs();
            survey.all.join(&path);
            if !escaped {
                survey.held.join(&path);
                survey.kept.push(start);
            }
        }
        survey.escaped = 1.0 - survey.kept.len() as f64 / PATHS as f64;
        survey
    }

    /// The paths' extent, with more room beyond each wall that they reach.
    pub fn widened(&self) -> Extent<D> {
        Extent(from_fn(|k| {
            let [low, high] = self.all.0[k];
            let more = self.walls[k].map(|hit| if hit { 0.3 * (high - low) } else { 0.0 });
            [low - more[0], high + more[1]]
        }))
    }
}
