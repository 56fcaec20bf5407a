//! Searches for good rates on fixed particles.

use std::ops::RangeInclusive;

use core_linalg::optimize::Lbfgs;
use core_linalg::progress;
use core_linalg::trace::{Expr, Function, dot, gradient};
use faer::MatRef;

use super::particles::Particles;
use crate::rates::Knots;
use crate::{Ensemble, Error, Feedback, Paths, Rates};

/// Constant rates are tried down to about 10⁻²⁴ of the ceiling.
const HALVINGS: usize = 80;

/// Halving goes on at least until the rate is this many times below the best so far.
const PAST_THE_BEST: f64 = 8.0;

/// The golden-section search probes at this share of its bracket's longer side, in logarithms, and
/// ends when the bracket's ends are within the ratio `BRACKET`.
const GOLDEN: f64 = 0.382;
const BRACKET: f64 = 1.04;

/// The schedules that a search may start from, as `[peak, fall, speed]`. At progress `t`, each is the
/// best constant times `peak (1 - fall t) / (1 + speed t)`.
const STARTS: [[f64; 3]; 6] = [
    [1.0, 0.0, 0.0],
    [2.0, 0.95, 0.0],
    [4.0, 0.95, 0.0],
    [8.0, 0.0, 30.0],
    [6.0, 0.9, 5.0],
    [30.0, 0.0, 100.0],
];

/// The most points in time at which parameters are given.
const SCHEDULE_KNOTS: usize = 24;
const FEEDBACK_KNOTS: usize = 10;

/// The search ends once this many iterations together add less than `STALL` of its gain so far.
const PATIENCE: usize = 4;
const STALL: f64 = 2e-3;

/// How far the parameters may move in the first iteration. L-BFGS first tries a distance of one.
const FIRST_REACH: f64 = 1.5;

pub(super) struct Search<'a> {
    pub particles: &'a Particles<'a>,
    pub bounds: RangeInclusive<f64>,
    /// The most iterations of one minimisation.
    pub budget: usize,
    /// The iterations taken so far.
    pub iterations: usize,
    /// Whether a minimisation was still gaining at the end of its budget.
    pub ran_out: bool,
}

