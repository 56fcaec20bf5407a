//! Proves a gain where the bias is so large that its rounding error hides the residuals, as when
//! the process crosses between two regions once in 10⁹ steps.
//!
//! Take g from every reward, and let every state quit. The best total is then finite only if no policy
//! averages more than g. Totals are accurate however long the process takes.

use super::ordered::attempt;
use crate::span::Span;
use crate::{Builder, Error, Model, Objective, Solver};

/// The most transitions of a model that is copied for this.
const MOST_ENTRIES: usize = 1 << 24;

/// The most sweeps of each total. A hard one takes over a thousand before it turns to wide
/// arithmetic.
const MOST_SWEEPS: usize = 5000;

/// Tries to prove that both the best gain and that of `policy` are within `error_bound` of `gain`, in every
/// state. Returns the sweeps that it took, which are at most `max_sweeps`.
pub(crate) fn prove(
    model: &Model,
    policy: &[u32],
    gain: f64,
    error_bound: f64,
    max_sweeps: usize,
) -> Result<Option<usize>, Error> {
    let (pairs, error) = (model.pairs(), model.index.payoff_error);
    let size = Span::of(&pairs.rewards).size() + gain.abs() + error_bound;
    let radius = error_bound - error.absolute - (error.relative + 4.0 * f64::EPSILON) * size;
    let is_listed = model.stepped().is_none() && !model.share().is_split();
    if !is_listed || pairs.has_terminal || model.index.entries > MOST_ENTRIES || radius <= 0.0 {
        return Ok(None);
    }
    let solver = Solver { max_sweeps: MOST_SWEEPS.min(max_sweeps / 2), ..Solver::default() };
    let (end, mut reader, mut sweeps) = (model.states(), model.reader(), 0);
    // The first total bounds the gain of every policy from above. The second, with the rewards
    // negated, bounds that of `policy` from below.
    for sign in [1.0, -1.0] {
        let mut net = Builder::new(end + 1, Objective::Maximize);
        for (state, &chosen) in policy.iter().enumerate() {
            for pair in pairs.of(state).filter(|&pair| sign > 0.0 || pair == chosen as usize) {
                let reward = sign * (pairs.rewards[pair] - gain) - radius;
                net.pair(state, pair, reward, reader.row(state, pair).entries());
            }
            net.pair(state, pairs.len(), 0.0, [(end, 1.0)]);
        }
        net.terminal(end);
        let Some(total) = attempt(net.build().and_then(|net| solver.solve(&net, 1.0)))? else {
            return Ok(None);
        };
        sweeps += total.sweeps;
    }
    Ok(Some(sweeps))
}
