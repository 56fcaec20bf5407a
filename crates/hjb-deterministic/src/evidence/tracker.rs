//! The outcomes of a policy from many starts.

use core_linalg::parallel;
use core_linalg::progress::Cancelled;
use core_linalg::random::Stream;
use faer::MatRef;

use super::course::{BLOCK, Course};
use super::fate::Outcome;
use super::rollout::Rollout;
use super::walk::Walk;
use crate::batch;
use crate::law::Policy;

/// A trail holds no more points than this, and drops every other to make room.
const TRAIL: usize = 512;

/// Points along a path.
#[derive(Clone, Default)]
pub struct Trail {
    pub times: Vec<f64>,
    /// A row for each time.
    pub states: Vec<f64>,
    pub controls: Vec<f64>,
    /// The largest value of each limit, or zero, and then the size of each final constraint.
    pub breaches: Vec<f64>,
    /// The points seen, and how many times their spacing has been doubled.
    seen: usize,
    doublings: u32,
}

impl Trail {
    pub fn is_finite(&self) -> bool {
        self.states.iter().chain(&self.controls).all(|entry| entry.is_finite())
    }

    fn note(&mut self, walk: &Walk, lane: usize) {
        if self.times.len() == TRAIL {
            for list in [&mut self.times, &mut self.states, &mut self.controls] {
                *list = list.chunks(list.len() / TRAIL).step_by(2).flatten().copied().collect();
            }
            self.doublings += 1;
        }
        if self.seen.is_multiple_of(1 << self.doublings) {
            self.times.push(walk.paths.time[lane]);
            self.states.extend(batch::sample(&walk.paths.state, walk.live.len(), lane));
            self.controls.extend(batch::sample(&walk.system.controls, walk.live.len(), lane));
        }
        self.seen += 1;
    }
}

impl Course<'_> {
    /// What `job` makes of each block of the rows of `cases`, given the block's own noise.
    pub(super) fn in_blocks<T: Send>(
        &self,
        policy: &Policy,
        cases: MatRef<f64>,
        seed: u64,
        job: impl Fn(MatRef<f64>, Stream) -> Result<T, Cancelled> + Sync,
    ) -> Result<Vec<T>, Cancelled> {
        let total = cases.nrows();
        let work = 200.0 * total as f64 * (self.frame.problem.evaluation_cost() + policy.cost());
        parallel::try_map((0..total).step_by(BLOCK), work, |first| {
            job(cases.subrows(first, BLOCK.min(total - first)), Stream::new(seed, first as u64))
        })
    }

    /// The outcome from each row of `cases`, which holds a state and then the parameters.
    pub fn costs(
        &self,
        policy: &Policy,
        cases: MatRef<f64>,
        seed: u64,
    ) -> Result<Vec<Outcome>, Cancelled> {
        let blocks = self.in_blocks(policy, cases, seed, |cases, stream| {
            Ok(Rollout::run(self, policy, cases, stream, &mut |_, _| ())?.outcomes)
        })?;
        Ok(blocks.concat())
    }

    /// The same with the paths.
    pub fn trails(
        &self,
        policy: &Policy,
        cases: MatRef<f64>,
        seed: u64,
    ) -> Result<(Vec<Outcome>, Vec<Trail>), Cancelled> {
        let blocks = self.in_blocks(policy, cases, seed, |cases, stream| {
            let mut trails = vec![Trail::default(); cases.nrows()];
            let is_clocked = self.frame.problem.clock().period().is_some();
            let mut tick = None;
            let mut note = |walk: &Walk, _| {
                if is_clocked && std::mem::replace(&mut tick, walk.next_tick()) == walk.next_tick()
                {
                    return;
                }
                for lane in walk.live_lanes() {
                    let trail = &mut trails[walk.lanes[lane]];
                    if is_clocked || trail.seen == 0 || walk.paths.taken[lane] > 0.0 {
                        trail.note(walk, lane);
                    }
                }
            };
            let Rollout { walk, outcomes, .. } =
                Rollout::run(self, policy, cases, stream, &mut note)?;
            trails.iter_mut().zip(walk.breaches).for_each(|(trail, own)| trail.breaches = own);
            Ok((outcomes, trails))
        })?;
        let (outcomes, trails): (Vec<_>, Vec<_>) = blocks.into_iter().unzip();
        Ok((outcomes.concat(), trails.concat()))
    }
}
