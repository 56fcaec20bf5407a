//! What a law does from states that played no part in finding it.

use std::fmt;

use core_linalg::random::derive;
use faer::MatRef;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::evidence::paths::{self, Care, Fate, Outcome, Tracker};
use crate::evidence::starts::{REPORT, Starts};
use crate::law::{Method, Policy};
use crate::local::frame::Frame;

/// The fates of the tested states under one law, and their cost.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tally {
    /// Paths that came to the equilibrium or, under noise, stayed near it. Without a discount,
    /// rest at any state that costs nothing counts too.
    pub stabilized: usize,
    /// Paths that did not, but whose discounted cost is finite.
    pub drifting: usize,
    /// Paths that blew up, left the model's domain, or were still paying when the steps ran out.
    pub lost: usize,
    /// The mean cost. It is infinite if any path is lost.
    pub mean_cost: f64,
}

/// Quantiles of the estimated gap `cost / optimal cost - 1`, in which a lost path is infinite.
///
/// The estimate is what one more step of policy iteration would save. It is no bound: it cannot
/// see a better route that lies far from the law's own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gap {
    /// Half of the states have at most this gap.
    pub median: f64,
    /// Nine in ten have at most this.
    pub p90: f64,
    /// All but one in a hundred have at most this.
    pub p99: f64,
}

/// The evidence for a law, by simulation from fresh states of the region.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// How the law was found.
    pub method: Method,
    /// The number of states tested.
    pub states: usize,
    /// How the law did.
    pub law: Tally,
    /// How the linearisation's LQR did, clipped to the bounds, if there is one.
    pub lqr: Option<Tally>,
    /// The geometric mean of the law's cost over the LQR's, on the states that neither loses.
    pub cost_ratio: Option<f64>,
    /// The estimated gap to optimal.
    pub gap: Gap,
    /// The mean relative difference between the law's value and its simulated cost, on the states
    /// that it holds, if there are any. Under noise it is the root mean square.
    pub value_error: Option<f64>,
    /// Whether the law was found for the cost plus a small square, because the cost is linear in a
    /// control or flat at the equilibrium. The gap is then to the optimum of that smoothed cost.
    /// All costs are the problem's own.
    #[serde(default)]
    pub smoothed: bool,
    /// Whether the optimal law draws nearby states to an equilibrium. If not, drift is expected.
    pub equilibrium_attracts: bool,
    /// The tested states that the law lost.
    pub lost_states: Vec<Vec<f64>>,
    /// The tested states from which it drifted.
    pub drifting_states: Vec<Vec<f64>>,
}

impl Tally {
    fn new(frame: &Frame, outcomes: &[Outcome]) -> Self {
        let cost = |outcome: &Outcome| if outcome.is_held() { outcome.cost } else { f64::INFINITY };
        Self {
            stabilized: paths::count(outcomes, Fate::Stabilized),
            drifting: paths::count(outcomes, Fate::Drifting),
            lost: outcomes.iter().filter(|outcome| !outcome.is_held()).count(),
            mean_cost: frame.resting_cost()
                + outcomes.iter().map(cost).sum::<f64>() / outcomes.len() as f64,
        }
    }
}

/// A geometric mean, so that a few paths that the LQR lets run away do not decide it.
fn cost_ratio(law: &[Outcome], lqr: &[Outcome]) -> Option<f64> {
    let both = law.iter().zip(lqr).filter(|(law, lqr)| law.is_held() && lqr.is_held());
    mean(both.map(|(law, lqr)| law.log_ratio(lqr))).map(f64::exp)
}

/// The value of `policy` less the cost of each path from `states`, relative to that cost.
fn value_errors(
    frame: &Frame,
    policy: &Policy,
    states: MatRef<f64>,
    outcomes: &[Outcome],
) -> Vec<Option<f64>> {
    // Neither a path that costs next to nothing nor one wild value should decide the mean.
    let stakes = outcomes.iter().filter(|outcome| outcome.is_held()).map(|outcome| outcome.stake);
    let floor = 0.05 * paths::quantile(stakes, 0.9);
    let error = |(value, outcome): (f64, &Outcome)| {
        let error = (value - frame.resting_cost() - outcome.cost) / outcome.stake.max(floor);
        outcome.is_held().then_some(if error.abs() < 1.0 { error } else { 1f64.copysign(error) })
    };
    policy.values(states).into_iter().zip(outcomes).map(error).collect()
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then_some(sum / count)
}

/// How far the value of `policy` is from the costs of its paths, which have no noise.
pub(crate) fn value_error(
    frame: &Frame,
    policy: &Policy,
    states: MatRef<f64>,
    outcomes: &[Outcome],
) -> Option<f64> {
    mean(value_errors(frame, policy, states, outcomes).into_iter().flatten().map(f64::abs))
}

/// The outcomes from `states`, with the best estimate of each gap.
fn assess(
    frame: &Frame,
    policy: &Policy,
    states: MatRef<f64>,
    seed: u64,
) -> Result<Vec<Outcome>, Error> {
    let (tracker, is_noisy) = (Tracker::new(frame, Care::REPORT), frame.problem.noise().is_some());
    let (mut outcomes, mut samples) = tracker.gaps(policy, states, seed, f64::from(is_noisy))?;
    samples.retain(|sample| sample.gap > 0.0 && sample.gap < 1.0);
    if !samples.is_empty() {
        let share = tracker.real_share(policy, &samples, derive(seed, 1))?;
        outcomes.iter_mut().for_each(|outcome| outcome.gap *= share);
    }
    if policy.method() == Method::Grid && !is_noisy {
        // Beside a kink the adjoint explodes. There the grid's own value is the better estimate.
        for (outcome, value) in outcomes.iter_mut().zip(policy.values(states)) {
            let optimal = value - frame.resting_cost();
            outcome.gap = outcome.gap.min((outcome.cost - optimal).abs() / outcome.stake);
        }
    }
    Ok(outcomes)
}

