//! The shape of a network.

use std::ops::Range;
use std::sync::Arc;

use core_linalg::check::{self, InputError};
use core_linalg::dynamics::Scheme;
use serde::{Deserialize, Serialize};

use super::Layer;
use crate::{Activation, Error, Field};

/// A part of a network, which takes the state that the part before it leaves.
#[derive(Clone, Debug)]
pub enum Stage {
    /// `σ(W X + b)`: a layer of a plain network, a lift or a read-out. The parameters are the rows
    /// of `W`, then `b`.
    Dense {
        /// The number of units.
        outputs: usize,
        /// `σ`.
        activation: Activation,
    },
    /// Pads the state with zeros or keeps its first components. It has no parameters.
    Resize {
        /// The new length.
        outputs: usize,
    },
    /// Follows a differential equation.
    Flow(Flow),
}

/// The solution of `X' = f(X, θ(t), t)` at a horizon, by equal steps that are the layers.
#[derive(Clone, Debug)]
pub struct Flow {
    /// `f`.
    pub field: Field,
    /// The number of steps.
    pub layers: usize,
    /// The final time.
    pub horizon: f64,
    /// The Runge-Kutta scheme. Every stage of a step uses that step's parameters.
    pub scheme: Scheme,
    /// Whether one `θ` serves every layer. Otherwise the parameters are listed layer by layer.
    pub shared: bool,
}

impl Flow {
    /// The layers of a ResNet that suit most tables of data.
    pub const USUAL_LAYERS: usize = 3;

    /// The horizon that goes with those.
    pub const USUAL_HORIZON: f64 = 2.0;

    /// The steps from which to start on an equation. Training halves them while they bias its constants.
    pub const USUAL_STEPS: usize = 20;

    /// The slides' ResNet: Euler steps of `σ(W X + b)` up to time one, each with its own weights.
    pub fn resnet(activation: Activation, layers: usize) -> Self {
        let field = Field::Neural(activation);
        Self { field, layers, horizon: 1.0, scheme: Scheme::Euler, shared: false }
    }

    /// An ordinary differential equation with constant parameters, by `layers` steps of RK4.
    pub fn ode(field: Field, horizon: f64, layers: usize) -> Self {
        Self { field, layers, horizon, scheme: Scheme::Rk4, shared: true }
    }

    /// Whether it stands for the solution of a user's equation. A flow by a lower order, or with
    /// parameters for each layer, is a discrete model whose steps are kept.
    pub(crate) fn is_equation(&self) -> bool {
        matches!(self.field, Field::Custom(_)) && self.shared && self.scheme == Scheme::Rk4
    }

    /// The number of different `θ`.
    pub fn controls(&self) -> usize {
        if self.shared { 1 } else { self.layers }
    }
}

/// The format in which states and costates are computed. Parameters are always kept in `f64`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Precision {
    /// `f64`.
    #[default]
    Double,
    /// `f32`, which is up to twice as fast.
    Single,
}

/// A valid sequence of stages.
#[derive(Clone, Debug)]
pub struct Architecture {
    stages: Arc<[Stage]>,
    /// The width of the state, and the number of parameters so far, before each stage and at the end.
    bounds: Arc<[(usize, usize)]>,
    precision: Precision,
}

impl Architecture {
    /// Chains `stages` after `inputs` inputs.
    pub fn new(inputs: usize, stages: impl IntoIterator<Item = Stage>) -> Result<Self, Error> {
        let stages: Arc<[Stage]> = stages.into_iter().collect();
        check::at_least("inputs", inputs, 1)?;
        check::not_empty("stages", stages.len())?;
        let mut bounds = vec![(inputs, 0usize)];
        let mut bytes = 512.0 * inputs as f64;
        for (index, stage) in stages.iter().enumerate() {
            let (width, before) = bounds[index];
            let (outputs, parameters) = stage
                .size(width)
                .map_err(|error| error.fault.of(format!("{} of stage {index}", error.name)))?;
            // Each layer needs its `Layer`, and a cache line for each unit at each Runge-Kutta stage.
            let layers = stage.layers() as f64;
            bytes += 8.0 * parameters as f64 + layers * (64.0 + 512.0 * outputs as f64);
            bounds.push((outputs, before.saturating_add(parameters)));
        }
        check::memory("the network", bytes)?;
        Ok(Self { stages, bounds: bounds.into(), precision: Precision::Double })
    }

    /// A plain network (the survey's equations 3.5 to 3.7) with a linear read-out.
    pub fn plain(
        inputs: usize,
        hidden: &[usize],
        outputs: usize,
        activation: Activation,
    ) -> Result<Self, Error> {
        let hidden = hidden.iter().map(|&outputs| Stage::Dense { outputs, activation });
        Self::new(inputs, hidden.chain([Stage::linear(outputs)]))
    }

