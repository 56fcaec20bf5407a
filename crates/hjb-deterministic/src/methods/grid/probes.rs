//! The states of the region at which a value is watched, and how much it changes there.

use faer::Mat;

use super::plant::{Plant, median};
use super::settings::SETTINGS;
use crate::batch;
use crate::law::table::Layer;

/// A box's corners and random states of the region, within the bounds. They take the regimes in turn.
pub(super) struct Probes {
    states: Vec<Vec<f64>>,
    regimes: usize,
}

impl Probes {
    pub fn new(plant: &Plant) -> Self {
        let (region, count) = (plant.problem.region(), SETTINGS.probes);
        let ((low, high), x) = (plant.problem.state_bounds(), region.sample(count, 3));
        let corners = if region.points().is_none() { 1 << region.states() } else { 0 };
        let state = |s: usize| {
            let entry = |(k, x): (usize, f64)| {
                let x = if s < corners { [region.low(), region.high()][s >> k & 1][k] } else { x };
                x.clamp(low[k], high[k])
            };
            batch::sample(&x, count, s).enumerate().map(entry).collect()
        };
        Self { states: (0..count).map(state).collect(), regimes: plant.regimes.len() }
    }

    pub fn rows(&self) -> Mat<f64> {
        Mat::from_fn(self.states.len(), self.states[0].len(), |s, k| self.states[s][k])
    }

    /// The value at each, from a layer for each regime.
    pub fn values(&self, layers: &[Layer]) -> Vec<f64> {
        self.iter().map(|(regime, state)| layers[regime].value.value(state)).collect()
    }

    /// Each one's regime and state.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &[f64])> {
        self.states.iter().enumerate().map(|(s, state)| (s % self.regimes, &state[..]))
    }
}

/// How far each value is above the least, plus a floor that keeps relative errors finite.
pub(super) fn heights(values: &[f64]) -> impl Iterator<Item = f64> {
    let least = values.iter().copied().fold(f64::INFINITY, f64::min);
    let rise = median(values.iter().map(|value| value - least).filter(|&rise| rise > 0.0));
    let floor = 0.1 * rise.unwrap_or(0.0) + 0.02 * least.abs() + f64::MIN_POSITIVE;
    values.iter().map(move |value| value - least + floor)
}

/// The mean change of the values, relative to their heights. A shift common to all does not change
/// the law, so it is measured against the whole value instead.
pub(super) fn relative_change(old: &[f64], new: &[f64]) -> f64 {
    if new.iter().any(|value| !value.is_finite()) {
        return f64::NAN;
    }
    let shift = median(old.iter().zip(new).map(|(old, new)| new - old)).unwrap_or(0.0);
    let change = |((old, new), height): ((&f64, &f64), f64)| {
        let apart = (new - old - shift).abs() / height + shift.abs() / height.max(new.abs());
        apart.min((new - old).abs() / height).min(1.0)
    };
    old.iter().zip(new).zip(heights(new)).map(change).sum::<f64>() / new.len() as f64
}