impl Report {
    /// `smoothed` is the frame of the problem that the policy was made for, if that is another.
    pub(crate) fn new(
        frame: &Frame,
        smoothed: Option<&Frame>,
        policy: &Policy,
        starts: &Starts,
    ) -> Result<Self, Error> {
        let (problem, tracker) = (frame.problem, Tracker::new(frame, Care::REPORT));
        let (states, seed) = (starts.tests(problem.noise().is_some()), starts.seed(REPORT));
        let states = states.as_ref();
        let mut outcomes = assess(smoothed.unwrap_or(frame), policy, states, seed)?;
        if smoothed.is_some() {
            let real = tracker.costs(policy, states, seed)?;
            outcomes
                .iter_mut()
                .zip(real)
                .for_each(|(own, real)| *own = Outcome { gap: own.gap, ..real });
        }
        let value_error = if problem.noise().is_some() {
            // The luck of two independent paths drops out of the product of their errors.
            let others = tracker.costs(policy, states, derive(seed, 2))?;
            let [one, other] =
                [&outcomes, &others].map(|paths| value_errors(frame, policy, states, paths));
            let products = one.into_iter().zip(other).filter_map(|(a, b)| Some(a? * b?));
            mean(products).map(|square| square.max(0.0).sqrt())
        } else {
            value_error(frame, policy, states, &outcomes)
        };
        let lqr = problem.linearization().ok().map(|local| Policy::lqr(problem, local, 1.0));
        let lqr = lqr.map(|lqr| tracker.costs(&lqr, states, seed)).transpose()?;
        let gaps = || {
            outcomes
                .iter()
                .map(|outcome| if outcome.is_held() { outcome.gap } else { f64::INFINITY })
        };
        let [median, p90, p99] = [0.5, 0.9, 0.99].map(|share| paths::quantile(gaps(), share));
        let states_where = |chosen: &dyn Fn(&Outcome) -> bool| {
            let rows = states.row_iter().zip(&outcomes).filter(|(_, outcome)| chosen(outcome));
            rows.map(|(row, _)| row.iter().copied().collect()).collect()
        };
        Ok(Self {
            method: policy.method(),
            states: outcomes.len(),
            law: Tally::new(frame, &outcomes),
            cost_ratio: lqr.as_ref().and_then(|lqr| cost_ratio(&outcomes, lqr)),
            lqr: lqr.map(|lqr| Tally::new(frame, &lqr)),
            gap: Gap { median, p90, p99 },
            value_error,
            smoothed: smoothed.is_some(),
            equilibrium_attracts: frame.decay.is_some(),
            lost_states: states_where(&|outcome| !outcome.is_held()),
            drifting_states: states_where(&|outcome| outcome.fate == Fate::Drifting),
        })
    }

    /// What the user of the law must know, a sentence each. Usually there is nothing.
    pub fn warnings(&self) -> Vec<String> {
        let (states, mut warnings) = (self.states, Vec::new());
        if let Some(state) = self.lost_states.first() {
            warnings.push(format!(
                "the law loses {} of {states} fresh states, such as {state:.4?}: \
                 part of the region is not held",
                self.law.lost
            ));
        }
        if let Some(state) = self.drifting_states.first().filter(|_| self.equilibrium_attracts) {
            warnings.push(format!(
                "{} of {states} fresh states, such as {state:.4?}, are not stabilised: they drift at \
                 a finite cost, because that is cheaper or because the controls cannot hold them",
                self.law.drifting
            ));
        }
        if self.gap.median > 0.02 && self.gap.median.is_finite() {
            let gap = 100.0 * self.gap.median;
            warnings.push(format!(
                "the law is an estimated {gap:.1}% from optimal at the median state"
            ));
        } else if self.gap.p90 > 0.2 && self.gap.p90.is_finite() {
            warnings.push(
                "the law is an estimated 20% or more from optimal at a tenth of the states".into(),
            );
        }
        if let Some(error) = self.value_error.filter(|&error| error > 0.05) {
            let error = 100.0 * error;
            warnings.push(format!(
                "the law's value differs from its simulated cost by {error:.0}% on average: \
                 simulate to find what a state costs"
            ));
        }
        warnings
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { stabilized, drifting, lost, mean_cost } = self;
        write!(
            f,
            "{stabilized} stabilised, {drifting} drifting, {lost} lost; mean cost {mean_cost:.4e}"
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.warnings().iter().try_for_each(|warning| writeln!(f, "WARNING: {warning}"))?;
        writeln!(f, "{} law, tested from {} fresh states", self.method.name(), self.states)?;
        writeln!(f, "  law: {}", self.law)?;
        if let Some(lqr) = self.lqr {
            writeln!(f, "  LQR: {lqr}")?;
        }
        if let Some(ratio) = self.cost_ratio {
            writeln!(f, "  cost against LQR, where neither is lost: {ratio:.4}")?;
        }
        if self.law.drifting > 0 && !self.equilibrium_attracts {
            writeln!(f, "  it is optimal to let the state drift: no equilibrium is worth holding")?;
        }
        if self.smoothed {
            writeln!(f, "  the law and its gap are for the cost plus a small square")?;
        }
        let [median, p90, p99] =
            [self.gap.median, self.gap.p90, self.gap.p99].map(|gap| 100.0 * gap);
        write!(f, "  estimated gap to optimal: median {median:.3}%, p90 {p90:.3}%, p99 {p99:.3}%")
    }
}
