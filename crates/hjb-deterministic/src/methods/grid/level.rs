//! Policy iteration on one mesh.

use std::array::from_fn;

use core_linalg::progress::{self, Cancelled};
use core_linalg::{parallel, simd};

use super::equation::{Equation, Known, Scheme};
use super::flow::Move;
use super::search::{Batch, Search};
use super::setting::Quadratic;
use super::sweeps::Sweeps;
use super::{bends, noisy, slopes};
use crate::Problem;

/// The nodes that are evaluated together.
const BATCH: usize = 256;
/// The iterations after which the interpolation's correction may only shrink.
const SETTLING: usize = 12;

pub(super) struct Level<'a, const D: usize> {
    pub scheme: Scheme<'a, D>,
    pub values: Vec<f64>,
    pub slopes: Vec<[f64; D]>,
    pub moves: Vec<Move<D>>,
    /// The node at the equilibrium, while it is optimal to rest there.
    pub rest: Option<usize>,
    pub iterations: usize,
    pub sweeps: usize,
    /// The value of a node that has no sound move: the largest of the first guess.
    ceiling: f64,
    bends: Vec<[f64; D]>,
    /// A batch of controls for each batch of nodes.
    controls: Vec<f64>,
    longest_times: Vec<f64>,
    equations: Vec<Equation<D>>,
}

impl<'a, const D: usize> Level<'a, D> {
    /// About the memory that a node needs, in bytes.
    pub fn node_size(problem: &Problem) -> f64 {
        let evaluation = if problem.noise().is_some() { 12 * ((1 << D) + 2 * D) + 96 } else { 32 };
        let tables = 8 * (3 * D + problem.controls() + 3);
        (size_of::<Move<D>>() + size_of::<Equation<D>>() + tables + evaluation) as f64
    }

    pub fn new(scheme: Scheme<'a, D>, guess: &(dyn Fn([f64; D]) -> f64 + Sync)) -> Self {
        let Scheme { setting, mesh, .. } = scheme;
        let mut values = vec![0.0; mesh.nodes];
        let work = (mesh.nodes << (D + 2)) as f64;
        parallel::for_each(values.chunks_mut(BATCH).enumerate(), work, |(batch, values)| {
            for (value, index) in values.iter_mut().zip(mesh.indices(batch * BATCH)) {
                *value = guess(mesh.state(index.map(|i| i as f64)));
            }
        });
        let ceiling = values.iter().copied().fold(f64::MIN, f64::max);
        let mut level = Self {
            scheme,
            ceiling,
            values,
            slopes: vec![[0.0; D]; mesh.nodes],
            moves: vec![Move::NONE; mesh.nodes],
            rest: setting.can_rest.then(|| mesh.nearest(scheme.anchor)),
            iterations: 0,
            sweeps: 0,
            bends: vec![[0.0; D]; mesh.nodes],
            controls: vec![0.0; setting.problem.controls() * mesh.nodes],
            longest_times: vec![0.0; mesh.nodes],
            equations: vec![Equation::fixed(0.0); mesh.nodes],
        };
        level.differentiate();
        level
    }

    fn differentiate(&mut self) {
        let (mesh, settle) = (&self.scheme.mesh, self.iterations >= SETTLING);
        // A mesh's first law is rough, and the bends of its value are worse than the guess's.
        if self.scheme.setting.second_order && self.iterations != 1 {
            let (curvature, scratch) = (&self.scheme.setting.quadratic.curvature, &mut self.slopes);
            bends::update(mesh, &self.values, curvature, settle, scratch, &mut self.bends);
        }
        slopes::update(mesh, &self.values, &mut self.slopes);
    }

    fn improve(&mut self) -> Result<(), Cancelled> {
        let (scheme, iteration) = (&self.scheme, self.iterations);
        let (nodes, problem) = (scheme.mesh.nodes, scheme.setting.problem);
        let known = Known {
            values: &self.values,
            slopes: &self.slopes,
            bends: &self.bends,
            ceiling: self.ceiling,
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
        let work = nodes as f64 * (12.0 * problem.evaluation_cost() + f64::from(20 << D));
        let search = || Search::new(scheme, known);
        parallel::try_for_each_with(batches, work, search, |search, mut batch| {
            simd::dispatch!(|_simd| search.improve(&mut batch, iteration));
            progress::report("improving the grid's law", batch.first, Some(nodes))
        })
    }

    /// The second differences at the node nearest to a state.
    pub fn second_differences(&self, state: &[f64]) -> [f64; D] {
        let mesh = &self.scheme.mesh;
        let node = mesh.nearest(mesh.fold(mesh.position(state)));
        let index = mesh.indices(node).next().unwrap_or([0; D]);
        from_fn(|k| mesh.second_difference(&self.values, node, k, index[k]))
    }

    /// Holds the equilibrium's value at zero, unless leaving it is clearly cheaper than resting.
    fn pin_equilibrium(&mut self) {
        let Some(node) = self.rest else { return };
        let (setting, axes) = (self.scheme.setting, self.scheme.mesh.axes);
        let Quadratic { state, costate, curvature } = setting.quadratic;
        // The neighbours sink by less than this for local reasons.
        let local = |k: usize| {
            (costate[k].abs() + 4.0 * curvature[k][k].abs() * axes[k].spacing) * axes[k].spacing
        };
        let slack: f64 = (0..D).map(local).sum();
        let sunk = self.second_differences(&state).iter().any(|&bend| bend < -0.5 * slack);
        if sunk && self.iterations > 1 && setting.problem.discount_rate() > 0.0 {
            self.rest = None;
        } else {
            (self.equations[node], self.moves[node]) = (Equation::fixed(0.0), Move::NONE);
        }
    }

    /// Improves the law, and then evaluates it.
    pub fn iterate(&mut self) -> Result<(), Cancelled> {
        self.improve()?;
        self.pin_equilibrium();
        let (Scheme { setting, mesh, .. }, equations) = (self.scheme, &self.equations[..]);
        if setting.diffusion.is_some() {
            noisy::evaluate(&self.scheme, equations, &mut self.values, &mut self.sweeps)?;
        } else {
            let rates = self.moves.iter().map(|step| step.cost / step.duration);
            let floor = rates.fold(0.0, f64::min) / setting.discount_rate;
            Sweeps { mesh, equations, floor }.evaluate(&mut self.values, &mut self.sweeps)?;
        }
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
