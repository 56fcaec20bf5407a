//! How much of a fitted policy is the noise of its draws.
//!
//! Fitted iteration replays one sample of noise, so its policies settle whether or not that sample was
//! large enough. Going on with fresh noise at each step shows how far they would wander.

use core_linalg::random::derive;
use faer::Mat;

use super::sampled::{Guide, Sampled};
use super::spread::{median, relative_gain};
use super::{Actions, FittedPolicy};
use crate::Error;

/// The policies whose scatter is measured.
const REPLICAS: usize = 6;

/// The standard error of a usual state's action, as a share of its range, above which it is in doubt.
const DOUBTFUL: f64 = 0.01;

/// The factor on the draws for a policy in doubt, and the steps in which it forgets the earlier ones.
const MORE_DRAWS: usize = 8;
const FORGETTING: usize = 2;

/// The relative loss of return at which a less noisy policy is refused, as beside a cliff.
const CLEAR_LOSS: f64 = 0.01;

/// A policy, the values that it was chosen by, and its return from each state.
pub(super) struct Candidate {
    pub policy: FittedPolicy,
    guide: Guide,
    pub returns: Vec<f64>,
}

impl Candidate {
    pub fn new(problem: &Sampled, policy: FittedPolicy, guide: Guide) -> Result<Self, Error> {
        Ok(Self { returns: problem.returns(&policy, &guide, problem.horizon())?, policy, guide })
    }

    /// The next policies of policy iteration, each from fresh noise, and the last one's guide.
    fn successors(
        &self,
        problem: &mut Sampled,
        count: usize,
    ) -> Result<(Vec<FittedPolicy>, Guide), Error> {
        let (mut policies, mut guide) = (Vec::<FittedPolicy>::new(), self.guide.clone());
        for _ in 0..count {
            problem.seed = derive(problem.seed, 3);
            let last = policies.last().unwrap_or(&self.policy);
            guide = problem.guide(&problem.returns(last, &guide, problem.lengths()[1])?)?;
            policies.push(problem.improved_policy(&guide)?);
        }
        Ok((policies, guide))
    }
}

/// The standard error of each state's action. If that is large and it `may_improve`, a policy from more
/// draws takes the place of the one that was `found`.
pub(super) fn resolve(
    problem: &mut Sampled,
    found: Candidate,
    may_improve: bool,
) -> Result<(Candidate, Mat<f64>), Error> {
    let actions = found.policy.actions(problem.states())?;
    if problem.is_random != Some(true) {
        return Ok((found, Mat::zeros(actions.nrows(), actions.ncols())));
    }
    let replicas = found.successors(problem, REPLICAS)?.0;
    let errors = scatter(problem, &found.policy, &replicas)?;
    let Actions::Continuous { low, high } = problem.actions else { return Ok((found, errors)) };
    let is_doubtful = |j: usize| {
        let usual = median(actions.col(j).iter().map(|action| action.abs()));
        median(errors.col(j).iter().copied()) > DOUBTFUL * (high[j] - low[j]).min(4.0 * usual)
    };
    if !may_improve || !(0..low.len()).any(is_doubtful) {
        return Ok((found, errors));
    }

    problem.draws = problem.draws.saturating_mul(MORE_DRAWS);
    let (replicas, guide) = found.successors(problem, FORGETTING + REPLICAS)?;
    let mut mean = Mat::zeros(actions.nrows(), actions.ncols());
    for replica in &replicas[FORGETTING..] {
        mean += replica.fit.predict(problem.states())? / REPLICAS as f64;
    }
    let policy = FittedPolicy { fit: problem.fitter.fit(mean.as_ref())?, ..found.policy.clone() };
    let rival = problem.returns(&found.policy, &guide, problem.horizon())?;
    let better = Candidate::new(problem, policy, guide)?;
    if relative_gain(&rival, &better.returns) < -CLEAR_LOSS {
        return Ok((found, errors));
    }
    let errors = scatter(problem, &better.policy, &replicas[FORGETTING..])?;
    Ok((better, errors))
}

/// The root mean square of the `replicas`' distances from `policy`, at each state.
fn scatter(
    problem: &Sampled,
    policy: &FittedPolicy,
    replicas: &[FittedPolicy],
) -> Result<Mat<f64>, Error> {
    let own = policy.actions(problem.states())?;
    let others = replicas.iter().map(|replica| replica.actions(problem.states()));
    let others = others.collect::<Result<Vec<_>, _>>()?;
    Ok(Mat::from_fn(own.nrows(), own.ncols(), |i, j| {
        let length =
            others.iter().fold(0.0, |length: f64, other| length.hypot(other[(i, j)] - own[(i, j)]));
        length / (others.len() as f64).sqrt()
    }))
}
