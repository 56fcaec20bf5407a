//! The linear law from which training starts, and what its paths say of the problem's sizes.

use super::settings::{self, SETTINGS};
use crate::evidence::course::{BLOCK, Care};
use crate::evidence::fate::{self, Fate, Outcome, quantile, regret};
use crate::evidence::improvement::Estimator;
use crate::evidence::starts::{COMPARISON, Starts};
use crate::law::Policy;
use crate::local::frame::Frame;
use crate::{Error, Linearization};

pub struct Opening<'a> {
    pub frame: Frame<'a>,
    pub policy: Policy,
    /// Whether the policy has the regulator's own gain.
    pub is_lqr: bool,
    /// The steps and the stake of a typical path.
    pub steps: f64,
    pub stake: f64,
}

pub fn typical_steps(outcomes: &[Outcome]) -> f64 {
    quantile(outcomes.iter().map(|outcome| outcome.steps as f64), 0.5)
}

impl<'a> Opening<'a> {
    /// The LQR or, where that loses many states and a higher gain does better, that gain.
    pub fn new(frame: &Frame<'a>, local: &Linearization, starts: &Starts) -> Result<Self, Error> {
        let estimator = Estimator::new(frame, Care::TRAINING)?;
        let (states, seed) = (starts.draw(BLOCK, COMPARISON), starts.seed(COMPARISON));
        let (mut policy, mut is_lqr) = (Policy::lqr(frame.problem, local, 1.0), true);
        let mut outcomes = estimator.course.costs(&policy, states.as_ref(), seed)?;
        for power in 1..=SETTINGS.opening.doublings {
            if fate::count(&outcomes, Fate::Lost) as f64
                <= SETTINGS.opening.losses * outcomes.len() as f64
            {
                break;
            }
            let other = Policy::lqr(frame.problem, local, 2f64.powi(power));
            let others = estimator.course.costs(&other, states.as_ref(), seed)?;
            if regret(&others, &outcomes) < 0.0 {
                (policy, outcomes, is_lqr) = (other, others, false);
            }
        }
        let settings::Opening { points: per_path, believed, .. } = SETTINGS.opening;
        let mut samples = estimator.gaps(&policy, states.as_ref(), seed, per_path)?.1;
        let most = quantile(samples.iter().map(|sample| sample.gap), believed);
        samples.retain(|sample| sample.gap <= most);
        let entries = (0..states.ncols()).flat_map(|i| samples.iter().map(move |s| s.state[i]));
        let wide = (samples.len() >= BLOCK).then(|| frame.widened(&entries.collect::<Vec<_>>()));
        let stakes = outcomes.iter().map(|outcome| outcome.stake).filter(|stake| stake.is_finite());
        Ok(Self {
            frame: wide.flatten().unwrap_or_else(|| frame.clone()),
            steps: typical_steps(&outcomes),
            stake: quantile(stakes, 0.5),
            policy,
            is_lqr,
        })
    }
}
