//! The best payoff per step in the long run.
//!
//! For any w, every state's gain lies between the least and the greatest entry of Tw − w. The same
//! holds within any set of states that cannot be left, which is how unequal gains are proved.

use super::discounted::Referee;
use super::search::Search;
use super::{Evidence, Operator, Solver, ordering};
use crate::span::Span;
use crate::sparse::Graph;
use crate::{Error, Model, Objective};

/// The solution of an average-payoff problem.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AverageSolution {
    /// The best long-run payoff per step, which is the same from every state.
    pub gain: f64,
    /// Relative values, zero in state 0, with which the gain solves the Bellman equation.
    pub bias: Vec<f64>,
    /// An action for each state. Its gain is within `error_bound` of `gain`.
    pub policy: Vec<usize>,
    /// The true gain from every state is within this of `gain`, rounding included.
    pub error_bound: f64,
    /// The Bellman sweeps that were made.
    pub sweeps: usize,
}

pub(super) fn solve(solver: &Solver, model: &Model) -> Result<AverageSolution, Error> {
    let mut search = Search::new(Operator::new(model, 1.0), None);
    let mut referee = Referee::new(solver, model);
    let (mut successors, mut payoff_size) = (None, None);
    loop {
        let evidence = search.sweep()?;
        let Evidence { change, rounding, .. } = evidence;
        // A gain of zero has no relative error, so at the limit of precision the payoffs set the scale.
        let payoff_size = *payoff_size.get_or_insert(evidence.image.size());
        let gain = if model.pairs().has_terminal { 0.0 } else { change.middle() };
        let scale =
            if evidence.is_at_precision() { payoff_size.max(gain.abs()) } else { gain.abs() };
        let radius = (change.high - gain).max(gain - change.low);
        let error_bound = (radius + rounding) * (1.0 + 4.0 * f64::EPSILON);
        let solution = || {
            let pairs = model.pairs();
            let relative = |value: &f64| pairs.objective.orient(value - search.values[0]);
            let (bias, policy) =
                (search.values.iter().map(relative).collect(), pairs.labels(&search.policy));
            let gain = pairs.objective.orient(gain);
            AverageSolution { gain, bias, policy, error_bound, sweeps: search.sweeps }
        };
        if error_bound <= solver.tolerance * scale {
            return Ok(solution());
        }
        if search.stalled() >= 2 && ordering::graph_fits(model) {
            let successors =
                successors.get_or_insert_with(|| ordering::successors(model, |_| true));
            check_one_gain(&search, successors, rounding)?;
        }
        if let Some(cause) = referee.stop(&evidence, search.sweeps) {
            return Err(Error::GainNotConverged { last: Box::new(solution()), cause });
        }
        search.advance(&evidence, solver.tolerance * gain.abs())?;
    }
}

/// Fails if some state can do no better than a gain that the policy beats from another.
fn check_one_gain(search: &Search, successors: &Graph, rounding: f64) -> Result<(), Error> {
    let model = search.operator.model;
    let change: Vec<f64> =
        search.image.iter().zip(&search.values).map(|(new, old)| new - old).collect();
    let mut rising: Vec<usize> = (0..change.len()).collect();
    rising.sort_unstable_by(|&a, &b| change[a].total_cmp(&change[b]));
    // Going through the states in order, the last to find a new ancestor finds a closed set, and is
    // the extreme of that set.
    let last_source = |graph: &Graph, states: &mut dyn Iterator<Item = &usize>| {
        let (ancestors, mut seen, mut order) =
            (graph.reversed(), vec![false; change.len()], vec![]);
        states.fold(0, |last, &state| {
            let is_new = !seen[state];
            ancestors.explore([state], &mut seen, &mut order);
            if is_new { state } else { last }
        })
    };
    let poor = last_source(successors, &mut rising.iter().rev());
    let rich = last_source(&ordering::policy_graph(model, &search.policy), &mut rising.iter());
    let gap = Span { low: change[poor] + rounding, high: change[rich] - rounding };
    if gap.low >= gap.high {
        return Ok(());
    }
    let (low_state, at_most, high_state, at_least) = match model.objective() {
        Objective::Maximize => (poor, gap.low, rich, gap.high),
        Objective::Minimize => (rich, 0.0 - gap.high, poor, 0.0 - gap.low),
    };
    Err(Error::GainDiffers { low_state, at_most, high_state, at_least })
}
