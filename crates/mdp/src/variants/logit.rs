//! The Bellman equation with a smoothed maximum: u(x) = τ log Σₐ exp(Q(x, a)/τ).
//!
//! It is that of a chooser whose payoffs have independent Gumbel shocks of mean zero and scale τ (Rust,
//! "Optimal replacement of GMC bus engines"), and of one who is paid τ times the policy's entropy. Newton's
//! method on it is policy iteration. Its operator is monotone and passes constants through, so MacQueen's
//! bounds hold.

use core_linalg::{check, progress};
use faer::{Mat, MatRef};

use super::{by_pair, by_row, solve_closely};
use crate::approximate::median;
use crate::checks::check_discount_below_one;
use crate::model::{NO_PAIR, Row};
use crate::span::Span;
use crate::{Error, Model, Payoffs, Solution, Stop};

/// The relative accuracy of each linear solve. Newton's method, or a second solve, removes what is left.
const SOLVE_TOLERANCE: f64 = 1e-7;

/// The iterations that may fail to halve a residual that already meets the tolerance.
const MOST_STALLED: usize = 2;

/// A pair that trails by this many scales has a chance below the rounding error.
const UNLIKELY: f64 = 40.0;

/// The settings of the logit solver.
#[derive(Clone, Debug, PartialEq)]
pub struct Logit {
    /// The scale τ of the shocks, in the payoffs' units. Default 1.
    pub scale: f64,
    /// The error allowed in a value, relative to the largest, or to the scale. The solver goes on until only
    /// rounding is left, so that a likelihood is smooth. Default 1e-6.
    pub tolerance: f64,
    /// Default 1,000.
    pub max_iterations: usize,
}

impl Default for Logit {
    fn default() -> Self {
        Self { scale: 1.0, tolerance: 1e-6, max_iterations: 1000 }
    }
}

/// The solution of the smoothed equation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LogitSolution {
    /// The value of each state, before its shocks are seen.
    pub values: Vec<f64>,
    /// For each of the model's rows, the chance that its action is chosen in its state.
    pub probabilities: Vec<f64>,
    /// Their logarithms, which do not underflow.
    pub log_probabilities: Vec<f64>,
    /// No value is further than this from the true one, rounding included.
    pub error_bound: f64,
    /// The Newton steps that were taken.
    pub iterations: usize,
    discount: f64,
    scale: f64,
}

/// Derivatives with respect to some parameters of the payoffs, in a column for each.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LogitDerivatives {
    /// Those of the values, in a row for each state.
    pub values: Mat<f64>,
    /// Those of the probabilities, in a row for each of the model's.
    pub probabilities: Mat<f64>,
    /// Those of their logarithms.
    pub log_probabilities: Mat<f64>,
}

/// The smoothed operator's effect on some values.
struct Image {
    /// The change in each value, and how much of it may be rounding.
    changes: Vec<f64>,
    noise: Vec<f64>,
    /// The logarithm of each pair's chance.
    logs: Vec<f64>,
}

impl Image {
    /// The greatest of the changes less so many times their noise, and the least of them plus that.
    fn extremes(&self, times: f64, has_terminal: bool) -> (f64, f64) {
        let first = if has_terminal { (0.0, 0.0) } else { (f64::NEG_INFINITY, f64::INFINITY) };
        self.changes.iter().zip(&self.noise).fold(first, |(high, low), (change, noise)| {
            (high.max(change - times * noise), low.min(change + times * noise))
        })
    }
}

