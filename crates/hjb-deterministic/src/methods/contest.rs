//! The choice among laws, by their costs from a common set of states.

use core_linalg::progress::Cancelled;
use faer::Mat;

use super::excess;
use crate::evidence::course::{BLOCK, Course};
use crate::evidence::fate::{Outcome, mean, regret};
use crate::evidence::judge::{value_error, values};
use crate::evidence::starts::{COMPARISON, Starts};
use crate::law::{Breach, Method, Policy};

/// The numbers that steer the choice. Each is the logarithm of a ratio of costs.
struct Settings {
    /// What a lost path counts for beyond its regret. A broken limit counts for half as much or more.
    loss: f64,
    /// What is worth giving up for a much truer value, and for a law that is not a table.
    truth: f64,
    size: f64,
    /// What the costs' own errors may come to.
    tie: f64,
}

const SETTINGS: Settings = Settings { loss: 4.0, truth: 1e-3, size: 1e-4, tie: 1e-5 };

/// A law, and how it did.
pub struct Entry {
    pub policy: Policy,
    pub outcomes: Vec<Outcome>,
    value_error: f64,
    /// Its value at each start, if the paths have noise.
    values: Option<Vec<f64>>,
}

impl Entry {
    fn penalty(&self) -> f64 {
        let share = |path: &Outcome| match (path.is_held(), path.is_sound()) {
            (false, _) => 1.0,
            (true, false) => 1.0 - 0.5 * (Breach::TOLERANCE / path.breach).powf(0.25),
            (true, true) => 0.0,
        };
        SETTINGS.loss * mean(self.outcomes.iter().map(share)).unwrap_or(0.0)
    }

    /// Whether it is cheaper, once failures are counted. A near tie goes to the law whose value is much
    /// the truer, and otherwise to the smaller law.
    fn beats(&self, holder: &Self) -> bool {
        let (new, old) = (self.value_error, holder.value_error);
        let is_table = |entry: &Self| f64::from(entry.policy.method() == Method::Grid);
        let margin = if new.max(old) > 0.01 + 2.0 * new.min(old) {
            SETTINGS.truth.copysign(old - new)
        } else {
            SETTINGS.size * (is_table(holder) - is_table(self)) - SETTINGS.tie
        };
        // The mean logarithm over noisy paths is not that of the expected cost, and would favour risk.
        let expected = holder
            .values
            .as_ref()
            .map(|values| excess::of(&self.outcomes, &holder.outcomes, values)[0]);
        let regret = match expected.filter(|excess| !excess.is_nan()) {
            Some(excess) => excess.abs().ln_1p().copysign(excess),
            None => regret(&self.outcomes, &holder.outcomes),
        };
        regret + self.penalty() - holder.penalty() < margin
    }
}

/// The best law so far.
pub struct Contest<'a> {
    course: &'a Course<'a>,
    cases: Mat<f64>,
    seed: u64,
    pub best: Option<Entry>,
}

impl<'a> Contest<'a> {
    pub fn new(course: &'a Course<'a>, starts: &Starts) -> Self {
        // Noise takes each path over much of the region, so fewer are needed.
        let problem = course.frame.problem;
        let blocks = if problem.sources() > 0 { 2 } else { (16 / problem.states()).clamp(2, 4) };
        let cases = starts.cases(BLOCK * blocks, COMPARISON);
        Self { course, cases, seed: starts.seed(COMPARISON), best: None }
    }

    /// Keeps `policy` if it beats the best, and returns whether it did.
    pub fn enter(&mut self, policy: Policy) -> Result<bool, Cancelled> {
        let outcomes = self.course.costs(&policy, self.cases.as_ref(), self.seed)?;
        let cases = self.cases.as_ref();
        let (value_error, values) = if self.course.frame.problem.sources() > 0 {
            (0.0, Some(values(&policy, cases)))
        } else {
            (value_error(self.course, &policy, cases, &outcomes).unwrap_or(0.0), None)
        };
        let entry = Entry { policy, outcomes, value_error, values };
        let wins = self.best.as_ref().is_none_or(|holder| entry.beats(holder));
        if wins {
            self.best = Some(entry);
        }
        Ok(wins)
    }
}
