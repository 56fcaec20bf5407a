//! The states from which to search for an equilibrium.

use crate::batch;
use crate::problem::Problem;

/// A state of low running cost, by a search along each axis in turn. In many dimensions, no random
/// sample is near the target along every axis.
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

/// Random states in and about the region, cheapest first, with their running costs.
fn by_cost(problem: &Problem, count: usize) -> (Vec<f64>, Vec<(usize, f64)>) {
    let (d, center) = (problem.states(), problem.region().center());
    let mut x = problem.region().sample(count, 1);
    // The target may lie outside the region, so half of the states look three times as far.
    for (row, center) in x.chunks_mut(count).zip(&center) {
        row[count / 2..].iter_mut().for_each(|x| *x += 2.0 * (*x - center));
    }
    let mut out = vec![0.0; (d + 1) * count];
    problem.evaluator().evaluate(&x, &batch::repeat(problem.reference_control(), count), &mut out);
    let costs = out[d * count..].iter().copied().enumerate();
    let mut order: Vec<_> = costs.filter(|(_, cost)| cost.is_finite()).collect();
    order.sort_by(|a, b| a.1.total_cmp(&b.1));
    (x, order)
}

/// A state near each local minimum of the running cost, for a problem of a few states.
pub fn wells(problem: &Problem) -> Vec<Vec<f64>> {
    const COUNT: usize = 2048;
    const MOST: usize = 24;
    /// A sample is a local minimum if none is cheaper within so many of the samples' spacings.
    const APART: f64 = 4.0;
    let ((x, order), scales) = (by_cost(problem, COUNT), &problem.scales().states);
    let apart = 2.0 * APART * (COUNT as f64).powf(-1.0 / scales.len() as f64);
    let is_near = |s: usize, t: usize| {
        x.chunks(COUNT).zip(scales).all(|(row, scale)| (row[s] - row[t]).abs() < apart * scale)
    };
    let least = (0..order.len()).filter(|&k| !order[..k].iter().any(|o| is_near(o.0, order[k].0)));
    least.take(MOST).map(|k| batch::sample(&x, COUNT, order[k].0).collect()).collect()
}

/// The states from which to search, best first, and the least running cost seen among them.
pub fn starts(problem: &Problem) -> (Vec<Vec<f64>>, f64) {
    const COUNT: usize = 256;
    /// With more states than this each search is dear, and fewer starts are tried.
    const FEW_STATES: usize = 12;
    if let Some(guess) = problem.equilibrium_guess() {
        return (vec![guess.into()], f64::INFINITY);
    }
    let ((x, order), d) = (by_cost(problem, COUNT), problem.states());
    let cheapest = order.iter().map(|&(s, _)| s).take(if d <= FEW_STATES { 3 } else { 1 });
    let picked = cheapest.chain(0..if d <= FEW_STATES { 6 } else { 0 });
    // The origin is often the exact answer. If it is outside the region the centre goes first, so
    // that an equally cheap equilibrium in the region wins.
    let (low, high) = (problem.region().low(), problem.region().high());
    let around_zero = (0..d).all(|i| low[i] <= 0.0 && 0.0 <= high[i]);
    let mut starts = vec![vec![0.0; d], problem.region().center()];
    starts.rotate_left(usize::from(!around_zero));
    starts.push(cheapest_by_axes(problem));
    starts.extend(picked.map(|s| batch::sample(&x, COUNT, s).collect()));
    starts.dedup();
    (starts, order.first().map_or(f64::INFINITY, |&(_, cost)| cost))
}
