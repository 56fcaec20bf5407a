//! Narrows the brackets of a part that has no free cycle, and in which every state can end.
//!
//! Without a discount a small residual proves nothing, but brackets that a backup maps into
//! themselves contain the true values. A sweep keeps the bracket of a head (see
//! [`super::skeleton`]) if it contains its backup and is not much wider. Otherwise it takes the
//! backup, widened by the *padding*, a small share of the state's own size. A sweep that keeps
//! every bracket is the proof. The brackets are then as wide as the padding times the visits to
//! heads, so the padding is reduced until they are narrow enough.

mod boundary;
mod improvement;
mod optimistic;

use std::hint::select_unpredictable;

use core_linalg::progress;

use super::bracket::{Answer, Bracket, LEAST_PADDING, larger};
use super::evaluation::{Evaluation, Outcome};
use super::part::Part;
use super::precise;
use super::skeleton::Heads;
use crate::{Error, Stop};
use boundary::Boundary;
use improvement::Improvement;
use optimistic::Candidate;

/// The most padding once policies are evaluated, as a share of the width. Accuracy is then cheap.
const LATE_PADDING: f64 = 1e-4;

/// The sweeps over which the rate of convergence is measured.
const STRIDE: usize = 4;

/// Plain sweeps go on while their rate predicts an end within this many, which is the cost of a few
/// evaluations.
const PATIENCE: f64 = 20.0;

/// What the smallest evaluation costs, in transitions swept.
const OVERHEAD: f64 = 4000.0;

/// The evaluations that may fail to halve the change: while it is within the width that is asked
/// for, and while it is larger. The first happens when the padding itself makes very slow policies
/// look best.
const MOST_STALLED: [usize; 2] = [24, 300];

/// The fall in the change after which a [`Candidate`] that failed is worth another try.
const RETRY: f64 = 0.03;

/// By how many paddings a bracket may be wider than its backup, on either side.
const SLACK: f64 = 2.0;

/// The first padding, as a share of the width. It suffices if a path visits few heads.
const FIRST_PADDING: f64 = 1.0 / 32.0;