    /// For each of `widths`, a linear lift to it and then `flow`; at the end, a linear read-out.
    pub fn residual(
        inputs: usize,
        widths: &[usize],
        outputs: usize,
        flow: &Flow,
    ) -> Result<Self, Error> {
        let stages =
            widths.iter().flat_map(|&width| [Stage::linear(width), Stage::Flow(flow.clone())]);
        Self::new(inputs, stages.chain([Stage::linear(outputs)]))
    }

    /// A width that suits `samples` samples: from 16 to 128, growing with the data's columns as far
    /// as there are twelve samples for each unit.
    pub fn usual_width(samples: usize, inputs: usize, outputs: usize) -> usize {
        let wanted = (inputs.max(outputs) as f64).max((samples as f64).sqrt() / 2.0);
        let width = wanted.min(samples as f64 / 12.0).clamp(16.0, 128.0);
        (width.ceil() as usize).next_multiple_of(8)
    }

    /// The same shape, computed in another precision.
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// The format in which states and costates are computed.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// The stages.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// The length of an input.
    pub fn inputs(&self) -> usize {
        self.bounds[0].0
    }

    /// The length of an output.
    pub fn outputs(&self) -> usize {
        self.bounds[self.stages.len()].0
    }

    /// The number of parameters.
    pub fn parameters(&self) -> usize {
        self.bounds[self.stages.len()].1
    }

    /// Where the parameters of a stage lie among the network's. Panics if there is no such stage.
    pub fn parameters_of(&self, stage: usize) -> Range<usize> {
        self.bounds[stage].1..self.bounds[stage + 1].1
    }

    /// The width of the state that enters a stage. Panics past the end of the last.
    pub fn width_before(&self, stage: usize) -> usize {
        self.bounds[stage].0
    }

    /// Whether a user's field is among the stages, so that states and parameters have units.
    pub(crate) fn is_physical(&self) -> bool {
        self.stages
            .iter()
            .any(|stage| matches!(stage, Stage::Flow(Flow { field: Field::Custom(_), .. })))
    }

    /// With a user's field, the size that each parameter is expected to have: that of its guess, or
    /// one if that is zero or it is a weight.
    pub(crate) fn natural_sizes(&self) -> Option<Vec<f64>> {
        let mut sizes = self.is_physical().then(|| vec![1.0; self.parameters()])?;
        for (index, stage) in self.stages.iter().enumerate() {
            if let Stage::Flow(Flow { field: Field::Custom(dynamics), .. }) = stage {
                let guesses = dynamics.guess().iter().enumerate().cycle();
                for (size, (j, guess)) in sizes[self.parameters_of(index)].iter_mut().zip(guesses) {
                    if j < dynamics.constants() && *guess != 0.0 {
                        *size = guess.abs();
                    }
                }
            }
        }
        Some(sizes)
    }

    /// The stages, unrolled.
    pub(crate) fn layers(&self) -> Vec<Layer<'_>> {
        let mut layers = Vec::with_capacity(self.stages.iter().map(Stage::layers).sum());
        for (stage, ends) in self.stages.iter().zip(self.bounds.windows(2)) {
            let [(inputs, start), (outputs, end)] = [ends[0], ends[1]];
            let controls = stage.flow().map_or(1, Flow::controls);
            let size = (end - start) / controls;
            layers.extend((0..stage.layers()).map(|index| {
                let start = start + size * index.min(controls - 1);
                Layer { stage, index, inputs, outputs, parameters: start..start + size }
            }));
        }
        layers
    }
}

impl Stage {
    /// `W X + b`.
    pub fn linear(outputs: usize) -> Self {
        Self::Dense { outputs, activation: Activation::Identity }
    }

    pub(crate) fn flow(&self) -> Option<&Flow> {
        if let Self::Flow(flow) = self { Some(flow) } else { None }
    }

    pub(crate) fn layers(&self) -> usize {
        self.flow().map_or(1, |flow| flow.layers)
    }

    /// Checks the stage, and returns its numbers of outputs and of parameters.
    fn size(&self, inputs: usize) -> Result<(usize, usize), InputError> {
        let (outputs, parameters) = match self {
            Self::Dense { outputs, .. } => {
                (*outputs, outputs.saturating_mul(inputs.saturating_add(1)))
            }
            Self::Resize { outputs } => (*outputs, 0),
            Self::Flow(flow) => {
                check::at_least("layers", flow.layers, 1)?;
                check::positive("horizon", flow.horizon)?;
                if let Field::Custom(dynamics) = &flow.field {
                    check::length("the state", inputs, dynamics.states())?;
                    check::finite_slice("guess", dynamics.guess())?;
                }
                (inputs, flow.field.parameters(inputs).saturating_mul(flow.controls()))
            }
        };
        check::at_least("width", outputs, 1)?;
        Ok((outputs, parameters))
    }
}
