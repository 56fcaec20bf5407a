//! Narrows the brackets of a part that has no free cycle, and in which every state can end.
//!
//! Without a discount a small residual proves nothing, but brackets that a backup maps into themselves
//! hold the true values. A sweep replaces the bracket of a head (see [`super::skeleton`]) only if it
//! fails to hold its backup snugly, and then widens it by a bonus, a small share of the state's own size.
//! A sweep that replaces none is the proof. The brackets are then as wide as the bonus times the visits
//! to heads, so the bonus shrinks until they are narrow enough.

use std::hint::select_unpredictable;

use core_linalg::progress;

use super::bracket::{Answer, Bracket, LEAST_BONUS, larger};
use super::evaluation::{Evaluation, Outcome};
use super::part::Part;
use super::precise;
use super::scouting::Scouting;
use super::skeleton::Heads;
use super::squeeze::Candidate;
use crate::{Error, Stop};

/// The most bonus once policies are evaluated, as a share of the width. Their accuracy then comes cheaply.
const LATE_BONUS: f64 = 1e-4;

/// The sweeps over which the rate of convergence is measured.
const STRIDE: usize = 4;

/// Plain sweeps go on while they promise to finish within this many, which a few evaluations would cost.
const PATIENCE: f64 = 20.0;

/// What the smallest evaluation costs, in transitions swept.
const OVERHEAD: f64 = 4000.0;

/// The evaluations that may fail to halve the change: while it is within the width that is asked for,
/// as it is when the bonus itself lures the policy into dawdling; and while it is larger.
const MOST_STALLED: [usize; 2] = [24, 300];

/// The fall in the change after which a [`Candidate`] that failed is worth another try.
const RETRY: f64 = 0.03;

/// How many bonuses a bracket may be wider than its backup, on either side.
const SNUG: f64 = 2.0;

pub(super) struct Iteration<'p> {
    part: &'p Part,
    heads: Heads,
    /// The relative width that the part may add to what it inherits.
    width: f64,
    bonus: f64,
    pub answer: Answer,
    pub sweeps: usize,
}

/// The greatest relative change of a head in a sweep, and whether the policy changed.
#[derive(Clone, Copy)]
struct Movement {
    change: f64,
    has_switched: bool,
}

impl<'p> Iteration<'p> {
    pub fn new(part: &'p Part, heads: Heads, width: f64) -> Self {
        let answer =
            Answer { values: vec![Bracket::default(); part.states()], policy: part.first_policy() };
        Self { part, heads, width, bonus: (width / 32.0).max(LEAST_BONUS), answer, sweeps: 0 }
    }

    /// Starts from a guess at the model's values.
    pub fn start_from(&mut self, start: &[f64]) {
        for (value, &name) in self.answer.values.iter_mut().zip(&self.part.names) {
            *value = Bracket::exactly(
                Some(start[name as usize]).filter(|x| x.is_finite()).unwrap_or(0.0),
            );
        }
    }

    /// Guesses in one sweep, if the states are in order of their distance from an exit. Later states
    /// count as no different from the one at hand, so the costs of a long way arrive at once.
    pub fn guess_outward(&mut self) {
        let (part, Answer { values, policy }) = (self.part, &mut self.answer);
        if !part.kinds.iter().any(|pair| pair.exit == 0.0 && pair.payoff.high < 0.0) {
            return;
        }
        for state in 0..part.states() {
            let mut best = Bracket::LOST;
            for pair in part.choices(state) {
                let (mut total, mut mass) = (part.pair(pair).payoff, part.pair(pair).exit);
                for (next, p) in part.row(pair).entries().filter(|entry| entry.0 < state) {
                    (total, mass) = (total.plus(p, values[next]), mass + p);
                }
                let value = total.times(mass.recip());
                if value.size.is_finite() && value.high > best.high {
                    (best, values[state], policy[state]) = (value, value, pair as u32);
                }
            }
        }
    }

