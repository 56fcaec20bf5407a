//! Processes in continuous time, which jump at given rates and earn payoffs per unit of time.
//!
//! Such a process is one in discrete time whose steps come at the ticks of a Poisson clock, and mostly stay
//! put (Jensen's uniformisation). Totals and stationary distributions never read the chance of staying, so
//! rates may differ by many decades.

use core_linalg::{check, progress, simd};

use crate::chain::checked_distribution;
use crate::stationary::normalized;
use crate::{AverageSolution, Chain, Error, Model, Payoffs, Solution, Solver, Transitions};

/// The most transitions that [`ContinuousChain::advance`] follows, which takes about a quarter of an hour.
const MOST_WORK: f64 = 1e12;

/// A decision process in continuous time.
#[derive(Clone, Debug)]
pub struct ContinuousModel<'a> {
    /// The process from tick to tick, with the payoffs of a tick. It has the same chances of reaching a goal.
    pub ticks: Model<'a>,
    /// The ticks in a unit of time.
    pub rate: f64,
}

/// A Markov chain in continuous time.
#[derive(Clone, Debug)]
pub struct ContinuousChain {
    /// The chain from tick to tick. It has the same classes and stationary distributions.
    pub ticks: Chain,
    /// The ticks in a unit of time.
    pub rate: f64,
}

impl ContinuousModel<'_> {
    /// As [`Model::from_pairs`], with the rate of each jump in place of its chance, and a payoff per unit of
    /// time for each row. A pair's entry for its own state is ignored, but if it is negative, it must be minus
    /// the sum of the others, as in a generator.
    pub fn from_pairs(
        rates: Transitions,
        states: &[usize],
        actions: &[usize],
        payoffs: Payoffs,
        terminal: &[usize],
    ) -> Result<Self, Error> {
        let (ticks, rate) = Model::uniformized(&rates, states, actions, payoffs, terminal)?;
        Ok(Self { ticks, rate })
    }

    /// The best total of payoffs that are discounted by exp(−`discount_rate` × time). A rate of zero asks for
    /// the total until termination.
    pub fn solve(&self, solver: &Solver, discount_rate: f64) -> Result<Solution, Error> {
        check::non_negative("discount_rate", discount_rate)?;
        check::positive("the rate of ticks", self.rate)?;
        let odds = discount_rate / self.rate;
        let is_usable = discount_rate == 0.0 || (1e-200..1e200).contains(&odds);
        check::range(
            "discount_rate",
            discount_rate,
            is_usable,
            "0, or within 200 decades of the rates",
        )?;
        solver.solve_with_odds(&self.ticks, odds)
    }

    /// The best long-run payoff per unit of time.
    pub fn solve_average(&self, solver: &Solver) -> Result<AverageSolution, Error> {
        let per_time = |found: AverageSolution| AverageSolution {
            gain: found.gain * self.rate,
            error_bound: found.error_bound * self.rate,
            ..found
        };
        solver.solve_average(&self.ticks).map(per_time).map_err(|error| match error {
            Error::GainNotConverged { last, cause } => {
                Error::GainNotConverged { last: Box::new(per_time(*last)), cause }
            }
            Error::GainDiffers { low_state, at_most, high_state, at_least } => Error::GainDiffers {
                low_state,
                at_most: at_most * self.rate,
                high_state,
                at_least: at_least * self.rate,
            },
            error => error,
        })
    }

    /// The chain that `policy`, an action for each state, makes of this model.
    pub fn chain(&self, policy: &[usize]) -> Result<ContinuousChain, Error> {
        Ok(ContinuousChain { ticks: self.ticks.chain(policy)?, rate: self.rate })
    }
}

impl ContinuousChain {
    /// A chain with a row of `rates` for each state. See [`ContinuousModel::from_pairs`].
    pub fn new(rates: Transitions, payoffs: Payoffs, terminal: &[usize]) -> Result<Self, Error> {
        check::length("the rates' rows", rates.rows(), rates.states())?;
        let (states, actions) = ((0..rates.rows()).collect::<Vec<usize>>(), vec![0; rates.rows()]);
        ContinuousModel::from_pairs(rates, &states, &actions, payoffs, terminal)?.chain(&actions)
    }

    /// The discounted total of payoffs from each state, as by [`ContinuousModel::solve`].
    pub fn evaluate(&self, solver: &Solver, discount_rate: f64) -> Result<Solution, Error> {
        ContinuousModel { ticks: self.ticks.model()?, rate: self.rate }.solve(solver, discount_rate)
    }

    /// The distribution that follows `start` after some `time`: the mean of those after a Poisson number of ticks.
    pub fn advance(&self, start: &[f64], time: f64) -> Result<Vec<f64>, Error> {
        check::non_negative("time", time)?;
        check::positive("the rate of ticks", self.rate)?;
        let (mean, entries) = (self.rate * time, (self.ticks.transitions().1.len() + 100) as f64);
        let requirement = format!(
            "at most {:.1e} for a chain this large and quick",
            MOST_WORK / entries / self.rate
        );
        check::range("time", time, mean * entries <= MOST_WORK, &requirement)?;
        // Counts outside these have a chance below 1e-30 between them.
        let reach = 12.0 * mean.sqrt() + 50.0;
        let (first, last) = ((mean - reach).max(0.0) as usize, (mean + reach) as usize);
        let mut now = self
            .ticks
            .advance(&checked_distribution("start", start, self.ticks.states())?, first)?;
        let (mut next, mut sum, mut weight) = (now.clone(), vec![0.0; now.len()], 1.0);
        for count in first..=last {
            progress::report("stepping a distribution", count, Some(last))?;
            simd::axpy(&mut sum, weight, &now);
            self.ticks.step(&now, &mut next);
            std::mem::swap(&mut now, &mut next);
            weight *= mean / (count + 1) as f64;
        }
        Ok(normalized(sum))
    }
}
