//! Whether a step did what the linearised fit promised.

use super::Plant;
use super::iterate::{Iterate, Scales};
use super::quadratic::Step;
use super::shots::{Point, Shots, along};
use super::sweep::Sweep;
use super::trust_region::TrustRegion;
use crate::Error;

/// A step in all variables, and the merit that judges it.
///
/// The merit is an augmented Lagrangian: gaps are scaled by the looser [`Scales::merit_slack`], and a
/// linear term keeps the step the exact minimum of its linearisation.
pub(super) struct Proposal<'a> {
    scales: &'a Scales,
    plant: &'a Plant,
    step: &'a Step,
    from: Point,
    change: Point,
    residuals: Vec<f64>,
    moves: Vec<f64>,
    /// The gaps after the whole step, and the slopes of the linear term.
    gaps: Vec<f64>,
    multipliers: Vec<f64>,
}

impl<'a> Proposal<'a> {
    pub fn new<'b: 'a>(
        iterate: &Iterate<'b>,
        scales: &'a Scales,
        sweep: &Sweep,
        step: &'a Step,
    ) -> Self {
        let linear = iterate.linear(scales, &scales.noise);
        let [nodes, ws] = linear.follow(sweep, &step.change, &step.starts);
        let gaps: Vec<f64> = ws.iter().zip(&scales.slack).map(|(w, slack)| -w * slack).collect();
        let slacks = scales.slack.iter().zip(scales.merit_slack.iter().cycle());
        let multiplier = |(gap, (slack, merit_slack)): (&f64, (&f64, &f64))| {
            2.0 * gap * (slack.powi(-2) - merit_slack.powi(-2))
        };
        Self {
            scales,
            step,
            plant: iterate.problem.plant,
            from: iterate.point.clone(),
            residuals: iterate.residuals(&iterate.shots),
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

    /// Tries as much of the step as `region` allows, and returns whether `at` has moved.
    pub fn attempt(
        &self,
        at: &mut Iterate,
        region: &mut TrustRegion,
        tolerance: f64,
    ) -> Result<bool, Error> {
        let (trial, now) =
            (self.from.moved(&self.change, region.share, self.plant), self.predicted(0.0));
        let shots = at.shoot(&trial, tolerance)?.ok();
        let gained = shots.as_ref().map_or(f64::NAN, |shots| now - self.actual(at, &trial, shots));
        let is_accepted = region.update(gained / self.gain(region.share), self.step);
        Ok(shots.filter(|_| is_accepted).map(|shots| at.move_to(trial, shots)).is_some())
    }

    pub fn predicted(&self, share: f64) -> f64 {
        let gaps =
            self.scales.gaps.iter().zip(&self.gaps).map(|(now, then)| now + share * (then - now));
        let unknowns = along(&self.from.unknowns, &self.change.unknowns, share);
        self.merit(
            &along(&self.residuals, &self.moves, share),
            &gaps.collect::<Vec<_>>(),
            &unknowns,
        )
    }

    fn actual(&self, iterate: &Iterate, point: &Point, shots: &Shots) -> f64 {
        self.merit(&iterate.residuals(shots), &iterate.problem.gaps(point, shots), &point.unknowns)
    }

    fn merit(&self, residuals: &[f64], gaps: &[f64], unknowns: &[f64]) -> f64 {
        let squares = |values: &[f64], units: &[f64]| {
            let column =
                |i: usize| values[i..].iter().step_by(units.len()).map(|x| x * x).sum::<f64>();
            units.iter().enumerate().map(|(i, unit)| column(i) / (unit * unit)).sum::<f64>()
        };
        let terms = gaps.iter().zip(&self.gaps).zip(&self.multipliers);
        let linear: f64 = terms.map(|((gap, planned), slope)| slope * (gap - planned / 2.0)).sum();
        let weights = unknowns.iter().zip(&self.plant.unknowns).skip(self.plant.constants);
        let prior: f64 = weights.map(|(now, first)| (now - first).powi(2)).sum();
        squares(residuals, &self.scales.noise)
            + squares(gaps, &self.scales.merit_slack)
            + linear
            + prior
    }
}
