//! Policy iteration on one mesh, at one time.

use std::array::from_fn;
use std::iter::zip;

use core_linalg::progress::{self, Cancelled};
use core_linalg::{parallel, simd};

use super::chain::{Accuracy, Chain};
use super::field::{Field, Limiter, tabulate};
use super::layout::Span;
use super::plant::{Plant, median, quadratic};
use super::probes::{Probes, heights, relative_change};
use super::scheme::{Block, Kind, Move, Round, Scheme, Search};
use super::settings::SETTINGS;

use crate::law::table::mesh::{Mesh, Point};
use crate::law::table::{Axis, Layer};

/// The nodes that are evaluated together.
const BLOCK: usize = 256;

pub(super) struct Level<'a, const D: usize> {
    pub scheme: Scheme<'a, D>,
    pub blocks: Vec<Block<D>>,
    pub chain: Chain,
    /// Where the probes are.
    pub points: Vec<Point<D>>,
    pub second_order: bool,
    /// On a coarse mesh it is affordable to try a lattice of controls, and to iterate until every
    /// node has settled.
    pub is_coarse: bool,
    /// The blocks' controls, node by node.
    pub policy: Vec<f64>,
    /// The improvements at this time.
    pub iterations: usize,
    pub sweeps: usize,
    /// One over the length of the implicit time step that damps an iteration, or zero.
    pub damping: f64,
    /// The iterations that made no progress.
    stalls: usize,
}

impl<'a, const D: usize> Level<'a, D> {
    /// Starts from the regulator's value, or zero, and the usual control.
    pub fn new(
        plant: &'a Plant,
        layout: (&[Span], f64),
        axes: &'a [Axis],
        probes: &Probes,
        may_flow: bool,
    ) -> Self {
        let (mesh, regimes) = (Mesh::<D>::new(axes), plant.regimes.len());
        let mut values = vec![0.0; regimes * mesh.nodes];
        if let Some(at) = &plant.regulator {
            let level = if at.cost_rate == 0.0 || plant.is_undiscounted() {
                0.0
            } else {
                at.cost_rate / plant.discount_rate
            };
            tabulate(&mesh, &mut values, |site, value| {
                *value = level + quadratic(at, mesh.state(site))
            });
        }
        let block = |(regime, first): (usize, usize)| {
            let count = BLOCK.min(mesh.nodes - first);
            Block {
                first: regime * mesh.nodes + first,
                regime,
                moves: vec![Move::NONE; count],
                stops: vec![false; count],
                breaches: vec![false; count],
                ..Block::default()
            }
        };
        let starts = (0..regimes)
            .flat_map(|regime| (0..mesh.nodes).step_by(BLOCK).map(move |first| (regime, first)));
        let policy = plant.usual_control.repeat(values.len());
        let field = Field::new(mesh, values, plant.needs_hessians());
        Self {
            policy,
            scheme: Scheme::new(plant, field, layout, may_flow),
            blocks: starts.map(block).collect(),
            chain: Chain::default(),
            points: probes.iter().map(|(regime, state)| mesh.locate(regime, state)).collect(),
            second_order: true,
            is_coarse: false,
            iterations: 0,
            sweeps: 0,
            damping: 0.0,
            stalls: 0,
        }
    }

    /// Takes the values from another mesh's layers.
    pub fn inherit_values(&mut self, layers: &[Layer]) {
        let Field { mesh, values, .. } = &mut self.scheme.field;
        tabulate(mesh, values, |site, value| {
            *value = layers[site.node / mesh.nodes].value.value(&mesh.state(site))
        });
    }

    /// Takes the controls likewise, if the layers have them.
    pub fn inherit_controls(&mut self, layers: &[Layer]) {
        let (mesh, m) = (&self.scheme.field.mesh, self.scheme.plant.problem.controls());
        let (low, high) = self.scheme.plant.problem.control_bounds();
        if layers[0].controls.is_empty() {
            return;
        }
        for (site, control) in mesh.sites(0).zip(self.policy.chunks_mut(m)) {
            let layer = &layers[site.node / mesh.nodes];
            control.fill(0.0);
            layer.corners(&mesh.state(site), |node, weight| {
                (0..m).for_each(|j| control[j] += weight * layer.controls[node * m + j])
            });
            (0..m).for_each(|j| control[j] = control[j].clamp(low[j], high[j]));
        }
    }

