//! Value and policy iteration on sampled states, with a fit in between.

use core_linalg::kernel::Expansion;
use core_linalg::{check, progress};
use faer::MatRef;

use super::sampled::Sampled;
use super::{Actions, Approximator, FittedPolicy, Simulator, column, flatten};
use crate::Error;
use crate::span::Span;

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
    /// return. Default 32.
    pub draws: usize,
    /// Policy iteration stops when three policies in a row earn no more than this share above the
    /// best; the others, when the values are this near their limit. Default 1e-3.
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
        let mut problem = Sampled::new(self, simulator, actions, discount, states)?;
        let (fitted, settled) = if by_policies {
            self.iterate_policies(&mut problem, limit)?
        } else {
            self.iterate_values(&mut problem, limit)?
        };
        if settled { Ok(fitted) } else { Err(Error::FitNotConverged { last: Box::new(fitted) }) }
    }

    /// Fits each policy's simulated returns (2.10, 2.11), over enough steps that the fit's errors do
    /// not feed on themselves, and few enough to stay smooth. They double from one, as early policies
    /// may be unstable. Few steps place a switch of actions better, and many carry news further, so
    /// whenever one length fails to gain, the other is tried. Policies are judged on whole paths, and the best is kept.
    fn iterate_policies(
        &self,
        problem: &mut Sampled,
        limit: usize,
    ) -> Result<(Fitted, bool), Error> {
        let (mut value, mut steps) = (problem.zero()?, 1);
        let horizon = problem.horizon();
        let mut lengths = [horizon.div_ceil(20).max(4), horizon.div_ceil(6).max(4)]
            .map(|steps| steps.min(horizon));
        let (mut best, mut idle, mut iterations) = (None::<(Vec<f64>, FittedPolicy)>, 0, 0);
        loop {
            progress::report("fitted iteration", iterations, None)?;
            iterations += 1;
            let policy = problem.improved_policy(&value)?;
            if steps == lengths[0] || iterations == limit {
                let returns = problem.returns(&policy, &value, horizon)?;
                let gain =
                    best.as_ref().map_or(f64::INFINITY, |best| relative_gain(&best.0, &returns));
                idle = if gain > self.tolerance { 0 } else { idle + 1 };
                let record =
                    best.take().filter(|_| gain < 0.0).unwrap_or((returns, policy.clone()));
                if idle == 3 || iterations == limit {
                    let (returns, policy) = record;
                    let fit = problem.fitter.fit(column(&returns))?;
                    return Ok((
                        problem.fitted(&fit, policy, mean(&returns), iterations)?,
                        idle == 3,
                    ));
                }
                best = Some(record);
                if idle > 0 {
                    lengths.reverse();
                    steps = lengths[0];
                }
            }
            value = problem.guide(&problem.returns(&policy, &value, steps)?)?;
            steps = lengths[0].min(2 * steps);
        }
    }

    fn iterate_values(&self, problem: &mut Sampled, limit: usize) -> Result<(Fitted, bool), Error> {
        let horizon = problem.discount / (1.0 - problem.discount);
        let (mut value, mut before) = (problem.zero()?, vec![0.0; problem.states().nrows()]);
        let factor = problem.terms.ridge.factor(problem.states(), None)?;
        let (mut iterations, mut first_size) = (0, None);
        let settled = loop {
            progress::report("fitted iteration", iterations, None)?;
            iterations += 1;
            let targets = problem
                .improve(&value, self.method != FittedMethod::Gradient || iterations == 1)?;
            value.fit = factor.fit(column(&targets))?;
            let after = flatten(value.fit.predict(problem.states())?.as_ref());
            // As in the exact case, a constant change is as good as none, and can be summed at once.
            let (change, span) = (Span::of_change(&before, &after), Span::of(&after));
            let level = if problem.terminates || !problem.terms.ridge.intercept {
                0.0
            } else {
                change.middle()
            };
            let distance = horizon * (change.high - level).max(level - change.low);
            let size = (span.high + horizon * level).max(-span.low - horizon * level);
            if span.size() > 1e9 * (1.0 + horizon) * *first_size.get_or_insert(span.size()) {
                return Err(Error::Diverged { iterations });
            }
            if distance <= self.tolerance * size || iterations == limit {
                let constant = value.fit.intercept()[0] + horizon * level;
                value.fit = value
                    .fit
                    .with_coefficients(value.fit.coefficients().to_owned(), vec![constant])?;
                break distance <= self.tolerance * size;
            }
            before = after;
        };
        // Maximising over a fit favours its errors, so the limit is checked against simulation.
        let policy = problem.policy(&value)?;
        let returns = problem.returns(&policy, &value, problem.horizon())?;
        let errors = flatten((value.fit.predict(problem.states())? - column(&returns)).as_ref());
        let fitted = problem.fitted(&value.fit, policy, mean(&returns), iterations)?;
        let noise = 3.0 * column(&errors).norm_l2() / errors.len() as f64;
        if settled && mean(&errors).abs() > 0.2 * mean_size(&returns) + noise {
            let promised = problem.simulator.objective().orient(mean(&returns) + mean(&errors));
            return Err(Error::FitMisleads { last: Box::new(fitted), promised });
        }
        Ok((fitted, settled))
    }
}

/// The mean over the states of each one's relative improvement.
fn relative_gain(before: &[f64], after: &[f64]) -> f64 {
    let least = 0.01 * mean_size(before) + f64::MIN_POSITIVE;
    let gain = |(old, new): (&f64, &f64)| (new - old) / (least + old.abs().max(new.abs()));
    before.iter().zip(after).map(gain).sum::<f64>() / before.len() as f64
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn mean_size(values: &[f64]) -> f64 {
    column(values).norm_l1() / values.len() as f64
}
