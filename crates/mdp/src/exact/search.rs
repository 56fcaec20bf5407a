//! The default method: inexact policy iteration that adapts to how the model behaves.
//!
//! Each round is a full Bellman sweep, from which the error bounds come, and then an approximate
//! evaluation of the greedy policy. No bound depends on the evaluation, so it may be inexact. When
//! progress stalls it tightens, until the method is exact policy iteration, which converges.

use core_linalg::progress;

use super::costs::Costs;
use super::elimination::Elimination;
use super::evaluation::{Evaluation, Iterate, LEAST_DAMPING};
use super::series::Extent;
use super::{Evidence, Operator, ordering};
use crate::Error;
use crate::span::Span;

/// The most rounds between two full sweeps that try only actions near the policy's. Policy
/// iteration seldom needs more.
const LOCAL_ROUNDS: usize = 20;

/// Those local rounds stop at this share of the last full sweep's residual, since the next full
/// sweep may still change the policy.
const LOCAL_REDUCTION: f64 = 1e-4;

/// The damping of the first linear solve without a discount. It then falls tenfold with each round.
const FIRST_DAMPING: f64 = 1e-4;

/// The least damping after the residual has grown. Rounding moves a policy's closed classes apart
/// by ε / damping² of the residual.
const SAFE_DAMPING: f64 = 1e-7;

/// The largest share of the residual that an evaluation may leave.
const LOOSE_FORCING: f64 = 0.1;

/// The same, where a round costs much more than a sweep under the policy.
const TIGHT_FORCING: f64 = 0.03;

/// After this many rounds that fail to halve the residual, each further one halves that share.
const TOLERATED_STALLS: i32 = 6;

/// Sweeps that shrink the residual by a factor nearer 1 than this lose to a linear solver.
const SLOW_RATE: f64 = 0.98;

pub(super) struct Search<'m> {
    pub operator: Operator<'m>,
    /// Unless the operator is anchored only differences of values matter. These are kept near zero,
    /// so that rounding does not grow with the horizon.
    pub iterate: Iterate,
    pub sweeps: usize,
    /// Whether [`super::levelling::sharpen`] has chosen the policy.
    pub is_sharpened: bool,
    evaluation: Evaluation,
    elimination: Elimination,
    pace: Pace,
    costs: Costs,
    /// Whether plain sweeps have proved too slow.
    slow: bool,
    /// Whether the values started from zero and have not been seeded, so that a guess may replace
    /// them.
    cold: bool,
    /// The state whose value is kept at zero, in place of the middle of their range.
    centre: Option<usize>,
}

/// How the residual has been shrinking.
struct Pace {
    last: f64,
    best: f64,
    /// The rounds since the residual last halved.
    stalled: i32,
    /// See [`Evaluation::solve`].
    damping: f64,
    /// The work done so far, in sweeps under a policy.
    work: f64,
    /// The work and the residual at the start of each round.
    history: Vec<(f64, f64)>,
}

impl Pace {
    const START: Self = Self {
        last: f64::INFINITY,
        best: f64::INFINITY,
        stalled: 0,
        damping: FIRST_DAMPING,
        work: 0.0,
        history: Vec::new(),
    };

    /// Whether to switch from plain sweeps to a linear solver. Sweeps first get as much work as one
    /// `round` of that solver costs, and then go on only while their recent rate would reach the
    /// `target` within three such rounds.
    fn is_slow(&mut self, width: f64, target: f64, round: f64) -> bool {
        self.history.push((self.work, width));
        let halfway = self.history.partition_point(|past| past.0 <= 0.6 * self.work).max(1);
        let (then, was) = self.history[halfway - 1];
        let rate = (was / width).ln() / (self.work - then);
        let finishes = (width / target).ln() < rate * 3.0 * round;
        self.work > round && !finishes
    }

    /// The share of the residual to which the next policy is worth evaluating.
    fn forcing(&mut self, width: f64, loosest: f64) -> f64 {
        let ratio = width / std::mem::replace(&mut self.last, width);
        if width <= 0.5 * self.best {
            (self.best, self.stalled) = (width, 0);
        } else {
            self.stalled += 1;
        }
        let loosest = loosest * 0.5f64.powi((self.stalled - TOLERATED_STALLS).max(0));
        // Eisenstat and Walker's rule for inexact Newton methods.
        let wanted = if ratio == 0.0 { loosest } else { (0.3 * ratio * ratio).max(1e-3) };
        wanted.min(loosest)
    }
}

impl<'m> Search<'m> {
    /// Starts from the given rewards to go, or from zero.
    pub fn new(operator: Operator<'m>, start: Option<Vec<f64>>) -> Self {
        let model = operator.model;
        Self {
            operator,
            cold: start.is_none(),
            iterate: Iterate::new(model, start),
            sweeps: 0,
            is_sharpened: false,
            evaluation: Evaluation::new(model),
            elimination: Elimination::default(),
            pace: Pace::START,
            costs: Costs::of(model),
            slow: false,
            centre: None,
        }
    }

    /// Takes over from another method, which has made so many `sweeps`.
    pub fn resumed(operator: Operator<'m>, iterate: Iterate, sweeps: usize) -> Self {
        Self { iterate, sweeps, ..Self::new(operator, None) }
    }

    /// Goes on from the present values, which are at their true level, and keeps them there.
    pub fn anchor(&mut self) {
        (self.operator.anchored, self.cold, self.pace) = (true, false, Pace::START);
    }

    /// Goes on from the present values, and keeps that of `state` at zero.
    pub fn centre_on(&mut self, state: usize) {
        (self.centre, self.cold, self.pace) = (Some(state), false, Pace::START);
    }

