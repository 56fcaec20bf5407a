//! A problem's constraints and state bounds, as one list of values that must not be positive.

use core_linalg::trace::{Function, TraceError};

use crate::problem::{Instant, Problem};

/// One constraint, or one side of a state's bounds.
#[derive(Clone, Debug)]
pub struct Limit {
    pub name: String,
    /// How much its value varies over the region.
    pub scale: f64,
    /// If not, it binds the end of a path and not its start, which no control can change.
    pub reads_control: bool,
}

#[derive(Clone, Debug)]
pub struct Limits {
    /// From `(x, u, t, p)` to the values.
    pub function: Function,
    pub each: Vec<Limit>,
}

impl Limits {
    /// `None` if the problem has none.
    pub fn new(problem: &Problem) -> Result<Option<Self>, TraceError> {
        let ((low, high), states) = (problem.state_bounds(), problem.states());
        let sides = (0..states).flat_map(|i| [(i, -1.0, low[i]), (i, 1.0, high[i])]);
        let sides: Vec<(usize, f64, f64)> = sides.filter(|side| side.2.is_finite()).collect();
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
            name: format!("the {} bound of state {i}", if sign < 0.0 { "low" } else { "high" }),
            scale: problem.scales().states[i],
            reads_control: false,
        });
        Ok(Some(Self { each: constraints.chain(bounds).collect(), function }))
    }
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
