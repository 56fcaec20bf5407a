//! What a path's cost and motion over ever longer stretches say about its end.
//!
//! A path need not approach a known equilibrium: it may chatter, creep, cycle, or stop anywhere. So it
//! is reviewed each time that its steps have doubled, by its means since the last review.

use super::walk::Walk;
use crate::batch;

/// What a path did between two reviews.
#[derive(Clone, Default)]
pub struct Stretch {
    /// The state, the time and the cost at its end.
    state: Vec<f64>,
    time: f64,
    pub cost: f64,
    /// How far it took the state.
    moved: f64,
    /// Its length in time, what it added to the cost, and the ratio of that to what the one before
    /// added.
    pub span: f64,
    pub paid: f64,
    pub shrinkage: f64,
    /// For how many stretches in a row the path has been still.
    pub still: usize,
}

impl Stretch {
    /// Ends the stretch of the path in `lane`, and makes this its record.
    pub fn close(&mut self, walk: &Walk, lane: usize) {
        let (frame, paths) = (walk.course.frame, &walk.paths);
        let state: Vec<f64> = batch::sample(&paths.state, paths.count(), lane).collect();
        let (time, cost) = (paths.time[lane], paths.integrals[lane]);
        let (span, paid) = (time - self.time, cost - self.cost);
        // A path is still if, at its mean speed, it would not get far in as much time again. That
        // time has a floor, because chatter can keep a path's steps tiny.
        let pace = 2.0 * span / time.max(frame.unit_of_time());
        let moved = if span > 0.0 { frame.separation(&state, &self.state) } else { 0.0 };
        // It must also not be speeding up.
        let is_still = span > 0.0
            && moved < walk.course.care.settled * pace
            && moved <= 2.0 * self.moved + walk.course.care.tolerance;
        let (shrinkage, still) =
            ((paid / self.paid).abs(), if is_still { self.still + 1 } else { 0 });
        *self = Self { state, time, cost, moved, span, paid, shrinkage, still };
    }

    /// The cost to come, if the stretches' costs keep shrinking by this one's ratio, capped at
    /// `most`. That is exact for a power of the time, and too much for an exponential.
    pub fn geometric_tail(&self, most: f64) -> f64 {
        let ratio = self.shrinkage.min(most);
        self.paid * ratio / (1.0 - ratio)
    }

    /// The cost to come, if the path keeps its mean running cost under the discount `rate`.
    pub fn steady_tail(&self, rate: f64) -> f64 {
        self.paid / (rate * self.span).exp_m1()
    }
}
