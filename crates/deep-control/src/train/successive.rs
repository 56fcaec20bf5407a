//! The method of successive approximations (the survey's equations 3.11 and 3.12).
//!
//! An iteration solves the state and adjoint equations, and then minimises each layer's Hamiltonian
//! with both frozen. The extended form of Li, Chen, Tai and E adds `(ρ/2)(|Δf|² + |Δ∇ₓH|²)` to the
//! Hamiltonian, which keeps the frozen state and costate nearly true.

use std::ops::Range;

use core_linalg::optimize::Lbfgs;
use core_linalg::simd::{Aligned, axpy, dot};
use core_linalg::{check, parallel, progress};

use super::descent::{Iterate, Iteration};
use crate::engine::{Evaluator, Probe, Trajectory};
use crate::finite::finite;
use crate::{Error, Network, Problem};

/// The most steps of L-BFGS on one Hamiltonian.
const INNER_STEPS: usize = 10;

/// It ends sooner once the squared gradient has fallen to this share.
const INNER_REDUCTION: f64 = 1e-12;

/// The factors of `ρ` after a step that lowers the objective, and after one that does not.
const AFTER_SUCCESS: f64 = 0.7;
const AFTER_FAILURE: f64 = 3.0;

/// A failed step raises `ρ` at least to the first. Beyond the second, a step is lost in rounding.
const LEAST_RHO: f64 = 1e-6;
const LARGEST_RHO: f64 = 1e12;

/// The relative step of a central difference: about the cube root of the machine epsilon.
const DIFFERENCE_STEP: f64 = 1e-5;

impl Problem<'_> {
    /// One iteration of successive approximations with a fixed `rho`, whatever it does to the
    /// objective. With `rho = 0` it is the survey's equation 3.12.
    pub fn successive_approximation(&self, network: &Network, rho: f64) -> Result<Network, Error> {
        check::non_negative("rho", rho)?;
        let evaluator = Evaluator::new(self, network)?;
        let mut method = Successive::new(&evaluator, false)?;
        finite("the objective", method.path.value)?;
        network.with_parameters(method.minimise_hamiltonians(rho)?)
    }
}

pub(super) struct Successive<'a> {
    evaluator: &'a Evaluator<'a>,
    path: Trajectory,
    /// The current `ρ` of the extended form.
    rho: Option<f64>,
    passes: f64,
}

impl<'a> Successive<'a> {
    pub fn new(evaluator: &'a Evaluator<'a>, extended: bool) -> Result<Self, Error> {
        let path = Trajectory::new(evaluator, evaluator.network().parameters().to_vec())?;
        Ok(Self { evaluator, path, rho: extended.then_some(1.0), passes: 1.0 })
    }

    /// Equation 3.12 for each control. Layers that share one minimise the sum of their Hamiltonians.
    fn minimise_hamiltonians(&mut self, rho: f64) -> Result<Vec<f64>, Error> {
        let (evaluator, layers) = (self.evaluator, self.evaluator.layers());
        let controls = layers.iter().enumerate().filter_map(|(k, layer)| {
            let sharers = if layer.varies() { 1 } else { layer.stage.layers() };
            ((layer.varies() || layer.index == 0) && !layer.parameters.is_empty())
                .then_some(k..k + sharers)
        });
        let work = 30.0 * evaluator.cost() * self.path.shares.len() as f64;
        let minima = parallel::try_map(controls, work, |sharers| {
            let place = layers[sharers.start].parameters.clone();
            let (old, penalty_gradient) =
                (&self.path.parameters[place.clone()], &self.path.penalty_gradient[place]);
            Hamiltonian { evaluator, path: &self.path, sharers, old, penalty_gradient, rho }
                .minimise()
        })?;
        self.passes += minima.iter().map(|(_, cost)| cost / evaluator.cost()).sum::<f64>();
        Ok(minima.into_iter().flat_map(|(theta, _)| theta).collect())
    }
}

impl Iteration for Successive<'_> {
    fn advance(&mut self) -> Result<bool, Error> {
        loop {
            let point = self.minimise_hamiltonians(self.rho.unwrap_or(0.0))?;
            if point == self.path.parameters {
                return Ok(false);
            }
            let path = Trajectory::new(self.evaluator, point)?;
            self.passes += 1.0;
            let falls = path.improves_on(&self.path);
            self.rho = self.rho.map(|rho| rho * if falls { AFTER_SUCCESS } else { AFTER_FAILURE });
            match self.rho {
                Some(rho) if !falls && rho > LARGEST_RHO => return Ok(false),
                Some(rho) if !falls => self.rho = Some(rho.max(LEAST_RHO)),
                _ => {
                    self.path = path;
                    return Ok(true);
                }
            }
        }
    }

    fn current(&self) -> Iterate<'_> {
        Iterate::of(&self.path, self.passes)
    }
}

