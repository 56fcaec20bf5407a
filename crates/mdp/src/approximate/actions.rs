//! Sets of actions, and the search for each state's best one.

use core_linalg::check::{self, InputError};
use core_linalg::random::Stream;
use faer::Mat;
use serde::{Deserialize, Serialize};

use super::flatten;
use super::spread::{Spread, median};
use crate::Error;

/// The random actions that are tried within finite bounds, to escape a local optimum.
const RANDOM_TRIALS: usize = 3;

/// The most gradient steps that follow, for each component of an action.
const CLIMBS: usize = 3;

/// Those steps stop once no Q-value improves by more than this share of its scale.
const SETTLED: f64 = 1e-3;

/// The most lengths that are tried for one gradient step.
const STEP_TRIALS: usize = 4;

/// The least and the greatest factor from one length to the next.
const STEP_FACTORS: [f64; 2] = [0.1, 4.0];

/// A predicted improvement below this share of the scale is not worth another length.
const NOISE: f64 = 1e-9;

/// The most scales that are tried for a finite difference. They lie three decades apart.
const SCALE_TRIALS: usize = 7;

/// The actions that every state allows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Actions {
    /// An action in each row.
    Finite(#[serde(with = "core_linalg::save::matrix")] Mat<f64>),
    /// A box, whose limits may be infinite.
    Continuous {
        /// The least value of each component.
        low: Vec<f64>,
        /// The greatest.
        high: Vec<f64>,
    },
}

/// The Q-value of each sampled state, in rewards, given their actions one after another.
pub(super) type QValues<'q> = &'q mut dyn FnMut(&[f64]) -> Result<Vec<f64>, Error>;

impl Actions {
    /// Every vector of this length.
    pub fn unbounded(size: usize) -> Self {
        Self::Continuous { low: vec![f64::NEG_INFINITY; size], high: vec![f64::INFINITY; size] }
    }

    /// The length of an action.
    pub fn size(&self) -> usize {
        match self {
            Self::Finite(choices) => choices.ncols(),
            Self::Continuous { low, .. } => low.len(),
        }
    }

    /// The number of functions that a fitted policy has.
    pub(super) fn outputs(&self) -> usize {
        if let Self::Finite(choices) = self { choices.nrows() } else { self.size() }
    }

    pub(super) fn check(&self, size: usize) -> Result<(), InputError> {
        check::not_empty("actions", self.outputs().min(self.size()))?;
        check::length("an action", self.size(), size)?;
        match self {
            Self::Finite(choices) => check::finite("actions", choices.as_ref()),
            Self::Continuous { low, high } => {
                check::length("high", high.len(), size)?;
                low.iter().zip(high).enumerate().try_for_each(|(j, (&low, &high))| {
                    let holds = low <= high && low < f64::INFINITY && high > f64::NEG_INFINITY;
                    check::range(
                        &format!("low[{j}]"),
                        low,
                        holds,
                        &format!("at most high[{j}], which is {high}"),
                    )
                })
            }
        }
    }

    /// An allowed action for each of `count` states.
    pub(super) fn start(&self, count: usize) -> Vec<f64> {
        let inside = |(&low, &high): (&f64, &f64)| {
            if (high - low).is_finite() { 0.5 * (low + high) } else { 0.0f64.clamp(low, high) }
        };
        match self {
            Self::Finite(choices) => flatten(choices.get(..1, ..)).repeat(count),
            Self::Continuous { low, high } => {
                low.iter().zip(high).map(inside).collect::<Vec<_>>().repeat(count)
            }
        }
    }

