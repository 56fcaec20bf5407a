//! What a law is made of: a value function, and a rule that turns it into controls.

use core_linalg::check::{self, InputError};
use core_linalg::simd;
use core_linalg::trace::{Function, Workspace};
use faer::{Accum, MatRef};
use serde::{Deserialize, Serialize};

use super::learned::{self, Learned};
use super::network::{Activations, Network, Origin};
use super::rollout::{self, Rollout};
use super::table::{ControlTable, ValueGrid};
use super::{Formulas, Inputs, Method};
use crate::batch;
use crate::c_source::code_size;
use crate::local::frame::{lifetime, noise_rate};
use crate::{Linearization, Minimizer, MinimizerWorkspace, Problem};

/// The linear law `control - gain · offset`, clipped to its bounds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Linear {
    pub control: Vec<f64>,
    /// Row by row, which makes it a batch with a sample for each state.
    pub gain: Vec<f64>,
    pub low: Vec<f64>,
    pub high: Vec<f64>,
}

impl Linear {
    fn controls(&self, offsets: &[f64], count: usize, out: &mut [f64]) {
        let states = offsets.len() / count;
        if count == 1 {
            let rows = self.gain.chunks_exact(states);
            out.iter_mut().zip(rows).for_each(|(out, row)| *out = simd::dot(row, offsets));
        } else {
            batch::transform(out, Accum::Replace, offsets, batch::rows(&self.gain, states), count);
        }
        for (k, line) in out.chunks_exact_mut(count).enumerate() {
            line.iter_mut()
                .for_each(|a| *a = (self.control[k] - *a).clamp(self.low[k], self.high[k]));
        }
    }

    /// Adds to `out` the change of `pull · controls` with the state. `pull` is used up.
    pub fn add_pullback(&self, controls: &[f64], pull: &mut [f64], out: &mut [f64]) {
        let count = controls.len() / self.control.len();
        let lines = pull.chunks_exact_mut(count).zip(controls.chunks_exact(count));
        for (k, (pull, controls)) in lines.enumerate() {
            let is_free = |a: f64| self.low[k] < a && a < self.high[k];
            pull.iter_mut().zip(controls).for_each(|(pull, &a)| *pull *= -f64::from(is_free(a)));
        }
        let gain = batch::rows(&self.gain, out.len() / count).transpose();
        batch::transform(out, Accum::Add, pull, gain, count);
    }
}

/// A feedback law, without its report.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Policy {
    Linear(Network, Linear),
    Network(Network, Minimizer),
    Grid(ValueGrid, Minimizer),
    Learned(Box<Learned>),
    Table(ControlTable),
    Formulas(Formulas),
    Rollout(Box<Rollout>),
}

/// The working memory of a [`Policy`].
#[derive(Debug, Default)]
pub struct Scratch {
    pub activations: Activations,
    pub costates: Vec<f64>,
    minimizer: MinimizerWorkspace,
    state: Vec<f64>,
    gradient: Vec<f64>,
    learned: learned::Memory,
    rollout: rollout::Memory,
    traced: Workspace,
}

/// Evaluates a function of the inputs, on one sample or a batch.
fn evaluate(function: &Function, inputs: Inputs, out: &mut [f64], workspace: &mut Workspace) {
    function.eval_block(workspace, out.len() / function.outputs(), &inputs.arguments(), out);
}

impl Network {
    /// The value function of the linearised problem.
    pub fn quadratic(problem: &Problem, local: &Linearization) -> Self {
        let (curvature, mut noise) = (local.curvature.as_ref(), 0.0);
        if let Some(matrix) = problem.noise() {
            // In discrete time it is felt a step later.
            let delay = f64::from(problem.clock() == crate::Clock::Discrete);
            noise = noise_rate(local, matrix) * (-problem.discount_rate() * delay).exp();
        }
        Self {
            origin: Origin { state: local.state.clone(), periods: problem.periods().to_vec() },
            level: (local.cost_rate + noise) * lifetime(problem),
            costate: local.costate.clone(),
            curvature: curvature.col_iter().flat_map(|column| column.iter().copied()).collect(),
            directions: Vec::new(),
            profiles: Vec::new(),
        }
    }
}

impl Policy {
    /// The LQR of the linearisation, with its gain multiplied by `boost`.
    pub fn lqr(problem: &Problem, local: &Linearization, boost: f64) -> Self {
        let (low, high) = problem.control_bounds();
        let gain = local.gain.row_iter().flat_map(|row| row.iter()).map(|k| boost * k).collect();
        let linear =
            Linear { control: local.control.clone(), gain, low: low.into(), high: high.into() };
        Self::Linear(Network::quadratic(problem, local), linear)
    }

    /// The law that never changes its control. Its value is zero.
    pub fn constant(control: &[f64], origin: &Origin) -> Self {
        let zeros = |lines: usize| vec![0.0; lines * origin.state.len()];
        let network = Network {
            origin: origin.clone(),
            level: 0.0,
            costate: zeros(1),
            curvature: zeros(origin.state.len()),
            directions: Vec::new(),
            profiles: Vec::new(),
        };
        let [control, low, high] = [(); 3].map(|()| control.to_vec());
        Self::Linear(network, Linear { gain: zeros(control.len()), control, low, high })
    }

