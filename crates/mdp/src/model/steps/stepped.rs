//! What a model keeps of its step in place of pairs and rows.

use std::sync::Arc;

use core_linalg::check::{self, InputError};
use core_linalg::simd::Real;
use core_linalg::trace::Function;

use super::batch::Batch;
use super::expectation::{Expectations, Source};
use super::lattice::Lattice;
use super::leaders::TILE;
use super::reward::{Reward, tabulate};
use super::schedule::Schedule;
use super::step::Step;
use super::structure::Structure;
use super::tree::Tree;
use crate::Error;
use crate::model::Objective;

/// The entries of rows that may be stored for each state, at twelve bytes each.
const ENTRIES_PER_STATE: usize = 22;

/// So many entries may be stored, however few the states are.
const FREE_ENTRIES: usize = 1 << 20;

/// A sweep over more pairs or transitions than this could take hours.
const MOST: f64 = (1u64 << 40) as f64;

/// Fewer actions than this are quicker to try than to rule out.
const WORTH_PRUNING: usize = 16;

/// Roughly the nanoseconds that pruning takes for each state.
const PRUNING_WORK: f64 = 60.0;

/// The entries of rows that may be stored.
pub(super) fn budget(step: &Step) -> usize {
    (ENTRIES_PER_STATE * step.states().count()).clamp(FREE_ENTRIES, u32::MAX as usize)
}

/// Whether a sweep rules actions out, which it can where a tile of states shares its expectations.
fn prunes(structure: &Structure) -> bool {
    structure.ignored_states >= TILE && structure.action_parts.len() >= WORTH_PRUNING
}

/// What was read from the trace, which holds in every period.
pub(super) struct Plan {
    pub step: Step,
    pub objective: Objective,
    pub structure: Structure,
    pub reward: Reward,
    /// The number of the next state, and the chance.
    pub outcome: Function,
    pub schedule: Schedule,
}

impl Plan {
    pub fn read(step: Step, objective: Objective) -> Result<Self, Error> {
        let structure = Structure::read(&step).map_err(InputError::from)?;
        let pairs = step.states().count() as f64 * step.actions().count() as f64;
        let outcomes = structure.cores.count() as f64 * step.events().count() as f64;
        for (name, count) in [("pairs", pairs), ("distinct transitions", outcomes)] {
            check::range(&format!("the number of {name}"), count, count <= MOST, "at most 2^40")?;
        }
        // Pruning bounds the reward by interval arithmetic, which cannot see into a table.
        let reward =
            Reward::read(&step, objective, if prunes(&structure) { 0 } else { budget(&step) })?;
        let outcome = step.outcome().map_err(InputError::from)?;
        let schedule = Schedule::new(&structure);
        Ok(Self { step, objective, structure, reward, outcome, schedule })
    }

    /// The entries of all pairs' rows.
    pub fn entries(&self) -> usize {
        let step = &self.step;
        (step.states().count() * step.actions().count()).saturating_mul(step.events().count())
    }
}

/// A step, made ready for the sweeps of one period.
pub(crate) struct Stepped {
    pub(super) plan: Arc<Plan>,
    pub(super) period: usize,
    source: Arc<Source>,
    /// The parts of the reward that need only the state, in the order of a sweep, and only the action.
    pub(super) of_state: Vec<f64>,
    pub(super) of_action: Vec<f64>,
    pub(super) tree: Arc<Tree>,
}

impl Stepped {
    /// Takes over from `other` what does not change with the period.
    pub(super) fn new(plan: Arc<Plan>, period: usize, other: Option<&Self>) -> Result<Self, Error> {
        let Plan { step, structure, reward, .. } = &*plan;
        let sizes = step.pair_sizes();
        let actions = Lattice::new(&sizes, step.sizes.states.len()..sizes.len());
        let source = match other.filter(|_| structure.outcome.degree(3) == Some(0)) {
            Some(other) => other.source.clone(),
            None => Arc::new(Source::new(structure, &step.events(), period, budget(step))?),
        };
        let tree = || {
            let mut batch = Batch::default();
            let features = batch.on(&reward.action_features, &actions, 0..actions.count(), period);
            Arc::new(Tree::new(features.into(), actions.count()))
        };
        Ok(Self {
            of_state: tabulate(&reward.of_state, &structure.order, period)?,
            of_action: tabulate(&reward.of_action, &actions, period)?,
            tree: other.map_or_else(tree, |other| other.tree.clone()),
            source,
            period,
            plan,
        })
    }

    pub(super) fn expectations<T: Real>(&self, discount: f64) -> Expectations<'_, T> {
        let Plan { structure, step, .. } = &*self.plan;
        Expectations::new(&self.source, structure, step.events(), self.period, discount)
    }

    pub fn prunes(&self) -> bool {
        prunes(&self.plan.structure)
    }

    fn expectation_work(&self, lanes: usize) -> f64 {
        0.4 * self.source.work(&self.plan.structure, self.plan.step.events().count(), lanes)
    }

    /// Roughly the nanoseconds of a Bellman sweep.
    pub fn sweep_work(&self) -> f64 {
        let per_pair = 0.7 + 0.05 * self.plan.reward.joint.operations() as f64;
        let per_state =
            if self.prunes() { PRUNING_WORK } else { per_pair * self.of_action.len() as f64 };
        self.expectation_work(TILE) + (4.0 + per_state) * self.of_state.len() as f64
    }

    /// Roughly the nanoseconds of a sweep under a policy, by [`Stepped::following`].
    pub fn following_work(&self) -> f64 {
        self.expectation_work(2 * TILE) + self.of_state.len() as f64
    }

    /// The same, by a copy of the policy's rows.
    pub fn chain_work(&self) -> f64 {
        self.of_state.len() as f64 * (1.0 + self.plan.step.events().count() as f64)
    }

    /// Whether a policy is best evaluated with no rows of its own.
    pub fn follows(&self) -> bool {
        self.following_work() <= self.chain_work()
    }
}
