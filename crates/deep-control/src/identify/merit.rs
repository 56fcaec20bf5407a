//! Whether a step did what the linearised fit promised.

use super::Plant;
use super::caution::Caution;
use super::iterate::{Iterate, Prices};
use super::shots::{Point, Shots, along};
use super::sweep::Sweep;
use super::trust::Step;
use crate::Error;

/// A step in all variables, and the merit that judges it.
///
/// The merit is an augmented Lagrangian: gaps cost by the lenient slack, plus a linear term that
/// makes the step its exact minimum all the same.
pub(super) struct Proposal<'a> {
    prices: &'a Prices,
    plant: &'a Plant,
    step: &'a Step,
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
        step: &'a Step,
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
            step,
            plant: iterate.course.plant,
            from: iterate.point.clone(),
            misses: iterate.misses(&iterate.shots),
            moves: linear.moves(&nodes, &step.change),
            change: Point { nodes, unknowns: step.change.clone() },
            multipliers: gaps.iter().zip(slacks).map(multiplier).collect(),
            gaps,
        }
    }

    /// What a `share` of the step promises to take off the merit.
    pub fn gain(&self, share: f64) -> f64 {
        self.predicted(0.0) - self.predicted(share)
    }

    /// Tries as much of the step as `caution` allows, and returns whether `at` has moved.
    pub fn attempt(
        &self,
        at: &mut Iterate,
        caution: &mut Caution,
        tolerance: f64,
    ) -> Result<bool, Error> {
        let (trial, now) =
            (self.from.moved(&self.change, caution.share, self.plant), self.predicted(0.0));
        let shots = at.shoot(&trial, tolerance)?.ok();
        let gained = shots.as_ref().map_or(f64::NAN, |shots| now - self.actual(at, &trial, shots));
        let is_accepted = caution.judge(gained / self.gain(caution.share), self.step);
        Ok(shots.filter(|_| is_accepted).map(|shots| at.move_to(trial, shots)).is_some())
    }

    pub fn predicted(&self, share: f64) -> f64 {
        let gaps =
            self.prices.gaps.iter().zip(&self.gaps).map(|(now, then)| now + share * (then - now));
        let unknowns = along(&self.from.unknowns, &self.change.unknowns, share);
        self.merit(&along(&self.misses, &self.moves, share), &gaps.collect::<Vec<_>>(), &unknowns)
    }

    fn actual(&self, iterate: &Iterate, point: &Point, shots: &Shots) -> f64 {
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
