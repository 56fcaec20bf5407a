//! What the networks read and write, in numbers of order one, and the examples that train them.

use core_linalg::random::Stream;
use core_linalg::trace::{self, Expr, Function, Workspace};

use super::fit::{BATCH, FLAT, Output};
use super::lesson::Lesson;
use super::pilot::Setup;
use super::plant::{Plant, last_time, quantile, unit_or};
use crate::evidence::fate::mean;
use crate::problem::Instant;
use crate::{Clock, Error};

/// Examples are offset from the plans by up to this share of the states' spread, but not so far
/// that a control changes by over `MOST_CHANGE` of its spread. The plan's gain or costate gives
/// their targets.
const BESIDE: f64 = 0.1;
const MOST_CHANGE: f64 = 1.0;

/// The factor on that offset while a control is on a bound or a kink. Its gain is then zero, and
/// does not say how soon it would leave.
const STUCK_BESIDE: f64 = 0.1;

/// A level this near a bound is on it.
const ON_BOUND: f64 = 1e-3;

/// An example's place along its plan is a uniform number to this power. That favours the early
/// steps, where routes are chosen, over the ends, which are much alike.
const EARLY: f64 = 2.2;

/// The factor on the offset of the value's examples, because the value is further from linear than
/// the law.
const VALUE_BESIDE: f64 = 0.15;

/// The target of a control on its bound is this far beyond it, so that the fit reaches the bound.
const OVERSHOOT: f64 = 0.05;

/// A network is slow to learn a control that changes by more than this many of its spreads over the
/// states' spread. So that control's linear law, softly clipped at this size, is an extra feature.
const STEEP: f64 = 3.0;

/// Values are fitted to a relative error, down to this share of a typical one.
const SMALL_VALUE: f64 = 0.01;

/// The units of the states, the controls and the value.
pub struct Encoding<'a> {
    pub setup: &'a Setup<'a>,
    pub plant: &'a Plant<'a>,
    /// From the parameters to the state from which others are measured.
    pub center: Function,
    pub spreads: Vec<f64>,
    /// The centre and the spread of each control.
    pub controls: Vec<[f64; 2]>,
    /// For each control, the value within its bounds at which the cost has a kink, as that of fuel does.
    /// Plans keep to it exactly for long stretches, and so must the law.
    kinks: Vec<Option<f64>>,
    /// The rows of the usual gain at the plans' ends, for the controls that it makes [`STEEP`].
    steep: Vec<Vec<f64>>,
    /// The value from which others are measured, and a small excess over it.
    value: [f64; 2],
}

/// The index of the lesson and of the step, for each step that is used in training.
fn steps(lessons: &[Lesson]) -> impl Iterator<Item = (usize, usize)> {
    lessons.iter().enumerate().flat_map(|(l, lesson)| (0..lesson.taught()).map(move |k| (l, k)))
}

fn centers(center: &Function, lessons: &[Lesson]) -> Vec<Vec<f64>> {
    lessons.iter().map(|lesson| center.at(&[&lesson.origin.parameters])).collect()
}

