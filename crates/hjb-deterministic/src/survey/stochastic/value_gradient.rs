//! The system for the value's gradient (5.9), by the iteration 5.10.
//!
//! With a shift `τ`, which is zero in the survey, each iteration solves
//!
//! ```text
//! (α + τ) λᵏ⁺¹ - Dλᵏ⁺¹ g - ½ tr(σσᵀD²λᵏ⁺¹) = Dₓgᵀλᵏ + Dₓf + τ λᵏ
//! ```
//!
//! Its solution at a point is the discounted mean of the right side along the paths from there.
//! All components share those paths, and one factorisation of the kernel matrix.

use core_linalg::dense;
use core_linalg::kernel::{Expansion, Family, Kernel, Polynomial, Ridge, RidgeFactor};
use core_linalg::random::Stream;
use core_linalg::simd::axpy;
use core_linalg::{check, parallel, progress};
use faer::{Mat, MatRef};

use super::{GradientField, follow};
use crate::batch::{self, rows};
use crate::error::attempt;
use crate::local::frame::Frame;
use crate::local::modes::eigenvalues;
use crate::{Error, Problem};

/// The points whose paths are simulated together.
const GROUP: usize = 16;
/// Paths are followed until their discount has fallen to this.
const LAST_WEIGHT: f64 = 1e-3;
/// The longest time step, in the closed loop's fastest time constant.
const STEP: f64 = 0.1;
/// The default shift is at least this many times the fastest rate.
const SHIFT: f64 = 15.0;
/// After divergence under the default shift, it is raised so many times, by the factor below.
const RETRIES: usize = 2;
const SHIFT_RISE: f64 = 4.0;
/// Divergence is judged on the sums of the changes over two windows of so many iterations.
const WINDOW: usize = 10;
/// The kernel's width relative to the points' spread, and its ridge, which smooths the paths'
/// noise.
const KERNEL_WIDTH: f64 = 0.7;
const KERNEL_RIDGE: f64 = 1e-4;
/// The linear trend's ridge only guards against a singular system.
const TREND_RIDGE: f64 = 1e-10;
/// The least discount over one time step, which keeps a path below a million steps.
const LEAST_STEP_DISCOUNT: f64 = 1e-5;

/// The first iterate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// The gradient of the linearised problem's value.
    Regulator,
    /// Zero.
    Zero,
}

/// Solves for `λ = Du` by simulation at sample points and extrapolation by a Gaussian kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValueGradientSolver {
    /// The sample points. The default is 128.
    pub points: usize,
    /// The paths from each, rounded up to an even number. The default is 16.
    pub paths: usize,
    /// The shift `τ`. Zero gives 5.10 as printed, which converges only under a heavy discount. By
    /// default it is large enough for the linearised iteration to contract.
    pub shift: Option<f64>,
    /// The default is [`Start::Regulator`].
    pub start: Start,
    /// The estimated relative distance to the fixed point at which to stop. The default is 10⁻³.
    pub tolerance: f64,
    /// The default is 1000.
    pub max_iterations: usize,
    /// The seed of the points and the noise, which are the same in every iteration.
    pub seed: u64,
}

impl Default for ValueGradientSolver {
    fn default() -> Self {
        let start = Start::Regulator;
        Self {
            points: 128,
            paths: 16,
            shift: None,
            start,
            tolerance: 1e-3,
            max_iterations: 1000,
            seed: 0,
        }
    }
}

/// The iteration 5.10, a step at a time.
#[derive(Debug)]
pub struct ValueGradientIteration {
    field: GradientField,
    /// A Latin hypercube, and the ends of its box along each state.
    points: Mat<f64>,
    sides: Vec<(f64, f64)>,
    factors: [RidgeFactor; 2],
    shift: f64,
    /// The length of a time step, and the paths from each point.
    length: f64,
    paths: usize,
    seed: u64,
    /// The share of its error that the slowest mode loses in an iteration.
    pace: f64,
}

fn fit(
    factors: &[RidgeFactor; 2],
    points: MatRef<f64>,
    values: MatRef<f64>,
) -> Result<[Expansion; 2], Error> {
    let trend = factors[0].fit(values)?;
    let rest = factors[1].fit((values - trend.predict(points)?).as_ref())?;
    Ok([trend, rest])
}

impl ValueGradientIteration {
    /// The present iterate.
    pub fn field(&self) -> &GradientField {
        &self.field
    }

