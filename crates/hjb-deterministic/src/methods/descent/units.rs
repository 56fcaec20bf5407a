//! The middle and the spread of all that the networks read and write, and the length of a step.

use std::iter::zip;

use core_linalg::trace::Expr;

use super::settings::SETTINGS;
use crate::evidence::fate::quantile;
use crate::{Horizon, Problem};

#[derive(Clone, Copy, Debug)]
pub struct Unit {
    pub middle: f64,
    pub spread: f64,
}

impl Unit {
    /// `value` in this unit.
    pub fn of(self, value: Expr) -> Expr {
        (value - self.middle) / self.spread
    }

    /// The value of so many units.
    pub fn at(self, units: Expr) -> Expr {
        self.middle + self.spread * units
    }

    /// The unit of the finite `values`, from quantiles so that outliers do not matter. A part that
    /// they do not determine is kept.
    fn measured(self, values: &[f64]) -> Self {
        let finite = || values.iter().copied().filter(|value| value.is_finite());
        let [low, middle, high] = [0.07, 0.5, 0.93].map(|share| quantile(finite(), share));
        // For a normal distribution these quantiles are three standard deviations apart.
        let spread = (high - low) / 3.0;
        let varies = spread > f64::EPSILON.sqrt() * middle.abs();
        Self {
            middle: if middle.is_finite() { middle } else { self.middle },
            spread: if varies { spread } else { self.spread },
        }
    }
}

/// Samples from the paths: a line for each of the [units](Units), in their order, and then one for
/// how fast each state moves.
#[derive(Default)]
pub struct Record(Vec<Vec<f64>>);

impl Record {
    /// Adds some batches of `count` samples.
    pub fn add(&mut self, batches: &[&[f64]], count: usize) {
        let lines = batches.iter().flat_map(|batch| batch.chunks_exact(count));
        *self = std::mem::take(self).join(Self(lines.map(Vec::from).collect()));
    }

    pub fn join(mut self, other: Self) -> Self {
        self.0.resize(self.0.len().max(other.0.len()), Vec::new());
        zip(&mut self.0, other.0).for_each(|(line, more)| line.extend(more));
        self
    }
}

#[derive(Clone, Debug)]
pub struct Units {
    pub states: Vec<Unit>,
    pub controls: Vec<Unit>,
    pub costates: Vec<Unit>,
    pub value: Unit,
    /// Of the running cost under the reference control, the final cost, and each parameter.
    pub extras: Vec<Unit>,
    /// The length of a step, and the time over which the state changes by about its spread.
    pub step: f64,
    pub time_constant: f64,
}

/// The horizon, or the time that the discount allows.
pub fn duration(problem: &Problem) -> f64 {
    match problem.horizon() {
        Horizon::Fixed(end) => end,
        _ => problem.discount_rate().recip(),
    }
}

impl Units {
    /// From the problem alone.
    pub fn guess(problem: &Problem) -> Self {
        let (scales, duration) = (problem.scales(), duration(problem));
        let units = |middles: &[f64], spreads: &[f64]| -> Vec<Unit> {
            zip(middles, spreads).map(|(&middle, &spread)| Unit { middle, spread }).collect()
        };
        let rates = zip(&scales.speeds, &scales.states).map(|(speed, scale)| speed / scale);
        let value = Unit { middle: 0.0, spread: scales.cost * duration };
        let costate = |scale: &f64| Unit { middle: 0.0, spread: value.spread / scale };
        let mut extras = vec![Unit { middle: 0.0, spread: scales.cost }, value];
        extras.extend(
            problem.parameter_region().iter().flat_map(|all| units(&all.center(), &all.scales())),
        );
        let guess = Self {
            states: units(&problem.region().center(), &scales.states),
            controls: units(problem.reference_control(), &scales.controls),
            costates: scales.states.iter().map(costate).collect(),
            value,
            extras,
            step: 0.0,
            time_constant: 0.0,
        };
        guess.paced(problem, rates.fold(0.0, f64::max))
    }

    /// With steps that suit paths which change at this `rate`.
    fn paced(self, problem: &Problem, rate: f64) -> Self {
        let [longest, shortest] = SETTINGS.steps.map(|steps| duration(problem) / steps);
        let step = (SETTINGS.pace / rate).clamp(shortest, longest);
        let time_constant = step / SETTINGS.pace;
        Self { step: problem.clock().period().unwrap_or(step), time_constant, ..self }
    }

    /// The units of the paths in `record`.
    pub fn measured(&self, problem: &Problem, record: &Record) -> Self {
        let (mut next, mut lines) = (self.clone(), record.0.iter());
        let Self { states, controls, costates, value, extras, .. } = &mut next;
        let units = states.iter_mut().chain(controls).chain(costates).chain([value]).chain(extras);
        zip(units, &mut lines).for_each(|(unit, line)| *unit = unit.measured(line));
        for (new, old) in zip(&mut next.controls, &self.controls) {
            new.spread = new.spread.max(SETTINGS.shrinkage * old.spread);
        }
        let size = |line: &[f64]| {
            let unit = Unit { middle: 0.0, spread: 0.0 }.measured(line);
            unit.middle.hypot(unit.spread)
        };
        let (drifts, kicks) = lines.as_slice().split_at(problem.states());
        let rates = zip(zip(drifts, kicks), &next.states).map(|((drifts, kicks), state)| {
            (size(drifts) / state.spread + (size(kicks) / state.spread).powi(2)) / self.step
        });
        let rate = rates.fold(0.0, f64::max);
        next.paced(problem, rate)
    }
}