pub(super) struct Iteration<'p> {
    part: &'p Part,
    heads: Heads,
    /// The relative width that the part may add to what it inherits.
    width: f64,
    padding: f64,
    /// An upper bound on every value, which holds however long a policy takes.
    top: f64,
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
        let top = part.best_end().map_or(f64::INFINITY, |best| best.high);
        Self {
            part,
            heads,
            width,
            top,
            padding: (FIRST_PADDING * width).max(LEAST_PADDING),
            answer,
            sweeps: 0,
        }
    }

    /// Starts from a guess at the model's values.
    pub fn start_from(&mut self, start: &[f64]) {
        for (value, &name) in self.answer.values.iter_mut().zip(&self.part.names) {
            *value = Bracket::exactly(
                Some(start[name as usize]).filter(|x| x.is_finite()).unwrap_or(0.0),
            );
        }
    }

    /// Guesses the values in one sweep, if the states are in order of their distance from an exit.
    /// Later states are assumed to have the current one's value, so the costs of a long path add up
    /// at once.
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
        let (inherited, mut earlier) = (self.part.inherited_width(), f64::INFINITY);
        while self.sweeps < max_sweeps {
            let movement = self.sweep(SLACK)?;
            if movement.change == 0.0 {
                if self.is_finished(inherited, max_sweeps)? {
                    return Ok(None);
                }
                earlier = f64::INFINITY;
            } else if self.is_slow(movement.change, &mut earlier) {
                return self.by_policies(movement, inherited, max_sweeps);
            }
        }
        Ok(Some(Stop::Sweeps))
    }

    /// Whether proved brackets are as narrow as asked, or as can be. If not, it lowers the padding.
    fn is_finished(&mut self, inherited: f64, max_sweeps: usize) -> Result<bool, Error> {
        let added = Bracket::widest(self.answer.values.iter().copied()) - inherited;
        if added <= self.width {
            return Ok(true);
        }
        if self.padding == LEAST_PADDING {
            return self.precisely(max_sweeps).map(|_| true);
        }
        self.padding = (0.25 * self.padding * self.width / added).max(LEAST_PADDING);
        Ok(false)
    }

    /// As [`Iteration::run`], with the policy evaluated after each sweep. The last of those made this `movement`.
    fn by_policies(
        &mut self,
        mut movement: Movement,
        inherited: f64,
        max_sweeps: usize,
    ) -> Result<Option<Stop>, Error> {
        let (mut evaluation, mut boundary, mut improvement) =
            (Evaluation::new(self.part), Boundary::default(), None);
        let mut ceiling = self.padding.min(LATE_PADDING * self.width).max(LEAST_PADDING);
        let (mut promising, mut least, mut stalled, mut endless_policies) =
            (0.1 * self.width, f64::INFINITY, 0, 0);
        // The last policy, if it was evaluated exactly. A sweep may have traded it for an equal one.
        let mut exact = None::<Candidate>;
        loop {
            let Movement { change, has_switched } = movement;
            if change == 0.0 {
                if self.is_finished(inherited, max_sweeps)? {
                    return Ok(None);
                }
                ceiling = self.padding;
            }
            if change < promising {
                promising = RETRY * change;
                let candidate =
                    exact.take().unwrap_or_else(|| Candidate::of(&self.answer, &self.heads.states));
                if candidate.prove(self, inherited, max_sweeps)? {
                    return Ok(None);
                }
                self.complete();
            }
            if let Some(last) = exact.take().filter(|_| self.sweeps < max_sweeps) {
                boundary.advance(self, &mut evaluation, &last.policy)?;
            }
            (least, stalled) =
                if change < 0.5 * least { (change, 0) } else { (least, stalled + 1) };
            let is_close = least <= self.width.max(1e3 * LEAST_PADDING);
            if is_close && stalled > MOST_STALLED[0] / 2 {
                ceiling = (0.1 * ceiling).max(LEAST_PADDING);
            }
            let between = if has_switched { self.heads.sweeps_between } else { 0 };
            let between = between.min(max_sweeps.saturating_sub(self.sweeps + 1));
            if between > 0 && evaluation.is_exact() {
                let improvement = improvement.get_or_insert_with(|| Improvement::new(self.part));
                improvement.improve(&mut self.answer, between, self.padding, self.top);
                self.sweeps += between;
            } else {
                (0..between).try_for_each(|_| self.sweep(SLACK).map(drop))?;
            }

            let Self { answer, heads, padding, width, .. } = self;
            *padding = ceiling;
            let outcome = evaluation.run(answer, &heads.marks, padding, *width, has_switched)?;
            endless_policies += usize::from(outcome == Outcome::Endless);
            let cause = match outcome {
                Outcome::Proved => {
                    self.complete();
                    return Ok(None);
                }
                // If the policy is again too slow to evaluate, the padding is the cause, and the
                // iteration would cycle.
                Outcome::Endless if !has_switched || is_close || endless_policies > 1 => {
                    Some(Stop::Precision)
                }
                _ => (stalled > MOST_STALLED[usize::from(!is_close)]).then_some(Stop::Stalled),
            };
            if cause.is_some() && self.precisely(max_sweeps)? {
                return Ok(None);
            }
            if cause.is_some() || self.sweeps >= max_sweeps {
                return Ok(cause.filter(|_| self.sweeps < max_sweeps).or(Some(Stop::Sweeps)));
            }
            exact = (outcome == Outcome::Exact)
                .then(|| Candidate::of(&self.answer, &self.heads.states));
            movement = self.sweep(if exact.is_some() { f64::INFINITY } else { SLACK })?;
        }
    }

    /// Whether to switch from plain sweeps to evaluations, given the `change` now and at the last
    /// test.
    fn is_slow(&self, change: f64, earlier: &mut f64) -> bool {
        if self.heads.is_thin || !self.sweeps.is_multiple_of(STRIDE) {
            return self.heads.is_thin;
        }
        let rate = (std::mem::replace(earlier, change) / change).ln() / STRIDE as f64;
        let patience = PATIENCE + OVERHEAD / self.part.entries().max(1) as f64;
        // Near the end every change is about one padding, so the rate says nothing.
        let is_ending = change < 4.0 * self.padding && (self.sweeps as f64) < 4.0 * patience;
        !(is_ending || (change / self.padding).ln().max(1.0) < rate * patience)
    }

    /// The best of a state's pairs by their upper bounds. The `held` one is kept unless another is
    /// better by more than rounding.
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
        if high >= self.top {
            return self.backup_at_the_top(state, held);
        }
        if high - own.high > self.noise() * own.high.abs() {
            return (part.value(best, values), best as u32);
        }
        (Bracket { high, ..own }, held)
    }

    /// Where the upper bounds are all capped, chooses by the lower bounds, which favour policies
    /// that end soon.
    #[cold]
    fn backup_at_the_top(&self, state: usize, held: u32) -> (Bracket, u32) {
        let valued = |pair: usize| (self.part.value(pair, &self.answer.values), pair as u32);
        let own = valued(held as usize);
        let bar = own.0.low + self.noise() * own.0.size;
        let better = self.part.choices(state).map(valued).filter(|other| other.0.low > bar);
        let (best, pair) = better.max_by(|a, b| a.0.low.total_cmp(&b.0.low)).unwrap_or(own);
        (Bracket { high: self.top, size: larger(best.size, self.top.abs()), ..best }, pair)
    }

    /// The share of its value by which a pair must be better to replace another.
    #[inline(always)]
    fn noise(&self) -> f64 {
        larger(self.padding / 256.0, 2.0 * f64::EPSILON)
    }

    /// A head keeps its bracket if that is wider than its backup, by at most `slack` paddings. If
    /// all do, the policy is sure to end: on a cycle its lower bounds would prove a positive gain,
    /// which the upper bounds rule out.
    fn sweep(&mut self, slack: f64) -> Result<Movement, Error> {
        progress::report("solving", self.sweeps, None)?;
        self.sweeps += 1;
        let (mut change, mut has_switched, mut sizes) = (0.0, false, 0.0);
        // A size need only be accurate to a tenth, so its changes count less than those of the
        // bounds.
        let weight = (10.0 * self.width).min(1.0);
        for state in 0..self.part.states() {
            let held = self.answer.policy[state];
            let (mut value, pair) = self.backup(state, held);
            (has_switched, sizes) = (has_switched | (pair != held), sizes + 0.0 * value.size);
            self.answer.policy[state] = pair;
            if self.heads.marks[state] {
                self.answer.values[state] = self.answer.values[state].capped(self.top);
                let (old, padding) = (self.answer.values[state], self.padding * value.scale());
                let (below, above) = (value.low - old.low, old.high - value.high);
                let distance = larger(
                    larger(below.abs(), above.abs()),
                    weight * (value.size - old.size).abs(),
                );
                if below > 0.0 && above >= 0.0 && distance <= slack * padding {
                    continue;
                }
                change = larger(change, larger(distance, padding) / value.scale());
                value = value.widened(padding).capped(self.top);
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
