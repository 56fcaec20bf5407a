//! Estimates the sampling error of a fitted policy, and reduces it if it is large.
//!
//! Fitted iteration replays one sample of noise, so it converges whether or not that sample was
//! large enough. A few more iterations, each with fresh noise, show how much the policy depends on
//! it.

use core_linalg::random::derive;
use faer::Mat;

use super::sampled::{Guide, Sampled};
use super::spread::{median, relative_gain};
use super::{Actions, FittedPolicy};
use crate::Error;

/// The policies whose scatter is measured.
const REPLICAS: usize = 6;

/// The median standard error of an action, as a share of its range, above which more draws are
/// taken.
const NOISY: f64 = 0.01;

/// The factor by which the draws then grow, and the iterations that are discarded while the earlier
/// noise fades.
const MORE_DRAWS: usize = 8;
const BURN_IN: usize = 2;

/// The policy from more draws is refused if it loses this share of the return, as it can near a
/// discontinuity.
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
    let is_noisy = |j: usize| {
        let usual = median(actions.col(j).iter().map(|action| action.abs()));
        median(errors.col(j).iter().copied()) > NOISY * (high[j] - low[j]).min(4.0 * usual)
    };
    if !may_improve || !(0..low.len()).any(is_noisy) {
        return Ok((found, errors));
    }

    problem.draws = problem.draws.saturating_mul(MORE_DRAWS);
    let (replicas, guide) = found.successors(problem, BURN_IN + REPLICAS)?;
    let mut mean = Mat::zeros(actions.nrows(), actions.ncols());
    for replica in &replicas[BURN_IN..] {
        mean += replica.fit.predict(problem.states())? / REPLICAS as f64;
    }
    let policy = FittedPolicy { fit: problem.fitter.fit(mean.as_ref())?, ..found.policy.clone() };
    let rival = problem.returns(&found.policy, &guide, problem.horizon())?;
    let better = Candidate::new(problem, policy, guide)?;
    if relative_gain(&rival, &better.returns) < -CLEAR_LOSS {
        return Ok((found, errors));
    }
    let errors = scatter(problem, &better.policy, &replicas[BURN_IN..])?;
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
