//! Whether the box is wide enough: how much of the value is in doubt, which walls cause that, and
//! where the paths go.

use std::array::from_fn;
use std::iter::zip;

use core_linalg::progress::Cancelled;

use super::chain::{Accuracy, Chain};
use super::horizon::Tables;
use super::level::Level;
use super::probes::heights;
use super::settings::SETTINGS;

use crate::law::table::mesh::{Point, Site};

/// A state is lost if a breach, or a path that never stops paying, makes up this share of its value.
const LOST_SHARE: f64 = 0.5;
/// Without a discount, a path that lasts this many of the slowest time constants never arrives.
const FOR_EVER: f64 = 1e3;

pub(super) struct Coverage {
    /// The share of each probe's value that is in doubt.
    pub doubts: Vec<f64>,
    /// The mean share that comes from each wall.
    pub leaks: Vec<[f64; 2]>,
    /// The box that the paths visit, leaving out those that escape.
    pub visited: Vec<[f64; 2]>,
}

impl Coverage {
    pub fn escaped(&self) -> f64 {
        self.doubts.iter().filter(|&&doubt| doubt > SETTINGS.escaped).count() as f64
            / self.doubts.len() as f64
    }

    pub fn doubt(&self) -> f64 {
        self.doubts.iter().sum::<f64>() / self.doubts.len() as f64
    }
}

/// What the doubts at the probes are measured against.
fn sizes(values: &[f64]) -> Vec<f64> {
    zip(heights(values), values).map(|(height, value)| height.max(value.abs())).collect()
}

