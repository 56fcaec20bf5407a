//! The textbook methods, each a short loop around the Bellman operator.
//!
//! They stop on the same bounds as the default method.

use core_linalg::progress;

use super::discounted::{Certificate, Referee};
use super::elimination::Wake;
use super::evaluation::{Evaluation, LEAST_DAMPING};

use super::sweep::Tally;
use super::{Evidence, Method, Operator, Solution, Solver};
use crate::Error;
use crate::span::Span;

pub(super) fn solve(
    solver: &Solver,
    operator: Operator,
    start: Option<Vec<f64>>,
) -> Result<Solution, Error> {
    let model = operator.model;
    let mut values = start.unwrap_or_else(|| vec![0.0; model.states()]);
    let (mut image, mut policy) = (values.clone(), model.pairs().first_policy());
    let mut evaluation = Evaluation::new(model);
    evaluation.leaps = false;
    let (mut referee, mut sweeps) = (Referee::new(solver, model), 0);
    referee.patience = usize::MAX;
    loop {
        progress::report("solving", sweeps, None)?;
        let evidence = match solver.method {
            Method::QIteration => through_q_values(operator, &values, &mut image, &mut policy),
            _ => {
                // An action stays when another ties with it, or policy iteration could cycle.
                let mut sweep = operator.from(&values);
                sweep.margin = operator.rounding(sweep.span.size(), sweep.span.size());
                sweep.all(&mut image, &mut policy, Wake::default())?
            }
        };
        sweeps += 1;
        if let Some(verdict) = referee.verdict(operator, &evidence, &image, &policy, sweeps) {
            return verdict;
        }
        std::mem::swap(&mut values, &mut image);
        match solver.method {
            Method::PolicyIteration => {
                let target = Certificate::new(operator, &evidence).target(solver.tolerance);
                let goal =
                    (1e-3 * target.min(evidence.change.width())).max(0.25 * evidence.rounding);
                evaluation.solve(
                    operator,
                    &policy,
                    &mut values,
                    &mut image,
                    goal,
                    LEAST_DAMPING,
                )?;
            }
            Method::ModifiedPolicyIteration { sweeps } => {
                evaluation.relax(operator, &policy, &mut values, &mut image, 0.0, sweeps)?;
            }
            _ => {}
        }
    }
}

/// Equations 2.16 and 2.17: every Q-value, then each state's best.
fn through_q_values(
    operator: Operator,
    values: &[f64],
    image: &mut [f64],
    policy: &mut [u32],
) -> Evidence {
    let (sweep, pairs) = (operator.from(values), operator.model.pairs());
    let (q, mut switched) = (sweep.q_values(), 0);
    for (state, (image, choice)) in image.iter_mut().zip(policy).enumerate() {
        let better = |best: usize, pair: usize| if q[pair] > q[best] { pair } else { best };
        let best = pairs.of(state).fold(*choice as usize, better);
        switched += usize::from(best != *choice as usize);
        (*image, *choice) = (q.get(best).copied().unwrap_or(0.0), best as u32);
    }
    let (change, image) = (Span::of_change(values, image), Span::of(image));
    Evidence {
        change,
        image,
        rounding: operator.rounding(sweep.span.size(), image.size()),
        tally: Tally { switched, rivals: q.len() },
    }
}
