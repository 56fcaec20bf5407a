//! Interval iteration for the chances of reaching a goal, where no rank has the whole graph. Sweeps
//! raise a lower bound on each chance, and lower an upper one.
//!
//! The upper bounds in an end component would never fall. But no chance exceeds the width of the
//! widest path to the goal, where a pair's width is its own upper bound. The same sweeps find those
//! widths, which cap the upper bounds whenever they have stopped growing.

use core_linalg::{check, parallel, progress};

use super::bracket::TINY;
use crate::checks::check_states;
use crate::model::{Row, block_length};
use crate::{Error, Model, Objective, Solution, Solver, Stop};

/// The lower bound, the upper bound, and the width of the widest path yet found.
type Bounds = [f64; 3];

/// What a sweep did, on any state.
#[derive(Clone, Copy, Default)]
struct Changes {
    has_narrowed: bool,
    has_widened: bool,
}

pub(super) fn reach(
    solver: &Solver,
    model: &Model,
    goal: &[usize],
    avoid: &[usize],
    objective: Objective,
) -> Result<Solution, Error> {
    solver.check(1.0)?;
    let (model, share) = (&*model.listed_share()?, model.share());
    share.agree("settings for the solver", || format!("{:?}", (solver, objective)).into())?;
    check::memory("the chances", 3.0 * size_of::<Bounds>() as f64 * model.columns() as f64)?;
    let unknown = |state| [0.0, f64::from(!model.pairs().is_terminal(state)), 0.0];
    let mut bounds: Vec<Bounds> = (0..model.states()).map(unknown).collect();
    for (name, states, chance) in [("avoid", avoid, 0.0), ("goal", goal, 1.0)] {
        check_states(name, states, model.all_states())?;
        share.named(states)?.into_iter().for_each(|state| bounds[state] = [chance; 3]);
    }
    let is_given: Vec<bool> = bounds.iter().map(|[low, high, _]| low == high).collect();
    let (mut policy, mut sweeps, mut has_narrowed) = (model.first_policy(), 0, true);
    let stop = loop {
        progress::report("solving", sweeps, None)?;
        sweeps += 1;
        let changes = sweep(model, objective, sweeps % 2 == 0, &is_given, &mut bounds, &mut policy);
        let is_open =
            bounds.iter().any(|[low, high, _]| high - low > solver.tolerance * low + TINY);
        has_narrowed |= changes.has_narrowed;
        let own = [is_open, changes.has_widened, has_narrowed].map(f64::from);
        let [is_open, has_widened, any_narrowed] = share.most(own).map(|most| most > 0.0);
        share.check()?;
        match () {
            _ if !is_open => break None,
            _ if sweeps >= solver.max_sweeps => break Some(Stop::Sweeps),
            _ if has_widened => {}
            _ if !any_narrowed => break Some(Stop::Precision),
            _ => {
                has_narrowed = bounds.iter().any(|[_, high, width]| width < high);
                bounds.iter_mut().for_each(|at| *at = [at[0], at[1].min(at[2]), at[0]]);
            }
        }
    };
    let values: Vec<f64> = bounds.iter().map(|[low, high, _]| 0.5 * (low + high)).collect();
    let errors = bounds.iter().zip(&values).map(|(at, value)| (at[1] - value).max(value - at[0]));
    let [error] = share.most([errors.fold(0.0, f64::max)]);
    let (policy, error_bound) = (model.labels(&policy), error * (1.0 + 2.0 * f64::EPSILON));
    let found = Solution { values, policy, error_bound, sweeps };
    match stop {
        Some(cause) => Err(Error::NotConverged { last: Box::new(found), cause }),
        None => Ok(found),
    }
}

/// Each block of states uses its own new bounds at once, and the others' old ones.
fn sweep(
    model: &Model,
    objective: Objective,
    is_backward: bool,
    is_given: &[bool],
    bounds: &mut [Bounds],
    policy: &mut [u32],
) -> Changes {
    let (old, work) = (model.share().extended(bounds).into_owned(), model.index.entries);
    let (pairs, length) = (model.pairs(), block_length(bounds.len(), work));
    let is_better = |new: f64, old: f64| objective.orient(new) > objective.orient(old);
    let tasks = bounds.chunks_mut(length).zip(policy.chunks_mut(length)).enumerate();
    let changes = parallel::map(tasks, 3.0 * work as f64, |(block, (bounds, policy))| {
        let (first, mut reader, mut changes) = (block * length, model.reader(), Changes::default());
        for place in 0..bounds.len() {
            let place = if is_backward { bounds.len() - 1 - place } else { place };
            let (state, [low, high, width]) = (first + place, bounds[place]);
            if is_given[state] {
                continue;
            }
            let known = |next: usize| *bounds.get(next.wrapping_sub(first)).unwrap_or(&old[next]);
            let (mut best, mut winners) = ([objective.orient(f64::NEG_INFINITY); 3], [0; 3]);
            for pair in pairs.of(state) {
                let found = of_pair(reader.row(state, pair), state, known);
                for k in 0..3 {
                    if is_better(found[k], best[k]) {
                        (best[k], winners[k]) = (found[k], pair as u32);
                    }
                }
            }
            // A maximising policy must earn the lower bound, and a minimising one the upper. The
            // first keeps its action in a tie, since another might cycle for ever.
            match objective {
                Objective::Maximize if best[0] > low => policy[place] = winners[0],
                Objective::Maximize => {}
                Objective::Minimize => policy[place] = winners[1],
            }
            changes.has_narrowed |= best[0] > low || best[1] < high;
            changes.has_widened |= best[2] > width;
            bounds[place] = [best[0].max(low), best[1].min(high), best[2].max(width)];
        }
        changes
    });
    Changes {
        has_narrowed: changes.iter().any(|changes| changes.has_narrowed),
        has_widened: changes.iter().any(|changes| changes.has_widened),
    }
}

/// The bounds of a pair that is repeated until it leaves `state`. Nothing is subtracted, so rounding is
/// relative to each chance.
#[inline(always)]
fn of_pair(row: Row, state: usize, known: impl Fn(usize) -> Bounds) -> Bounds {
    let (mut mass, mut below, mut above) = (0.0, 0.0, 0.0);
    let (mut least, mut most, mut widest) = (1.0f64, 0.0f64, 0.0f64);
    for (next, p) in row.entries().filter(|&(next, p)| p > 0.0 && next != state) {
        let [low, high, width] = known(next);
        (mass, below, above) = (mass + p, below + p * low, above + p * high);
        (least, most, widest) = (least.min(low), most.max(high), widest.max(width));
    }
    if mass == 0.0 {
        return [0.0; 3];
    }
    let (rounding, underflow) = ((row.len() + 3) as f64 * f64::EPSILON, f64::MIN_POSITIVE);
    let low = ((below - underflow) / mass * (1.0 - rounding)).max(least);
    let high = ((above + underflow) / mass * (1.0 + rounding)).min(most);
    [low, high, high.min(widest)]
}
