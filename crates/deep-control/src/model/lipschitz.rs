//! How far a change of the input can move the output.

use core_linalg::{dense, progress};
use faer::{Mat, MatRef};

use super::Layer;
use crate::finite::finite;
use crate::{Activation, Error, Field, Flow, Network, Stage};

impl Network {
    /// A number `C` with `|f(x) - f(x')| ≤ C |x - x'|` for all inputs, in the Euclidean norm and
    /// the user's units.
    ///
    /// It is the product of each layer's bound, and can be far above the true constant.
    pub fn lipschitz_bound(&self) -> Result<f64, Error> {
        let architecture = self.architecture();
        let layers = architecture.layers();
        let (mut bound, mut slope, mut stage) = (1.0, 0.0, 0);
        for (k, layer) in layers.iter().enumerate() {
            progress::report("bounding layers", k, Some(layers.len()))?;
            let before = (k == 0).then(|| self.input_scaling.inverse());
            let after = (k + 1 == layers.len()).then(|| self.output_scaling.spread());
            let largest = |units: Option<&[f64]>| {
                units.map_or(1.0, |units| units.iter().copied().fold(0.0, f64::max))
            };
            let units = largest(before) * largest(after);
            bound *= match layer.stage {
                Stage::Dense { activation: Activation::Identity, .. } => {
                    self.norm(layer, before, after)
                }
                Stage::Dense { activation, .. } => {
                    activation.lipschitz() * self.norm(layer, before, None) * largest(after)
                }
                Stage::Resize { .. } => units,
                Stage::Flow(Flow { field: Field::Custom(_), .. }) => {
                    return Err(Error::NoLipschitzBound { stage });
                }
                Stage::Flow(Flow { field: Field::Neural(activation), scheme, .. }) => {
                    if layer.varies() || layer.index == 0 {
                        slope = layer.duration()
                            * activation.lipschitz()
                            * self.norm(layer, None, None);
                    }
                    // The scheme applied to x' = slope x, whose coefficients are not negative.
                    let (mut previous, mut growth) = (0.0, 1.0);
                    for stage in scheme.stages() {
                        previous = slope * (1.0 + stage.offset * previous);
                        growth += stage.weight * previous;
                    }
                    growth * units
                }
            };
            stage += usize::from(layer.ends_stage());
        }
        finite("the Lipschitz bound", bound)
    }

    /// The spectral norm of a layer's weights, with its columns and rows scaled.
    fn norm(&self, layer: &Layer, columns: Option<&[f64]>, rows: Option<&[f64]>) -> f64 {
        let weights = &self.parameters()[layer.parameters.clone()][..layer.outputs * layer.inputs];
        let weights = MatRef::from_row_major_slice(weights, layer.outputs, layer.inputs);
        let factor = |units: Option<&[f64]>, i: usize| units.map_or(1.0, |units| units[i]);
        let scaled = Mat::from_fn(layer.outputs, layer.inputs, |i, j| {
            factor(rows, i) * weights[(i, j)] * factor(columns, j)
        });
        dense::spectral_norm(scaled.as_ref()).unwrap_or(f64::INFINITY)
    }
}