    /// The states of a block, as a batch.
    pub fn states(mesh: &Mesh<D>, block: &Block<D>) -> Vec<f64> {
        let line = |k: usize| {
            mesh.sites(block.first)
                .take(block.moves.len())
                .map(move |site| mesh.axes[k].nodes()[site.index[k]])
        };
        (0..D).flat_map(line).collect()
    }

    /// Begins the iterations at a time, from the present values and controls.
    pub fn begin(&mut self, time: f64) {
        let (plant, mesh) = (self.scheme.plant, &self.scheme.field.mesh);
        let m = plant.problem.controls();
        for block in &mut self.blocks {
            if block.situations.is_empty() || plant.problem.is_time_dependent() {
                block.situations = plant.situations(Self::states(mesh, block), time, block.regime);
                block.stopping_costs =
                    plant.stopping_costs(&block.situations[..D * block.moves.len()], block.regime);
            }
            let own = &self.policy[block.first * m..][..block.moves.len() * m];
            block.controls.clear();
            (0..m).for_each(|j| block.controls.extend(own[j..].iter().step_by(m)));
        }
        (self.iterations, self.stalls) = (0, 0);
        self.differentiate(&[], 0.0);
    }

    fn differentiate(&mut self, before: &[f64], unit: f64) {
        let Scheme { plant, field, kind, .. } = &mut self.scheme;
        field.differentiate();
        // The first law on a mesh is rough, so the guess's second derivatives are better than its
        // own.
        if self.second_order && (self.iterations != 1 || *kind != Kind::Flowing) {
            field.limit(Limiter {
                trusted: from_fn(|k| {
                    plant.regulator.as_ref().map_or(0.0, |at| at.curvature[(k, k)].max(0.0))
                }),
                in_cells: *kind != Kind::Local,
                settles: self.stalls >= SETTINGS.stalls,
                collapses: &|node, value| {
                    let is_far_less =
                        |old: &f64| value.abs() + unit < SETTINGS.collapse * old.abs();
                    before.get(node).is_some_and(is_far_less)
                },
            });
        }
    }

    /// Improves the law, and makes its chain.
    pub fn improve(&mut self, later: Option<(f64, &[f64])>) -> Result<(), Cancelled> {
        let (scheme, nodes) = (&self.scheme, self.scheme.field.values.len());
        let round = Round {
            number: self.iterations,
            tries_lattice: self.is_coarse && self.iterations % 3 == 1,
            policy: &self.policy,
            later,
        };
        let work =
            nodes as f64 * (12.0 * scheme.plant.problem.evaluation_cost() + f64::from(40 << D));
        parallel::try_for_each_with(
            &mut self.blocks,
            work,
            || Search::new(scheme, round),
            |search, block| {
                simd::dispatch!(|_simd| search.improve(block));
                progress::report("improving the grid's law", block.first, Some(nodes))
            },
        )?;
        let m = scheme.plant.problem.controls();
        self.chain.clear();
        for block in &self.blocks {
            self.chain.append(&block.rows);
            for (j, line) in block.controls.chunks(block.moves.len()).enumerate() {
                zip(self.policy[block.first * m + j..].iter_mut().step_by(m), line)
                    .for_each(|(kept, new)| *kept = *new);
            }
        }
        self.iterations += 1;
        Ok(())
    }

    /// Whether iterations must be damped, for lack of a regulator to start from. With one state
    /// even a poor guess converges without.
    pub fn needs_damping(&self) -> bool {
        D > 1 && self.scheme.plant.regulator.is_none()
    }

    /// The value at each probe.
    pub fn probed(&self) -> Vec<f64> {
        self.points.iter().map(|point| self.scheme.field.value(point)).collect()
    }

    /// The error of interpolation along each axis, relative to the value and summed over the
    /// probes.
    pub fn roughness(&self) -> Vec<f64> {
        let mut sums = vec![1e-9; D];
        for (point, height) in zip(&self.points, heights(&self.probed())) {
            let misses = self.scheme.field.roughness(point);
            zip(&mut sums, misses).for_each(|(sum, miss)| *sum += (miss / height).min(1.0));
        }
        sums
    }

