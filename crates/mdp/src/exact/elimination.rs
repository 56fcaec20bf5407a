//! The sweep that reads only the rows of pairs that could still win.
//!
//! A pair is skipped if it would lose even by leading to the best state, or if the values have
//! since changed by less than it last trailed (Hastings and van Nunen's test).

use std::hint::select_unpredictable;
use std::ops::Range;

use core_linalg::progress::Cancelled;

use super::sweep::{Expiry, Sweep, Tally};
use super::{Evidence, Operator};
use crate::span::Span;
use crate::sparse::AHEAD;

/// Pairs that trail by this share of the range of the values share their state's one expiry.
const FAR_BEHIND: f64 = 0.04;

/// The transitions above which rows are unlikely to be in the cache, and are prefetched.
const UNCACHED: usize = 1 << 19;

/// What the sweeps of one search remember for each other.
#[derive(Default)]
pub(super) struct Elimination {
    states: Vec<f64>,
    pairs: Vec<f64>,
    drift: f64,
    /// The values, the policy and the evidence of the last sweep.
    values: Vec<f64>,
    policy: Vec<u32>,
    evidence: Option<Evidence>,
}

impl Elimination {
    /// Runs `sweep` on every state.
    pub fn run(
        &mut self,
        mut sweep: Sweep,
        image: &mut [f64],
        policy: &mut [u32],
    ) -> Result<Evidence, Cancelled> {
        let model = sweep.operator.model;
        if model.is_merged() || sweep.reads_all || sweep.span.width() == 0.0 {
            return sweep.all(image, policy, Expiry::default());
        }
        if let Some(last) = self.evidence {
            let moved = Span::of_change(&self.values, &sweep.values).width();
            let moved = moved * sweep.operator.discount.max(1.0);
            let size = sweep.span.size() + last.image.size() + moved;
            self.drift =
                (1.0 + 1e-12) * (self.drift + moved) + 8.0 * sweep.operator.rounding(size, size);
            // An expiry for each pair is worth its memory only if the other tests leave most pairs
            // to be read.
            if self.pairs.is_empty()
                && last.tally.rivals > 3 * model.states()
                && !model.has_short_rows()
            {
                self.pairs = vec![0.0; model.pairs().len()];
            }
            let moves = self.states.iter_mut().zip(self.policy.iter().zip(&*policy));
            moves.filter(|(_, (then, now))| then != now).for_each(|(expiry, _)| *expiry = 0.0);
        }
        self.states.resize(if self.pairs.is_empty() { model.states() } else { 0 }, 0.0);
        sweep.drift = self.drift;
        let evidence = sweep.all(
            image,
            policy,
            Expiry { states: &mut self.states, pairs: &mut self.pairs },
        )?;
        (*sweep.values).clone_into(&mut self.values);
        (*policy).clone_into(&mut self.policy);
        Ok(*self.evidence.insert(evidence))
    }
}

/// Pairs, with their states and their Q-values.
#[derive(Default)]
struct List {
    pairs: Vec<(u32, u32)>,
    values: Vec<f64>,
}