/// The extended Hamiltonian of one control, times the step, less its value at the old control.
struct Hamiltonian<'a> {
    evaluator: &'a Evaluator<'a>,
    path: &'a Trajectory,
    /// The layers that the control drives.
    sharers: Range<usize>,
    old: &'a [f64],
    /// The penalty's gradient at the old control.
    penalty_gradient: &'a [f64],
    rho: f64,
}

impl Hamiltonian<'_> {
    /// The minimiser, and the work that it took in the units of [`Evaluator::cost`].
    fn minimise(&self) -> Result<(Vec<f64>, f64), Error> {
        let layers = &self.evaluator.layers()[self.sharers.clone()];
        let curvature: f64 =
            layers.iter().map(|layer| self.evaluator.penalty.curvature(layer)).sum();
        let mut sweeps = 0;
        let mut objective = |theta: &[f64], gradient: &mut [f64]| {
            progress::report(
                "hamiltonians",
                self.sharers.start,
                Some(self.evaluator.layers().len()),
            )?;
            let change = difference(theta, self.old);
            gradient.copy_from_slice(self.penalty_gradient);
            axpy(gradient, 2.0 * curvature, &change);
            let penalty = dot(self.penalty_gradient, &change) + curvature * dot(&change, &change);
            let terms = self.sharers.clone().map(|k| self.layer_term(k, theta, gradient));
            sweeps += if self.rho > 0.0 { 4 } else { 1 };
            Ok::<_, Error>(penalty + terms.sum::<f64>())
        };
        let mut lbfgs = Lbfgs::start(self.old.to_vec(), &mut objective)?;
        let first = dot(lbfgs.gradient(), lbfgs.gradient());
        for _ in 0..INNER_STEPS {
            if !lbfgs.step(&mut objective)?
                || dot(lbfgs.gradient(), lbfgs.gradient()) < INNER_REDUCTION * first
            {
                break;
            }
        }
        Ok((lbfgs.point().to_vec(), f64::from(sweeps) * layers.len() as f64 * layers[0].cost()))
    }

    /// The part of layer `k`. Its gradient is added to `gradient`.
    fn layer_term(&self, k: usize, theta: &[f64], gradient: &mut [f64]) -> f64 {
        let (layer, path) = (&self.evaluator.layers()[k], self.path);
        let (state, costate) = (&path.states[k], &path.costates[k + 1]);
        let mut probe = Probe::new(layer, path.shares.len());
        let state_change = difference(probe.forward(theta, state), &path.states[k + 1]);
        let mut costate_change =
            difference(probe.backward(theta, costate, gradient), &path.costates[k]);
        if self.rho == 0.0 {
            return dot(costate, &state_change);
        }
        let weight = self.rho / layer.duration();
        let shares = path.shares.iter().cycle();
        let weighted: Vec<f64> = state_change
            .iter()
            .zip(shares)
            .map(|(change, share)| weight * share * change)
            .collect();
        probe.backward(theta, &weighted, gradient);

        // The old costate also holds the running cost's gradient, which no control changes.
        path.running_cost(self.evaluator, layer, state, &mut costate_change);
        let per_sample = weight * self.evaluator.problem.samples() as f64;
        let size = |values: &[f64]| (dot(values, values) / values.len() as f64).sqrt();
        let step = DIFFERENCE_STEP * (1.0 + size(state)) / size(&costate_change);
        if step.is_finite() {
            // The gradient of |Δ∇ₓH|²/2 in θ is the derivative of ∇_θ H along Δ∇ₓH.
            for sign in [1.0, -1.0] {
                let (mut shifted, mut slope) = (Aligned::clone(state), vec![0.0; theta.len()]);
                axpy(&mut shifted, sign * step, &costate_change);
                probe.forward(theta, &shifted);
                probe.backward(theta, costate, &mut slope);
                axpy(gradient, sign * per_sample / (2.0 * step), &slope);
            }
        }
        dot(costate, &state_change)
            + (dot(&weighted, &state_change) + per_sample * dot(&costate_change, &costate_change))
                / 2.0
    }
}

pub(super) fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}
