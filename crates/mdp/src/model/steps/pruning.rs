//! Branch and bound over the actions, for states that share their expectations.
//!
//! Runs of actions form a tree. No action of a run can beat the run's greatest expectation plus the
//! reward's upper bound on it, so most runs are dismissed whole. This assumes nothing of the model's
//! shape, and what it finds is the true maximum.

use core_linalg::simd::{self, Aligned, Lanes, Simd};
use core_linalg::trace::{Function, Workspace};

use super::leaders::{Leaders, TILE, Tile, q_value, whole};
use super::reward::Reward;
use super::tree::{FAN, Tree, coarser};

/// The runs that are evaluated together, which is what fits in the first-level cache.
const CHUNK: usize = 32;

/// How many strides a local search looks beyond a tile's winners, and the most that it takes
/// between them.
const BEYOND: i64 = 2;
const BETWEEN: i64 = 32;

/// Unconverged values have small local maxima, which the first stride must step over.
const FIRST_STRIDE: i64 = 16;

/// The rounds after which a local search gives up. Crossing a million actions takes twenty.
const LOOKS: usize = 24;

/// A tile of states, and a run of actions that may hold a winner for one of them.
type Item = (u32, u32);

/// One thread's room for the search.
#[derive(Default)]
pub(super) struct Pruning {
    /// For each level and run, the greatest expectation, with the action's own reward.
    tops: Vec<Vec<f64>>,
    items: Vec<Item>,
    survivors: Vec<Item>,
    scratch: Scratch,
}

#[derive(Default)]
struct Scratch {
    arguments: [Aligned<f64>; 3],
    results: Aligned<f64>,
    workspace: Workspace,
}

/// What a search reads.
#[derive(Clone, Copy)]
pub(super) struct Field<'f> {
    pub reward: &'f Reward,
    pub tree: &'f Tree,
    /// A row of tiles for each of the states' features.
    pub features: &'f [Tile],
    pub tiles: usize,
}

impl Pruning {
    /// Takes each action's expectation, with its own reward.
    pub fn load(&mut self, tree: &Tree, later: impl Iterator<Item = f64>) {
        self.tops.resize(tree.runs.len(), vec![]);
        self.tops[0].clear();
        self.tops[0].extend(later);
        for level in 1..self.tops.len() {
            let (fine, coarse) = self.tops.split_at_mut(level);
            coarse[0].clear();
            coarse[0].extend(coarser(&fine[level - 1], f64::max));
        }
    }

    /// Finds the best action for each state.
    pub fn search(&mut self, field: Field, leaders: &mut [Leaders]) {
        simd::dispatch!(|simd| self.search_with(simd, field, leaders));
    }

    /// Finds an action for each state that its neighbours do not beat, from the policy's. The stride
    /// grows while the winners lie at the edge of what was tried, and then shrinks to one.
    pub fn climb(&mut self, field: Field, leaders: &mut [Leaders]) {
        simd::dispatch!(|simd| self.climb_with(simd, field, leaders));
    }

    #[inline(always)]
    fn climb_with<S: Simd>(&mut self, simd: S, field: Field, leaders: &mut [Leaders]) {
        let (Self { tops, items, scratch, .. }, last) = (self, field.tree.runs[0] as i64 - 1);
        scratch.try_the_policy(simd, field, &tops[0], leaders);
        let mut climbers: Vec<_> =
            leaders.iter().zip(0..).map(|(at, tile)| (tile, FIRST_STRIDE, at.range())).collect();
        for _ in 0..LOOKS {
            items.clear();
            for &(tile, stride, [low, high]) in &climbers {
                let (mut action, end) = (low - BEYOND * stride, high + BEYOND * stride);
                while action <= end {
                    items.push((tile, action.clamp(0, last) as u32));
                    action += stride.max((high - low) / BETWEEN);
                }
            }
            scratch.try_actions(simd, field, &tops[0], leaders, items);
            climbers.retain_mut(|(tile, stride, range)| {
                let ([low, high], reach) =
                    (std::mem::replace(range, leaders[*tile as usize].range()), BEYOND * *stride);
                let is_at_edge = range[0] <= low - reach || range[1] >= high + reach;
                *stride = if is_at_edge { *stride * FAN as i64 } else { *stride / FAN as i64 };
                *stride > 0
            });
        }
    }

    #[inline(always)]
    fn search_with<S: Simd>(&mut self, simd: S, field: Field, leaders: &mut [Leaders]) {
        let (Self { tops, items, survivors, scratch }, runs) = (self, &field.tree.runs);
        scratch.try_the_policy(simd, field, &tops[0], leaders);
        let top = runs.len() - 1;
        items.clear();
        items.extend(
            (0..leaders.len() as u32)
                .flat_map(|tile| (0..runs[top] as u32).map(move |run| (tile, run))),
        );
        for level in (1..=top).rev() {
            scratch.sift(simd, field, (level, &tops[level]), leaders, items, survivors);
            // Trying the middle action of each long run raises the best value early, even if the
            // policy was poor.
            if level > 1 {
                let (length, last) = (FAN.pow(level as u32) as u32, runs[0] as u32 - 1);
                items.clear();
                items.extend(
                    survivors
                        .iter()
                        .map(|&(tile, run)| (tile, last.min(run * length + length / 2))),
                );
                scratch.try_actions(simd, field, &tops[0], leaders, items);
            }
            items.clear();
            for &(tile, run) in &*survivors {
                let first = run * FAN as u32;
                items.extend(
                    (first..(first + FAN as u32).min(runs[level - 1] as u32))
                        .map(|run| (tile, run)),
                );
            }
        }
        scratch.try_actions(simd, field, &tops[0], leaders, items);
    }
}

