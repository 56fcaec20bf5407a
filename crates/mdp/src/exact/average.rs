//! The best payoff per step in the long run.
//!
//! For any w, every state's gain lies between the least and the greatest entry of Tw − w. The same
//! holds within any set of states that cannot be left, which is how unequal gains are proved.

use super::discounted::StoppingRule;
use super::search::Search;
use super::small_gain::{self, LongRun};
use super::{Evidence, Operator, Solver, levelling, ordering, scale, total};
use crate::span::Span;
use crate::sparse::Graph;
use crate::{Error, Model, Objective, Solution, Stop};

/// A search that fails restarts from the values for a discount of one minus each of these in turn.
/// Discounted values cannot diverge, and tend to the bias as the discount tends to 1.
const RESTART_GAPS: [f64; 3] = [1e-4, 1e-7, 1e-10];

/// The search counts as diverging after this many stalled rounds, if the residual then exceeds the
/// range of the payoffs by the factor [`DIVERGING_RESIDUAL`]. Policies with several nearly closed
/// classes can cause that.
const DIVERGING_ROUNDS: i32 = 20;

/// See [`DIVERGING_ROUNDS`].
const DIVERGING_RESIDUAL: f64 = 1e3;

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

/// The stalled rounds between two searches for unequal gains, each of which costs several rounds:
/// once the policy has settled, and before.
const SUSPECT: [i32; 2] = [5, 30];

/// The stalled rounds after which a step's pairs are listed: once the policy has settled, and
/// before.
const UNLISTED_PATIENCE: [i32; 2] = [40, 100];

/// The stalled rounds after which the search counts as cycling, as it can among policies whose
/// closed classes have nearly equal gains.
const CYCLING: i32 = 100;

/// Solves the problem from `start`, which so many `sweeps` have led to.
pub(super) fn solve(
    solver: &Solver,
    operator: Operator,
    start: Option<Vec<f64>>,
    sweeps: usize,
) -> Result<AverageSolution, Error> {
    let (model, share) = (operator.model, operator.share());
    let mut search = Search::new(operator, start);
    search.sweeps = sweeps;
    let mut rule = StoppingRule::new(solver, model);
    let (mut predecessors, mut has_tried_small_gain) = (None, false);
    let (mut gaps, mut guess) = (RESTART_GAPS.into_iter(), None);
    let payoffs = |search: &Search| match model.stepped() {
        Some(_) => Span::of(&model.chosen_rewards(&search.iterate.policy, 1)),
        None => Span::of(&model.pairs().rewards),
    };
    let has_graph = || model.stepped().is_none() && share.all(ordering::graph_fits(model));
    loop {
        let evidence = search.sweep()?;
        let Evidence { change, rounding, .. } = evidence;
        let gain = if model.pairs().has_terminal { 0.0 } else { change.middle() };
        let radius = (change.high - gain).max(gain - change.low);
        let is_unresolved =
            evidence.is_at_precision() || (gaps.len() == 0 && gain.abs() <= radius + rounding);
        let policy = &search.iterate.policy;
        let widest = scale::widest_residual(search.operator, &evidence, policy, solver.tolerance);
        let is_sharp =
            change.width() <= widest || is_unresolved || search.sweeps >= solver.max_sweeps;
        if is_sharp && rule.calls_for_sharpening(&evidence, widest, search.sweeps) {
            levelling::sharpen(solver, &mut search)?;
            continue;
        }
        let error_bound = (radius + rounding) * (1.0 + 4.0 * f64::EPSILON);
        if error_bound <= solver.tolerance * gain.abs() && is_sharp {
            return Ok(solution(&search, gain, error_bound));
        }
        if is_unresolved
            && (!std::mem::replace(&mut has_tried_small_gain, true)
                || error_bound <= error_at_zero(solver, &search))
            && let Some(found) = solve_small_gain(solver, &search, gain, error_bound)?
        {
            return Ok(found);
        }
        let stop = rule.stop(&evidence, search.sweeps);
        let interval = SUSPECT[usize::from(evidence.tally.switched > 0)];
        let is_suspect = (search.stalled() + 1) % interval == 0 || stop.is_some();
        if is_suspect && has_graph() {
            let graph = match predecessors.take() {
                Some(graph) => graph,
                None => ordering::successors(model, |_| true)?.reversed(),
            };
            check_one_gain(&search, predecessors.insert(graph), rounding)?;
        }
        let is_diverging = search.stalled() >= DIVERGING_ROUNDS
            && change.width() > DIVERGING_RESIDUAL * share.span(payoffs(&search)).width();
        let is_cycling = search.stalled() >= CYCLING && gaps.len() > 0;
        let stop = stop.or((is_diverging || is_cycling).then_some(Stop::Stalled));
        let is_settled = search.is_slow() && evidence.tally.switched == 0;
        let patience = UNLISTED_PATIENCE[usize::from(!is_settled)];
        if model.stepped().is_some()
            && (search.stalled() >= patience || stop.is_some())
            && search.sweeps < solver.max_sweeps
        {
            // Only the graph of all the pairs can show that the gain differs between states.
            let listed = match model.listed_share() {
                Err(Error::Input(_)) => None,
                listed => Some(listed?),
            };
            if share.all(listed.is_some())
                && let Some(model) = &listed
            {
                return solve(
                    solver,
                    Operator { model, ..operator },
                    Some(search.iterate.values),
                    search.sweeps,
                );
            }
        }
        if matches!(stop, Some(Stop::Precision | Stop::Stalled))
            && let Some(gap) = gaps.next()
        {
            let (values, sweeps) = discounted(solver, operator, gap, guess.take(), search.sweeps)?;
            search = Search::new(search.operator, Some(values.clone()));
            (search.sweeps, guess, rule) = (sweeps, Some(values), StoppingRule::new(solver, model));
            has_tried_small_gain = false;
            continue;
        }
        if let Some(cause) = stop {
            if cause != Stop::Sweeps
                && let Some(found) = solve_by_totals(solver, &search)?
            {
                return Ok(found);
            }
            if cause != Stop::Sweeps && !share.is_split() && has_graph() {
                compare_gains(solver, model)?;
            }
            return Err(Error::GainNotConverged {
                last: Box::new(solution(&search, gain, error_bound)),
                cause,
            });
        }
        search.advance(&evidence, widest.min(solver.tolerance * gain.abs()))?;
    }
}

