//! Every state and costate at once, and single layers to try other controls on, for the methods
//! that work with the maximum principle. These are in `f64` whatever the network's precision.

use core_linalg::check;
use core_linalg::simd::{Aligned, axpy};

use super::block::Adjoint;
use super::samples::{fill_shares, gather};
use super::step::{Gradient, Step, scratch_rows};
use super::{Evaluator, loss};
use crate::Error;
use crate::finite::all_finite;
use crate::model::Layer;
use crate::scratch::{Number, with_scratch};

/// The solution of the state and adjoint equations (the survey's 3.11) for given controls.
pub(crate) struct Trajectory {
    pub parameters: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
    /// The penalty's part of the gradient.
    pub penalty_gradient: Vec<f64>,
    /// A block of all samples before each layer, and after the last.
    pub states: Vec<Aligned>,
    /// The derivative of the objective in each of those.
    pub costates: Vec<Aligned>,
    /// Each sample's weight in the mean, which is zero in spare lanes.
    pub shares: Aligned,
    targets: Aligned,
}

impl Trajectory {
    pub fn new(evaluator: &Evaluator, parameters: Vec<f64>) -> Result<Self, Error> {
        let Evaluator { problem, plan, penalty, .. } = evaluator;
        let (count, n) = (problem.samples(), problem.samples().next_multiple_of(f64::LINE));
        check::memory("every layer's states", 40.0 * plan.rows() as f64 * n as f64)?;
        let (mut states, mut costates) = (Vec::new(), Vec::new());
        let mut record = |state: &[f64], costate: &[f64]| {
            states.push(Aligned::from(state));
            costates.push(Aligned::from(costate));
        };
        let (share, mut gradient) = (1.0 / count as f64, vec![0.0; parameters.len()]);
        let adjoint =
            Adjoint { gradient: &mut gradient, overwrite: false, observer: Some(&mut record) };
        let cost = with_scratch(plan.rows() * n, |space| {
            plan.sweep(problem, &parameters, (problem.all(), share), space, Some(adjoint))
        })?;
        let mut penalty_gradient = vec![0.0; parameters.len()];
        let value = cost + penalty.add(&plan.layers, &parameters, Some(&mut penalty_gradient));
        axpy(&mut gradient, 1.0, &penalty_gradient);
        states.reverse();
        costates.reverse();
        let (mut shares, mut targets) = (Aligned::zeros(n), Aligned::zeros(problem.outputs * n));
        fill_shares(problem, problem.all(), share, &mut shares);
        gather(&problem.y, &plan.network.output_scaling, problem.all(), n, &mut targets);
        Ok(Self {
            parameters,
            value,
            gradient,
            penalty_gradient,
            states,
            costates,
            shares,
            targets,
        })
    }

    /// Whether a method that never raises the objective may move here from `other`.
    pub fn improves_on(&self, other: &Self) -> bool {
        self.value < other.value && all_finite(&self.gradient)
    }

    /// The running cost over a layer that starts at `state`. Its gradient is added to `costate`.
    pub fn running_cost(
        &self,
        evaluator: &Evaluator,
        layer: &Layer,
        state: &[f64],
        costate: &mut [f64],
    ) -> f64 {
        loss::running(evaluator.problem, layer, [state, &self.targets, &self.shares], costate)
    }
}

/// One layer by itself, on blocks of `n` samples.
pub(crate) struct Probe<'a> {
    layer: &'a Layer<'a>,
    n: usize,
    tape: Aligned,
    scratch: Aligned,
    costate: Aligned,
}

impl<'a> Probe<'a> {
    pub fn new(layer: &'a Layer<'a>, n: usize) -> Self {
        let rows = [
            layer.tape_rows() + layer.outputs,
            scratch_rows(layer),
            layer.inputs.max(layer.outputs),
        ];
        let [tape, scratch, costate] = rows.map(|rows| Aligned::zeros(rows * n));
        Self { layer, n, tape, scratch, costate }
    }

    /// `F(state, theta)`.
    pub fn forward(&mut self, theta: &[f64], state: &[f64]) -> &[f64] {
        self.tape[..state.len()].copy_from_slice(state);
        Step { layer: self.layer, theta, n: self.n, used: self.n }
            .forward(&mut self.tape, &mut self.scratch);
        &self.tape[self.layer.tape_rows() * self.n..]
    }

    /// The gradient of `costate · F` in the state, at the point of the last [`Self::forward`]. Its
    /// gradient in `theta` is added to `gradient`.
    pub fn backward(&mut self, theta: &[f64], costate: &[f64], gradient: &mut [f64]) -> &[f64] {
        self.costate[..costate.len()].copy_from_slice(costate);
        let step = Step { layer: self.layer, theta, n: self.n, used: self.n };
        let gradient = &mut Gradient { entries: gradient, stale: false };
        step.backward(&self.tape, &mut self.costate, true, &mut self.scratch, gradient);
        &self.costate[..self.layer.inputs * self.n]
    }
}
