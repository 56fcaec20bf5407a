//! Moves the boundary of a region where another action is better, by bisection. Policy iteration
//! moves it one state at a time, as in optimal stopping, which takes quadratic time.

use super::Iteration;
use crate::Error;
use crate::exact::total::evaluation::{Evaluation, Outcome};
use crate::exact::total::structure::Target;

/// After this many policies, one that differs from the last in at most the share `FEW` of the
/// states suggests such a boundary.
const USUAL_POLICIES: usize = 16;
const FEW: f64 = 0.02;

#[derive(Default)]
pub(super) struct Boundary {
    policies: usize,
    /// How many states the next trial turns. It halves each time, as in a bisection.
    extent: usize,
}

impl Boundary {
    /// If the policy differs little from the `last`, tries one in which the states near the changes
    /// head toward them. Each state keeps the better of the two actions, which gives a policy no
    /// worse than either.
    pub fn advance(
        &mut self,
        iteration: &mut Iteration,
        evaluation: &mut Evaluation,
        last: &[u32],
    ) -> Result<(), Error> {
        self.policies += 1;
        if self.policies <= USUAL_POLICIES {
            return Ok(());
        }
        let Iteration { part, heads, answer, width, padding, .. } = iteration;
        let changes =
            (0..).zip(last.iter().zip(&answer.policy)).filter(|(_, (old, new))| old != new);
        let changed: Vec<u32> = changes.map(|at| at.0).collect();
        if changed.is_empty() || changed.len() as f64 > FEW * last.len() as f64 {
            return Ok(());
        }
        self.extent = if self.extent > 4 * changed.len() { self.extent } else { last.len() } / 2;
        let mut trial = answer.clone();
        let mut near = part.leading_to(Target { states: &changed, or_exit: false }, |_| true);
        near.truncate(changed.len() + self.extent);
        part.turn(&near, Target { states: &changed, or_exit: false }, |_| true, &mut trial.policy);
        if evaluation.run(&mut trial, &heads.marks, &mut { *padding }, *width, true)?
            != Outcome::Exact
        {
            return Ok(());
        }
        let mut answer = std::mem::replace(answer, trial);
        iteration.sweep(f64::INFINITY)?;
        for (state, tried) in iteration.answer.values.iter().enumerate() {
            if tried.low > answer.values[state].low {
                (answer.values[state], answer.policy[state]) =
                    (*tried, iteration.answer.policy[state]);
            }
        }
        iteration.answer = answer;
        Ok(())
    }
}