    pub fn method(&self) -> Method {
        match self {
            Self::Linear(..) => Method::Lqr,
            Self::Network(..) | Self::Rollout(_) => Method::Network,
            Self::Grid(..) | Self::Table(_) => Method::Grid,
            Self::Learned(_) => Method::Plans,
            Self::Formulas(_) => Method::Paths,
        }
    }

    pub fn states(&self) -> usize {
        match self {
            Self::Linear(network, _) => network.states(),
            Self::Network(_, minimizer) | Self::Grid(_, minimizer) => minimizer.states(),
            Self::Learned(learned) => learned.states(),
            Self::Table(table) => table.states(),
            Self::Formulas(law) => law.states(),
            Self::Rollout(rollout) => rollout.network.states(),
        }
    }

    pub fn controls(&self) -> usize {
        match self {
            Self::Linear(_, linear) => linear.control.len(),
            Self::Network(_, minimizer) | Self::Grid(_, minimizer) => minimizer.controls(),
            Self::Learned(learned) => learned.network.outputs,
            Self::Table(table) => table.controls(),
            Self::Formulas(law) => law.control.outputs(),
            Self::Rollout(rollout) => rollout.act.outputs(),
        }
    }

    pub fn parameters(&self) -> usize {
        match self {
            Self::Learned(learned) => learned.parameters(),
            Self::Table(table) => table.parameters(),
            Self::Formulas(law) => law.parameters(),
            _ => 0,
        }
    }

    /// The end of the horizon, if the policy depends on the time.
    pub fn last_time(&self) -> Option<f64> {
        match self {
            Self::Learned(learned) => learned.last_time,
            Self::Table(table) => table.last_time(),
            Self::Formulas(law) => law.last_time,
            _ => None,
        }
    }

    /// Requires times within the horizon, if the policy depends on them.
    pub fn check_times(&self, times: Option<&[f64]>) -> Result<(), InputError> {
        check::finite_slice("time", times.unwrap_or_default())?;
        let Some(last) = self.last_time() else { return Ok(()) };
        check::length("time", usize::from(times.is_some()), 1)?;
        let outside = times.into_iter().flatten().find(|time| !(0.0..=last).contains(time));
        outside.map_or(Ok(()), |&time| {
            check::range("time", time, false, &format!("from 0 to the horizon, {last}"))
        })
    }

    /// Checks that the parts of a policy that was read from a file fit together.
    pub fn validate(&self) -> Result<(), InputError> {
        let (states, controls) = (self.states(), self.controls());
        check::not_empty("the state", states)?;
        check::not_empty("the control", controls)?;
        match self {
            Self::Linear(network, Linear { control, gain, low, high }) => {
                check::finite_slice("the control", control)?;
                check::finite_slice("the gain", gain)?;
                check::length("the gain", gain.len(), states * controls)?;
                let ordered = low.iter().zip(high).filter(|(low, high)| low <= high).count();
                check::length("the bounds", ordered.min(low.len()), controls)?;
                check::length("the bounds", low.len().max(high.len()), controls)?;
                network.validate(states)
            }
            Self::Network(network, _) => network.validate(states),
            Self::Grid(grid, _) => check::length("the grid's axes", grid.axes().len(), states),
            Self::Learned(learned) => learned.validate(),
            Self::Table(table) => table.validate(),
            Self::Formulas(law) => law.validate(),
            Self::Rollout(rollout) => rollout.validate(),
        }
    }

    /// About how many nanoseconds one sample of a batch takes.
    pub fn cost(&self) -> f64 {
        match self {
            Self::Linear(network, _) | Self::Network(network, _) => {
                0.1 * network.operations() as f64
            }
            Self::Grid(..) | Self::Table(_) => 50.0,
            Self::Learned(learned) => learned.cost(),
            Self::Formulas(law) => 0.1 * law.control.operations() as f64,
            Self::Rollout(rollout) => 0.1 * rollout.operations() as f64,
        }
    }

    /// About the bytes of its compiled C, tables and code, in `double`.
    pub fn size(&self) -> usize {
        let numbers = match self {
            Self::Linear(_, linear) => {
                linear.gain.len() + 3 * linear.control.len() + 2 * self.states()
            }
            Self::Network(network, _) => network.numbers(),
            Self::Rollout(rollout) => {
                return 8 * rollout.network.numbers() + code_size(rollout.traced_operations());
            }
            Self::Grid(grid, _) => grid.numbers(),
            Self::Table(table) => {
                let numbers = table.layers.iter().map(|layer| layer.controls.len()).sum::<usize>();
                return 8 * numbers + code_size(table.guard.operations());
            }
            Self::Learned(learned) => return learned::size(&learned.network, &learned.lookahead),
            Self::Formulas(law) => return code_size(law.control.operations()),
        };
        numbers * size_of::<f64>() + code_size(0)
    }

