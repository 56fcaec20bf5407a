//! The best action so far, for a register's worth of states.

use std::hint::select_unpredictable;

use core_linalg::simd::{self, Lanes, Simd};

use crate::model::NO_PAIR;

/// The states in a tile. The widest registers hold this many.
pub(super) const TILE: usize = 8;
pub(super) type Tile = [f64; TILE];

/// The Q-values leave out the part of the reward that depends on the state alone.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Leaders {
    pub best: Tile,
    pub winner: Tile,
    /// The Q-value of the policy's action.
    pub kept: Tile,
    pub held: Tile,
}

/// The Q-value of a reward and an expectation. A reward of NaN gives +∞, as a faulty row does, so
/// that the maximum reveals it. A forbidden action gives −∞ or NaN, and never wins.
#[inline(always)]
pub(super) fn q_value<S: Simd>(reward: Lanes<S>, later: Lanes<S>) -> Lanes<S> {
    reward.eq(reward).select(reward, reward.constant(f64::INFINITY)) + later
}

impl Leaders {
    /// Offers an action with the Q-values `q` to the states from `lane` on.
    #[inline(always)]
    pub fn offer<S: Simd>(&mut self, simd: S, lane: usize, action: Lanes<S>, q: Lanes<S>) {
        let best = Lanes::load(simd, &self.best[lane..]);
        let wins = q.gt(best);
        wins.select(q, best).store(&mut self.best[lane..]);
        wins.select(action, Lanes::load(simd, &self.winner[lane..]))
            .store(&mut self.winner[lane..]);
    }

    /// The least and the greatest of the winners.
    #[inline(always)]
    pub fn range(&self) -> [i64; 2] {
        let (mut low, mut high) = (u32::MAX, 0);
        for (&winner, &best) in self.winner.iter().zip(&self.best) {
            let is_open = best < f64::INFINITY;
            low = low.min(if is_open { whole(winner) } else { u32::MAX });
            high = high.max(if is_open { whole(winner) } else { 0 });
        }
        [low.min(high).into(), high.into()]
    }
}

/// Converts an action's number to an integer. Unlike a cast, this needs no range check, and so
/// vectorises.
#[inline(always)]
pub(super) fn whole(action: f64) -> u32 {
    (action + 1.0 / f64::EPSILON).to_bits() as u32
}

/// The first tile of `values`, filled up with `spare`.
#[inline(always)]
fn tile<T: Copy>(values: &[T], spare: T) -> [T; TILE] {
    let padded = || std::array::from_fn(|lane| values.get(lane).copied().unwrap_or(spare));
    values.first_chunk().copied().unwrap_or_else(padded)
}

/// Starts on states with these actions. Terminal states and spare lanes cannot be beaten.
pub(super) fn start(policy: &[u32], leaders: &mut Vec<Leaders>) {
    let lowest = [f64::NEG_INFINITY; TILE];
    let blank = Leaders { best: lowest, winner: lowest, kept: lowest, held: lowest };
    leaders.resize(policy.len().div_ceil(TILE), blank);
    simd::dispatch!(|_simd| for (leaders, policy) in leaders.iter_mut().zip(policy.chunks(TILE)) {
        for (lane, action) in tile(policy, NO_PAIR).into_iter().enumerate() {
            leaders.best[lane] = if action == NO_PAIR { f64::INFINITY } else { f64::NEG_INFINITY };
            leaders.held[lane] = if action == NO_PAIR { 0 } else { action }.into();
        }
        (leaders.winner, leaders.kept) = (leaders.held, lowest);
    });
}

/// Writes each state's value, given the `base` of its reward, and its action if that beats the
/// policy's by `margin`. Returns the number that do.
pub(super) fn finish(
    leaders: &[Leaders],
    base: &[f64],
    margin: f64,
    image: &mut [f64],
    policy: &mut [u32],
) -> usize {
    simd::dispatch!(|_simd| {
        let (mut switched, tiles) = (0, image.chunks_mut(TILE).zip(policy.chunks_mut(TILE)));
        for ((leaders, base), (image, policy)) in leaders.iter().zip(base.chunks(TILE)).zip(tiles) {
            let (mut values, mut actions) = (tile(base, 0.0), tile(policy, NO_PAIR));
            for lane in 0..TILE {
                let is_terminal = actions[lane] == NO_PAIR;
                let stays = is_terminal | (leaders.best[lane] <= leaders.kept[lane] + margin);
                values[lane] =
                    select_unpredictable(is_terminal, 0.0, values[lane] + leaders.best[lane]);
                actions[lane] =
                    select_unpredictable(stays, actions[lane], whole(leaders.winner[lane]));
                switched += usize::from(!stays);
            }
            if let (Some(image), Some(policy)) = (image.first_chunk_mut(), policy.first_chunk_mut())
            {
                (*image, *policy) = (values, actions);
            } else {
                image.copy_from_slice(&values[..image.len()]);
                policy.copy_from_slice(&actions[..policy.len()]);
            }
        }
        switched
    })
}
