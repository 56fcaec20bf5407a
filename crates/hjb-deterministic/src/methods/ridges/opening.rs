//! The linear law from which training starts, and what its paths say of the problem's sizes.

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
    pub care: Care,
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
        for power in 1..=3 {
            if 16 * fate::count(&outcomes, Fate::Lost) <= outcomes.len() {
                break;
            }
            let other = Policy::lqr(frame.problem, local, 2f64.powi(power));
            let others = estimator.course.costs(&other, states.as_ref(), seed)?;
            if regret(&others, &outcomes) < 0.0 {
                (policy, outcomes, is_lqr) = (other, others, false);
            }
        }
        // Lightly damped paths need longer, or laws are compared by where they were cut off.
        let is_slow = 2 * fate::count(&outcomes, Fate::Unfinished) > outcomes.len();
        let care =
            Care { steps: Care::TRAINING.steps * if is_slow { 4 } else { 1 }, ..Care::TRAINING };

        let mut samples = estimator.gaps(&policy, states.as_ref(), seed, 16.0)?.1;
        let most = quantile(samples.iter().map(|sample| sample.gap), 0.7);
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
            care,
        })
    }
}
