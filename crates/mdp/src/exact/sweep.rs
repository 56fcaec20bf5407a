//! The Bellman sweep, over any range of states, and the error of its arithmetic.

use std::borrow::Cow;
use std::hint::select_unpredictable;
use std::ops::Range;

use core_linalg::parallel;
use core_linalg::progress::{self, Cancelled};

use super::checkpoint::Checkpointer;

use crate::Error;
use crate::model::{Model, NO_PAIR, Pass, Row, blocks};
use crate::ranks::Share;
use crate::span::Span;

/// The operator T that takes w to the best of reward + discount · E w.
#[derive(Clone, Copy)]
pub(crate) struct Operator<'m> {
    pub model: &'m Model<'m>,
    pub discount: f64,
    /// Whether the level of the values matters, and not only their differences.
    pub anchored: bool,
    /// Saves the values, if the caller asked for checkpoints.
    pub checkpointer: Option<&'m Checkpointer<'m>>,
}

/// What a sweep from w to Tw showed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Evidence {
    /// The range of Tw − w.
    pub change: Span,
    /// The range of Tw.
    pub image: Span,
    /// No computed entry of Tw or of Tw − w is further than this from the exact one.
    pub rounding: f64,
    pub tally: Tally,
}

/// What a sweep did.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    /// The states whose action changed, on all ranks.
    pub switched: usize,
    /// About how many rows this rank read, besides the policy's.
    pub rivals: usize,
}

impl Evidence {
    /// Whether rounding hides any further progress.
    pub fn is_at_precision(&self) -> bool {
        self.change.width() <= 2.0 * self.rounding
    }
}

impl<'m> Operator<'m> {
    pub fn new(model: &'m Model<'m>, discount: f64) -> Self {
        Self { model, discount, anchored: model.pairs().has_terminal, checkpointer: None }
    }

    pub fn share(&self) -> &'m Share {
        self.model.share()
    }

    /// Saves `values` if a checkpoint is due.
    pub(super) fn keep(&self, values: &[f64]) -> Result<(), Error> {
        self.checkpointer.map_or(Ok(()), |checkpointer| checkpointer.keep(self.model, values))
    }

    /// The greatest rounding error of a Q-value of size `image`, from values of size `values`.
    pub fn rounding(&self, values: f64, image: f64) -> f64 {
        let index = &self.model.index;
        // A step's rows are merged, divided by their sums and then summed, each in order.
        let length = index.longest_row;
        let depth =
            if self.model.stepped().is_some() { 2 * length } else { Row::depth(length) } as f64;
        let underflow = if values > 0.0 { f64::MIN_POSITIVE } else { 0.0 };
        let values = values * self.discount.max(1.0);
        let (values, image) = (f64::EPSILON * values, f64::EPSILON * image);
        let payoffs = index.payoff_error.relative / f64::EPSILON * (values + image);
        (depth + 4.0) * values + 2.0 * image + payoffs + index.payoff_error.absolute + underflow
    }

    /// The greatest rounding error of a Q-value, as a share of the size of its terms.
    pub fn relative_rounding(&self) -> f64 {
        self.rounding(1.0, 1.0) - self.rounding(0.0, 0.0)
    }

    /// The range of the changes on all ranks. It includes zero if the operator is anchored.
    #[track_caller]
    pub fn extent(&self, change: Span) -> Span {
        let change = self.share().span(change);
        if self.anchored { change.join(Span::ZERO) } else { change }
    }

    /// Prepares a sweep from `values`.
    pub fn sweep_from<'s>(&self, values: &'s [f64]) -> Sweep<'s>
    where
        'm: 's,
    {
        let (span, values) = (self.share().span(Span::of(values)), self.share().extended(values));
        let shared = self.model.shared_expectations(&values);
        let reads_all = self.model.is_cheap_to_read() || self.model.stepped().is_some();
        Sweep {
            operator: *self,
            values,
            span,
            shared,
            margin: 0.0,
            drift: 0.0,
            reads_all,
            is_local: false,
        }
    }
}

/// The drift (see [`Sweep::drift`]) up to which each state's action is sure to stay best, or each
/// pair is sure to stay behind. At least one of the two slices is empty.
#[derive(Default)]
pub(crate) struct Expiry<'w> {
    pub(super) states: &'w mut [f64],
    pub(super) pairs: &'w mut [f64],
}

