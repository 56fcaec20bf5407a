//! SGD that sets each coordinate's rate by the optimal feedback law.
//!
//! On a quadratic of curvature a, with mean gradient ḡ and gradient noise Σ, the best next rate is
//! ḡ² / (a (ḡ² + Σ)). Each coordinate estimates the three from running means, a as the slope of the
//! gradient on the parameter. The method is Li, Tai and E's, from *Stochastic Modified Equations and
//! Adaptive Stochastic Gradient Algorithms*, with three changes that keep it stable under a high
//! ceiling: the slope is raised by its standard error, the rate is cut to 1 / a at once, and the
//! large gradients of an overshoot or of a far start are soon forgotten.

use core_linalg::save::Format;
use core_linalg::simd::{self, Lanes, Simd};
use core_linalg::{check, parallel};
use serde::{Deserialize, Serialize};

use crate::Error;

const FORMAT: Format = Format { kind: "controlled-sgd", version: 1 };

/// Coordinates whose state is stored together: the widest register.
const GROUP: usize = 8;

/// Groups that one thread updates at a time.
const CHUNK: usize = 2048;

/// An online optimiser for convex losses, which needs no schedule. It can be [saved](Self::save), to
/// resume training.
///
/// It is not for neural networks, on which Adam does better.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ControlledSgd {
    initial_rate: f64,
    max_rate: f64,
    dimension: usize,
    steps: u64,
    groups: Vec<Group>,
}

/// Running statistics. Second moments are central, so that large parameters lose no digits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[repr(align(64))]
struct Group {
    rate: [f64; GROUP],
    /// The weight of the next sample in the running means.
    weight: [f64; GROUP],
    mean_x: [f64; GROUP],
    mean_g: [f64; GROUP],
    variance_g: [f64; GROUP],
    /// The mean of the squared gradients that are not zero, with a shorter memory.
    recent_square: [f64; GROUP],
    /// Discounted sums of dx², dx dg and (dx dg)², for the slope and its standard error.
    spread: [f64; GROUP],
    comovement: [f64; GROUP],
    scatter: [f64; GROUP],
}

impl ControlledSgd {
    /// An optimiser whose rates start at `initial_rate` and never pass `max_rate`.
    pub fn new(initial_rate: f64, max_rate: f64) -> Result<Self, Error> {
        check::positive("max_rate", max_rate)?;
        check::range("max_rate", max_rate, max_rate < 1e70, "below 1e70")?;
        let within = initial_rate > 0.0 && initial_rate <= max_rate;
        check::range("initial_rate", initial_rate, within, "positive and at most max_rate")?;
        Ok(Self { initial_rate, max_rate, dimension: 0, steps: 0, groups: Vec::new() })
    }

    /// The rate of the first step.
    pub fn initial_rate(&self) -> f64 {
        self.initial_rate
    }

    /// The ceiling on the rates.
    pub fn max_rate(&self) -> f64 {
        self.max_rate
    }

    /// The current rate of each coordinate: none before the first step.
    pub fn rates(&self) -> Vec<f64> {
        self.groups.iter().flat_map(|group| group.rate).take(self.dimension).collect()
    }

    /// Moves `parameters` against their stochastic `gradient`. After an error nothing has changed.
    pub fn step(&mut self, parameters: &mut [f64], gradient: &[f64]) -> Result<(), Error> {
        check::not_empty("parameters", parameters.len())?;
        check::length("gradient", gradient.len(), parameters.len())?;
        within_range("parameters", parameters)?;
        within_range("gradient", gradient)?;
        if self.groups.len() != self.dimension.div_ceil(GROUP) || self.dimension == 0 {
            check::memory("parameters", (size_of::<Group>() / GROUP * parameters.len()) as f64)?;
            self.begin(parameters, gradient);
        }
        check::length("parameters", parameters.len(), self.dimension)?;

        self.steps = self.steps.saturating_add(1);
        let least_weight = MOST_WEIGHT.min(FORGETTING / self.steps as f64);
        let (max_rate, work) = (self.max_rate, 2.0 * parameters.len() as f64);
        let slices = parameters.chunks_mut(CHUNK * GROUP).zip(gradient.chunks(CHUNK * GROUP));
        parallel::for_each(self.groups.chunks_mut(CHUNK).zip(slices), work, |(groups, (x, g))| {
            let slices = x.chunks_mut(GROUP).zip(g.chunks(GROUP));
            simd::dispatch!(|simd| for (group, (x, g)) in groups.iter_mut().zip(slices) {
                group.update(simd, x, g, [max_rate, least_weight]);
            });
        });
        Ok(())
    }

    core_linalg::saved!(FORMAT, Error, Self::check);

