//! Flowing moves: one Runge-Kutta step from each node of a block, under a constant control.

use std::array::from_fn;

use core_linalg::dynamics::{Scheme, Stepper};

use super::Move;
use super::search::{Block, Search};
use crate::law::table::mesh::Mesh;
use crate::methods::grid::settings::SETTINGS;

/// A step that goes this many times further than planned has met dynamics that it cannot follow.
const OVERRUN: f64 = 4.0;

/// The most cells that a step may cross, and the most that it may turn, in radians. Both shrink more
/// slowly than the cells, so that the errors of the step and of the interpolation both vanish.
fn limits<const D: usize>(mesh: &Mesh<D>) -> (f64, f64) {
    let fineness = (mesh.nodes as f64).powf(1.0 / D as f64) / 32.0;
    (SETTINGS.step_cells * fineness.sqrt(), SETTINGS.step_turn / fineness.max(1.0).powf(0.25))
}

impl<const D: usize> Search<'_, D> {
    /// Sets the block's `paces`: for each node, one over the furthest that a step may go along each
    /// axis, and then one over the longest time that the dynamics' Jacobian allows.
    pub(super) fn set_paces(&mut self, block: &mut Block<D>) {
        let (plant, mesh, count) = (self.scheme.plant, &self.scheme.field.mesh, block.moves.len());
        let (reach, turn) = limits(mesh);
        let turn = turn * self.scheme.turn;
        let sites = || mesh.sites(block.first).take(count);
        block.paces.clear();
        for k in 0..D {
            block.paces.extend(sites().map(|site| {
                1.0 / (reach * mesh.axes[k].width(site.index[k]).max(self.scheme.even_widths[k]))
            }));
        }
        plant.evaluate(&mut self.scratch, &block.situations, &block.controls, &mut self.outputs);
        let columns: [Vec<f64>; D] = from_fn(|j| {
            let nudge = |i: usize| 1e-4 / block.paces[j * count + i % count];
            let (mut moved, mut column) = (block.situations.clone(), Vec::new());
            (j * count..(j + 1) * count).for_each(|i| moved[i] += nudge(i));
            plant.evaluate(&mut self.scratch, &moved, &block.controls, &mut column);
            (0..D * count).map(|i| (column[i] - self.outputs[i]).abs() / nudge(i)).collect()
        });
        for s in 0..count {
            // A measure of the Jacobian that does not depend on the states' units.
            let pair =
                |i: usize, j: usize| (columns[j][i * count + s] * columns[i][j * count + s]).sqrt();
            let rates = (0..D).map(|i| (0..D).map(|j| pair(i, j)).sum::<f64>());
            block.paces.push(
                rates.filter(|rate| rate.is_finite()).fold(plant.fastest_rate, f64::max) / turn,
            );
        }
    }

    /// Follows the trial controls, each for its move's share of the longest step.
    #[inline(always)]
    pub(super) fn flow(&mut self, block: &Block<D>) {
        let Self { scheme, scratch, outputs, controls, moves, path, times, stepper, .. } = self;
        let (count, loss) = (moves.len(), scheme.loss);
        // The states, then the discounted cost and the discounted time so far.
        path.clone_from(&block.situations);
        path.resize((D + 2) * count, 0.0);
        if times.len() != count {
            *stepper = Stepper::new(Scheme::Rk4, path.len());
        }
        times.clear();
        stepper.step(0.0, 1.0, path, |_, at, rates| {
            scheme.plant.evaluate(scratch, &at[..D * count], controls, outputs);
            if times.is_empty() {
                times.extend_from_slice(&block.paces[D * count..]);
                for (speeds, paces) in outputs.chunks(count).zip(block.paces.chunks(count)).take(D)
                {
                    for ((fastest, speed), pace) in times.iter_mut().zip(speeds).zip(paces) {
                        *fastest = fastest.max(speed.abs() * pace);
                    }
                }
                for (time, step) in times.iter_mut().zip(&*moves) {
                    *time = SETTINGS.step_shares[step.length] / *time;
                }
            }
            let (rates, weights) = rates.split_at_mut((D + 1) * count);
            for ((weight, elapsed), time) in
                weights.iter_mut().zip(&at[(D + 1) * count..]).zip(&*times)
            {
                *weight = time * (1.0 - loss * elapsed);
            }
            for (k, (rates, outputs)) in
                rates.chunks_mut(count).zip(outputs.chunks(count)).enumerate()
            {
                let factors = if k < D { &times[..] } else { &*weights };
                let entries = rates.iter_mut().zip(outputs).zip(factors);
                entries.for_each(|((rate, output), factor)| *rate = factor * output);
            }
        });
        for (s, step) in moves.iter_mut().enumerate() {
            let shift: [f64; D] =
                from_fn(|k| path[k * count + s] - block.situations[k * count + s]);
            let duration = path[(D + 1) * count + s];
            let is_sound = (0..D).all(|k| shift[k].abs() * block.paces[k * count + s] <= OVERRUN);
            let cost = if is_sound { path[D * count + s] / duration } else { f64::INFINITY };
            *step = Move { shift, cost, duration, ..*step };
        }
    }
}
