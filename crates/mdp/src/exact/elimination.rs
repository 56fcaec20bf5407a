//! The sweep that reads only the rows of pairs that could still win.
//!
//! A pair is passed over if it would lose even by leading to the best state, or if the values have
//! not yet drifted by as much as it last trailed (Hastings and van Nunen's test).

use std::hint::select_unpredictable;
use std::ops::Range;

use core_linalg::progress::Cancelled;

use super::sweep::{Sweep, Tally, Wake};
use super::{Evidence, Operator};
use crate::span::Span;
use crate::sparse::AHEAD;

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
            return sweep.all(image, policy, Wake::default());
        }
        if let Some(last) = self.evidence {
            let moved = Span::of_change(&self.values, &sweep.values).width();
            let moved = moved * sweep.operator.discount.max(1.0);
            let size = sweep.span.size() + last.image.size() + moved;
            self.drift =
                (1.0 + 1e-12) * (self.drift + moved) + 8.0 * sweep.operator.rounding(size, size);
            // A record for each pair pays where the other tests leave most of them standing.
            if self.pairs.is_empty()
                && last.tally.rivals > 3 * model.states()
                && !model.has_short_rows()
            {
                self.pairs = vec![0.0; model.pairs().len()];
            }
            let moves = self.states.iter_mut().zip(self.policy.iter().zip(&*policy));
            moves.filter(|(_, (then, now))| then != now).for_each(|(wake, _)| *wake = 0.0);
        }
        self.states.resize(if self.pairs.is_empty() { model.states() } else { 0 }, 0.0);
        sweep.drift = self.drift;
        let evidence =
            sweep.all(image, policy, Wake { states: &mut self.states, pairs: &mut self.pairs })?;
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
        mut wake: Wake,
    ) -> Tally {
        let pairs = self.operator.model.pairs();
        let length = pairs.states_with(4096);
        let (mut held, mut rivals, mut tally) =
            (List::default(), List::default(), Tally::default());
        for ((first, image), policy) in
            states.step_by(length).zip(image.chunks_mut(length)).zip(policy.chunks_mut(length))
        {
            let base = pairs.first[first];
            let mut wake =
                wake.split_off(image.len(), (pairs.first[first + image.len()] - base) as usize);
            held.pairs.clear();
            held.pairs.extend((first as u32..).zip(policy.iter().copied()));
            self.evaluate(&mut held);
            self.list_rivals(&held, &mut wake, &mut rivals.pairs);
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
            // A winner trails by nothing, so a state that switches is looked at again in full.
            for (at, pair, value) in rivals() {
                wake.record(at, (pair - base) as usize, self.due(image[at] - value));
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

    /// When a pair that trails by `gap` must be looked at again.
    #[inline(always)]
    fn due(&self, gap: f64) -> f64 {
        self.drift + (1.0 - 1e-12) * gap
    }

    /// Both passes write every pair and count only some, which spares them a branch that is a toss-up.
    #[inline(never)]
    fn list_rivals(&self, held: &List, wake: &mut Wake, rivals: &mut Vec<(u32, u32)>) {
        let (pairs, first) = (self.operator.model.pairs(), held.pairs[0].0 as usize);
        let (base, ceiling) =
            (pairs.first[first] as usize, self.operator.discount * self.span.high);
        // Pairs that trail by this much are dismissed together.
        let far = if wake.states.is_empty() { 0.0 } else { 0.04 * self.span.width() };
        rivals.resize(pairs.first[first + held.pairs.len()] as usize - base, (0, 0));
        let mut near = 0;
        for (at, (&(state, kept), value)) in held.pairs.iter().zip(&held.values).enumerate() {
            match wake.states.get_mut(at) {
                Some(wake) if *wake > self.drift => continue,
                Some(wake) => *wake = self.due(far),
                None => {}
            }
            let (own, bar) = (pairs.of(state as usize), value - far);
            let records = wake.pairs.get(own.start - base..own.end - base).unwrap_or_default();
            for (k, (pair, reward)) in (own.start as u32..).zip(&pairs.rewards[own]).enumerate() {
                let is_awake = records.get(k).is_none_or(|&wake| wake <= self.drift);
                rivals[near] = (state, pair);
                near += usize::from((reward + ceiling > bar) & (pair != kept) & is_awake);
            }
        }
        if wake.states.is_empty() {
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
            wake.states[at] = if until < wake.states[at] { until } else { wake.states[at] };
        }
        rivals.truncate(count);
    }

    #[inline(never)]
    fn evaluate(&self, list: &mut List) {
        let Operator { model, discount, .. } = self.operator;
        let (rewards, mut reader) = (&model.pairs().rewards, model.reader());
        let stored = reader.stored;
        let distant = if model.index.entries > 1 << 19 { &list.pairs[..] } else { &[] };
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
