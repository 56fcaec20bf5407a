//! What one step of policy iteration would save, and the points of the paths at which it would.
//!
//! Policy iteration converges quadratically, so one step's saving is nearly the whole gap to the
//! best law on the same route.

use core_linalg::dynamics::Resolvents;
use core_linalg::progress::Cancelled;
use core_linalg::random::{Stream, derive};
use core_linalg::simd::axpy;
use faer::{Mat, MatRef};

use super::adjoint::{self, Node, Step};
use super::closed_loop::ClosedLoop;
use super::course::{BLOCK, Care, Course};
use super::fate::{Fate, Outcome};
use super::rollout::Rollout;
use super::walk::Walk;
use crate::batch::{self, LANES};
use crate::law::{Policy, Scratch};
use crate::local::frame::Frame;
use crate::{Error, Feature, Problem};

/// About the most numbers that are recorded along one path, which bounds the memory.
const TAPE: usize = 200_000;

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
    /// The discounted time that the point stands for, divided by the stake of its path.
    pub weight: f64,
    /// The estimated gap of its path.
    pub gap: f64,
}

/// The outcomes of a block, its steps, the adjoint at each, and what is left of its random stream.
type Followed = (Vec<Outcome>, Vec<Step>, Vec<Node>, Stream);

/// Follows paths forwards, and the gradient of their cost back.
pub struct Estimator<'a> {
    pub course: Course<'a>,
    backward: Option<Resolvents>,
}

impl<'a> Estimator<'a> {
    /// Whether the problem is the survey's, and the policy is linear or minimises its Hamiltonian.
    pub fn takes(problem: &Problem, policy: &Policy) -> bool {
        if problem.require("", &[Feature::Noise, Feature::Reward]).is_err() {
            return false;
        }
        if !matches!(policy, Policy::Network(..) | Policy::Grid(..)) {
            return matches!(policy, Policy::Linear(..));
        }
        let (x, mut scratch) = (problem.region().sample(LANES, 0), Scratch::default());
        let [mut own, mut best] = [(); 2].map(|()| vec![0.0; problem.controls() * LANES]);
        policy.control(&x, &mut own, &mut scratch);
        problem.evaluator().minimize(&x, &scratch.costates, &mut best);
        let scales = batch::repeat(&problem.scales().controls, LANES);
        let mut controls = own.iter().zip(best).zip(scales);
        controls.all(|((own, best), scale)| (own - best).abs() <= 1e-6 * scale)
    }

    pub fn new(frame: &'a Frame<'a>, care: Care) -> Result<Self, Error> {
        let steps =
            care.steps.min((TAPE / 2 / frame.problem.states()).next_power_of_two().max(2048));
        let backward = frame
            .is_stiff()
            .then(|| Resolvents::new(frame.jacobian.clone(), adjoint::GAMMA, 0.1 / frame.fastest));
        Ok(Self { course: Course::new(frame, Care { steps, ..care })?, backward })
    }

    /// The best estimate of the gap from each row of `starts`.
    pub fn best_gaps(
        &self,
        policy: &Policy,
        starts: MatRef<f64>,
        seed: u64,
    ) -> Result<Vec<f64>, Cancelled> {
        let (frame, is_noisy) = (self.course.frame, self.course.frame.problem.sources() > 0);
        let starts = starts.subcols(0, policy.states());
        let (outcomes, mut samples) = self.gaps(policy, starts, seed, f64::from(is_noisy))?;
        samples.retain(|sample| sample.gap > 0.0 && sample.gap < 1.0);
        let share = if samples.is_empty() {
            1.0
        } else {
            self.unbiased_share(policy, &samples, derive(seed, 1))?
        };
        let mut gaps: Vec<f64> = outcomes.iter().map(|outcome| share * outcome.gap).collect();
        if matches!(policy, Policy::Grid(..)) && !is_noisy {
            // Beside a kink the adjoint explodes. There the grid's own value is the better estimate.
            for ((gap, outcome), value) in gaps.iter_mut().zip(outcomes).zip(policy.values(starts))
            {
                *gap = gap.min((outcome.cost + frame.resting_cost() - value).abs() / outcome.stake);
            }
        }
        Ok(gaps)
    }

    /// The outcomes with their gaps, and about `samples` points of each path that is not lost.
    pub fn gaps(
        &self,
        policy: &Policy,
        starts: MatRef<f64>,
        seed: u64,
        samples: f64,
    ) -> Result<(Vec<Outcome>, Vec<Sample>), Cancelled> {
        let blocks = self.course.in_blocks(policy, starts, seed, |starts, stream| {
            let (mut outcomes, tape, nodes, mut stream) = self.follow(policy, starts, stream)?;
            let savings = integrate(&tape, |k, lane| nodes[k].excess[lane]);
            for (outcome, saving) in outcomes.iter_mut().zip(savings) {
                let is_known = outcome.fate != Fate::Lost && saving.is_finite();
                outcome.gap =
                    if is_known { saving.max(0.0) / outcome.stake } else { f64::INFINITY };
            }
            let samples =
                draw_samples(self.course.frame, &outcomes, &tape, &nodes, samples, &mut stream);
            Ok((outcomes, samples))
        })?;
        let (outcomes, samples): (Vec<_>, Vec<_>) = blocks.into_iter().unzip();
        Ok((outcomes.concat(), samples.into_iter().flatten().collect()))
    }

