//! The gradient `λ` of a policy's own cost, backwards along recorded paths.
//!
//! It solves the gradient of equation 6.6 along characteristics. For a network `V` the unknown is
//! `λ - DV`. That is driven by the gradient of `V`'s residual in the HJB equation, so the errors
//! of coarse steps, and all variance from noise, vanish as `V` becomes right. A grid's second
//! derivatives are too rough for that, and there the unknown is `λ` itself.

use std::iter::zip;

use core_linalg::dynamics::Resolvents;
use core_linalg::progress::{self, Cancelled};
use core_linalg::simd::axpy;
use faer::{Accum, MatRef};

use super::closed_loop::ClosedLoop;
use crate::batch::{self, add_scaled};
use crate::law::{Policy, Scratch};
use crate::local::frame::Frame;

/// The `γ` of ROS2 (Verwer, Spee, Blom and Hundsdorfer), which is Heun's method if nothing is stiff.
/// It halves stiff errors in each step, at an eighth of the error of the L-stable choice.
pub const GAMMA: f64 = 1.0;

/// The share of the costate's error over which differences are taken.
const NUDGE: f64 = 1.0 / 256.0;

/// One step of a block of paths.
pub struct Step {
    /// The path in each lane.
    pub paths: Vec<usize>,
    pub lengths: Vec<f64>,
    /// The discounted time that `from` stands for.
    pub weights: Vec<f64>,
    pub from: Vec<f64>,
    pub to: Vec<f64>,
    /// The noise added to `to`, or nothing.
    pub kicks: Vec<f64>,
}

/// How far the Hamiltonian at `costates` is above its least, given the last evaluation's `rates`.
pub fn excess(system: &mut ClosedLoop, x: &[f64], rates: &[f64], costates: &[f64]) -> Vec<f64> {
    let (mut best, mut change) = (system.controls.clone(), rates.to_vec());
    system.evaluator.minimize(x, costates, &mut best);
    system.evaluator.evaluate(x, &best, &mut change);
    change.iter_mut().zip(rates).for_each(|(best, own)| *best = own - *best);
    let mut excess = batch::dots(costates, &change, rates.len() - x.len());
    axpy(&mut excess, 1.0, &change[x.len()..]);
    excess
}

/// What the adjoint found at the start of a step.
#[derive(Default)]
pub struct Node {
    pub controls: Vec<f64>,
    /// The gradient of the policy's cost.
    pub costates: Vec<f64>,
    /// That gradient less the gradient of the policy's value function.
    pub errors: Vec<f64>,
    /// How far the policy's Hamiltonian is above the least one, at the true gradient.
    pub excess: Vec<f64>,
}

/// A step, or a part of one.
#[derive(Clone, Copy)]
struct Span<'a> {
    from: &'a [f64],
    to: &'a [f64],
    lengths: &'a [f64],
}

/// The adjoint equation at a batch of states.
struct Equation<'a, 'b> {
    frame: &'a Frame<'a>,
    system: &'a mut ClosedLoop<'b>,
    spreads: Vec<f64>,
    x: Vec<f64>,
    /// The model, and the gradient of the Hamiltonian, under the policy's own costate.
    rates: Vec<f64>,
    slopes: Vec<f64>,
}

impl Equation<'_, '_> {
    fn is_smooth(&self) -> bool {
        !matches!(self.system.policy, Policy::Grid(..) | Policy::Table(_))
    }

    fn move_to(&mut self, x: &[f64]) {
        if self.x != x {
            x.clone_into(&mut self.x);
            self.rates.resize(x.len() + x.len() / self.frame.problem.states(), 0.0);
            self.system.evaluate(&[], x, &mut self.rates);
            let ClosedLoop { evaluator, controls, scratch, .. } = &mut *self.system;
            self.slopes.resize(x.len() + controls.len(), 0.0);
            evaluator.hamiltonian_gradient(x, controls, &scratch.costates, 1.0, &mut self.slopes);
        }
    }

    fn costates(&self, unknown: &[f64]) -> Vec<f64> {
        let mut costates = unknown.to_vec();
        if self.is_smooth() {
            axpy(&mut costates, 1.0, &self.system.scratch.costates);
        }
        costates
    }

