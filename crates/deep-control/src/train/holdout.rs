//! Samples that training does not see, to judge it by.

use core_linalg::random::Stream;

use crate::engine::Evaluator;
use crate::objective::Penalty;
use crate::{Loss, Problem};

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
        let row = |sample: usize| &problem.y[sample * problem.outputs..][..problem.outputs];
        order.sort_by_cached_key(|&sample| row(sample).iter().position(|&share| share > 0.5));
    }
    let (mut kept, mut held) = (Vec::new(), Vec::new());
    for (place, sample) in order.into_iter().enumerate() {
        if place % folds == fold { &mut held } else { &mut kept }.push(sample);
    }
    (kept, held)
}

/// The objective without its penalties.
pub(super) fn unpenalised<'a>(evaluator: &Evaluator<'a>) -> Evaluator<'a> {
    let mut judge = evaluator.clone();
    judge.penalty = Penalty { weight_decay: 0.0, smoothness: 0.0 };
    judge
}
