//! One mesh solved over the problem's horizon: for ever, or backwards in steps from its end.

use std::iter::zip;

use core_linalg::progress::Cancelled;
use core_linalg::simd::axpy;

use super::chain::Accuracy;
use super::level::Level;
use super::probes::relative_change;
use super::settings::SETTINGS;
use crate::law::table::Layer;

/// The most improvements in one time step. Few are needed, as each step starts from the law of the
/// one after it.
const IMPROVEMENTS: usize = 8;

/// The tables on one mesh.
pub(super) struct Tables {
    /// From zero to the horizon, or only zero.
    pub times: Vec<f64>,
    pub layers: Vec<Layer>,
    /// The part of the value at time zero that is in doubt, at each node.
    pub doubts: Vec<f64>,
    pub iteration_change: f64,
}

impl<const D: usize> Level<'_, D> {
    /// Solves an endless problem. `guess` has a layer for each regime, or none.
    pub fn solve_endless(&mut self, guess: &[Layer], tolerance: f64) -> Result<Tables, Cancelled> {
        if !guess.is_empty() {
            self.inherit_values(guess);
            self.inherit_controls(guess);
        } else if self.needs_damping() {
            self.damping = SETTINGS.damping * self.scheme.plant.slowest_rate;
        }
        self.begin(0.0);
        let (first, enough) = (self.probed(), if guess.is_empty() { 0.0 } else { SETTINGS.enough });
        let iteration_change = self.iterate(None, |iterations, change, now| {
            let refinement = relative_change(&first, now).min(0.3 * SETTINGS.unresolved);
            iterations >= 3
                && change <= (SETTINGS.iteration_tolerance * tolerance).max(enough * refinement)
        })?;
        let (layers, mut doubts) = (self.layers(), vec![0.0; self.chain.loss.len()]);
        self.price_doubts(-self.damping, |_| 0.0);
        self.solve_doubts(&mut doubts)?;
        Ok(Tables { times: vec![0.0], layers, doubts, iteration_change })
    }

    /// Errors in the doubts are measured against the values, which may span many orders of
    /// magnitude.
    fn solve_doubts(&self, doubts: &mut [f64]) -> Result<(), Cancelled> {
        let accuracy = Accuracy::of_coverage(self.unit());
        self.chain.solve(doubts, Some(&self.scheme.field.values), accuracy).map(drop)
    }

    /// Sets the values at the horizon: the final cost, or that of stopping where it is less.
    fn set_final_values(&mut self) {
        let (plant, field) = (self.scheme.plant, &mut self.scheme.field);
        for block in &mut self.blocks {
            let mut x = Self::states(&field.mesh, block);
            // The nodes on the walls move in slightly, since a cost such as `−ln x` is infinite on
            // its bound.
            for (line, axis) in x.chunks_mut(block.moves.len()).zip(field.mesh.axes) {
                let [low, high] =
                    [0, axis.cells()].map(|cell| SETTINGS.creep.powi(2) * axis.width(cell));
                line.iter_mut().for_each(|x| *x = x.clamp(axis.low() + low, axis.high() - high));
            }
            plant.problem.wrap(&mut x);
            let (finals, stopping) =
                (plant.final_costs(&x, block.regime), plant.stopping_costs(&x, block.regime));
            for (s, cost) in finals.into_iter().enumerate() {
                let cost =
                    if cost.is_finite() { cost } else { SETTINGS.ceiling * plant.typical_value };
                let stop = stopping.as_ref().map(|costs| costs[s]).filter(|&stop| stop < cost);
                (field.values[block.first + s], block.stops[s]) =
                    (stop.unwrap_or(cost), stop.is_some());
            }
        }
    }

    /// Solves a problem that ends at `end`, in so many steps. In continuous time they are implicit and
    /// of second order (BDF2), and shortest near the end, where the value changes fastest.
    pub fn solve_backwards(
        &mut self,
        end: f64,
        steps: usize,
        guess: &[Layer],
        tolerance: f64,
    ) -> Result<Tables, Cancelled> {
        let (plant, regimes) = (self.scheme.plant, self.scheme.plant.regimes.len());
        let time = |step: usize| {
            if plant.is_discrete {
                step as f64
            } else {
                end * (1.0 - (1.0 - step as f64 / steps as f64).powf(1.5))
            }
        };
        self.set_final_values();
        self.begin(end);
        let (mut slices, mut iteration_change) = (vec![self.layers()], 0.0);
        let (mut doubts, mut farther) =
            (vec![0.0; self.scheme.field.values.len()], self.scheme.field.values.clone());
        for step in (0..steps).rev() {
            if let Some(layers) = guess.chunks(regimes).nth(step).filter(|_| plant.is_discrete) {
                self.inherit_controls(layers);
            }
            self.begin(time(step));
            let (later, length) = (self.scheme.field.values.clone(), time(step + 1) - time(step));
            if plant.is_discrete {
                (0..if step + 1 == steps || self.is_coarse { IMPROVEMENTS } else { 3 })
                    .try_for_each(|_| self.improve(None))?;
                axpy(&mut self.scheme.field.values, 1.0, &self.chain.residual(&later));
                self.scheme.field.differentiate();
                self.price_doubts(0.0, |_| 0.0);
                let change = self.chain.residual(&doubts);
                axpy(&mut doubts, 1.0, &change);
            } else {
                let ratio =
                    if step + 1 < steps { length / (time(step + 2) - time(step + 1)) } else { 0.0 };
                let (rate, unit) = ((1.0 + 2.0 * ratio) / (1.0 + ratio) / length, self.unit());
                // BDF2 extrapolates the last step's change. That is capped, because a change as
                // large as the value is a transient that the steps do not resolve.
                let trend = |(&later, &farther): (&f64, &f64)| {
                    let most = 0.5 * (later.abs() + unit);
                    later
                        + (ratio * ratio / (1.0 + 2.0 * ratio) * (later - farther))
                            .clamp(-most, most)
                };
                let target: Vec<f64> = zip(&later, &farther).map(trend).collect();
                let most = if step + 1 == steps { SETTINGS.iterations } else { IMPROVEMENTS };
                let change = self.iterate(Some((rate, &target)), |count, change, _| {
                    count >= 2
                        && (change <= SETTINGS.iteration_tolerance * tolerance || count == most)
                })?;
                iteration_change =
                    if change <= iteration_change { iteration_change } else { change };
                // The doubts take a step of first order, which keeps them positive.
                self.price_doubts(1.0 / length - rate, |node| doubts[node] / length);
                self.solve_doubts(&mut doubts)?;
            }
            slices.push(self.layers());
            farther = later;
            if iteration_change.is_nan() {
                break;
            }
        }
        // The coverage uses the law at time zero for all times, with paths whose mean life is the
        // horizon.
        let lasting = self.scheme.loss + 1.0 / end;
        zip(&mut self.chain.loss, &self.chain.outflow)
            .filter(|row| *row.1 > 0.0)
            .for_each(|(loss, _)| *loss = lasting);
        // Nothing is chosen at the end, so the last controls hold until then.
        let (last, others) = slices.split_at_mut(1);
        zip(&mut last[0], &others[0])
            .for_each(|(last, before)| last.controls.clone_from(&before.controls));
        let times = (steps + 1 - slices.len()..=steps).map(time).collect();
        Ok(Tables {
            times,
            layers: slices.into_iter().rev().flatten().collect(),
            doubts,
            iteration_change,
        })
    }
}
