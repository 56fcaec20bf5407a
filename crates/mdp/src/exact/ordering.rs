//! Orders of the states that do not depend on their numbers, and sweeps in those orders.
//!
//! A plain sweep propagates a change in value by one transition. A Gauss-Seidel sweep that starts
//! from the best states propagates it through the whole model.

use std::borrow::Cow;
use std::hint::select_unpredictable;

use core_linalg::progress::{self, Cancelled};
use core_linalg::simd::prefetch;

use super::Operator;
use crate::model::{Model, NO_PAIR, Reader, block_length};
use crate::ranks::Share;
use crate::span::Span;
use crate::sparse::{AHEAD, Graph, Targets};

/// The most edges of a graph of all transitions.
const MOST_EDGES: usize = 1 << 30;

/// The states that are sampled to guess at a property of all. An odd count has a median.
const SAMPLE: usize = 31;

/// A transition counts as likely if it has this share of its row's greatest probability.
const LIKELY: f64 = 0.4;

/// Sorts the states from best to worst. Near ties keep the order that `ranking` had.
pub(super) fn rank(values: &[f64], ranking: &mut Vec<u32>) {
    if ranking.is_empty() {
        ranking.extend(0..values.len() as u32);
    }
    let span = Span::of(values);
    let scale = f64::from(u32::MAX) / span.width();
    let key = |&state: &u32| (((span.high - values[state as usize]) * scale) as u32, state);
    let mut keyed: Vec<(u32, u32)> = ranking.iter().map(key).collect();
    let mut spare = keyed.clone();
    // A radix sort, which is stable and several times quicker than comparing.
    for shift in [8, 16, 24] {
        let digit = |key: u32| usize::from((key >> shift) as u8);
        let (mut places, mut total) = ([0; 256], 0);
        keyed.iter().for_each(|item| places[digit(item.0)] += 1);
        places.iter_mut().for_each(|place| (*place, total) = (total, total + *place));
        for &item in &keyed {
            spare[places[digit(item.0)]] = item;
            places[digit(item.0)] += 1;
        }
        std::mem::swap(&mut keyed, &mut spare);
    }
    ranking.iter_mut().zip(keyed).for_each(|(state, item)| *state = item.1);
}

/// Whether a graph of all the model's transitions is small enough to make.
pub(super) fn graph_fits(model: &Model) -> bool {
    model.index.entries.min(model.states() * model.columns()) <= MOST_EDGES
}

/// The graph in which `edges(reader, state, targets)` adds each state's targets. Ghosts have none.
fn graph(
    model: &Model,
    mut edges: impl FnMut(&mut Reader, usize, &mut Targets),
) -> Result<Graph, Cancelled> {
    let (mut reader, mut outcome) = (model.reader(), Ok(()));
    let every = block_length(model.states(), model.index.entries).next_power_of_two();
    let graph = Graph::new(model.columns(), |state, targets| {
        if state & (every - 1) == every - 1 {
            outcome = progress::report("searching the states", state, Some(model.states()));
        }
        if outcome.is_ok() && state < model.states() {
            edges(&mut reader, state, targets);
        }
    });
    outcome.map(|()| graph)
}

/// The graph of the transitions under the pairs that `allows` accepts.
pub(super) fn successors(
    model: &Model,
    allows: impl Fn(usize) -> bool,
) -> Result<Graph, Cancelled> {
    graph(model, |reader, state, targets| {
        for pair in model.pairs().of(state).filter(|&pair| allows(pair)) {
            reader.row(state, pair).support().for_each(|next| targets.add(next));
        }
    })
}

/// The graph of the transitions under a policy.
pub(super) fn policy_graph(model: &Model, policy: &[u32]) -> Result<Graph, Cancelled> {
    graph(model, |reader, state, targets| {
        reader.chosen(state, policy[state]).support().for_each(|next| targets.add(next));
    })
}

