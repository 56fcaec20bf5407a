//! Proves bounds on nearly converged values, without deciding between tied actions.
//!
//! This follows Hartmanns and Kaminski, "Optimistic value iteration". The brackets are widened in
//! proportion to their size, and a sweep in which no head's bound has to widen proves them. At
//! first only the states beside an exit have a margin over their backup. Sweeps propagate that
//! margin, and very little of it outweighs rounding. States of equal value need none, since an
//! average does not exceed its greatest term.

use core_linalg::progress::{self, Cancelled};

use super::Iteration;
use crate::exact::total::bracket::{Answer, Bracket, larger, lesser};
use crate::exact::total::part::Part;

/// The consecutive sweeps that may fail to reduce the number of unproved bounds by a quarter.
const MOST_IDLE: usize = 3;

/// The relative difference that rounding leaves between the middles of equal values.
const EQUAL: f64 = 1e-13;

/// A policy, and the brackets of the heads under it.
pub(super) struct Candidate {
    pub policy: Vec<u32>,
    heads: Vec<(usize, Bracket)>,
}

impl Candidate {
    pub fn of(answer: &Answer, heads: &[u32]) -> Self {
        let heads = heads.iter().map(|&state| (state as usize, answer.values[state as usize]));
        Self { policy: answer.policy.clone(), heads: heads.collect() }
    }

    /// Widens the brackets by a `share` of their size, and gives equal values one upper bound.
    fn widen(&mut self, share: f64, top: f64) {
        self.heads.sort_unstable_by(|a, b| a.1.middle().total_cmp(&b.1.middle()));
        let are_equal = |a: &(usize, Bracket), b: &(usize, Bracket)| {
            b.1.middle() - a.1.middle() <= EQUAL * a.1.size
        };
        for level in self.heads.chunk_by_mut(are_equal) {
            level.iter_mut().for_each(|head| head.1 = head.1.widened(share * head.1.scale()));
            let high = level.iter().map(|head| head.1.high).fold(f64::NEG_INFINITY, larger);
            let high = lesser(high, top);
            for (_, value) in level {
                *value = Bracket { high, size: larger(value.size, high.abs()), ..*value };
            }
        }
    }

    /// Tries for a few sweeps to prove an answer that adds at most the iteration's width to what is
    /// `inherited`. On failure it restores the policy and the brackets of the heads, but not the
    /// other brackets.
    pub fn prove(
        mut self,
        iteration: &mut Iteration,
        inherited: f64,
        max_sweeps: usize,
    ) -> Result<bool, Cancelled> {
        let Iteration { part, heads, answer, sweeps, .. } = iteration;
        let (top, allowed, is_head) = (iteration.top, iteration.width + inherited, &heads.marks);
        self.widen(0.25 * iteration.width, top);
        self.swap_with(answer);
        // A bound that has once been proved stays true.
        let (mut unproved, mut fewest, mut idle) = ([usize::MAX; 2], usize::MAX, 0);
        while idle < MOST_IDLE && *sweeps < max_sweeps {
            progress::report("bounding the values", *sweeps, None)?;
            *sweeps += 1;
            let found =
                sweep(part, &mut answer.policy, is_head, [top, allowed], &mut answer.values);
            unproved = [0, 1].map(|side| if unproved[side] == 0 { 0 } else { found[side] });
            let count = unproved[0] + unproved[1];
            if count == 0 {
                if Bracket::widest(answer.values.iter().copied()) <= allowed {
                    return Ok(true);
                }
                break;
            }
            (fewest, idle) =
                if count < fewest - fewest / 4 { (count, 0) } else { (fewest, idle + 1) };
        }
        self.swap_with(answer);
        Ok(false)
    }

    fn swap_with(&mut self, answer: &mut Answer) {
        std::mem::swap(&mut self.policy, &mut answer.policy);
        self.heads
            .iter_mut()
            .for_each(|(state, value)| std::mem::swap(value, &mut answer.values[*state]));
    }
}

/// Narrows the brackets. Counts the heads whose lower bound would have to widen, and those whose upper would.
/// A state whose bracket is wider than is `allowed` takes the pair with the best lower bound.
fn sweep(
    part: &Part,
    policy: &mut [u32],
    is_head: &[bool],
    [top, allowed]: [f64; 2],
    values: &mut [Bracket],
) -> [usize; 2] {
    let mut unproved = [0; 2];
    for (state, held) in policy.iter_mut().enumerate() {
        let (mut new, mut high) = (part.value(*held as usize, values), f64::NEG_INFINITY);
        for pair in part.choices(state) {
            high = larger(high, part.least_high(pair, values));
        }
        if high - new.low > allowed * new.scale() {
            for pair in part.choices(state) {
                let other = part.value(pair, values);
                (new, *held) =
                    if other.low > new.low { (other, pair as u32) } else { (new, *held) };
            }
        }
        new.high = lesser(high, top);
        if is_head[state] {
            let old = values[state];
            let holds = [old.low <= new.low, new.high <= old.high];
            unproved = [0, 1].map(|side| unproved[side] + usize::from(!holds[side]));
            (new.low, new.high) = (larger(old.low, new.low), lesser(old.high, new.high));
        }
        values[state] = Bracket { size: larger(new.size, larger(new.high, -new.low)), ..new };
    }
    unproved
}
