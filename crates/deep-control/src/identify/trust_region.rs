//! How far the linearised fit is trusted.

use super::quadratic::{LEAST_DAMPING, Step};

/// The first radius lets no constant change its sign. If a step fails even near the least radius, the
/// cause is its change of the states, so its share is cut.
const FIRST_RADIUS: f64 = 0.7;
const LEAST_RADIUS: f64 = 0.01;
const LARGEST_RADIUS: f64 = 10.0;

/// Thresholds on the actual gain of a step over the predicted one: above the first it is accepted,
/// below the second the radius shrinks, and above the third it grows.
const ACCEPTED: f64 = 1e-3;
const POOR: f64 = 0.25;
const GOOD: f64 = 0.6;

/// The factor by which the radius changes, and the most by which one short step can shrink it.
const FACTOR: f64 = 2.5;
const LARGEST_CUT: f64 = 10.0;

/// The two limits on the length of a step.
pub(super) struct TrustRegion {
    /// The largest change of an unknown, over its size.
    pub radius: f64,
    /// The share of the whole step that is taken. The radius does not limit the change of the
    /// segments' states, but this does.
    pub share: f64,
    /// The steps that have failed since the last that did not.
    pub rejections: usize,
}

impl Default for TrustRegion {
    fn default() -> Self {
        Self { radius: FIRST_RADIUS, share: 1.0, rejections: 0 }
    }
}

impl TrustRegion {
    /// Adapts to a step that gained a `ratio` of what was predicted, and returns whether to take it.
    pub fn update(&mut self, ratio: f64, step: &Step) -> bool {
        let length = step.length;
        // A step that had to be damped would have used the whole radius.
        let tried = if step.damping > LEAST_DAMPING { self.radius } else { length };
        let shorter = (length / FACTOR).max(self.radius / LARGEST_CUT).max(LEAST_RADIUS);
        if ratio > GOOD {
            (self.radius, self.share) =
                (self.radius.max(FACTOR * tried).min(LARGEST_RADIUS), (2.0 * self.share).min(1.0));
        } else if ratio < POOR || ratio.is_nan() {
            self.radius = shorter;
        }
        let is_accepted = ratio > ACCEPTED;
        self.rejections = if is_accepted { 0 } else { self.rejections + 1 };
        if self.rejections > 1 || (!is_accepted && length <= FACTOR * LEAST_RADIUS) {
            self.share /= 2.0;
        }
        is_accepted
    }
}