    /// Requires a state that steps could have reached.
    fn check(&self) -> Result<(), Error> {
        Self::new(self.initial_rate, self.max_rate)?;
        check::length("the statistics", self.groups.len(), self.dimension.div_ceil(GROUP))?;
        for group in &self.groups {
            let ranges = [
                (&group.rate, 0.0..=2.0 * self.max_rate),
                (&group.weight, 0.0..=1.0),
                (&group.mean_x, -1e70..=1e70),
                (&group.mean_g, -1e70..=1e70),
                (&group.variance_g, 0.0..=1e160),
                (&group.recent_square, 0.0..=1e160),
                (&group.spread, 0.0..=1e160),
                (&group.comovement, -1e160..=1e160),
                (&group.scatter, 0.0..=f64::MAX),
            ];
            for (values, range) in ranges {
                if let Some(&value) = values.iter().find(|value| !range.contains(value)) {
                    check::range("a statistic", value, false, &format!("in {range:?}"))?;
                }
            }
        }
        Ok(())
    }

    fn begin(&mut self, parameters: &[f64], gradient: &[f64]) {
        let group = |(x, g): (&[f64], &[f64])| {
            let (rate, weight) = ([self.initial_rate; GROUP], [MOST_WEIGHT; GROUP]);
            let mut group = Group { rate, weight, ..Group::default() };
            group.mean_x[..x.len()].copy_from_slice(x);
            group.mean_g[..g.len()].copy_from_slice(g);
            group
        };
        self.groups = parameters.chunks(GROUP).zip(gradient.chunks(GROUP)).map(group).collect();
        self.dimension = parameters.len();
    }
}

/// The weight of a new sample lies between `FORGETTING / steps` and `MOST_WEIGHT`. So the running means
/// cover ten steps while the gradient exceeds its noise, and up to a third of the run once it does not.
const MOST_WEIGHT: f64 = 0.1;
const FORGETTING: f64 = 3.0;

/// A variance this many times the recent squared gradients is left over from an earlier phase. It would
/// pass for noise, which lowers the rate and lengthens the memory, so the memory is reset instead.
const STALE: f64 = 10.0;

/// How many times shorter the memory of the recent gradients is, late in the run.
const RECENCY: f64 = 10.0;

/// The steps cancel part of the mean gradient that causes them, and their noise inflates the slope,
/// so the plain estimate of the law is too small. This factor is empirical.
const BOOST: f64 = 3.0;

impl Group {
    #[inline(always)]
    fn update<S: Simd>(
        &mut self,
        simd: S,
        parameters: &mut [f64],
        gradient: &[f64],
        [max_rate, least_weight]: [f64; 2],
    ) {
        for i in (0..parameters.len()).step_by(Lanes::<S>::COUNT) {
            macro_rules! load {
                ($field:ident) => {
                    Lanes::load(simd, &self.$field[i..])
                };
            }
            let x = Lanes::load_partial(simd, &parameters[i..]);
            let g = Lanes::load_partial(simd, &gradient[i..]);
            let (weight, zero) = (load!(weight), x.constant(0.0));
            let (dx, dg, kept) = (x - load!(mean_x), g - load!(mean_g), -weight + 1.0);
            let (mean_x, mean_g) = (load!(mean_x) + weight * dx, load!(mean_g) + weight * dg);
            let variance_g = kept * (load!(variance_g) + weight * dg * dg);
            let spread = kept * load!(spread) + dx * dx;
            let comovement = kept * load!(comovement) + dx * dg;
            let scatter = kept * kept * load!(scatter) + (dx * dg) * (dx * dg);

            let signal = mean_g * mean_g / (mean_g * mean_g + variance_g + f64::MIN_POSITIVE);
            let steepest = comovement.max(zero) + scatter.sqrt() + f64::MIN_POSITIVE;
            let best = (signal * spread * BOOST / steepest).min(x.constant(max_rate));
            let weight = signal.min(x.constant(MOST_WEIGHT)).max(x.constant(least_weight));
            let (recent, share) = (load!(recent_square), MOST_WEIGHT.min(RECENCY * least_weight));
            let recent = g.eq(zero).select(recent, recent + (g * g - recent) * share);
            let weight = (recent * STALE).lt(variance_g).select(x.constant(MOST_WEIGHT), weight);
            let rate = load!(rate) + weight * spread.gt(zero).select(best - load!(rate), zero);
            let rate = (rate * comovement).gt(spread).select(spread / comovement, rate);

            (x - rate * g).store_partial(&mut parameters[i..]);
            rate.store(&mut self.rate[i..]);
            weight.store(&mut self.weight[i..]);
            mean_x.store(&mut self.mean_x[i..]);
            mean_g.store(&mut self.mean_g[i..]);
            variance_g.store(&mut self.variance_g[i..]);
            recent.store(&mut self.recent_square[i..]);
            spread.store(&mut self.spread[i..]);
            comovement.store(&mut self.comovement[i..]);
            scatter.store(&mut self.scatter[i..]);
        }
    }
}

/// Requires numbers whose fourth powers are finite.
fn within_range(name: &str, values: &[f64]) -> Result<(), Error> {
    let sound = |value: &f64| value.abs() < 1e70;
    if !simd::dispatch!(|_simd| values.iter().fold(true, |all, value| all & sound(value)))
        && let Some(i) = values.iter().position(|value| !sound(value))
    {
        check::range(&format!("{name}[{i}]"), values[i], false, "finite and below 1e70")?;
    }
    Ok(())
}