fn solution(search: &Search, gain: f64, error_bound: f64) -> AverageSolution {
    let (model, values) = (search.operator.model, &search.iterate.values);
    let orient = |reward: f64| model.objective().orient(reward);
    let level = model.share().at(0, |first| values[first]);
    let bias = values.iter().map(|value| orient(value - level)).collect();
    let policy = model.labels(&search.iterate.policy);
    AverageSolution { gain: orient(gain), bias, policy, error_bound, sweeps: search.sweeps }
}

/// The error allowed in a gain of zero. It is relative to the policy's median payoff.
fn error_at_zero(solver: &Solver, search: &Search) -> f64 {
    let rewards = search.operator.model.chosen_rewards(&search.iterate.policy, 1);
    let typical = |numbers| scale::typical_of_all(search.operator.share(), numbers);
    let size = typical(rewards).or_else(|| typical(search.iterate.values.clone()));
    solver.tolerance * size.unwrap_or(0.0)
}

/// Tries to meet the tolerance with a `gain` that is too small beside the rounding error of the
/// values.
fn solve_small_gain(
    solver: &Solver,
    search: &Search,
    gain: f64,
    error_bound: f64,
) -> Result<Option<AverageSolution>, Error> {
    let (model, iterate) = (search.operator.model, &search.iterate);
    let as_it_is =
        |allowed: f64| (error_bound <= allowed).then(|| solution(search, gain, error_bound));
    if model.pairs().has_terminal || error_bound == 0.0 {
        return Ok(as_it_is(error_at_zero(solver, search)));
    }
    let run = LongRun::of(model, &iterate.policy, &iterate.values)?;
    let allowed = |gain: f64| solver.tolerance * (run.cancelled + gain.abs());
    if let Some(found) = as_it_is(if run.is_paid {
        allowed(gain)
    } else {
        error_at_zero(solver, search).max(allowed(gain))
    }) {
        return Ok(Some(found));
    }
    let mut closer = Search::new(search.operator, Some(iterate.values.clone()));
    closer.sweeps = search.sweeps;
    let Some(range) = small_gain::bracket(solver, &mut closer, &run)? else { return Ok(None) };
    let error_bound = 0.5 * range.width() + 2.0 * f64::EPSILON * range.size();
    Ok((error_bound <= allowed(range.middle()))
        .then(|| solution(&closer, range.middle(), error_bound)))
}

