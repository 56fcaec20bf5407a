//! An equation whose constants are to be found.

use core_linalg::check;
use core_linalg::trace::{Expr, Function};

use crate::{Error, Network};

/// `x' = dynamics(x, u, p)` with the outputs `observe(x, p)`, and values for the constants `p`.
#[derive(Clone, Debug)]
pub struct Plant {
    /// Its last argument is the constants, followed by the network's weights.
    pub(super) dynamics: Function,
    pub(super) observe: Function,
    /// The constants, then the weights.
    pub(super) unknowns: Vec<f64>,
    pub(super) constants: usize,
    pub(super) low: Vec<f64>,
    pub(super) high: Vec<f64>,
    pub(super) network: Option<Network>,
}

impl Plant {
    /// Records `dynamics(x, u, p)`, written as ordinary arithmetic. Every state is observed.
    pub fn trace<I: IntoIterator<Item = Expr>>(
        states: usize,
        inputs: usize,
        guess: &[f64],
        dynamics: impl FnOnce(&[Expr], &[Expr], &[Expr]) -> I,
    ) -> Result<Self, Error> {
        let sizes = [states, inputs, guess.len()];
        Self::new(Function::trace(sizes, |[x, u, p]| dynamics(x, u, p))?, guess, None)
    }

    /// Records `dynamics(x, u, p, net)`, in which `net` applies `network`. Its weights are fitted
    /// with the constants, and are expected to stay within about one of where they start.
    pub fn grey_box<I: IntoIterator<Item = Expr>>(
        states: usize,
        inputs: usize,
        guess: &[f64],
        network: &Network,
        dynamics: impl FnOnce(&[Expr], &[Expr], &[Expr], &dyn Fn(&[Expr]) -> Vec<Expr>) -> I,
    ) -> Result<Self, Error> {
        let net = network.parametric_function()?;
        let sizes = [states, inputs, guess.len() + network.parameters().len()];
        let function = Function::trace(sizes, |[x, u, all]| {
            let (p, weights) = all.split_at(guess.len());
            dynamics(x, u, p, &|input| net.call(&[input, weights]))
        })?;
        Self::new(function, guess, Some(network))
    }

    /// The plant of a function that was traced with the arguments `x`, `u` and `p`. With a
    /// `network`, its weights follow the constants in `p`.
    pub fn new(
        dynamics: Function,
        guess: &[f64],
        network: Option<&Network>,
    ) -> Result<Self, Error> {
        check::length("the list of arguments of dynamics", dynamics.arguments().len(), 3)?;
        let (states, unknowns) = (dynamics.arguments()[0], dynamics.arguments()[2]);
        let weights = network.map_or(&[][..], Network::parameters);
        check::at_least("the number of states", states, 1)?;
        check::length("the result of dynamics", dynamics.outputs(), states)?;
        check::length("guess", guess.len(), unknowns.saturating_sub(weights.len()))?;
        check::at_least("the length of the last argument of dynamics", unknowns, weights.len())?;
        check::finite_slice("guess", guess)?;
        Ok(Self {
            observe: Function::trace([states, guess.len()], |[x, _]| x.to_vec())?,
            dynamics,
            unknowns: [guess, weights].concat(),
            constants: guess.len(),
            low: vec![f64::NEG_INFINITY; unknowns],
            high: vec![f64::INFINITY; unknowns],
            network: network.cloned(),
        })
    }

    /// The same plant with the outputs `observe(x, p)`.
    pub fn observing<I: IntoIterator<Item = Expr>>(
        self,
        observe: impl FnOnce(&[Expr], &[Expr]) -> I,
    ) -> Result<Self, Error> {
        let observe = Function::trace([self.states(), self.constants], |[x, p]| observe(x, p))?;
        self.with_outputs(observe)
    }

    /// As [`observing`](Self::observing), for a function that was traced with `x` and `p`.
    pub fn with_outputs(self, observe: Function) -> Result<Self, Error> {
        check::length("the list of arguments of observe", observe.arguments().len(), 2)?;
        check::length("the state of observe", observe.arguments()[0], self.states())?;
        check::length("the constants of observe", observe.arguments()[1], self.constants)?;
        check::not_empty("the result of observe", observe.outputs())?;
        Ok(Self { observe, ..self })
    }

    /// The same plant with bounds on its constants, which may be infinite. Equal ones hold a
    /// constant fixed.
    pub fn with_bounds(mut self, low: &[f64], high: &[f64]) -> Result<Self, Error> {
        check::length("the lower bounds", low.len(), self.constants)?;
        check::length("the upper bounds", high.len(), self.constants)?;
        for (i, ((low, high), &guess)) in low.iter().zip(high).zip(&self.unknowns).enumerate() {
            let (name, within) = (format!("guess[{i}]"), (*low..=*high).contains(&guess));
            check::range(&name, guess, within, &format!("within its bounds, {low} and {high}"))?;
        }
        self.low[..low.len()].copy_from_slice(low);
        self.high[..high.len()].copy_from_slice(high);
        Ok(self)
    }

    /// The constants.
    pub fn parameters(&self) -> &[f64] {
        &self.unknowns[..self.constants]
    }

    /// The same plant with other constants, whatever its bounds are.
    pub fn with_parameters(&self, parameters: &[f64]) -> Result<Self, Error> {
        let plant = Self::new(self.dynamics.clone(), parameters, self.network.as_ref())?;
        Ok(Self { observe: self.observe.clone(), ..plant })
    }

    /// The network of a grey box.
    pub fn network(&self) -> Option<&Network> {
        self.network.as_ref()
    }

    /// The rates as a traced function of `x` and `u`, at these constants.
    pub fn dynamics(&self) -> Result<Function, Error> {
        let p: Vec<Expr> = self.unknowns.iter().map(|&value| value.into()).collect();
        let sizes = [self.states(), self.inputs()];
        Ok(Function::trace(sizes, |[x, u]| self.dynamics.call(&[x, u, &p]))?)
    }

    /// The outputs as a traced function of `x`, at these constants.
    pub fn observe(&self) -> Result<Function, Error> {
        let p: Vec<Expr> = self.parameters().iter().map(|&value| value.into()).collect();
        Ok(Function::trace([self.states()], |[x]| self.observe.call(&[x, &p]))?)
    }

    pub(super) fn states(&self) -> usize {
        self.dynamics.outputs()
    }

    pub(super) fn inputs(&self) -> usize {
        self.dynamics.arguments()[1]
    }

    pub(super) fn outputs(&self) -> usize {
        self.observe.outputs()
    }
}
