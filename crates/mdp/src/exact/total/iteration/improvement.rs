//! Sweeps that only improve the policy. They carry one number for each state and prove no bound,
//! which makes them several times quicker than sweeps of brackets.

use std::hint::select_unpredictable;

use crate::exact::total::bracket::{Answer, larger, lesser};
use crate::exact::total::part::Part;

/// A pair's payoff and its first two moves, as shares of its weight.
struct ShortPair {
    payoff: f64,
    chances: [f64; 2],
    next: [u32; 2],
    has_more: bool,
}

pub(super) struct Improvement<'p> {
    part: &'p Part,
    pairs: Vec<ShortPair>,
}

impl<'p> Improvement<'p> {
    pub fn new(part: &'p Part) -> Self {
        let short = |pair: usize| {
            let (row, own) = (part.row(pair), part.pair(pair));
            ShortPair {
                payoff: own.payoff.high * own.scale,
                chances: [0, 1].map(|k| row.probabilities.get(k).map_or(0.0, |p| p * own.scale)),
                next: [0, 1].map(|k| row.next.get(k).or(row.next.first()).copied().unwrap_or(0)),
                has_more: row.len() > 2,
            }
        };
        Self { part, pairs: (0..part.pairs()).map(short).collect() }
    }

    /// Improves the policy by some `sweeps` from the upper bounds. A pair yields only to one that is better
    /// by more than this share, the `noise`, and none is better than `top`.
    pub fn improve(
        &self,
        Answer { values, policy }: &mut Answer,
        sweeps: usize,
        noise: f64,
        top: f64,
    ) {
        let mut highs: Vec<f64> = values.iter().map(|value| value.high).collect();
        for _ in 0..sweeps {
            for (state, held) in policy.iter_mut().enumerate() {
                let own = self.part.choices(state);
                let (mut high, mut best) = (f64::NEG_INFINITY, own.start);
                for (short, pair) in self.pairs[own.clone()].iter().zip(own) {
                    let value = self.value(short, pair, &highs);
                    (best, high) =
                        (select_unpredictable(value > high, pair, best), larger(high, value));
                }
                let high = lesser(high, top);
                let kept = self.value(&self.pairs[*held as usize], *held as usize, &highs);
                *held = select_unpredictable(high - kept > noise * kept.abs(), best as u32, *held);
                highs[state] = high;
            }
        }
    }

    #[inline(always)]
    fn value(&self, short: &ShortPair, pair: usize, highs: &[f64]) -> f64 {
        let term = |k: usize| short.chances[k] * highs[short.next[k] as usize];
        let value = short.payoff + term(1) + term(0);
        if short.has_more { value + self.rest(pair, highs) } else { value }
    }

    #[inline(never)]
    fn rest(&self, pair: usize, highs: &[f64]) -> f64 {
        let moves = self.part.row(pair).entries().skip(2);
        moves.map(|(next, p)| p * highs[next]).sum::<f64>() * self.part.pair(pair).scale
    }
}