    /// Goes on until the brackets are proved, and as narrow as asked or as can be; or says why not.
    pub fn run(&mut self, max_sweeps: usize) -> Result<Option<Stop>, Error> {
        let (inherited, mut evaluation) = (self.part.inherited_width(), None::<Evaluation>);
        let (mut earlier, mut least, mut stalled) = (f64::INFINITY, f64::INFINITY, 0);
        let (mut ceiling, mut slack, mut promising) = (self.bonus, SNUG, 0.1 * self.width);
        // The last policy that was evaluated exactly. The next sweep may trade it for an equal one.
        let (mut exact, mut endless, mut scouting) = (None, false, None);
        while self.sweeps < max_sweeps {
            let Movement { change, has_switched } =
                self.sweep(std::mem::replace(&mut slack, SNUG))?;
            if change == 0.0 {
                let added = Bracket::widest(self.answer.values.iter().copied()) - inherited;
                if added <= self.width {
                    return Ok(None);
                }
                if self.bonus == LEAST_BONUS {
                    return self.precisely(max_sweeps).map(|_| None);
                }
                self.bonus = (0.25 * self.bonus * self.width / added).max(LEAST_BONUS);
                (ceiling, earlier) = (self.bonus, f64::INFINITY);
                if evaluation.is_none() {
                    continue;
                }
            }
            if evaluation.is_none() && self.is_slow(change, &mut earlier) {
                evaluation = Some(Evaluation::new(self.part));
                ceiling = ceiling.min(LATE_BONUS * self.width).max(LEAST_BONUS);
            }
            let Some(evaluation) = &mut evaluation else { continue };
            let candidate = exact.take();
            if change < promising {
                promising = RETRY * change;
                let Self { part, heads, answer, width, sweeps, .. } = self;
                let candidate = candidate.unwrap_or_else(|| Candidate::of(answer, &heads.states));
                let widths = [*width, inherited];
                if candidate.prove(part, &heads.marks, answer, widths, sweeps, max_sweeps)? {
                    return Ok(None);
                }
                self.complete();
            }

            (least, stalled) =
                if change < 0.5 * least { (change, 0) } else { (least, stalled + 1) };
            let is_close = least <= self.width.max(1e3 * LEAST_BONUS);
            if is_close && stalled > MOST_STALLED[0] / 2 {
                ceiling = (0.1 * ceiling).max(LEAST_BONUS);
            }
            let between = if has_switched { self.heads.sweeps_between } else { 0 };
            let left = max_sweeps.saturating_sub(self.sweeps + 1);
            if between > 0 && evaluation.is_exact() {
                let (scouting, sweeps) = (
                    scouting.get_or_insert_with(|| Scouting::new(self.part)),
                    left.min(2 * between),
                );
                scouting.improve(&mut self.answer, sweeps, self.bonus);
                self.sweeps += sweeps;
            } else {
                (0..between.min(left)).try_for_each(|_| self.sweep(SNUG).map(drop))?;
            }
            let Self { answer, heads, bonus, width, .. } = self;
            *bonus = ceiling;
            let outcome = evaluation.run(answer, &heads.marks, bonus, *width, has_switched)?;
            let is_stuck = stalled > MOST_STALLED[usize::from(!is_close)];
            // A policy that comes back to dawdling is lured by the bonus, and would go round in circles.
            let was_endless = endless;
            endless |= matches!(outcome, Outcome::Endless);
            let cause = match outcome {
                Outcome::Proved => {
                    self.complete();
                    return Ok(None);
                }
                Outcome::Endless if !has_switched || is_close || was_endless => Stop::Precision,
                _ if is_stuck => Stop::Stalled,
                Outcome::Exact => {
                    (slack, exact) = (f64::INFINITY, Some(Candidate::of(answer, &heads.states)));
                    continue;
                }
                _ => continue,
            };
            let is_solved = self.precisely(max_sweeps)?;
            return Ok((!is_solved).then_some(if self.sweeps < max_sweeps {
                cause
            } else {
                Stop::Sweeps
            }));
        }
        Ok(Some(Stop::Sweeps))
    }