impl Logit {
    /// Solves the equation for a discount below 1, from a guess at the values if there is one.
    pub fn solve(
        &self,
        model: &Model,
        discount: f64,
        start: Option<&[f64]>,
    ) -> Result<LogitSolution, Error> {
        check_discount_below_one(discount)?;
        check::positive("scale", self.scale)?;
        check::positive("the tolerance", self.tolerance)?;
        check::at_least("max_iterations", self.max_iterations, 1)?;
        let model = &*model.listed()?;
        let (pairs, horizon) = (model.pairs(), (1.0 - discount).recip());
        let start = start.map(|start| model.oriented("start", start)).transpose()?;
        let mut values = start.unwrap_or_else(|| vec![0.0; model.states()]);
        let (mut iterations, mut least, mut stalled) = (0, f64::INFINITY, 0);
        loop {
            progress::report("solving", iterations, None)?;
            centre(model, &mut values);
            let mut image = self.apply(model, discount, &values)?;
            let (high, low) = image.extremes(-1.0, pairs.has_terminal);
            let level = if pairs.has_terminal { 0.0 } else { 0.5 * (high + low) };
            let shifted: Vec<f64> = values.iter().map(|value| value + level * horizon).collect();
            let size = Span::of(&shifted).size();
            let error_bound = (high - level).max(level - low) * horizon + 4.0 * f64::EPSILON * size;
            if !error_bound.is_finite() {
                return Err(Error::Overflow);
            }
            let is_near = error_bound <= self.tolerance * size.max(self.scale);
            stalled = if is_near && error_bound > 0.5 * least { stalled + 1 } else { 0 };
            least = least.min(error_bound);
            let (high, low) = image.extremes(1.0, pairs.has_terminal);
            if high <= low || stalled > MOST_STALLED || iterations == self.max_iterations {
                let values = pairs.objective.orient_all(shifted);
                if !is_near {
                    let likeliest = |state| {
                        pairs.of(state).max_by(|&a, &b| image.logs[a].total_cmp(&image.logs[b]))
                    };
                    let policy: Vec<u32> = (0..values.len())
                        .map(|s| likeliest(s).map_or(NO_PAIR, |p| p as u32))
                        .collect();
                    let last = Solution {
                        values,
                        policy: pairs.labels(&policy),
                        error_bound,
                        sweeps: iterations,
                    };
                    let cause = if high <= low { Stop::Precision } else { Stop::Sweeps };
                    return Err(Error::NotConverged { last: Box::new(last), cause });
                }
                let log_probabilities = by_row(model, image.logs, f64::NEG_INFINITY);
                let probabilities = log_probabilities.iter().map(|log| log.exp()).collect();
                let scale = self.scale;
                return Ok(LogitSolution {
                    values,
                    probabilities,
                    log_probabilities,
                    error_bound,
                    iterations,
                    discount,
                    scale,
                });
            }
            let chain =
                model.mixture(&image.logs.iter().map(|log| log.exp()).collect::<Vec<f64>>())?;
            centre(model, &mut image.changes);
            core_linalg::simd::axpy(
                &mut values,
                1.0,
                &sum(&chain.model()?, discount, &image.changes)?,
            );
            iterations += 1;
        }
    }

    fn apply(&self, model: &Model, discount: f64, values: &[f64]) -> Result<Image, Error> {
        let (pairs, states, error) = (model.pairs(), model.states(), model.index.payoff_error);
        let rounding =
            (Row::depth(model.index.longest_row) + 8) as f64 * f64::EPSILON + error.relative;
        let mut logs = expectations(model, values);
        let sizes =
            expectations(model, &values.iter().map(|value| value.abs()).collect::<Vec<f64>>());
        let (mut changes, mut noise) = (vec![0.0; states], vec![0.0; states]);
        for state in (0..states).filter(|&state| !pairs.is_terminal(state)) {
            crate::report_now_and_then("solving", state, states)?;
            let own = pairs.of(state);
            let (q, rewards) = (&mut logs[own.clone()], &pairs.rewards[own.clone()]);
            q.iter_mut().zip(rewards).for_each(|(q, reward)| *q = reward + discount * *q);
            let best = q.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            let (mut total, mut size) = (0.0, 0.0);
            for ((q, reward), later) in q.iter_mut().zip(rewards).zip(&sizes[own]) {
                // A pair's rounding error counts only if the pair is likely, or could be within
                // that error.
                let (own, shortfall) = (reward.abs() + later, *q - best);
                size = if shortfall + rounding * own >= -UNLIKELY * self.scale {
                    own.max(size)
                } else {
                    size
                };
                *q = shortfall / self.scale;
                total += q.exp();
            }
            q.iter_mut().for_each(|q| *q -= total.ln());
            changes[state] = (best - values[state]) + self.scale * total.ln();
            let summing = self.scale * (q.len() + 2) as f64 * f64::EPSILON;
            noise[state] = rounding * (size + values[state].abs()) + summing + error.absolute;
        }
        if Span::of(&changes).size().is_finite() {
            Ok(Image { changes, noise, logs })
        } else {
            Err(Error::Overflow)
        }
    }
}

