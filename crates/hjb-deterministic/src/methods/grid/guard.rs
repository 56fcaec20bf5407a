//! What makes interpolated controls keep the bounds exactly.

use core_linalg::trace::{self, Expr, Function};

use super::plant::Plant;
use crate::law::table::mesh::SIGNS;
use crate::{Error, Instant};

/// From `(x, u, t, p)` to the nearest control that does not take the state across a bound, by one
/// of Newton's steps for each. That is exact where the control enters linearly.
pub(super) fn guard(plant: &Plant) -> Result<Function, Error> {
    let (problem, traced) = (plant.problem, plant.problem.require_traced("a table of controls")?);
    let ((low, high), bounds) = (problem.control_bounds(), <[_; 2]>::from(problem.state_bounds()));
    let (n, m) = (problem.states(), problem.controls());
    let sizes = [n, m, problem.parameters()];
    let within = |u: Vec<Expr>| (0..m).map(|j| u[j].clamp(low[j], high[j])).collect::<Vec<_>>();
    let mut guard = Instant::trace(sizes, |at| within(at.u.into()))?;
    for (k, side) in (0..2 * n).map(|face| (face / 2, face % 2)) {
        if problem.reflects() || !plant.steered[k][0] || bounds[side][k].is_infinite() {
            continue;
        }
        let step = Instant::trace(sizes, |at| {
            let (outward, bound) =
                (SIGNS[side] * at.call(&traced.running)[k], SIGNS[side] * bounds[side][k]);
            let excess = if plant.is_discrete {
                outward - bound
            } else {
                (SIGNS[side] * at.x[k]).ge(bound).select(outward, 0.0)
            };
            // A control that is at its own bound cannot help.
            let free = |(j, slope): (usize, Expr)| {
                slope.gt(0.0).select(at.u[j].gt(low[j]), at.u[j].lt(high[j])).select(slope, 0.0)
            };
            let slope: Vec<Expr> =
                trace::gradient(outward, at.u).into_iter().enumerate().map(free).collect();
            let length = excess / trace::dot(&slope, &slope);
            let acts = length.gt(0.0) * length.lt(f64::INFINITY);
            within((0..m).map(|j| acts.select(at.u[j] - length * slope[j], at.u[j])).collect())
        })?;
        guard = Instant::trace(sizes, |at| Instant { u: &at.call(&guard), ..at }.call(&step))?;
    }
    Ok(guard)
}
