//! A law as part of another traced function.

use core_linalg::trace::{self, Expr, Function};

use super::Quantity;
use super::network::Network;
use super::policy::{Linear, Policy};
use super::profile::Profile;
use crate::Error;

/// `quantity` as a function of `(state, time, parameters)`. Values are multiplied by `sign`.
pub fn function(policy: &Policy, quantity: Quantity, sign: f64) -> Result<Function, Error> {
    let sizes = [policy.states(), 1, policy.parameters()];
    Function::try_trace(&sizes, |at| match quantity {
        Quantity::Control => control(policy, at),
        Quantity::Value => Ok(vec![sign * value(policy, at)?]),
        Quantity::Gradient => Ok(trace::gradient(sign * value(policy, at)?, at[0])),
    })
}

fn value(policy: &Policy, at: &[&[Expr]]) -> Result<Expr, Error> {
    match policy {
        Policy::Linear(network, _) | Policy::Network(network, _) => Ok(ridges(network, at[0])),
        Policy::Rollout(rollout) => Ok(ridges(&rollout.network, at[0])),
        Policy::Learned(learned) => Ok(learned.value.call(at)[0]),
        Policy::Formulas(law) => Ok(law.value.call(at)[0]),
        Policy::Grid(grid, _) => grid.call(at[0]),
        Policy::Table(table) => table.call_value(at[0]),
    }
}

fn control(policy: &Policy, at: &[&[Expr]]) -> Result<Vec<Expr>, Error> {
    let control = match policy {
        Policy::Linear(network, Linear { control, gain, low, high }) => {
            let offsets = offsets(network, at[0]);
            let rows = gain.chunks_exact(offsets.len()).enumerate();
            Some(
                rows.map(|(j, row)| {
                    (control[j] - trace::dot(row, &offsets)).clamp(low[j], high[j])
                })
                .collect(),
            )
        }
        Policy::Learned(learned) => learned.call(at),
        Policy::Formulas(law) => Some(law.control.call(at)),
        _ => None,
    };
    control.ok_or_else(|| {
        Error::Unsupported(
            "this law's control comes from a search, which cannot be traced: that of an LQR can, \
             and that learned from plans for a problem with no limits but the controls' bounds"
                .into(),
        )
    })
}

impl Network {
    /// The same state, with each angle in the turn around the origin.
    pub fn wrap(&self, x: &[Expr]) -> Vec<Expr> {
        offsets(self, x)
            .into_iter()
            .zip(&self.origin.state)
            .map(|(e, &center)| center + e)
            .collect()
    }
}

fn offsets(network: &Network, x: &[Expr]) -> Vec<Expr> {
    let axes = network.origin.state.iter().zip(&network.origin.periods);
    let offset = |(&x, (&center, period)): (&Expr, (&f64, &Option<f64>))| {
        period.map_or(x - center, |period| {
            (x - center + 0.5 * period).rem_euclid(period) - 0.5 * period
        })
    };
    x.iter().zip(axes).map(offset).collect()
}

fn ridges(network: &Network, x: &[Expr]) -> Expr {
    let offsets = offsets(network, x);
    let along = |rows: &[f64]| {
        rows.chunks_exact(x.len()).map(|row| trace::dot(row, &offsets)).collect::<Vec<_>>()
    };
    let height = |(z, Profile([linear, polynomial @ ..])): (Expr, &Profile)| {
        let t = z / (1.0 + z * z).sqrt();
        z * (*linear + z * polynomial.iter().rfold(Expr::default(), |sum, &term| sum * t + term))
    };
    let heights: Expr =
        along(&network.directions).into_iter().zip(&network.profiles).map(height).sum();
    network.level
        + trace::dot(&network.costate, &offsets)
        + 0.5 * trace::dot(&along(&network.curvature), &offsets)
        + heights
}
