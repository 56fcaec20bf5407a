//! Policy iteration on one mesh.

use std::array::from_fn;

use core_linalg::progress::{self, Cancelled};
use core_linalg::{parallel, simd};

use super::equation::{Equation, Known, Scheme};
use super::evaluation::Evaluation;
use super::flow::{Flow, Move};
use super::mesh::Mesh;
use super::setting::Setting;
use super::{bends, slopes};

/// The nodes that are evaluated together.
const BATCH: usize = 256;

pub(super) struct Level<'a, const D: usize> {
    pub scheme: Scheme<'a, D>,
    pub values: Vec<f64>,
    pub slopes: Vec<[f64; D]>,
    pub moves: Vec<Move<D>>,
    /// The node at the equilibrium, while it is optimal to rest there.
    pub rest: Option<usize>,
    pub iterations: usize,
    pub sweeps: usize,
    /// A batch of controls for each batch of nodes.
    controls: Vec<f64>,
    longest_times: Vec<f64>,
    equations: Vec<Equation<D>>,
    bends: Vec<[f64; D]>,
}

/// A batch of nodes, with the best that each has found.
struct Batch<'a, const D: usize> {
    first: usize,
    controls: &'a mut [f64],
    longest_times: &'a mut [f64],
    moves: &'a mut [Move<D>],
    equations: &'a mut [Equation<D>],
}

/// One thread's search for better controls.
struct Search<'a, const D: usize> {
    scheme: &'a Scheme<'a, D>,
    known: Known<'a, D>,
    flow: Flow<'a, D>,
    /// The most cells that a step may cross.
    reach: f64,
    states: Vec<f64>,
    costates: Vec<f64>,
    trial_controls: Vec<f64>,
    trial_moves: Vec<Move<D>>,
    /// What each node's best move would change in its value.
    changes: Vec<f64>,
}

