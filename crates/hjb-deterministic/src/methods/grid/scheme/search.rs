//! Policy improvement: each node tries a few controls, and keeps the one that gives it the least value.

use core_linalg::dynamics::{self, Stepper};

use super::{Kind, Move, Scheme};
use crate::hamiltonian::lattice;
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
    /// For flowing moves: see [`Search::set_paces`].
    pub paces: Vec<f64>,
    pub rows: Chain,
    /// A lower bound on the value: the least that any row would cost if it were repeated for ever.
    pub floor: f64,
}

/// The inputs of one policy improvement.
#[derive(Clone, Copy)]
pub(in crate::methods::grid) struct Round<'a> {
    /// The improvements before it, on this mesh and at this time.
    pub number: usize,
    /// Whether to try a lattice of controls, in discrete time.
    pub tries_lattice: bool,
    /// The controls before it, node by node.
    pub policy: &'a [f64],
    /// For an implicit time step: one over its length, and the values at its end.
    pub later: Option<(f64, &'a [f64])>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trial<'a> {
    /// The control that the node has.
    Present,
    /// The same control for all.
    Fixed(&'a [f64]),
    /// The minimiser of the Hamiltonian, with central differences.
    Central,
    /// The same with the slopes in the direction of the present move.
    Along,
    /// The same with the slopes on the other side, or with a flowing move of another length. Long
    /// steps interpolate less often, and short ones change the control more often. Both errors add
    /// to the cost, so the cheaper step is the more accurate.
    Other,
    /// Half of the change just proposed, which may have overshot, or crossed a switch.
    Damped,
    /// The most different control nearby, which may belong to a better route.
    Neighbor,
}

/// One thread's search. Vectors are batches.
pub(in crate::methods::grid) struct Search<'a, const D: usize> {
    pub(super) scheme: &'a Scheme<'a, D>,
    pub(super) round: Round<'a>,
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
    pub(super) scores: Vec<(bool, f64)>,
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
        let (minimizer, steps) = (&self.scheme.plant.minimizer, SETTINGS.newton_steps);
        minimizer.improve([situations, costates], controls, steps, &mut self.workspace);
    }

    /// Finds the moves that the trial controls make.
    #[inline(always)]
    fn follow(&mut self, block: &Block<D>) {
        if self.scheme.kind == Kind::Flowing {
            return self.flow(block);
        }
        let (plant, count) = (self.scheme.plant, self.moves.len());
        plant.evaluate(&mut self.scratch, &block.situations, &self.controls, &mut self.outputs);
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
            let (own, penalty) = (values[site.node], scheme.penalty(site, step));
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
            gain += step.cost + penalty + correction;
            // Steps of different lengths compare by the values that they imply.
            let is_flowing = scheme.kind == Kind::Flowing;
            let change = if is_flowing { (gain - scheme.loss * own) / leaving } else { gain };
            let score = (penalty > 0.0, change);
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
            Trial::Damped => {
                let pairs = self.controls.iter_mut().zip(&block.controls);
                pairs.for_each(|(new, kept)| *new = new.midpoint(*kept));
            }
            Trial::Neighbor if self.propose_neighbors(block, [1, 3][number / 2 % 2]) => {}
            Trial::Neighbor => return,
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
        let (plant, kind, Round { number, tries_lattice, .. }) =
            (self.scheme.plant, self.scheme.kind, self.round);
        self.scores.clear();
        self.scores.resize(block.moves.len(), (true, f64::INFINITY));
        self.moves.clone_from(&block.moves);
        let lattice = if tries_lattice && kind == Kind::Discrete {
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
        trials.extend((number > 0).then_some(Trial::Neighbor));
        for trial in trials {
            self.attempt(block, trial);
        }
        self.write_rows(block);
    }
}
