//! What the networks read and write, in numbers of order one, and the examples that train them.

use core_linalg::random::Stream;
use core_linalg::trace::{self, Expr, Function, Workspace};

use super::course::{Course, last_time, quantile, unit_or};
use super::fit::{BATCH, FLAT, Output};
use super::lesson::Lesson;
use super::pilot::Syllabus;
use crate::problem::Instant;
use crate::{Clock, Error};

/// Examples lie beside the plans by up to this share of the states' spread, as far as that changes
/// a control by under `MOST_CHANGE` of its own. The plan's gain or costate gives their targets.
const BESIDE: f64 = 0.1;
const MOST_CHANGE: f64 = 1.0;

/// They go this share of the way while a control is stuck on a bound or a kink. Its gain is then zero,
/// and does not tell how near it is to coming free.
const STUCK_BESIDE: f64 = 0.1;

/// A level this near a bound is on it.
const ON_BOUND: f64 = 1e-3;

/// A step is drawn by this power of a uniform number. Routes are chosen early, and the ends of all
/// plans are much alike.
const EARLY: f64 = 2.2;

/// The value's examples go this share of the way: it bends more than the law, and a costate is only a slope.
const VALUE_BESIDE: f64 = 0.15;

/// A control that presses on its bound is taught as this far beyond, so that the fit reaches it.
const OVERSHOOT: f64 = 0.05;

/// A network is slow to learn a control that changes by more than this many of its spreads over the
/// states' spread. So it also reads that control's linear law, softly clipped at this size.
const STEEP: f64 = 3.0;

/// Values are fitted to a relative error, down to this share of a typical one.
const SMALL_VALUE: f64 = 0.01;

/// The units of the states, the controls and the value.
pub struct Coding<'a> {
    pub syllabus: &'a Syllabus<'a>,
    pub course: &'a Course<'a>,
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
    /// The least value, and a small excess over it.
    value: [f64; 2],
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// Each step that teaches, after the place of its lesson.
fn steps(lessons: &[Lesson]) -> impl Iterator<Item = (usize, usize)> {
    lessons.iter().enumerate().flat_map(|(l, lesson)| (0..lesson.taught()).map(move |k| (l, k)))
}

fn centers(center: &Function, lessons: &[Lesson]) -> Vec<Vec<f64>> {
    lessons.iter().map(|lesson| center.at(&[&lesson.origin.parameters])).collect()
}

impl<'a> Coding<'a> {
    /// Takes its units from the first lessons.
    pub fn new(syllabus: &'a Syllabus, lessons: &[Lesson]) -> Result<Self, Error> {
        let (course, [n, m, q]) = (&syllabus.course, syllabus.course.sizes());
        if lessons.is_empty() {
            return Err(Error::Unsupported("no plan was found from which to learn a law".into()));
        }
        let center = Function::trace([q], |[p]| {
            match syllabus.setpoints.at(course, p).into_iter().next() {
                Some(rest) => rest.state,
                None => (0..n)
                    .map(|i| {
                        quantile(lessons.iter().map(|lesson| lesson.state(lesson.taught())[i]), 0.5)
                            .into()
                    })
                    .collect(),
            }
        })?;
        let centers = centers(&center, lessons);
        let steps = || steps(lessons);
        // Twice the mean distance: the paths spend long near their ends.
        let spread = |mean: f64, usual: f64| {
            if mean > 1e-4 * usual { 2.0 * mean } else { usual }
        };
        let spreads =
            course.problem.scales().states.iter().copied().enumerate().map(|(i, scale)| {
                spread(
                    mean(steps().map(|(l, k)| {
                        course.difference(i, lessons[l].state(k)[i], centers[l][i]).abs()
                    })),
                    scale,
                )
            });
        let controls = (0..m).map(|j| {
            let all = || steps().map(|(l, k)| lessons[l].route.controls[k * m + j]);
            let center = mean(all());
            [
                center,
                spread(
                    mean(all().map(|u| (u - center).abs())),
                    course.problem.scales().controls[j],
                ),
            ]
        });
        let controls: Vec<[f64; 2]> = controls.collect();
        let (low, high) = course.problem.control_bounds();
        let cost = Instant::trace(course.sizes(), |at| [course.step(at).cost])?;
        let kink = |j: usize| {
            let (lesson, step) = (&lessons[0], 0.01 * controls[j][1]);
            let median = quantile(steps().map(|(l, k)| lessons[l].route.controls[k * m + j]), 0.5);
            let cost = |u: f64| {
                let mut control = lesson.route.controls[..m].to_vec();
                control[j] = u;
                cost.at(&[lesson.state(0), &control, &[0.0], &lesson.origin.parameters])[0]
            };
            // Over twice the distance, a smooth cost bends four times as much, and a kink twice.
            let bend = |u: f64, step: f64| cost(u - step) + cost(u + step) - 2.0 * cost(u);
            [0.0, median].into_iter().find(|&u| {
                low[j] < u - step
                    && u + step < high[j]
                    && bend(u, step) > (0.4 * bend(u, 2.0 * step)).max(1e-6 * course.cost_scale)
            })
        };
        let spreads: Vec<f64> = spreads.collect();
        let row = |j: usize| -> Vec<f64> {
            let gain = |i| {
                lessons
                    .iter()
                    .map(move |lesson| lesson.gains[((lesson.taught() - 1) * m + j) * n + i])
            };
            (0..n).map(|i| quantile(gain(i), 0.5) / controls[j][1]).collect()
        };
        let is_steep = |row: &Vec<f64>| {
            let square: f64 =
                row.iter().zip(&spreads).map(|(gain, spread)| (gain * spread).powi(2)).sum();
            course.steps().is_none() && square.is_finite() && square > STEEP * STEEP
        };
        let steep = (0..m).map(row).filter(is_steep).collect();
        let kinks = (0..m).map(kink).collect();
        let least = steps().map(|(l, k)| lessons[l].values[k]).fold(f64::INFINITY, f64::min);
        let small =
            unit_or(SMALL_VALUE * mean(lessons.iter().map(|lesson| lesson.values[0] - least)), 1.0);
        Ok(Self {
            syllabus,
            course,
            spreads,
            steep,
            controls,
            kinks,
            center,
            value: [least, small],
        })
    }

