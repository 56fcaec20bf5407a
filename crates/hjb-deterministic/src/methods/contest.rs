//! The choice among laws, by their costs from a common set of states.

use core_linalg::progress::Cancelled;
use faer::Mat;

use crate::evidence::paths::{self, BLOCK, Care, Fate, Outcome, Tracker, regret};
use crate::evidence::report::value_error;
use crate::evidence::starts::{COMPARISON, Starts};
use crate::law::{Method, Policy};
use crate::local::frame::Frame;

/// The share of the cost that is worth giving up for a true value.
const NEAR_TIE: f64 = 1e-3;

/// A lost path costs without end. Beyond its regret, it counts as a cost ratio with this logarithm.
const LOSS: f64 = 4.0;

/// A law, and how it did.
pub struct Entry {
    pub policy: Policy,
    outcomes: Vec<Outcome>,
    value_error: f64,
}

impl Entry {
    fn count(&self, fate: Fate) -> usize {
        paths::count(&self.outcomes, fate)
    }

    /// Whether it is cheaper, and holds as many states. A near tie goes to the law whose value is
    /// much the truer, and otherwise a tie goes to the smaller law.
    fn beats(&self, holder: &Self) -> bool {
        let (new, old) = (self.value_error, holder.value_error);
        let margin = if new.max(old) > 0.01 + 2.0 * new.min(old) {
            NEAR_TIE.copysign(old - new)
        } else if holder.policy.method() == Method::Grid {
            1e-4
        } else if self.policy.method() == Method::Grid && holder.policy.method() == Method::Network
        {
            -1e-4
        } else {
            -1e-5
        };
        let holds_as_many = self.count(Fate::Lost) <= holder.count(Fate::Lost)
            || self.count(Fate::Stabilized) > holder.count(Fate::Stabilized);
        let more_lost = self.count(Fate::Lost) as f64 - holder.count(Fate::Lost) as f64;
        let penalty = LOSS * more_lost / self.outcomes.len() as f64;
        holds_as_many && regret(&self.outcomes, &holder.outcomes) + penalty < margin
    }
}

/// The best law so far.
pub struct Contest<'a> {
    frame: &'a Frame<'a>,
    tracker: Tracker<'a>,
    states: Mat<f64>,
    seed: u64,
    pub best: Entry,
}

impl<'a> Contest<'a> {
    pub fn new(frame: &'a Frame<'a>, starts: &Starts, first: Policy) -> Result<Self, Cancelled> {
        let mut contest = Self {
            frame,
            tracker: Tracker::new(frame, Care { tolerance: 3e-4, ..Care::REPORT }),
            states: starts.draw(BLOCK * (16 / frame.scales.len()).clamp(2, 4), COMPARISON),
            seed: starts.seed(COMPARISON),
            best: Entry { policy: first.clone(), outcomes: Vec::new(), value_error: 0.0 },
        };
        contest.best = contest.measure(first)?;
        Ok(contest)
    }

    fn measure(&self, policy: Policy) -> Result<Entry, Cancelled> {
        let (frame, states) = (self.frame, self.states.as_ref());
        let outcomes = self.tracker.costs(&policy, states, self.seed)?;
        let value_error = value_error(frame, &policy, states, &outcomes);
        let value_error = value_error.filter(|_| frame.problem.noise().is_none()).unwrap_or(0.0);
        Ok(Entry { policy, outcomes, value_error })
    }

    /// Keeps `policy` if it beats the best.
    pub fn enter(&mut self, policy: Policy) -> Result<(), Cancelled> {
        let entry = self.measure(policy)?;
        if entry.beats(&self.best) {
            self.best = entry;
        }
        Ok(())
    }

    /// Whether `policy` finds a clearly cheaper route than the best law from any state.
    pub fn finds_a_better_route(&self, policy: &Policy) -> Result<bool, Cancelled> {
        let outcomes = self.tracker.costs(policy, self.states.as_ref(), self.seed)?;
        Ok(outcomes.iter().zip(&self.best.outcomes).any(|(new, old)| new.log_ratio(old) < -0.01))
    }

    /// The share of the states that the best law stabilises or, where drift is optimal, keeps.
    pub fn held(&self) -> f64 {
        let is_held = |path: &&Outcome| {
            path.is_held() && (path.fate == Fate::Stabilized || self.frame.decay.is_none())
        };
        self.best.outcomes.iter().filter(is_held).count() as f64 / self.states.nrows() as f64
    }
}