impl<const D: usize> Search<'_, D> {
    /// Proposes the controls that minimise the Hamiltonian halfway along the present moves, with
    /// the value's slope read `aside` of there.
    #[inline(always)]
    fn propose(&mut self, batch: &Batch<D>, aside: [f64; D]) {
        let (mesh, count) = (self.scheme.mesh, batch.moves.len());
        let per_cell: [f64; D] = from_fn(|k| 1.0 / mesh.axes[k].spacing);
        for (s, (index, step)) in mesh.indices(batch.first).zip(&*batch.moves).enumerate() {
            let at = from_fn(|k| index[k] as i32 as f64 + 0.5 * step.shift[k] + aside[k]);
            let slope = mesh.interpolate_slopes(self.known.slopes, &mesh.cell(mesh.fold(at)));
            for k in 0..D {
                let i = k * count + s;
                self.states[i] = self.flow.start[i] + 0.5 * step.shift[k] * mesh.axes[k].spacing;
                self.costates[i] = slope[k] * per_cell[k];
            }
        }
        self.flow.evaluator.minimize(&self.states, &self.costates, &mut self.trial_controls);
    }

    /// Keeps each trial move that gives its node a lower value than the best so far.
    #[inline(always)]
    fn compare(&mut self, batch: &mut Batch<D>) {
        let (scheme, count) = (*self.scheme, batch.moves.len());
        for (s, (index, step)) in
            scheme.mesh.indices(batch.first).zip(&self.trial_moves).enumerate()
        {
            let repeats = self.changes[s] < f64::INFINITY
                && step.cost == batch.moves[s].cost
                && step.shift == batch.moves[s].shift;
            if step.cost == f64::INFINITY || repeats {
                continue;
            }
            let node = batch.first + s;
            let equation = scheme.equation(node, index, step, &self.known);
            let change = scheme.change(node, index, &equation, 1.0, self.known.values);
            if change < self.changes[s] {
                (self.changes[s], batch.moves[s], batch.equations[s]) = (change, *step, equation);
                for i in (s..batch.controls.len()).step_by(count) {
                    batch.controls[i] = self.trial_controls[i];
                }
            }
        }
    }

    #[inline(always)]
    fn improve(&mut self, batch: &mut Batch<D>, iteration: usize) {
        let count = batch.moves.len();
        self.flow.load(batch.first, count);
        self.states.resize(D * count, 0.0);
        self.costates.resize(D * count, 0.0);
        self.changes.clear();
        self.changes.resize(count, f64::INFINITY);
        self.trial_controls.clear();
        self.trial_controls.extend_from_slice(batch.controls);
        self.trial_moves.clear();
        self.trial_moves.extend_from_slice(batch.moves);
        // A node that finds no sound move keeps its value.
        for (equation, &value) in batch.equations.iter_mut().zip(&self.known.values[batch.first..])
        {
            *equation = Equation::fixed(value);
        }
        for candidate in 0..3 {
            match (candidate, iteration) {
                (0, 0) => {
                    self.propose(batch, [0.0; D]);
                    let reference = self.scheme.setting.problem.reference_control();
                    for (row, &reference) in self.trial_controls.chunks_mut(count).zip(reference) {
                        row.iter_mut().filter(|a| !a.is_finite()).for_each(|a| *a = reference);
                    }
                    self.flow.longest_times(
                        &self.trial_controls,
                        self.scheme.diffusion_time(),
                        batch.longest_times,
                    );
                    batch.controls.copy_from_slice(&self.trial_controls);
                }
                (0, _) => {}
                (1, _) => self.propose(batch, [0.0; D]),
                // Where the proposal overshot and was refused, half of it may do.
                (2, _) if iteration % 2 == 1 => {
                    let pairs = self.trial_controls.iter_mut().zip(&*batch.controls);
                    pairs.for_each(|(trial, kept)| *trial = 0.5 * (*trial + kept));
                }
                // The slope from beyond a kink proposes the other branch's control.
                _ => {
                    let turn = iteration / 2 + candidate;
                    let sign = if turn.is_multiple_of(2) { 1.0 } else { -1.0 };
                    self.propose(
                        batch,
                        from_fn(|k| if k == turn / 2 % D { sign * 1.5 } else { 0.0 }),
                    );
                }
            }
            if candidate > 0 || iteration == 0 {
                self.flow.advance(
                    &self.trial_controls,
                    batch.longest_times,
                    self.reach,
                    &mut self.trial_moves,
                );
            }
            self.compare(batch);
        }
    }
}

impl<'a, const D: usize> Level<'a, D> {
    /// About the memory that a node needs, in bytes.
    pub fn node_size(controls: usize) -> f64 {
        (size_of::<Move<D>>() + size_of::<Equation<D>>() + 8 * (2 * D + controls + 9)) as f64
    }

    pub fn new(
        setting: &'a Setting<'a, D>,
        mesh: Mesh<D>,
        guess: &(dyn Fn([f64; D]) -> f64 + Sync),
    ) -> Self {
        let mut values = vec![0.0; mesh.nodes];
        let work = (mesh.nodes << (D + 2)) as f64;
        parallel::for_each(values.chunks_mut(BATCH).enumerate(), work, |(batch, values)| {
            for (value, index) in values.iter_mut().zip(mesh.indices(batch * BATCH)) {
                *value = guess(mesh.state(index.map(|i| i as f64)));
            }
        });
        let mut level = Self {
            scheme: Scheme::new(setting, mesh),
            values,
            slopes: vec![[0.0; D]; mesh.nodes],
            bends: vec![[0.0; D]; mesh.nodes],
            moves: vec![Move::NONE; mesh.nodes],
            rest: setting
                .can_rest
                .then(|| mesh.nearest(mesh.fold(mesh.position(&setting.quadratic.state)))),
            iterations: 0,
            sweeps: 0,
            controls: vec![0.0; setting.problem.controls() * mesh.nodes],
            longest_times: vec![0.0; mesh.nodes],
            equations: vec![Equation::fixed(0.0); mesh.nodes],
        };
        level.differentiate();
        level
    }

