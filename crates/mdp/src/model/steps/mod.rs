//! Models that are written as one step, and need no matrix.
//!
//! [`structure`] and [`reward`] read from the trace what depends on what. A sweep then takes each
//! distinct [`expectation`] once, and makes each state's [`choice`], by [`pruning`] where it can.
//! The solvers are those of every other model. What needs pairs one by one gets them from [`listing`].

mod batch;
mod choice;
mod expectation;
mod following;
mod lattice;
mod leaders;
mod listing;
mod post_decision;
mod product;
mod pruning;
mod reward;
mod schedule;
mod split;
mod step;
mod stepped;
mod structure;
mod tree;

use std::borrow::Cow;
use std::sync::Arc;

use core_linalg::check;

pub(crate) use choice::Pass;
use listing::Selection;
pub use step::{Sizes, Step, StepPlace};
use stepped::Plan;
pub(crate) use stepped::Stepped;

use super::{Index, Model, NO_PAIR, Objective, Pairs, PayoffError, Rows};
use crate::{Error, PairFault};

/// A model with at most this many transitions is listed, whatever its structure.
const SMALL: usize = 1 << 14;

impl Model<'static> {
    /// The model of a step. Its rows are stored only where that pays, so its memory follows the
    /// number of states.
    ///
    /// An infinite payoff forbids the action. Any fault in an allowed action, at an event that can
    /// happen, is an error that names its place. A step that takes the period is checked here for
    /// period 0, and for the others as they are solved.
    pub fn from_step(step: Step, objective: Objective) -> Result<Self, Error> {
        step.check()?;
        step.check_share()?;
        let plan = Plan::read(step, objective)?;
        let (step, entries) = (&plan.step, plan.entries());
        let has_structure =
            plan.structure.cores.count() < step.states().count() * step.actions().count();
        if !step.takes_period()
            && step.share.all(entries <= if has_structure { SMALL } else { stepped::budget(step) })
        {
            return plan.list(Selection::All, 0);
        }
        let model = Self::unlisted(plan, 0)?;
        model.find_fault(&model.best_rewards()?).map_or(Ok(model), Err)
    }

    fn unlisted(plan: Plan, period: usize) -> Result<Self, Error> {
        let (step, objective) = (&plan.step, plan.objective);
        let (states, actions) = (step.states().count(), step.actions().count());
        let index = Index {
            pairs: Pairs::unlisted(states, actions, objective, &step.own_terminal()),
            shared: vec![],
            entries: plan.entries(),
            share: step.share.clone(),
            longest_row: step.events().count(),
            payoff_error: PayoffError::default(),
            checksums: vec![],
        };
        let has_terminal = !step.terminal.is_empty();
        let stepped = Stepped::new(Arc::new(plan), period, None)?;
        Ok(Self { index: Arc::new(index), rows: Rows::Stepped(Arc::new(stepped)) }
            .ending(has_terminal))
    }
}