    /// Whether policies are evaluated by a linear solver.
    pub fn is_slow(&self) -> bool {
        self.slow
    }

    /// The rounds since the residual last halved.
    pub fn stalled(&self) -> i32 {
        self.pace.stalled
    }

    /// Computes `image`, and makes the policy greedy.
    pub fn sweep(&mut self) -> Result<Evidence, Error> {
        self.operator.keep(&self.iterate.values)?;
        self.sweeps += 1;
        self.improve(false)
    }

    /// A sweep. A local one tries only actions near the policy's, so its evidence proves nothing.
    fn improve(&mut self, is_local: bool) -> Result<Evidence, Error> {
        progress::report("solving", self.sweeps, None)?;
        let Operator { discount, anchored, .. } = self.operator;
        let Iterate { policy, values, image, .. } = &mut self.iterate;
        if !anchored {
            let share = self.operator.share();
            let level = match self.centre {
                Some(centre) => share.at(centre, |own| values[own]),
                None => share.span(Span::of(values)).middle(),
            };
            values.iter_mut().for_each(|value| *value -= level);
            self.evaluation.gain += (1.0 - discount) * level;
        }
        let mut sweep = self.operator.sweep_from(values);
        sweep.is_local = is_local;
        if !sweep.span.size().is_finite() {
            return Err(Error::Overflow);
        }
        let evidence = self.elimination.run(sweep, image, policy)?;
        if evidence.change.width().is_finite() { Ok(evidence) } else { Err(Error::Overflow) }
    }

    /// After a sweep, moves the values toward those whose residual spans at most `target`.
    pub fn advance(&mut self, evidence: &Evidence, target: f64) -> Result<(), Error> {
        let prunes = self.operator.model.stepped().is_some_and(|stepped| stepped.prunes());
        if !prunes || self.slow || !self.iterate.slack.is_empty() {
            return self.evaluate(evidence, target);
        }
        if evidence.change.width() > 2.0 * self.pace.last {
            // The full sweep found actions that the local ones missed, so the history says nothing
            // of the rate.
            self.pace = Pace::START;
        }
        self.evaluate(evidence, target)?;
        let enough = target.max(LOCAL_REDUCTION * evidence.change.width());
        for _ in 0..LOCAL_ROUNDS {
            let evidence = self.improve(true)?;
            if evidence.change.width() <= enough || evidence.is_at_precision() {
                self.iterate.step();
                break;
            }
            self.evaluate(&evidence, target)?;
        }
        Ok(())
    }

    /// Moves the values toward those of the policy, as far as is worth while.
    fn evaluate(&mut self, evidence: &Evidence, target: f64) -> Result<(), Error> {
        let (Operator { model, discount, .. }, pace) = (self.operator, &mut self.pace);
        let width = evidence.change.width();
        let has_grown = width > 2.0 * pace.last;
        let forcing = pace.forcing(
            width,
            if self.slow || self.costs.is_merged { TIGHT_FORCING } else { LOOSE_FORCING },
        );
        let settled = evidence.tally.switched == 0 && self.sweeps > 1;
        let wanted = if settled { 0.0 } else { forcing * width.min(4.0 * pace.best) };
        let goal = wanted.max(0.4 * target.min(width)).max(0.25 * evidence.rounding);
        self.slow = self.slow || pace.is_slow(width, target, self.costs.slow_round);
        if discount < 1.0 {
            pace.damping = LEAST_DAMPING;
        } else if has_grown && !model.pairs().has_terminal {
            pace.damping = pace.damping.max(SAFE_DAMPING);
        }

        self.iterate.step();
        let is_reordered =
            !settled && model.share().all(self.iterate.aim.is_empty()) && self.sweep_in_order()?;
        let Self { operator, iterate, evaluation, pace, .. } = self;
        if self.slow {
            evaluation.solve(*operator, iterate, goal, pace.damping)?;
            // A residual that grew suggests several closed classes, whose undamped system is
            // singular.
            pace.damping = (pace.damping * if has_grown { 1.0 } else { 0.1 }).max(LEAST_DAMPING);
        } else {
            if is_reordered {
                iterate.step_under_the_policy(*operator);
            }
            let bellman = self.costs.bellman;
            let extent = Extent { goal, most_terms: 20 + bellman as usize, leaps: true };
            pace.work += bellman + evaluation.relax(*operator, iterate, extent)? as f64;
        }
        Ok(())
    }

    /// Improves the values and the policy by a sweep from the best states outward, and says
    /// whether one was due.
    fn sweep_in_order(&mut self) -> Result<bool, Error> {
        let Self { operator, iterate: Iterate { values, policy, .. }, evaluation, pace, .. } = self;
        let model = operator.model;
        if !self.costs.sweeps_in_order {
            return Ok(false);
        }
        // Seeding searches the whole graph, which no one rank has.
        if self.cold
            && !model.share().is_split()
            && (self.slow || (self.sweeps == 1 && ordering::is_flat_and_deep(model, values)))
        {
            ordering::seed(*operator, pace.damping, values, policy, &mut evaluation.ranking)?;
            let rate = operator.discount * (1.0 - ordering::common_chance(model, policy));
            (self.cold, self.slow) = (false, self.slow || rate > SLOW_RATE);
        } else if self.slow && pace.stalled >= 2 {
            // Tw is one step ahead of w, on which the gain was measured.
            let gain = if operator.anchored { 0.0 } else { operator.discount * evaluation.gain };
            ordering::rank(values, &mut evaluation.ranking);
            ordering::improve(*operator, gain, &evaluation.ranking, values, policy)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}