    fn differentiate(&mut self) {
        let mesh = &self.scheme.mesh;
        if self.scheme.setting.second_order {
            let settle = self.iterations >= 5;
            bends::update(mesh, &self.values, settle, &mut self.slopes, &mut self.bends);
        }
        slopes::update(mesh, &self.values, &mut self.slopes);
    }

    fn improve(&mut self) -> Result<(), Cancelled> {
        let (scheme, iteration) = (&self.scheme, self.iterations);
        let (mesh, problem) = (&scheme.mesh, scheme.setting.problem);
        // Long steps interpolate less often, and short ones change the control more often.
        let reach = 0.8 * (mesh.nodes as f64).powf(0.5 / D as f64);
        let search = || Search {
            scheme,
            known: Known { values: &self.values, slopes: &self.slopes, bends: &self.bends },
            flow: Flow::new(scheme.setting, mesh),
            reach,
            states: Vec::new(),
            costates: Vec::new(),
            trial_controls: Vec::new(),
            trial_moves: Vec::new(),
            changes: Vec::new(),
        };
        let batches = (self.controls.chunks_mut(problem.controls() * BATCH))
            .zip(self.longest_times.chunks_mut(BATCH))
            .zip(self.moves.chunks_mut(BATCH).zip(self.equations.chunks_mut(BATCH)))
            .enumerate()
            .map(|(number, ((controls, longest_times), (moves, equations)))| Batch {
                first: number * BATCH,
                controls,
                longest_times,
                moves,
                equations,
            });
        let work = mesh.nodes as f64 * (10.0 * problem.evaluation_cost() + f64::from(15 << D));
        parallel::try_for_each_with(batches, work, search, |search, mut batch| {
            simd::dispatch!(|_simd| search.improve(&mut batch, iteration));
            progress::report("improving the grid's law", batch.first, Some(mesh.nodes))
        })
    }

    /// Holds the equilibrium's value at zero, unless leaving it is clearly cheaper than resting.
    fn pin_equilibrium(&mut self) {
        let Some(node) = self.rest else { return };
        let mesh = &self.scheme.mesh;
        let index = mesh.indices(node).next().unwrap_or([0; D]);
        let beside =
            |k| mesh.neighbors(k, index[k]).map(|by| self.values[node.wrapping_add_signed(by)]);
        let sunk = (0..D).any(|k| beside(k).iter().sum::<f64>() < -0.5 * self.slack(k));
        if sunk && self.iterations > 1 && self.scheme.setting.problem.discount_rate() > 0.0 {
            self.rest = None;
        } else {
            (self.equations[node], self.moves[node]) = (Equation::fixed(0.0), Move::NONE);
        }
    }

    /// How far the values beside the equilibrium may sink along axis `k` for local reasons.
    fn slack(&self, k: usize) -> f64 {
        let (quadratic, spacing) =
            (&self.scheme.setting.quadratic, self.scheme.mesh.axes[k].spacing);
        let all =
            |j: usize| quadratic.curvature[j][j].abs() * self.scheme.mesh.axes[j].spacing.powi(2);
        quadratic.costate[k].abs() * spacing + 4.0 * (0..D).map(all).sum::<f64>()
    }

    /// Improves the law, and then evaluates it.
    pub fn iterate(&mut self) -> Result<(), Cancelled> {
        self.improve()?;
        self.pin_equilibrium();
        let rates = self.moves.iter().map(|step| step.cost / step.duration);
        let least_rate = rates.fold(0.0, f64::min);
        let floor = least_rate / self.scheme.setting.discount_rate;
        Evaluation {
            scheme: &self.scheme,
            equations: &self.equations,
            floor,
            sweeps: &mut self.sweeps,
        }
        .run(&mut self.values)?;
        self.iterations += 1;
        self.differentiate();
        Ok(())
    }

    pub fn value(&self, state: &[f64]) -> f64 {
        let mesh = &self.scheme.mesh;
        let cell = mesh.cell(mesh.fold(mesh.position(state)));
        mesh.interpolate(&self.values, &cell) + mesh.correction(&self.slopes, &cell)
    }
}
