//! Features that the user writes as plain arithmetic.

use faer::MatRef;
use serde::{Deserialize, Serialize};

use super::{Features, NoGradient};
use crate::check::{self, InputError};
use crate::trace::{self, Expr, Function, Workspace};

/// The outputs of a traced function of one argument, with their exact gradients.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Function", into = "Function")]
pub struct Traced {
    values: Function,
    /// Its outputs are `[input][feature]`.
    gradients: Function,
}

impl Traced {
    /// Features that are the outputs of `values`.
    pub fn new(values: Function) -> Result<Self, InputError> {
        check::length("the list of the features' arguments", values.arguments().len(), 1)?;
        let inputs = values.arguments()[0];
        let gradients = Function::trace([inputs], |[x]| {
            let features = values.call(&[x]);
            let along = |input| {
                let direction: Vec<Expr> =
                    (0..inputs).map(|a| f64::from(a == input).into()).collect();
                trace::jvp(&features, x, &direction)
            };
            (0..inputs).flat_map(along).collect::<Vec<Expr>>()
        })?;
        Ok(Self { values, gradients })
    }
}

impl TryFrom<Function> for Traced {
    type Error = InputError;

    fn try_from(values: Function) -> Result<Self, InputError> {
        Self::new(values)
    }
}

impl From<Traced> for Function {
    fn from(features: Traced) -> Self {
        features.values
    }
}

fn evaluate(function: &Function, x: MatRef<f64>, out: &mut [f64]) {
    let rows: Vec<f64> = x.row_iter().flat_map(|row| row.iter().copied()).collect();
    function.eval_rows(&mut Workspace::default(), x.nrows(), &[&rows], out);
}

impl Features for Traced {
    fn inputs(&self) -> usize {
        self.values.arguments()[0]
    }

    fn count(&self) -> usize {
        self.values.outputs()
    }

    fn values(&self, x: MatRef<f64>, out: &mut [f64]) {
        evaluate(&self.values, x, out);
    }

    fn gradients(&self, x: MatRef<f64>, out: &mut [f64]) -> Result<(), NoGradient> {
        evaluate(&self.gradients, x, out);
        Ok(())
    }
}