impl Sweep<'_> {
    /// Lists the rivals of the policy's pairs before it reads any of their rows, which are scattered.
    pub(super) fn in_batches(
        &self,
        states: Range<usize>,
        image: &mut [f64],
        policy: &mut [u32],
        mut expiry: Expiry,
    ) -> Tally {
        let pairs = self.operator.model.pairs();
        let length = pairs.states_with(4096);
        let (mut held, mut rivals, mut tally) =
            (List::default(), List::default(), Tally::default());
        for ((first, image), policy) in
            states.step_by(length).zip(image.chunks_mut(length)).zip(policy.chunks_mut(length))
        {
            let base = pairs.first[first];
            let mut expiry =
                expiry.split_off(image.len(), (pairs.first[first + image.len()] - base) as usize);
            held.pairs.clear();
            held.pairs.extend((first as u32..).zip(policy.iter().copied()));
            self.evaluate(&mut held);
            self.list_rivals(&held, &mut expiry, &mut rivals.pairs);
            self.evaluate(&mut rivals);
            image.copy_from_slice(&held.values);
            let rivals = || {
                rivals
                    .pairs
                    .iter()
                    .zip(&rivals.values)
                    .map(|(&(state, pair), &value)| (state as usize - first, pair, value))
            };
            for (at, pair, value) in rivals() {
                if value > image[at] {
                    (image[at], policy[at]) = (value, pair);
                }
            }
            // A winner's gap is zero, so a state that switches is read in full in the next sweep.
            for (at, pair, value) in rivals() {
                expiry.record(at, (pair - base) as usize, self.due(image[at] - value));
            }
            tally.rivals += rivals().len();
            for (at, (&(_, pair), kept)) in held.pairs.iter().zip(&held.values).enumerate() {
                let is_beaten = image[at] > kept + self.margin;
                policy[at] = select_unpredictable(is_beaten, policy[at], pair);
                tally.switched += usize::from(is_beaten);
            }
        }
        tally
    }

    /// The drift at which a pair that trails by `gap` must be read again.
    #[inline(always)]
    fn due(&self, gap: f64) -> f64 {
        self.drift + (1.0 - 1e-12) * gap
    }

    /// Lists the pairs that could beat the policy's. Both passes write every pair and advance only
    /// past those that are kept, which avoids an unpredictable branch.
    #[inline(never)]
    fn list_rivals(&self, held: &List, expiry: &mut Expiry, rivals: &mut Vec<(u32, u32)>) {
        let (pairs, first) = (self.operator.model.pairs(), held.pairs[0].0 as usize);
        let (base, ceiling) =
            (pairs.first[first] as usize, self.operator.discount * self.span.high);
        let far = if expiry.states.is_empty() { 0.0 } else { FAR_BEHIND * self.span.width() };
        rivals.resize(pairs.first[first + held.pairs.len()] as usize - base, (0, 0));
        let mut near = 0;
        for (at, (&(state, kept), value)) in held.pairs.iter().zip(&held.values).enumerate() {
            match expiry.states.get_mut(at) {
                Some(expiry) if *expiry > self.drift => continue,
                Some(expiry) => *expiry = self.due(far),
                None => {}
            }
            let (own, bar) = (pairs.of(state as usize), value - far);
            let records = expiry.pairs.get(own.start - base..own.end - base).unwrap_or_default();
            for (k, (pair, reward)) in (own.start as u32..).zip(&pairs.rewards[own]).enumerate() {
                let has_expired = records.get(k).is_none_or(|&expiry| expiry <= self.drift);
                rivals[near] = (state, pair);
                near += usize::from((reward + ceiling > bar) & (pair != kept) & has_expired);
            }
        }
        if expiry.states.is_empty() {
            return rivals.truncate(near);
        }
        let mut count = 0;
        for place in 0..near {
            let (state, pair) = rivals[place];
            let at = state as usize - first;
            let gap = held.values[at] - (pairs.rewards[pair as usize] + ceiling);
            rivals[count] = (state, pair);
            count += usize::from(gap < 0.0);
            let until = self.due(gap) + [0.0, f64::INFINITY][usize::from(gap < 0.0)];
            expiry.states[at] = if until < expiry.states[at] { until } else { expiry.states[at] };
        }
        rivals.truncate(count);
    }

    #[inline(never)]
    fn evaluate(&self, list: &mut List) {
        let Operator { model, discount, .. } = self.operator;
        let (rewards, mut reader) = (&model.pairs().rewards, model.reader());
        let stored = reader.stored;
        let distant = if model.index.entries > UNCACHED { &list.pairs[..] } else { &[] };
        distant.iter().take(AHEAD).for_each(|item| stored.fetch(item.1 as usize));
        list.values.resize(list.pairs.len(), 0.0);
        for (k, (&(state, pair), value)) in list.pairs.iter().zip(&mut list.values).enumerate() {
            if let Some(later) = distant.get(k + AHEAD) {
                stored.fetch(later.1 as usize);
            }
            *value = rewards.get(pair as usize).map_or(0.0, |reward| {
                reward + discount * reader.row(state as usize, pair as usize).expect(&self.values)
            });
        }
    }
}
