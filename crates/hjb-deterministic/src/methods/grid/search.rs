//! Policy improvement: each node tries a few moves, and keeps the one that gives it the least value.

use std::array::from_fn;

use super::equation::{Equation, Known, Scheme};
use super::flow::{Flow, Move};
use crate::hamiltonian::Controls;

/// A change above this stands for a move through a wall, which is made only if there is no other.
const LAST_RESORT: f64 = 1e200;

/// A batch of nodes, with the best that each has found.
pub(super) struct Batch<'a, const D: usize> {
    pub first: usize,
    pub controls: &'a mut [f64],
    pub longest_times: &'a mut [f64],
    pub moves: &'a mut [Move<D>],
    pub equations: &'a mut [Equation<D>],
}

#[derive(Clone, Copy, PartialEq)]
enum Trial {
    /// The minimiser of the Hamiltonian at the node, as a mesh's first law.
    First,
    /// The present move.
    Present,
    /// The minimiser halfway along the present move.
    Halfway,
    /// Half of the change just proposed, which may have overshot, or crossed a switch.
    Damped,
    /// The same with the other length of step. Long steps interpolate less often, and short ones
    /// change the control more often. Both errors add to the cost, so the cheaper is the truer.
    Resized,
    /// The control of a nearby node that lies on a lower branch of the value.
    Across,
}

/// One thread's search.
pub(super) struct Search<'a, const D: usize> {
    scheme: &'a Scheme<'a, D>,
    known: Known<'a, D>,
    flow: Flow<'a, D>,
    states: Vec<f64>,
    costates: Vec<f64>,
    controls: Vec<f64>,
    moves: Vec<Move<D>>,
    /// What each node's best move would change in its value.
    changes: Vec<f64>,
}

impl<'a, const D: usize> Search<'a, D> {
    pub fn new(scheme: &'a Scheme<'a, D>, known: Known<'a, D>) -> Self {
        let [states, costates, controls, changes] = Default::default();
        let flow = Flow::new(scheme);
        Self { scheme, known, flow, states, costates, controls, moves: Vec::new(), changes }
    }

    /// Proposes the controls that minimise the Hamiltonian halfway along the steps.
    #[inline(always)]
    fn propose(&mut self, batch: &Batch<D>, resize: bool) {
        let (mesh, count) = (self.scheme.mesh, batch.moves.len());
        let per_cell: [f64; D] = from_fn(|k| 1.0 / mesh.axes[k].spacing);
        for (s, (index, step)) in mesh.indices(batch.first).zip(&*batch.moves).enumerate() {
            self.moves[s].short = step.short != resize;
            let half = 0.5 * self.moves[s].share() * step.stretch();
            let at = from_fn(|k| index[k] as i32 as f64 + half * step.shift[k]);
            let slope = mesh.interpolate_slopes(self.known.slopes, &mesh.cell(mesh.fold(at)));
            for k in 0..D {
                let i = k * count + s;
                self.states[i] = self.flow.start[i] + half * step.shift[k] * mesh.axes[k].spacing;
                self.costates[i] = slope[k] * per_cell[k];
            }
        }
        self.flow.evaluator.minimize(&self.states, &self.costates, &mut self.controls);
    }

    /// Proposes controls from the slope at the node, `distance` away along an axis, that is
    /// furthest below each node's tangent plane. Returns whether any is below.
    #[inline(always)]
    fn propose_across(&mut self, batch: &Batch<D>, distance: usize) -> bool {
        let (mesh, count, Known { values, slopes, .. }) =
            (self.scheme.mesh, batch.moves.len(), self.known);
        let (mut found, setting) = (false, self.scheme.setting);
        let steep = 1e3 * setting.typical_cost / setting.slowest_rate;
        for (s, index) in mesh.indices(batch.first).take(count).enumerate() {
            let node = batch.first + s;
            let (mut lowest, mut depth) = (node, 0.0);
            for k in 0..D {
                for by in [-(distance as isize), distance as isize] {
                    let Some(moved) = mesh.axes[k].neighbor(index[k], by) else { continue };
                    let other = node - index[k] * mesh.strides[k] + moved * mesh.strides[k];
                    let below = values[node] + by as f64 * slopes[node][k] - values[other];
                    (lowest, depth) = if below > depth { (other, below) } else { (lowest, depth) };
                }
            }
            // A node that has no move yet steers for the centre as hard as it can.
            let stuck = self.changes[s] >= LAST_RESORT;
            found |= lowest != node || stuck;
            self.moves[s].short = stuck;
            for (k, axis) in mesh.axes.iter().enumerate() {
                let outwards = || steep * (index[k] as f64 / axis.cells as f64 - 0.5);
                self.costates[k * count + s] =
                    if stuck { outwards() } else { slopes[lowest][k] } / axis.spacing;
            }
        }
        if found {
            self.flow.evaluator.minimize(&self.flow.start, &self.costates, &mut self.controls);
        }
        found
    }

