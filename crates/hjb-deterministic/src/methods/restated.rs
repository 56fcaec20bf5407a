//! What [`solve`](crate::solve) needs to state a problem again with a small change.

use core_linalg::progress::Cancelled;
use core_linalg::trace::{Expr, Function};

use crate::local::equilibrium;
use crate::{Error, Problem};

/// An equilibrium, which need not have a regulator.
pub(crate) struct Rest {
    /// The state, the control and the costate, end to end.
    pub point: Vec<f64>,
    pub cost_rate: f64,
    /// For each state and control in which the Hamiltonian is flat only here, its curvature
    /// across the region. It is zero for the others.
    pub secants: Vec<f64>,
}

impl Problem {
    /// The equilibrium at which it is cheapest to rest.
    pub(crate) fn rest(&self) -> Result<Option<Rest>, Cancelled> {
        Ok(equilibrium::find(self)?.into_iter().next().map(|at| {
            let secants = equilibrium::secants(self, &at);
            Rest { point: at.point, cost_rate: at.cost_rate, secants }
        }))
    }

    /// This problem with another discount, and with its dynamics and cost passed through `change`,
    /// after the state and the control. Its equilibrium is sought near `rest`, if given.
    pub(crate) fn restated(
        &self,
        discount_rate: f64,
        rest: Option<&Rest>,
        change: &dyn Fn(&[Expr], &mut [Expr]),
    ) -> Result<Self, Error> {
        let refusal = || Error::Unsupported("a black-box model cannot be restated".into());
        let (model, states) = (self.function().ok_or_else(refusal)?, self.states());
        let changed = Function::trace([states, self.controls()], |[x, a]| {
            let mut outputs = model.call(&[x, a]);
            change(&[x, a].concat(), &mut outputs);
            outputs
        })?;
        let control = |at: &'_ Rest| at.point[states..][..self.controls()].to_vec();
        let control = rest.map_or(self.reference_control().into(), control);
        let mut builder =
            self.to_builder().discount_rate(discount_rate).equilibrium_control(&control);
        if let Some(at) = rest {
            builder = builder.equilibrium(&at.point[..states]);
        }
        builder.trace(
            |x, a| changed.call(&[x, a]).into_iter().take(states),
            |x, a| changed.call(&[x, a])[states],
        )
    }
}
