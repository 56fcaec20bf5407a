//! The size of each variable, by which errors and steps are judged.

use super::run::Run;
use super::stage::Stage;

/// A guessed unit shrinks with its variable, but no further than this share of the guess.
const SMALLEST: f64 = 1e-4;

/// A step of the dynamics rounds about so many times. That excuses no more than this share of a unit.
const ROUNDINGS: f64 = 16.0;
const COARSEST: f64 = 1e-7;

#[derive(Clone, Copy, Debug)]
pub enum Unit {
    /// A size that the problem states. Half the path's range replaces it, if larger.
    Stated(f64),
    /// A guess, which the path's largest magnitude replaces.
    Guessed(f64),
}

impl Unit {
    pub fn size(self) -> f64 {
        let (Self::Stated(size) | Self::Guessed(size)) = self;
        size
    }

    pub fn times(self, factor: f64) -> Self {
        match self {
            Self::Stated(size) => Self::Stated(factor * size),
            Self::Guessed(size) => Self::Guessed(factor * size),
        }
    }
}

#[derive(Debug, Default)]
pub struct Units {
    /// What is expected of each, which the caller sets.
    pub expected: Vec<Unit>,
    ranges: Vec<[f64; 2]>,
    /// The units in use, and those of the latest path.
    pub sizes: Vec<f64>,
    measured: Vec<f64>,
    /// The most that rounding moves a variable, in units. It matters far from the origin.
    pub grain: f64,
}

impl Units {
    /// Measures the path. Returns the largest ratio of a measured unit to the one in use, and to
    /// the one expected. Guessed units shrink only if the path `is_trusted`.
    pub fn measure(&mut self, runs: [(&Run, &Stage); 2], is_trusted: bool) -> [f64; 2] {
        let units = &self.expected;
        self.ranges.clear();
        self.ranges.resize(units.len(), [f64::INFINITY, f64::NEG_INFINITY]);
        for (run, stage) in runs {
            for (row, &unit) in run.now.z.chunks_exact(run.stride).zip(&stage.shape.units) {
                let widen = |[low, high]: [f64; 2], &z: &f64| {
                    [if z < low { z } else { low }, if z > high { z } else { high }]
                };
                self.ranges[unit] = row[..run.count].iter().fold(self.ranges[unit], widen);
            }
        }
        self.sizes.resize(units.len(), 1.0);
        self.measured.resize(units.len(), 1.0);
        let mut growth = [1f64; 2];
        self.grain = 0.0;
        for (i, (unit, [low, high])) in units.iter().zip(&self.ranges).enumerate() {
            let floor = if is_trusted { SMALLEST } else { 1.0 };
            let new = match *unit {
                Unit::Stated(size) => size.max(0.5 * (high - low)),
                Unit::Guessed(size) => high.max(-low).max(floor * size),
            };
            growth = [growth[0].max(new / self.sizes[i]), growth[1].max(new / unit.size())];
            self.measured[i] = new;
            self.grain =
                self.grain.max(ROUNDINGS * f64::EPSILON * high.max(-low) / new).min(COARSEST);
        }
        growth
    }

    /// The largest ratio of a unit in use to the one expected.
    pub fn reach(&self) -> f64 {
        self.sizes
            .iter()
            .zip(&self.expected)
            .map(|(size, unit)| size / unit.size())
            .fold(1.0, f64::max)
    }

    /// Puts the measured units to use.
    pub fn apply(&mut self, run: &mut Run, stage: &Stage) {
        self.sizes.clone_from(&self.measured);
        let scalings = &mut run.scalings[1 + stage.limits.len()..];
        for ((scaling, metric), &unit) in
            scalings.iter_mut().zip(&mut run.metric).zip(&stage.shape.units)
        {
            (*scaling, *metric) = (self.sizes[unit], self.sizes[unit].powi(-2));
        }
    }
}