    /// The share of the excess at `samples` that is not due to the noise on the paths after them.
    ///
    /// The excess is about the square of the costate's error, so one path's estimate is too high
    /// by its variance. The product of the errors along two independent paths is not.
    fn unbiased_share(
        &self,
        policy: &Policy,
        samples: &[Sample],
        seed: u64,
    ) -> Result<f64, Cancelled> {
        let starts = Mat::from_fn(samples.len(), policy.states(), |s, i| samples[s].state[i]);
        let firsts = self.course.in_blocks(policy, starts.as_ref(), seed, |starts, stream| {
            Ok(self.follow(policy, starts, stream)?.2.swap_remove(0))
        })?;
        let (mut system, mut products, mut squares) =
            (ClosedLoop::new(&self.course, policy, Vec::new()), 0.0, 0.0);
        for (samples, second) in samples.chunks(BLOCK).zip(firsts) {
            let collect = |field: fn(&Sample) -> &[f64]| {
                let rows =
                    Mat::from_fn(samples.len(), starts.ncols(), |s, i| field(&samples[s])[i]);
                batch::padded(rows.as_ref())
            };
            let (x, mut middle) =
                (collect(|sample| &sample.state), collect(|sample| &sample.costate));
            middle.iter_mut().zip(&second.costates).for_each(|(a, &b)| *a = a.midpoint(b));
            let mut rates = vec![0.0; x.len() + second.excess.len()];
            system.evaluate(&[], &x, &mut rates);
            let middle = adjoint::excess(&mut system, &x, &rates, &middle);
            for (s, sample) in samples.iter().enumerate() {
                let mean = sample.excess.midpoint(second.excess[s]);
                // Each sample is weighted back by its gap, since it was drawn by its excess. A
                // second path that is an outlier is left out.
                if second.excess[s] * sample.weight < 30.0 * sample.gap {
                    products += sample.weight * (2.0 * middle[s] - mean) / sample.gap;
                    squares += sample.weight * sample.excess / sample.gap;
                }
            }
        }
        Ok(if squares > 0.0 { (products / squares).clamp(0.1, 1.0) } else { 1.0 })
    }

    /// Follows a block forwards, and its adjoint backwards.
    fn follow(
        &self,
        policy: &Policy,
        starts: MatRef<f64>,
        stream: Stream,
    ) -> Result<Followed, Cancelled> {
        // The state of each path, and the length of its last step.
        let (mut tape, mut states, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        let mut record = |Walk { paths, lanes, kicks, .. }: &Walk, emphasis: f64| {
            if states.is_empty() {
                return (states, lengths) = (paths.state.clone(), paths.taken.clone());
            }
            let (from, mut to) =
                (batch::gather(&states, lengths.len(), lanes), paths.state.clone());
            batch::scatter(&mut states, lengths.len(), lanes, &to);
            axpy(&mut to[..kicks.len()], -1.0, kicks);
            let mut weights = paths.taken.clone();
            for (lane, weight) in weights.iter_mut().enumerate().filter(|entry| *entry.1 > 0.0) {
                let before = std::mem::replace(&mut lengths[lanes[lane]], *weight);
                *weight = emphasis
                    * self.course.discount(paths.time[lane] - *weight)
                    * before.midpoint(*weight);
            }
            tape.push(Step {
                paths: lanes.clone(),
                lengths: paths.taken.clone(),
                weights,
                from,
                to,
                kicks: kicks.clone(),
            });
        };
        let Rollout { mut walk, outcomes, .. } =
            Rollout::run(&self.course, policy, starts, stream, &mut record)?;
        let nodes =
            adjoint::solve(self.course.frame, &mut walk.system, self.backward.as_ref(), &tape)?;
        Ok((outcomes, tape, nodes, walk.stream))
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

/// Draws points from the paths: half by their distance from the origin, half by the policy's error.
fn draw_samples(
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
    // A stiff problem's paths leave their starts at once. The first point gets extra weight,
    // because the law must be right there too.
    let (mut samples, mut first_weights) = (Vec::new(), vec![0.05 / frame.slowest; outcomes.len()]);
    for ((step, node), distances) in tape.iter().zip(nodes).zip(&distances) {
        for (lane, &path) in step.paths.iter().enumerate() {
            let Some(&Outcome { stake, gap, .. }) = outcomes.get(path) else { continue };
            if step.weights[lane] == 0.0 {
                continue;
            }
            let weight = step.weights[lane] + std::mem::take(&mut first_weights[path]);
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
