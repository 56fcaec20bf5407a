//! Whether a step did what the linearised fit promised.

use super::Plant;
use super::iterate::{Iterate, Prices};
use super::shots::{Point, Shots};
use super::sweep::Sweep;
use super::trust::Step;

/// A step in all variables, and the merit that judges it.
///
/// The merit is an augmented Lagrangian: gaps cost by the lenient slack, plus a linear term that
/// makes the step its exact minimum all the same.
pub(super) struct Proposal<'a> {
    prices: &'a Prices,
    plant: &'a Plant,
    from: Point,
    change: Point,
    misses: Vec<f64>,
    moves: Vec<f64>,
    /// The gaps after the whole step, and the slopes of the linear term.
    gaps: Vec<f64>,
    multipliers: Vec<f64>,
}

impl<'a> Proposal<'a> {
    pub fn new<'b: 'a>(
        iterate: &Iterate<'b>,
        prices: &'a Prices,
        sweep: &Sweep,
        step: &Step,
    ) -> Self {
        let linear = iterate.linear(prices, &prices.noise);
        let [nodes, ws] = linear.follow(sweep, &step.change, &step.starts);
        let gaps: Vec<f64> = ws.iter().zip(&prices.slack).map(|(w, slack)| -w * slack).collect();
        let slacks = prices.slack.iter().zip(prices.lenient.iter().cycle());
        let multiplier = |(gap, (slack, lenient)): (&f64, (&f64, &f64))| {
            2.0 * gap * (slack.powi(-2) - lenient.powi(-2))
        };
        Self {
            prices,
            plant: iterate.course.plant,
            from: iterate.point.clone(),
            misses: iterate.misses(&iterate.shots),
            moves: linear.moves(&nodes, &step.change),
            change: Point { nodes, unknowns: step.change.clone() },
            multipliers: gaps.iter().zip(slacks).map(multiplier).collect(),
            gaps,
        }
    }

    /// The point after a `share` of the step.
    pub fn point(&self, share: f64) -> Point {
        let mut unknowns = along(&self.from.unknowns, &self.change.unknowns, share);
        let bounds = self.plant.low.iter().zip(&self.plant.high);
        unknowns
            .iter_mut()
            .zip(bounds)
            .for_each(|(value, (low, high))| *value = value.clamp(*low, *high));
        Point { nodes: along(&self.from.nodes, &self.change.nodes, share), unknowns }
    }

    pub fn predicted(&self, share: f64) -> f64 {
        let gaps =
            self.prices.gaps.iter().zip(&self.gaps).map(|(now, then)| now + share * (then - now));
        let unknowns = along(&self.from.unknowns, &self.change.unknowns, share);
        self.merit(&along(&self.misses, &self.moves, share), &gaps.collect::<Vec<_>>(), &unknowns)
    }

    pub fn actual(&self, iterate: &Iterate, point: &Point, shots: &Shots) -> f64 {
        self.merit(&iterate.misses(shots), &iterate.course.gaps(point, shots), &point.unknowns)
    }

    fn merit(&self, misses: &[f64], gaps: &[f64], unknowns: &[f64]) -> f64 {
        let squares = |values: &[f64], units: &[f64]| {
            let column =
                |i: usize| values[i..].iter().step_by(units.len()).map(|x| x * x).sum::<f64>();
            units.iter().enumerate().map(|(i, unit)| column(i) / (unit * unit)).sum::<f64>()
        };
        let terms = gaps.iter().zip(&self.gaps).zip(&self.multipliers);
        let linear: f64 = terms.map(|((gap, planned), slope)| slope * (gap - planned / 2.0)).sum();
        let weights = unknowns.iter().zip(&self.plant.unknowns).skip(self.plant.constants);
        let prior: f64 = weights.map(|(now, first)| (now - first).powi(2)).sum();
        squares(misses, &self.prices.noise) + squares(gaps, &self.prices.lenient) + linear + prior
    }
}

fn along(from: &[f64], change: &[f64], share: f64) -> Vec<f64> {
    from.iter().zip(change).map(|(from, change)| from + share * change).collect()
}