impl Search<'_> {
    /// The best constant rate: halvings from the ceiling, then a golden-section search.
    pub fn constant(&self) -> Result<f64, Error> {
        let (low, high) = (*self.bounds.start(), *self.bounds.end());
        let trial = |rate| Ok::<_, Error>((self.particles.value(&Rates::Constant(rate))?, rate));
        let (lowest, mut best) = (trial(low)?.0, trial(high)?);
        let mut last = best;
        for _ in 0..HALVINGS {
            // A bounded loss has a plateau at rates that are far too high. So halving goes on until
            // the value has moved at least halfway from the best towards that of the lowest rate.
            let is_past = (last.0 - lowest).abs() <= 0.5 * (best.0 - lowest).abs();
            if last.1 == low || (best.0.is_finite() && is_past && last.1 <= best.1 / PAST_THE_BEST)
            {
                break;
            }
            last = trial(low.max(last.1 / 2.0))?;
            best = better(best, last);
        }
        if !best.0.is_finite() {
            return Err(Error::NoStableRate { rate: last.1 });
        }
        let (mut below, mut above) = (low.max(best.1 / 2.0), high.min(best.1 * 2.0));
        while above > BRACKET * below {
            let far = if above / best.1 > best.1 / below { above } else { below };
            let probe = trial(best.1 * (far / best.1).powf(GOLDEN))?;
            let worse = if probe.0 < best.0 { std::mem::replace(&mut best, probe) } else { probe };
            *(if worse.1 > best.1 { &mut above } else { &mut below }) = worse.1;
        }
        Ok(best.1)
    }

    /// The best schedule of the form low + (high − low) exp(−θ²), with θ linear between knots.
    /// That keeps it within bounds, lets it reach the ceiling, and resolves small rates.
    ///
    /// The further results are fallbacks: its blends with the constant, and the decay that it started from.
    pub fn schedules(&mut self, constant: f64) -> Result<Vec<Vec<f64>>, Error> {
        let training = self.particles.training;
        let (low, high) = (*self.bounds.start(), *self.bounds.end());
        let range = high - low;
        let knots = Knots::clustered(training.steps(), SCHEDULE_KNOTS);
        let angles = |theta: &[f64]| -> Vec<f64> {
            let at = |k| knots.around(training.progress(k)).map(|(i, weight)| weight * theta[i]);
            (0..training.steps()).map(|k| at(k).iter().sum()).collect()
        };
        let expand = |theta: &[f64]| -> Vec<f64> {
            let rate = |a: &f64| (low + range * (-a * a).exp()).min(high);
            angles(theta).iter().map(rate).collect()
        };

        // The start is kept off both bounds, where the slope in θ vanishes.
        let level = ((constant - low) / range).max(1e-3 * constant / range);
        let mut best = (f64::INFINITY, Vec::new());
        for [peak, fall, speed] in STARTS {
            let share = |t: f64| level * peak * (1.0 - fall * t) / (1.0 + speed * t);
            let theta: Vec<f64> =
                knots.0.iter().map(|&t| (-share(t).min(0.9).ln()).sqrt()).collect();
            best = better(best, (self.particles.value(&Rates::Schedule(expand(&theta)))?, theta));
        }
        if !best.0.is_finite() {
            return Ok(Vec::new());
        }
        let theta = self.minimize(
            best.1.clone(),
            |theta| Rates::Schedule(expand(theta)),
            |theta, slopes| {
                let mut gradient = vec![0.0; theta.len()];
                for (step, (a, slope)) in angles(theta).iter().zip(slopes).enumerate() {
                    let slope = slope * -2.0 * a * range * (-a * a).exp();
                    knots.spread(&[slope], training.progress(step), &mut gradient);
                }
                gradient
            },
        )?;
        let [found, flat] =
            [theta.iter().map(|a| a.abs()).collect(), vec![level.ln().abs().sqrt(); theta.len()]];
        let decay = Some(best.1).filter(|start| start.first() != start.last());
        let cautious = blends(&found, &flat).skip(1).chain(decay);
        Ok([theta].into_iter().chain(cautious).map(|theta| expand(&theta)).collect())
    }

    /// The best parameters of a feedback, from those that it has. Each is measured in its `units`.
    pub fn feedback(&mut self, start: &Feedback, units: &[f64]) -> Result<Feedback, Error> {
        let scaled =
            |values: &[f64]| values.iter().zip(units.iter().cycle()).map(|(v, u)| v * u).collect();
        let with = |moves: &[f64]| {
            let moves: Vec<f64> = scaled(moves);
            let values = start.values.iter().zip(moves).map(|(value, by)| value + by).collect();
            Feedback { values, ..start.clone() }
        };
        let rates = |moves: &[f64]| Rates::Feedback(with(moves));
        let moves =
            self.minimize(vec![0.0; start.values.len()], rates, |_, slopes| scaled(&slopes))?;
        Ok(with(&moves))
    }

    /// The best parameters of a user's family, whose rate is clipped to the bounds.
    ///
    /// A rate that is clipped everywhere has no gradient, and the search would stop there. So it
    /// first runs with the corners rounded, and measures each parameter by its effect on the rate.
    pub fn clipped(
        &mut self,
        family: &Feedback,
        constant: f64,
        pilot: &Ensemble,
    ) -> Result<Feedback, Error> {
        let (low, high) = (*self.bounds.start(), *self.bounds.end());
        let radius = (0.1 * (high - low)).min(0.5 * constant).max(1e-100);
        // The corners are rounded over a width that is small beside both the range and the rate.
        let ramp = |excess: Expr| radius * (excess / radius).softplus();
        let rounded = |rate| (low + ramp(rate - low) - ramp(rate - high)).clamp(low, high);
        let run = pilot.descend(self.particles.training, &Rates::Constant(constant), None)?;
        let unit = |effect: f64| if effect.is_normal() { constant / effect } else { 1.0 };
        let units: Vec<f64> = effects(family, &run)?.into_iter().map(unit).collect();

        let mut fitted = family.clone();
        for clip in [&rounded as &dyn Fn(Expr) -> Expr, &|rate| rate.clamp(low, high)] {
            fitted.law = Function::try_trace(family.law.arguments(), |arguments| {
                Ok::<_, Error>(vec![clip(family.law.call(arguments)[0])])
            })?;
            fitted = self.feedback(&fitted, &units)?;
        }
        Ok(fitted)
    }

    /// A feedback that starts close to `schedule`, and can learn to respond to two things: how far a
    /// path is ahead of the mean, and how far it is from it, both in standard deviations.
    pub fn family(&self, schedule: &[f64], pilot: &Ensemble) -> Result<Feedback, Error> {
        let training = self.particles.training;
        let (low, range) = (*self.bounds.start(), self.bounds.end() - self.bounds.start());
        let run = pilot.descend(training, &Rates::Schedule(schedule.to_vec()), None)?;
        let (last, d) = (run.times.len() - 1, run.mean.ncols());
        let precision = |i| {
            let spread = (run.variance.col(i).subrows(last / 2, last - last / 2 + 1).sum()
                / (last - last / 2 + 1) as f64)
                .sqrt();
            if spread.is_normal() { 1.0 / spread } else { 0.0 }
        };
        let travel = |i| (run.mean[(last, i)] - run.mean[(0, i)]) * precision(i);
        let distance = (0..d).map(|i| travel(i).powi(2)).sum::<f64>().sqrt().max(1e-100);
        let heading: Vec<f64> = (0..d).map(|i| travel(i) / distance).collect();
        let law = Feedback::trace(d, &[0.0; 3], |x, mean, _, theta| {
            let offset: Vec<Expr> = (0..d).map(|i| (x[i] - mean[i]) * precision(i)).collect();
            // Both inputs are compressed, so that a stray path gets no extreme rate, and are about
            // zero for a typical one.
            let ahead = 3.0 * (dot(&heading, &offset) / 3.0).tanh();
            let apart = (dot(&offset, &offset) / d as f64).ln_1p() - 0.5;
            low + range * (theta[0] + theta[1] * ahead + theta[2] * apart).sigmoid()
        })?;

        let knots = Knots::clustered(training.steps(), FEEDBACK_KNOTS).0;
        let start = |t: &f64| {
            let rate = schedule[(t * schedule.len() as f64).round() as usize];
            // Off both bounds, where the sigmoid is flat.
            let share = ((rate - low) / range).max(0.1 * rate / range).clamp(1e-12, 0.95);
            [(share / (1.0 - share)).ln(), 0.0, 0.0]
        };
        let values: Vec<f64> = knots.iter().flat_map(start).collect();
        Feedback::new(law.law, &knots, MatRef::from_row_major_slice(&values, knots.len(), 3))
    }

    /// L-BFGS on parameters that give `rates`. `pull_back` turns the derivatives in those rates
    /// into derivatives in the parameters.
    fn minimize(
        &mut self,
        start: Vec<f64>,
        rates: impl Fn(&[f64]) -> Rates,
        pull_back: impl Fn(&[f64], Vec<f64>) -> Vec<f64>,
    ) -> Result<Vec<f64>, Error> {
        let particles = self.particles;
        let evaluate = |theta: &[f64], gradient: &mut [f64]| {
            let found = particles.sensitivity(&rates(theta))?;
            Ok::<_, Error>(found.map_or(f64::INFINITY, |found| {
                gradient.copy_from_slice(&pull_back(theta, found.gradient));
                found.criterion.value
            }))
        };
        let distance = |theta: &[f64]| {
            theta.iter().zip(&start).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
        };
        let mut search = Lbfgs::start(start.clone(), &mut &evaluate)?;
        let mut values = vec![search.value()];
        while values[0].is_finite() {
            if values.len() > self.budget {
                self.ran_out = true;
                break;
            }
            progress::report("tuning rates", values.len(), None)?;
            // A step may at most double the distance from the start, or it could leap to where the
            // rates rest on a bound and have no gradient. Once the line search has hit that limit, its
            // first improvement is taken, since refining would only creep up to the limit.
            let (reach, before) = (FIRST_REACH + 2.0 * distance(search.point()), search.value());
            let (mut hit_limit, mut improved) = (false, false);
            let moved = search.step(&mut |theta: &[f64], gradient: &mut [f64]| {
                let within = distance(theta) <= reach;
                hit_limit |= !within;
                if !within || (hit_limit && improved) {
                    return Ok(f64::INFINITY);
                }
                evaluate(theta, gradient).inspect(|&value| improved |= value < before)
            })?;
            values.push(search.value());
            let earlier = values[values.len().saturating_sub(PATIENCE + 1)];
            if !moved || earlier - search.value() < STALL * (values[0] - search.value()) {
                break;
            }
        }
        self.iterations += values.len() - 1;
        Ok(search.point().to_vec())
    }
}