    /// Adds `D²V v` to `out`, and for a network the drift that noise gives `DV`.
    fn add_curvature(&mut self, v: &[f64], out: &mut [f64]) {
        let policy = self.system.policy;
        if let Policy::Linear(network, _) | Policy::Network(network, _) = policy {
            let kept = &mut self.system.scratch.activations;
            return network.add_curvature(v, &self.spreads, out, kept);
        }
        // The difference spans about a cell of a fine grid.
        let reach = |norm: &f64| 0.01 / norm.max(1e-100);
        let reaches: Vec<f64> = self.frame.norms(v).iter().map(reach).collect();
        let mut scratch = Scratch::default();
        for sign in [1.0, -1.0] {
            let mut x = self.x.clone();
            add_scaled(&mut x, &reaches.iter().map(|reach| sign * reach).collect::<Vec<_>>(), v);
            policy.costates(&x, &mut scratch);
            let factors: Vec<f64> = reaches.iter().map(|reach| 0.5 * sign / reach).collect();
            add_scaled(out, &factors, &scratch.costates);
        }
    }

    /// The rate of change of the unknown, backwards in time.
    fn rate(&mut self, unknown: &[f64], span: Span, resolvent: Option<MatRef<f64>>) -> Vec<f64> {
        let (size, costates) = (self.x.len(), self.costates(unknown));
        let mut along =
            if self.is_smooth() { self.velocities(span, resolvent) } else { vec![0.0; size] };
        let ClosedLoop { evaluator, controls, scratch, policy, .. } = &mut *self.system;
        let mut rate = vec![0.0; size + controls.len()];
        if let Policy::Linear(_, linear) = policy {
            evaluator.hamiltonian_gradient(&self.x, controls, &costates, 1.0, &mut rate);
            let (by_state, by_control) = rate.split_at_mut(size);
            linear.add_pullback(controls, by_control, by_state);
        } else {
            // The least Hamiltonian has symmetric second derivatives. So what the closed loop's
            // transposed Jacobian does to the costate's error is a difference along that error.
            let (mut nudged, mut best) = (costates.clone(), controls.clone());
            zip(&mut nudged, &scratch.costates).for_each(|(p, own)| *p = own + NUDGE * (*p - own));
            let mut rates = self.rates.clone();
            evaluator.minimize(&self.x, &nudged, &mut best);
            evaluator.evaluate(&self.x, &best, &mut rates);
            evaluator.hamiltonian_gradient(&self.x, &best, &nudged, 1.0, &mut rate);
            zip(&mut rate, &self.slopes).for_each(|(new, own)| *new = own + (*new - own) / NUDGE);
            for ((along, new), own) in along.iter_mut().zip(&rates).zip(&self.rates) {
                *along += (new - own) / NUDGE;
            }
        }
        rate.truncate(size);
        self.add_curvature(&along, &mut rate);
        axpy(&mut rate, -self.frame.problem.discount_rate(), &costates);
        rate
    }

    /// The dynamics, with the step's secant in their stiff modes, where they would magnify the
    /// path's error.
    fn velocities(&self, span: Span, resolvent: Option<MatRef<f64>>) -> Vec<f64> {
        let mut rates = self.rates[..self.x.len()].to_vec();
        let Some(resolvent) = resolvent else { return rates };
        let inverse: Vec<f64> = span.lengths.iter().map(|h| h.max(1e-100).recip()).collect();
        let mut secants = span.to.to_vec();
        axpy(&mut secants, -1.0, span.from);
        batch::scale(&mut secants, &inverse);
        axpy(&mut rates, -1.0, &secants);
        batch::transform(&mut secants, Accum::Add, &rates, resolvent.transpose(), inverse.len());
        secants
    }

