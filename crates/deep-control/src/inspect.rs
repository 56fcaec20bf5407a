//! A network seen as the solution of a control problem.

use core_linalg::simd::{Aligned, dot};
use faer::Mat;

use crate::engine::{Evaluator, Trajectory};
use crate::problem::{all_finite, finite};
use crate::{Error, Network, Problem};

/// The quantities of the maximum principle (the survey's equation 3.10), in the network's units.
///
/// Layers are counted through all stages: a flow has one for each step, any other stage is one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// The objective.
    pub objective: f64,
    /// `X[k]` before each layer and after the last, with a row for each sample.
    pub states: Vec<Mat<f64>>,
    /// `p[k]`: the derivative of each sample's remaining cost in its `X[k]`, times its weight over
    /// the mean weight.
    pub costates: Vec<Mat<f64>>,
    /// For each layer, the mean of `p[k+1] · f` and the running cost, plus the weight decay. In a
    /// flow `f` is `(X[k+1] - X[k]) / step`, and elsewhere `X[k+1]`.
    pub hamiltonians: Vec<f64>,
    /// For each layer, the length of the Hamiltonian's gradient in `θ`, with the pull of the
    /// smoothness penalty. Where layers share `θ`, it is that of their mean gradient.
    pub residuals: Vec<f64>,
}

impl Inspection {
    /// The largest of the [`residuals`](Self::residuals): zero where the maximum principle holds.
    pub fn residual(&self) -> f64 {
        self.residuals.iter().copied().fold(0.0, f64::max)
    }
}

impl Problem<'_> {
    /// The states, costates and Hamiltonian of `network` at each layer.
    pub fn inspect(&self, network: &Network) -> Result<Inspection, Error> {
        let evaluator = Evaluator::new(self, network)?;
        let path = Trajectory::new(&evaluator, network.parameters().to_vec())?;
        self.check_steps(network)?;
        let objective = finite("the objective", path.value)?;
        if !path.costates.iter().all(|costate| all_finite(costate)) || !all_finite(&path.gradient) {
            return Err(Error::NotFinite { what: "the adjoint".into() });
        }
        let (mut hamiltonians, mut residuals) = (Vec::new(), Vec::new());
        for (k, layer) in evaluator.layers().iter().enumerate() {
            let (state, costate) = (&path.states[k], &path.costates[k + 1]);
            let mut change = path.states[k + 1].to_vec();
            if layer.stage.flow().is_some() {
                change.iter_mut().zip(state.iter()).for_each(|(next, now)| *next -= now);
            }
            let running = path.running_cost(&evaluator, layer, state, &mut state.clone());
            let theta = &network.parameters()[layer.parameters.clone()];
            let decay = evaluator.penalty.weight_decay * dot(theta, theta);
            hamiltonians.push((dot(costate, &change) + running) / layer.duration() + decay);
            let gradient = &path.gradient[layer.parameters.clone()];
            let sharers = if layer.varies() { 1 } else { layer.stage.layers() };
            residuals.push(dot(gradient, gradient).sqrt() / (layer.duration() * sharers as f64));
        }
        if !all_finite(&hamiltonians) || !all_finite(&residuals) {
            return Err(Error::NotFinite { what: "a Hamiltonian".into() });
        }
        let (count, n) = (self.samples(), path.shares.len());
        let matrices = |blocks: &[Aligned], factor: f64| {
            let matrix = |block: &Aligned| {
                Mat::from_fn(count, block.len() / n, |s, j| factor * block[j * n + s])
            };
            blocks.iter().map(matrix).collect()
        };
        let (states, costates) =
            (matrices(&path.states, 1.0), matrices(&path.costates, count as f64));
        Ok(Inspection { objective, states, costates, hamiltonians, residuals })
    }
}