impl<'a> Encoding<'a> {
    /// Takes its units from the first lessons.
    pub fn new(setup: &'a Setup, lessons: &[Lesson]) -> Result<Self, Error> {
        let (plant, [n, m, q]) = (&setup.plant, setup.plant.sizes());
        if lessons.is_empty() {
            return Err(Error::Unsupported("no plan was found from which to learn a law".into()));
        }
        let center = Function::trace([q], |[p]| {
            let end = |i: usize| {
                quantile(lessons.iter().map(|lesson| lesson.state(lesson.taught())[i]), 0.5).into()
            };
            let first = setup.setpoints.at(plant, p).into_iter().next();
            first.map_or_else(|| (0..n).map(end).collect(), |rest| rest.state)
        })?;
        let centers = centers(&center, lessons);
        let steps = || steps(lessons);
        // A spread is twice the mean distance, because the paths spend most steps near their ends.
        let spread = |mean: Option<f64>, usual: f64| {
            mean.filter(|&mean| mean > 1e-4 * usual).map_or(usual, |mean| 2.0 * mean)
        };
        let scales = plant.problem.scales();
        let state_spread = |i: usize| {
            let offset =
                |(l, k): (usize, usize)| plant.difference(i, lessons[l].state(k)[i], centers[l][i]);
            spread(mean(steps().map(offset).map(f64::abs)), scales.states[i])
        };
        let control = |j: usize| {
            let all = || steps().map(|(l, k)| lessons[l].route.controls[k * m + j]);
            let center = mean(all()).unwrap_or(0.0);
            [center, spread(mean(all().map(|u| (u - center).abs())), scales.controls[j])]
        };
        let spreads: Vec<f64> = (0..n).map(state_spread).collect();
        let controls: Vec<[f64; 2]> = (0..m).map(control).collect();
        let (low, high) = plant.problem.control_bounds();
        let cost = plant.step_cost()?;
        let kink = |j: usize| {
            let (lesson, step) = (&lessons[0], 0.01 * controls[j][1]);
            let median = quantile(steps().map(|(l, k)| lessons[l].route.controls[k * m + j]), 0.5);
            let cost = |u: f64| {
                let mut control = lesson.route.controls[..m].to_vec();
                control[j] = u;
                cost.at(&[lesson.state(0), &control, &[0.0], &lesson.origin.parameters])[0]
            };
            // At twice the step, the second difference of a smooth cost is four times as large, and
            // that of a kink twice.
            let bend = |u: f64, step: f64| cost(u - step) + cost(u + step) - 2.0 * cost(u);
            [0.0, median].into_iter().find(|&u| {
                low[j] < u - step
                    && u + step < high[j]
                    && bend(u, step) > (0.4 * bend(u, 2.0 * step)).max(1e-6 * plant.cost_scale)
            })
        };

        let row = |j: usize| -> Vec<f64> {
            let gain = |lesson: &Lesson, i| lesson.gains[((lesson.taught() - 1) * m + j) * n + i];
            let median = |i| quantile(lessons.iter().map(|lesson| gain(lesson, i)), 0.5);
            (0..n).map(|i| median(i) / controls[j][1]).collect()
        };
        let is_steep = |row: &Vec<f64>| {
            let square: f64 =
                row.iter().zip(&spreads).map(|(gain, spread)| (gain * spread).powi(2)).sum();
            plant.steps().is_none() && square.is_finite() && square > STEEP * STEEP
        };
        let steep = (0..m).map(row).filter(is_steep).collect();
        let kinks = (0..m).map(kink).collect();
        let least = steps().map(|(l, k)| lessons[l].values[k]).fold(f64::INFINITY, f64::min);
        // Values that are counted beyond rest must be most accurate at zero, though a start that is
        // better than rest has a negative one.
        let is_beyond_rest =
            plant.discount == 1.0 && plant.steps().is_none() && setup.ending.is_some();
        let least = if is_beyond_rest { least.max(0.0) } else { least };
        let usual = mean(lessons.iter().map(|lesson| lesson.values[0] - least).map(f64::abs))
            .unwrap_or(0.0);
        let value = [least, unit_or(SMALL_VALUE * usual, 1.0)];
        Ok(Self { setup, plant, spreads, steep, controls, kinks, center, value })
    }

    /// What the networks read.
    pub fn features(&self, x: &[Expr], t: Expr, p: &[Expr], center: &[Expr]) -> Vec<Expr> {
        let mut features = self.plant.scaled_parameters(p);
        for i in (0..x.len()).filter(|&i| self.plant.relevant[i]) {
            let (offset, beyond) = self.plant.offset(i, x, center);
            features
                .extend([offset].into_iter().chain(beyond).map(|offset| offset / self.spreads[i]));
        }
        let offsets: Vec<_> = (0..x.len()).map(|i| self.plant.offset(i, x, center).0).collect();
        for row in &self.steep {
            let linear = trace::dot(row, &offsets);
            features.push(linear / (1.0 + (linear / STEEP).powi(2)).sqrt());
        }
        match last_time(self.plant.problem) {
            // The law changes fastest just before the end.
            Some(end) => {
                let left = (1.0 - t / end).max(0.0);
                features.extend([3.0 * left - 1.5, 0.3 / (left + 0.1) - 1.0]);
            }
            None if features.is_empty() => features.push(0.0.into()),
            None => {}
        }
        features
    }

    /// The features as a function of `(state, time, parameters, center)`.
    pub fn sensor(&self) -> Result<Function, Error> {
        let [n, _, q] = self.plant.sizes();
        Ok(Function::trace([n, 1, q, n], |[x, t, p, center]| self.features(x, t[0], p, center))?)
    }

    /// The range and the flat interval of each of the network's outputs.
    pub fn outputs(&self) -> Vec<Output> {
        let output =
            |(([low, high], kink), [center, spread]): (([f64; 2], &Option<f64>), &[f64; 2])| {
                let output = Output { low, high, flat: kink.map(|u| (u - center) / spread) };
                Output { low: output.of(low), high: output.of(high), ..output }
            };
        self.ranges().into_iter().zip(&self.kinks).zip(&self.controls).map(output).collect()
    }

    /// The levels that the network's outputs stand for: controls, centred and of order one.
    pub fn levels(&self, outputs: &[Expr]) -> Vec<Expr> {
        let level = |(&y, output): (&Expr, Output)| {
            output.flat.map_or(y, |flat| y - (y - flat).clamp(-FLAT, FLAT))
        };
        outputs.iter().zip(self.outputs()).map(level).collect()
    }

    /// The bounds of the controls, as levels.
    pub fn ranges(&self) -> Vec<[f64; 2]> {
        let (low, high) = self.plant.problem.control_bounds();
        let range = |(j, [center, spread]): (usize, &[f64; 2])| {
            [low[j], high[j]].map(|u| (u - center) / spread)
        };
        self.controls.iter().enumerate().map(range).collect()
    }

    /// The controls, within their bounds, at these levels.
    pub fn control(&self, levels: &[Expr]) -> Vec<Expr> {
        let (low, high) = self.plant.problem.control_bounds();
        let control = |(j, &[center, spread]): (usize, &[f64; 2])| {
            (center + spread * levels[j]).clamp(low[j], high[j])
        };
        self.controls.iter().enumerate().map(control).collect()
    }