    /// The nearest states in the box of the points, with `λ` and the controls there.
    fn confined(&self, x: &[f64]) -> Result<[Vec<f64>; 3], Error> {
        let (count, mut inside) = (x.len() / self.points.ncols(), x.to_vec());
        for (line, &(low, high)) in inside.chunks_exact_mut(count).zip(&self.sides) {
            line.iter_mut().for_each(|x| *x = x.clamp(low, high));
        }
        self.field.batches(rows(&inside, count))
    }

    /// The next iterate at the points from `first` on.
    fn simulate(&self, first: usize) -> Result<Mat<f64>, Error> {
        let (problem, h) = (&self.field.problem, self.length);
        let points = self.points.subrows(first, GROUP.min(self.points.nrows() - first));
        let (count, mut evaluator) = (points.nrows() * self.paths, problem.evaluator());
        let x: Vec<f64> =
            points.col_iter().flat_map(|c| c.iter().flat_map(|&x| vec![x; self.paths])).collect();
        let (size, mut stream) = (x.len(), Stream::new(self.seed, first as u64));
        let (mut rates, mut sums) = (vec![0.0; size + count], vec![0.0; size]);
        let mut slopes = vec![0.0; size + count * problem.controls()];

        // Geometric weights on the midpoints, with the same sum and mean time as `exp(−rate t)`.
        let rate = problem.discount_rate() + self.shift;
        let ratio = (2.0 - rate * h) / (2.0 + rate * h);
        let steps = (LAST_WEIGHT.ln() / ratio.ln()).ceil() as usize;
        follow(problem, x, (steps, h), &mut stream, |k, is_middle, x, velocities| {
            let [inside, costates, controls] = self.confined(x)?;
            evaluator.evaluate(&inside, &controls, &mut rates);
            velocities.copy_from_slice(&rates[..size]);
            if !is_middle {
                return Ok(());
            }
            evaluator.hamiltonian_gradient(&inside, &controls, &costates, 1.0, &mut slopes);
            let weight =
                ratio.powi(k as i32) * if k + 1 < steps { 1.0 - ratio } else { 1.0 } / rate;
            axpy(&mut sums, weight, &slopes[..size]);
            axpy(&mut sums, weight * self.shift, &costates);
            // Beyond the box nothing is known but the trend, which is exact for a linear problem.
            let trend = |x: &[f64]| self.field.parts[0].predict(rows(x, count));
            let beyond = trend(x)? - trend(&inside)?;
            for (i, sums) in sums.chunks_exact_mut(count).enumerate() {
                axpy(sums, weight * rate, beyond.col_as_slice(i));
            }
            Ok(())
        })?;
        let means: Vec<f64> = sums
            .chunks_exact(self.paths)
            .map(|sums| sums.iter().sum::<f64>() / self.paths as f64)
            .collect();
        check::finite_slice("the gradient", &means)?;
        Ok(rows(&means, points.nrows()).to_owned())
    }

    /// Whether the changes have stopped shrinking while they are still large.
    fn is_diverging(&self) -> bool {
        let total = |skipped: usize| {
            self.field.changes.iter().rev().skip(skipped).take(WINDOW).sum::<f64>()
        };
        self.field.changes.len() >= 2 * WINDOW
            && total(0) > (0.95 * total(WINDOW)).max(5.0 * self.pace)
    }

    fn stopped(&self) -> Error {
        Error::GradientNotConverged { last: Box::new(self.field.clone()) }
    }

    /// Takes a step, and returns the relative change. If its paths blow up, the iterate stays.
    pub fn step(&mut self) -> Result<f64, Error> {
        let (points, count) = (self.points.as_ref(), self.points.nrows());
        let work = 20.0
            * (count * self.paths) as f64
            * (count as f64 + self.field.problem.evaluation_cost());
        let parts =
            parallel::try_map((0..count).step_by(GROUP), work, |first| self.simulate(first))
                .and_then(|groups| {
                    let values = Mat::from_fn(count, points.ncols(), |s, i| {
                        groups[s / GROUP][(s % GROUP, i)]
                    });
                    fit(&self.factors, points, values.as_ref())
                });
        let parts = attempt(parts)?.ok_or_else(|| self.stopped())?;
        let old = self.field.gradient_rows(points)?;
        self.field.parts = parts;
        let new = self.field.gradient_rows(points)?;
        let change = (&new - old).norm_l2() / (new.norm_l2() + f64::MIN_POSITIVE);
        self.field.changes.push(change);
        Ok(change)
    }
}

