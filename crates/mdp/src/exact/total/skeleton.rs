//! A policy's chain, reduced to a few of its states by substituting the others.
//!
//! Given an order of the states, a *head* is a state to which some earlier state leads. Every cycle
//! contains one, and one sweep finds all other values from theirs. In depth-first order, a policy
//! of a protocol or a program has few heads, and so is cheap to evaluate.

use super::bracket::{Bracket, TINY, larger, lesser};
use super::part::{Pair, Part};
use crate::sparse::Csr;

/// The longest row that is put in place of its state. A state with a longer one is kept.
const SHORT: usize = 4;

/// The share of the states up to which heads count as few.
const FEW_HEADS: f64 = 0.3;

/// The slot of a state that is not substituted: because it is kept, or because no head leads to it.
const KEPT: u32 = u32::MAX;

/// What a state earns until the chain next comes to a kept state, or ends.
#[derive(Clone, Copy)]
pub(super) struct Leg {
    pub payoff: Bracket,
    exit: f64,
    /// The relative error of the payoff and of the chances.
    pub rounding: f64,
    /// The expected visits to heads of the part on the way, each weighted by its size relative to
    /// the first state's.
    pub heads: f64,
}

pub(super) struct Skeleton {
    /// The part's states that are kept.
    pub states: Vec<u32>,
    pub legs: Vec<Leg>,
    /// The other states that the part's heads need, each after those that it leads to.
    pub others: Vec<u32>,
    /// The chances of moving on, to another kept state or to a last one that stands for the exits.
    pub chain: Csr,
}

/// The heads of a part, under all its pairs.
pub(super) struct Heads {
    pub marks: Vec<bool>,
    pub states: Vec<u32>,
    /// Whether a policy's evaluation costs about as much as a sweep.
    pub is_thin: bool,
    /// The sweeps to make between two evaluations, to propagate the value of a better action.
    pub sweeps_between: usize,
}

impl Part {
    pub fn heads(&self) -> Heads {
        let mut marks = vec![false; self.states()];
        for state in 0..self.states() {
            for &next in self.successors(state) {
                marks[next as usize] |= next as usize > state;
            }
        }
        let states: Vec<u32> = (0..).zip(&marks).filter(|at| *at.1).map(|at| at.0).collect();
        let are_few = states.len() as f64 <= FEW_HEADS * marks.len() as f64;
        let sweeps_between = if are_few { 0 } else { 1 + 4 * usize::from(self.seldom_branches()) };
        Heads { is_thin: are_few || self.seldom_branches(), sweeps_between, marks, states }
    }

    fn seldom_branches(&self) -> bool {
        2 * self.entries() <= 3 * self.pairs()
    }

    /// The states to which the `heads` lead under `policy`, in an order; and the policy's own heads in it.
    fn needed(&self, policy: &[u32], heads: &[bool]) -> (Vec<u32>, Vec<bool>) {
        let (mut order, mut is_head) = (Vec::with_capacity(heads.len()), vec![false; heads.len()]);
        let next = |state: usize| self.row(policy[state] as usize).next;
        if !self.seldom_branches() {
            for state in 0..heads.len() {
                next(state)
                    .iter()
                    .for_each(|&next| is_head[next as usize] |= next as usize > state);
            }
            order.extend(0..heads.len() as u32);
            return (order, is_head);
        }
        #[derive(Clone, Copy, PartialEq)]
        enum Mark {
            Unseen,
            Open,
            Done,
        }
        let (mut marks, mut callers) = (vec![Mark::Unseen; heads.len()], vec![]);
        for root in (0..heads.len()).rev().filter(|&state| heads[state]) {
            let (mut state, mut steps) = (root, next(root).iter());
            while marks[root] != Mark::Done {
                marks[state] = Mark::Open;
                match steps.next().map(|&to| (to as usize, marks[to as usize])) {
                    Some((to, Mark::Unseen)) => {
                        callers.push((state, std::mem::replace(&mut steps, next(to).iter())));
                        state = to;
                    }
                    Some((to, mark)) => is_head[to] |= mark == Mark::Open,
                    None => {
                        marks[state] = Mark::Done;
                        order.push(state as u32);
                        (state, steps) = callers.pop().unwrap_or((state, steps));
                    }
                }
            }
        }
        (order, is_head)
    }

