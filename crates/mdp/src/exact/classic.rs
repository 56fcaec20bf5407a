//! The textbook methods, each a short loop around the Bellman operator.
//!
//! They stop on the same bounds as the default method, and share its refinement of small values.

use core_linalg::progress::{self, Cancelled};

use super::discounted::{StoppingRule, Verdict};

use super::evaluation::{Evaluation, Iterate, LEAST_DAMPING};
use super::search::Search;
use super::series::Extent;
use super::sweep::{Expiry, Tally};
use super::{Evidence, Method, Operator, Solution, Solver, levelling, refinement};
use crate::Error;

/// Policy iteration evaluates each policy to this share of the residual that it needs.
const EVALUATION: f64 = 1e-3;

pub(super) fn solve(
    solver: &Solver,
    operator: Operator,
    start: Option<Vec<f64>>,
) -> Result<Solution, Error> {
    let model = operator.model;
    if solver.method == Method::QIteration && model.stepped().is_some() {
        return solve(solver, Operator { model: &*model.listed_share()?, ..operator }, start);
    }
    let (mut iterate, mut evaluation) = (Iterate::new(model, start), Evaluation::new(model));
    let (mut rule, mut sweeps) = (StoppingRule::new(solver, model), 0);
    rule.patience = usize::MAX;
    loop {
        progress::report("solving", sweeps, None)?;
        let Iterate { policy, values, image, .. } = &mut iterate;
        operator.keep(values)?;
        let evidence = match solver.method {
            Method::QIteration => through_q_values(operator, values, image, policy)?,
            _ => {
                // An action stays when another ties with it, or policy iteration could cycle.
                let mut sweep = operator.sweep_from(values);
                sweep.margin = operator.rounding(sweep.span.size(), sweep.span.size());
                sweep.all(image, policy, Expiry::default())?
            }
        };
        sweeps += 1;
        let target = match rule.verdict(operator, &evidence, &iterate, sweeps)? {
            Verdict::Continue(target) => target,
            Verdict::Done(solution) => return Ok(solution),
            Verdict::Sharpen => {
                let mut search = Search::resumed(operator, iterate, sweeps);
                levelling::sharpen(solver, &mut search)?;
                return solver.conclude(search, rule);
            }
            Verdict::Refine(proven) => {
                let search = Search::resumed(operator, iterate, sweeps);
                return refinement::solve(solver, search, &proven);
            }
        };
        iterate.step();
        match solver.method {
            Method::PolicyIteration => {
                let goal = (EVALUATION * target.min(evidence.change.width()))
                    .max(0.25 * evidence.rounding);
                evaluation.solve(operator, &mut iterate, goal, LEAST_DAMPING)?;
            }
            Method::ModifiedPolicyIteration { sweeps } => {
                let extent = Extent { goal: 0.0, most_terms: sweeps, leaps: false };
                evaluation.relax(operator, &mut iterate, extent)?;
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
) -> Result<Evidence, Cancelled> {
    let sweep = operator.sweep_from(values);
    let q = sweep.q_values();
    let switched = sweep.choose(0, &q, image, policy);
    sweep.evidence(image, Tally { switched, rivals: q.len() })
}
