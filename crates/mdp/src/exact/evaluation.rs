//! Evaluates one policy after another: by sweeps while they contract, then by a linear solver.

use core_linalg::progress::{self, Cancelled};

use super::policy::{PolicyMatrix, PolicyOperator};
use super::{Operator, ordering};
use crate::model::Model;
use crate::span::Span;
use crate::sparse::{Resolvent, System};

/// The least gap between 1 and the discount of a linear solve, which must not be singular.
pub(crate) const LEAST_DAMPING: f64 = 1e-11;

pub(crate) struct Evaluation {
    pub copy: PolicyMatrix,
    resolvent: Resolvent,
    /// The states from best to worst, when they were last sorted.
    pub ranking: Vec<u32>,
    /// The constant by which the policy's operator still moves the values.
    pub gain: f64,
    /// Whether sweeps may be extrapolated.
    pub leaps: bool,
}

impl Evaluation {
    pub fn new(model: &Model) -> Self {
        let size = 12.0 * model.index.entries as f64 + 20.0 * model.rows() as f64;
        let resolvent = Resolvent::new(size.max(64e6));
        Self { copy: PolicyMatrix::default(), resolvent, ranking: vec![], gain: 0.0, leaps: true }
    }

    /// Sweeps until a further change would span at most `goal`, or `most` times.
    pub fn relax(
        &mut self,
        operator: Operator,
        policy: &[u32],
        values: &mut Vec<f64>,
        scratch: &mut Vec<f64>,
        goal: f64,
        most: usize,
    ) -> Result<usize, Cancelled> {
        let model = operator.model;
        let copied = PolicyMatrix::fits(model) && !model.is_dense();
        if copied {
            self.copy.load(model, policy);
        }
        let chain = PolicyOperator::new(operator, policy, copied.then_some(&self.copy));
        let (mut last_width, mut earlier) = (0.0, vec![]);
        for sweep in 1..=most {
            progress::report("evaluating a policy", sweep - 1, None)?;
            let may_leap = self.leaps && sweep % 8 == 0 && sweep < most;
            if may_leap {
                earlier.clone_from(scratch);
            }
            let change = chain.apply(values, scratch);
            std::mem::swap(values, scratch);
            self.gain = operator.discount * change.middle();
            let rate = change.width() / std::mem::replace(&mut last_width, change.width());
            // It is the next change that will be judged, and that shrinks as this one did.
            if change.width() * rate.min(1.0) <= goal {
                return Ok(sweep);
            }
            // A rate nearer 1 may be a cycle that gains for ever, and a leap would drown its gain.
            if may_leap && (0.8..1.0 - 1e-6).contains(&rate) {
                leap(&mut earlier, scratch, values, rate, change.width());
            }
        }
        Ok(most)
    }

    /// Solves for the policy's values until their change under a sweep spans at most `goal`.
    ///
    /// A discount above `1 - damping` is lowered to that in the correction, but not in the
    /// residual, so repeated calls converge to the undamped values wherever those are finite.
    pub fn solve(
        &mut self,
        operator: Operator,
        policy: &[u32],
        values: &mut Vec<f64>,
        scratch: &mut Vec<f64>,
        goal: f64,
        damping: f64,
    ) -> Result<(), Cancelled> {
        let model = operator.model;
        if !PolicyMatrix::fits(model) {
            return self.relax(operator, policy, values, scratch, goal, 200).map(drop);
        }
        self.copy.load(model, policy);
        let matrix = &self.copy.matrix;
        let chain = PolicyOperator::new(operator, policy, Some(&self.copy));
        let change = chain.apply(values, scratch);
        let up_to_a_constant = !model.pairs().has_terminal;
        let known = self.gain;
        self.gain = if up_to_a_constant { change.middle() } else { 0.0 };
        if change.width() <= goal || !change.width().is_finite() {
            return Ok(());
        }
        if up_to_a_constant {
            // A constant left in the residual is amplified by the horizon, and its rounding then
            // moves closed classes apart. The states that switched make the middle a poor guess.
            self.gain = known.max(change.low).min(change.high);
        }
        scratch.iter_mut().zip(&*values).for_each(|(image, value)| *image -= value + self.gain);
        let discount = operator.discount.min(1.0 - damping);
        let system = System { matrix, discount, transposed: false, up_to_a_constant };
        let order = || {
            ordering::rank(values, &mut self.ranking);
            ordering::along_the_flow(matrix, &self.ranking)
        };
        if !self.resolvent.solve(&system, order, scratch, goal)? {
            return self.relax(operator, policy, values, scratch, goal, 200).map(drop);
        }
        // The correction's constant part can be vast, and would swamp the digits that matter.
        let level = if up_to_a_constant { scratch[0] } else { 0.0 };
        values.iter_mut().zip(&*scratch).for_each(|(value, step)| *value += step - level);
        self.gain = chain.apply(values, scratch).middle();
        Ok(())
    }
}

/// Sums the rest of the series at once if the last two changes show a single slow mode, such as
/// rare termination or a cycle of two (Aitken's method). The iterates come oldest first.
fn leap(oldest: &mut [f64], older: &[f64], values: &mut [f64], rate: f64, width: f64) {
    // `oldest` becomes what `values` would be if a steady mode were all, and then an alternating one.
    for (mode, reflection) in [(rate, rate), (-rate, 1.0)] {
        oldest
            .iter_mut()
            .zip(older)
            .for_each(|(oldest, older)| *oldest = older + reflection * (older - *oldest));
        if Span::of_change(oldest, values).width() < 0.1 * (1.0 - mode) * width {
            let rest = mode / (1.0 - mode);
            return values
                .iter_mut()
                .zip(older)
                .for_each(|(value, older)| *value += rest * (*value - older));
        }
    }
}
