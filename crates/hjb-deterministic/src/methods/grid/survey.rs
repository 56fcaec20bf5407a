//! Where a law's chain takes the states of the region: whether the box is wide enough, and where they
//! end up.

use std::array::from_fn;
use std::iter::zip;

use core_linalg::progress::Cancelled;

use super::chain::{Chain, Effort};
use super::level::Level;
use super::probes::heights;
use super::settings::SETTINGS;
use crate::Error;
use crate::law::table::mesh::Site;

/// A state is lost if a breach, or a path that never stops paying, makes up this share of its value.
const TAINTED: f64 = 0.5;
/// Without a discount, a path that lasts this many of the slowest time constants never arrives.
const FOR_EVER: f64 = 1e3;
/// The stationary distribution takes at most this many steps of the chain, each this many time constants
/// long. It is found once a step would move no more than the share `STILL` at its present rate.
const AGES: (usize, f64) = (12, 1e3);
const STILL: f64 = 1e-4;
/// The share of it that may lie on the artificial walls.
const STRANDED: f64 = 1e-4;

pub(super) struct Survey {
    /// The share of each probe's value that rests on what the mesh cannot know.
    pub doubts: Vec<f64>,
    /// The mean share that comes from each wall.
    pub leaks: Vec<[f64; 2]>,
    /// The box that the other paths visit.
    pub visited: Vec<[f64; 2]>,
}

impl Survey {
    pub fn escaped(&self) -> f64 {
        self.doubts.iter().filter(|&&doubt| doubt > SETTINGS.escaped).count() as f64
            / self.doubts.len() as f64
    }

    pub fn doubt(&self) -> f64 {
        self.doubts.iter().sum::<f64>() / self.doubts.len() as f64
    }
}

