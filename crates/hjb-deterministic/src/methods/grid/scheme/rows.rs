//! The rows of the chain for a block's best moves, or for ending the path where that is cheaper.

use super::search::{Block, Search};
use super::{Kind, Move};
use crate::law::table::mesh::Site;
use crate::methods::grid::settings::SETTINGS;

impl<const D: usize> Search<'_, D> {
    /// Without a discount, the cost of ending next to a free resting place that is between the nodes.
    #[inline(always)]
    fn idling_cost(&self, site: Site<D>, step: &Move<D>) -> Option<f64> {
        let (plant, axes) = (self.scheme.plant, self.scheme.field.mesh.axes);
        let time = if self.scheme.kind == Kind::Flowing { step.duration } else { 1.0 };
        let is_slow = |k: usize| {
            step.shift[k].abs() <= 2.0 * axes[k].width(site.index[k]) * plant.slowest_rate * time
                && step.spread[k][k] == 0.0
        };
        let resolution = SETTINGS.idle_cells.powi(2)
            * axes.iter().map(|axis| (axis.cells() as f64).powi(-2)).sum::<f64>();
        ((0..D).all(is_slow) && step.cost <= resolution * plant.typical_cost)
            .then(|| SETTINGS.idling * step.cost / plant.slowest_rate)
    }

    #[inline(always)]
    pub(super) fn write_rows(&self, block: &mut Block<D>) {
        let is_undiscounted = self.scheme.plant.is_undiscounted();
        let (scheme, values, mut links) = (self.scheme, &self.scheme.field.values[..], Vec::new());
        let is_backward_step = scheme.kind == Kind::Discrete && scheme.plant.horizon.is_some();
        let least_cost =
            scheme.plant.other_equilibria.iter().map(|at| at.cost_rate).reduce(f64::min);
        let least_cost = least_cost
            .map(|least| scheme.plant.problem.equilibrium().map_or(least, |own| least.min(own.1)));
        block.rows.clear();
        block.floor = f64::INFINITY;
        for (s, (site, step)) in scheme.field.mesh.sites(block.first).zip(&block.moves).enumerate()
        {
            let (own, (breaches, score)) = (values[site.node], self.scores[s]);
            let (mut cost, mut loss, mut correction) =
                (SETTINGS.ceiling * scheme.plant.typical_value, 1.0, 0.0);
            links.clear();
            if score.is_finite() {
                correction = scheme
                    .links(site, block.regime, step, |node, weight| links.push((node, weight)));
                // Between two basins, a correction larger than the cost would make it profitable to
                // cycle between two nodes.
                if let Some(least) = least_cost {
                    correction =
                        correction.max(SETTINGS.largest_correction * (least - step.cost).min(0.0));
                }
                let (rate, later) =
                    self.round.later.map_or((0.0, 0.0), |(rate, later)| (rate, later[site.node]));
                (cost, loss) =
                    (step.cost + scheme.penalty(site, step) + rate * later, scheme.loss + rate);
            }
            let stopping = block.stopping_costs.as_ref().map(|costs| costs[s]);
            let idling =
                if is_undiscounted && !breaches { self.idling_cost(site, step) } else { None };
            let exits = scheme.exits.iter().filter(|exit| exit.0 == site.node).map(|exit| exit.1);
            let beats_going_on = |&end: &f64| {
                let others = || links.iter().filter(|link| link.0 != site.node);
                let rises = others().map(|&(node, weight)| weight * (values[node] - own));
                let gain = cost + correction - loss * own + rises.sum::<f64>();
                let outflow: f64 = others().map(|link| link.1).sum();
                end < own + gain / if is_backward_step { 1.0 } else { loss + outflow }
            };
            let end = exits.chain(stopping).chain(idling).reduce(f64::min).filter(beats_going_on);
            // Without a discount nothing beats resting, though a correction could make it seem so.
            let rest = scheme.rest.filter(|rest| is_undiscounted && rest.0 == site.node);
            let end = rest.map(|rest| rest.1).or(end);
            if let Some(end) = end {
                (cost, loss, correction) = (end, 1.0, 0.0);
                links.clear();
            }
            (block.stops[s], block.breaches[s]) =
                (end.is_some() && end == stopping, breaches && end.is_none());
            block.rows.push(site.node, &links, loss, cost + correction);
            block.floor = block.floor.min(cost / loss);
        }
    }
}
