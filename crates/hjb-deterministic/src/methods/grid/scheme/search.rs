//! Policy improvement: each node tries a few controls, and keeps the one that gives it the least value.

use std::array::from_fn;

use core_linalg::dynamics::{self, Stepper};

use super::{Kind, Move, Scheme};
use crate::hamiltonian::{Controls, lattice};
use crate::law::table::mesh::Site;
use crate::methods::grid::chain::Chain;
use crate::methods::grid::plant::Scratch;
use crate::methods::grid::settings::SETTINGS;
use crate::{MinimizerWorkspace, batch};

/// Some consecutive nodes of one regime, with the best that each has found. Vectors are batches.
#[derive(Default)]
pub(in crate::methods::grid) struct Block<const D: usize> {
    pub first: usize,
    pub regime: usize,
    pub situations: Vec<f64>,
    pub controls: Vec<f64>,
    pub moves: Vec<Move<D>>,
    /// The cost of stopping, if that is a choice, and whether each node does.
    pub stopping_costs: Option<Vec<f64>>,
    pub stops: Vec<bool>,
    /// Whether each node has no move that keeps the bounds.
    pub breaches: Vec<bool>,
    pub paces: Vec<f64>,
    pub rows: Chain,
    /// No value is below the least that any row would give if it lasted for ever.
    pub floor: f64,
}

/// What one improvement goes by.
#[derive(Clone, Copy)]
pub(in crate::methods::grid) struct Round<'a> {
    /// The improvements before it, on this mesh and at this time.
    pub number: usize,
    /// Whether to try a lattice of controls, in discrete time.
    pub scans: bool,
    /// The controls before it, node by node.
    pub policy: &'a [f64],
    /// Over a finite horizon, the rate at which each node turns into a known later value.
    pub later: Option<(f64, &'a [f64])>,
}

#[derive(Clone, Copy, PartialEq)]
enum Trial<'a> {
    /// The control that the node has.
    Present,
    /// The same control for all.
    Fixed(&'a [f64]),
    /// The least of the Hamiltonian, with the slopes across the node.
    Central,
    /// The same with the slopes where the present move leads.
    Along,
    /// The same with those on the other side, or with a flowing move of another length. Long steps
    /// interpolate less often, and short ones change the control more often. Both errors add to the
    /// cost, so the cheaper is the truer.
    Other,
    /// Half of the change just proposed, which may have overshot, or crossed a switch.
    Damped,
    /// The most different control nearby, which may lead down another branch of the value.
    Borrowed,
}

/// One thread's search. Vectors are batches.
pub(in crate::methods::grid) struct Search<'a, const D: usize> {
    pub(super) scheme: &'a Scheme<'a, D>,
    round: Round<'a>,
    pub(super) scratch: Scratch<'a>,
    workspace: MinimizerWorkspace,
    pub(super) stepper: Stepper,
    pub(super) costates: Vec<f64>,
    pub(super) controls: Vec<f64>,
    pub(super) outputs: Vec<f64>,
    pub(super) path: Vec<f64>,
    pub(super) times: Vec<f64>,
    pub(super) moves: Vec<Move<D>>,
    /// Whether each node's best move passes a wall, and what it would change in the value.
    scores: Vec<(bool, f64)>,
}

impl<'a, const D: usize> Search<'a, D> {
    pub fn new(scheme: &'a Scheme<'a, D>, round: Round<'a>) -> Self {
        let [costates, controls, outputs, path, times] = Default::default();
        let (scratch, stepper) = (scheme.plant.scratch(), Stepper::new(dynamics::Scheme::Rk4, 0));
        let (workspace, moves, scores) = Default::default();
        Self {
            scheme,
            round,
            scratch,
            workspace,
            stepper,
            costates,
            controls,
            outputs,
            path,
            times,
            moves,
            scores,
        }
    }

    pub(super) fn minimize(&mut self, situations: &[f64], costates: &[f64], controls: &mut [f64]) {
        let minimizer = &self.scheme.plant.minimizer;
        minimizer.improve(
            [situations, costates],
            controls,
            SETTINGS.newton_steps,
            &mut self.workspace,
        );
    }

