//! One mesh solved over the problem's horizon: for ever, or backwards in steps from its end.

use std::iter::zip;

use core_linalg::progress::Cancelled;
use core_linalg::simd::axpy;

use super::chain::Accuracy;
use super::level::Level;
use super::probes::{Probes, relative_change};
use super::settings::SETTINGS;
use crate::law::table::Layer;

/// The most improvements in a time step that has nearly settled. Few are needed, as each step starts
/// from the law of the one after it.
const IMPROVEMENTS: usize = 8;

/// The tables on one mesh.
pub(super) struct Tables {
    /// From zero to the horizon, or only zero.
    pub times: Vec<f64>,
    pub layers: Vec<Layer>,
    /// The part of the value at time zero that is in doubt, at each node.
    pub doubts: Vec<f64>,
    /// The greatest share of each probe's value that is in doubt at any time. It is empty if there is
    /// no horizon.
    pub worst_shares: Vec<f64>,
    pub iteration_change: f64,
}

/// How fast a value moves away from the final cost, as a power of the time left.
///
/// That is one where the value is smooth. It is more where the value is singular at the horizon: if
/// all wealth must be spent by then, it is the risk aversion. BDF2 takes that power of the time left
/// as its variable, in which such a value is nearly linear.
struct Growth<'a> {
    probes: &'a Probes,
    finals: Vec<f64>,
    /// The power near the horizon on the mesh before. It is never exceeded, so that a cost which sets
    /// in suddenly is not taken for a singularity.
    most: f64,
    /// The last time left, and how far the value had moved by then.
    last: Option<[f64; 2]>,
    power: f64,
}

impl<'a> Growth<'a> {
    /// `guess` has the layers of a coarser mesh at each of its times, or none.
    fn new(probes: &'a Probes, finals: &[Layer], guess: &[Layer]) -> Self {
        let (coarse, finals): (Vec<_>, _) =
            (guess.rchunks(finals.len()).collect(), probes.values(finals));
        let mut growth = Self { probes, finals, most: SETTINGS.steepest, last: None, power: 1.0 };
        // The very last steps are too rough to measure it by.
        let steps = (coarse.len() / 8).max(1);
        for step in [steps, 2 * steps].into_iter().filter(|&step| step < coarse.len()) {
            growth.record((step as f64).powf(SETTINGS.time_grading), coarse[step]);
        }
        Self { most: growth.power, last: None, ..growth }
    }

    /// Takes the power from the layers at one more time.
    fn record(&mut self, left: f64, layers: &[Layer]) {
        if self.most == 1.0 {
            return;
        }
        let moved: f64 = zip(self.probes.values(layers), &self.finals)
            .map(|(now, last)| (now - last).abs())
            .sum();
        if let Some(last) = self.last.replace([left, moved]) {
            let power = (moved / last[1]).log(left / last[0]);
            self.power = if power.is_finite() { power.clamp(1.0, self.most) } else { 1.0 };
        }
    }

    /// The weights of BDF2, from the times left now and at the two steps after. The value's rate of
    /// change is `rate · (now − later − trend · (later − farther))`, and this returns `[rate, trend]`.
    fn weights(&self, left: [f64; 3]) -> [f64; 2] {
        let [_, later, farther] = left.map(|each| (each / left[0]).powf(self.power));
        let ratio = if later > farther { (1.0 - later) / (later - farther) } else { 0.0 };
        let rate = (1.0 + 2.0 * ratio) / (1.0 + ratio) * self.power / (left[0] * (1.0 - later));
        [rate, ratio * ratio / (1.0 + 2.0 * ratio)]
    }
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
        Ok(Tables { times: vec![0.0], layers, doubts, worst_shares: Vec::new(), iteration_change })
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
        probes: &Probes,
        tolerance: f64,
    ) -> Result<Tables, Cancelled> {
        let (plant, regimes) = (self.scheme.plant, self.scheme.plant.regimes.len());
        let time = |step: usize| {
            if plant.is_discrete {
                step as f64
            } else {
                end * (1.0 - (1.0 - step as f64 / steps as f64).powf(SETTINGS.time_grading))
            }
        };
        self.set_final_values();
        self.begin(end);
        let (mut slices, mut iteration_change) = (vec![self.layers()], 0.0);
        let (mut doubts, mut farther) =
            (vec![0.0; self.scheme.field.values.len()], self.scheme.field.values.clone());
        let mut growth = Growth::new(probes, &slices[0], guess);
        let mut worst_shares = vec![0.0; self.points.len()];
        for step in (0..steps).rev() {
            let (later, length) = (self.scheme.field.values.clone(), time(step + 1) - time(step));
            if plant.is_discrete {
                guess
                    .chunks(regimes)
                    .nth(step)
                    .into_iter()
                    .for_each(|at| self.inherit_controls(at));
            } else if let Some(last) = guess.rchunks(regimes).nth(1).filter(|_| step + 1 == steps) {
                // A final cost can be a poor guess. If it is flat, the effect of a bound spreads by
                // only a cell in each iteration, which is too slow for any but a coarse mesh.
                self.inherit_values(last);
                self.inherit_controls(last);
            }
            self.begin(time(step));
            if plant.is_discrete {
                (0..if step + 1 == steps || self.is_coarse { IMPROVEMENTS } else { 3 })
                    .try_for_each(|_| self.improve(None))?;
                axpy(&mut self.scheme.field.values, 1.0, &self.chain.residual(&later));
                self.scheme.field.differentiate();
                self.price_doubts(0.0, |_| 0.0);
                let change = self.chain.residual(&doubts);
                axpy(&mut doubts, 1.0, &change);
            } else {
                let left = [0, 1, 2].map(|ahead| end - time((step + ahead).min(steps)));
                let ([rate, trend], unit) = (growth.weights(left), self.unit());
                // BDF2 extrapolates the last step's change. That is capped, because a change as
                // large as the value is a transient that the steps do not resolve, unless the value
                // is growing from zero.
                let extrapolated = |(&later, &farther): (&f64, &f64)| {
                    let change = trend * (later - farther);
                    let share = if change * later > 0.0 { trend.max(0.5) } else { 0.5 };
                    let most = share * (later.abs() + unit);
                    later + change.clamp(-most, most)
                };
                let target: Vec<f64> = zip(&later, &farther).map(extrapolated).collect();
                let most = if step + 1 == steps { SETTINGS.iterations } else { IMPROVEMENTS };
                let change = self.iterate(Some((rate, &target)), |count, change, _| {
                    let goal =
                        if count < most { tolerance } else { tolerance.max(SETTINGS.unsettled) };
                    count >= 2 && change <= SETTINGS.iteration_tolerance * goal
                })?;
                iteration_change =
                    if change <= iteration_change { iteration_change } else { change };
                // The doubts take a step of first order, which keeps them positive.
                self.price_doubts(1.0 / length - rate, |node| doubts[node] / length);
                self.solve_doubts(&mut doubts)?;
            }
            let layers = self.layers();
            growth.record(end - time(step), &layers);
            slices.push(layers);
            zip(&mut worst_shares, self.doubt_shares(&doubts))
                .for_each(|(worst, share)| *worst = share.max(*worst));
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
            worst_shares,
            iteration_change,
        })
    }
}
