//! Discounted integrals along the paths of an iterate's law.

use core_linalg::dynamics::{Scheme, Stepper};
use core_linalg::{parallel, progress};
use faer::{Mat, MatRef};

use super::Iterate;
use super::iterate::Actor;
use crate::{Error, batch};

/// The paths that share their steps.
const BLOCK: usize = 64;
/// The step, times the rate at which the paths bend. The integrals are then good to about five digits.
const STEP: f64 = 0.15;
/// The most by which that step is lengthened, once little of the integrals remains.
const RELAXATION: f64 = 5.0;
/// The step, times the rate of a mode that has died out and need only stay so.
const STABLE_STEP: f64 = 2.0;
const MAX_STEPS: usize = 400_000;

#[derive(Clone, Copy, PartialEq)]
enum Integrand {
    /// `f`.
    Cost,
    /// `f_x + g_x* λ`.
    StateGradient,
}

struct Paths<'a> {
    iterate: &'a Iterate,
    integrand: Integrand,
    actor: Actor<'a>,
    count: usize,
    /// One over the scale of each entry of a batch of states.
    per_scale: Vec<f64>,
    buffer: Vec<f64>,
}

fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |largest, value| if value.abs() > largest { value.abs() } else { largest })
}

impl Paths<'_> {
    /// Writes the velocities, then the discounted integrands. NaN marks a path that is lost.
    fn slope(&mut self, time: f64, x: &[f64], slope: &mut [f64]) -> Result<(), Error> {
        if !x
            .iter()
            .zip(&self.per_scale)
            .fold(true, |near, (x, per)| near & (x.abs() * per <= 1e60))
        {
            slope.fill(f64::NAN);
            return Ok(());
        }
        self.actor.act(x)?;
        let Actor { evaluator, costates, controls: a, .. } = &mut self.actor;
        evaluator.evaluate(x, a, &mut slope[..x.len() + self.count]);
        if self.integrand == Integrand::StateGradient {
            self.buffer.resize(x.len() + a.len(), 0.0);
            evaluator.hamiltonian_gradient(x, a, costates, 1.0, &mut self.buffer);
            slope[x.len()..].copy_from_slice(&self.buffer[..x.len()]);
        }
        let discount = (-self.iterate.problem.discount_rate() * time).exp();
        slope[x.len()..].iter_mut().for_each(|integrand| *integrand *= discount);
        Ok(())
    }

    /// The largest rate at which the velocity changes between two batches of states.
    fn rate_between(&self, [x, y]: [&[f64]; 2], [g, h]: [&[f64]; 2]) -> f64 {
        let (mut changes, mut distances) = ([0.0; BLOCK], [1e-11; BLOCK]);
        for (row, per_scale) in self.per_scale.chunks(self.count).enumerate() {
            let [x, y, g, h] = [x, y, g, h].map(|batch| &batch[row * self.count..][..self.count]);
            for s in 0..self.count.min(BLOCK) {
                changes[s] += (g[s] - h[s]).abs() * per_scale[0];
                distances[s] += ((x[s] - y[s]).abs() + 1e-11 * x[s].abs()) * per_scale[0];
            }
        }
        largest(changes.into_iter().zip(distances).map(|(change, distance)| change / distance))
    }

    /// The integrals from a batch of states, or `None` if one does not converge.
    fn integrate(&mut self, start: &[f64], outputs: usize) -> Result<Option<Vec<f64>>, Error> {
        let (n, alpha) = (start.len(), self.iterate.problem.discount_rate());
        let mut state = [start, &vec![0.0; outputs * self.count]].concat();
        let mut stepper = Stepper::new(Scheme::Rk4, state.len());
        let (mut trial, mut slopes) = (state.clone(), [0; 4].map(|_| state.clone()));
        let mut points = slopes.clone();
        let (mut time, mut step, mut peak) = (0.0, 1e-3 / alpha.max(1.0), 0.0f64);
        let (mut fastest, mut relaxation) = (0.0, 1.0f64);
        for done in 0..MAX_STEPS {
            progress::report("following characteristics", done, None)?;
            let (mut stage, mut outcome) = (0, Ok(()));
            trial.copy_from_slice(&state);
            stepper.step(time, step, &mut trial, |time, point, slope| {
                if outcome.is_ok() {
                    outcome = self.slope(time, &point[..n], slope);
                }
                points[stage].copy_from_slice(point);
                slopes[stage].copy_from_slice(slope);
                stage += 1;
            });
            outcome?;
            let rate = |i: usize, j: usize| {
                self.rate_between([&points[i], &points[j]], [&slopes[i], &slopes[j]])
            };
            // The two middle stages are at one time, so they show the velocity's Lipschitz rate. A
            // fast mode shows only while it is excited, so it is remembered for a while.
            let stiffness = rate(1, 2).max(0.9 * fastest);
            let moved = |i: usize| 1.0 + (state[i] - start[i]).abs() * self.per_scale[i];
            let speed = largest((0..n).map(|i| slopes[3][i] * self.per_scale[i] / moved(i)));
            let accurate = STEP * relaxation / (alpha + rate(0, 3).max(speed));
            let wanted = accurate.min(STABLE_STEP / stiffness);
            let finite = trial.iter().fold(true, |finite, value| finite & value.is_finite());
            if !finite || step > 2.0 * wanted {
                step = wanted.min(0.5 * step);
                if step <= 1e-9 * time || step < f64::MIN_POSITIVE {
                    return Ok(None);
                }
                continue;
            }
            state.copy_from_slice(&trial);
            (time, step, fastest) = (time + step, wanted.min(3.0 * step), stiffness);

            let (integrals, integrands) = (&mut state[n..], &slopes[3][n..]);
            let integrand = largest(integrands.iter().copied());
            peak = peak.max(integrand);
            let (remaining, total) = (integrand * time, largest(integrals.iter().copied()));
            let faded = remaining <= 1e-10 * total;
            relaxation =
                (total / remaining).powf(1.0 / 6.0).min(1.1 * relaxation).clamp(1.0, RELAXATION);
            // A path at rest adds a constant, whose discounted integral is known.
            let resting = speed * time <= 1e-7;
            if done >= 24 && (faded || resting) {
                if alpha > 0.0 {
                    integrals
                        .iter_mut()
                        .zip(integrands)
                        .for_each(|(sum, last)| *sum += last / alpha);
                }
                let finite = integrals.iter().all(|integral| integral.is_finite());
                return Ok(
                    (finite && (alpha > 0.0 || integrand <= 1e-2 * peak)).then(|| integrals.into())
                );
            }
        }
        Ok(None)
    }
}