/// The solution, if the search's policy can be proved to meet the tolerance without its bias.
fn solve_by_totals(solver: &Solver, search: &Search) -> Result<Option<AverageSolution>, Error> {
    let (model, iterate) = (search.operator.model, &search.iterate);
    let run = LongRun::of(model, &iterate.policy, &iterate.values)?;
    let Some(gain) = run.gain else { return Ok(None) };
    let error_bound = 0.5 * solver.tolerance.min(1.0) * (run.cancelled + gain.abs());
    let sweeps_left = solver.max_sweeps.saturating_sub(search.sweeps);
    let sweeps = total::gain::prove(model, &iterate.policy, gain, error_bound, sweeps_left)?;
    Ok(sweeps.map(|sweeps| AverageSolution {
        sweeps: search.sweeps + sweeps,
        ..solution(search, gain, error_bound)
    }))
}

/// The values for a discount of 1 − `gap`, up to a constant, and the count of `sweeps` after them.
fn discounted(
    solver: &Solver,
    operator: Operator,
    gap: f64,
    start: Option<Vec<f64>>,
    sweeps: usize,
) -> Result<(Vec<f64>, usize), Error> {
    let mut search = Search::new(Operator { discount: 1.0 - gap, ..operator }, start);
    let mut rule = StoppingRule::new(solver, operator.model);
    search.sweeps = sweeps;
    // The caller needs a sweep of its own.
    while search.sweeps + 1 < solver.max_sweeps {
        let evidence = search.sweep()?;
        let target = 1e-3 * gap * evidence.image.width();
        if evidence.change.width() <= target || rule.stop(&evidence, search.sweeps).is_some() {
            break;
        }
        search.advance(&evidence, target)?;
    }
    Ok((search.iterate.values, search.sweeps))
}

/// Fails if the gains differ when each end component is solved in its own scale.
fn compare_gains(solver: &Solver, model: &Model) -> Result<(), Error> {
    if ordering::successors(model, |_| true)?.closed_classes()[0].len() == model.states() {
        return Ok(());
    }
    let Solution { values, error_bound, .. } = match solver.solve_gains(model) {
        Err(cancelled @ Error::Cancelled(_)) => return Err(cancelled),
        Err(_) => return Ok(()),
        Ok(found) => found,
    };
    let Span { low, high } = Span::of(&values);
    let state = |gain: f64| values.iter().position(|&value| value == gain).unwrap_or(0);
    let (at_most, at_least) = (low + error_bound, high - error_bound);
    if at_most >= at_least {
        return Ok(());
    }
    Err(Error::GainDiffers { low_state: state(low), at_most, high_state: state(high), at_least })
}

/// Fails if some state can do no better than a gain that the policy beats from another.
fn check_one_gain(search: &Search, predecessors: &Graph, rounding: f64) -> Result<(), Error> {
    let (model, share, iterate) = (search.operator.model, search.operator.share(), &search.iterate);
    // Among the states that reach no greater `sign` times the change than their own, the one where
    // it is least.
    let lowest_peak = |predecessors: &Graph, sign: f64| -> Result<(usize, f64), Error> {
        let change = iterate.image.iter().zip(&iterate.values).map(|(new, old)| sign * (new - old));
        let change: Vec<f64> = change.collect();
        let ahead = ordering::greatest_ahead(share, predecessors, &change)?;
        let peaks = (0..change.len()).filter(|&state| ahead[state] == change[state]);
        let lowest = peaks.min_by(|&a, &b| change[a].total_cmp(&change[b]));
        let own = lowest.map(|state| [change[state], (share.first() + state) as f64]);
        let [height, state] = share.least_by_key(own).unwrap_or([f64::INFINITY, 0.0]);
        Ok((state as usize, sign * height))
    };
    let (poor, low) = lowest_peak(predecessors, 1.0)?;
    let (rich, high) =
        lowest_peak(&ordering::policy_graph(model, &iterate.policy)?.reversed(), -1.0)?;
    let gap = Span { low: low + rounding, high: high - rounding };
    if gap.low >= gap.high {
        return Ok(());
    }
    let (low_state, at_most, high_state, at_least) = match model.objective() {
        Objective::Maximize => (poor, gap.low, rich, gap.high),
        Objective::Minimize => (rich, 0.0 - gap.high, poor, 0.0 - gap.low),
    };
    Err(Error::GainDiffers { low_state, at_most, high_state, at_least })
}
