//! The box that a mesh covers, what its walls do, and where the nodes lie within it.

use core_linalg::dense::Cholesky;
use faer::Mat;
use serde::{Deserialize, Serialize};

use super::plant::Plant;
use super::settings::SETTINGS;
use crate::law::table::Axis;
use crate::law::table::mesh::SIGNS;
use crate::{Error, batch};

/// The states from which a wall is judged.
const SAMPLES: usize = 16;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Wall {
    pub at: f64,
    /// Whether the problem goes on beyond it. Otherwise it is a bound, or the model ends there.
    pub is_artificial: bool,
    /// Whether the control must keep the state within it. Otherwise the wall stops the state at no
    /// cost. That underestimates the value there, so the law never avoids a good route because of
    /// the wall.
    pub blocks: bool,
    /// Whether cells shrink towards it.
    pub is_graded: bool,
}

/// The layout along one state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Span {
    /// The bulk of the region, without outliers, and the equilibrium.
    pub near: [f64; 2],
    /// All of the region.
    pub region: [f64; 2],
    /// Where the paths go.
    pub core: [f64; 2],
    pub walls: [Wall; 2],
    /// The share of the cells that this axis gets, over the geometric mean.
    pub aspect: f64,
    /// A coordinate that must be a node: the equilibrium's, or zero.
    anchor: f64,
    pub period: Option<f64>,
}

/// The model's outputs where state `k` of the region's samples is moved to `value`.
fn moved(plant: &Plant, k: usize, value: f64) -> Vec<f64> {
    let mut x = plant.problem.region().sample(SAMPLES, 0);
    x[k * SAMPLES..][..SAMPLES].fill(value);
    plant.at_states(x, &plant.usual_control)
}

fn is_defined(plant: &Plant, k: usize, value: f64) -> bool {
    let out = moved(plant, k, value);
    (0..SAMPLES).any(|s| batch::sample(&out, SAMPLES, s).all(f64::is_finite))
}

/// Whether the running cost alone has a minimum over the controls. Utility of consumption has none.
fn can_idle(plant: &Plant) -> bool {
    let (problem, mut control) = (plant.problem, plant.usual_control.clone());
    let x = problem.region().sample(1, 0);
    problem.evaluator().minimize(&x, &vec![0.0; x.len()], &mut control);
    control.iter().all(|control| control.is_finite())
}

/// How far along each axis the regulator's paths can go, given that its value falls along them.
fn regulated_reach(plant: &Plant, regions: &[[f64; 2]]) -> Option<Vec<f64>> {
    let (at, n) = (plant.regulator.as_ref()?, regions.len());
    let inverse = Cholesky::new(at.curvature.clone()).ok()?.solve(Mat::identity(n, n).as_ref());
    let level = |corner: usize| {
        let offset = |k: usize| regions[k][corner >> k & 1] - at.state[k];
        (0..n * n)
            .map(|k| offset(k / n) * at.curvature[(k / n, k % n)] * offset(k % n))
            .sum::<f64>()
    };
    let highest = (0..1 << n).map(level).fold(0.0, f64::max);
    Some((0..n).map(|k| (highest * inverse[(k, k)]).sqrt()).collect())
}

