//! A plant's equations, extended by their sensitivities.
//!
//! An extended state is `x`, and then its derivative in each entry of the segment's first state and
//! in each unknown: `1 + states + unknowns` vectors of one length.

use core_linalg::trace::{self, Expr, Function};

use super::Plant;
use crate::Error;

/// The traced functions that the integrator evaluates.
pub(super) struct Equations {
    /// `(extended state, u, unknowns) -> its rates`.
    pub rates: Function,
    /// `(x, u, unknowns) ->` the Jacobian in `x`, row by row.
    pub jacobian: Function,
    /// See [`strays`].
    pub strays: Option<Function>,
    /// `(extended state, unknowns) ->` for each output, its derivatives and then its value.
    pub outputs: Function,
    /// Whether each state's rate depends on the inputs alone, as a clock's does. Its path is known.
    pub is_known: Vec<bool>,
}

impl Equations {
    pub fn new(plant: &Plant) -> Result<Self, Error> {
        let (n, m) = (plant.states(), plant.unknowns.len());
        let extended = n * (1 + n + m);
        let rates = Function::trace([extended, plant.inputs(), m], |[z, u, p]| {
            let rates = plant.dynamics.call(&[&z[..n], u, p]);
            let rows = derivatives(&rates, z, n, p);
            let columns = (0..n + m).flat_map(|j| rows.iter().map(move |row| row[j]));
            rates.iter().copied().chain(columns).collect::<Vec<_>>()
        })?;
        let outputs = Function::trace([extended, m], |[z, p]| {
            let outputs = plant.observe.call(&[&z[..n], &p[..plant.constants]]);
            let rows = derivatives(&outputs, z, n, p).into_iter().zip(outputs);
            rows.flat_map(|(row, value)| row.into_iter().chain([value])).collect::<Vec<_>>()
        })?;
        let [on_states, on_unknowns] = [0, 2].map(|argument| plant.dynamics.dependencies(argument));
        let is_known =
            (0..n).map(|i| on_states[i].is_empty() && on_unknowns[i].is_empty()).collect();
        Ok(Self { rates, jacobian: jacobian(plant)?, strays: strays(plant)?, outputs, is_known })
    }
}

/// The plant's Jacobian in its state.
pub(super) fn jacobian(plant: &Plant) -> Result<Function, Error> {
    let sizes = [plant.states(), plant.inputs(), plant.unknowns.len()];
    Ok(Function::trace(sizes, |[x, u, p]| trace::jacobian(&plant.dynamics.call(&[x, u, p]), x))?)
}

/// `(x, a later x, u, unknowns) ->` how far each rate may vary between the two states.
/// There is none for a polynomial, which has no pulse for a step to miss.
pub(super) fn strays(plant: &Plant) -> Result<Option<Function>, Error> {
    if plant.dynamics.degree(0).is_some() {
        return Ok(None);
    }
    let (n, strays) = (plant.states(), plant.dynamics.strays()?);
    let sizes = [n, n, plant.inputs(), plant.unknowns.len()];
    Ok(Some(Function::trace(sizes, |[x, later, u, p]| strays.call(&[x, u, p, later, u, p]))?))
}

/// For each of `values`, its derivatives in the first state and in `p`, by the chain rule.
fn derivatives(values: &[Expr], extended: &[Expr], n: usize, p: &[Expr]) -> Vec<Vec<Expr>> {
    let (x, sensitivities) = extended.split_at(n);
    let partials = trace::jacobian(values, &[x, p].concat());
    let chain = |partials: &[Expr]| {
        // An infinite slope, as of a square root at zero, lasts only an instant and is taken as zero.
        let finite = |&slope: &Expr| slope.abs().lt(f64::MAX).select(slope, 0.0);
        let in_x: Vec<_> = partials[..n].iter().map(finite).collect();
        let direct = std::iter::repeat_n(Expr::default(), n).chain(partials[n..].iter().copied());
        let columns = sensitivities.chunks_exact(n).zip(direct);
        columns.map(|(column, direct)| trace::dot(&in_x, column) + direct).collect()
    };
    partials.chunks_exact(n + p.len()).map(chain).collect()
}
