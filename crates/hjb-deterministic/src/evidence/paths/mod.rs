//! Closed-loop paths: their fates and costs, and the gradient of the cost along them.

mod adjoint;
mod closed_loop;
pub mod noise;
mod rest;
mod rollout;
mod stepper;
mod stiffness;

use core_linalg::parallel;
use core_linalg::progress::Cancelled;
use core_linalg::random::Stream;
use faer::{Mat, MatRef};

use crate::batch;
use crate::law::Policy;
use crate::local::frame::Frame;
use adjoint::Node;
pub use closed_loop::ClosedLoop;
pub use rollout::{Care, Fate, Outcome};
use rollout::{Rollout, Step};
pub use stepper::{Paths, Stepper};
use stiffness::Resolvents;

/// The paths that step together.
pub const BLOCK: usize = 64;

/// A path with a larger gap than this gives no samples.
const WILD: f64 = 1e6;

/// A point of a path, with the gradient of the cost there.
pub struct Sample {
    pub state: Vec<f64>,
    pub control: Vec<f64>,
    pub costate: Vec<f64>,
    /// The costate less the one that the policy used, and what that cost in the Hamiltonian.
    pub error: Vec<f64>,
    pub excess: f64,
    /// The discounted time that the point stands for, over the stake of its path.
    pub weight: f64,
    /// The estimated gap of its path.
    pub gap: f64,
}

/// Follows paths under any policy, with a given care.
pub struct Tracker<'a> {
    frame: &'a Frame<'a>,
    care: Care,
    stepper: Stepper<'a>,
    backward: Option<Resolvents>,
}

impl<'a> Tracker<'a> {
    pub fn new(frame: &'a Frame<'a>, care: Care) -> Self {
        // Recorded steps are kept for the adjoint, so large problems are allowed fewer.
        let care = Care { steps: care.steps.min(1000 + 100_000 / frame.scales.len()), ..care };
        // Errors of the steps are soon forgotten among the kicks of noise.
        let tolerance = care.tolerance * if frame.problem.noise().is_some() { 10.0 } else { 1.0 };
        let (stepper, backward) =
            (Stepper::new(frame, tolerance), Resolvents::new(frame, adjoint::GAMMA));
        Self { frame, care, stepper, backward }
    }

    /// The outcome from each row of `starts`, without an estimate of its gap.
    pub fn costs(
        &self,
        policy: &Policy,
        starts: MatRef<f64>,
        seed: u64,
    ) -> Result<Vec<Outcome>, Cancelled> {
        let blocks = self.follow(policy, starts, seed, false, |_, outcomes, _, _| Ok(outcomes))?;
        Ok(blocks.concat())
    }

    /// The outcomes with their gaps, and about `samples` points of each path that is not lost.
    pub fn gaps(
        &self,
        policy: &Policy,
        starts: MatRef<f64>,
        seed: u64,
        samples: f64,
    ) -> Result<(Vec<Outcome>, Vec<Sample>), Cancelled> {
        let blocks =
            self.follow(policy, starts, seed, true, |system, mut outcomes, tape, stream| {
                let nodes = adjoint::solve(self.frame, system, self.backward.as_ref(), tape)?;
                estimate_gaps(&mut outcomes, tape, &nodes);
                let samples = thin(self.frame, &outcomes, tape, &nodes, samples, stream);
                Ok((outcomes, samples))
            })?;
        let (outcomes, samples): (Vec<_>, Vec<_>) = blocks.into_iter().unzip();
        Ok((outcomes.concat(), samples.into_iter().flatten().collect()))
    }

    /// The share of the excess at `samples` that is no accident of the noise that followed them.
    ///
    /// The excess is about the square of the costate's error, so one path's estimate is too high
    /// by its variance. The product of the errors along two independent paths is not.
    pub fn real_share(
        &self,
        policy: &Policy,
        samples: &[Sample],
        seed: u64,
    ) -> Result<f64, Cancelled> {
        let starts = Mat::from_fn(samples.len(), policy.states(), |s, i| samples[s].state[i]);
        let firsts = self.follow(policy, starts.as_ref(), seed, true, |system, _, tape, _| {
            Ok(adjoint::solve(self.frame, system, self.backward.as_ref(), tape)?.swap_remove(0))
        })?;
        let (mut system, mut products, mut squares) =
            (ClosedLoop::new(self.frame.problem, policy), 0.0, 0.0);
        for (samples, second) in samples.chunks(BLOCK).zip(firsts) {
            let [x, mut middle] =
                [|s: &Sample, i: usize| s.state[i], |s: &Sample, i: usize| s.costate[i]].map(
                    |entry| {
                        batch::padded(
                            Mat::from_fn(samples.len(), starts.ncols(), |s, i| {
                                entry(&samples[s], i)
                            })
                            .as_ref(),
                        )
                    },
                );
            middle.iter_mut().zip(&second.costates).for_each(|(a, &b)| *a = a.midpoint(b));
            let mut rates = vec![0.0; x.len() + second.excess.len()];
            system.evaluate(&x, &mut rates);
            let middle = system.excess(&x, &rates, &middle);
            for (s, sample) in samples.iter().enumerate() {
                let mean = sample.excess.midpoint(second.excess[s]);
                // The samples were drawn by their own excess, and a wild second path says nothing.
                if second.excess[s] * sample.weight < 30.0 * sample.gap {
                    products += sample.weight * (2.0 * middle[s] - mean) / sample.gap;
                    squares += sample.weight * sample.excess / sample.gap;
                }
            }
        }
        Ok(if squares > 0.0 { (products / squares).clamp(0.1, 1.0) } else { 1.0 })
    }