    /// Keeps each trial move that gives its node a lower value than the best so far.
    #[inline(always)]
    fn compare(&mut self, batch: &mut Batch<D>) {
        let (scheme, count) = (*self.scheme, batch.moves.len());
        for (s, (index, step)) in scheme.mesh.indices(batch.first).zip(&self.moves).enumerate() {
            let repeats = self.changes[s] < f64::INFINITY && *step == batch.moves[s];
            if repeats || !scheme.allows(index, step) {
                continue;
            }
            let node = batch.first + s;
            let equation = scheme.equation(node, index, step, &self.known);
            // Of such moves a clearly slower one wins, so that a state which must leave pays for
            // resisting. Else a debt that can only grow would be a cheap place to be.
            let (change, margin) = match scheme.free_ride(index, step) {
                Some(speed) => (LAST_RESORT * (1e50 * speed).clamp(1.0, 1e100), 1.4),
                None => (scheme.change(node, index, &equation, self.known.values), 1.0),
            };
            if margin * change < self.changes[s] {
                (self.changes[s], batch.moves[s], batch.equations[s]) = (change, *step, equation);
                for i in (s..batch.controls.len()).step_by(count) {
                    batch.controls[i] = self.controls[i];
                }
            }
        }
    }

    fn load(&mut self, batch: &mut Batch<D>) {
        let count = batch.moves.len();
        self.flow.load(batch.first, count);
        self.states.resize(D * count, 0.0);
        self.costates.resize(D * count, 0.0);
        self.changes.clear();
        self.changes.resize(count, f64::INFINITY);
        batch.controls.clone_into(&mut self.controls);
        batch.moves.clone_into(&mut self.moves);
        batch.equations.fill(Equation::fixed(self.known.ceiling));
    }

    /// Where the Hamiltonian has no minimum for the present slope, steps the control towards
    /// `side` instead. A node that has yet to find a move tries the reference control.
    fn fall_back(&mut self, batch: &Batch<D>, trial: Trial, side: f64) {
        let Controls { low, high, reference, scales } =
            self.scheme.setting.problem.control_ranges();
        let count = self.changes.len();
        let rows = self.controls.chunks_mut(count).zip(batch.controls.chunks(count));
        for (j, (row, kept)) in rows.enumerate() {
            for ((a, kept), change) in row.iter_mut().zip(kept).zip(&self.changes) {
                if change.is_infinite()
                    && (!matches!(trial, Trial::First | Trial::Across) || !a.is_finite())
                {
                    *a = reference[j];
                } else if !a.is_finite() {
                    *a = (kept + 0.5 * side * kept.abs().max(scales[j])).clamp(low[j], high[j]);
                }
            }
        }
    }

    #[inline(always)]
    pub fn improve(&mut self, batch: &mut Batch<D>, iteration: usize) {
        self.load(batch);
        let even = iteration.is_multiple_of(2);
        for trial in [
            if iteration == 0 { Trial::First } else { Trial::Present },
            Trial::Halfway,
            if even { Trial::Resized } else { Trial::Damped },
            Trial::Across,
        ] {
            match trial {
                Trial::Present => {}
                Trial::First | Trial::Halfway | Trial::Resized => {
                    self.propose(batch, trial == Trial::Resized)
                }
                Trial::Damped => {
                    let pairs = self.controls.iter_mut().zip(&*batch.controls);
                    pairs.for_each(|(proposed, kept)| *proposed = 0.5 * (*proposed + kept));
                }
                Trial::Across => {
                    if !self.propose_across(batch, if even { 3 } else { 1 }) {
                        continue;
                    }
                }
            }
            if !matches!(trial, Trial::Present | Trial::Halfway) {
                self.fall_back(batch, trial, if trial == Trial::Damped { -1.0 } else { 1.0 });
            }
            if trial == Trial::First {
                self.flow.longest_times(&self.controls, batch.longest_times);
            }
            if trial != Trial::Present {
                self.flow.advance(&self.controls, batch.longest_times, &mut self.moves);
            }
            self.compare(batch);
        }
    }
}
