//! Samples that training does not see, for validation.

use std::cmp::Ordering;

use core_linalg::random::Stream;

use crate::engine::Evaluator;
use crate::objective::Penalty;
use crate::{Error, Loss, Problem};

/// Inputs that recur more often than this on average will recur in new data too, so they are not merged.
const RECURRING: usize = 4;

/// The problem with its samples sorted, so that their order changes no fold, and with the copies of
/// a sample turned into its weight, so that no held-out sample is also trained on.
///
/// Nothing is merged if inputs recur often, or if equal inputs have different targets: those are
/// separate observations.
pub(super) fn merge_copies(problem: &Problem) -> Result<Problem<'static>, Error> {
    let mut samples: Vec<_> = (0..problem.samples()).map(|i| (i, problem.weight(i))).collect();
    let key = |(i, weight): (usize, f64)| (problem.input(i), problem.target(i), weight);
    samples.sort_by(|&a, &b| key(a).partial_cmp(&key(b)).unwrap_or(Ordering::Equal));
    let groups = samples.chunk_by(|a, b| problem.input(a.0) == problem.input(b.0));
    let merge = |copies: &[(usize, f64)]| {
        let (first, last) = (copies[0].0, copies[copies.len() - 1].0);
        let weight = copies.iter().map(|copy| copy.1).sum();
        (problem.target(first) == problem.target(last)).then_some((first, weight))
    };
    match groups.map(merge).collect::<Option<Vec<_>>>() {
        Some(merged) if RECURRING * merged.len() >= samples.len() => problem.select(&merged),
        _ => problem.select(&samples),
    }
}

/// Deals the samples at random into `folds` folds that each get their share of every class, and
/// returns those outside and inside one of them.
pub(super) fn hold_out(
    problem: &Problem,
    folds: usize,
    fold: usize,
    stream: &mut Stream,
) -> (Vec<usize>, Vec<usize>) {
    let mut order: Vec<usize> = (0..problem.samples()).collect();
    stream.shuffle(&mut order);
    if problem.objective.loss == Loss::CrossEntropy {
        let class = |&sample: &usize| problem.target(sample).iter().position(|&share| share > 0.5);
        order.sort_by_cached_key(class);
    }
    let (mut kept, mut held) = (Vec::new(), Vec::new());
    for (place, sample) in order.into_iter().enumerate() {
        if place % folds == fold { &mut held } else { &mut kept }.push(sample);
    }
    (kept, held)
}

/// The objective without its penalties.
pub(super) fn unpenalised<'a>(evaluator: &Evaluator<'a>) -> Evaluator<'a> {
    let mut plain = evaluator.clone();
    plain.penalty = Penalty { weight_decay: 0.0, smoothness: 0.0 };
    plain
}
