//! The best schedule on a quadratic of one curvature a, with a constant noise covariance.
//!
//! The criterion is then a multiple of e = variance + λ bias², and a step at rate r maps e to
//! (1 − ra)² e + r² tr Σ. That grows with e, so the best rate for each step is the best for the run.

use std::ops::RangeInclusive;

use super::Criterion;
use crate::moments::Expansion;
use crate::objective::Structure;
use crate::training::Time;
use crate::{Error, Training};

/// The rate of each step; in continuous time, at the middle of each step.
pub(super) fn schedule(
    training: &Training,
    criterion: Criterion,
    bounds: &RangeInclusive<f64>,
) -> Result<Option<Vec<f64>>, Error> {
    let expansion = Expansion::of(training, Structure::QuadraticWithConstantNoise)?;
    let Some(Expansion { slope, hessian, noise: Some(noise), .. }) = expansion else {
        return Ok(None);
    };
    let (d, a) = (slope.len(), hessian[(0, 0)]);
    let noise = noise.diagonal().column_vector().sum();
    let anisotropy = (hessian - faer::Mat::<f64>::identity(d, d) * a).norm_max();
    if !(a > 0.0 && noise > 0.0 && anisotropy <= 1e-9 * a) {
        return Ok(None);
    }
    let bias_weight = criterion.loss * a / (criterion.loss * a + 2.0 * criterion.variance);
    let bias: f64 = slope.iter().map(|slope| (slope / a).powi(2)).sum();
    let mut error = training.start.deviations().squared_norm_l2() + bias_weight * bias;
    let (low, high) = (*bounds.start(), *bounds.end());

    let steps = 0..training.steps();
    Ok(Some(match training.time {
        Time::Discrete => {
            let step = |_| {
                let rate = (a * error / (a * a * error + noise)).clamp(low, high);
                error = (1.0 - rate * a).powi(2) * error + rate * rate * noise;
                rate
            };
            steps.map(step).collect()
        }
        // The best rate is a e / Σ. While that exceeds the ceiling, the rate stays there. From the
        // step `release` on, 1 / rate grows by a for each step of SGD.
        Time::Continuous { stride, .. } => {
            let wanted = a * error / noise;
            let release = (2.0 * wanted / high - 1.0).max(1.0).ln() / (2.0 * a * high);
            let rate = |step: usize| {
                let since = ((step as f64 + 0.5) * stride - release).max(0.0);
                (1.0 / (1.0 / wanted.min(high) + a * since)).clamp(low, high)
            };
            steps.map(rate).collect()
        }
    }))
}
