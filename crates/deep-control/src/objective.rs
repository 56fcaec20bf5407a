//! What training minimises.

use core_linalg::simd::{Real, axpy, dot};
use core_linalg::trace::Function;

use crate::model::Layer;

/// How far an output is from its target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// The mean over the outputs of the squared error, in the network's units.
    #[default]
    Squared,
    /// The cross-entropy of the outputs' softmax. Each target is a row of probabilities.
    CrossEntropy,
}

impl Loss {
    /// Every loss.
    pub const ALL: [Self; 2] = [Self::Squared, Self::CrossEntropy];

    /// The name in lower case.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Squared => "squared",
            Self::CrossEntropy => "cross_entropy",
        }
    }
}

/// The functional of the survey's equation 3.9 and the slides' equation 6, per sample:
///
/// ```text
/// J = mean of (loss + ∫ state_cost |X|² + running_cost(X, y, t) dt)
///     + weight_decay ∫ |θ|² dt + smoothness ∫ |θ'|² dt
/// ```
///
/// The integrals are sums over the steps of each flow, with the state at the start of a step. For
/// the weight decay, a dense stage counts as one unit of time.
#[derive(Clone, Debug, Default)]
pub struct Objective {
    /// The cost at the last layer.
    pub loss: Loss,
    /// The penalty on weights and biases. `None` lets [`Trainer::fit`](crate::Trainer::fit) choose
    /// it, and is zero everywhere else.
    pub weight_decay: Option<f64>,
    /// The penalty on the change of the parameters from one layer of a flow to the next.
    pub smoothness: f64,
    /// The penalty on the size of the state along each flow.
    pub state_cost: f64,
    /// A scalar function of the state, the sample's target and the time, paid along each flow.
    pub running_cost: Option<Function>,
}

impl Objective {
    /// Whether it is the loss alone.
    pub(crate) fn is_bare(&self) -> bool {
        let penalties = [self.weight_decay.unwrap_or(0.0), self.smoothness, self.state_cost];
        penalties == [0.0; 3] && self.running_cost.is_none()
    }
}

/// The terms of the objective that depend on the parameters alone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Penalty {
    pub weight_decay: f64,
    pub smoothness: f64,
}

impl Penalty {
    /// The penalty at `parameters`. Its gradient is added to `gradient`.
    pub fn add<T: Real>(
        self,
        layers: &[Layer],
        parameters: &[T],
        mut gradient: Option<&mut [T]>,
    ) -> f64 {
        let mut total = 0.0;
        for layer in layers {
            let here = layer.parameters.clone();
            if self.weight_decay > 0.0 {
                let (weight, theta) =
                    (self.weight_decay * layer.duration(), &parameters[here.clone()]);
                total += weight * dot(theta, theta).to_f64();
                if let Some(gradient) = gradient.as_deref_mut() {
                    axpy(&mut gradient[here.clone()], T::of(2.0 * weight), theta);
                }
            }
            if self.smoothness > 0.0 && layer.varies() && layer.index > 0 {
                let weight = self.smoothness / layer.duration();
                for now in here.clone() {
                    let change = (parameters[now] - parameters[now - here.len()]).to_f64();
                    total += weight * change * change;
                    if let Some(gradient) = gradient.as_deref_mut() {
                        gradient[now] += T::of(2.0 * weight * change);
                        gradient[now - here.len()] -= T::of(2.0 * weight * change);
                    }
                }
            }
        }
        total
    }

    /// The `c` for which a layer's share of the penalty is `c |θ|²` plus terms linear in its `θ`.
    pub fn curvature(self, layer: &Layer) -> f64 {
        let neighbours = u8::from(layer.index > 0) + u8::from(!layer.ends_stage());
        let links = if layer.varies() { f64::from(neighbours) } else { 0.0 };
        self.weight_decay * layer.duration() + links * self.smoothness / layer.duration()
    }
}