impl Expiry<'_> {
    #[inline(always)]
    pub(super) fn record(&mut self, state: usize, pair: usize, until: f64) {
        if let Some(expiry) = self.states.get_mut(state) {
            *expiry = if until < *expiry { until } else { *expiry };
        }
        if let Some(expiry) = self.pairs.get_mut(pair) {
            *expiry = until;
        }
    }

    pub(super) fn split_off(&mut self, states: usize, pairs: usize) -> Self {
        let states = self.states.split_off_mut(..states).unwrap_or_default();
        Self { states, pairs: self.pairs.split_off_mut(..pairs).unwrap_or_default() }
    }
}

/// One application of the operator.
pub(crate) struct Sweep<'s> {
    pub(super) operator: Operator<'s>,
    /// Those of this rank's states, and of its ghosts.
    pub(super) values: Cow<'s, [f64]>,
    pub span: Span,
    /// The expectation under each distinct row, if rows were merged.
    shared: Vec<f64>,
    /// How much better than the policy's action another must be to replace it.
    pub margin: f64,
    /// How far any two Q-values of a state can have moved apart, summed over the sweeps so far.
    pub drift: f64,
    /// Whether to read every row, and rule out none.
    pub reads_all: bool,
    /// See [`Pass::is_local`].
    pub is_local: bool,
}

