//! Discounted integrals along the paths of an iterate's law.

use core_linalg::ode::{Scheme, Stepper};
use core_linalg::{parallel, progress};
use faer::{Mat, MatRef};

use super::Iterate;
use crate::{Error, Evaluator, batch};

/// The paths that share their steps.
const BLOCK: usize = 64;
/// The step, times the fastest rate. The integrals are then good to about five digits.
const STEP: f64 = 0.15;
const MAX_STEPS: usize = 100_000;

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
    evaluator: Evaluator<'a>,
    count: usize,
    /// The scale of each entry of a batch of states.
    scales: Vec<f64>,
    buffer: Vec<f64>,
}

fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |largest, value| value.abs().max(largest))
}

impl Paths<'_> {
    /// Writes the velocities, then the discounted integrands. NaN marks a path that is lost.
    fn slope(&mut self, time: f64, x: &[f64], slope: &mut [f64]) -> Result<(), Error> {
        if x.iter().zip(&self.scales).any(|(x, scale)| x.is_nan() || x.abs() > 1e60 * scale) {
            slope.fill(f64::NAN);
            return Ok(());
        }
        let [costate, a] = self.iterate.act(&mut self.evaluator, x)?;
        self.evaluator.evaluate(x, &a, &mut slope[..x.len() + self.count]);
        if self.integrand == Integrand::StateGradient {
            self.buffer.resize(x.len() + a.len(), 0.0);
            self.evaluator.hamiltonian_gradient(x, &a, &costate, 1.0, &mut self.buffer);
            slope[x.len()..].copy_from_slice(&self.buffer[..x.len()]);
        }
        let discount = (-self.iterate.problem.discount_rate() * time).exp();
        slope[x.len()..].iter_mut().for_each(|integrand| *integrand *= discount);
        Ok(())
    }

    /// The largest rate at which the velocity changes between two batches of states.
    fn stiffness(&self, [x, y]: [&[f64]; 2], [g, h]: [&[f64]; 2]) -> f64 {
        let apart = |a: &[f64], b: &[f64], s: usize| {
            largest(
                (s..self.scales.len()).step_by(self.count).map(|i| (a[i] - b[i]) / self.scales[i]),
            )
        };
        let size = |s: usize| {
            largest((s..self.scales.len()).step_by(self.count).map(|i| x[i] / self.scales[i]))
        };
        largest(
            (0..self.count).map(|s| apart(g, h, s) / (apart(x, y, s) + 1e-11 * (1.0 + size(s)))),
        )
    }

    /// The integrals from a batch of states, or `None` if one does not converge.
    fn integrate(&mut self, start: &[f64], outputs: usize) -> Result<Option<Vec<f64>>, Error> {
        let (n, alpha) = (start.len(), self.iterate.problem.discount_rate());
        let mut state = [start, &vec![0.0; outputs * self.count]].concat();
        let mut stepper = Stepper::new(Scheme::Rk4, state.len());
        let (mut trial, mut slopes) = (state.clone(), [0; 4].map(|_| state.clone()));
        let mut points = slopes.clone();
        let (mut time, mut step, mut peak) = (0.0, 1e-3 / alpha.max(1.0), 0.0f64);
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
            // The two middle stages are at one time, so they show the velocity's Lipschitz rate.
            let stiffness = self.stiffness([&points[1], &points[2]], [&slopes[1], &slopes[2]]);
            let speed = largest(
                (0..n).map(|i| slopes[3][i] / (self.scales[i] + (state[i] - start[i]).abs())),
            );
            let wanted = STEP / (alpha + stiffness.max(speed));
            if trial.iter().any(|value| !value.is_finite()) || step > 2.0 * wanted {
                step = wanted.min(0.5 * step);
                if step <= 1e-9 * time || step < f64::MIN_POSITIVE {
                    return Ok(None);
                }
                continue;
            }
            state.copy_from_slice(&trial);
            (time, step) = (time + step, wanted.min(3.0 * step));

            let (integrals, integrands) = (&mut state[n..], &slopes[3][n..]);
            let integrand = largest(integrands.iter().copied());
            peak = peak.max(integrand);
            let faded = integrand * time <= 1e-10 * largest(integrals.iter().copied());
            // A path at rest adds a constant, whose discounted integral is known.
            let resting = speed * time <= 1e-7;
            if done >= 24 && (faded || resting) {
                if alpha > 0.0 {
                    integrals
                        .iter_mut()
                        .zip(integrands)
                        .for_each(|(sum, last)| *sum += last / alpha);
                }
                return Ok((alpha > 0.0 || integrand <= 1e-2 * peak).then(|| integrals.into()));
            }
        }
        Ok(None)
    }
}

/// The integrals from each row. Each `group` of rows shares its steps.
fn integrate(
    iterate: &Iterate,
    integrand: Integrand,
    rows: MatRef<f64>,
    group: usize,
) -> Result<Mat<f64>, Error> {
    let (problem, block) = (&iterate.problem, BLOCK.next_multiple_of(group));
    let outputs = if integrand == Integrand::Cost { 1 } else { problem.states() };
    let firsts = (0..rows.nrows()).step_by(block);
    let blocks = parallel::try_map(firsts, 2e4 * rows.nrows() as f64, |first| {
        let count = block.min(rows.nrows() - first);
        let (evaluator, scales) =
            (problem.evaluator(), batch::repeat(&problem.region().scales(), count));
        let mut paths = Paths { iterate, integrand, evaluator, count, scales, buffer: Vec::new() };
        let integrals = paths.integrate(&batch::from_rows(rows.subrows(first, count)), outputs)?;
        integrals.ok_or_else(|| Error::IterateDiverged { last: Box::new(iterate.clone()) })
    })?;
    Ok(Mat::from_fn(rows.nrows(), outputs, |s, i| {
        let integrals = &blocks[s / block];
        integrals[i * (integrals.len() / outputs) + s % block]
    }))
}

/// The law's cost, which solves equation 6.6, in a column.
pub(super) fn cost(iterate: &Iterate, rows: MatRef<f64>) -> Result<Mat<f64>, Error> {
    integrate(iterate, Integrand::Cost, rows, 1)
}

/// The map 7.14, which solves equation 6.3.
pub(super) fn mapped_gradient(iterate: &Iterate, rows: MatRef<f64>) -> Result<Mat<f64>, Error> {
    integrate(iterate, Integrand::StateGradient, rows, 1)
}

/// The gradient of the law's cost, by central differences of paths that share their steps.
pub(super) fn cost_gradient(iterate: &Iterate, rows: MatRef<f64>) -> Result<Mat<f64>, Error> {
    let (d, scales) = (rows.ncols(), iterate.problem.region().scales());
    let moved = Mat::from_fn(2 * d * rows.nrows(), d, |k, i| {
        let sign = if k / 2 % d == i { [1.0, -1.0][k % 2] } else { 0.0 };
        rows[(k / (2 * d), i)] + sign * 1e-4 * scales[i]
    });
    let costs = integrate(iterate, Integrand::Cost, moved.as_ref(), 2)?;
    Ok(Mat::from_fn(rows.nrows(), d, |s, i| {
        let k = 2 * (s * d + i);
        (costs[(k, 0)] - costs[(k + 1, 0)]) / (moved[(k, i)] - moved[(k + 1, i)])
    }))
}
