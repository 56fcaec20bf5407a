//! Discounted integrals along the paths of an iterate's law.

use core_linalg::dynamics::{Integrator, Method};
use core_linalg::{parallel, progress};
use faer::{Mat, MatRef};

use super::Iterate;
use super::iterate::Actor;
use crate::{Error, batch};

/// The paths that are followed together, and the most steps that they may take.
const BLOCK: usize = 64;
const MAX_STEPS: usize = 100_000;

/// The tolerance of an integral, and of one that is differenced over the step below, which is
/// relative to the states' scales.
const TOLERANCE: f64 = 1e-6;
const DIFFERENCED: f64 = 1e-8;
const DIFFERENCE_STEP: f64 = 3e-4;

/// A path this many scales away has diverged. No path is ended before the number of steps below.
const DIVERGED: f64 = 1e60;
const LEAST_STEPS: usize = 16;
/// Without a discount, an integral counts as finite if its integrand falls to this share of its
/// peak.
const UNDISCOUNTED_FALL: f64 = 1e-2;

#[derive(Clone, Copy, PartialEq)]
enum Integrand {
    /// `f`.
    Cost,
    /// `f_x + g_x* λ`.
    StateGradient,
}

fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |largest, value| value.abs().max(largest))
}

/// Writes the velocities of a batch, then the discounted integrands.
fn rates(
    actor: &mut Actor,
    integrand: Integrand,
    rate: f64,
    [times, x]: [&[f64]; 2],
    out: &mut [f64],
) -> Result<(), Error> {
    actor.act(x)?;
    let Actor { evaluator, costates, controls, .. } = actor;
    evaluator.evaluate(x, controls, &mut out[..x.len() + times.len()]);
    if integrand == Integrand::StateGradient {
        let mut slopes = vec![0.0; x.len() + controls.len()];
        evaluator.hamiltonian_gradient(x, controls, costates, 1.0, &mut slopes);
        out[x.len()..].copy_from_slice(&slopes[..x.len()]);
    }
    batch::scale(
        &mut out[x.len()..],
        &times.iter().map(|time| (-rate * time).exp()).collect::<Vec<_>>(),
    );
    Ok(())
}

/// The integrals from a batch of states, or `None` if one does not converge.
fn follow(
    iterate: &Iterate,
    integrand: Integrand,
    tolerance: f64,
    start: Vec<f64>,
) -> Result<Option<Vec<f64>>, Error> {
    let (rate, scales) = (iterate.problem.discount_rate(), &iterate.problem.scales().states);
    let (size, count) = (start.len(), start.len() / scales.len());
    let (mut actor, mut outcome, per_scale) =
        (Actor::new(iterate), Ok(()), batch::repeat(scales, count));
    let mut system = |times: &[f64], x: &[f64], out: &mut [f64]| {
        let is_near = x.iter().zip(&per_scale).all(|(x, scale)| x.abs() <= DIVERGED * scale);
        if is_near && outcome.is_ok() {
            outcome = rates(&mut actor, integrand, rate, [times, x], out);
        }
        if !(is_near && outcome.is_ok()) {
            out.fill(f64::NAN);
        }
    };
    let (integrator, first) =
        (Integrator::new(Method::Switching, tolerance, scales.clone()), 1e-3 / rate.max(1.0));
    let outputs = if integrand == Integrand::Cost { 1 } else { scales.len() };
    let mut paths = integrator.start(&mut system, start, outputs, 0.0, first);
    let mut peak = 0.0f64;
    for done in 0..MAX_STEPS {
        progress::report("following characteristics", done, None)?;
        if !paths.is_moving() || (0..count).any(|lane| paths.has_stalled(lane, first)) {
            break;
        }
        integrator.advance(&mut system, &mut paths);
        let (total, (velocities, integrands)) =
            (largest(paths.integrals.iter().copied()), paths.rates.split_at(size));
        peak = peak.max(largest(integrands.iter().copied()));
        for (lane, &time) in paths.time.iter().enumerate().filter(|_| done >= LEAST_STEPS) {
            let speed = largest(
                batch::sample(velocities, count, lane).zip(scales).map(|(g, scale)| g / scale),
            );
            let integrand = largest(batch::sample(integrands, count, lane));
            // A path at rest adds a constant, whose discounted integral is known.
            if integrand * time <= 0.01 * tolerance * total || speed * time <= 0.1 * tolerance {
                paths.end[lane] = time;
            }
        }
    }
    outcome?;
    let (is_ended, integrands) = (!paths.is_moving(), &paths.rates[size..]);
    if rate > 0.0 {
        core_linalg::simd::axpy(&mut paths.integrals, rate.recip(), integrands);
    }
    let is_finite = rate > 0.0 || largest(integrands.iter().copied()) <= UNDISCOUNTED_FALL * peak;
    Ok((is_ended && is_finite && paths.integrals.iter().all(|sum| sum.is_finite()))
        .then_some(paths.integrals))
}

/// The integrals from each row.
fn integrate(
    iterate: &Iterate,
    integrand: Integrand,
    tolerance: f64,
    rows: MatRef<f64>,
) -> Result<Mat<f64>, Error> {
    let outputs = if integrand == Integrand::Cost { 1 } else { rows.ncols() };
    let blocks =
        parallel::try_map((0..rows.nrows()).step_by(BLOCK), 3e3 * rows.nrows() as f64, |first| {
            let start = batch::from_rows(rows.subrows(first, BLOCK.min(rows.nrows() - first)));
            let integrals = follow(iterate, integrand, tolerance, start)?;
            integrals.ok_or_else(|| Error::IterateDiverged { last: Box::new(iterate.clone()) })
        })?;
    Ok(Mat::from_fn(rows.nrows(), outputs, |s, i| {
        let integrals = &blocks[s / BLOCK];
        integrals[i * (integrals.len() / outputs) + s % BLOCK]
    }))
}

/// The law's cost, which solves equation 6.6, in a column.
pub(super) fn cost(iterate: &Iterate, rows: MatRef<f64>) -> Result<Mat<f64>, Error> {
    integrate(iterate, Integrand::Cost, TOLERANCE, rows)
}

/// The gradient of the law's cost, by central differences.
pub(super) fn cost_gradient(iterate: &Iterate, rows: MatRef<f64>) -> Result<Mat<f64>, Error> {
    let (d, scales) = (rows.ncols(), &iterate.problem.scales().states);
    let moved = Mat::from_fn(2 * d * rows.nrows(), d, |k, i| {
        let sign = if k / 2 % d == i { [1.0, -1.0][k % 2] } else { 0.0 };
        rows[(k / (2 * d), i)] + sign * DIFFERENCE_STEP * scales[i]
    });
    let costs = integrate(iterate, Integrand::Cost, DIFFERENCED, moved.as_ref())?;
    Ok(Mat::from_fn(rows.nrows(), d, |s, i| {
        let k = 2 * (s * d + i);
        (costs[(k, 0)] - costs[(k + 1, 0)]) / (moved[(k, i)] - moved[(k + 1, i)])
    }))
}

impl Iterate {
    /// The cost of the law, integrated along its paths.
    pub fn value_rows(&self, states: MatRef<f64>) -> Result<Vec<f64>, Error> {
        self.check(states)?;
        Ok(cost(self, states)?.col_as_slice(0).into())
    }

    /// The map 7.14 of Theorem 2 applied to `λᵏ`: the solution of equation 6.3, before any fit.
    pub fn mapped_gradient(&self, states: MatRef<f64>) -> Result<Mat<f64>, Error> {
        self.check(states)?;
        integrate(self, Integrand::StateGradient, TOLERANCE, states)
    }
}