    /// The value that an output stands for.
    pub fn value(&self, output: Expr) -> Expr {
        self.value[0] + self.value[1] * (output + 2.0).sinh()
    }

    /// The scale of a gap from a state of this value.
    pub fn gap_scale(&self, value: f64) -> f64 {
        (value - self.value[0]).abs() + self.value[1]
    }

    /// Writes batches of examples of the control or, if `of_value`, of the value.
    pub fn examples<'b>(
        &'b self,
        lessons: &'b [Lesson],
        of_value: bool,
    ) -> Result<impl FnMut(&mut Stream, &mut [f64], &mut [f64]) + use<'a, 'b>, Error> {
        let (plant, ranges, [n, m, q]) = (self.plant, self.ranges(), self.plant.sizes());
        let sensor = Function::trace(
            [n, 1, q, n, if of_value { 1 } else { m }],
            |[x, t, p, center, targets]| {
                if of_value || plant.problem.clock() != Clock::Continuous {
                    return self.features(x, t[0], p, center);
                }
                // Plans hold a flow's control over a step, which best matches the continuous law at
                // the step's middle.
                let half = 0.5 * plant.period;
                let u = &self.control(&self.levels(targets));
                let middle = plant.step_for(Instant { x, u, t: t[0], p }, half).next;
                self.features(&middle, t[0] + half, p, center)
            },
        )?;
        let centers = centers(&self.center, lessons);
        let copies = |lesson: &Lesson| 1 + if of_value { 0 } else { lesson.emphasis as usize };
        let repeated = |l: usize| std::iter::repeat_n(l, copies(&lessons[l]));
        let urn: Vec<usize> = (0..lessons.len()).flat_map(repeated).collect();
        let mut workspace = Workspace::default();
        let [mut x, mut t, mut p, mut center, mut moves] =
            [n, 1, q, n, n].map(|size| vec![0.0; size * BATCH]);
        let (mut changes, outputs) = (vec![0.0; m], self.outputs());

        Ok(move |stream: &mut Stream, features: &mut [f64], targets: &mut [f64]| {
            stream.fill_normal(&mut moves);
            let mut chosen: [_; BATCH] = std::array::from_fn(|_| {
                let l = urn[stream.below(urn.len())];
                (l, (stream.uniform().powf(EARLY) * lessons[l].taught() as f64) as usize)
            });
            if of_value {
                // Pairs on either side of a point show the slope.
                chosen.copy_within(..BATCH / 2, BATCH / 2);
                let (first, second) = moves.split_at_mut(n * BATCH / 2);
                second.iter_mut().zip(first).for_each(|(second, first)| *second = -*first);
            }
            for (s, (&(l, k), aside)) in chosen.iter().zip(moves.chunks_exact_mut(n)).enumerate() {
                let lesson = &lessons[l];
                aside.iter_mut().zip(&self.spreads).for_each(|(aside, spread)| *aside *= spread);
                let along =
                    |slope: &[f64]| slope.iter().zip(&*aside).map(|(a, b)| a * b).sum::<f64>();
                let mut share = BESIDE * (2 * s % BATCH) as f64 / BATCH as f64;
                if of_value {
                    let excess = (lesson.values[k] - self.value[0]) / self.value[1];
                    let costate = lesson.costates.get(k * n..(k + 1) * n);
                    share *= costate.map_or(0.0, |_| VALUE_BESIDE);
                    let change = share * costate.map_or(0.0, along) / self.value[1];
                    targets[s] = (excess + change).asinh() - 2.0;
                } else {
                    let level = |j: usize| {
                        (lesson.route.controls[k * m + j] - self.controls[j][0])
                            / self.controls[j][1]
                    };
                    let pressure = |j: usize| {
                        f64::from(level(j) > ranges[j][1] - ON_BOUND)
                            - f64::from(level(j) < ranges[j][0] + ON_BOUND)
                    };
                    let is_flat = |j: usize| outputs[j].flat == Some(outputs[j].of(level(j)));
                    if (0..m).any(|j| pressure(j) != 0.0 || is_flat(j)) {
                        share *= STUCK_BESIDE;
                    }
                    for (j, row) in lesson.gains[k * m * n..][..m * n].chunks_exact(n).enumerate() {
                        changes[j] = -along(row) / self.controls[j][1];
                        share = share.min(MOST_CHANGE / changes[j].abs());
                    }
                    for j in 0..m {
                        targets[j * BATCH + s] =
                            outputs[j].of(level(j) + share * changes[j] + OVERSHOOT * pressure(j));
                    }
                }
                let now = lesson.state(k);
                for i in 0..n {
                    x[i * BATCH + s] = now[i] + share * aside[i];
                    center[i * BATCH + s] = centers[l][i];
                }
                t[s] = (lesson.origin.step + k) as f64 * self.plant.period;
                crate::batch::set_sample(&mut p, BATCH, s, &lesson.origin.parameters);
            }
            sensor.eval_block(&mut workspace, BATCH, &[&x, &t, &p, &center, targets], features);
        })
    }
}