/// The first layout, with `room` times the region's width beyond it.
pub(super) fn around_region(plant: &Plant, room: f64) -> Result<Vec<Span>, Error> {
    let (problem, region, scales) =
        (plant.problem, plant.problem.region(), &plant.problem.scales().states);
    let regions: Vec<_> =
        (0..problem.states()).map(|k| [region.low()[k], region.high()[k]]).collect();
    let rest = problem.equilibrium().map(|rest| rest.0).or(problem.equilibrium_guess());
    let reach =
        regulated_reach(plant, &regions).filter(|_| problem.periods().iter().all(Option::is_none));
    let span = |k: usize| {
        let (low, high) = (problem.state_bounds().0[k], problem.state_bounds().1[k]);
        let around = |[a, b]: [f64; 2]| {
            let [a, b] = rest
                .map_or([a, b], |rest| [a.min(rest[k]), b.max(rest[k])])
                .map(|x| x.clamp(low, high));
            if a < b { [a, b] } else { [a - scales[k], b + scales[k]].map(|x| x.clamp(low, high)) }
        };
        let whole = around(regions[k]);
        if whole[0] == whole[1] {
            let state = problem.names().state(k);
            return Err(Error::Unsupported(format!("the bounds of {state} leave a grid no room")));
        }
        // Far outliers among a region's samples must not take nodes from the rest.
        let bulk = region.points().map_or(regions[k], |rows| {
            let mut column: Vec<f64> = rows.col(k).iter().copied().collect();
            column.sort_by(f64::total_cmp);
            let [a, b] = [column[column.len() / 10], column[column.len() - 1 - column.len() / 10]];
            [(1.5 * a - 0.5 * b).max(regions[k][0]), (1.5 * b - 0.5 * a).min(regions[k][1])]
        });
        let anchor = rest.map_or(0.0, |rest| rest[k]);
        let walls =
            whole.map(|at| Wall { at, is_artificial: false, blocks: false, is_graded: false });
        let (near, period) = (around(bulk), problem.periods()[k]);
        let mut span =
            Span { near, region: whole, core: whole, walls, aspect: 1.0, anchor, period };
        for side in (0..2).filter(|_| period.is_none()) {
            let width = whole[1] - whole[0];
            let regulated =
                reach.as_ref().map_or(0.0, |reach| reach[k] - (whole[side] - anchor).abs());
            let needed = (SETTINGS.regulated_room * regulated).min(SETTINGS.flare.powi(2) * width);
            span.place(plant, k, side, (room * width).max(needed));
            // The regulator's paths typically go half as far as they could.
            span.core[side] += SIGNS[side]
                * (0.5 * regulated).clamp(0.0, (span.walls[side].at - whole[side]).abs());
        }
        Ok(span)
    };
    (0..problem.states()).map(span).collect()
}

impl Span {
    /// Puts a wall `distance` beyond the region, or nearer if it meets a bound or the edge of the
    /// model's domain.
    pub fn place(&mut self, plant: &Plant, k: usize, side: usize, distance: f64) {
        let (problem, inner) = (plant.problem, self.region[0].midpoint(self.region[1]));
        let bound = <[_; 2]>::from(problem.state_bounds())[side][k];
        let wanted = self.region[side] + SIGNS[side] * distance;
        let is_bound = SIGNS[side] * (wanted - bound) >= 0.0;
        let mut at = if is_bound { bound } else { wanted };
        // A model with a pole at zero, such as `1 / c`, is finite beyond it but meaningless there.
        if self.region[side] * at < 0.0 && !is_defined(plant, k, 0.0) {
            at = 0.0;
        }
        let is_edge = !is_defined(plant, k, at);
        if is_edge {
            // Bisects for the edge.
            let mut last = inner;
            for _ in 0..24 {
                let middle = last.midpoint(at);
                *(if is_defined(plant, k, middle) { &mut last } else { &mut at }) = middle;
            }
            at = last;
        }
        let is_steered = plant.steered[k].contains(&true);
        let is_firm = is_edge || (is_bound && !problem.reflects());
        // If the wall stopped this state at no cost, the control could consume it without limit.
        let blocks = is_firm || (is_steered && !can_idle(plant));
        let is_graded = is_edge || (is_firm && is_steered);
        self.walls[side] = Wall { at, is_artificial: !is_bound && !is_edge, blocks, is_graded };
    }

    /// Whether a layout that was read from a file can have given this axis, with so many cells.
    pub fn fits(&self, axis: &Axis, cells: f64) -> bool {
        let is_wide = |[low, high]: [f64; 2]| low < high && (high - low).is_normal();
        let has_ends = match self.period {
            Some(period) => axis.is_periodic() && is_wide([self.anchor, self.anchor + period]),
            None => self.walls.map(|wall| wall.at) == [axis.low(), axis.high()],
        };
        // A rotated mesh is sampled at half its cells, and counts are rounded.
        let has_cells = (1.0..4.0 * axis.cells() as f64).contains(&(self.aspect * cells));
        has_ends
            && has_cells
            && (0.1..10.0).contains(&self.aspect)
            && self.anchor.is_finite()
            && [self.near, self.core].into_iter().all(is_wide)
    }