    /// The value at one state.
    pub fn value<'a>(&self, inputs: impl Into<Inputs<'a>>, scratch: &mut Scratch) -> f64 {
        let inputs @ Inputs { states: x, .. } = inputs.into();
        scratch.costates.resize(x.len(), 0.0);
        match self {
            Self::Table(table) => {
                let mut value = [0.0];
                table.gradients(inputs, &mut scratch.costates);
                table.values(inputs, &mut value);
                value[0]
            }
            Self::Learned(_) | Self::Formulas(_) => {
                let mut value = [0.0];
                self.batch_values(inputs, &mut value, scratch);
                value[0]
            }
            Self::Linear(network, _) | Self::Network(network, _) => {
                network.at(x, &mut scratch.costates, &mut scratch.activations)
            }
            Self::Rollout(rollout) => {
                rollout.network.at(x, &mut scratch.costates, &mut scratch.activations)
            }
            Self::Grid(grid, _) => {
                grid.gradient(x, &mut scratch.costates);
                grid.value(x)
            }
        }
    }

    /// Writes the values of a padded batch.
    pub fn batch_values<'a>(
        &self,
        inputs: impl Into<Inputs<'a>>,
        out: &mut [f64],
        scratch: &mut Scratch,
    ) {
        let inputs @ Inputs { states: x, .. } = inputs.into();
        match self {
            Self::Learned(learned) => learned.values(inputs, out, &mut scratch.learned),
            Self::Table(table) => table.values(inputs, out),
            Self::Formulas(law) => evaluate(&law.value, inputs, out, &mut scratch.traced),
            Self::Linear(network, _) | Self::Network(network, _) => {
                network.values(x, out, &mut scratch.activations);
            }
            Self::Rollout(rollout) => rollout.network.values(x, out, &mut scratch.activations),
            Self::Grid(grid, _) => {
                for (s, value) in out.iter_mut().enumerate() {
                    scratch.state.clear();
                    scratch.state.extend(batch::sample(x, x.len() / self.states(), s));
                    *value = grid.value(&scratch.state);
                }
            }
        }
    }

    /// The value at each row of `states`, of which there is at least one.
    pub fn values(&self, states: MatRef<f64>) -> Vec<f64> {
        let x = batch::padded(states);
        let mut values = vec![0.0; x.len() / states.ncols()];
        self.batch_values(&x, &mut values, &mut Scratch::default());
        values.truncate(states.nrows());
        values
    }

    /// Leaves in `scratch.costates` the gradients of the value, for one state or a padded batch.
    pub fn costates<'a>(&self, inputs: impl Into<Inputs<'a>>, scratch: &mut Scratch) {
        let inputs @ Inputs { states: x, .. } = inputs.into();
        let (states, count) = (self.states(), x.len() / self.states());
        scratch.costates.resize(x.len(), 0.0);
        match self {
            Self::Grid(grid, _) => {
                scratch.gradient.resize(states, 0.0);
                for s in 0..count {
                    scratch.state.clear();
                    scratch.state.extend(batch::sample(x, count, s));
                    grid.gradient(&scratch.state, &mut scratch.gradient);
                    crate::batch::set_sample(&mut scratch.costates, count, s, &scratch.gradient);
                }
            }
            Self::Learned(learned) => {
                learned.gradients(inputs, &mut scratch.costates, &mut scratch.learned)
            }
            Self::Table(table) => table.gradients(inputs, &mut scratch.costates),
            Self::Formulas(law) => {
                evaluate(&law.gradient, inputs, &mut scratch.costates, &mut scratch.traced);
            }
            Self::Rollout(rollout) => {
                rollout.network.gradients(x, &mut scratch.costates, &mut scratch.activations);
            }
            Self::Linear(network, _) | Self::Network(network, _) => {
                network.gradients(x, &mut scratch.costates, &mut scratch.activations);
            }
        }
    }

    /// Writes the controls for one state or a padded batch. A policy that acts on its costates leaves
    /// them in `scratch`.
    pub fn control<'a>(
        &self,
        inputs: impl Into<Inputs<'a>>,
        out: &mut [f64],
        scratch: &mut Scratch,
    ) {
        let inputs @ Inputs { states: x, .. } = inputs.into();
        match self {
            Self::Learned(learned) => learned.control(inputs, out, &mut scratch.learned),
            Self::Table(table) => table.act(inputs, out, &mut scratch.state, &mut scratch.traced),
            Self::Formulas(law) => evaluate(&law.control, inputs, out, &mut scratch.traced),
            Self::Rollout(rollout) => rollout.control(x, out, &mut scratch.rollout),
            Self::Linear(network, linear) => {
                self.costates(x, scratch);
                linear.controls(&scratch.activations.offsets, x.len() / network.states(), out);
            }
            Self::Network(_, minimizer) | Self::Grid(_, minimizer) => {
                self.costates(x, scratch);
                minimizer.minimize(x, &scratch.costates, out, &mut scratch.minimizer);
            }
        }
    }
}
