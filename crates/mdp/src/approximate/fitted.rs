//! Value and policy iteration on sampled states, with a fit in between.

use core_linalg::kernel::Expansion;
use core_linalg::{check, progress};
use faer::{Mat, MatRef};

use super::sampled::Sampled;
use super::sampling_error::{self, Candidate};
use super::spread::{Spread, median, relative_gain};
use super::{Actions, Approximator, FittedPolicy, Simulator, column, flatten};
use crate::Error;
use crate::span::Span;

/// Policy iteration stops after this many policies in a row that do not improve on the best.
const IDLE_POLICIES: usize = 3;

/// Values count as diverging once they are this many times what the first ones imply.
const DIVERGED: f64 = 1e9;

/// The share of the returns' mean shortfall from the best by which fitted values may be off.
const MISLEADING: f64 = 0.2;

/// How improvement and evaluation alternate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FittedMethod {
    /// Equation 2.22: the best actions, then their evaluation by simulation. It is the sturdiest.
    #[default]
    PolicyIteration,
    /// Equation 2.19: the best actions, then one sweep.
    ValueIteration,
    /// Equation 2.25: one gradient step on the actions, then one sweep.
    Gradient,
}

/// The settings of fitted iteration.
#[derive(Clone, Debug)]
pub struct FittedIteration {
    /// The space of the values and of the policy. Default: a kernel with 300 centres.
    pub approximator: Approximator,
    /// Default [`FittedMethod::PolicyIteration`].
    pub method: FittedMethod,
    /// The steps from each state that stand for an expectation. A quarter as many paths stand for a
    /// return. If their noise leaves a continuous action uncertain, the last steps take eight times as
    /// many. Default 32.
    pub draws: usize,
    /// Policy iteration stops when three policies in a row earn no more than this share above the
    /// best; the others, when each value is this near its limit. Both are relative to the differences
    /// between states' values, so a constant in the payoffs changes nothing. Default 1e-3.
    pub tolerance: f64,
    /// Default: 100 for policy iteration, and 5,000 otherwise.
    pub max_iterations: Option<usize>,
    /// Default 0.
    pub seed: u64,
}

impl Default for FittedIteration {
    fn default() -> Self {
        let (approximator, method) = Default::default();
        Self { approximator, method, draws: 32, tolerance: 1e-3, max_iterations: None, seed: 0 }
    }
}

/// What fitted iteration found. Nothing bounds how far it is from optimal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fitted {
    /// The value function.
    pub value: Expansion,
    /// The policy.
    pub policy: FittedPolicy,
    /// The policy's simulated return, averaged over the states.
    pub earned: f64,
    /// The standard error of the policy's action at each of the states, in a row for each: how far the
    /// action moves when all noise is drawn afresh. It leaves out the approximator's own error.
    pub action_errors: Mat<f64>,
    /// The improvements that were made.
    pub iterations: usize,
}

impl FittedIteration {
    /// Solves the problem at the rows of `states`, which should cover where good policies go.
    pub fn solve(
        &self,
        simulator: &dyn Simulator,
        actions: &Actions,
        discount: f64,
        states: MatRef<f64>,
    ) -> Result<Fitted, Error> {
        let by_policies = self.method == FittedMethod::PolicyIteration;
        let limit = self.max_iterations.unwrap_or(if by_policies { 100 } else { 5000 });
        check::at_least("max_iterations", limit, 1)?;
        check::positive("the tolerance", self.tolerance)?;
        let mut problem = Sampled::new(
            &self.approximator,
            self.draws,
            self.seed,
            simulator,
            actions,
            discount,
            states,
        )?;
        let (found, value, iterations, settled) = if by_policies {
            self.iterate_policies(&mut problem, limit)?
        } else {
            self.iterate_values(&mut problem, limit)?
        };
        // Maximising over a fit favours its errors, so fitted values are checked against simulation.
        let promise = value.as_ref().map(|value| value.predict(problem.states())).transpose()?;
        let promised =
            promise.and_then(|values| overstated(values.col_as_slice(0), &found.returns));

        let may_improve = settled && promised.is_none();
        let (found, action_errors) = sampling_error::resolve(&mut problem, found, may_improve)?;
        let value = value.map_or_else(|| problem.fitter.fit(column(&found.returns)), Ok)?;
        let sign = simulator.objective().orient(1.0);
        let value = value
            .with_coefficients(sign * value.coefficients(), vec![sign * value.intercept()[0]])?;
        let (policy, earned) = (found.policy, sign * mean(&found.returns));
        let last = Box::new(Fitted { value, policy, earned, action_errors, iterations });
        match promised {
            _ if !settled => Err(Error::FitNotConverged { last }),
            Some(promised) => Err(Error::FitMisleads { last, promised: sign * promised }),
            None => Ok(*last),
        }
    }

