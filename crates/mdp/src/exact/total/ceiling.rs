//! An upper bound on total rewards that needs no bonus for each step, and no factorisation.
//!
//! A bonus fails where a policy can dawdle for an astronomical time at no cost, as on a slippery
//! lake. Any u with Tu ≤ u is a bound too. On a grid of values such a u can be exactly level where
//! the dawdling is, and there the inequality can be checked without rounding.

use core_linalg::progress::{self, Cancelled};

use crate::Model;

/// Raises `floor` by whole steps of about `step` until Tu ≤ u. Gives up if a value rises by more
/// than `most`, or when `sweeps`, which it counts on, reaches `limit`.
pub(super) fn raise(
    model: &Model,
    floor: &[f64],
    step: f64,
    most: f64,
    sweeps: &mut usize,
    limit: usize,
) -> Result<Option<Vec<f64>>, Cancelled> {
    let (pairs, mut reader, payoff_error) =
        (model.pairs(), model.reader(), model.index.payoff_error);
    // This converges no faster than value iteration, so its work is capped.
    let limit = limit.min(*sweeps + 1000 + (1 << 28) / (model.index.entries + 1000));
    let step = step.log2().ceil().exp2();
    let mut ceiling: Vec<f64> = floor.iter().map(|value| (value / step).ceil() * step).collect();
    while *sweeps < limit {
        progress::report("bounding the values", *sweeps, None)?;
        *sweeps += 1;
        let mut holds = true;
        for state in 0..model.states() {
            for pair in pairs.of(state) {
                let (row, reward) = (reader.row(state, pair), pairs.rewards[pair]);
                let (mut rise, mut size) = (0.0, reward.abs());
                for (next, p) in row.entries() {
                    let term = p * (ceiling[next] - ceiling[state]);
                    (rise, size) = (rise + term, size + term.abs());
                }
                let relative = (row.len() + 4) as f64 * f64::EPSILON + payoff_error.relative;
                let excess = reward + rise / row.mass() + relative * size + payoff_error.absolute;
                if excess > 0.0 {
                    // Rounding down keeps a state from passing those that it leads to.
                    ceiling[state] += (excess / step).floor().max(1.0) * step;
                    holds = false;
                }
            }
            if ceiling[state] - floor[state] > most {
                return Ok(None);
            }
        }
        if holds {
            return Ok(Some(ceiling));
        }
    }
    Ok(None)
}