    /// Gives `None` if the policy may never end, or only by a chance too small for a double.
    pub fn skeleton(&self, policy: &[u32], heads: &[bool], values: &[Bracket]) -> Option<Skeleton> {
        let (needed, is_kept) = self.needed(policy, heads);
        let mut kept =
            Skeleton { states: vec![], legs: vec![], others: vec![], chain: Csr::default() };
        // The leg of each state that is substituted, and its row among `rows`.
        let (mut slots, mut rows) = (vec![KEPT; heads.len()], Csr::default());
        let mut legs = Vec::<(Leg, usize)>::with_capacity(needed.len());
        kept.others.reserve(needed.len());
        let (root, mut row) = (heads.len(), Vec::<(usize, f64)>::new());
        for state in needed.into_iter().map(|state| state as usize) {
            let Pair { payoff, exit, scale, rounding } = *self.pair(policy[state] as usize);
            let mut leg = Leg {
                payoff: payoff.times(scale),
                exit: exit * scale,
                rounding,
                heads: heads[state].into(),
            };
            let pass = |leg: &mut Leg, p: f64, next: usize, later: &Leg| {
                (leg.payoff, leg.exit) =
                    (leg.payoff.plus(p, later.payoff), leg.exit + p * later.exit);
                leg.rounding = larger(leg.rounding, rounding + later.rounding);
                leg.heads +=
                    later.heads * lesser(1.0, p * values[next].scale() / values[state].scale());
            };
            let moves = self.row(policy[state] as usize);
            if let (&[next], 0.0, false) = (moves.next, exit, is_kept[state])
                && let Some(&(later, row)) = legs.get(slots[next as usize] as usize)
            {
                pass(&mut leg, 1.0, next as usize, &later);
                kept.others.push(state as u32);
                slots[state] = legs.len() as u32;
                legs.push((leg, row));
                continue;
            }
            row.clear();
            let mut add =
                |next: usize, p: f64| match row.iter_mut().take(2 * SHORT).find(|e| e.0 == next) {
                    Some(entry) => entry.1 += p,
                    None => row.push((next, p)),
                };
            for (next, p) in moves.entries().map(|(next, weight)| (next, weight * scale)) {
                let Some((later, row)) = legs.get(slots[next] as usize) else {
                    add(next, p);
                    continue;
                };
                pass(&mut leg, p, next, later);
                rows.row(*row).for_each(|(next, q)| add(next, p * q));
            }
            if !is_kept[state] && row.len() <= SHORT {
                kept.others.push(state as u32);
                slots[state] = legs.len() as u32;
                legs.push((leg, rows.order()));
                row.iter().for_each(|&(next, p)| rows.push(next, p));
                rows.end_row();
                continue;
            }
            row.push((root, leg.exit));
            row.retain(|&(next, p)| next != state && p > 0.0);
            if row.iter().all(|entry| entry.1 < TINY) {
                return None;
            }
            row.iter().for_each(|&(next, p)| kept.chain.push(next, p));
            kept.chain.end_row();
            kept.states.push(state as u32);
            kept.legs.push(leg);
        }
        kept.chain.end_row();
        let end = kept.states.len();
        (0..).zip(&kept.states).for_each(|(place, &state)| slots[state as usize] = place);
        let place = |next: u32| slots.get(next as usize).copied().unwrap_or(end as u32);
        kept.chain.columns.iter_mut().for_each(|next| *next = place(*next));
        kept.chain.graph().reversed().reach([end]).1.is_none().then_some(kept)
    }
}