    /// Adopts the margins and the spacing that a similar problem needed.
    pub fn follow(&mut self, plant: &Plant, k: usize, earlier: &Self) {
        for side in (0..2).filter(|_| earlier.period.is_none()) {
            let distance = SIGNS[side] * (earlier.walls[side].at - self.region[side]);
            if self.walls[side].is_artificial
                && distance > (self.walls[side].at - self.region[side]).abs()
            {
                self.place(plant, k, side, distance.min(f64::MAX.sqrt()));
            }
        }
        self.core = [self.region[0].min(earlier.core[0]), self.region[1].max(earlier.core[1])];
        self.aspect = earlier.aspect;
    }

    /// Refuses noise that crosses a bound whatever the control does, unless the bound reflects it.
    pub fn check_noise(plant: &Plant, k: usize) -> Result<(), Error> {
        let (problem, n) = (plant.problem, plant.problem.states());
        if !plant.is_noisy || problem.reflects() || plant.steered[k][1] {
            return Ok(());
        }
        for bound in <[_; 2]>::from(problem.state_bounds()).map(|side| side[k]) {
            let out = moved(plant, k, bound);
            let variances = &out[(n + 1 + k * n + k) * SAMPLES..][..SAMPLES];
            if bound.is_finite() && variances.iter().any(|&variance| variance > 0.0) {
                return Err(Error::Unsupported(format!(
                    "the noise takes {} across its bound {bound}, whatever the control: \
                     make the noise vanish there, or ask for the bound to `reflect` it",
                    problem.names().state(k)
                )));
            }
        }
        Ok(())
    }

    /// The density of nodes at `x`, up to a factor.
    fn density(&self, x: f64, cells: f64) -> f64 {
        let flaring = |[low, high]: [f64; 2]| {
            0.5 / (high - low + SETTINGS.flare * (low - x).max(x - high).max(0.0))
        };
        let finest = (self.near[1] - self.near[0]) / (8.0 * cells);
        let graded = |wall: &Wall| {
            f64::from(wall.is_graded) / (SETTINGS.grading * ((x - wall.at).abs() + finest))
        };
        flaring(self.near) + flaring(self.core) + self.walls.iter().map(graded).sum::<f64>()
    }

    /// An axis of about so many cells, in the geometric mean over all axes.
    pub fn axis(&self, cells: f64) -> Axis {
        let cells = (self.aspect * cells).round().max(6.0);
        if let Some(period) = self.period {
            let half = (0.5 * cells).ceil() as i32;
            let node = |i: i32| self.anchor + 0.5 * period * f64::from(i) / f64::from(half);
            return Axis::new((-half..=half).map(node).collect(), true);
        }
        // Marks off equal increments of the density's integral, between which the nodes are
        // interpolated.
        let [low, high] = self.walls.map(|wall| wall.at);
        let march = |from: f64, to: f64| {
            let (mut marks, share) = (vec![from], 0.1 / cells.max(100.0));
            while let Some(&x) = marks.last().filter(|&&x| x < to) {
                let middle = x + 0.5 * share / self.density(x, cells);
                marks.push((x + share / self.density(middle, cells)).max(x.next_up()));
            }
            let last = marks.len() - 1;
            let length = if last == 0 {
                0.0
            } else {
                last as f64 - (marks[last] - to) / (marks[last] - marks[last - 1])
            };
            (marks, length, to)
        };
        let anchor = self.anchor.clamp(low, high);
        let mut parts = vec![march(low, anchor), march(anchor, high)];
        let per_mark = cells / (parts[0].1 + parts[1].1);
        if parts.iter().any(|part| part.1 * per_mark < 1.0) {
            parts = vec![march(low, high)];
        }
        let mut nodes = vec![low];
        for (marks, length, end) in parts {
            let count = (length * per_mark).round().max(1.0);
            for place in (1..count as usize).map(|i| i as f64 * length / count) {
                let mark = place as usize;
                nodes.push(marks[mark] + place.fract() * (marks[mark + 1] - marks[mark]));
            }
            nodes.push(end);
        }
        nodes.dedup();
        Axis::new(nodes, false)
    }
}
