//! A problem under a policy, on batches of states.

use crate::feedback::law::{Policy, Scratch};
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

    /// The gradients of the policy's value function.
    pub fn costates(&mut self, x: &[f64]) -> &[f64] {
        self.policy.costates(x, &mut self.scratch);
        &self.scratch.costates
    }
}
