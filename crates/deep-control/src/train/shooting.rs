//! The slides' shooting method on the optimality system.
//!
//! A shot guesses the costates at the start of each flow and marches states and costates forward
//! together, taking at each layer the control that makes the Hamiltonian stationary. Newton's method
//! corrects the guess until the costates meet their end condition. Parameters that are constant in
//! time join the unknowns, and their gradient the conditions.
//!
//! Shooting converges only from nearby, and to saddles as readily as to minima. So each iteration
//! shoots on the objective plus `damping ∫|θ - θ_old|² dt` and is kept only if the objective falls.
//! The damping shrinks while that succeeds.

use std::cell::Cell;

use core_linalg::simd::{Aligned, axpy};
use core_linalg::{check, progress};

use super::descent::{Iterate, Iteration};
use super::newton::{Newton, norm};
use super::successive::difference;
use crate::engine::{Evaluator, Probe, Trajectory};
use crate::model::Layer;
use crate::{Activation, Error, Field, Flow, Stage};

/// Each layer is solved nearly to rounding, because shots are differenced. A residual of
/// `LAYER_SOLVED` is still accepted.
const ON_A_LAYER: Newton =
    Newton { tolerance: 1e-14, forcing: 1e-5, difference_step: 1e-8, steps: 8, directions: 40 };
const LAYER_SOLVED: f64 = 1e-11;

/// The end conditions are solved only roughly, to `SHOT_REDUCTION` of their first residual, because
/// the next iteration changes them.
const ON_A_SHOT: Newton =
    Newton { tolerance: 1e-12, forcing: 1e-2, difference_step: 1e-7, steps: 5, directions: 80 };
const SHOT_REDUCTION: f64 = 1e-3;

/// The range of the damping, and its factors after a step that succeeds and after one that fails.
const LEAST_DAMPING: f64 = 1e-12;
const LARGEST_DAMPING: f64 = 1e12;
const AFTER_SUCCESS: f64 = 0.5;
const AFTER_FAILURE: f64 = 4.0;

pub(super) struct Shooting<'a> {
    evaluator: &'a Evaluator<'a>,
    path: Trajectory,
    /// The natural size of each parameter and of the objective, which the damping is measured in.
    sizes: Vec<f64>,
    unit: f64,
    damping: f64,
    passes: Cell<f64>,
}

impl<'a> Shooting<'a> {
    pub fn new(evaluator: &'a Evaluator<'a>) -> Result<Self, Error> {
        let architecture = evaluator.network().architecture();
        for stage in architecture.stages() {
            if let Stage::Dense { activation, .. }
            | Stage::Flow(Flow { field: Field::Neural(activation), .. }) = stage
            {
                // Newton's method needs the Hamiltonian's second derivatives.
                let smooth =
                    Activation::ALL.into_iter().filter(|&choice| choice != Activation::Relu);
                let smooth: Vec<_> = smooth.map(|choice| (choice.name(), ())).collect();
                check::choice("activation, for shooting,", activation.name(), &smooth)?;
            }
        }
        let path = Trajectory::new(evaluator, evaluator.network().parameters().to_vec())?;
        let (sizes, unit) = match architecture.natural_sizes() {
            Some(sizes) => (sizes, path.value.abs().max(f64::MIN_POSITIVE)),
            None => (vec![1.0; path.parameters.len()], 1.0),
        };
        let method = Self { evaluator, path, sizes, unit, damping: 1.0, passes: Cell::new(1.0) };
        check::memory("shooting", 32.0 * (ON_A_SHOT.directions * method.guess().len()) as f64)?;
        Ok(method)
    }

    /// The current unknowns, stage by stage. Each is in units that make it of order one.
    fn guess(&self) -> Vec<f64> {
        let mut unknowns = Vec::new();
        for (k, layer) in self.first_layers() {
            if layer.varies() {
                unknowns.extend(self.path.costates[k].iter().map(|p| p / self.costate_unit()));
            } else {
                unknowns.extend(
                    layer.parameters.clone().map(|i| self.path.parameters[i] / self.sizes[i]),
                );
            }
        }
        unknowns
    }

    /// The size of a sample's costate.
    fn costate_unit(&self) -> f64 {
        self.unit.sqrt() / self.evaluator.problem.samples() as f64
    }

