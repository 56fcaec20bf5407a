//! A vector field that is physics around a network. The physics is traced, and the network's layers
//! run as matrix products.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, OnceLock};

use core_linalg::check;
use core_linalg::trace::{self, Expr, Function};

use super::block::Plan;
use super::step::{Gradient, Step};
use crate::model::{add_rows, evaluate_traced};
use crate::scratch::{take, with_scratch};
use crate::{Dynamics, Error, Field, Network};

impl Field {
    /// Records `field(x, theta, t, net)`, which calls `net` once to apply `network`. The field's
    /// parameters are `theta`, from `guess`, and then the network's.
    pub fn grey_box<I: IntoIterator<Item = Expr>>(
        states: usize,
        guess: &[f64],
        network: &Network,
        field: impl FnOnce(&[Expr], &[Expr], Expr, &dyn Fn(&[Expr]) -> Vec<Expr>) -> I,
    ) -> Result<Self, Error> {
        let (input, calls) = (RefCell::new(Vec::new()), Cell::new(0));
        let sizes = [states, guess.len(), 1, network.architecture().outputs()];
        let physics = Function::trace(sizes, |[x, theta, t, output]| {
            let net = |given: &[Expr]| {
                input.replace(given.to_vec());
                calls.set(calls.get() + 1);
                output.to_vec()
            };
            field(x, theta, t[0], &net)
                .into_iter()
                .collect::<Vec<_>>()
                .into_iter()
                .chain(input.take())
        })?;
        check::range(
            "the number of calls of the network",
            calls.get().into(),
            calls.get() == 1,
            "1",
        )?;
        Self::around_network(&physics, guess, network)
    }

    /// The grey box of a function of `x`, `theta`, `t` and the network's output, whose result is the
    /// slope followed by the network's input.
    pub fn around_network(
        physics: &Function,
        guess: &[f64],
        network: &Network,
    ) -> Result<Self, Error> {
        let (inputs, outputs) = (network.architecture().inputs(), network.architecture().outputs());
        check::length("the field's list of arguments", physics.arguments().len(), 4)?;
        let (n, m) = (physics.arguments()[0], guess.len());
        check::length(
            "the field's result, with the network's input,",
            physics.outputs(),
            n + inputs,
        )?;
        // The two halves, in the network's own units.
        let (before, after) = (&network.input_scaling, &network.output_scaling);
        let features = Function::trace([n, m, 1], |[x, theta, t]| {
            let all = physics.call(&[x, theta, t, &vec![Expr::default(); outputs]]);
            (0..inputs).map(move |i| (all[n + i] - before.offset()[i]) * before.inverse()[i])
        })?;
        let slope = Function::trace([n, m, 1, outputs], |[x, theta, t, z]| {
            let output: Vec<_> =
                (0..outputs).map(|j| after.offset()[j] + after.spread()[j] * z[j]).collect();
            physics.call(&[x, theta, t, &output]).into_iter().take(n)
        })?;
        let into_network = Function::trace([n, m, 1, outputs, n], |[x, theta, t, z, costate]| {
            trace::vjp(&slope.call(&[x, theta, t, z]), costate, z)
        })?;
        let adjoint =
            Function::trace([n, m, 1, outputs, n, inputs], |[x, theta, t, z, costate, back]| {
                let both = [slope.call(&[x, theta, t, z]), features.call(&[x, theta, t])].concat();
                trace::vjp(&both, &[costate, back].concat(), &[x, theta].concat())
            })?;
        let (guess, network) = ([guess, network.parameters()].concat(), network.clone());
        let (physics, whole) = (physics.clone(), OnceLock::new());
        let parts =
            GreyBox { physics, features, slope, into_network, adjoint, network, guess, whole };
        Ok(Self::Custom(Arc::new(parts)))
    }
}

#[derive(Debug)]
struct GreyBox {
    physics: Function,
    /// The network's input, and the slope given its output.
    features: Function,
    slope: Function,
    /// The costate of the network's output; and the gradient, given the costate of its input.
    into_network: Function,
    adjoint: Function,
    network: Network,
    guess: Vec<f64>,
    whole: OnceLock<Option<Function>>,
}