impl<const D: usize> Level<'_, D> {
    fn is_at_wall(&self, site: Site<D>, k: usize, side: usize) -> bool {
        self.scheme.walls[k][side].is_artificial
            && site.index[k] == side * self.scheme.field.mesh.axes[k].cells()
    }

    pub fn is_at_any_wall(&self, site: Site<D>) -> bool {
        (0..2 * D).any(|face| self.is_at_wall(site, face / 2, face % 2))
    }

    /// Turns the chain into the equations for the doubt. Its paths end at the artificial walls, at a
    /// broken bound and where they stop. `loss` and `source` are added to the other rows.
    pub fn price_doubts(&mut self, loss: f64, source: impl Fn(usize) -> f64) {
        let (plant, unit, values) = (self.scheme.plant, self.unit(), &self.scheme.field.values);
        let (mut chain, weight) = (std::mem::take(&mut self.chain), SETTINGS.escaped / LOST_SHARE);
        let fading = if plant.is_undiscounted() { plant.slowest_rate / FOR_EVER } else { 0.0 };
        let flags = self.blocks.iter().flat_map(|block| zip(&block.breaches, &block.stops));
        for (site, (&breaches, &stops)) in self.scheme.field.mesh.sites(0).zip(flags) {
            let (node, size) = (site.node, values[site.node].abs());
            chain.loss[node] += fading + loss;
            chain.source[node] = weight * fading * size + source(node);
            // A path that stops only at a wall may have been forced to, so it is in doubt too.
            if self.is_at_any_wall(site) {
                chain.absorb(node, size + 10.0 * unit);
            } else if breaches || stops {
                chain.absorb(node, f64::from(breaches) * weight * size);
            }
        }
        self.chain = chain;
    }

    /// The share of the probes, with these weights, at each node.
    pub fn starts(&self, weights: impl Iterator<Item = f64>) -> Vec<f64> {
        let (mesh, mut shares) = (&self.scheme.field.mesh, vec![0.0; self.chain.source.len()]);
        for (point, weight) in zip(&self.points, weights) {
            let share = weight / self.points.len() as f64;
            mesh.corners(point, |node, weight, _| shares[node] += share * weight);
        }
        shares
    }

    /// The time spent at each node by paths that start at the probes, with these weights.
    fn occupation(
        &self,
        reversed: &mut Chain,
        weights: impl Iterator<Item = f64>,
    ) -> Result<Vec<f64>, Cancelled> {
        reversed.source = self.starts(weights);
        let mut times = vec![0.0; reversed.source.len()];
        reversed.solve(&mut times, None, Accuracy::of_coverage(1.0))?;
        Ok(times)
    }

    /// The share of a value of this size that is in doubt at a point.
    fn share(&self, doubts: &[f64], point: &Point<D>, size: f64) -> f64 {
        (self.scheme.field.mesh.interpolate(point, |node| doubts[node]) / size).abs().min(1.0)
    }

    /// That share at each probe.
    pub fn doubt_shares(&self, doubts: &[f64]) -> Vec<f64> {
        let probes = zip(&self.points, sizes(&self.probed()));
        probes.map(|(point, size)| self.share(doubts, point, size)).collect()
    }

    /// Reads the doubts at the probes. If `finds_paths`, or if any escape, it also finds the
    /// leaks and the visited box from the chain that [`Self::price_doubts`] left.
    pub fn coverage(&self, tables: &Tables, finds_paths: bool) -> Result<Coverage, Cancelled> {
        let (mesh, values) = (&self.scheme.field.mesh, self.probed());
        let sizes = sizes(&values);
        let doubt = |(point, size)| self.share(&tables.doubts, point, size);
        // If most values are diverging, their median says nothing of the rest, so each is measured
        // against itself.
        let shares = zip(&self.points, sizes.iter().copied()).map(doubt);
        let lost = shares.filter(|&share| share > SETTINGS.escaped).count();
        let sizes: Vec<f64> = match self.scheme.plant.is_undiscounted() && 2 * lost > sizes.len() {
            true => zip(&values, sizes).map(|(value, size)| value.abs().max(1e-9 * size)).collect(),
            false => sizes,
        };
        let mut coverage = Coverage {
            doubts: zip(&self.points, sizes.iter().copied()).map(doubt).collect(),
            leaks: vec![[0.0; 2]; D],
            visited: vec![[f64::INFINITY, f64::NEG_INFINITY]; D],
        };
        zip(&mut coverage.doubts, &tables.worst_shares)
            .for_each(|(share, worst)| *share = share.max(*worst));
        if !finds_paths && coverage.escaped() == 0.0 {
            return Ok(coverage);
        }
        let mut reversed = self.chain.transposed();
        let arrivals = self.occupation(&mut reversed, sizes.iter().map(|size| size.recip()))?;
        let held = coverage.doubts.iter().map(|&doubt| f64::from(doubt <= SETTINGS.escaped));
        let times = self.occupation(&mut reversed, held)?;
        let mut visits: [Vec<f64>; D] = from_fn(|k| vec![0.0; mesh.axes[k].cells() + 1]);
        for site in mesh.sites(0).take(times.len()) {
            for k in 0..D {
                visits[k][site.index[k]] += times[site.node] * self.chain.outflow[site.node];
                for side in (0..2).filter(|&side| self.is_at_wall(site, k, side)) {
                    coverage.leaks[k][side] += arrivals[site.node] * self.chain.source[site.node];
                }
            }
        }
        // If the model changes with the time, the paths may reach walls that the chain at time zero
        // does not. Then any artificial wall may be the cause of the doubt.
        let doubt = coverage.doubt();
        let is_explained =
            coverage.leaks.iter().flatten().any(|&leak| leak > SETTINGS.wall_share * doubt);
        if self.scheme.plant.problem.is_time_dependent() && !is_explained {
            for (leaks, walls) in zip(&mut coverage.leaks, &self.scheme.walls) {
                *leaks = walls.map(|wall| f64::from(wall.is_artificial) * doubt);
            }
        }
        for (k, [low, high]) in coverage.visited.iter_mut().enumerate() {
            let often =
                zip(mesh.axes[k].nodes(), &visits[k]).filter(|visit| *visit.1 >= SETTINGS.visited);
            often.for_each(|(&x, _)| (*low, *high) = (low.min(x), high.max(x)));
        }
        Ok(coverage)
    }
}