impl Model<'_> {
    /// The step, if it stands in for the pairs. A policy then holds actions in place of pairs.
    #[inline(always)]
    pub(crate) fn stepped(&self) -> Option<&Stepped> {
        if let Rows::Stepped(stepped) = &self.rows { Some(stepped) } else { None }
    }

    /// The whole model, with its pairs listed and its rows at hand.
    pub(crate) fn listed(&self) -> Result<Cow<'_, Self>, Error> {
        self.require_whole()?;
        self.listed_share()
    }

    /// As [`Model::listed`], for this rank's states.
    pub(crate) fn listed_share(&self) -> Result<Cow<'_, Self>, Error> {
        let Some(stepped) = self.stepped() else { return Ok(Cow::Borrowed(self)) };
        self.require_timeless()?;
        Ok(Cow::Owned(stepped.plan.list(Selection::All, 0)?))
    }

    /// Refuses a model that changes with the period.
    pub(crate) fn require_timeless(&self) -> Result<(), Error> {
        let varies = self.stepped().is_some_and(|stepped| stepped.plan.step.takes_period());
        if varies { Err(Error::TimeDependent) } else { Ok(()) }
    }

    /// The model as it is in one period.
    pub(crate) fn in_period(&self, period: usize) -> Result<Cow<'_, Self>, Error> {
        let stepped =
            self.stepped().filter(|now| now.plan.step.takes_period() && now.period != period);
        let Some(now) = stepped else { return Ok(Cow::Borrowed(self)) };
        let Plan { step, objective, outcome, .. } = &*now.plan;
        if step.share.is_split() && outcome.degree(3) != Some(0) {
            // The ghosts change with the period too.
            let plan = Plan::read(step.clone().shared(&step.share, period)?, *objective)?;
            return Ok(Cow::Owned(Model::unlisted(plan, period)?));
        }
        let then = Stepped::new(now.plan.clone(), period, Some(now))?;
        Ok(Cow::Owned(Self { index: self.index.clone(), rows: Rows::Stepped(Arc::new(then)) }))
    }

    /// The fault in the step that made an entry of a sweep's `image` infinite, if one did.
    pub(crate) fn find_fault(&self, image: &[f64]) -> Option<Error> {
        let Stepped { plan, period, .. } = self.stepped()?;
        let state = image.iter().position(|value| !value.is_finite())?;
        Some(plan.step.fault(plan.objective, state, *period).unwrap_or(Error::Overflow))
    }

    /// Each state's best reward, or zero if it is terminal.
    pub(crate) fn best_rewards(&self) -> Result<Vec<f64>, Error> {
        let Some(stepped) = self.stepped() else { return Ok(self.pairs().best_rewards()) };
        let (zeros, mut best) = (vec![0.0; self.columns()], vec![0.0; self.states()]);
        stepped.sweep(
            Pass { discount: 0.0, margin: 0.0, is_local: false },
            &zeros,
            &mut best,
            &mut self.first_policy(),
        )?;
        Ok(best)
    }

    /// The reward that `policy` earns in every `stride`-th state.
    pub(crate) fn chosen_rewards(&self, policy: &[u32], stride: usize) -> Vec<f64> {
        match self.stepped() {
            Some(Stepped { plan, period, .. }) => {
                plan.rewards(Selection::Policy(policy, stride), *period)
            }
            None => policy.iter().step_by(stride).map(|&pair| self.pairs().reward(pair)).collect(),
        }
    }

    /// The policy of each state's first action, which in a step may be forbidden.
    pub(crate) fn first_policy(&self) -> Vec<u32> {
        let mut policy = self.pairs().first_policy();
        if self.stepped().is_some() {
            policy
                .iter_mut()
                .for_each(|choice| *choice = if *choice == NO_PAIR { NO_PAIR } else { 0 });
        }
        policy
    }

    /// The caller's labels for a policy.
    pub(crate) fn labels(&self, policy: &[u32]) -> Vec<usize> {
        let mut labels = vec![0; policy.len()];
        self.write_labels(policy, &mut labels);
        labels
    }

    pub(crate) fn write_labels(&self, policy: &[u32], labels: &mut [usize]) {
        if self.stepped().is_none() {
            return self.pairs().write_labels(policy, labels);
        }
        for (label, &action) in labels.iter_mut().zip(policy) {
            *label = if action == NO_PAIR { 0 } else { action as usize };
        }
    }

    /// The policy that has the caller's labels.
    pub(crate) fn policy(&self, labels: &[usize]) -> Result<Vec<u32>, Error> {
        let Some(stepped) = self.stepped() else { return self.pairs().policy(labels) };
        self.require_timeless()?;
        check::length("policy", labels.len(), self.states())?;
        let choice = |(&label, first): (&usize, u32)| {
            first.max(label.min(stepped.of_action.len() - 1) as u32)
        };
        let policy: Vec<u32> = labels.iter().zip(self.first_policy()).map(choice).collect();
        let rewards = self.chosen_rewards(&policy, 1);
        let is_allowed =
            |state: usize| policy[state] as usize == labels[state] && rewards[state].is_finite();
        match (0..labels.len()).find(|&state| policy[state] != NO_PAIR && !is_allowed(state)) {
            Some(state) => {
                Err(Error::Pair { state, action: labels[state], fault: PairFault::Unknown })
            }
            None => Ok(policy),
        }
    }
}

impl Stepped {
    /// The model whose one action is that of `policy`, with its rows stored.
    pub fn restricted(&self, policy: &[u32]) -> Result<Model<'static>, Error> {
        self.plan.list(Selection::Policy(policy, 1), self.period)
    }

    /// Writes the expectation of `values` under a policy's action in each state.
    pub fn expect(&self, policy: &[u32], values: &[f64], image: &mut [f64]) {
        self.plan.expect(policy, self.period, values, image);
    }

    /// The actions that are allowed in `state`.
    pub(super) fn allowed(&self, state: usize) -> Vec<usize> {
        let rewards = self.plan.rewards(Selection::State(state), self.period);
        (0..rewards.len()).filter(|&action| rewards[action].is_finite()).collect()
    }

    pub(super) fn step(&self) -> &Step {
        &self.plan.step
    }
}