/// For each state, the greatest of `numbers` among the states that it can reach.
pub(super) fn greatest_ahead(
    share: &Share,
    predecessors: &Graph,
    numbers: &[f64],
) -> Result<Vec<f64>, Cancelled> {
    let mut greatest = numbers.to_vec();
    // Each round propagates the maxima through this rank's states, and on to the ranks that read
    // them.
    for round in 0.. {
        progress::report("searching the states", round, None)?;
        let known = share.extended(&greatest).into_owned();
        let mut falling: Vec<usize> = (0..known.len()).collect();
        falling.sort_unstable_by(|&a, &b| known[b].total_cmp(&known[a]));
        let (mut seen, mut found) = (vec![false; known.len()], vec![]);
        for source in falling {
            found.clear();
            predecessors.explore([source], &mut seen, &mut found);
            let own =
                found.iter().map(|&state| state as usize).filter(|&state| state < numbers.len());
            own.for_each(|state| greatest[state] = known[source]);
        }
        if !share.is_split() || share.all(known.starts_with(&greatest)) {
            break;
        }
        share.check()?;
    }
    Ok(greatest)
}

/// Whether most states have the same value, in a model that takes many steps to cross.
pub(super) fn is_flat_and_deep(model: &Model, values: &[f64]) -> bool {
    let mut sample: Vec<usize> = (0..values.len()).step_by(values.len().div_ceil(SAMPLE)).collect();
    sample.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
    let typical = sample[sample.len() / 2];
    if 2 * sample.iter().filter(|&&state| values[state] == values[typical]).count() <= sample.len()
    {
        return false;
    }
    // If the number of reachable states more than doubles with each step, the model is quick to
    // cross.
    let (most, mut reader) = ((values.len() / 4).clamp(1, 1024), model.reader());
    let (mut front, mut reached, mut seen) = (vec![typical], 0, vec![false; values.len()]);
    for _ in 0..most.ilog2() * 3 / 4 {
        for state in std::mem::take(&mut front) {
            for pair in model.pairs().of(state) {
                let row = reader.row(state, pair);
                front.extend(
                    row.support().filter(|&next| !std::mem::replace(&mut seen[next], true)),
                );
            }
            if reached + front.len() > most {
                return false;
            }
        }
        reached += front.len();
    }
    true
}

/// The chance that any two of a sample of states lead to the same place under `policy`, or end.
/// It shrinks differences of values as a discount would.
pub(super) fn common_chance(model: &Model, policy: &[u32]) -> f64 {
    let (pairs, mut reader) = (model.pairs(), model.reader());
    let place = |next: usize| if pairs.is_terminal(next) { usize::MAX } else { next };
    let mut sample =
        (0..policy.len()).step_by(policy.len().div_ceil(SAMPLE)).filter(|&s| policy[s] != NO_PAIR);
    let Some(first) = sample.next() else { return 0.0 };
    let row = reader.chosen(first, policy[first]);
    let mut common: Vec<(usize, f64)> =
        row.entries().take(16).map(|(next, p)| (place(next), p)).collect();
    for state in sample {
        let row = reader.chosen(state, policy[state]);
        for (shared, chance) in &mut common {
            let own = row.entries().filter(|entry| place(entry.0) == *shared).map(|entry| entry.1);
            *chance = chance.min(own.sum());
        }
    }
    common.iter().fold(0.0, |most, shared| shared.1.max(most))
}

/// Calls `visit` on the states in order, with the rows of later ones already on their way from memory.
#[inline(always)]
fn in_order(model: &Model, order: &[u32], mut visit: impl FnMut(usize)) -> Result<(), Cancelled> {
    let (pairs, stored) = (model.pairs(), model.reader().stored);
    for (k, &state) in order.iter().enumerate() {
        crate::report_now_and_then("sweeping", k, order.len())?;
        if let Some(&later) = order.get(k + AHEAD) {
            let own = pairs.of(later as usize);
            prefetch(&pairs.rewards, own.start);
            stored.fetch(own.start);
            stored.fetch(own.end.saturating_sub(1));
        }
        // Locating a state's rows takes two dependent reads, which are prefetched earlier still.
        if let Some(&later) = order.get(k + 3 * AHEAD) {
            prefetch(&pairs.first, later as usize);
            stored.fetch_offset(pairs.first[order[k + 2 * AHEAD] as usize] as usize);
        }
        visit(state as usize);
    }
    Ok(())
}

