//! Dynamics and running cost, traced or as a black box.

use std::fmt;
use std::sync::Arc;

use core_linalg::trace::{self, Function, TraceError, Workspace};

use crate::batch;

/// The step of a central difference, relative to the entry's size: about the cube root of the
/// rounding.
const DIFFERENCE_STEP: f64 = 1e-5;

/// A model that cannot be traced, such as a table or a foreign simulator.
///
/// Prefer [`ProblemBuilder::trace`](crate::ProblemBuilder::trace) where you can: traced models
/// run in SIMD lanes, have exact derivatives, and give laws that can be saved and exported.
pub trait Model: Send + Sync {
    /// Writes the dynamics `g(state, control)` to `velocity`, and returns the running cost `f`.
    fn evaluate(&self, state: &[f64], control: &[f64], velocity: &mut [f64]) -> f64;

    /// Writes the gradient of `weight · f + costate · g` by the state and then by the control,
    /// and returns `true`. The default returns `false`, and central differences stand in.
    #[allow(unused_variables, reason = "the names document the arguments")]
    fn gradient(
        &self,
        state: &[f64],
        control: &[f64],
        costate: &[f64],
        weight: f64,
        gradient: &mut [f64],
    ) -> bool {
        false
    }
}

/// A user's [`Model`], with the scales that its finite differences need.
#[derive(Clone)]
pub(crate) struct BlackBox {
    pub model: Arc<dyn Model>,
    pub states: usize,
    /// The typical size of each state, then of each control.
    pub scales: Vec<f64>,
}

impl fmt::Debug for BlackBox {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("BlackBox")
    }
}

/// One sample, taken out of its batch for a black box.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sample {
    /// The state, then the control.
    pub point: Vec<f64>,
    pub costate: Vec<f64>,
    pub gradient: Vec<f64>,
    /// The gradient in the controls, kept while a second derivative is differenced.
    pub slope: Vec<f64>,
    velocity: Vec<f64>,
}

impl BlackBox {
    /// Takes sample `s` of the batches. `costate` may be empty.
    pub fn load(&self, sample: &mut Sample, [x, a, costate]: [&[f64]; 3], s: usize) {
        let count = x.len() / self.states;
        sample.point.clear();
        sample.point.extend(batch::sample(x, count, s).chain(batch::sample(a, count, s)));
        sample.costate.clear();
        sample.costate.extend(batch::sample(costate, count, s));
        sample.velocity.resize(self.states, 0.0);
        sample.gradient.resize(self.scales.len(), 0.0);
    }

    fn cost(&self, sample: &mut Sample) -> f64 {
        let (state, control) = sample.point.split_at(self.states);
        self.model.evaluate(state, control, &mut sample.velocity)
    }

    /// `weight · f + costate · g`.
    pub fn hamiltonian(&self, sample: &mut Sample, weight: f64) -> f64 {
        let cost = weight * self.cost(sample);
        sample.costate.iter().zip(&sample.velocity).fold(cost, |sum, (p, g)| sum + p * g)
    }

    /// A step for a central difference in entry `i`, of about `relative` times its size.
    pub fn step(&self, sample: &Sample, i: usize, relative: f64) -> f64 {
        relative * self.scales[i].max(if i < self.states { 0.0 } else { sample.point[i].abs() })
    }

    /// Fills the sample's gradient, from entry `first` on.
    pub fn differentiate(&self, sample: &mut Sample, weight: f64, first: usize) {
        let (state, control) = sample.point.split_at(self.states);
        if self.model.gradient(state, control, &sample.costate, weight, &mut sample.gradient) {
            return;
        }
        for i in first..self.scales.len() {
            let (center, step) = (sample.point[i], self.step(sample, i, DIFFERENCE_STEP));
            let [above, below] = [center + step, center - step].map(|moved| {
                sample.point[i] = moved;
                self.hamiltonian(sample, weight)
            });
            sample.point[i] = center;
            sample.gradient[i] = (above - below) / ((center + step) - (center - step));
        }
    }

    fn evaluate(&self, sample: &mut Sample, x: &[f64], a: &[f64], out: &mut [f64]) {
        let count = x.len() / self.states;
        for s in 0..count {
            self.load(sample, [x, a, &[]], s);
            out[self.states * count + s] = self.cost(sample);
            batch::set_sample(out, count, s, &sample.velocity);
        }
    }
}

/// The working memory of either kind of model.
#[derive(Debug, Default)]
pub(crate) struct Scratch {
    pub workspace: Workspace,
    pub sample: Sample,
}

/// What a problem evaluates.
#[derive(Clone, Debug)]
pub(crate) enum Equations {
    Traced {
        /// From state and control to `g`, then `f`.
        model: Function,
        /// From state, control, costate and weight to the Hamiltonian's gradient.
        gradient: Function,
    },
    BlackBox(BlackBox),
}

impl Equations {
    pub fn traced(model: Function) -> Result<Self, TraceError> {
        let (states, controls) = (model.arguments()[0], model.arguments()[1]);
        let gradient =
            Function::trace([states, controls, states, 1], |[x, a, costate, weight]| {
                trace::vjp(&model.call(&[x, a]), &[costate, weight].concat(), &[x, a].concat())
            })?;
        Ok(Self::Traced { model, gradient })
    }

    pub fn evaluate(&self, scratch: &mut Scratch, x: &[f64], a: &[f64], out: &mut [f64]) {
        match self {
            Self::Traced { model, .. } => {
                let count = x.len() / model.arguments()[0];
                model.eval_block(&mut scratch.workspace, count, &[x, a], out);
            }
            Self::BlackBox(model) => model.evaluate(&mut scratch.sample, x, a, out),
        }
    }
}