impl GreyBox {
    /// Runs the network on a block, and hands `then` its tape, its output and further space.
    fn forward(
        &self,
        [x, theta, time]: [&[f64]; 3],
        then: impl FnOnce(&Plan, &[f64], &[f64], &mut [f64]),
    ) {
        let (plan, n) = (Plan::new(&self.network), x.len() / self.states());
        let (constants, weights) = theta.split_at(self.constants());
        let rows = plan.rows() + self.adjoint.outputs();
        with_scratch(rows * n, |mut space: &mut [f64]| {
            let tape = take(&mut space, plan.tape_rows * n);
            evaluate_traced(
                &self.features,
                &[x, constants, time],
                &mut tape[..self.features.outputs() * n],
            );
            let mut at = 0;
            for layer in &plan.layers {
                let theta = &weights[layer.parameters.clone()];
                Step { layer, theta, n, used: n }.forward(&mut tape[at..], space);
                at += layer.tape_rows() * n;
            }
            then(&plan, tape, &tape[at..], space);
        });
    }
}

impl Dynamics for GreyBox {
    fn states(&self) -> usize {
        self.slope.outputs()
    }

    fn guess(&self) -> &[f64] {
        &self.guess
    }

    fn constants(&self) -> usize {
        self.slope.arguments()[1]
    }

    fn evaluate(&self, x: &[f64], theta: &[f64], time: f64, slope: &mut [f64]) {
        self.forward([x, theta, &[time]], |_, _, output, _| {
            evaluate_traced(&self.slope, &[x, &theta[..self.constants()], &[time], output], slope);
        });
    }

    fn pull_back(
        &self,
        x: &[f64],
        theta: &[f64],
        time: f64,
        costate: &[f64],
        gradient: &mut [f64],
    ) {
        let n = x.len() / self.states();
        gradient.fill(0.0);
        for sample in 0..n {
            let alone: Vec<f64> =
                costate.iter().enumerate().map(|(at, p)| p * f64::from(at % n == sample)).collect();
            let (mut in_state, mut in_theta) = (vec![0.0; x.len()], vec![0.0; theta.len()]);
            self.pull_back_summed(x, theta, time, &alone, &mut in_state, &mut in_theta);
            let own = in_state[sample..].iter().step_by(n).chain(&in_theta);
            gradient[sample..].iter_mut().step_by(n).zip(own).for_each(|(to, from)| *to = *from);
        }
    }

    fn pull_back_summed(
        &self,
        x: &[f64],
        theta: &[f64],
        time: f64,
        costate: &[f64],
        in_state: &mut [f64],
        in_theta: &mut [f64],
    ) {
        let (n, (constants, weights)) = (x.len() / self.states(), theta.split_at(self.constants()));
        let (in_constants, in_weights) = in_theta.split_at_mut(constants.len());
        self.forward([x, theta, &[time]], |plan, tape, output, mut space| {
            let [back, pulled] =
                [plan.widest, self.adjoint.outputs()].map(|rows| take(&mut space, rows * n));
            evaluate_traced(
                &self.into_network,
                &[x, constants, &[time], output, costate],
                &mut back[..output.len()],
            );
            let mut at = tape.len() - output.len();
            for layer in plan.layers.iter().rev() {
                at -= layer.tape_rows() * n;
                let (theta, entries) =
                    (&weights[layer.parameters.clone()], &mut in_weights[layer.parameters.clone()]);
                let gradient = &mut Gradient { entries, stale: false };
                Step { layer, theta, n, used: n }.backward(
                    &tape[at..],
                    back,
                    true,
                    space,
                    gradient,
                );
            }
            let back = &back[..self.features.outputs() * n];
            evaluate_traced(&self.adjoint, &[x, constants, &[time], output, costate, back], pulled);
            in_state.copy_from_slice(&pulled[..x.len()]);
            add_rows(in_constants, &pulled[x.len()..]);
        });
    }

    fn function(&self) -> Option<&Function> {
        let record = || {
            let (n, net) = (self.states(), self.network.parametric_function().ok()?);
            let whole = Function::trace([n, self.guess.len(), 1], |[x, theta, t]| {
                let (constants, weights) = theta.split_at(self.constants());
                let input =
                    self.physics.call(&[x, constants, t, &vec![Expr::default(); net.outputs()]]);
                let output = net.call(&[&input[n..], weights]);
                self.physics.call(&[x, constants, t, &output]).into_iter().take(n)
            });
            whole.ok()
        };
        self.whole.get_or_init(record).as_ref()
    }
}
