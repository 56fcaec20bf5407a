//! A problem's functions on batches of states.

use super::Problem;
use crate::batch;
use crate::hamiltonian::MinimizerWorkspace;
use crate::model::{Equations, Scratch};

/// Evaluates a problem on [batches](crate#batches), and allocates nothing once it has warmed up.
///
/// This is the inner loop of the solvers: NaN is passed on, and slices of the wrong length panic.
#[derive(Debug)]
pub struct Evaluator<'a> {
    problem: &'a Problem,
    scratch: Scratch,
    minimizer: MinimizerWorkspace,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(problem: &'a Problem) -> Self {
        Self { problem, scratch: Scratch::default(), minimizer: MinimizerWorkspace::default() }
    }

    /// Writes the rows of the dynamics `g`, then the row of the running cost `f`.
    pub fn evaluate(&mut self, x: &[f64], a: &[f64], out: &mut [f64]) {
        self.problem.equations().evaluate(&mut self.scratch, x, a, out);
    }

    /// Writes the gradient of `weight · f + costate · g`: the rows by the state, then those by
    /// the control.
    pub fn hamiltonian_gradient(
        &mut self,
        x: &[f64],
        a: &[f64],
        costate: &[f64],
        weight: f64,
        out: &mut [f64],
    ) {
        let count = x.len() / self.problem.states();
        let Scratch { workspace, sample } = &mut self.scratch;
        match self.problem.equations() {
            Equations::Traced { gradient, .. } => {
                gradient.eval_block(workspace, count, &[x, a, costate, &[weight]], out);
            }
            Equations::BlackBox(model) => {
                for s in 0..count {
                    model.load(sample, [x, a, costate], s);
                    model.differentiate(sample, weight, 0);
                    batch::set_sample(out, count, s, &sample.gradient);
                }
            }
        }
    }

    /// Writes the controls that minimise `f + costate · g` within their bounds, or NaN where
    /// there is no minimum.
    pub fn minimize(&mut self, x: &[f64], costate: &[f64], a: &mut [f64]) {
        self.problem.minimizer().minimize(x, costate, a, &mut self.minimizer);
    }
}
