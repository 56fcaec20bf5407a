//! The scales against which an error is judged, none of which one large number can set.

use super::Operator;
use crate::Model;
use crate::span::Span;

/// The states whose payoffs stand for all. An odd count has a median.
const SAMPLE: usize = 31;

/// A payoff this many typical deviations from the median is an outlier.
const OUTLYING: f64 = 32.0;

/// The median of the numbers that are not zero, in absolute value.
pub(super) fn typical(mut numbers: Vec<f64>) -> Option<f64> {
    numbers.retain(|&number| number != 0.0);
    numbers.iter_mut().for_each(|number| *number = number.abs());
    let middle = numbers.len().checked_sub(1)? / 2;
    Some(*numbers.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// The state whose value is the median.
pub(super) fn median_state(values: &[f64]) -> usize {
    let mut states: Vec<usize> = (0..values.len()).collect();
    *states.select_nth_unstable_by(values.len() / 2, |&a, &b| values[a].total_cmp(&values[b])).1
}

/// The range of a policy's payoffs without its outliers, if they differ.
///
/// A constant added to all payoffs loosens any relative tolerance, but leaves this as it is. So
/// the actions do not depend on that constant once the residual is small beside this too.
pub(super) fn spread(model: &Model, policy: &[u32]) -> Option<f64> {
    let mut sample = model.chosen_rewards(policy, policy.len().div_ceil(SAMPLE));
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
    (0..values.len()).filter(is_live).map(size).fold(f64::INFINITY, f64::min)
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