/// The integrals from each row. Rows `2k` and `2k + 1` share their steps.
fn integrate(
    iterate: &Iterate,
    integrand: Integrand,
    rows: MatRef<f64>,
) -> Result<Mat<f64>, Error> {
    let problem = &iterate.problem;
    let outputs = if integrand == Integrand::Cost { 1 } else { problem.states() };
    let per_scale: Vec<f64> = problem.region().scales().into_iter().map(f64::recip).collect();
    let firsts = (0..rows.nrows()).step_by(BLOCK);
    let blocks = parallel::try_map(firsts, 3e3 * rows.nrows() as f64, |first| {
        let count = BLOCK.min(rows.nrows() - first);
        let (actor, per_scale) = (Actor::new(iterate), batch::repeat(&per_scale, count));
        let mut paths = Paths { iterate, integrand, actor, count, per_scale, buffer: Vec::new() };
        let integrals = paths.integrate(&batch::from_rows(rows.subrows(first, count)), outputs)?;
        integrals.ok_or_else(|| Error::IterateDiverged { last: Box::new(iterate.clone()) })
    })?;
    Ok(Mat::from_fn(rows.nrows(), outputs, |s, i| {
        let integrals = &blocks[s / BLOCK];
        integrals[i * (integrals.len() / outputs) + s % BLOCK]
    }))
}

/// The law's cost, which solves equation 6.6, in a column.
pub(super) fn cost(iterate: &Iterate, rows: MatRef<f64>) -> Result<Mat<f64>, Error> {
    integrate(iterate, Integrand::Cost, rows)
}

/// The map 7.14, which solves equation 6.3.
pub(super) fn mapped_gradient(iterate: &Iterate, rows: MatRef<f64>) -> Result<Mat<f64>, Error> {
    integrate(iterate, Integrand::StateGradient, rows)
}

/// The gradient of the law's cost, by central differences of paths that share their steps.
pub(super) fn cost_gradient(iterate: &Iterate, rows: MatRef<f64>) -> Result<Mat<f64>, Error> {
    let (d, scales) = (rows.ncols(), iterate.problem.region().scales());
    let moved = Mat::from_fn(2 * d * rows.nrows(), d, |k, i| {
        let sign = if k / 2 % d == i { [1.0, -1.0][k % 2] } else { 0.0 };
        rows[(k / (2 * d), i)] + sign * 1e-4 * scales[i]
    });
    let costs = integrate(iterate, Integrand::Cost, moved.as_ref())?;
    Ok(Mat::from_fn(rows.nrows(), d, |s, i| {
        let k = 2 * (s * d + i);
        (costs[(k, 0)] - costs[(k + 1, 0)]) / (moved[(k, i)] - moved[(k + 1, i)])
    }))
}
