//! A network as a traced function, so that other models can call it.

use core_linalg::check::Fault;
use core_linalg::trace::{self, Expr, Function, MAX_OPERATIONS, TraceError};

use super::Layer;
use crate::{Activation, Error, Field, Network, Stage};

impl Network {
    /// [`predict`](Self::predict) as a traced function of one input, in the data's units and in
    /// `f64`. An equation keeps its steps, whose error is then no longer measured.
    ///
    /// # Errors
    ///
    /// If a field is a black box, or the network has too many operations.
    pub fn function(&self) -> Result<Function, Error> {
        let parameters: Vec<Expr> = self.parameters().iter().map(|&value| value.into()).collect();
        Function::try_trace(&[self.architecture().inputs()], |all| self.apply(all[0], &parameters))
    }

    /// As [`function`](Self::function), with the parameters as a second argument.
    pub fn parametric_function(&self) -> Result<Function, Error> {
        let sizes = [self.architecture().inputs(), self.parameters().len()];
        Function::try_trace(&sizes, |all| self.apply(all[0], all[1]))
    }

    fn apply(&self, x: &[Expr], parameters: &[Expr]) -> Result<Vec<Expr>, Error> {
        let (inputs, outputs, layers) =
            (&self.input_scaling, &self.output_scaling, self.architecture().layers());
        if layers.iter().map(|layer| layer.parameters.len()).sum::<usize>() > MAX_OPERATIONS {
            return Err(TraceError::TooLarge.into());
        }
        let units = inputs.offset().iter().zip(inputs.inverse());
        let mut state: Vec<Expr> =
            x.iter().zip(units).map(|(&x, (&offset, &inverse))| (x - offset) * inverse).collect();
        for layer in &layers {
            state = step(layer, &state, &parameters[layer.parameters.clone()])?;
        }
        let units = outputs.offset().iter().zip(outputs.spread());
        Ok(state.iter().zip(units).map(|(&y, (&offset, &spread))| offset + spread * y).collect())
    }
}

fn step(layer: &Layer, x: &[Expr], theta: &[Expr]) -> Result<Vec<Expr>, Error> {
    let flow = match layer.stage {
        Stage::Dense { activation, .. } => return Ok(dense(*activation, x, theta)),
        Stage::Resize { outputs } => {
            return Ok((0..*outputs).map(|i| x.get(i).copied().unwrap_or_default()).collect());
        }
        Stage::Flow(flow) => flow,
    };
    let (tableau, time, length) =
        (flow.scheme.tableau(), layer.time().into(), layer.duration().into());
    Ok(match &flow.field {
        Field::Neural(activation) => {
            tableau.step(time, length, x, |_, x| dense(*activation, x, theta))
        }
        Field::Custom(dynamics) => {
            let black_box =
                || Fault::Untraceable(TraceError::Misuse("its field is a black box".into()));
            let field = dynamics.function().ok_or_else(|| black_box().of("the network"))?;
            tableau.step(time, length, x, |t, x| field.call(&[x, theta, &[t]]))
        }
    })
}

fn dense(activation: Activation, x: &[Expr], theta: &[Expr]) -> Vec<Expr> {
    let (weights, biases) = theta.split_at(theta.len() / (x.len() + 1) * x.len());
    let unit = |(row, &bias): (&[Expr], &Expr)| {
        let z = trace::dot(row, x) + bias;
        match activation {
            Activation::Identity => z,
            Activation::Tanh => z.tanh(),
            Activation::Sigmoid => z.sigmoid(),
            Activation::Relu => z.max(0.0),
            Activation::Softplus => z.softplus(),
        }
    };
    weights.chunks_exact(x.len()).zip(biases).map(unit).collect()
}
