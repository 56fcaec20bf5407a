//! A rank's part of a step: an equal run of the states, and the values that their pairs read.

use core_linalg::check::InputError;
use core_linalg::save::Format;
use core_linalg::{parallel, progress};

use super::batch::Batch;
use super::step::Step;
use crate::ranks::{Marks, Ranks, Share};
use crate::{Error, Model, Objective};

impl Model<'static> {
    /// As [`Model::from_step`], where each rank takes an equal run of the states, by their numbers.
    pub fn split_step(ranks: &Ranks, step: Step, objective: Objective) -> Result<Self, Error> {
        if ranks.size() == 1 {
            return Self::from_step(step, objective);
        }
        ranks.together(|| {
            step.check()?;
            let share = Share::evenly(ranks, step.states().count());
            let bytes = Format { kind: "step", version: 1 }.to_bytes(&(&step, objective))?;
            share.agree("steps", || bytes)?;
            Self::from_step(step.shared(&share, 0)?, objective)
        })
    }
}

impl Step {
    /// The step on the states of `share`, with the ghosts that it has in `period`.
    pub(super) fn shared(mut self, share: &Share, period: usize) -> Result<Self, Error> {
        /// The batches whose ghosts are held apart at one time.
        const ROUND: usize = 256;
        self.share = share.clone();
        self.check_share()?;
        let (outcome, own) =
            (self.outcome().map_err(InputError::from)?, share.own().unwrap_or_default());
        let (pairs, events, own) = (self.pairs(), self.events(), own.start as f64..own.end as f64);
        let mut marks = Marks::new(share.total().unwrap_or(0))?;
        let mut batches = Batch::cut(0..pairs.count(), events.count()).peekable();
        while let Some(first) = batches.peek() {
            progress::report("making the model", first.start, Some(pairs.count()))?;
            let work = (2 * ROUND * first.len() * events.count()) as f64;
            let mut round: Vec<_> = batches.by_ref().take(ROUND).map(|at| (at, vec![])).collect();
            parallel::for_each_with(&mut round, work, Batch::default, |batch, (points, ghosts)| {
                pairs.write(points.clone(), batch.start(&outcome, points.len(), period));
                for (columns, chances) in batch.outcomes(&outcome, &events) {
                    let is_far = |column: &f64| (*column < own.start) | (*column >= own.end);
                    if columns.iter().fold(false, |any, column| any | is_far(column)) {
                        let far =
                            columns.iter().zip(&*chances).filter(|at| is_far(at.0) && *at.1 != 0.0);
                        ghosts.extend(far.map(|at| *at.0 as usize));
                    }
                }
            });
            round.iter().flat_map(|batch| &batch.1).for_each(|&ghost| marks.add(ghost));
        }
        self.share = share.reading(marks)?;
        Ok(self)
    }
}
