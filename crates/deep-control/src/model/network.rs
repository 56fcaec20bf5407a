//! An architecture with its parameters.

use std::sync::OnceLock;

use core_linalg::check;
use core_linalg::random::Stream;

use crate::{Activation, Architecture, Error, Field, Flow, Scaling, Stage};

/// A function from inputs to outputs: an [`Architecture`], its parameters and its units.
#[derive(Clone, Debug)]
pub struct Network {
    architecture: Architecture,
    parameters: Vec<f64>,
    /// The parameters in single precision, once they have been needed.
    rounded: OnceLock<Vec<f32>>,
    pub(crate) input_scaling: Scaling,
    pub(crate) output_scaling: Scaling,
    notes: String,
}

impl Network {
    /// The network with these parameters, stage after stage, which scales nothing.
    pub fn new(architecture: &Architecture, parameters: Vec<f64>) -> Result<Self, Error> {
        check::length("parameters", parameters.len(), architecture.parameters())?;
        check::finite_slice("parameters", &parameters)?;
        Ok(Self::unscaled(architecture, parameters))
    }

    /// A network to start training from: random weights, and the guess of a user's field.
    pub fn random(architecture: &Architecture, seed: u64) -> Self {
        let mut parameters = vec![0.0; architecture.parameters()];
        let mut stream = Stream::new(seed, 0);
        let layers = architecture.layers();
        for layer in layers.iter().filter(|layer| layer.varies() || layer.index == 0) {
            let theta = &mut parameters[layer.parameters.clone()];
            let (activation, size) = match layer.stage {
                Stage::Dense { activation, .. } => (*activation, 1.0),
                // Over a long horizon, weights of the usual size would blow the state up.
                Stage::Flow(Flow { field: Field::Neural(activation), horizon, .. }) => {
                    (*activation, horizon.max(1.0).recip())
                }
                Stage::Flow(Flow { field: Field::Custom(dynamics), .. }) => {
                    theta.copy_from_slice(dynamics.guess());
                    continue;
                }
                Stage::Resize { .. } => continue,
            };
            stream.fill_normal(theta);
            let (weights, biases) = theta.split_at_mut(layer.inputs * layer.outputs);
            let spread = size * activation.gain() / (layer.inputs as f64).sqrt();
            weights.iter_mut().for_each(|weight| *weight *= spread);
            let spread = if activation == Activation::Identity { 0.0 } else { 0.5 * spread };
            biases.iter_mut().for_each(|bias| *bias *= spread);
        }
        Self::unscaled(architecture, parameters)
    }

    fn unscaled(architecture: &Architecture, parameters: Vec<f64>) -> Self {
        Self {
            architecture: architecture.clone(),
            parameters,
            rounded: OnceLock::new(),
            input_scaling: Scaling::identity(architecture.inputs()),
            output_scaling: Scaling::identity(architecture.outputs()),
            notes: String::new(),
        }
    }

    /// This network's shape and units with other parameters.
    pub fn with_parameters(&self, parameters: Vec<f64>) -> Result<Self, Error> {
        Ok(self.with_own_units(Self::new(&self.architecture, parameters)?))
    }

    fn with_own_units(&self, other: Self) -> Self {
        let (input_scaling, output_scaling) =
            (self.input_scaling.clone(), self.output_scaling.clone());
        Self { input_scaling, output_scaling, notes: self.notes.clone(), ..other }
    }

    /// Attaches text of the caller's, such as the names of classes, which is saved with the network.
    pub fn with_notes(self, notes: impl Into<String>) -> Self {
        Self { notes: notes.into(), ..self }
    }

    /// The text from [`with_notes`](Self::with_notes).
    pub fn notes(&self) -> &str {
        &self.notes
    }

    /// The shape.
    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    /// The parameters, stage after stage: see [`Architecture::parameters_of`].
    pub fn parameters(&self) -> &[f64] {
        &self.parameters
    }

    /// The units of the inputs.
    pub fn input_scaling(&self) -> &Scaling {
        &self.input_scaling
    }

    /// The units of the outputs.
    pub fn output_scaling(&self) -> &Scaling {
        &self.output_scaling
    }

    pub(crate) fn weights(&self) -> Weights<'_> {
        Weights { exact: &self.parameters, rounded: &self.rounded }
    }

    /// The network with each step of each flow cut into `factor` steps that keep its parameters.
    ///
    /// It follows the same differential equation more closely, and is a start for more training.
    pub fn refine(&self, factor: usize) -> Result<Self, Error> {
        check::at_least("factor", factor, 1)?;
        self.refine_where(factor, |_| true)
    }

    /// As [`Self::refine`], for the flows that are `chosen`.
    pub(crate) fn refine_where(
        &self,
        factor: usize,
        chosen: fn(&Flow) -> bool,
    ) -> Result<Self, Error> {
        let old = &self.architecture;
        let stages = old.stages().iter().map(|stage| match stage {
            Stage::Flow(flow) if chosen(flow) => {
                Stage::Flow(Flow { layers: flow.layers.saturating_mul(factor), ..flow.clone() })
            }
            other => other.clone(),
        });
        let architecture = Architecture::new(old.inputs(), stages)?.with_precision(old.precision());
        let mut parameters = Vec::with_capacity(architecture.parameters());
        for layer in old.layers() {
            let cuts = if layer.stage.flow().is_some_and(chosen) { factor } else { 1 };
            let copies = if layer.varies() { cuts } else { usize::from(layer.index == 0) };
            (0..copies).for_each(|_| parameters.extend(&self.parameters[layer.parameters.clone()]));
        }
        Ok(self.with_own_units(Self::unscaled(&architecture, parameters)))
    }
}

/// Parameters, and a place for their copy in single precision.
#[derive(Clone, Copy)]
pub(crate) struct Weights<'a> {
    pub exact: &'a [f64],
    pub rounded: &'a OnceLock<Vec<f32>>,
}

impl<'a> Weights<'a> {
    pub fn single(self) -> &'a [f32] {
        self.rounded.get_or_init(|| self.exact.iter().map(|&weight| weight as f32).collect())
    }
}
