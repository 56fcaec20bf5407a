//! A problem's constraints and state bounds, as one list of values that must not be positive.

use core_linalg::trace::{self, Expr, Function, TraceError};

use crate::problem::{Clock, Instant, Problem};

/// One constraint, or one side of a state's bounds.
#[derive(Clone, Debug)]
pub struct Limit {
    pub name: String,
    /// How much its value varies over the region.
    pub scale: f64,
    /// A limit that reads no control does not bind a path's first state, but does bind its last.
    pub reads_control: bool,
}

#[derive(Clone, Debug)]
pub struct Limits {
    /// From `(x, u, t, p)` to the values.
    pub function: Function,
    pub each: Vec<Limit>,
}

/// Each finite state bound: its state, −1 if it is low and 1 if high, and its value.
fn sides(problem: &Problem) -> Vec<(usize, f64, f64)> {
    let (low, high) = problem.state_bounds();
    let sides = (0..problem.states()).flat_map(|i| [(i, -1.0, low[i]), (i, 1.0, high[i])]);
    sides.filter(|side| side.2.is_finite()).collect()
}

impl Limits {
    /// `None` if the problem has none.
    pub fn new(problem: &Problem) -> Result<Option<Self>, TraceError> {
        let (sides, states) = (sides(problem), problem.states());
        if sides.len() + problem.constraints() == 0 {
            return Ok(None);
        }
        let function = Instant::trace([states, problem.controls(), problem.parameters()], |at| {
            let running = problem.traced().into_iter().flat_map(|traced| at.call(&traced.running));
            let bounds = sides.iter().map(|&(i, sign, bound)| sign * (at.x[i] - bound));
            running.skip(states + 1).chain(bounds).collect::<Vec<_>>()
        })?;
        let constraints = function.dependencies(1).into_iter().take(problem.constraints());
        let constraints = constraints.enumerate().map(|(k, controls)| Limit {
            name: format!("constraints[{k}]"),
            scale: problem.scales().constraints[k],
            reads_control: !controls.is_empty(),
        });
        let bounds = sides.iter().map(|&(i, sign, _)| Limit {
            name: format!(
                "the {} bound of {}",
                if sign < 0.0 { "low" } else { "high" },
                problem.names().state(i)
            ),
            scale: problem.scales().states[i],
            reads_control: false,
        });
        Ok(Some(Self { each: constraints.chain(bounds).collect(), function }))
    }
}

/// From `(x, u, t, p)` to the nearest control that takes no state across a bound within the time
/// `span`, by one Newton step for each bound. That is exact where the control enters linearly.
/// Noise is left out.
pub fn guard(problem: &Problem, span: f64) -> Result<Function, TraceError> {
    let (low, high) = problem.control_bounds();
    let within = |(j, u): (usize, Expr)| u.clamp(low[j], high[j]);
    let sizes = [problem.states(), problem.controls(), problem.parameters()];
    let mut steps = Vec::new();
    for (k, sign, bound) in sides(problem) {
        let Some(traced) = problem.traced().filter(|_| !problem.reflects()) else { break };
        steps.push(Instant::trace(sizes, |at| {
            let (outward, room) = (sign * at.call(&traced.running)[k], sign * (bound - at.x[k]));
            let excess = match problem.clock() {
                Clock::Discrete => outward - sign * bound,
                _ if span > 0.0 => outward - room.max(0.0) / span,
                _ => room.le(0.0).select(outward, 0.0),
            };
            // A control that is at its own bound cannot help.
            let free = |(j, slope): (usize, Expr)| {
                slope.gt(0.0).select(at.u[j].gt(low[j]), at.u[j].lt(high[j])).select(slope, 0.0)
            };
            let slope: Vec<Expr> =
                trace::gradient(outward, at.u).into_iter().enumerate().map(free).collect();
            let square = trace::dot(&slope, &slope);
            let length = excess / square.select(square, 1.0);
            let acts = length.gt(0.0) * length.lt(f64::INFINITY);
            let moved =
                at.u.iter().zip(slope).map(|(&u, slope)| acts.select(u - length * slope, u));
            moved.enumerate().map(within).collect::<Vec<_>>()
        })?);
    }
    Instant::trace(sizes, |at| {
        let first: Vec<Expr> = at.u.iter().copied().enumerate().map(within).collect();
        steps.iter().fold(first, |u, step| Instant { u: &u, ..at }.call(step))
    })
}

/// The final constraints, which must be zero.
pub fn finals(problem: &Problem) -> Vec<Limit> {
    let limit = |(k, &scale)| Limit {
        name: format!("final_constraints[{k}]"),
        scale,
        reads_control: false,
    };
    problem.scales().finals.iter().enumerate().map(limit).collect()
}
