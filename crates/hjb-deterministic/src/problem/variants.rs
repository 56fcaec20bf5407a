//! Problems that differ a little from one that has been stated.

use core_linalg::check;
use core_linalg::trace::{Expr, Function};

use super::statement::Statement;
use super::{Clock, Horizon, Instant, Noise, Problem, ProblemBuilder, Traced};
use crate::Error;

impl Problem {
    /// A builder with all of this problem but its dynamics and running cost, from which to state a
    /// variant. It minimises: where this problem maximises, its final cost is the negated reward.
    pub fn to_builder(&self) -> ProblemBuilder {
        let mut builder = ProblemBuilder::new(Statement { sign: 1.0, ..self.0.statement.clone() });
        if let Some(noise) = self.noise() {
            builder = builder.noise(Noise::Matrix(noise.to_owned()));
        }
        let Some(Traced { running, terminal, diffusion, stopping }) = self.traced() else {
            return builder;
        };
        if let Some(stopping) = stopping {
            builder = builder.stopping_cost(|x, p| stopping.call(&[x, p])[0]);
        }
        if let (Some(diffusion), None) = (diffusion, self.noise()) {
            builder = builder.diffusion(|at| at.call(diffusion));
        }
        if self.constraints() > 0 {
            builder = builder.constraints(|at| at.call(running).split_off(self.states() + 1));
        }
        if self.horizon() != Horizon::Endless {
            builder = builder
                .final_cost(|x, p| terminal.call(&[x, p])[0])
                .final_constraints(|x, p| terminal.call(&[x, p]).split_off(1));
        }
        builder
    }

    /// This flow under another clock.
    pub(crate) fn with_clock(&self, clock: Clock) -> Result<Self, Error> {
        let statement = Statement { clock, ..self.0.statement.clone() }.checked()?;
        Self::from_traces(statement, self.require_traced("another sample time")?.clone())
    }

    /// This problem with its parameters fixed at these values, so that it has none, and no regimes.
    pub fn at_parameters(&self, values: &[f64]) -> Result<Self, Error> {
        check::length("parameters", values.len(), self.parameters())?;
        check::finite_slice("parameters", values)?;
        let Some(traced) = self.traced().filter(|_| !values.is_empty()) else {
            return Ok(self.clone());
        };
        let mut statement =
            Statement { parameters: None, switching: None, ..self.0.statement.clone() };
        statement.names.parameters.clear();
        let constants = || values.iter().map(|&value| Expr::from(value)).collect::<Vec<_>>();
        let fixed = |function: &Function| {
            Instant::trace(statement.sizes(), |at| Instant { p: &constants(), ..at }.call(function))
        };
        let fixed_end = |end: &Function| {
            Function::trace([self.states(), 0], |[x, _]| end.call(&[x, &constants()]))
        };
        let traced = Traced {
            stopping: traced.stopping.as_ref().map(fixed_end).transpose()?,
            running: fixed(&traced.running)?,
            terminal: fixed_end(&traced.terminal)?,
            diffusion: traced.diffusion.as_ref().map(fixed).transpose()?,
        };
        Self::from_traces(statement, traced)
    }
}
