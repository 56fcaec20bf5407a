//! The controls that a search tries.

use std::array::from_fn;

use super::Kind;
use super::search::{Block, Search, Trial};
use crate::batch;
use crate::hamiltonian::Controls;
use crate::methods::grid::settings::SETTINGS;

impl<const D: usize> Search<'_, D> {
    /// Proposes the controls that minimise the Hamiltonian.
    #[inline(always)]
    pub(super) fn propose(&mut self, block: &Block<D>, trial: Trial) {
        let (scheme, field, count) = (self.scheme, &self.scheme.field, block.moves.len());
        let (mut situations, mut costates) =
            (std::mem::take(&mut self.path), std::mem::take(&mut self.costates));
        situations.clone_from(&block.situations);
        costates.resize(scheme.plant.costates() * count, 0.0);
        for (s, (site, step)) in field.mesh.sites(block.first).zip(&block.moves).enumerate() {
            let (mut slope, mut hessian) = ([0.0; D], field.hessians.get(site.node).copied());
            if scheme.kind == Kind::Discrete {
                let mut mean = [[0.0; D]; D];
                scheme.outcomes(site, block.regime, step, |layer, end, chance| {
                    let point = field.mesh.locate(layer, &end);
                    let gradient = field.gradient(&point);
                    slope = from_fn(|k| slope[k] + chance * gradient[k]);
                    field.mesh.corners(&point, |node, weight, _| {
                        mean = from_fn(|k| {
                            from_fn(|j| mean[k][j] + chance * weight * field.hessians[node][k][j])
                        });
                    });
                });
                hessian = Some(mean);
                (0..D).for_each(|k| {
                    costates[(D + D * D + k) * count + s] =
                        situations[k * count + s] + step.shift[k]
                });
            } else if scheme.kind == Kind::Flowing && trial != Trial::Central {
                let lengths = SETTINGS.step_shares;
                let turn = match (trial, self.round.number) {
                    (Trial::Along, _) => 0,
                    (_, number) => 1 + usize::from(number > 0 && number % 4 == 0),
                };
                self.moves[s].length = (step.length + turn) % lengths.len();
                let half = 0.5 * lengths[self.moves[s].length] / lengths[step.length];
                slope = field.gradient(&field.mesh.locate(0, &scheme.end(site, step, half)));
                (0..D).for_each(|k| situations[k * count + s] += half * step.shift[k]);
            } else {
                for k in (0..D).filter(|&k| scheme.plant.steered[k][0]) {
                    let is_diffusing = 2.0 * step.spread[k][k]
                        > step.shift[k].abs() * field.mesh.axes[k].width(site.index[k]);
                    let side = usize::from((step.shift[k] >= 0.0) == (trial == Trial::Along));
                    let is_upwind = trial != Trial::Central && !is_diffusing;
                    slope[k] = field.slope(site, k, is_upwind.then_some(side));
                }
            }
            (0..D).for_each(|k| costates[k * count + s] = slope[k]);
            if let Some(mut hessian) = hessian {
                // Where the value is not yet convex, its quadratic model has no minimum, so the
                // other trials make it convex.
                (0..D)
                    .filter(|_| trial != Trial::Along)
                    .for_each(|k| hessian[k][k] = hessian[k][k].abs());
                (0..D * D).for_each(|k| costates[(D + k) * count + s] = hessian[k / D][k % D]);
            }
        }
        let mut controls = std::mem::take(&mut self.controls);
        controls.clone_from(&block.controls);
        self.minimize(&situations, &costates, &mut controls);
        if scheme.plant.steers_noise() {
            // Where an early iterate is flat, the Hamiltonian would ask for unbounded noise.
            let scales = &scheme.plant.problem.scales().controls;
            for (i, (control, kept)) in controls.iter_mut().zip(&block.controls).enumerate() {
                let reach = SETTINGS.stride * (kept.abs() + scales[i / count]);
                if !control.is_nan() {
                    *control = control.max(kept - reach).min(kept + reach);
                }
            }
        }
        (self.path, self.costates, self.controls) = (situations, costates, controls);
    }

    /// Proposes, of the controls `distance` nodes away along an axis, the one that differs most
    /// from the node's own. Returns whether any differs.
    #[inline(always)]
    pub(super) fn propose_neighbors(&mut self, block: &Block<D>, distance: usize) -> bool {
        let (mesh, count, policy) = (&self.scheme.field.mesh, block.moves.len(), self.round.policy);
        let scales = &self.scheme.plant.problem.control_ranges().scales;
        let weights: Vec<f64> = scales.iter().map(|scale| scale.recip()).collect();
        let (m, mut differs) = (weights.len(), false);
        for (s, site) in mesh.sites(block.first).take(count).enumerate() {
            let (mut source, mut widest) = (site.node, 0.0);
            for k in 0..D {
                let room = [
                    distance.min(site.index[k]),
                    distance.min(mesh.axes[k].cells() - site.index[k]),
                ];
                for other in
                    [site.node - room[0] * mesh.strides[k], site.node + room[1] * mesh.strides[k]]
                {
                    let mut gap = 0.0;
                    for (j, weight) in weights.iter().enumerate() {
                        gap += weight * (policy[other * m + j] - policy[site.node * m + j]).abs();
                    }
                    (source, widest) = if gap > widest { (other, gap) } else { (source, widest) };
                }
            }
            differs |= source != site.node;
            batch::set_sample(&mut self.controls, count, s, &policy[source * m..][..m]);
        }
        differs
    }

    /// Where the Hamiltonian has no minimum for the present slope, steps the control to one side.
    pub(super) fn fall_back(&mut self, block: &Block<D>, side: f64) {
        let Controls { low, high, scales, .. } = self.scheme.plant.problem.control_ranges();
        let count = block.moves.len();
        for (i, control) in
            self.controls.iter_mut().enumerate().filter(|control| !control.1.is_finite())
        {
            let (j, kept) = (i / count, block.controls[i]);
            *control = (kept + 0.5 * side * kept.abs().max(scales[j])).clamp(low[j], high[j]);
        }
    }
}
