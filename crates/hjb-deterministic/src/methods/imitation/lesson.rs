//! Plans as examples of a law.

use super::plant::Plant;
use crate::plan::{Plan, Start};

/// Where a plan starts.
#[derive(Clone, Debug)]
pub struct Origin {
    pub state: Vec<f64>,
    pub parameters: Vec<f64>,
    /// The number of its step, which is zero if the horizon is endless.
    pub step: usize,
}

impl Origin {
    /// The origin that lies this share of the way to `other`.
    pub fn towards(&self, other: &Self, share: f64) -> Self {
        let blend =
            |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a + share * (b - a)).collect();
        Self {
            state: blend(&self.state, &other.state),
            parameters: blend(&self.parameters, &other.parameters),
            step: self.step,
        }
    }
}

/// States and controls, a row for each step.
#[derive(Clone, Debug, Default)]
pub struct Route {
    pub states: Vec<f64>,
    pub controls: Vec<f64>,
}

/// A start as an origin and a route, with its guess resampled at each step.
pub fn query(plant: &Plant, steps: usize, start: &Start) -> (Origin, Route) {
    let (guess, [n, m, _]) = (start.guess.unwrap_or_default(), plant.sizes());
    let mut route = Route::default();
    for k in 0..if guess.times.is_empty() { 0 } else { steps } {
        let row = guess.times.partition_point(|&time| time <= k as f64 * plant.period).max(1) - 1;
        route.states.extend(guess.states.chunks(n).nth(row).unwrap_or_default());
        route.controls.extend(guess.controls.chunks(m).nth(row).unwrap_or_default());
    }
    (Origin { state: start.state.into(), parameters: start.parameters.into(), step: 0 }, route)
}

/// An optimal path, with the derivatives of the law and the value along it.
#[derive(Debug)]
pub struct Lesson {
    pub origin: Origin,
    /// The last control is repeated, so that there are as many as states.
    pub route: Route,
    /// For each step that is used in training: the gain by rows, the value, and its gradient.
    /// There are no gradients if the values have been corrected.
    pub gains: Vec<f64>,
    pub values: Vec<f64>,
    pub costates: Vec<f64>,
    /// The cost of the whole plan.
    pub cost: f64,
    /// How many extra times it is drawn in training, because the law has not yet learned it.
    pub emphasis: f64,
}

impl Lesson {
    /// The first `taught` steps of `plan`. `beyond(steps left)` is added to each cost to go.
    pub fn new(origin: Origin, plan: &Plan, taught: usize, beyond: impl Fn(usize) -> f64) -> Self {
        let (path, steps) = (plan.as_guess(), plan.times().len() - 1);
        let controls =
            [&path.controls[..steps * plan.control(0).len()], plan.control(steps - 1)].concat();
        Self {
            origin,
            route: Route { states: path.states.to_vec(), controls },
            gains: crate::batch::from_rows(plan.gains().subrows(0, taught).transpose()),
            values: (0..taught).map(|k| plan.costs_to_go()[k] + beyond(steps - k)).collect(),
            costates: (0..taught).flat_map(|k| plan.costate(k)).copied().collect(),
            cost: plan.cost,
            emphasis: 0.0,
        }
    }

    /// The number of steps that are used in training.
    pub fn taught(&self) -> usize {
        self.values.len()
    }

    pub fn state(&self, k: usize) -> &[f64] {
        let n = self.origin.state.len();
        &self.route.states[k * n..][..n]
    }

    /// The route from step `k` on.
    pub fn onward(&self, k: usize) -> Route {
        let n = self.origin.state.len();
        let m = self.route.controls.len() * n / self.route.states.len();
        Route {
            states: self.route.states[k * n..].to_vec(),
            controls: self.route.controls[k * m..].to_vec(),
        }
    }
}
