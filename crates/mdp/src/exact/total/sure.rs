//! Finds the states of a part that can reach its best exit with probability one, at no cost. Their
//! value is that exit's, however long they take.

use core_linalg::progress::Cancelled;

use super::bracket::{Answer, Bracket};
use super::part::{Pair, Part};
use super::structure::Target;

/// The relative error that rounding alone may leave between two equal rates of payoff.
const TIE: f64 = 1e-12;

/// The value of [`Part::best_end`], and the pairs that lose none of it: the free ones, and those
/// that exit at that rate.
fn best_ends(part: &Part, width: f64) -> Option<(Bracket, Vec<bool>)> {
    let best = part.best_end()?;
    let (mut sure, least) = (best, best.low - TIE.min(width) * best.size);
    let usable = part.marked(|pair| {
        if pair.exit == 0.0 {
            return pair.is_free();
        }
        let rate = pair.rate();
        let is_best = rate.low >= least && rate.size <= 2.0 * best.size;
        if is_best {
            (sure.low, sure.size) = (sure.low.min(rate.low), sure.size.max(rate.size));
        }
        is_best
    });
    Some((sure, usable))
}

/// The answer, if no pair loses any of the best exit's value. Every policy of the part must be sure
/// to end.
pub(super) fn everywhere(part: &Part, width: f64) -> Option<Answer> {
    let (sure, _) = best_ends(part, width).filter(|ends| !ends.1.contains(&false))?;
    Some(Answer { values: vec![sure; part.states()], policy: part.first_policy() })
}

/// Solves the states that can be sure of the best exit. If there are any, it returns a mask of the
/// others.
pub(super) fn set_aside(
    part: &Part,
    answer: &mut Answer,
    width: f64,
) -> Result<Option<Vec<bool>>, Cancelled> {
    let Some((sure, mut usable)) = best_ends(part, width) else { return Ok(None) };
    if sure.size > 0.0 && !part.kinds.iter().any(Pair::is_free) {
        return Ok(None);
    }
    let is_sure = part.sure_to_exit(&mut usable)?;
    if !is_sure.contains(&true) {
        return Ok(None);
    }
    part.attract(Target::EXIT, |pair| usable[pair], &mut answer.policy);
    answer.values.iter_mut().zip(&is_sure).filter(|at| *at.1).for_each(|at| *at.0 = sure);
    Ok(Some(is_sure.into_iter().map(|is_sure| !is_sure).collect()))
}
