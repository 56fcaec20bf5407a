//! The Hamiltonian as a function of the controls, with its first two derivatives.

use core_linalg::trace::{self, Function, TraceError};
use serde::{Deserialize, Serialize};

use crate::model::{BlackBox, Sample, Scratch};

/// The relative step that differences a black box's gradient, which may itself be a difference.
const DIFFERENCE_STEP: f64 = 1e-4;

/// The functions take a state, a control and a costate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Objective {
    Traced {
        value: Function,
        /// The value, the gradient, and the rows of the second derivative.
        expansion: Function,
    },
    #[serde(skip)]
    BlackBox(BlackBox),
}

/// The value, gradient and second derivative in the controls of a black box's sample.
fn expand(model: &BlackBox, sample: &mut Sample, mut write: impl FnMut(usize, f64)) {
    let (d, m) = (model.states, model.scales.len() - model.states);
    write(0, model.hamiltonian(sample, 1.0));
    model.differentiate(sample, 1.0, d);
    sample.slope.clear();
    sample.slope.extend_from_slice(&sample.gradient[d..]);
    for j in 0..m {
        write(1 + j, sample.slope[j]);
        let (center, step) = (sample.point[d + j], model.step(sample, d + j, DIFFERENCE_STEP));
        sample.point[d + j] += step;
        model.differentiate(sample, 1.0, d);
        sample.point[d + j] = center;
        for i in 0..m {
            write(1 + m + i * m + j, (sample.gradient[d + i] - sample.slope[i]) / step);
        }
    }
}

impl Objective {
    pub fn traced(value: &Function) -> Result<Self, TraceError> {
        let sizes = [0, 1, 2].map(|argument| value.arguments()[argument]);
        let expansion = Function::trace(sizes, |arguments| {
            let value = value.call(&arguments)[0];
            let slope = trace::gradient(value, arguments[1]);
            let curvature = trace::jacobian(&slope, arguments[1]);
            [vec![value], slope, curvature].concat()
        })?;
        Ok(Self::Traced { value: value.clone(), expansion })
    }

    pub fn states(&self) -> usize {
        match self {
            Self::Traced { value, .. } => value.arguments()[0],
            Self::BlackBox(model) => model.states,
        }
    }

    /// Whether functions that were loaded suit each other and this number of controls.
    pub fn fits(&self, m: usize) -> bool {
        let Self::Traced { value, expansion } = self else { return true };
        matches!(*value.arguments(), [d, controls, costates] if d > 0 && [controls, costates] == [m, d])
            && expansion.arguments() == value.arguments()
            && [value.outputs(), expansion.outputs()] == [1, 1 + m + m * m]
    }

    /// Writes the value at each sample and, if `out` has room, its derivatives.
    pub fn evaluate(
        &self,
        scratch: &mut Scratch,
        batches: [&[f64]; 3],
        count: usize,
        out: &mut [f64],
    ) {
        match self {
            Self::Traced { value, expansion } => {
                let function = if out.len() == count { value } else { expansion };
                super::evaluate(function, scratch, &batches, out);
            }
            Self::BlackBox(model) => {
                for s in 0..count {
                    model.load(&mut scratch.sample, batches, s);
                    if out.len() == count {
                        out[s] = model.hamiltonian(&mut scratch.sample, 1.0);
                    } else {
                        expand(model, &mut scratch.sample, |k, value| out[k * count + s] = value);
                    }
                }
            }
        }
    }
}