    /// What `read` makes of each block's outcomes, and of its steps if they are to be recorded.
    fn follow<T: Send>(
        &self,
        policy: &Policy,
        starts: MatRef<f64>,
        seed: u64,
        record: bool,
        read: impl Fn(&mut ClosedLoop, Vec<Outcome>, &[Step], &mut Stream) -> Result<T, Cancelled>
        + Sync,
    ) -> Result<Vec<T>, Cancelled> {
        let (frame, total) = (self.frame, starts.nrows());
        let work = 200.0 * total as f64 * (frame.problem.evaluation_cost() + policy.cost());
        parallel::try_map((0..total).step_by(BLOCK), work, |first| {
            let count = BLOCK.min(total - first);
            let (mut system, mut stream) =
                (ClosedLoop::new(frame.problem, policy), Stream::new(seed, first as u64));
            let states = batch::padded(starts.subrows(first, count));
            let rollout =
                Rollout::new(frame, &self.stepper, &mut system, self.care, states, record);
            let (mut outcomes, tape) = rollout.run(&mut stream)?;
            outcomes.truncate(count);
            read(&mut system, outcomes, &tape, &mut stream)
        })
    }
}

/// The integral along each path of a quantity that is known at the start of each step.
fn integrate(tape: &[Step], mut integrand: impl FnMut(usize, usize) -> f64) -> Vec<f64> {
    let mut totals = vec![0.0; tape[0].paths.len()];
    for (k, step) in tape.iter().enumerate() {
        for (lane, &weight) in step.weights.iter().enumerate().filter(|entry| *entry.1 > 0.0) {
            totals[step.paths[lane]] += weight * integrand(k, lane);
        }
    }
    totals
}

/// One step of policy iteration would save the integral of the excess, and it converges so fast
/// that this is nearly all there is to save.
fn estimate_gaps(outcomes: &mut [Outcome], tape: &[Step], nodes: &[Node]) {
    for (outcome, saving) in
        outcomes.iter_mut().zip(integrate(tape, |k, lane| nodes[k].excess[lane]))
    {
        let is_known = outcome.fate != Fate::Lost && saving.is_finite();
        outcome.gap = if is_known { saving.max(0.0) / outcome.stake } else { f64::INFINITY };
    }
}

/// Draws points from the paths: half by how far out they are, half by how wrong the policy is.
fn thin(
    frame: &Frame,
    outcomes: &[Outcome],
    tape: &[Step],
    nodes: &[Node],
    per_path: f64,
    stream: &mut Stream,
) -> Vec<Sample> {
    let distances: Vec<Vec<f64>> = tape.iter().map(|step| frame.distances(&step.from)).collect();
    let travel = integrate(tape, |k, lane| distances[k][lane].powi(2));
    // Paths on which the law is poor get more points.
    let need = |gap: f64| gap.min(0.1).sqrt() + 1e-9;
    let usual =
        outcomes.iter().map(|outcome| need(outcome.gap)).sum::<f64>() / outcomes.len() as f64;
    // Paths leave a stiff problem's region at once, but the law must be right there too.
    let (mut samples, mut lingering) = (Vec::new(), vec![0.05 / frame.slowest; outcomes.len()]);
    for ((step, node), distances) in tape.iter().zip(nodes).zip(&distances) {
        for (lane, &path) in step.paths.iter().enumerate() {
            let Some(&Outcome { stake, gap, .. }) = outcomes.get(path) else { continue };
            if step.weights[lane] == 0.0 {
                continue;
            }
            let weight = step.weights[lane] + std::mem::take(&mut lingering[path]);
            let excess = node.excess[lane].max(0.0);
            let share = distances[lane].powi(2) / travel[path] + excess / (stake * (gap + 1e-9));
            let chance = 0.5 * per_path * (0.25 + 0.75 * need(gap) / usual) * weight * share;
            if gap < WILD && stream.uniform() < chance {
                let pick = |batch: &[f64]| batch::sample(batch, step.paths.len(), lane).collect();
                samples.push(Sample {
                    state: pick(&step.from),
                    control: pick(&node.controls),
                    costate: pick(&node.costates),
                    error: pick(&node.errors),
                    excess,
                    weight: weight / (chance.min(1.0) * stake),
                    gap,
                });
            }
        }
    }
    samples
}

/// How much dearer `new` is than `old`: the mean logarithm of the ratio of their costs, in which a
/// lost path counts as a ratio of `e²`.
pub fn regret(new: &[Outcome], old: &[Outcome]) -> f64 {
    let ratio = |(new, old): (&Outcome, &Outcome)| new.log_ratio(old).clamp(-2.0, 2.0);
    new.iter().zip(old).map(ratio).sum::<f64>() / new.len() as f64
}

/// The number of paths with this fate.
pub fn count(outcomes: &[Outcome], fate: Fate) -> usize {
    outcomes.iter().filter(|outcome| outcome.fate == fate).count()
}

/// The least value that a `share` of `values` do not exceed.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let rank = ((share * values.len() as f64).ceil() as usize).max(1);
    values.get(rank - 1).copied().unwrap_or(f64::INFINITY)
}