    /// Improves each state's action, and returns its Q-value. Continuous actions take one gradient
    /// step; with a `stream`, they first try other basins, and then take steps until they settle.
    pub(super) fn improve(
        &self,
        q: QValues,
        actions: &mut [f64],
        stream: Option<&mut Stream>,
    ) -> Result<Vec<f64>, Error> {
        let (size, count) = (self.size(), actions.len() / self.size());
        let mut best = Best { values: q(actions)?, actions, size };
        match (self, stream) {
            (Self::Finite(choices), _) => {
                for choice in 0..choices.nrows() {
                    best.consider(q, &flatten(choices.get(choice..choice + 1, ..)).repeat(count))?;
                }
            }
            (Self::Continuous { low, high }, None) => best.climb(q, low, high)?,
            (Self::Continuous { low, high }, Some(stream)) => {
                let is_bounded = |j: usize| (high[j] - low[j]).is_finite();
                for _ in 0..if (0..size).any(is_bounded) { RANDOM_TRIALS } else { 0 } {
                    // Optima often lie at a limit, so a third of the draws fall outside and are
                    // clamped to one.
                    let mut draw = |j: usize| {
                        (low[j] + (high[j] - low[j]) * stream.between(-0.25, 1.25))
                            .clamp(low[j], high[j])
                    };
                    let trial = |(k, &action): (usize, &f64)| {
                        if is_bounded(k % size) { draw(k % size) } else { action }
                    };
                    best.consider(
                        q,
                        &best.actions.iter().enumerate().map(trial).collect::<Vec<_>>(),
                    )?;
                }
                for _ in 0..CLIMBS * size {
                    let before = best.values.clone();
                    best.climb(q, low, high)?;
                    let spread = Spread::of(&before);
                    let is_small =
                        |(old, new): (&f64, &f64)| new - old <= SETTLED * spread.at(*old);
                    if before.iter().zip(&best.values).all(is_small) {
                        break;
                    }
                }
            }
        }
        Ok(best.values)
    }

    /// The actions, with those at a limit moved to where they would go without it. Clamping a fit
    /// to these gives a sharp corner at the limit, which a fit to the actions themselves would
    /// smooth.
    pub(super) fn released(&self, q: QValues, actions: &[f64]) -> Result<Vec<f64>, Error> {
        let (size, mut released) = (self.size(), actions.to_vec());
        let Self::Continuous { low, high } = self else { return Ok(released) };
        let is_held = |k: usize| actions[k] == low[k % size] || actions[k] == high[k % size];
        if (0..actions.len()).any(is_held) {
            let best = Best { values: q(actions)?, actions: &mut released, size };
            let (steps, _) = best.ascent(q, low, high, 0.5)?;
            (0..actions.len()).filter(|&k| is_held(k)).for_each(|k| released[k] += steps[k]);
        }
        Ok(released)
    }
}

/// Each state's best action so far, and its Q-value.
struct Best<'b> {
    actions: &'b mut [f64],
    values: Vec<f64>,
    size: usize,
}