    fn first_layers(&self) -> impl Iterator<Item = (usize, &'a Layer<'a>)> + use<'a> {
        self.evaluator.layers().iter().enumerate().filter(|(_, layer)| layer.index == 0)
    }

    fn unscaled(&self, layer: &Layer, scaled: &[f64]) -> Vec<f64> {
        scaled
            .iter()
            .zip(&self.sizes[layer.parameters.clone()])
            .map(|(value, size)| value * size)
            .collect()
    }

    /// Marches from `unknowns`. `controls` holds the last shot's, to start from, and gets this one's.
    /// Returns the residual of each end condition, or `None` if some layer has no control nearby.
    fn shoot(&self, mut unknowns: &[f64], controls: &mut [f64]) -> Result<Option<Vec<f64>>, Error> {
        let (layers, n) = (self.evaluator.layers(), self.path.shares.len());
        let (mut state, mut costate, mut ends) =
            (self.path.states[0].clone(), Vec::new(), Vec::new());
        for (k, layer) in layers.iter().enumerate() {
            progress::report("shooting", k, Some(layers.len()))?;
            let (mut probe, theta) =
                (Probe::new(layer, n), &mut controls[layer.parameters.clone()]);
            if layer.index == 0 {
                let own;
                (own, unknowns) =
                    unknowns.split_at(if layer.varies() { state.len() } else { theta.len() });
                if layer.varies() {
                    costate = own.to_vec()
                } else {
                    theta.copy_from_slice(&self.unscaled(layer, own))
                }
            }
            if layer.varies() && !self.cross(layer, &mut probe, &state, &mut costate, theta)? {
                return Ok(None);
            }
            state = Aligned::from(probe.forward(theta, &state));
            if layer.ends_stage() {
                ends.push(std::mem::take(&mut costate));
            }
        }
        let path = Trajectory::new(self.evaluator, controls.to_vec())?;
        self.passes.set(self.passes.get() + 1.5);
        let mut residuals = Vec::new();
        for ((k, layer), end) in self.first_layers().zip(ends) {
            if layer.varies() {
                let wanted = path.costates[k + layer.stage.layers()].iter();
                residuals.extend(
                    end.iter()
                        .zip(wanted)
                        .map(|(found, wanted)| found - wanted / self.costate_unit()),
                );
            } else {
                let damping = self.damping * layer.duration() * layer.stage.layers() as f64;
                residuals.extend(layer.parameters.clone().map(|i| {
                    let moved = (controls[i] - self.path.parameters[i]) / self.sizes[i];
                    (path.gradient[i] * self.sizes[i] / self.unit + 2.0 * damping * moved)
                        / (1.0 + 2.0 * damping)
                }));
            }
        }
        Ok(Some(residuals))
    }

    /// Takes the costate across a layer. The adjoint equation is implicit in this direction, so the
    /// next costate and the control are found together.
    fn cross(
        &self,
        layer: &Layer,
        probe: &mut Probe,
        state: &[f64],
        costate: &mut Vec<f64>,
        theta: &mut [f64],
    ) -> Result<bool, Error> {
        let (share, place) = (self.costate_unit(), layer.parameters.clone());
        let curvature = self.evaluator.penalty.curvature(layer);
        let damping = self.damping * self.unit * layer.duration();
        let mut running = vec![0.0; state.len()];
        self.path.running_cost(self.evaluator, layer, state, &mut running);
        axpy(costate, -1.0 / share, &running);
        let mut equations = |unknowns: &[f64]| {
            self.passes.set(self.passes.get() + layer.cost() / self.evaluator.cost());
            let (next, theta) = unknowns.split_at(state.len());
            let (theta, mut slope) = (&self.unscaled(layer, theta), vec![0.0; theta.len()]);
            probe.forward(theta, state);
            let mut residuals = difference(probe.backward(theta, next, &mut slope), costate);
            residuals.extend(place.clone().zip(theta).zip(slope).map(|((i, theta), slope)| {
                let stiffness = 2.0 * (curvature + damping / self.sizes[i].powi(2));
                (theta - self.path.parameters[i]
                    + (share * slope + self.path.penalty_gradient[i]) / stiffness)
                    / self.sizes[i]
            }));
            Ok(Some(residuals))
        };
        let scaled = theta.iter().zip(&self.sizes[place.clone()]).map(|(value, size)| value / size);
        let mut unknowns: Vec<f64> = costate.iter().copied().chain(scaled).collect();
        let size = 1.0 + norm(&unknowns);
        let left = ON_A_LAYER.for_size(size).solve(&mut equations, &mut unknowns)?;
        let solved = left <= LAYER_SOLVED * size;
        if solved {
            theta.copy_from_slice(&self.unscaled(layer, &unknowns.split_off(state.len())));
            *costate = unknowns;
        }
        Ok(solved)
    }

    /// The controls that solve the damped optimality system, if Newton's method finds them.
    fn solve_damped(&self) -> Result<Option<Vec<f64>>, Error> {
        let (mut unknowns, mut controls) = (self.guess(), self.path.parameters.clone());
        let Some(first) = self.shoot(&unknowns, &mut controls)?.as_deref().map(norm) else {
            return Ok(None);
        };
        let mut newton = ON_A_SHOT.for_size(1.0 + norm(&unknowns));
        newton.tolerance = newton.tolerance.max(SHOT_REDUCTION * first);
        newton.solve(&mut |unknowns| self.shoot(unknowns, &mut controls), &mut unknowns)?;
        Ok(self.shoot(&unknowns, &mut controls)?.map(|_| controls))
    }
}

impl Iteration for Shooting<'_> {
    fn advance(&mut self) -> Result<bool, Error> {
        while self.damping < LARGEST_DAMPING {
            if let Some(point) = self.solve_damped()? {
                let path = Trajectory::new(self.evaluator, point)?;
                if path.improves_on(&self.path) {
                    self.path = path;
                    self.damping = (AFTER_SUCCESS * self.damping).max(LEAST_DAMPING);
                    return Ok(true);
                }
            }
            self.damping *= AFTER_FAILURE;
        }
        Ok(false)
    }

    fn current(&self) -> Iterate<'_> {
        Iterate::of(&self.path, self.passes.get())
    }
}