impl<const D: usize> Level<'_, D> {
    fn is_at_wall(&self, site: Site<D>, k: usize, side: usize) -> bool {
        self.scheme.walls[k][side].is_artificial
            && site.index[k] == side * self.scheme.field.mesh.axes[k].cells()
    }

    /// Ends the chain's paths at the artificial walls and where they break a bound, and makes its
    /// values the part of the true ones that is in doubt. The other rows get this loss and source.
    pub fn price_doubts(&mut self, loss: f64, source: impl Fn(usize) -> f64) {
        let (plant, unit, values) = (self.scheme.plant, self.unit(), &self.scheme.field.values);
        let (mut chain, weight) = (std::mem::take(&mut self.chain), SETTINGS.escaped / TAINTED);
        let fading = if plant.is_undiscounted() { plant.slowest_rate / FOR_EVER } else { 0.0 };
        let flags = self.blocks.iter().flat_map(|block| zip(&block.breaches, &block.stops));
        for (site, (&breaches, &stops)) in self.scheme.field.mesh.sites(0).zip(flags) {
            let (node, size) = (site.node, values[site.node].abs());
            chain.loss[node] += fading + loss;
            chain.source[node] = weight * fading * size + source(node);
            // A path that stops at a wall and no sooner may have stopped for want of room.
            if (0..2 * D).any(|face| self.is_at_wall(site, face / 2, face % 2)) {
                chain.absorb(node, size + 10.0 * unit);
            } else if breaches || stops {
                chain.absorb(node, f64::from(breaches) * weight * size);
            }
        }
        self.chain = chain;
    }

    /// The effort for what is spread over the chain, in which the small entries matter too.
    pub fn surveying(&self, unit: f64) -> Effort {
        Effort { goal: SETTINGS.surveying, accelerates: true, smooths: false, unit }
    }

    /// The share of the probes, with these weights, at each node.
    fn starts(&self, weights: impl Iterator<Item = f64>) -> Vec<f64> {
        let (mesh, mut shares) = (&self.scheme.field.mesh, vec![0.0; self.chain.source.len()]);
        for (point, weight) in zip(&self.points, weights) {
            let share = weight / self.points.len() as f64;
            mesh.corners(point, |node, weight, _| shares[node] += share * weight);
        }
        shares
    }

    /// The time that paths spend at each node, which begin at the probes with these weights.
    fn occupation(
        &self,
        reversed: &mut Chain,
        weights: impl Iterator<Item = f64>,
    ) -> Result<Vec<f64>, Cancelled> {
        reversed.source = self.starts(weights);
        let mut times = vec![0.0; reversed.source.len()];
        reversed.solve(&mut times, self.surveying(1.0))?;
        Ok(times)
    }

    /// Sums up the `doubts` at the nodes. With `traces` or escapes, it also follows the chain that priced them.
    pub fn survey(&self, doubts: &[f64], traces: bool) -> Result<Survey, Cancelled> {
        let (mesh, values) = (&self.scheme.field.mesh, self.probed());
        let sizes: Vec<f64> =
            zip(heights(&values), &values).map(|(height, value)| height.max(value.abs())).collect();
        let doubt = |(point, size): (_, f64)| {
            (mesh.interpolate(point, |node| doubts[node]) / size).abs().min(1.0)
        };
        // Values that grow without end are no yardstick for the smaller ones among them.
        let shares = zip(&self.points, sizes.iter().copied()).map(doubt);
        let lost = shares.filter(|&share| share > SETTINGS.escaped).count();
        let sizes: Vec<f64> = match self.scheme.plant.is_undiscounted() && 2 * lost > sizes.len() {
            true => zip(&values, sizes).map(|(value, size)| value.abs().max(1e-9 * size)).collect(),
            false => sizes,
        };
        let mut survey = Survey {
            doubts: zip(&self.points, sizes.iter().copied()).map(doubt).collect(),
            leaks: vec![[0.0; 2]; D],
            visited: vec![[f64::INFINITY, f64::NEG_INFINITY]; D],
        };
        if !traces && survey.escaped() == 0.0 {
            return Ok(survey);
        }
        let mut reversed = self.chain.transposed();
        let arrivals = self.occupation(&mut reversed, sizes.iter().map(|size| size.recip()))?;
        let held = survey.doubts.iter().map(|&doubt| f64::from(doubt <= SETTINGS.escaped));
        let times = self.occupation(&mut reversed, held)?;
        let mut visits: [Vec<f64>; D] = from_fn(|k| vec![0.0; mesh.axes[k].cells() + 1]);
        for site in mesh.sites(0).take(times.len()) {
            for k in 0..D {
                visits[k][site.index[k]] += times[site.node] * self.chain.outflow[site.node];
                for side in (0..2).filter(|&side| self.is_at_wall(site, k, side)) {
                    survey.leaks[k][side] += arrivals[site.node] * self.chain.source[site.node];
                }
            }
        }
        for (k, [low, high]) in survey.visited.iter_mut().enumerate() {
            let often =
                zip(mesh.axes[k].nodes(), &visits[k]).filter(|visit| *visit.1 >= SETTINGS.visited);
            often.for_each(|(&x, _)| (*low, *high) = (low.min(x), high.max(x)));
        }
        Ok(survey)
    }

    /// The share of the paths from the region that are at each node in the long run. It is a null
    /// vector of the chain's transpose, found by inverse iteration.
    pub fn distribution(&self) -> Result<Vec<f64>, Error> {
        let (mut reversed, rate) =
            (self.chain.transposed(), self.scheme.plant.forgetting_rate() / AGES.1);
        reversed.loss.fill(rate);
        // The equations are nearly singular. From a start of the right total mass, what is left to find
        // has no part along the null vector, and BiCGSTAB need not climb before it can descend.
        let mut masses = self.starts(std::iter::repeat(1.0));
        let effort = Effort { goal: SETTINGS.distribution, ..self.surveying(1.0) };
        for age in 0.. {
            zip(&mut reversed.source, &masses).for_each(|(source, mass)| *source = rate * mass);
            let unrest: f64 = reversed.residual(&masses).iter().map(|flow| flow.abs()).sum();
            if unrest <= STILL * rate {
                break;
            }
            if age == AGES.0 {
                return Err(Error::Unsupported(format!(
                    "the stationary distribution was not found: {:.1e} of the paths still move in each \
                     unit of time",
                    unrest
                )));
            }
            reversed.solve(&mut masses, effort)?;
            let total: f64 = masses.iter().map(|mass| mass.max(0.0)).sum();
            masses.iter_mut().for_each(|mass| *mass = mass.max(0.0) / total);
        }
        let is_outermost =
            |site: Site<D>| (0..2 * D).any(|face| self.is_at_wall(site, face / 2, face % 2));
        let stranded: f64 = zip(self.scheme.field.mesh.sites(0), &masses)
            .filter(|at| is_outermost(at.0))
            .map(|at| at.1)
            .sum();
        if stranded <= STRANDED {
            return Ok(masses);
        }
        Err(Error::Unsupported(format!(
            "in the long run {:.2}% of the paths are at the grid's edge: there is no stationary \
             distribution, or it needs a wider region",
            100.0 * stranded
        )))
    }
}
