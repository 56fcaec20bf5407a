//! One step of the controlled system.

use std::ops::Range;

use crate::{Field, Flow, Stage};

/// The map `X[k+1] = F(X[k], θ[k])`: a dense stage, a change of width, or one step of a flow.
#[derive(Clone, Debug)]
pub(crate) struct Layer<'a> {
    pub stage: &'a Stage,
    /// Its place within the stage.
    pub index: usize,
    pub inputs: usize,
    pub outputs: usize,
    /// Where `θ[k]` lies among the network's parameters.
    pub parameters: Range<usize>,
}

impl Layer<'_> {
    /// The step of a flow. Other layers count as one unit of time.
    pub fn duration(&self) -> f64 {
        self.stage.flow().map_or(1.0, |flow| flow.horizon / flow.layers as f64)
    }

    /// When the step begins, on its flow's clock.
    pub fn time(&self) -> f64 {
        self.index as f64 * self.duration()
    }

    /// Whether this is a step of a flow whose parameters change with time.
    pub fn varies(&self) -> bool {
        self.stage.flow().is_some_and(|flow| !flow.shared)
    }

    pub fn ends_stage(&self) -> bool {
        self.index + 1 == self.stage.layers()
    }

    /// The rows of the tape from this layer's input up to its output: for each stage of a
    /// Runge-Kutta step, a point and the slope there.
    pub fn tape_rows(&self) -> usize {
        self.inputs * self.stage.flow().map_or(1, |flow| 2 * flow.scheme.stages().len())
    }

    /// About how many nanoseconds a sample takes, forward and back.
    pub fn cost(&self) -> f64 {
        let neural = self.outputs as f64 * (0.5 + self.inputs as f64 / 16.0);
        match self.stage {
            Stage::Dense { .. } => neural,
            Stage::Resize { .. } => 0.1 * self.outputs as f64,
            Stage::Flow(Flow { field, scheme, .. }) => {
                let slope = match field {
                    Field::Neural(_) => neural,
                    Field::Custom(dynamics) if dynamics.constants() < self.parameters.len() => {
                        20.0 + self.parameters.len() as f64 / 8.0
                    }
                    Field::Custom(dynamics) => {
                        let operations = dynamics.function().map_or(200, |f| f.operations());
                        (operations + self.inputs + self.parameters.len()) as f64 / 2.0
                    }
                };
                slope * scheme.stages().len() as f64
            }
        }
    }
}
