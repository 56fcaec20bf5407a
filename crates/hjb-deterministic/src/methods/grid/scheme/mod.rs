//! The scheme: the row of the chain that a node has under a control, and the search for the best.
//!
//! In every row the weights are positive, so policy iteration finds the global optimum. The limited
//! second derivatives of the last iterate go into the source, and make the row exact for
//! quadratics.

mod barrier;
mod flow;
mod local;
mod proposals;
pub(super) mod quadrature;
mod rows;
mod search;

use std::array::from_fn;

pub(super) use search::{Block, Round, Search};

use super::field::Field;
use super::layout::{Span, Wall};
use super::plant::{Plant, quadratic};
use super::settings::SETTINGS;
use crate::Linearization;
use crate::law::table::mesh::{Mesh, Site};

/// Where a row links its node to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// To its neighbours, at the rates of the drift and the noise (Kushner and Dupuis).
    Local,
    /// To the end of a step along the flow (semi-Lagrangian), which adds less numerical diffusion.
    /// It needs a path that no noise, bound, switch or deadline interrupts.
    Flowing,
    /// To the next states, in discrete time.
    Discrete,
}

/// What a control does at a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Move<const D: usize> {
    /// The velocity of a local move, and the displacement of any other.
    pub shift: [f64; D],
    /// ½σσᵀ.
    pub spread: [[f64; D]; D],
    /// Per unit of time. It is not finite if the model failed.
    pub cost: f64,
    /// The discounted time that a flowing move takes, and the index of its length in `step_shares`.
    pub duration: f64,
    pub length: usize,
}

impl<const D: usize> Move<D> {
    pub const NONE: Self = Self {
        shift: [0.0; D],
        spread: [[0.0; D]; D],
        cost: f64::INFINITY,
        duration: 0.0,
        length: 0,
    };

    #[inline(always)]
    pub fn is_sound(&self) -> bool {
        let mut sum = self.cost;
        for k in 0..D {
            sum += self.shift[k] + self.spread[k][k];
        }
        sum.is_finite()
    }
}

/// The scheme on one mesh, about the last iterate.
pub(super) struct Scheme<'a, const D: usize> {
    pub plant: &'a Plant<'a>,
    pub field: Field<'a, D>,
    pub kind: Kind,
    pub walls: [[Wall; 2]; D],
    /// The axis and the side of each wall that blocks.
    barriers: Vec<(usize, usize)>,
    /// The node of the equilibrium, and the value of resting there.
    pub rest: Option<(usize, f64)>,
    /// The nodes around the other equilibria, each with an upper estimate of the cost of going to
    /// rest there.
    exits: Vec<(usize, f64)>,
    /// The share of the largest turn that a flowing move may make.
    pub turn: f64,
    /// What the discount takes from a value, per unit of time or in a step.
    pub loss: f64,
    /// The rate or the chance of each switch of regime, by rows.
    switches: Vec<f64>,
    /// The price of crossing a wall that blocks, along each axis.
    prices: [f64; D],
    /// The width that cells would have if they were even where the paths go.
    even_widths: [f64; D],
    /// The rule for each draw in discrete time.
    quadrature: Vec<(f64, f64)>,
}

/// The nodes around an equilibrium, each with the regulator's value. Its rise is counted twice, so
/// that the estimate errs high.
fn exits<const D: usize>(
    plant: &Plant,
    mesh: &Mesh<D>,
    at: &Linearization,
    loss: f64,
) -> Vec<(usize, f64)> {
    let (level, mut nodes) =
        (if plant.is_undiscounted() { 0.0 } else { at.cost_rate / loss }, vec![]);
    let is_within = |k: usize| {
        mesh.axes[k].is_periodic()
            || (mesh.axes[k].low()..=mesh.axes[k].high()).contains(&at.state[k])
    };
    if (0..D).all(is_within) {
        mesh.corners(&mesh.locate(0, &at.state), |node, _, _| nodes.push(node));
    }
    let sites = nodes.into_iter().filter_map(|node| mesh.sites(node).next());
    let cost = |site: Site<D>| {
        let mut x = mesh.state(site);
        for ((x, rest), period) in x.iter_mut().zip(&at.state).zip(plant.problem.periods()) {
            *x -= period.map_or(0.0, |period| period * ((*x - rest) / period).round());
        }
        let rise = quadratic(at, x);
        (site.node, level + rise + rise.abs())
    };
    sites.map(cost).collect()
}

