//! The rows and rewards of particular pairs of a step: all of them, or those of a policy.

use std::ops::Range;

use core_linalg::progress::Cancelled;
use core_linalg::trace::Function;
use core_linalg::{check, parallel};

use super::batch::Batch;
use super::expectation::rows;
use super::stepped::Plan;
use crate::Error;
use crate::model::{Model, NO_PAIR, Payoffs, Transitions};
use crate::sparse::Csr;

/// Some pairs, in order.
#[derive(Clone, Copy)]
pub(super) enum Selection<'s> {
    All,
    /// Each action in one state.
    State(usize),
    /// The action that a policy takes in every so-manyth state.
    Policy(&'s [u32], usize),
}

impl Plan {
    fn count(&self, selection: Selection) -> usize {
        match selection {
            Selection::All => self.step.states().count() * self.step.actions().count(),
            Selection::State(_) => self.step.actions().count(),
            Selection::Policy(policy, stride) => policy.len().div_ceil(stride),
        }
    }

    /// Puts some of the selected pairs in `batch`, for `function`.
    fn select(
        &self,
        selection: Selection,
        points: Range<usize>,
        function: &Function,
        period: usize,
        batch: &mut Batch,
    ) {
        let (block, step) = (batch.start(function, points.len(), period), &self.step);
        let Selection::Policy(policy, stride) = selection else {
            let first = if let Selection::State(state) = selection {
                state * step.actions().count()
            } else {
                0
            };
            return step.pairs().write(first + points.start..first + points.end, block);
        };
        let (states, actions) = block.split_at_mut(points.len() * step.sizes.states.len());
        let numbers = || points.clone().map(|point| point * stride);
        match stride {
            1 => step.states().write(points.clone(), states),
            _ => {
                let lattice = step.states();
                for (place, state) in numbers().enumerate() {
                    let slots = states[place..].iter_mut().step_by(points.len());
                    slots.zip(lattice.point(state)).for_each(|(slot, k)| *slot = k as f64);
                }
            }
        }
        step.actions()
            .write_each(&numbers().map(|state| policy[state]).collect::<Vec<_>>(), actions);
    }

    /// The reward of each selected pair, or zero for a policy's terminal state.
    pub fn rewards(&self, selection: Selection, period: usize) -> Vec<f64> {
        const TASK: usize = 1 << 12;
        let (mut rewards, function) = (vec![0.0; self.count(selection)], &self.reward.whole);
        let work = rewards.len() as f64 * (3.0 + 0.2 * function.operations() as f64);
        parallel::for_each_with(
            rewards.chunks_mut(TASK).enumerate(),
            work,
            Batch::default,
            |batch, (task, rewards)| {
                self.select(
                    selection,
                    task * TASK..task * TASK + rewards.len(),
                    function,
                    period,
                    batch,
                );
                rewards.copy_from_slice(batch.evaluate(function));
            },
        );
        if let Selection::Policy(policy, stride) = selection {
            let ends = rewards.iter_mut().zip(policy.iter().step_by(stride));
            ends.filter(|at| *at.1 == NO_PAIR).for_each(|at| *at.0 = 0.0);
        }
        rewards
    }

    fn rows(&self, selection: Selection, period: usize) -> Result<Csr, Cancelled> {
        rows(
            &self.outcome,
            &self.step.events(),
            &self.step.share,
            self.count(selection),
            |batch, points| {
                self.select(selection, points, &self.outcome, period, batch);
            },
        )
    }

    /// Writes the expectation of `values` under a policy's action in each state.
    pub fn expect(&self, policy: &[u32], period: usize, values: &[f64], mut image: &mut [f64]) {
        let events = self.step.events();
        let tasks = Batch::cut(0..policy.len(), events.count())
            .filter_map(|states| Some((image.split_off_mut(..states.len())?, states)));
        let work = 5.0 * policy.len() as f64 * events.count() as f64;
        parallel::for_each_with(tasks, work, Batch::default, |batch, (image, states)| {
            let mut rows = Csr::default();
            self.select(Selection::Policy(policy, 1), states, &self.outcome, period, batch);
            batch.push_rows(&self.outcome, &events, &self.step.share, &mut rows);
            image.iter_mut().enumerate().for_each(|(row, image)| *image = rows.dot(row, values));
        });
    }

    /// The model of the selected pairs, with their rows stored. A policy's has the one action 0.
    pub fn list(&self, selection: Selection, period: usize) -> Result<Model<'static>, Error> {
        let (states, pairs) = (self.step.states().count(), self.count(selection));
        let entries = pairs as f64 * self.step.events().count() as f64;
        let name = "the number of transitions, which this method must store,";
        check::range(name, entries, entries < f64::from(u32::MAX), "below 2^32")?;
        check::memory("storing the step's transitions", 12.0 * entries + 48.0 * pairs as f64)?;
        let Csr { offsets, columns, weights } = self.rows(selection, period)?;
        let payoffs = self.objective.orient_all(self.rewards(selection, period));
        let actions = (pairs / states.max(1)) as u32;
        let pair = |row: usize| ((row as u32 / actions) as usize, (row as u32 % actions) as usize);
        let (share, terminal) = (self.step.share.clone(), self.step.own_terminal());
        let width = share.numbering().map_or(states, |numbering| numbering.columns.max(1));
        let transitions = Transitions::sparse(width, offsets, columns, weights);
        let payoffs = Payoffs::new(self.objective, &payoffs);
        let model = Model::of_share(transitions, pair, payoffs, &terminal, share);
        model.map(|model| model.ending(!self.step.terminal.is_empty())).map_err(|error| match error
        {
            Error::Pair { state, .. } | Error::NoAction { state } => {
                self.step.fault(self.objective, state, period).unwrap_or(error)
            }
            error => error,
        })
    }
}