/// Guesses values and a policy in one sweep, outward from the best state. A state not yet swept is
/// assumed to change by as much as the current one, which keeps the guess unbiased.
pub(super) fn seed(
    operator: Operator,
    damping: f64,
    values: &mut [f64],
    policy: &mut [u32],
    ranking: &mut Vec<u32>,
) -> Result<(), Cancelled> {
    let Operator { model, discount, .. } = operator;
    let (pairs, mut reader) = (model.pairs(), model.reader());
    // Rare transitions, such as those to a hub, would make every state seem near.
    let likely = graph(model, |reader, state, targets| {
        for pair in pairs.of(state) {
            let row = reader.row(state, pair);
            let most =
                row.probabilities.iter().fold(0.0, |most, &p| if p > most { p } else { most });
            row.entries()
                .filter(|&(_, p)| p >= LIKELY * most)
                .for_each(|(next, _)| targets.add(next));
        }
    })?;
    let predecessors = likely.reversed();
    drop(likely);
    rank(values, ranking);
    let (mut seen, mut order) = (vec![false; values.len()], Vec::with_capacity(values.len()));
    // Only the best states start the search, since the distance to a bad terminal state says little
    // about value.
    let best = ranking[0] as usize;
    let is_best = |state: &usize| values[*state] == values[best];
    let by_rank = || ranking.iter().map(|&state| state as usize);
    predecessors.explore(by_rank().take_while(is_best), &mut seen, &mut order);
    by_rank().for_each(|state| predecessors.explore([state], &mut seen, &mut order));
    *ranking = order;
    drop(predecessors);

    let mut offset = 0.0;
    if !pairs.has_terminal {
        // Values are known up to a constant: choose the one that leaves the best state as it is.
        let q = |pair| pairs.rewards[pair] + discount * reader.row(best, pair).expect(values);
        offset = values[best] - pairs.of(best).map(q).fold(f64::NEG_INFINITY, f64::max);
    }
    let damped = discount.min(1.0 - damping);
    let mut waiting: Vec<f32> = policy.iter().map(|&pair| f32::from(pair != NO_PAIR)).collect();
    in_order(model, ranking, |state| {
        let mut best = f64::NEG_INFINITY;
        for pair in pairs.of(state) {
            let (mut total, mut unswept, mut mass) = (0.0, 0.0, 0.0);
            let add = |(next, p): (usize, f64)| {
                total += p * values[next];
                unswept += p * f64::from(waiting[next]);
                mass += p;
            };
            match reader.stored.short(pair) {
                Some(row) => row
                    .next
                    .map(|next| next as usize)
                    .into_iter()
                    .zip(row.probabilities)
                    .for_each(add),
                None => reader.row(state, pair).entries().for_each(add),
            }
            let residual = (pairs.rewards[pair] + offset - values[state]) * mass + discount * total;
            let step = residual / (mass - damped * unswept);
            if step > best {
                (best, policy[state]) = (step, pair as u32);
            }
        }
        if best.is_finite() {
            values[state] += best;
        }
        waiting[state] = 0.0;
    })
}

/// A Gauss-Seidel sweep in the order of `ranking`, with `gain` taken from every reward.
/// Ghosts keep the values that they had before it.
pub(super) fn improve(
    operator: Operator,
    gain: f64,
    ranking: &[u32],
    values: &mut Vec<f64>,
    policy: &mut [u32],
) -> Result<(), Cancelled> {
    let Operator { model, discount, .. } = operator;
    let (pairs, mut expect) = (model.pairs(), model.reader().expectation());
    let own = values.len();
    if let Cow::Owned(extended) = operator.share().extended(values) {
        *values = extended;
    }
    in_order(model, ranking, |state| {
        let (mut best, mut winner, held) = (f64::NEG_INFINITY, policy[state], policy[state]);
        for pair in pairs.of(state) {
            let value = pairs.rewards[pair] + discount * expect(state, pair, values);
            let wins = (value > best) | ((value == best) & (pair as u32 == held));
            winner = select_unpredictable(wins, pair as u32, winner);
            best = if value > best { value } else { best };
        }
        if held != NO_PAIR {
            (values[state], policy[state]) = (best - gain, winner);
        }
    })?;
    values.truncate(own);
    Ok(())
}
