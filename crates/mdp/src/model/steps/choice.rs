//! Each state's best action: the Bellman sweep of a model that is written as a step.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use core_linalg::parallel;
use core_linalg::progress::{self, Cancelled};
use core_linalg::simd::{self, Aligned, Lanes, Simd};
use core_linalg::trace::Workspace;

use super::batch::Batch;
use super::expectation::Slab;
use super::leaders::{self, Leaders, TILE, q_value};
use super::pruning::{Field, Pruning};
use super::schedule::Piece;
use super::stepped::{Plan, Stepped};

/// The states that are searched together. Their features and leaders stay in the first-level cache.
const SEARCHED: usize = 256;

/// One thread's room for choosing.
#[derive(Default)]
struct Chooser {
    batch: Batch,
    leaders: Vec<Leaders>,
    pruning: Pruning,
    starts: Vec<u32>,
    rewards: Aligned<f64>,
    workspace: Workspace,
}

/// The settings of a sweep.
#[derive(Clone, Copy)]
pub(crate) struct Pass {
    pub discount: f64,
    /// How much better than the policy's action another must be to replace it.
    pub margin: f64,
    /// Whether a model that prunes may try only the actions near the policy's. That proves nothing.
    pub is_local: bool,
}

impl Stepped {
    /// Writes the image of `values`, improves `policy`, and returns the number of states that
    /// switch. The image is not finite in a state that has a fault.
    pub fn sweep(
        &self,
        pass: Pass,
        values: &[f64],
        image: &mut [f64],
        policy: &mut [u32],
    ) -> Result<usize, Cancelled> {
        let structure = &self.plan.structure;
        if structure.inward.is_identity() {
            return self.sweep_in_order(pass, values, image, policy);
        }
        let (mut found, mut choices) = (vec![0.0; image.len()], structure.inward.copied(policy));
        let switched = self.sweep_in_order(pass, values, &mut found, &mut choices)?;
        structure.outward.copy(&found, image);
        structure.outward.copy(&choices, policy);
        Ok(switched)
    }

    fn sweep_in_order(
        &self,
        pass: Pass,
        values: &[f64],
        image: &mut [f64],
        policy: &mut [u32],
    ) -> Result<usize, Cancelled> {
        let Plan { structure, schedule, .. } = &*self.plan;
        let mut expectations = self.expectations(pass.discount);
        expectations.load(&structure.ahead, values);
        let tasks = schedule.share_out(image).into_iter().zip(schedule.share_out(policy));
        let (room, switched) = (<(Slab<f64>, Chooser)>::default, AtomicUsize::new(0));
        parallel::try_for_each_with(tasks, self.sweep_work(), room, |(slab, chooser), task| {
            let (((task, images), (_, policies)), mut count) = (task, 0);
            let all = expectations.of(task, slab);
            for ((piece, image), (_, policy)) in images.into_iter().zip(policies) {
                structure.write_starts(piece, &mut chooser.starts);
                for states in self.runs(piece) {
                    progress::report("sweeping", states.start, Some(values.len()))?;
                    let own = states.start - piece.states.start..states.end - piece.states.start;
                    let (image, policy) = (&mut image[own.clone()], &mut policy[own]);
                    leaders::start(policy, &mut chooser.leaders);
                    chooser.choose(self, pass, piece, states.start, task.part(piece, all));
                    count += leaders::finish(
                        &chooser.leaders,
                        &self.of_state[states],
                        pass.margin,
                        image,
                        policy,
                    );
                }
            }
            switched.fetch_add(count, Ordering::Relaxed);
            Ok(())
        })?;
        Ok(switched.into_inner())
    }

    /// Cuts a piece into the runs of states that choose together.
    fn runs(&self, piece: &Piece) -> impl Iterator<Item = Range<usize>> {
        let Range { start, end } = piece.states;
        let group = if self.prunes() { self.plan.structure.ignored_states } else { end - start };
        (start..end).step_by(group).flat_map(move |first| {
            let end = end.min(first + group);
            (first..end).step_by(SEARCHED).map(move |at| at..end.min(at + SEARCHED))
        })
    }
}

impl Chooser {
    /// Finds the leaders of the states from `first` on, given the expectations of their piece.
    fn choose(&mut self, model: &Stepped, pass: Pass, piece: &Piece, first: usize, later: &[f64]) {
        let (structure, reward) = (&model.plan.structure, &model.plan.reward);
        let (tiles, skipped) = (self.leaders.len(), first - piece.states.start);
        let padded = first..first + tiles * TILE;
        let features = match reward.state_features.outputs() {
            0 => &[],
            _ => self.batch.on(&reward.state_features, &structure.order, padded, model.period),
        };
        if model.prunes() {
            if skipped.is_multiple_of(structure.ignored_states) {
                let later = &later[self.starts[skipped] as usize..];
                let with_reward = |(action, own)| later[structure.offset(piece, action)] + own;
                self.pruning.load(&model.tree, model.of_action.iter().enumerate().map(with_reward));
            }
            let field =
                Field { reward, tree: &model.tree, features: features.as_chunks().0, tiles };
            return match pass.is_local {
                true => self.pruning.climb(field, &mut self.leaders),
                false => self.pruning.search(field, &mut self.leaders),
            };
        }
        self.starts.resize(self.starts.len().max(skipped + tiles * TILE), 0);
        let (starts, actions) = (self.starts[skipped..].as_chunks().0, model.of_action.len());
        self.rewards.resize(tiles * TILE);
        self.rewards.fill(0.0);
        for (action, &own) in model.of_action.iter().enumerate() {
            if reward.has_joint_part {
                let of_action: Vec<f64> =
                    model.tree.features().iter().skip(action).step_by(actions).copied().collect();
                reward.joint.eval_block(
                    &mut self.workspace,
                    tiles * TILE,
                    &[features, &of_action],
                    &mut self.rewards,
                );
            }
            let offer = Offer { action, own, later: &later[structure.offset(piece, action)..] };
            simd::dispatch!(|simd| offer.make(simd, starts, &self.rewards, &mut self.leaders));
        }
    }
}

/// One action, with its own reward and the expectations from its offset on.
#[derive(Clone, Copy)]
struct Offer<'o> {
    action: usize,
    own: f64,
    later: &'o [f64],
}

impl Offer<'_> {
    #[inline(always)]
    fn make<S: Simd>(
        self,
        simd: S,
        starts: &[[u32; TILE]],
        rewards: &[f64],
        leaders: &mut [Leaders],
    ) {
        let (action, own) = (Lanes::splat(simd, self.action as f64), Lanes::splat(simd, self.own));
        for ((leaders, starts), rewards) in
            leaders.iter_mut().zip(starts).zip(rewards.as_chunks::<TILE>().0)
        {
            let mut later = [0.0; TILE];
            for lane in 0..TILE {
                later[lane] = self.later[starts[lane] as usize];
            }
            for lane in (0..TILE).step_by(Lanes::<S>::COUNT) {
                let q = q_value(
                    Lanes::load(simd, &rewards[lane..]),
                    Lanes::load(simd, &later[lane..]) + own,
                );
                leaders.offer(simd, lane, action, q);
                let is_held = Lanes::load(simd, &leaders.held[lane..]).eq(action);
                is_held
                    .select(q, Lanes::load(simd, &leaders.kept[lane..]))
                    .store(&mut leaders.kept[lane..]);
            }
        }
    }
}
