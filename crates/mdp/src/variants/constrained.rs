//! The best policy that keeps other expected payoffs within limits.
//!
//! The visits to each pair solve a linear programme (Altman, *Constrained Markov Decision
//! Processes*), whose vertices are deterministic policies. Dantzig-Wolfe decomposition mixes those
//! found so far, and subtracts the priced uses from the payoffs to find the next. Any prices give a
//! bound on the optimum, and the randomised policy is evaluated afresh, so the gap between the two
//! bounds the error.

use core_linalg::{check, progress, simd};
use faer::MatRef;

use super::mixture::{Mixture, NEGLIGIBLE};
use super::{by_pair, by_row, solve_closely};
use crate::chain::checked_distribution;
use crate::exact::end_components;
use crate::model::NO_PAIR;
use crate::span::Span;
use crate::stationary::normalized;
use crate::{Error, Model, Payoffs, Solver};

/// The share of its scale by which each limit is relaxed, so that rounding cannot make a tight one
/// infeasible.
const EASING: f64 = 10.0 * NEGLIGIBLE;

/// The most policies that are tried, for each limit.
const MOST_POLICIES: usize = 300;

/// The tolerance of each best response, as a share of the solver's.
const RESPONSE_TOLERANCE: f64 = 1e-3;

/// The share of the tolerance that may be spent on moving between recurrent classes.
const LINKING: f64 = 0.5;

/// How payoffs add up over time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Criterion {
    /// With this discount. With 1, they add up until termination.
    Discounted(f64),
    /// To their long-run mean per step.
    Average,
}

/// Limits on other expected payoffs.
#[derive(Clone, Copy, Debug)]
pub struct Constraints<'c> {
    /// A column for each limit, which holds what each of the model's rows uses of it.
    pub uses: MatRef<'c, f64>,
    /// The most that each column may add up to.
    pub limits: &'c [f64],
    /// The distribution of the first state.
    pub start: &'c [f64],
}

/// A randomised policy that keeps the limits.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Constrained {
    /// Its expected payoff from the start.
    pub value: f64,
    /// For each of the model's rows, the chance that its action is chosen in its state.
    pub probabilities: Vec<f64>,
    /// What it uses of each limit.
    pub used: Vec<f64>,
    /// By how much the best value improves for each unit that each limit is raised.
    pub multipliers: Vec<f64>,
    /// No policy that keeps the limits does better than `value` by more than this.
    pub error_bound: f64,
    /// The deterministic policies that were tried.
    pub iterations: usize,
}

struct Problem<'p> {
    model: &'p Model<'p>,
    criterion: Criterion,
    uses: Vec<Vec<f64>>,
    start: Vec<f64>,
    /// The last best response's values or bias.
    guess: Option<Vec<f64>>,
}

/// The best deterministic policy at some prices, and a bound on what any policy earns at them from
/// the start.
struct Response {
    policy: Vec<u32>,
    most: f64,
}

