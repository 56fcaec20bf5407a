//! Costs on a block. Each is a sum over the samples, weighted by their `shares` of the mean.

use core_linalg::simd::{Lanes, Simd, dispatch, dot};

use crate::model::{Layer, evaluate_traced};
use crate::scratch::{Number, fill_wide, widen, with_scratch};
use crate::{Loss, Problem};

/// Logits further below the largest change no sum, and would bring slow subnormal numbers into the adjoint.
const LEAST_LOGIT: f64 = -50.0;

/// The loss of `outputs`. Its gradient overwrites `costate`.
pub(super) fn terminal<T: Number>(
    problem: &Problem,
    outputs: &[T],
    targets: &[T],
    shares: &[T],
    costate: &mut [T],
) -> f64 {
    dispatch!(|simd| match problem.objective.loss {
        Loss::Squared => squared(simd, &problem.output_weights, outputs, targets, shares, costate),
        Loss::CrossEntropy => cross_entropy(simd, outputs, targets, shares, costate),
    })
}

#[inline(always)]
fn squared<S: Simd, T: Number>(
    simd: S,
    output_weights: &[f64],
    outputs: &[T],
    targets: &[T],
    shares: &[T],
    costate: &mut [T],
) -> f64 {
    let n = shares.len();
    let mut total = Lanes::splat(simd, T::ZERO);
    for (row, weight) in (0..outputs.len()).step_by(n).zip(output_weights) {
        let per_output = T::of(weight / output_weights.len() as f64);
        for (k, share) in shares.chunks_exact(Lanes::<S, T>::COUNT).enumerate() {
            let at = row + k * Lanes::<S, T>::COUNT;
            let error = Lanes::load(simd, &outputs[at..]) - Lanes::load(simd, &targets[at..]);
            let weighted = error * (Lanes::load(simd, share) * per_output);
            total += weighted * error;
            (weighted + weighted).store(&mut costate[at..]);
        }
    }
    total.sum().to_f64()
}

#[inline(always)]
fn cross_entropy<S: Simd, T: Number>(
    simd: S,
    logits: &[T],
    targets: &[T],
    shares: &[T],
    costate: &mut [T],
) -> f64 {
    let zero = Lanes::splat(simd, T::ZERO);
    let mut total = zero;
    for sample in (0..shares.len()).step_by(Lanes::<S, T>::COUNT) {
        let classes = (sample..logits.len()).step_by(shares.len());
        let mut top = zero.constant(f64::NEG_INFINITY);
        for at in classes.clone() {
            top = top.max(Lanes::load(simd, &logits[at..]));
        }
        let (mut partition, mut mass, mut score) = (zero, zero, zero);
        for at in classes.clone() {
            let (logit, target) =
                (Lanes::load(simd, &logits[at..]) - top, Lanes::load(simd, &targets[at..]));
            let odds = logit.max(zero.constant(LEAST_LOGIT)).exp();
            odds.store(&mut costate[at..]);
            (partition, mass, score) =
                (partition + odds, mass + target, target.mul_add(logit, score));
        }
        let share = Lanes::load(simd, &shares[sample..]);
        total += share * (mass * partition.ln() - score);
        let normaliser = mass / partition;
        for at in classes {
            let probability = Lanes::load(simd, &costate[at..]) * normaliser;
            (share * (probability - Lanes::load(simd, &targets[at..]))).store(&mut costate[at..]);
        }
    }
    total.sum().to_f64()
}

/// The running cost over a layer that starts at `state`. Its gradient is added to `costate`.
pub(super) fn running<T: Number>(
    problem: &Problem,
    layer: &Layer,
    [state, targets, shares]: [&[T]; 3],
    costate: &mut [T],
) -> f64 {
    let weight = problem.objective.state_cost;
    if layer.stage.flow().is_none() || (weight == 0.0 && problem.running_cost.is_none()) {
        return 0.0;
    }
    let (n, h) = (shares.len(), layer.duration());
    with_scratch::<T, _>(n + state.len(), |result| {
        match &problem.running_cost {
            Some(cost) => fill_wide(result, |result| {
                evaluate_traced(cost, &[&widen(state), &widen(targets), &[layer.time()]], result);
            }),
            None => result.fill(T::ZERO),
        }
        let (values, slopes) = result.split_at_mut(n);
        let (weight, step) = (T::of(weight), T::of(h));
        let rows =
            state.chunks_exact(n).zip(slopes.chunks_exact(n)).zip(costate.chunks_exact_mut(n));
        for ((state, slopes), costate) in rows {
            for s in 0..n {
                let pull = weight * state[s];
                values[s] += pull * state[s];
                costate[s] += step * shares[s] * (slopes[s] + pull + pull);
            }
        }
        h * dot(values, shares).to_f64()
    })
}