impl Scratch {
    /// Evaluates the policy's actions, which give the first best values.
    #[inline(always)]
    fn try_the_policy<S: Simd>(
        &mut self,
        simd: S,
        field: Field,
        later: &[f64],
        leaders: &mut [Leaders],
    ) {
        let (count, actions) = (leaders.len() * TILE, field.tree.features());
        self.arguments[1].resize(actions.len() / later.len() * count);
        for (slots, feature) in
            self.arguments[1].chunks_exact_mut(count).zip(actions.chunks(later.len()))
        {
            for (slots, leaders) in slots.as_chunks_mut().0.iter_mut().zip(&*leaders) {
                *slots = leaders.held.map(|action| feature[whole(action) as usize]);
            }
        }
        self.results.resize(count);
        let arguments = [field.features.as_flattened(), &self.arguments[1]];
        field.reward.joint.eval_block(&mut self.workspace, count, &arguments, &mut self.results);
        for (leaders, rewards) in leaders.iter_mut().zip(self.results.as_chunks::<TILE>().0) {
            let later = leaders.held.map(|action| later[whole(action) as usize]);
            for lane in (0..TILE).step_by(Lanes::<S>::COUNT) {
                let q =
                    q_value(Lanes::load(simd, &rewards[lane..]), Lanes::load(simd, &later[lane..]));
                q.store(&mut leaders.kept[lane..]);
                leaders.offer(simd, lane, Lanes::load(simd, &leaders.held[lane..]), q);
            }
        }
    }

    #[inline(always)]
    fn try_actions<S: Simd>(
        &mut self,
        simd: S,
        field: Field,
        later: &[f64],
        leaders: &mut [Leaders],
        items: &[Item],
    ) {
        for items in items.chunks(CHUNK) {
            let rewards = self.evaluate(&field.reward.joint, field, 0, items);
            for (&(tile, action), rewards) in items.iter().zip(rewards) {
                let (leaders, later) =
                    (&mut leaders[tile as usize], Lanes::splat(simd, later[action as usize]));
                for lane in (0..TILE).step_by(Lanes::<S>::COUNT) {
                    let q = q_value(Lanes::load(simd, &rewards[lane..]), later);
                    leaders.offer(simd, lane, q.constant(action.into()), q);
                }
            }
        }
    }

    /// Keeps the runs whose bound beats the best of some state.
    #[inline(always)]
    fn sift<S: Simd>(
        &mut self,
        simd: S,
        field: Field,
        (level, tops): (usize, &[f64]),
        leaders: &[Leaders],
        items: &[Item],
        survivors: &mut Vec<Item>,
    ) {
        survivors.resize(items.len(), (0, 0));
        let mut count = 0;
        for items in items.chunks(CHUNK) {
            let ceilings = self.evaluate(&field.reward.ceiling, field, level, items);
            for (&(tile, run), ceilings) in items.iter().zip(ceilings) {
                let (best, top) =
                    (&leaders[tile as usize].best, Lanes::splat(simd, tops[run as usize]));
                let mut may_win = false;
                for lane in (0..TILE).step_by(Lanes::<S>::COUNT) {
                    let bound = q_value(Lanes::load(simd, &ceilings[lane..]), top);
                    may_win |= bound.gt(Lanes::load(simd, &best[lane..])).any();
                }
                survivors[count] = (tile, run);
                count += usize::from(may_win);
            }
        }
        survivors.truncate(count);
    }

    /// The reward of each item at level zero, or its bound at another.
    #[inline(always)]
    fn evaluate(
        &mut self,
        function: &Function,
        field: Field,
        level: usize,
        items: &[Item],
    ) -> &[Tile] {
        let (count, sizes) = (items.len() * TILE, function.arguments());
        self.arguments
            .iter_mut()
            .zip(sizes)
            .for_each(|(argument, size)| argument.resize(size * count));
        let [states, ends @ ..] = &mut self.arguments;
        for (slots, feature) in
            states.chunks_exact_mut(count).zip(field.features.chunks(field.tiles))
        {
            for (slot, item) in slots.as_chunks_mut().0.iter_mut().zip(items) {
                *slot = feature[item.0 as usize];
            }
        }
        for (end, features) in ends.iter_mut().zip(&field.tree.levels[level]).take(sizes.len() - 1)
        {
            for (slots, feature) in
                end.chunks_exact_mut(count).zip(features.chunks(field.tree.runs[level]))
            {
                for (slot, item) in slots.as_chunks_mut().0.iter_mut().zip(items) {
                    *slot = [feature[item.1 as usize]; TILE];
                }
            }
        }
        self.results.resize(count);
        let arguments = self.arguments.each_ref().map(|argument| &argument[..]);
        function.eval_block(
            &mut self.workspace,
            count,
            &arguments[..sizes.len()],
            &mut self.results,
        );
        self.results.as_chunks().0
    }
}