impl ValueGradientSolver {
    /// The iteration at its first iterate.
    pub fn start(&self, problem: &Problem) -> Result<ValueGradientIteration, Error> {
        problem.require("the iteration 5.10", &[crate::Feature::Noise])?;
        let (states, frame) = (problem.states(), Frame::new(problem));
        check::at_least("points", self.points, states + 2)?;
        check::at_least("paths", self.paths, 1)?;
        check::memory(
            "these points and paths",
            8.0 * self.points as f64 * (self.points as f64 + GROUP as f64 * self.paths as f64),
        )?;
        if problem.periods().iter().any(Option::is_some) {
            return Err(Error::Unsupported(
                "the kernel iteration takes no periodic states: use `solve`".into(),
            ));
        }
        let poles = eigenvalues(frame.jacobian.as_ref()).unwrap_or_default();
        let turning =
            poles.iter().map(|pole| pole.im * pole.im / frame.slowest).fold(0.0, f64::max);
        let shift = self.shift.unwrap_or(turning.max(SHIFT * frame.fastest));
        check::non_negative("shift", shift)?;
        let rate = problem.discount_rate() + shift;
        check::positive("discount_rate + shift", rate)?;
        let length = (STEP / frame.fastest).min(1.0 / rate);
        let least = LEAST_STEP_DISCOUNT / length;
        let requirement = format!("at least {least:.1e}, or the paths would be too long to follow");
        check::range("discount_rate + shift", rate, rate >= least, &requirement)?;

        // The box holds the region, the paths' usual offsets, and a margin for the noise.
        let side = |i: usize| {
            let (centre, scale, region) =
                (frame.origin.state[i], frame.spreads[i], problem.region());
            let strength = problem.noise().map_or(0.0, |noise| noise.row(i).norm_l2());
            let margin = 0.5 * strength / frame.slowest.sqrt();
            (
                region.low()[i].min(centre - scale) - margin,
                region.high()[i].max(centre + scale) + margin,
            )
        };
        let sides: Vec<(f64, f64)> = (0..states).map(side).collect();
        let (mut points, mut stream) =
            (Mat::zeros(self.points, states), Stream::new(self.seed, u64::MAX));
        for (i, (low, high)) in sides.iter().enumerate() {
            let (column, spacing) =
                (points.col_as_slice_mut(i), (high - low) / (self.points - 1) as f64);
            column.iter_mut().enumerate().for_each(|(s, x)| *x = low + spacing * s as f64);
            stream.shuffle(column);
        }
        let trend = Polynomial::new(states, 1..=1)?.standardized(points.as_ref())?;
        let kernel = Kernel::for_points(Family::Gaussian, points.as_ref(), KERNEL_WIDTH)?;
        let factors = [
            Ridge::new(trend, TREND_RIDGE).factor(points.as_ref(), None)?,
            Ridge::new(kernel, KERNEL_RIDGE).factor(points.as_ref(), None)?,
        ];
        let mut first = Mat::zeros(self.points, states);
        if self.start == Start::Regulator {
            let local = problem.linearization()?;
            let offsets = Mat::from_fn(self.points, states, |s, i| points[(s, i)] - local.state[i]);
            first = dense::product(offsets.as_ref(), local.curvature.as_ref());
            first += rows(&batch::repeat(&local.costate, self.points), self.points);
        }
        let parts = fit(&factors, points.as_ref(), first.as_ref())?;
        Ok(ValueGradientIteration {
            field: GradientField { problem: problem.clone(), parts, changes: Vec::new() },
            length,
            paths: if problem.noise().is_some() { self.paths.next_multiple_of(2) } else { 1 },
            pace: (2.0 * frame.slowest / rate).min(1.0),
            seed: self.seed,
            sides,
            points,
            factors,
            shift,
        })
    }

    /// Iterates to the tolerance. If it diverges under the default shift, it tries larger ones.
    pub fn solve(&self, problem: &Problem) -> Result<GradientField, Error> {
        check::positive("tolerance", self.tolerance)?;
        let (mut iteration, mut retries) =
            (self.start(problem)?, if self.shift.is_none() { RETRIES } else { 0 });
        for done in 0..self.max_iterations {
            progress::report("iterating on the gradient", done, None)?;
            match iteration.step() {
                Ok(change) if change <= self.tolerance * iteration.pace => {
                    return Ok(iteration.field);
                }
                Ok(_) if !iteration.is_diverging() => {}
                Err(error @ Error::Cancelled(_)) => return Err(error),
                _ if retries == 0 => break,
                _ => {
                    retries -= 1;
                    iteration = Self { shift: Some(SHIFT_RISE * iteration.shift), ..*self }
                        .start(problem)?;
                }
            }
        }
        Err(iteration.stopped())
    }
}