/// The root mean square of the rate's derivative in each parameter, halfway through a run, at points
/// spread as they are at its end.
fn effects(family: &Feedback, run: &Paths) -> Result<Vec<f64>, Error> {
    let slopes = Function::try_trace(family.law.arguments(), |arguments| {
        Ok::<_, Error>(gradient(family.law.call(arguments)[0], arguments[3]))
    })?;
    let mean: Vec<f64> = run.mean.row(run.times.len() - 1).iter().copied().collect();
    let (mut parameters, mut squares) = (Vec::new(), vec![0.0; slopes.outputs()]);
    family.knots.interpolate(&family.values, 0.5, &mut parameters);
    for x in run.last.row_iter() {
        let x: Vec<f64> = x.iter().copied().collect();
        let slopes = slopes.at(&[&x, &mean, &[0.5], &parameters]);
        squares.iter_mut().zip(slopes).for_each(|(sum, slope)| *sum += slope * slope);
    }
    Ok(squares.iter().map(|sum| (sum / run.last.nrows() as f64).sqrt()).collect())
}

/// `found`, and then blends that are ever nearer to `safe`. An optimum on particles may overfit their
/// draws, and on other paths lose its gain or blow up.
pub(super) fn blends(found: &[f64], safe: &[f64]) -> impl Iterator<Item = Vec<f64>> {
    let at = move |share: f64| {
        found.iter().zip(safe).map(|(a, b)| share * a + (1.0 - share) * b).collect()
    };
    [1.0, 0.75, 0.5, 0.25].into_iter().map(at)
}

/// The one of lower value; at a tie, the first.
fn better<T>(first: (f64, T), second: (f64, T)) -> (f64, T) {
    if second.0 < first.0 { second } else { first }
}
