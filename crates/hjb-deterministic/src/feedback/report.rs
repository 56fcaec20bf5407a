//! What a law does from states that played no part in finding it.

use std::fmt;

use faer::MatRef;
use serde::{Deserialize, Serialize};

use super::frame::Frame;
use super::law::{Method, Policy, Scratch};
use super::paths::{self, Care, Fate, Outcome, Tracker};
use super::starts::Starts;
use crate::Error;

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
/// see a better route that lies far from the law's own. Under noise it errs on the high side.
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
    /// that it holds. It is absent under noise, and if none is held.
    pub value_error: Option<f64>,
    /// Whether the optimal law draws nearby states to an equilibrium. If not, drift is expected.
    pub equilibrium_attracts: bool,
    /// The tested states that the law lost.
    pub lost_states: Vec<Vec<f64>>,
    /// The tested states from which it drifted.
    pub drifting_states: Vec<Vec<f64>>,
}

impl Care {
    /// The care that a report takes.
    pub(super) const REPORT: Self =
        Self { tolerance: 2e-4, settled: 0.01, escaped: 1e4, steps: 20_000, patience: 30.0 };
}

fn is_held(outcome: &Outcome) -> bool {
    matches!(outcome.fate, Fate::Stabilized | Fate::Drifting)
}

impl Tally {
    fn new(frame: &Frame, outcomes: &[Outcome]) -> Self {
        let cost = |outcome| if is_held(outcome) { outcome.cost } else { f64::INFINITY };
        Self {
            stabilized: paths::count(outcomes, Fate::Stabilized),
            drifting: paths::count(outcomes, Fate::Drifting),
            lost: outcomes.iter().filter(|outcome| !is_held(outcome)).count(),
            mean_cost: frame.resting_cost()
                + outcomes.iter().map(cost).sum::<f64>() / outcomes.len() as f64,
        }
    }
}

/// A geometric mean, so that a few paths that the LQR lets run away do not decide it.
fn cost_ratio(law: &[Outcome], lqr: &[Outcome]) -> Option<f64> {
    let both = law.iter().zip(lqr).filter(|(law, lqr)| is_held(law) && is_held(lqr));
    let logarithms: Vec<f64> = both.map(|(law, lqr)| law.log_ratio(lqr)).collect();
    (!logarithms.is_empty())
        .then(|| (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
}

/// How far the value of `policy` is from the costs of its paths from `states`.
pub(super) fn value_error(
    frame: &Frame,
    policy: &Policy,
    states: MatRef<f64>,
    outcomes: &[Outcome],
) -> Option<f64> {
    let held: Vec<_> = states.row_iter().zip(outcomes).filter(|path| is_held(path.1)).collect();
    if held.is_empty() || frame.problem.noise().is_some() {
        return None;
    }
    // Neither a path that costs next to nothing nor one wild value should decide the mean.
    let floor = 0.05 * paths::quantile(held.iter().map(|path| path.1.stake), 0.9);
    let mut scratch = Scratch::default();
    let errors = held.iter().map(|(state, outcome)| {
        let value = policy.value(&state.iter().copied().collect::<Vec<_>>(), &mut scratch);
        ((value - frame.resting_cost() - outcome.cost).abs() / outcome.stake.max(floor)).min(1.0)
    });
    Some(errors.sum::<f64>() / held.len() as f64)
}

impl Report {
    pub(super) fn new(frame: &Frame, policy: &Policy, starts: &Starts) -> Result<Self, Error> {
        let (tracker, states, seed) = (
            Tracker::new(frame, Care::REPORT),
            starts.tests(frame.problem.noise().is_some()),
            starts.seed(0),
        );
        let mut outcomes = tracker.gaps(policy, states.as_ref(), seed, 0.0)?.0;
        if let (Policy::Grid(grid, _), None) = (policy, frame.problem.noise()) {
            // Beside a kink the adjoint explodes. There the grid's own value is the better estimate.
            for (outcome, state) in outcomes.iter_mut().zip(states.row_iter()) {
                let optimal =
                    grid.value(&state.iter().copied().collect::<Vec<_>>()) - frame.resting_cost();
                outcome.gap = outcome.gap.min((outcome.cost - optimal).abs() / outcome.stake);
            }
        }
        let lqr = frame.linearization.map(|local| Policy::lqr(frame, local, 1.0));
        let lqr = lqr.map(|lqr| tracker.costs(&lqr, states.as_ref(), seed)).transpose()?;
        let gaps = || {
            outcomes
                .iter()
                .map(|outcome| if is_held(outcome) { outcome.gap } else { f64::INFINITY })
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
            value_error: value_error(frame, policy, states.as_ref(), &outcomes),
            equilibrium_attracts: frame.decay.is_some(),
            lost_states: states_where(&|outcome| !is_held(outcome)),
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
        let [median, p90, p99] =
            [self.gap.median, self.gap.p90, self.gap.p99].map(|gap| 100.0 * gap);
        write!(f, "  estimated gap to optimal: median {median:.3}%, p90 {p90:.3}%, p99 {p99:.3}%")
    }
}