    /// Proposes the controls that minimise the Hamiltonian.
    #[inline(always)]
    fn propose(&mut self, block: &Block<D>, trial: Trial) {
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
                    slope
                        .iter_mut()
                        .zip(field.gradient(&point))
                        .for_each(|(sum, slope)| *sum += chance * slope);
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
                    slope[k] = field.slope(
                        site,
                        k,
                        (trial != Trial::Central && !is_diffusing).then_some(side),
                    );
                }
            }
            (0..D).for_each(|k| costates[k * count + s] = slope[k]);
            if let Some(mut hessian) = hessian {
                // Where the value is not yet convex, the model with its own curvature has no least.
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
            // A value that is flat for now would ask for noise without limit.
            let scales = &scheme.plant.problem.control_ranges().scales;
            for (i, (control, kept)) in controls.iter_mut().zip(&block.controls).enumerate() {
                let reach = SETTINGS.stride * (kept.abs() + scales[i / count]);
                *control = if control.is_nan() {
                    *control
                } else {
                    control.max(kept - reach).min(kept + reach)
                };
            }
        }
        (self.path, self.costates, self.controls) = (situations, costates, controls);
    }

    /// Proposes the most different control at some distance along an axis. Returns whether any differs.
    #[inline(always)]
    fn borrow(&mut self, block: &Block<D>, distance: usize) -> bool {
        let (mesh, count, policy) = (&self.scheme.field.mesh, block.moves.len(), self.round.policy);
        let weights: Vec<f64> = self
            .scheme
            .plant
            .problem
            .control_ranges()
            .scales
            .iter()
            .map(|scale| scale.recip())
            .collect();
        let (m, mut differs) = (weights.len(), false);
        for (s, site) in mesh.sites(block.first).take(count).enumerate() {
            let (mut lender, mut widest) = (site.node, 0.0);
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
                    (lender, widest) = if gap > widest { (other, gap) } else { (lender, widest) };
                }
            }
            differs |= lender != site.node;
            batch::set_sample(&mut self.controls, count, s, &policy[lender * m..][..m]);
        }
        differs
    }

    /// Where the Hamiltonian has no minimum for the present slope, steps the control to one side.
    fn fall_back(&mut self, block: &Block<D>, side: f64) {
        let Controls { low, high, scales, .. } = self.scheme.plant.problem.control_ranges();
        let count = block.moves.len();
        for (i, control) in
            self.controls.iter_mut().enumerate().filter(|control| !control.1.is_finite())
        {
            let (j, kept) = (i / count, block.controls[i]);
            *control = (kept + 0.5 * side * kept.abs().max(scales[j])).clamp(low[j], high[j]);
        }
    }

    /// Finds the moves that the trial controls make.
    #[inline(always)]
    fn follow(&mut self, block: &Block<D>) {
        if self.scheme.kind == Kind::Flowing {
            return self.flow(block);
        }
        let count = self.moves.len();
        self.scheme.plant.evaluate(
            &mut self.scratch,
            &block.situations,
            &self.controls,
            &mut self.outputs,
        );
        for (s, step) in self.moves.iter_mut().enumerate() {
            *step = self.scheme.read(&block.situations, &self.outputs, count, s);
        }
    }

    /// Keeps each trial move that does better for its node than the best so far.
    #[inline(always)]
    fn compare(&mut self, block: &mut Block<D>) {
        let (scheme, values, count) =
            (self.scheme, &self.scheme.field.values[..], block.moves.len());
        let m = block.controls.len() / count;
        for (s, (site, step)) in scheme.field.mesh.sites(block.first).zip(&self.moves).enumerate() {
            if !step.is_sound() || (self.scores[s].1.is_finite() && *step == block.moves[s]) {
                continue;
            }
            let (own, fine) = (values[site.node], scheme.fine(site, step));
            let (mut gain, mut leaving) = (0.0, scheme.loss);
            let correction = scheme.links(
                site,
                block.regime,
                step,
                #[inline(always)]
                |node, weight| {
                    gain += weight * (values[node] - own);
                    leaving += if node == site.node { 0.0 } else { weight };
                },
            );
            gain += step.cost + fine + correction;
            // Steps of different lengths compare by the values that they imply.
            let score = (
                fine > 0.0,
                if scheme.kind == Kind::Flowing {
                    (gain - scheme.loss * own) / leaving
                } else {
                    gain
                },
            );
            if gain.is_finite() && score < self.scores[s] {
                (self.scores[s], block.moves[s]) = (score, *step);
                for j in 0..m {
                    block.controls[j * count + s] = self.controls[j * count + s];
                }
            }
        }
    }

    #[inline(always)]
    fn attempt(&mut self, block: &mut Block<D>, trial: Trial) {
        let (count, number) = (block.moves.len(), self.round.number);
        match trial {
            Trial::Present => self.controls.clone_from(&block.controls),
            Trial::Fixed(control) => self.controls = batch::repeat(control, count),
            Trial::Central | Trial::Along | Trial::Other => self.propose(block, trial),
            Trial::Damped => self
                .controls
                .iter_mut()
                .zip(&block.controls)
                .for_each(|(new, kept)| *new = new.midpoint(*kept)),
            Trial::Borrowed if self.borrow(block, [1, 3][number / 2 % 2]) => {}
            Trial::Borrowed => return,
        }
        if matches!(trial, Trial::Other | Trial::Damped) {
            self.fall_back(block, if trial == Trial::Other { 1.0 } else { -1.0 });
        }
        if trial != Trial::Present || number == 0 {
            self.follow(block);
        }
        if !self.scheme.barriers.is_empty()
            && trial == Trial::Along
            && self.keep_within(block.first, &block.situations)
        {
            self.follow(block);
        }
        self.compare(block);
    }

    /// Improves the block's controls, and writes its rows.
    #[inline(always)]
    pub fn improve(&mut self, block: &mut Block<D>) {
        let (plant, kind, Round { number, scans, .. }) =
            (self.scheme.plant, self.scheme.kind, self.round);
        self.scores.clear();
        self.scores.resize(block.moves.len(), (true, f64::INFINITY));
        self.moves.clone_from(&block.moves);
        let lattice = if scans && kind == Kind::Discrete {
            lattice(plant.problem.control_ranges())
        } else {
            Vec::new()
        };
        let mut trials = vec![Trial::Present];
        if number == 0 {
            trials.extend([Trial::Central, Trial::Fixed(&plant.usual_control)]);
            if kind == Kind::Flowing {
                self.set_paces(block);
            }
        }
        trials.extend(lattice.chunks(plant.problem.controls()).map(Trial::Fixed));
        trials.extend([Trial::Along, if number % 2 == 0 { Trial::Other } else { Trial::Damped }]);
        trials.extend((number > 0).then_some(Trial::Borrowed));
        for trial in trials {
            self.attempt(block, trial);
        }
        self.write_rows(block);
    }

    /// Without a discount, the cost of ending next to a free resting place that is between the nodes.
    #[inline(always)]
    fn idling_cost(&self, site: Site<D>, step: &Move<D>) -> Option<f64> {
        let (plant, axes) = (self.scheme.plant, self.scheme.field.mesh.axes);
        let time = if self.scheme.kind == Kind::Flowing { step.duration } else { 1.0 };
        let is_slow = |k: usize| {
            step.shift[k].abs() <= 2.0 * axes[k].width(site.index[k]) * plant.slowest_rate * time
                && step.spread[k][k] == 0.0
        };
        let resolution = 64.0 * axes.iter().map(|axis| (axis.cells() as f64).powi(-2)).sum::<f64>();
        ((0..D).all(is_slow) && step.cost <= resolution * plant.typical_cost)
            .then(|| SETTINGS.idling * step.cost / plant.slowest_rate)
    }

    #[inline(always)]
    fn write_rows(&self, block: &mut Block<D>) {
        let is_undiscounted = self.scheme.plant.is_undiscounted();
        let (scheme, values, mut links) = (self.scheme, &self.scheme.field.values[..], Vec::new());
        let is_backward_step = scheme.kind == Kind::Discrete && scheme.plant.horizon.is_some();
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
                let (rate, later) =
                    self.round.later.map_or((0.0, 0.0), |(rate, later)| (rate, later[site.node]));
                (cost, loss) =
                    (step.cost + scheme.fine(site, step) + rate * later, scheme.loss + rate);
            }
            let stopping = block.stopping_costs.as_ref().map(|costs| costs[s]);
            let idling =
                if is_undiscounted && !breaches { self.idling_cost(site, step) } else { None };
            let end = stopping
                .map_or(idling, |stopping| {
                    Some(idling.map_or(stopping, |idling| stopping.min(idling)))
                })
                .filter(|&end| {
                    let others = || links.iter().filter(|link| link.0 != site.node);
                    let gain = cost + correction - loss * own
                        + others()
                            .map(|&(node, weight)| weight * (values[node] - own))
                            .sum::<f64>();
                    let leaving = if is_backward_step {
                        1.0
                    } else {
                        loss + others().map(|link| link.1).sum::<f64>()
                    };
                    end < own + gain / leaving
                });
            // Without a discount nothing beats resting, though a correction could make it seem so.
            let end = scheme
                .rest
                .filter(|rest| is_undiscounted && rest.0 == site.node)
                .map_or(end, |rest| Some(rest.1));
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
