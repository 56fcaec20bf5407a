//! Tells when an undiscounted path has stopped paying.
//!
//! It need not near a known equilibrium: it may chatter, creep, or stop anywhere that is free. So
//! it is judged by its means over a long stretch of steps.

use super::rollout::Care;
use super::stepper::Paths;
use crate::batch;
use crate::local::frame::Frame;

/// The steps of the first stretch. Each later one doubles the total.
const FIRST_STRETCH: usize = 32;

/// The share of the usual running cost below which rest counts as free.
const FREE: f64 = 1e-6;

/// The end of a path whose remaining cost is negligible.
#[derive(Clone, Copy)]
pub struct Rest {
    /// Whether the state has stopped too.
    pub is_still: bool,
    /// An estimate of the remaining cost, and the size below which costs were not told apart.
    pub tail: f64,
    pub resolution: f64,
}

/// Where each path of a block was when the present stretch began.
pub struct Watch {
    state: Vec<f64>,
    time: Vec<f64>,
    cost: Vec<f64>,
    /// Whether each path was still in its last stretch.
    is_still: Vec<bool>,
    /// The mean running cost at the starts.
    usual_rate: f64,
}

fn mean_size<'a>(values: impl Iterator<Item = &'a f64>) -> f64 {
    let sizes: Vec<f64> = values.map(|value| value.abs()).filter(|size| size.is_finite()).collect();
    sizes.iter().sum::<f64>() / sizes.len().max(1) as f64
}

impl Watch {
    pub fn new(paths: &Paths) -> Self {
        Self {
            state: paths.state.clone(),
            time: paths.time.clone(),
            cost: paths.cost.clone(),
            is_still: vec![false; paths.live.len()],
            usual_rate: mean_size(paths.slope[paths.state.len()..].iter()),
        }
    }

    pub fn is_due(steps: usize, care: Care) -> bool {
        steps >= care.steps || (steps >= FIRST_STRETCH && steps.is_power_of_two())
    }

    /// Ends a stretch, and gives the verdict on each lane. `lanes` names the path in each.
    pub fn review(
        &mut self,
        frame: &Frame,
        care: Care,
        paths: &Paths,
        lanes: &[usize],
    ) -> Vec<Option<Rest>> {
        let (count, share) = (self.time.len(), 10.0 * care.tolerance);
        let [mut moves, times, costs] =
            [&self.state, &self.time, &self.cost].map(|old| batch::gather(old, count, lanes));
        core_linalg::simd::axpy(&mut moves, -1.0, &paths.state);
        batch::scatter(&mut self.state, count, lanes, &paths.state);
        batch::scatter(&mut self.time, count, lanes, &paths.time);
        batch::scatter(&mut self.cost, count, lanes, &paths.cost);
        for (&path, moved) in lanes.iter().zip(frame.norms(&moves)) {
            self.is_still[path] = moved < care.settled;
        }
        // A path that starts almost at rest has no cost of its own to measure against.
        let still = self.cost.iter().zip(&self.is_still).filter(|entry| *entry.1);
        let usual_cost = mean_size(still.map(|entry| entry.0));
        let speeds = frame.norms(&paths.slope[..paths.state.len()]);
        let verdict = |(lane, &path): (usize, &usize)| {
            let (time, cost) = (paths.time[lane], paths.cost[lane]);
            let tail = cost - costs[lane];
            let rate = tail.abs() / (time - times[lane]);
            let horizon = time.max(frame.decay.map_or(0.0, f64::recip));
            let resolution = share * (cost.abs() + usual_cost);
            // Chatter can hold a path's clock back, so the rate must be small in itself too.
            let is_paid = rate * horizon <= resolution && rate <= share * self.usual_rate;
            // A path that has stopped dead will pay at its present rate for ever.
            let is_stuck =
                speeds[lane] * time < 1e-3 * care.settled && rate > FREE * self.usual_rate;
            (is_paid && !is_stuck).then_some(Rest {
                is_still: self.is_still[path],
                tail,
                resolution,
            })
        };
        lanes.iter().enumerate().map(verdict).collect()
    }
}
