//! The states from which to search for an equilibrium.

use crate::batch;
use crate::problem::Problem;

/// A state of low running cost, by a search along each axis in turn. Among many states, no random one
/// is near the target in all.
fn cheapest_by_axes(problem: &Problem) -> Vec<f64> {
    const LEVELS: usize = 25;
    let (d, center, scales) =
        (problem.states(), problem.region().center(), &problem.scales().states);
    let (mut state, mut evaluator) = (center.clone(), problem.evaluator());
    let (a, mut out) =
        (batch::repeat(problem.reference_control(), LEVELS), vec![0.0; (d + 1) * LEVELS]);
    let mut x = batch::repeat(&state, LEVELS);
    for (i, row) in (0..d).map(|i| (i, i * LEVELS..(i + 1) * LEVELS)) {
        // From the centre outwards, so that it wins a tie.
        let level = |k: usize| center[i] + scales[i] * k.div_ceil(2) as f64 / [-8.0, 8.0][k % 2];
        x[row.clone()].iter_mut().enumerate().for_each(|(k, x)| *x = level(k));
        evaluator.evaluate(&x, &a, &mut out);
        let cost = &out[d * LEVELS..];
        state[i] =
            level((0..LEVELS).fold(0, |best, k| if cost[k] < cost[best] { k } else { best }));
        x[row].fill(state[i]);
    }
    state
}

/// The states from which to search, best first, and the least running cost seen among them.
pub fn starts(problem: &Problem) -> (Vec<Vec<f64>>, f64) {
    const COUNT: usize = 256;
    if let Some(guess) = problem.equilibrium_guess() {
        return (vec![guess.into()], f64::INFINITY);
    }
    let (d, center) = (problem.states(), problem.region().center());
    let mut x = problem.region().sample(COUNT, 1);
    // The target may lie outside the region, so half of the states look three times as far.
    for (row, center) in x.chunks_mut(COUNT).zip(&center) {
        row[COUNT / 2..].iter_mut().for_each(|x| *x += 2.0 * (*x - center));
    }
    let mut out = vec![0.0; (d + 1) * COUNT];
    problem.evaluator().evaluate(&x, &batch::repeat(problem.reference_control(), COUNT), &mut out);
    let cost = &out[d * COUNT..];
    let mut order: Vec<usize> = (0..COUNT).filter(|&s| cost[s].is_finite()).collect();
    order.sort_by(|&s, &t| cost[s].total_cmp(&cost[t]));
    let cheapest = order.iter().copied().take(if d <= 12 { 3 } else { 1 });
    let picked = cheapest.chain(0..if d <= 12 { 6 } else { 0 });
    // The origin is often exact. Outside the region it may be a tie that the user does not mean.
    let (low, high) = (problem.region().low(), problem.region().high());
    let around_zero = (0..d).all(|i| low[i] <= 0.0 && 0.0 <= high[i]);
    let mut starts = vec![vec![0.0; d], center];
    starts.rotate_left(usize::from(!around_zero));
    starts.push(cheapest_by_axes(problem));
    starts.extend(picked.map(|s| batch::sample(&x, COUNT, s).collect()));
    starts.dedup();
    (starts, order.first().map_or(f64::INFINITY, |&s| cost[s]))
}
