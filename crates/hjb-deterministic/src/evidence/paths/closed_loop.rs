//! A problem under a policy, on batches of states.

use crate::batch;
use crate::law::{Policy, Scratch};
use crate::{Evaluator, Problem};

/// The closed loop, with what its last evaluation left behind.
pub struct ClosedLoop<'a> {
    pub problem: &'a Problem,
    pub policy: &'a Policy,
    pub evaluator: Evaluator<'a>,
    pub scratch: Scratch,
    pub controls: Vec<f64>,
}

impl<'a> ClosedLoop<'a> {
    pub fn new(problem: &'a Problem, policy: &'a Policy) -> Self {
        let (evaluator, scratch) = (problem.evaluator(), Scratch::default());
        Self { problem, policy, evaluator, scratch, controls: Vec::new() }
    }

    /// Writes the rows of the dynamics, then the row of the running cost.
    pub fn evaluate(&mut self, x: &[f64], out: &mut [f64]) {
        self.controls.resize((out.len() - x.len()) * self.problem.controls(), 0.0);
        self.policy.control(x, &mut self.controls, &mut self.scratch);
        self.evaluator.evaluate(x, &self.controls, out);
    }

    /// How far the Hamiltonian at `costates` is above its least, given the last evaluation's `rates`.
    pub fn excess(&mut self, x: &[f64], rates: &[f64], costates: &[f64]) -> Vec<f64> {
        let (mut best, mut change) = (self.controls.clone(), rates.to_vec());
        self.evaluator.minimize(x, costates, &mut best);
        self.evaluator.evaluate(x, &best, &mut change);
        change.iter_mut().zip(rates).for_each(|(best, own)| *best = own - *best);
        let mut excess = batch::dots(costates, &change, rates.len() - x.len());
        core_linalg::simd::axpy(&mut excess, 1.0, &change[x.len()..]);
        excess
    }

    /// The gradients of the policy's value function.
    pub fn costates(&mut self, x: &[f64]) -> &[f64] {
        self.policy.costates(x, &mut self.scratch);
        &self.scratch.costates
    }
}