    /// Fits each policy's simulated returns (2.10, 2.11). Longer simulations keep the fit's errors
    /// from accumulating, and propagate values further. Shorter ones are smoother, and place a
    /// switch of actions better. So there are two lengths, and whenever one fails to improve the
    /// policy, the other is tried. The length starts at one and doubles, since early policies may
    /// be unstable. Policies are compared on whole paths, and the best is kept.
    fn iterate_policies(&self, problem: &mut Sampled, limit: usize) -> Result<Ending, Error> {
        let (mut guide, mut steps, mut lengths) = (problem.first_guide()?, 1, problem.lengths());
        let (mut best, mut idle, mut iterations) = (None::<Candidate>, 0, 0);
        loop {
            progress::report("fitted iteration", iterations, None)?;
            iterations += 1;
            let policy = problem.improved_policy(&guide)?;
            if steps == lengths[0] || iterations == limit {
                let new = Candidate::new(problem, policy.clone(), guide.clone())?;
                let gain = |best: &Candidate| relative_gain(&best.returns, &new.returns);
                let gain = best.as_ref().map_or(f64::INFINITY, gain);
                idle = if gain > self.tolerance { 0 } else { idle + 1 };
                let record = best.take().filter(|_| gain < 0.0).unwrap_or(new);
                if idle == IDLE_POLICIES || iterations == limit {
                    return Ok((record, None, iterations, idle == IDLE_POLICIES));
                }
                best = Some(record);
                if idle > 0 {
                    lengths.reverse();
                    steps = lengths[0];
                }
            }
            guide = problem.guide(&problem.returns(&policy, &guide, steps)?)?;
            steps = lengths[0].min(2 * steps);
        }
    }

    fn iterate_values(&self, problem: &mut Sampled, limit: usize) -> Result<Ending, Error> {
        let (horizon, mut guide) =
            (problem.discount / (1.0 - problem.discount), problem.first_guide()?);
        let mut before = flatten(guide.fit.predict(problem.states())?.as_ref());
        let factor = problem.terms.ridge.factor(problem.states(), None)?;
        let (mut iterations, mut first_size) = (0, None);
        let settled = loop {
            progress::report("fitted iteration", iterations, None)?;
            iterations += 1;
            let targets = problem.improve(&guide, self.method != FittedMethod::Gradient)?;
            guide.fit = factor.fit(column(&targets))?;
            let after = flatten(guide.fit.predict(problem.states())?.as_ref());
            let size = Span::of(&after).size();
            if size > DIVERGED * (1.0 + horizon) * *first_size.get_or_insert(size) {
                return Err(Error::Diverged { iterations });
            }
            // A change that is the same in all states does not affect the policy, and is
            // extrapolated at the end.
            let changes = || after.iter().zip(&before).map(|(new, old)| new - old);
            let is_level_free = !problem.terminates && problem.terms.ridge.intercept;
            let (level, spread) =
                (if is_level_free { median(changes()) } else { 0.0 }, Spread::of(&after));
            let is_near = |(change, &value): (f64, &f64)| {
                let rounding = FIT_ROUNDING * value.abs();
                horizon * ((change - level).abs() - rounding) <= self.tolerance * spread.at(value)
            };
            let settled = changes().zip(&after).all(is_near);
            if settled || iterations == limit {
                let (fit, constant) = (&guide.fit, guide.fit.intercept()[0] + horizon * level);
                guide.fit = fit.with_coefficients(fit.coefficients().to_owned(), vec![constant])?;
                break settled;
            }
            before = after;
        };
        let (policy, value) = (problem.policy(&guide)?, guide.fit.clone());
        Ok((Candidate::new(problem, policy, guide)?, Some(value), iterations, settled))
    }
}

/// The policy that a method ends with; its own fit of the values, if it has one; its iterations; and
/// whether it settled.
type Ending = (Candidate, Option<Expansion>, usize, bool);

/// The relative change in a fitted value that rounding alone may cause.
const FIT_ROUNDING: f64 = 1e-13;

/// The mean of the `values`, if simulated `returns` contradict it by more than three standard
/// errors and the share [`MISLEADING`].
fn overstated(values: &[f64], returns: &[f64]) -> Option<f64> {
    let errors: Vec<f64> =
        values.iter().zip(returns).map(|(value, earned)| value - earned).collect();
    let noise = 3.0 * column(&errors).norm_l2() / errors.len() as f64 + 1e-9 * mean(returns).abs();
    let shortfall = Span::of(returns).high - mean(returns);
    (mean(&errors).abs() > MISLEADING * shortfall + noise).then(|| mean(values))
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