impl Best<'_> {
    /// Keeps each trial action that is better, and returns the trials' Q-values.
    fn consider(&mut self, q: QValues, trial: &[f64]) -> Result<Vec<f64>, Error> {
        let values = q(trial)?;
        let pairs = self.actions.chunks_mut(self.size).zip(trial.chunks(self.size));
        for ((action, trial), (best, &value)) in pairs.zip(self.values.iter_mut().zip(&values)) {
            if value > *best {
                *best = value;
                action.copy_from_slice(trial);
            }
        }
        Ok(values)
    }

    /// A projected gradient step (2.23) whose length a line search sets (2.24). Each state has its
    /// own length, and one batch of simulations tries them all. It needs no gradient at a trial,
    /// unlike the Wolfe search of `core_linalg`.
    fn climb(&mut self, q: QValues, low: &[f64], high: &[f64]) -> Result<(), Error> {
        let (origin, base, size) = (self.actions.to_vec(), self.values.clone(), self.size);
        let (direction, slopes) = self.ascent(q, low, high, 0.0)?;
        let spread = Spread::of(&base);
        let mut lengths = vec![1.0; base.len()];
        for round in 0..STEP_TRIALS {
            let moved = |k: usize| {
                (origin[k] + lengths[k / size] * direction[k]).clamp(low[k % size], high[k % size])
            };
            let values = self.consider(q, &(0..origin.len()).map(moved).collect::<Vec<_>>())?;
            let mut searching = false;
            for (i, length) in lengths.iter_mut().enumerate() {
                // The next length is the peak of the parabola through what is known.
                let promised = *length * slopes[i];
                let bend = promised - (values[i] - base[i]);
                let [least, most] = STEP_FACTORS;
                let factor =
                    if bend > 0.0 { (0.5 * promised / bend).clamp(least, most) } else { most };
                let is_off = round == 0 && (factor - 1.0).abs() > 0.1;
                let is_noise =
                    promised <= NOISE * spread.at(base[i]) + 4.0 * f64::EPSILON * base[i].abs();
                searching |= !is_noise && (is_off || self.values[i] == base[i]);
                *length *= factor;
            }
            if !searching {
                break;
            }
        }
        Ok(())
    }

    /// The gradient, with each component scaled by its own curvature so that units do not matter,
    /// and each state's slope along it. The step may pass the limits by the share `beyond` of the
    /// component's scale.
    fn ascent(
        &self,
        q: QValues,
        low: &[f64],
        high: &[f64],
        beyond: f64,
    ) -> Result<(Vec<f64>, Vec<f64>), Error> {
        let (count, size) = (self.values.len(), self.size);
        let (mut direction, mut slopes) = (vec![0.0; count * size], vec![0.0; count]);
        for j in (0..size).filter(|&j| low[j] < high[j]) {
            let (reach, derivatives) = self.derivatives(q, j, low[j], high[j])?;
            for (i, (slope, curvature)) in derivatives.into_iter().enumerate() {
                let (action, margin) = (self.actions[i * size + j], beyond * reach);
                let newton = slope / (-curvature).max(slope.abs() / reach).max(f64::MIN_POSITIVE);
                direction[i * size + j] =
                    newton.clamp(low[j] - margin - action, high[j] + margin - action);
                slopes[i] += slope * direction[i * size + j];
            }
        }
        Ok((direction, slopes))
    }

    /// The scale of component `j`, and each state's first and second derivatives in it, by finite
    /// differences under the same noise. The scale is adjusted until the differences are neither
    /// large nor lost in rounding.
    fn derivatives(
        &self,
        q: QValues,
        j: usize,
        low: f64,
        high: f64,
    ) -> Result<(f64, Vec<(f64, f64)>), Error> {
        let (count, spread) = (self.values.len(), Spread::of(&self.values));
        // A constant in the values raises their rounding error, and so the best step for a second
        // difference.
        let rounding = f64::EPSILON * spread.centre.abs() / spread.at(spread.centre);
        let share = if spread.typical > 0.0 { rounding.powf(0.25).clamp(1e-4, 0.03) } else { 1e-4 };
        let components = || self.actions[j..].iter().step_by(self.size);
        let typical = 10.0 * components().map(|action| action.abs() / count as f64).sum::<f64>();
        let most = (high - low).min(typical.max(1e6));
        let mut reach = if typical > 0.0 { typical } else { 1.0 }.min(most);
        let mut attempts = 0;
        loop {
            attempts += 1;
            let h = share * reach;
            let offsets = |&action: &f64| match action {
                _ if action - h < low => [h, 2.0 * h],
                _ if action + h > high => [-h, -2.0 * h],
                _ => [-h, h],
            };
            let mut rises = |side: usize| {
                let mut trial = self.actions.to_vec();
                trial[j..]
                    .iter_mut()
                    .step_by(self.size)
                    .for_each(|action| *action += offsets(action)[side]);
                Ok::<Vec<f64>, Error>(
                    q(&trial)?.iter().zip(&self.values).map(|(new, old)| new - old).collect(),
                )
            };
            let (first, second) = (rises(0)?, rises(1)?);
            let change = |i: usize| first[i].abs() + second[i].abs();
            let usual = median((0..count).map(|i| change(i) / spread.at(self.values[i])));
            let is_large = spread.typical > 0.0 && usual > 300.0 * share;
            let is_lost =
                reach < most && (0..count).all(|i| change(i) <= 1e-13 * self.values[i].abs());
            if attempts == SCALE_TRIALS || !(is_large || is_lost) {
                let parabola = |([a, b], (at_a, at_b)): ([f64; 2], (f64, f64))| {
                    let half_curvature = (at_b / b - at_a / a) / (b - a);
                    (at_a / a - half_curvature * a, 2.0 * half_curvature)
                };
                return Ok((
                    reach,
                    components()
                        .map(offsets)
                        .zip(first.into_iter().zip(second))
                        .map(parabola)
                        .collect(),
                ));
            }
            reach = if is_large { 1e-3 * reach } else { (1e3 * reach).min(most) };
        }
    }
}