impl Solver {
    /// Finds the best policy among those whose expected `uses` are within their `limits`.
    ///
    /// The tolerance is relative to the expected sum of the absolute payoffs, and of each absolute use.
    pub fn solve_constrained(
        &self,
        model: &Model,
        criterion: Criterion,
        Constraints { uses, limits, start }: Constraints,
    ) -> Result<Constrained, Error> {
        self.check_limits()?;
        let model = &*model.listed()?;
        let (uses, start) =
            (by_pair("uses", model, uses)?, checked_distribution("start", start, model.states())?);
        check::length("limits", limits.len(), uses.len())?;
        check::finite_slice("limits", limits)?;
        let mut problem = Problem { model, criterion, uses, start, guess: None };
        let (rewards, accuracy) = (&model.pairs().rewards, RESPONSE_TOLERANCE * self.tolerance);

        let mut response = problem.respond(1.0, &[], accuracy)?;
        let mut visits = problem.visits(&problem.chances(&response.policy))?;
        let unit = |size: f64| if size > 0.0 { size } else { 1.0 };
        let worth = Some(size(rewards, &visits)).filter(|&size| size > 0.0);
        let worth = worth.unwrap_or_else(|| unit(Span::of(rewards).size()));
        let scale = |(uses, limit): (&Vec<f64>, &f64)| unit(size(uses, &visits).max(limit.abs()));
        let scales: Vec<f64> = problem.uses.iter().zip(limits).map(scale).collect();
        let eased: Vec<f64> =
            limits.iter().zip(&scales).map(|(limit, scale)| limit / scale + EASING).collect();
        let (mut mixture, mut policies) = (Mixture::new(&eased), vec![]);
        let mut multipliers = vec![0.0; limits.len()];
        while policies.len() < self.max_sweeps.min(MOST_POLICIES * (1 + limits.len())) {
            progress::report("trying policies", policies.len(), None)?;
            let used = problem
                .uses
                .iter()
                .zip(&scales)
                .map(|(uses, scale)| simd::dot(uses, &visits) / scale);
            policies.push(response.policy.clone());
            // The first policy was not a response to the mixture's prices, so it cannot prove
            // optimality.
            if !mixture.add(simd::dot(rewards, &visits) / worth, used)? && policies.len() > 1 {
                break;
            }
            let prices = mixture.prices.iter().zip(&scales);
            multipliers = prices.map(|(price, scale)| price.max(0.0) * worth / scale).collect();
            response = problem.respond(mixture.is_feasible().into(), &multipliers, accuracy)?;
            visits = problem.visits(&problem.chances(&response.policy))?;
        }
        let slack = response.most + simd::dot(&multipliers, limits);
        if !mixture.is_feasible() {
            // Even the policy that uses least, at these prices, uses more than the limits allow.
            let weight = |k: usize| multipliers[k] * scales[k];
            let limit = (0..limits.len())
                .fold(0, |most, k| if weight(k) > weight(most) { k } else { most });
            return Err(if slack < 0.0 {
                Error::Infeasible { limit }
            } else {
                Error::MixtureNotFound { gap: f64::INFINITY }
            });
        }

        // Evaluates a randomised policy, and gives its relative distance from optimal or from the limits.
        let assess = |chances: &[f64]| {
            let visits = problem.visits(chances)?;
            let value = simd::dot(rewards, &visits);
            let used: Vec<f64> = problem.uses.iter().map(|uses| simd::dot(uses, &visits)).collect();
            let error_bound = (slack - value).max(0.0);
            let stakes = worth.max(size(rewards, &visits)) + simd::dot(&multipliers, &scales);
            let breaches = (0..used.len())
                .map(|k| (used[k] - limits[k]) / scales[k].max(size(&problem.uses[k], &visits)));
            let gap = if (slack - value).is_finite() {
                breaches.fold(error_bound / stakes, f64::max)
            } else {
                f64::INFINITY
            };
            let found = Constrained {
                value: model.objective().orient(value),
                probabilities: by_row(model, chances.iter().copied(), 0.0),
                used,
                multipliers: multipliers.clone(),
                error_bound,
                iterations: policies.len(),
            };
            Ok::<_, Error>((found, gap))
        };
        let mix = |measure: &dyn Fn(Vec<f64>) -> Result<Vec<f64>, Error>| {
            let mut sum = vec![0.0; rewards.len()];
            for (plan, weight) in mixture.weights().filter(|plan| plan.1 > 10.0 * EASING) {
                simd::axpy(&mut sum, weight, &measure(problem.chances(&policies[plan]))?);
            }
            Ok::<_, Error>(sum)
        };

        // States that are never visited keep the last policy's actions.
        let mut chances = problem.chances(&response.policy);
        let mixed = mix(&|chances| problem.visits(&chances))?;
        problem.follow(&mixed, &mut chances);
        let (mut found, mut gap) = assess(&chances)?;
        // The mixed policies may have different recurrent classes, each of which must get its share of the time.
        if criterion == Criterion::Average && gap > self.tolerance {
            problem.follow(&mix(&|chances| problem.transient_visits(chances))?, &mut chances);
            problem.follow(&mixed, &mut chances);
            (found, gap) = assess(&chances)?;
        }
        if criterion == Criterion::Average
            && gap > self.tolerance
            && let Some(mut linked) = problem.linking_visits(&mixed)?
        {
            let units = problem.uses.iter().zip(&scales).chain([(rewards, &worth)]);
            let effect = units
                .map(|(payoffs, unit)| (size(payoffs, &linked) + size(payoffs, &mixed)) / unit)
                .fold(1.0, f64::max);
            linked.iter_mut().zip(&mixed).for_each(|(linked, mixed)| {
                *linked = mixed + *linked * LINKING * self.tolerance / effect
            });
            problem.follow(&linked, &mut chances);
            (found, gap) = assess(&chances)?;
        }
        if gap > self.tolerance { Err(Error::MixtureNotFound { gap }) } else { Ok(found) }
    }
}

/// The expected sum of the absolute `payoffs`.
fn size(payoffs: &[f64], visits: &[f64]) -> f64 {
    payoffs.iter().zip(visits).map(|(payoff, visits)| payoff.abs() * visits).sum()
}

