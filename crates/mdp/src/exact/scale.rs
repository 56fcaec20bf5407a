//! The scales against which an error is judged. They are robust: one huge payoff cannot inflate
//! them.

use super::{Evidence, Operator};
use crate::Model;
use crate::ranks::Share;
use crate::span::Span;

/// The states whose payoffs stand for all. An odd count has a median.
const SAMPLE: usize = 31;

/// A payoff this many typical deviations from the median is an outlier.
const OUTLYING: f64 = 32.0;

/// The share of the [`widest_residual`] that rounding may hide. Closer actions count as tied.
pub(super) const TIE: f64 = 1e-3;

/// The median of the numbers that are not zero, in absolute value.
fn typical(mut numbers: Vec<f64>) -> Option<f64> {
    numbers.retain(|&number| number != 0.0);
    numbers.iter_mut().for_each(|number| *number = number.abs());
    let middle = numbers.len().checked_sub(1)? / 2;
    Some(*numbers.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// As [`typical`], of the ranks' typical numbers.
pub(super) fn typical_of_all(share: &Share, numbers: Vec<f64>) -> Option<f64> {
    typical(share.gather(typical(numbers).into_iter().collect()))
}

/// The state whose value is the median of the ranks' medians.
pub(super) fn median_state(share: &Share, values: &[f64]) -> usize {
    let median = |mut all: Vec<[f64; 2]>| {
        let middle = all.len() / 2;
        (!all.is_empty())
            .then(|| *all.select_nth_unstable_by(middle, |a, b| a[0].total_cmp(&b[0])).1)
    };
    let own = values.iter().zip(share.first()..).map(|(&value, state)| [value, state as f64]);
    let medians = share.gather(median(own.collect()).into_iter().collect());
    median(medians).map_or(0, |[_, state]| state as usize)
}

/// The widest residual at which the greedy actions do not depend on a constant added to the
/// payoffs.
///
/// Such a constant loosens a tolerance that is relative to the values, so this one is relative to
/// the [`spread`] of the payoffs.
pub(super) fn widest_residual(
    operator: Operator,
    evidence: &Evidence,
    policy: &[u32],
    tolerance: f64,
) -> f64 {
    if operator.model.pairs().has_terminal {
        return f64::INFINITY;
    }
    // The payoffs differ by at least this much, though a sample of them may not show it.
    let implied = (1.0 - operator.discount) * evidence.image.width();
    let spread = spread(operator.model, policy).or((implied > 0.0).then_some(implied));
    spread.map_or(f64::INFINITY, |spread| 2.0 * tolerance * spread)
}

/// The range of a policy's payoffs without its outliers, if they differ.
fn spread(model: &Model, policy: &[u32]) -> Option<f64> {
    let own = model.chosen_rewards(policy, model.all_states().div_ceil(SAMPLE));
    let mut sample = Some(model.share().gather(own)).filter(|sample| !sample.is_empty())?;
    let (range, middle) = (Span::of(&sample).width(), sample.len() / 2);
    let median = *sample.select_nth_unstable_by(middle, f64::total_cmp).1;
    sample.iter_mut().for_each(|reward| *reward -= median);
    Some(range.min(OUTLYING * typical(sample)?))
}

/// No state's expected sum of absolute payoffs is less than this, if `policy` earns `values + shift`.
pub(super) fn least_size(model: &Model, policy: &[u32], values: &[f64], shift: f64) -> f64 {
    let rewards = model.chosen_rewards(policy, 1);
    let is_live = |state: &usize| !model.pairs().is_terminal(*state);
    let size = |state: usize| rewards[state].abs() + (values[state] + shift - rewards[state]).abs();
    model.share().least((0..values.len()).filter(is_live).map(size).fold(f64::INFINITY, f64::min))
}

/// The size of the terms of each state's Bellman equation. It scales that equation's rounding, and
/// is at most the state's expected sum of absolute payoffs.
pub(super) fn sizes(operator: Operator, policy: &[u32], values: &[f64]) -> Vec<f64> {
    let (absolute, mut sizes): (Vec<f64>, _) =
        (values.iter().map(|value| value.abs()).collect(), vec![0.0; values.len()]);
    let size = |reward: f64, expected| reward.abs() + operator.discount * expected;
    operator.expect_under(policy, None, &absolute, &mut sizes, size);
    sizes
}