    /// What the networks read.
    pub fn features(&self, x: &[Expr], t: Expr, p: &[Expr], center: &[Expr]) -> Vec<Expr> {
        let mut features = self.course.scaled_parameters(p);
        for i in (0..x.len()).filter(|&i| self.course.felt[i]) {
            let (offset, beyond) = self.course.offset(i, x, center);
            features
                .extend([offset].into_iter().chain(beyond).map(|offset| offset / self.spreads[i]));
        }
        let offsets: Vec<_> = (0..x.len()).map(|i| self.course.offset(i, x, center).0).collect();
        for row in &self.steep {
            let linear = trace::dot(row, &offsets);
            features.push(linear / (1.0 + (linear / STEEP).powi(2)).sqrt());
        }
        match last_time(self.course.problem) {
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
        let [n, _, q] = self.course.sizes();
        Ok(Function::trace([n, 1, q, n], |[x, t, p, center]| self.features(x, t[0], p, center))?)
    }

    /// Where the network's outputs may err.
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
        let (low, high) = self.course.problem.control_bounds();
        let range = |(j, [center, spread]): (usize, &[f64; 2])| {
            [low[j], high[j]].map(|u| (u - center) / spread)
        };
        self.controls.iter().enumerate().map(range).collect()
    }

    /// The controls, within their bounds, at these levels.
    pub fn control(&self, levels: &[Expr]) -> Vec<Expr> {
        let (low, high) = self.course.problem.control_bounds();
        let control = |(j, &[center, spread]): (usize, &[f64; 2])| {
            (center + spread * levels[j]).clamp(low[j], high[j])
        };
        self.controls.iter().enumerate().map(control).collect()
    }

    /// The value that an output stands for.
    pub fn value(&self, output: Expr) -> Expr {
        self.value[0] + self.value[1] * (output + 2.0).sinh()
    }

    /// The size against which a loss from a state of this value is judged.
    pub fn stake(&self, value: f64) -> f64 {
        (value - self.value[0]).abs() + self.value[1]
    }

    /// Writes batches of examples of the control or, if `of_value`, of the value.
    pub fn examples<'b>(
        &'b self,
        lessons: &'b [Lesson],
        of_value: bool,
    ) -> Result<impl FnMut(&mut Stream, &mut [f64], &mut [f64]) + use<'a, 'b>, Error> {
        let (course, ranges, [n, m, q]) = (self.course, self.ranges(), self.course.sizes());
        let sensor = Function::trace(
            [n, 1, q, n, if of_value { 1 } else { m }],
            |[x, t, p, center, targets]| {
                if of_value || course.problem.clock() != Clock::Continuous {
                    return self.features(x, t[0], p, center);
                }
                // A flow's control is held over a step only for planning. It is that of the step's middle.
                let half = 0.5 * course.period;
                let middle = course
                    .step_for(
                        Instant { x, u: &self.control(&self.levels(targets)), t: t[0], p },
                        half,
                    )
                    .next;
                self.features(&middle, t[0] + half, p, center)
            },
        )?;
        let centers = centers(&self.center, lessons);
        let copies = |lesson: &Lesson| 1 + if of_value { 0 } else { lesson.emphasis as usize };
        let urn = lessons
            .iter()
            .enumerate()
            .flat_map(|(l, lesson)| std::iter::repeat_n(l, copies(lesson)));
        let (urn, mut workspace): (Vec<_>, _) = (urn.collect(), Workspace::default());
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
                    share *= VALUE_BESIDE;
                    let change = share * along(&lesson.costates[k * n..][..n]) / self.value[1];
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
                t[s] = (lesson.origin.step + k) as f64 * self.course.period;
                crate::batch::set_sample(&mut p, BATCH, s, &lesson.origin.parameters);
            }
            sensor.eval_block(&mut workspace, BATCH, &[&x, &t, &p, &center, targets], features);
        })
    }
}