impl Problem<'_> {
    /// The best policy for `weight` times the rewards, less the uses at these `prices`.
    fn respond(&mut self, weight: f64, prices: &[f64], tolerance: f64) -> Result<Response, Error> {
        let pairs = self.model.pairs();
        let mut rewards: Vec<f64> = pairs.rewards.iter().map(|reward| weight * reward).collect();
        self.uses
            .iter()
            .zip(prices)
            .for_each(|(uses, price)| simd::axpy(&mut rewards, -price, uses));
        if !Span::of(&rewards).size().is_finite() && !rewards.is_empty() {
            return Err(Error::Overflow);
        }
        let rewards = by_row(self.model, rewards, f64::NEG_INFINITY);
        let charged = self.model.with_payoffs(Payoffs::rewards(&rewards))?;
        let found = match self.criterion {
            Criterion::Discounted(discount) => {
                solve_closely(&charged, discount, tolerance, self.guess.as_deref())?
            }
            Criterion::Average => {
                Solver { tolerance, ..Solver::default() }.solve_gains(&charged)?
            }
        };
        let starts = || self.start.iter().zip(&found.values).enumerate().filter(|at| *at.1.0 > 0.0);
        if let Some((state, _)) = starts().find(|at| at.1.1.is_infinite()) {
            return Err(Error::CannotTerminate { state });
        }
        let most = starts().map(|(_, (p, value))| p * value).sum::<f64>() + found.error_bound;
        self.guess =
            Some(found.values).filter(|values| values.iter().all(|value| value.is_finite()));
        Ok(Response { policy: pairs.policy(&found.policy)?, most })
    }

    /// A deterministic policy's chance of each pair.
    fn chances(&self, policy: &[u32]) -> Vec<f64> {
        let mut chances = vec![0.0; self.model.pairs().len()];
        policy
            .iter()
            .filter(|&&pair| pair != NO_PAIR)
            .for_each(|&pair| chances[pair as usize] = 1.0);
        chances
    }

    /// How much each pair's payoff counts, under a policy with these `chances`.
    fn visits(&self, chances: &[f64]) -> Result<Vec<f64>, Error> {
        let chain = self.model.mixture(chances)?;
        let states = match self.criterion {
            Criterion::Discounted(discount) => chain.visits(&self.start, discount)?,
            Criterion::Average => chain.stationary_from(&self.start)?,
        };
        Ok(self.spread(&states, chances))
    }

    /// The visits to each pair, given those to each state and a policy's `chances`.
    fn spread(&self, states: &[f64], chances: &[f64]) -> Vec<f64> {
        let of_state = |(state, visits): (usize, f64)| {
            self.model.pairs().of(state).map(move |pair| visits * chances[pair])
        };
        states.iter().copied().enumerate().flat_map(of_state).collect()
    }

    /// Makes the `chances` proportional to the `visits`, in each state that has any.
    fn follow(&self, visits: &[f64], chances: &mut [f64]) {
        for pairs in (0..self.model.states()).map(|state| self.model.pairs().of(state)) {
            let total: f64 = visits[pairs.clone()].iter().sum();
            pairs.filter(|_| total > 0.0).for_each(|pair| chances[pair] = visits[pair] / total);
        }
    }

    /// The expected visits to each pair before a policy enters a recurrent class. Following a mixture of
    /// these sends the right share of the start to each class (Hordijk and Kallenberg).
    fn transient_visits(&self, mut chances: Vec<f64>) -> Result<Vec<f64>, Error> {
        for class in self.model.mixture(&chances)?.classes().iter().filter(|class| class.recurrent)
        {
            class.states.iter().for_each(|&state| chances[self.model.pairs().of(state)].fill(0.0));
        }
        Ok(self.spread(&self.model.mixture(&chances)?.visits(&self.start, 1.0)?, &chances))
    }

    /// The long-run visits of a policy that chooses at random among the actions that stay in their end
    /// component, with the same total in each component as `visits`. Adding a little of them to `visits`
    /// joins the recurrent classes of each component into one, and leaves their shares nearly as they were.
    fn linking_visits(&self, visits: &[f64]) -> Result<Option<Vec<f64>>, Error> {
        let (pairs, sets, mut reader) =
            (self.model.pairs(), end_components(self.model)?, self.model.reader());
        let (mut staying, mut shares) = (vec![0.0; pairs.len()], vec![0.0; sets.len()]);
        for (state, pair) in
            (0..sets.len()).flat_map(|state| pairs.of(state).map(move |pair| (state, pair)))
        {
            staying[pair] =
                reader.row(state, pair).support().all(|next| sets[next] == sets[state]).into();
            shares[state] += visits[pair];
        }
        if shares.iter().all(|&share| share == 0.0) {
            return Ok(None);
        }
        let mut chances = vec![0.0; pairs.len()];
        self.follow(&staying, &mut chances);
        let states = self.model.mixture(&chances)?.stationary_from(&normalized(shares))?;
        Ok(Some(self.spread(&states, &chances)))
    }
}