impl Sweep<'_> {
    /// Writes Tw and improves the policy, on every state.
    pub fn all(
        &self,
        image: &mut [f64],
        policy: &mut [u32],
        mut expiry: Expiry,
    ) -> Result<Evidence, Cancelled> {
        let model = self.operator.model;
        if let Some(stepped) = model.stepped() {
            let Self { operator: Operator { discount, .. }, margin, is_local, .. } = *self;
            let switched =
                stepped.sweep(Pass { discount, margin, is_local }, &self.values, image, policy)?;
            return self.evidence(image, Tally { switched, rivals: 0 });
        }
        let (pairs, count) = (model.pairs(), image.len());
        let light = model.is_merged() || self.span.width() == 0.0;
        let work = if light { pairs.len() } else { model.index.entries } + 4 * count;
        let mut rest = (image, policy);
        let tasks = blocks(count, work).filter_map(|states| {
            let expiry = expiry.split_off(states.len(), pairs.of_all(states.clone()).len());
            let (image, policy) =
                (rest.0.split_off_mut(..states.len())?, rest.1.split_off_mut(..states.len())?);
            Some((states, image, policy, expiry))
        });
        let parts = parallel::try_map(tasks, work as f64, |(states, image, policy, expiry)| {
            if work > 1 << 26 {
                progress::report("sweeping", states.start, Some(count))?;
            }
            let tally = self.states(states.clone(), image, policy, expiry);
            Ok((Span::of_change(&self.values[states], image), Span::of(image), tally))
        })?;
        let change = parts.iter().fold(Span::EMPTY, |all, part| all.join(part.0));
        let image = parts.iter().fold(Span::EMPTY, |all, part| all.join(part.1));
        let switched = parts.iter().map(|part| part.2.switched).sum();
        let rivals = parts.iter().map(|part| part.2.rivals).sum();
        self.joined(change, image, Tally { switched, rivals })
    }

    /// What the sweep showed, given its image.
    pub fn evidence(&self, image: &[f64], tally: Tally) -> Result<Evidence, Cancelled> {
        self.joined(Span::of_change(&self.values, image), Span::of(image), tally)
    }

    /// What the sweep showed on all ranks, given what it showed on this one.
    fn joined(&self, change: Span, image: Span, tally: Tally) -> Result<Evidence, Cancelled> {
        // A faulty step leaves NaN, which `max` would ignore, so it becomes infinity.
        let rounding =
            self.operator.rounding(self.span.size(), image.size().max(0.0)).min(f64::INFINITY);
        let own =
            [tally.switched as f64, -change.low, change.high, -image.low, image.high, rounding];
        let join = |a: [f64; 6], b: [f64; 6]| {
            std::array::from_fn(|k| if k == 0 { a[k] + b[k] } else { a[k].max(b[k]) })
        };
        let [switched, fall, rise, depth, high, rounding] = self.operator.share().join(own, join);
        self.operator.share().check()?;
        Ok(Evidence {
            change: Span { low: -fall, high: rise },
            image: Span { low: -depth, high },
            rounding,
            tally: Tally { switched: switched as usize, ..tally },
        })
    }

    /// Writes Tw and improves the policy on some states.
    pub fn states(
        &self,
        states: Range<usize>,
        image: &mut [f64],
        policy: &mut [u32],
        expiry: Expiry,
    ) -> Tally {
        let model = self.operator.model;
        if self.span.width() == 0.0 {
            self.every_pair(states, image, policy, |_| self.span.low)
        } else if model.is_merged() {
            let (row_of, shared) = (&model.index.shared[..], &self.shared[..]);
            self.every_pair(states, image, policy, |pair| shared[row_of[pair] as usize])
        } else if self.reads_all {
            self.reading_every_row(states, image, policy)
        } else {
            self.in_batches(states, image, policy, expiry)
        }
    }

    /// The sweep for rows that are quicker to read than to rule out.
    fn reading_every_row(
        &self,
        states: Range<usize>,
        image: &mut [f64],
        policy: &mut [u32],
    ) -> Tally {
        let model = self.operator.model;
        let (pairs, length) = (model.pairs(), model.pairs().states_with(1024));
        let (mut q, mut tally) = (vec![], Tally::default());
        let batches = image.chunks_mut(length).zip(policy.chunks_mut(length));
        for (first, (image, policy)) in states.step_by(length).zip(batches) {
            let states = first..first + image.len();
            q.resize(pairs.of_all(states.clone()).len(), 0.0);
            self.write_q_values(states, &mut q);
            tally.rivals += q.len();
            tally.switched += self.choose(first, &q, image, policy);
        }
        tally
    }

    /// Equation 2.17 on the states from `first` on, given their Q-values. Counts those that switch.
    #[inline(never)]
    pub(super) fn choose(
        &self,
        first: usize,
        q: &[f64],
        image: &mut [f64],
        policy: &mut [u32],
    ) -> usize {
        let starts = &self.operator.model.pairs().first[first..];
        let (base, margin, mut switched) = (starts[0], self.margin, 0);
        for ((ends, image), choice) in starts.windows(2).zip(image).zip(policy) {
            let Some(&kept) = q.get((*choice - base) as usize) else {
                *image = 0.0;
                continue;
            };
            let own = &q[(ends[0] - base) as usize..(ends[1] - base) as usize];
            let best = own.iter().fold(kept, |best, &q| if q > best { q } else { best });
            *image = best;
            if best > kept + margin {
                let winner = |winner, (place, &q)| select_unpredictable(q == best, place, winner);
                *choice = ends[0] + own.iter().enumerate().rev().fold(0, winner) as u32;
                switched += 1;
            }
        }
        switched
    }

    /// The sweep for expectations that are already known.
    #[inline(never)]
    fn every_pair(
        &self,
        states: Range<usize>,
        image: &mut [f64],
        policy: &mut [u32],
        expect: impl Fn(usize) -> f64,
    ) -> Tally {
        let Operator { model, discount, .. } = self.operator;
        let (pairs, mut tally) = (model.pairs(), Tally::default());
        for ((state, image), choice) in states.zip(image).zip(policy) {
            if *choice == NO_PAIR {
                *image = 0.0;
                continue;
            }
            // The policy's action is usually still the best, so starting from it makes the branch
            // predictable.
            let kept = pairs.reward(*choice) + discount * expect(*choice as usize);
            let (mut best, mut winner) = (kept, *choice);
            for (pair, reward) in pairs.of(state).zip(&pairs.rewards[pairs.of(state)]) {
                let value = reward + discount * expect(pair);
                if value > best {
                    std::hint::cold_path();
                    (best, winner) = (value, pair as u32);
                }
            }
            *image = best;
            if best > kept + self.margin {
                *choice = winner;
                tally.switched += 1;
            }
        }
        tally
    }

    /// Each pair's Q-value.
    pub fn q_values(&self) -> Vec<f64> {
        let model = self.operator.model;
        let (pairs, work) = (model.pairs(), model.index.entries);
        let mut q = vec![0.0; pairs.len()];
        let mut rest = &mut q[..];
        let tasks = blocks(pairs.states(), work).filter_map(|states| {
            Some((states.clone(), rest.split_off_mut(..pairs.of_all(states).len())?))
        });
        parallel::for_each(tasks, work as f64, |(states, q)| self.write_q_values(states, q));
        q
    }

    fn write_q_values(&self, states: Range<usize>, q: &mut [f64]) {
        let Operator { model, discount, .. } = self.operator;
        let own = model.pairs().of_all(states.clone());
        if model.is_merged() {
            let rows = q.iter_mut().zip(&model.index.shared[own.clone()]);
            rows.for_each(|(q, &row)| *q = self.shared[row as usize]);
        } else {
            model.expectations(states, &self.values, q);
        }
        let rewards = &model.pairs().rewards[own];
        q.iter_mut().zip(rewards).for_each(|(q, reward)| *q = reward + discount * *q);
    }
}