impl<'a, const D: usize> Scheme<'a, D> {
    /// `may_flow` allows flowing moves where the problem does.
    pub fn new(
        plant: &'a Plant<'a>,
        field: Field<'a, D>,
        (spans, cells): (&[Span], f64),
        may_flow: bool,
    ) -> Self {
        let walls: [[Wall; 2]; D] = from_fn(|k| spans[k].walls);
        let barriers: Vec<_> = (0..2 * D)
            .map(|face| (face / 2, face % 2))
            .filter(|&(k, side)| walls[k][side].blocks)
            .collect();
        let is_free = plant.is_plain && !plant.is_noisy && barriers.is_empty();
        let (kind, loss) = match plant.is_discrete {
            true => (Kind::Discrete, -(-plant.discount_rate).exp_m1()),
            false if is_free && may_flow && D > 1 => (Kind::Flowing, plant.discount_rate),
            false => (Kind::Local, plant.discount_rate),
        };
        let switches = plant
            .problem
            .switching()
            .map_or(vec![1.0], |all| all.row_iter().flat_map(|row| row.iter().copied()).collect());
        let prices = from_fn(|k| {
            SETTINGS.breach_price * plant.typical_value / (spans[k].near[1] - spans[k].near[0])
        });
        let even_widths =
            from_fn(|k| (spans[k].core[1] - spans[k].core[0]) / field.mesh.axes[k].cells() as f64);
        let equilibrium =
            plant.problem.equilibrium().filter(|_| !plant.is_noisy && plant.horizon.is_none());
        let rest = equilibrium.and_then(|(state, cost)| {
            let mut node = None;
            field.mesh.corners(&field.mesh.locate(0, state), |corner, weight, _| {
                node = node.or((weight > 1.0 - 1e-6).then_some(corner))
            });
            Some((node?, if plant.is_undiscounted() { 0.0 } else { cost / loss }))
        });
        let exits =
            plant.other_equilibria.iter().flat_map(|at| exits(plant, &field.mesh, at, loss));
        Self {
            exits: exits.collect(),
            turn: 1.0,
            plant,
            rest,
            even_widths,
            field,
            kind,
            walls,
            barriers,
            loss,
            switches,
            prices,
            quadrature: quadrature::rule(quadrature::points(plant, cells)),
        }
    }

    /// The move of sample `s`, from the plant's outputs in a batch of situations.
    #[inline(always)]
    fn read(&self, situations: &[f64], out: &[f64], count: usize, s: usize) -> Move<D> {
        let mut step =
            Move { shift: from_fn(|k| out[k * count + s]), cost: out[D * count + s], ..Move::NONE };
        if self.kind == Kind::Discrete {
            (0..D).for_each(|k| step.shift[k] -= situations[k * count + s]);
        }
        if self.plant.is_noisy {
            step.spread = from_fn(|k| from_fn(|j| out[(D + 1 + k * D + j) * count + s]));
        }
        step
    }

    /// Calls `link` with the nodes that a move leads to, and their weights. Returns the correction.
    #[inline(always)]
    fn links(
        &self,
        site: Site<D>,
        regime: usize,
        step: &Move<D>,
        mut link: impl FnMut(usize, f64),
    ) -> f64 {
        let (field, regimes) = (&self.field, self.plant.regimes.len());
        let mut correction = 0.0;
        match self.kind {
            Kind::Flowing => {
                let weight = 1.0 / step.duration - self.loss;
                correction = self.land(0, &self.end(site, step, 1.0), weight, &mut link);
            }
            Kind::Discrete => self.outcomes(site, regime, step, |layer, end, chance| {
                correction += self.land(layer, &end, chance, &mut link)
            }),
            Kind::Local => {
                correction = self.local_links(site, step, &mut link);
                for other in (0..regimes).filter(|&other| other != regime) {
                    let node = site.node - regime * field.mesh.nodes + other * field.mesh.nodes;
                    link(node, self.switches[regime * regimes + other]);
                }
            }
        }
        correction
    }

    /// Where a share of a move's displacement leads.
    #[inline(always)]
    fn end(&self, site: Site<D>, step: &Move<D>, share: f64) -> [f64; D] {
        let mut end = step.shift;
        for (k, end) in end.iter_mut().enumerate() {
            *end = self.field.mesh.axes[k].nodes()[site.index[k]] + share * *end;
        }
        end
    }

    /// Shares a weight between the nodes about a state. Returns the correction.
    #[inline(always)]
    fn land(
        &self,
        layer: usize,
        end: &[f64; D],
        weight: f64,
        link: &mut impl FnMut(usize, f64),
    ) -> f64 {
        let point = self.field.mesh.locate(layer, end);
        self.field.mesh.corners(
            &point,
            #[inline(always)]
            |node, share, _| link(node, weight * share),
        );
        weight * self.field.correction(&point)
    }

    /// Calls `visit` with each next regime and state in discrete time, and its discounted chance.
    fn outcomes(
        &self,
        site: Site<D>,
        regime: usize,
        step: &Move<D>,
        mut visit: impl FnMut(usize, [f64; D], f64),
    ) {
        // The columns of the covariance's Cholesky factor that are not zero.
        let (mut columns, mut rank, mut left) = ([[0.0; D]; D], 0, step.spread);
        for k in 0..D {
            if left[k][k] > 1e-12 * step.spread[k][k] {
                let column = left[k].map(|entry| entry * (2.0 / left[k][k]).sqrt());
                left = from_fn(|i| from_fn(|j| left[i][j] - 0.5 * column[i] * column[j]));
                (columns[rank], rank) = (column, rank + 1);
            }
        }
        let (mean, regimes, points) =
            (self.end(site, step, 1.0), self.plant.regimes.len(), self.quadrature.len());
        for mut outcome in 0..points.pow(rank as u32) {
            let (mut end, mut chance) = (mean, 1.0 - self.loss);
            for column in &columns[..rank] {
                let (draw, weight) = self.quadrature[outcome % points];
                (end, chance, outcome) =
                    (from_fn(|k| end[k] + draw * column[k]), chance * weight, outcome / points);
            }
            let switches = self.switches[regime * regimes..][..regimes].iter().enumerate();
            switches
                .filter(|switch| *switch.1 > 0.0)
                .for_each(|(next, switch)| visit(next, end, chance * switch));
        }
    }
}
