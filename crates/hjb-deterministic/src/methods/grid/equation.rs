//! The scheme: one linear equation for the value at a node, given its move.
//!
//! Along the path without noise, `u(x) = cost + ∫ e^(−αt) ½ tr σσᵀD²u dt + e^(−αt) u(end)`. The
//! value at the end is interpolated, and the second differences are taken at the node. All
//! weights are positive, so the equation is monotone. What is of second order (the interpolation's
//! correction, and correlated noise) is known from the last iterate, and goes into the source.

use std::array::from_fn;

use super::flow::Move;
use super::mesh::{Cell, Mesh};
use super::setting::Setting;
use crate::Linearization;

/// `u = source + keep · u(end) + duration · diffusion of u`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Equation<const D: usize> {
    pub end: Cell<D>,
    pub source: f64,
    pub keep: f64,
    pub duration: f64,
    /// One over the node's own coefficient, so that one update solves the equation for it.
    pub gain: f64,
}

impl<const D: usize> Equation<D> {
    pub fn fixed(value: f64) -> Self {
        let end = Cell { base: 0, fraction: [0.0; D] };
        Self { end, source: value, keep: 0.0, duration: 0.0, gain: 1.0 }
    }
}

/// The last iterate.
#[derive(Clone, Copy)]
pub(super) struct Known<'a, const D: usize> {
    pub values: &'a [f64],
    pub slopes: &'a [[f64; D]],
    pub bends: &'a [[f64; D]],
    pub ceiling: f64,
}

/// The scheme on one mesh.
#[derive(Clone, Copy)]
pub(super) struct Scheme<'a, const D: usize> {
    pub setting: &'a Setting<'a, D>,
    pub mesh: Mesh<D>,
    /// The position of the quadratic's centre.
    pub anchor: [f64; D],
    /// The positions that no move may pass, as the model is undefined not far beyond.
    limits: [[f64; 2]; D],
    /// Half the noise's covariance, in cells.
    diffusion: Option<[[f64; D]; D]>,
    /// Without a discount, a state that idles at a running cost below this has come to some other
    /// equilibrium between the nodes, and must not pay for that for ever.
    idle_cost: f64,
}

impl<'a, const D: usize> Scheme<'a, D> {
    pub fn new(setting: &'a Setting<'a, D>, mesh: Mesh<D>, closed: [[bool; 2]; D]) -> Self {
        let area = |k: usize, j: usize| mesh.axes[k].spacing * mesh.axes[j].spacing;
        let diffusion =
            setting.diffusion.map(|half| from_fn(|k| from_fn(|j| half[k][j] / area(k, j))));
        let undiscounted = setting.problem.discount_rate() == 0.0;
        let cell_area = mesh.axes.iter().map(|axis| (axis.cells as f64).powi(-2)).sum::<f64>();
        let one_cell =
            |at: &Linearization| (0..D).map(|k| at.q[(k, k)].abs() * area(k, k)).sum::<f64>();
        let idle_cost = if undiscounted {
            64.0 * cell_area * setting.typical_cost + setting.linearization.map_or(0.0, one_cell)
        } else {
            f64::NEG_INFINITY
        };
        let anchor = mesh.fold(mesh.position(&setting.quadratic.state));
        let wall = |k: usize, side: usize, at: f64, open: f64| {
            if closed[k][side] && !mesh.axes[k].periodic { at } else { open }
        };
        let limits = from_fn(|k| {
            [wall(k, 0, 0.0, f64::MIN), wall(k, 1, mesh.axes[k].cells as f64, f64::MAX)]
        });
        Self { setting, mesh, anchor, limits, diffusion, idle_cost }
    }

    /// The longest step over which the noise at the start stands for that along the way.
    pub fn diffusion_time(&self) -> f64 {
        let rate = self.diffusion.map_or(0.0, |diffusion| (0..D).map(|k| diffusion[k][k]).sum());
        2.0 / rate
    }

    /// The axis along which the noise crosses cells soonest.
    pub fn noisiest_axis(&self) -> usize {
        let rate = |k: usize| self.diffusion.map_or(0.0, |diffusion| diffusion[k][k]);
        // The last axis is contiguous, which is worth a little.
        (0..D).rfold(D - 1, |best, k| if rate(k) > 1.5 * rate(best) { k } else { best })
    }

    /// The noise's coefficient of the node itself, and its terms that are taken as known.
    fn known_diffusion(
        &self,
        diffusion: &[[f64; D]; D],
        node: usize,
        index: [usize; D],
        slopes: &[[f64; D]],
    ) -> (f64, f64) {
        let (mut own, mut known) = (0.0, 0.0);
        let walled: [bool; D] = from_fn(|k| self.mesh.neighbors(k, index[k]) == [0, 0]);
        for k in 0..D {
            let [before, after] =
                self.mesh.neighbors(k, index[k]).map(|by| node.wrapping_add_signed(by));
            own += if walled[k] { 0.0 } else { 2.0 * diffusion[k][k] };
            for j in 0..D {
                let bend = if walled[k] || walled[j] {
                    let area = self.mesh.axes[k].spacing * self.mesh.axes[j].spacing;
                    self.setting.quadratic.curvature[k][j] * area
                } else if j == k {
                    0.0
                } else {
                    0.5 * (slopes[after][j] - slopes[before][j])
                };
                known += diffusion[k][j] * bend;
            }
        }
        (own, known)
    }

    /// Whether a node may make this move.
    #[inline(always)]
    pub fn allows(&self, index: [usize; D], step: &Move<D>) -> bool {
        let within = |k: usize| {
            (self.limits[k][0]..=self.limits[k][1])
                .contains(&(index[k] as i32 as f64 + step.shift[k]))
        };
        step.cost < f64::INFINITY && (0..D).all(within)
    }