impl LogitSolution {
    /// Differentiates the solution of `model`. Each column of `features` holds the derivative of the payoff
    /// of each of the model's rows with respect to one parameter.
    pub fn derivatives(
        &self,
        model: &Model,
        features: MatRef<f64>,
    ) -> Result<LogitDerivatives, Error> {
        let model = &*model.listed()?;
        let (pairs, states, discount) = (model.pairs(), model.states(), self.discount);
        let (features, chances) =
            (by_pair("features", model, features)?, model.chances(&self.probabilities)?);
        let chain = model.mixture(&chances)?;
        let (chain, factor) = (chain.model()?, pairs.objective.orient(self.scale.recip()));
        let (mut values, mut logs) = (vec![], vec![]);
        for feature in &features {
            // The second round refines the first, and the third computes the final Q-values and the
            // level.
            let (mut slopes, mut q, mut means) = (vec![0.0; states], vec![], vec![]);
            for round in 0..3 {
                centre(model, &mut slopes);
                q = expectations(model, &slopes);
                q.iter_mut().zip(feature).for_each(|(q, payoff)| *q = payoff + discount * *q);
                let mean = |state| pairs.of(state).map(|pair| chances[pair] * q[pair]).sum::<f64>();
                means = (0..states).map(mean).collect();
                let mut changes: Vec<f64> =
                    means.iter().zip(&slopes).map(|(new, old)| new - old).collect();
                let level = centre(model, &mut changes) / (1.0 - discount);
                let steps =
                    if round < 2 { sum(&chain, discount, &changes)? } else { vec![level; states] };
                core_linalg::simd::axpy(&mut slopes, 1.0, &steps);
            }
            let advantages =
                (0..states).flat_map(|state| pairs.of(state).map(move |pair| (state, pair)));
            logs.push(by_row(
                model,
                advantages.map(|(state, pair)| factor * (q[pair] - means[state])),
                0.0,
            ));
            values.push(slopes);
        }
        let log_probabilities = Mat::from_fn(model.rows(), logs.len(), |row, k| logs[k][row]);
        let values = Mat::from_fn(states, logs.len(), |state, k| values[k][state]);
        let probabilities =
            Mat::from_fn(model.rows(), logs.len(), |row, k| self.probabilities[row] * logs[k][row]);
        let is_finite = values.is_all_finite() && log_probabilities.is_all_finite();
        is_finite
            .then_some(LogitDerivatives { values, probabilities, log_probabilities })
            .ok_or(Error::Overflow)
    }
}

/// Subtracts the median and returns it, if there are no terminal states. Only differences then
/// matter, and centring keeps rounding from growing with the horizon.
fn centre(model: &Model, values: &mut [f64]) -> f64 {
    let level = if model.pairs().has_terminal { 0.0 } else { median(values.iter().copied()) };
    values.iter_mut().for_each(|value| *value -= level);
    level
}

/// The expectation of `values` under each pair.
fn expectations(model: &Model, values: &[f64]) -> Vec<f64> {
    if model.is_merged() {
        let distinct = model.shared_expectations(values);
        return model.index.shared.iter().map(|&row| distinct[row as usize]).collect();
    }
    let mut expected = vec![0.0; model.pairs().len()];
    model.expectations(0..model.states(), values, &mut expected);
    expected
}

/// The discounted sum of `payoffs` along a chain.
fn sum(chain: &Model, discount: f64, payoffs: &[f64]) -> Result<Vec<f64>, Error> {
    if !Span::of(payoffs).size().is_finite() {
        return Err(Error::Overflow);
    }
    let paid = chain.with_payoffs(Payoffs::rewards(payoffs))?;
    Ok(solve_closely(&paid, discount, SOLVE_TOLERANCE, None)?.values)
}
