//! A network on a problem: its objective, its gradient, and the quantities of the maximum principle.

use core_linalg::check;
use core_linalg::simd::{Aligned, dot};
use faer::Mat;

use crate::engine::{self, Evaluator, Trajectory};
use crate::finite::{all_finite, finite};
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
    /// For each layer, the length of the Hamiltonian's gradient in `θ`, including that of the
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
    /// The objective at `network`.
    pub fn value(&self, network: &Network) -> Result<f64, Error> {
        let value = Evaluator::new(self, network)?.evaluate(network.weights(), self.all(), None)?;
        self.check_steps(network)?;
        finite("the objective", value)
    }

    /// The objective at `network`, and its exact gradient in [`Network::parameters`] by the
    /// discrete adjoint.
    pub fn value_and_gradient(&self, network: &Network) -> Result<(f64, Vec<f64>), Error> {
        let mut gradient = vec![0.0; network.parameters().len()];
        Ok((self.gradient_into(network, &mut gradient)?, gradient))
    }

    /// As [`value_and_gradient`](Self::value_and_gradient), with a buffer for the gradient.
    pub fn gradient_into(&self, network: &Network, gradient: &mut [f64]) -> Result<f64, Error> {
        check::length("gradient", gradient.len(), network.parameters().len())?;
        let evaluator = Evaluator::new(self, network)?;
        let value = evaluator.evaluate(network.weights(), self.all(), Some(gradient))?;
        self.check_steps(network)?;
        finite("the objective", value)?;
        if !all_finite(gradient) {
            return Err(Error::NotFinite { what: "the gradient".into() });
        }
        Ok(value)
    }

    /// Requires that no equation's steps spoil the objective. It is a mean, so this looks at a few
    /// samples: those with the extremes of the first inputs, and some that are evenly spaced.
    fn check_steps(&self, network: &Network) -> Result<(), Error> {
        const FEW: usize = 8;
        if !network.architecture().is_physical() {
            return Ok(());
        }
        let counted = (0..self.samples()).filter(|&sample| self.weight(sample) > 0.0);
        let mut chosen: Vec<_> = counted.clone().step_by(self.samples().div_ceil(FEW)).collect();
        for j in 0..self.inputs.min(FEW) {
            let order = |a: &usize, b: &usize| self.input(*a)[j].total_cmp(&self.input(*b)[j]);
            chosen.extend(
                counted.clone().min_by(order).into_iter().chain(counted.clone().max_by(order)),
            );
        }
        let x = Mat::from_fn(chosen.len(), self.inputs, |i, j| self.input(chosen[i])[j]);
        engine::check_steps(network, x.as_ref())
    }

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