    /// Whether plain sweeps should give way, given their `change` now and when it was last looked at.
    fn is_slow(&self, change: f64, earlier: &mut f64) -> bool {
        if self.heads.is_thin || !self.sweeps.is_multiple_of(STRIDE) {
            return self.heads.is_thin;
        }
        let rate = (std::mem::replace(earlier, change) / change).ln() / STRIDE as f64;
        let patience = PATIENCE + OVERHEAD / self.part.entries().max(1) as f64;
        // The last changes are all about one bonus, and show no rate.
        let is_ending = change < 4.0 * self.bonus && (self.sweeps as f64) < 4.0 * patience;
        !(is_ending || (change / self.bonus).ln().max(1.0) < rate * patience)
    }

    /// The best of a state's pairs by their upper bounds. The `held` one does not yield to rounding.
    #[inline(always)]
    fn backup(&self, state: usize, held: u32) -> (Bracket, u32) {
        let (part, values) = (self.part, &self.answer.values[..]);
        let (own, pairs) = (part.value(held as usize, values), part.choices(state));
        let (mut high, mut best) = (own.high, held as usize);
        for other in pairs.start + 1..pairs.end {
            let pair = other - usize::from(other <= held as usize);
            let value = part.value(pair, values).high;
            (best, high) = (select_unpredictable(value > high, pair, best), larger(high, value));
        }
        if high - own.high > larger(self.bonus / 256.0, 2.0 * f64::EPSILON) * own.high.abs() {
            return (part.value(best, values), best as u32);
        }
        (Bracket { high, ..own }, held)
    }

    /// A head keeps its bracket if that is wider than its backup, by at most `slack` bonuses. If all do,
    /// the policy is sure to end, since on a cycle its lower bounds would gain where no upper bound can.
    fn sweep(&mut self, slack: f64) -> Result<Movement, Error> {
        progress::report("solving", self.sweeps, None)?;
        self.sweeps += 1;
        let (mut change, mut has_switched, mut sizes) = (0.0, false, 0.0);
        // A size need only be right to a tenth, after as many steps as the width allows.
        let weight = (10.0 * self.width).min(1.0);
        for state in 0..self.part.states() {
            let held = self.answer.policy[state];
            let (mut value, pair) = self.backup(state, held);
            (has_switched, sizes) = (has_switched | (pair != held), sizes + 0.0 * value.size);
            self.answer.policy[state] = pair;
            if self.heads.marks[state] {
                let (old, bonus) = (self.answer.values[state], self.bonus * value.scale());
                let (below, above) = (value.low - old.low, old.high - value.high);
                let distance = larger(
                    larger(below.abs(), above.abs()),
                    weight * (value.size - old.size).abs(),
                );
                if below > 0.0 && above >= 0.0 && distance <= slack * bonus {
                    continue;
                }
                change = larger(change, larger(distance, bonus) / value.scale());
                value = value.widened(bonus);
            }
            self.answer.values[state] = value;
        }
        if sizes == 0.0 { Ok(Movement { change, has_switched }) } else { Err(Error::Overflow) }
    }

    /// Finds the other brackets from those of the heads.
    fn complete(&mut self) {
        for state in (0..self.part.states()).filter(|&state| !self.heads.marks[state]) {
            self.answer.values[state] = self.backup(state, self.answer.policy[state]).0;
        }
    }

    /// Takes the answer of [`precise`], if it has one.
    fn precisely(&mut self, max_sweeps: usize) -> Result<bool, Error> {
        let policy = self.answer.policy.clone();
        let found = precise::solve(self.part, policy, &mut self.sweeps, max_sweeps)?;
        Ok(found.map(|found| self.answer = found).is_some())
    }
}