    /// The controls next to each probe, if they change the noise.
    fn probed_controls(&self) -> Vec<f64> {
        let (plant, m) = (self.scheme.plant, self.scheme.plant.problem.controls());
        let points = self.points.iter().filter(|_| plant.steers_noise());
        points.flat_map(|point| &self.policy[point.base.node * m..][..m]).copied().collect()
    }

    /// Whether those controls are still changing. The value may not show it: too much noise
    /// flattens the value, which then barely moves while the noise halves in each iteration.
    fn is_noise_changing(&self, before: &[f64]) -> bool {
        let change: f64 =
            zip(before, self.probed_controls()).map(|(old, new)| (new - old).abs()).sum();
        change > SETTINGS.unresolved * before.iter().map(|control| control.abs()).sum::<f64>()
    }

    /// The absolute floor in relative errors of the value: a tenth of its median size.
    pub fn unit(&self) -> f64 {
        let typical =
            median(self.probed().into_iter().map(f64::abs).filter(|size| size.is_normal()));
        0.1 * typical.unwrap_or(self.scheme.plant.typical_value)
    }

    pub fn accuracy(&self) -> Accuracy {
        let plant = self.scheme.plant;
        let spreads = plant.is_noisy || plant.regimes.len() > 1;
        let goal = if spreads { SETTINGS.diffusion } else { SETTINGS.evaluation };
        Accuracy {
            goal,
            accelerates: spreads || !plant.is_undiscounted(),
            smooths: self.scheme.kind != Kind::Flowing,
            unit: self.unit(),
        }
    }

    /// Improves and evaluates the law until `is_enough` holds of the iterations so far, the last
    /// one's relative change and the values at the probes. Returns that change, or NaN if the value
    /// is not finite.
    pub fn iterate(
        &mut self,
        later: Option<(f64, &[f64])>,
        is_enough: impl Fn(usize, f64, &[f64]) -> bool,
    ) -> Result<f64, Cancelled> {
        let (plant, mut last, mut least) = (self.scheme.plant, self.probed(), f64::INFINITY);
        loop {
            let (controls, before) = (self.probed_controls(), self.scheme.field.values.clone());
            self.improve(later.or((self.damping > 0.0).then_some((self.damping, &before))))?;
            let accuracy = self.accuracy();
            self.sweeps += self.chain.solve(&mut self.scheme.field.values, None, accuracy)?;
            // No law's value is below this floor, but a corrected one could be.
            let floor =
                self.blocks.iter().fold(f64::INFINITY, |floor, block| floor.min(block.floor));
            let values = self.scheme.field.values.iter_mut();
            values.filter(|value| **value < floor).for_each(|value| *value = floor);
            self.differentiate(&before, accuracy.unit);
            let now = self.probed();
            let change = relative_change(&last, &now);
            let falls = || {
                let pairs = zip(&before, &self.scheme.field.values);
                pairs.map(|(old, new)| (old - new) / (new.abs() + accuracy.unit))
            };
            // The border between two basins of attraction moves by only a cell in each iteration.
            let has_fronts = self.is_coarse || !plant.other_equilibria.is_empty();
            let is_moving = match later {
                None => has_fronts && falls().any(|fall| fall > SETTINGS.front),
                // What a time step leaves wrong far from the probes reaches them at earlier times.
                Some(_) => falls().any(|fall| fall.abs() > SETTINGS.unresolved),
            };
            if change.is_nan()
                || (is_enough(self.iterations, change, &now)
                    && !is_moving
                    && !self.is_noise_changing(&controls))
                || self.iterations == SETTINGS.iterations
            {
                return Ok(change);
            }
            let is_damped = later.is_none() && self.needs_damping();
            let share = f64::from(is_damped) * (SETTINGS.damping_fade * change).min(1.0);
            (self.damping, last) = (share * SETTINGS.damping * plant.slowest_rate, now);
            self.stalls += usize::from(change > SETTINGS.progress * least && share < 1.0);
            least = least.min(change);
        }
    }
}