    /// One step of ROS2, from the end of `span` to its start. Returns whether it looked stable.
    fn ros2(&mut self, unknown: &mut [f64], span: Span, resolvents: Option<&Resolvents>) -> bool {
        let resolvent = resolvents.map(|all| all.serving(span.lengths));
        let damp = |rate: Vec<f64>| {
            let Some(resolvent) = resolvent else { return rate };
            let mut damped = vec![0.0; rate.len()];
            batch::transform(&mut damped, Accum::Replace, &rate, resolvent, span.lengths.len());
            damped
        };
        self.move_to(span.to);
        let (before, first) = (self.sizes(unknown), damp(self.rate(unknown, span, resolvent)));
        add_scaled(unknown, span.lengths, &first);
        self.move_to(span.from);
        let mut second = self.rate(unknown, span, resolvent);
        axpy(&mut second, -2.0, &first);
        let mut correction = damp(second);
        axpy(&mut correction, 1.0, &first);
        add_scaled(unknown, &span.lengths.iter().map(|h| 0.5 * h).collect::<Vec<_>>(), &correction);

        let [first, correction, own] =
            [&first, &correction, &self.system.scratch.costates].map(|v| self.sizes(v));
        !span.lengths.iter().enumerate().any(|(s, h)| {
            // Shorter steps would not help a gradient that has already blown up.
            h * (correction[s] - first[s]) > before[s] + 0.02 * own[s] && before[s] < 10.0 * own[s]
        })
    }

    /// The length of each gradient of a batch, in the frame's units.
    fn sizes(&self, gradients: &[f64]) -> Vec<f64> {
        let mut squares = vec![0.0; gradients.len() / self.frame.problem.states()];
        for (line, scale) in gradients.chunks_exact(squares.len()).zip(&self.frame.spreads) {
            zip(&mut squares, line).for_each(|(square, entry)| *square += (entry * scale).powi(2));
        }
        squares.into_iter().map(f64::sqrt).collect()
    }

    /// Carries the unknown from the end of a step to its start.
    fn step_back(&mut self, unknown: &mut [f64], step: &Step, resolvents: Option<&Resolvents>) {
        if !self.is_smooth() && !step.kicks.is_empty() {
            // A kick changes the gradient by a term of mean zero, which is removed to lower the
            // variance.
            self.move_to(&step.to);
            self.add_curvature(&step.kicks.iter().map(|kick| -kick).collect::<Vec<_>>(), unknown);
        }
        let (Step { from, to, lengths, .. }, before) = (step, unknown.to_vec());
        if self.ros2(unknown, Span { from, to, lengths }, resolvents) {
            return;
        }
        // Where stiffness set the path's step, that step is too long for the adjoint.
        unknown.copy_from_slice(&before);
        let between =
            |share: f64| from.iter().zip(to).map(|(a, b)| a + share * (b - a)).collect::<Vec<_>>();
        let lengths = &lengths.iter().map(|h| h / 3.0).collect::<Vec<_>>();
        for pair in [to, &between(2.0 / 3.0), &between(1.0 / 3.0), from].windows(2) {
            self.ros2(unknown, Span { from: pair[1], to: pair[0], lengths }, resolvents);
        }
    }

    fn node(&mut self, unknown: &[f64]) -> Node {
        let costates = self.costates(unknown);
        let (excess, mut errors) =
            (excess(self.system, &self.x, &self.rates, &costates), costates.clone());
        axpy(&mut errors, -1.0, &self.system.scratch.costates);
        Node { controls: self.system.controls.clone(), costates, errors, excess }
    }
}

/// The node at the start of each step of `tape`. Beyond a path's end the policy's value is trusted.
pub fn solve(
    frame: &Frame,
    system: &mut ClosedLoop,
    resolvents: Option<&Resolvents>,
    tape: &[Step],
) -> Result<Vec<Node>, Cancelled> {
    let spreads = match (system.policy, frame.problem.noise()) {
        (Policy::Network(network, _), Some(noise)) => network.spreads(noise),
        _ => Vec::new(),
    };
    let mut equation =
        Equation { frame, system, spreads, x: Vec::new(), rates: Vec::new(), slopes: Vec::new() };
    let (count, mut all) = (tape[0].paths.len(), vec![0.0; tape[0].from.len()]);
    if !equation.is_smooth() {
        tape.iter().for_each(|step| batch::scatter(&mut all, count, &step.paths, &step.to));
        all = equation.system.costates(&[], &all).to_vec();
    }
    let mut nodes = Vec::with_capacity(tape.len());
    for step in tape.iter().rev() {
        progress::report("solving the adjoint", nodes.len(), Some(tape.len()))?;
        let mut unknown = batch::gather(&all, count, &step.paths);
        equation.step_back(&mut unknown, step, resolvents);
        nodes.push(equation.node(&unknown));
        batch::scatter(&mut all, count, &step.paths, &unknown);
    }
    nodes.reverse();
    Ok(nodes)
}