    /// How fast, in cells, a move passes a wall with no regulator to put a price on that. It could
    /// then spend without end, as on consumption, while the wall holds the state.
    #[inline(always)]
    pub fn free_ride(&self, index: [usize; D], step: &Move<D>) -> Option<f64> {
        let passes = |&k: &usize| {
            let (axis, end) = (&self.mesh.axes[k], index[k] as i32 as f64 + step.shift[k]);
            !axis.periodic && !(0.0..=axis.cells as f64).contains(&end)
        };
        if self.setting.linearization.is_some() {
            return None;
        }
        (0..D).filter(passes).map(|k| step.shift[k].abs() / step.duration).reduce(f64::max)
    }

    /// The equation of a node under a move that it may make.
    #[inline(always)]
    pub fn equation(
        &self,
        node: usize,
        index: [usize; D],
        step: &Move<D>,
        known: &Known<D>,
    ) -> Equation<D> {
        let (mesh, setting) = (&self.mesh, self.setting);
        let start = index.map(|i| i as i32 as f64);
        let free: [f64; D] = from_fn(|k| start[k] + step.shift[k]);
        let end = mesh.fold(free);
        let (mut rate, mut rest, mut saving) = (setting.discount_rate, 0.0, 0.0);
        let slow = |shift: &f64| shift.abs() <= setting.slowest_rate * step.duration;
        let elsewhere =
            || !setting.can_rest || (0..D).any(|k| (start[k] - self.anchor[k]).abs() > 6.0);
        if step.cost <= self.idle_cost * step.duration && step.shift.iter().all(slow) && elsewhere()
        {
            rate = setting.slowest_rate;
        }
        if (0..D).any(|k| end[k] != free[k] && !mesh.axes[k].periodic) {
            // The state stops at the wall, and pays the regulator's price for the rest of the way.
            // Some discount there makes a lost state dear, but not so dear as to swamp the others.
            let beyond = from_fn(|k| if mesh.axes[k].periodic { end[k] } else { free[k] });
            let [beyond, end] = [beyond, end].map(|at| setting.quadratic.at(mesh.state(at)));
            (rate, rest) = (rate.max(0.02 * setting.slowest_rate), (beyond - end).max(0.0));
            // A price below zero could be earned again and again, so it is a share of the value.
            if (0.0..end).contains(&beyond) {
                saving = 1.0 - beyond / end;
            }
        }
        let cell = mesh.cell(end);
        let sag =
            |k: usize| cell.fraction[k] * (1.0 - cell.fraction[k]) * known.bends[cell.base][k];
        rest -= 0.5 * (0..D).map(sag).sum::<f64>();
        let loss = saving + (1.0 - saving) * rate * step.duration;
        let (keep, duration) = (1.0 - loss, step.duration);
        let stays: f64 = (0..D).map(|k| (1.0 - (end[k] - start[k]).abs()).max(0.0)).product();
        let (mut source, mut own) = (step.cost + keep * rest, loss + keep * (1.0 - stays));
        if let Some(diffusion) = &self.diffusion {
            let (coefficient, terms) = self.known_diffusion(diffusion, node, index, known.slopes);
            source += duration * terms;
            own += duration * coefficient;
        }
        Equation { end: cell, source, keep, duration, gain: 1.0 / own }
    }

    /// Writes the other nodes that a node's equation reads, in order, with their weights. Returns the
    /// node's own coefficient.
    pub fn couplings(
        &self,
        node: usize,
        index: [usize; D],
        equation: &Equation<D>,
        row: &mut Vec<(usize, f64)>,
    ) -> f64 {
        let Equation { end: Cell { base, fraction }, keep, duration, .. } = *equation;
        let mut own = 1.0;
        row.clear();
        let mut read = |other: usize, weight: f64| {
            if other == node {
                own -= weight;
            } else if weight != 0.0 {
                let place = row.iter().rposition(|entry| entry.0 < other).map_or(0, |k| k + 1);
                match row.get_mut(place) {
                    Some(entry) if entry.0 == other => entry.1 += weight,
                    _ => row.insert(place, (other, weight)),
                }
            }
        };
        for corner in (0..1usize << D).map(|k| k.reverse_bits() >> (usize::BITS as usize - D)) {
            let share =
                |k: usize| if corner >> k & 1 == 1 { fraction[k] } else { 1.0 - fraction[k] };
            read(base + self.mesh.corner_offset(corner), keep * (0..D).map(share).product::<f64>());
        }
        for k in 0..D {
            let weight = self.diffusion.map_or(0.0, |diffusion| duration * diffusion[k][k]);
            for by in self.mesh.neighbors(k, index[k]).into_iter().filter(|&by| by != 0) {
                read(node.wrapping_add_signed(by), weight);
                read(node, -weight);
            }
        }
        own
    }

    /// The change in the node's value that satisfies its equation.
    #[inline(always)]
    pub fn change(
        &self,
        node: usize,
        index: [usize; D],
        equation: &Equation<D>,
        values: &[f64],
    ) -> f64 {
        let own = values[node];
        let mut residual = equation.source - own;
        if let Some(diffusion) = &self.diffusion {
            for k in 0..D {
                let [before, after] =
                    self.mesh.neighbors(k, index[k]).map(|by| values[node.wrapping_add_signed(by)]);
                residual += equation.duration * diffusion[k][k] * (before + after - 2.0 * own);
            }
        }
        equation.gain * (residual + equation.keep * self.mesh.interpolate(values, &equation.end))
    }
}
