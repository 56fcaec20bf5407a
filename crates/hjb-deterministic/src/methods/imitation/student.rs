//! The law in training: its fits, and the choice of states to plan from next.

use core_linalg::check;
use core_linalg::parallel;
use core_linalg::random::Stream;
use core_linalg::trace::Function;

use super::encoding::Encoding;
use super::fit::{Fit, Output};
use super::lesson::{Lesson, Origin, Route};
use super::plant::{last_time, quantile};
use super::simulator::{Run, Simulator};
use super::teacher::Teacher;
use crate::Error;
use crate::law::learned::{Learned, Lookahead, Perceptron, size};

/// The law's network has this width for each feature, within these limits.
const WIDTH_PER_FEATURE: usize = 3;
const LEAST_WIDTH: usize = 64;
const MOST_WIDTH: usize = 192;

/// The weight of errors in the value's slope, on which plans that end with this value depend.
const VALUE_CONTRAST: f32 = 10.0;

/// A path's priority is its estimated gap plus `BREACH_PRICE` times its breach, each capped. A gap
/// below `VALUE_ERROR` is put down to the value network's own error.
const BREACH_PRICE: f64 = 3.0;
const MOST_GAP: f64 = 2.0;
const MOST_BREACH: f64 = 0.1;
const VALUE_ERROR: f64 = 0.01;

/// A gap above this is a failure. New origins lie beside it, up to `NEAR` of the way to a random one.
const FAILURE: f64 = 0.05;
const NEAR: f64 = 0.3;

/// The screening is assumed to find one in this many of the failures among the screened origins.
const SOUGHT: f64 = 4.0;

/// The steps of a fit between reviews of the lessons.
const REVIEW: usize = 800;

/// Each review keeps this share of a lesson's emphasis, and adds so much for each unit of gap.
const EMPHASIS_KEPT: f64 = 0.8;
const EMPHASIS_PER_GAP: f64 = 8.0;

/// A lesson is dropped once the law's own path saves this share, with a breach below the same
/// figure.
const OUTDONE: f64 = 0.02;

/// Past a plan's end, the law is followed for at most this many plans' lengths, and until the
/// value or the state changes by less than this share of its scale.
const MOST_RUNS: usize = 256;
const NEGLIGIBLE: f64 = 0.002;

/// The depths of look-ahead that are tried, the paths that each must hold, and the breach allowed.
const DEPTHS: [usize; 7] = [2, 3, 5, 8, 12, 16, 24];
const EXAMINED: usize = 192;
const ALLOWED: f64 = 1e-4;

/// The networks of the control and of the value.
pub struct Student<'a> {
    encoding: &'a Encoding<'a>,
    simulator: Simulator<'a>,
    fits: [Fit; 2],
    /// The origins of the last round's failures.
    failures: Vec<Origin>,
    stream: Stream,
}

impl<'a> Student<'a> {
    pub fn new(encoding: &'a Encoding, max_size: Option<usize>, seed: u64) -> Result<Self, Error> {
        let (features, ranges) = (encoding.sensor()?.outputs(), encoding.outputs());
        let usual =
            (WIDTH_PER_FEATURE * features).next_multiple_of(16).clamp(LEAST_WIDTH, MOST_WIDTH);
        let mut width = usual;
        if let Some(most) = max_size {
            let deepest = encoding.lookahead(DEPTHS[DEPTHS.len() - 1])?;
            let bytes = |width| size(&Perceptron::zeros(features, width, ranges.len()), &deepest);
            check::at_least("max_size", most, bytes(4))?;
            width = (4..=usual).rfind(|&width| bytes(width) <= most).unwrap_or(4);
        }
        let fits = [
            Fit::new(features, width, ranges, Stream::new(seed, 0)),
            Fit::new(features, 3 * usual / 4, vec![Output::FREE], Stream::new(seed, 1)),
        ];
        Ok(Self {
            encoding,
            simulator: Simulator::new(encoding)?,
            fits,
            failures: Vec::new(),
            stream: Stream::new(seed, 2),
        })
    }

    /// Fits both networks, side by side, with a review of the lessons now and then.
    pub fn train(
        &mut self,
        lessons: &mut Vec<Lesson>,
        steps: usize,
        rate: f64,
    ) -> Result<(), Error> {
        for first in (0..steps).step_by(REVIEW) {
            let (part, fits) =
                (first..steps.min(first + REVIEW), self.fits.iter_mut().zip([false, true]));
            parallel::try_for_each(fits, 1e5 * part.len() as f64, |(fit, of_value)| {
                let examples = self.encoding.examples(lessons, of_value)?;
                let contrast = if of_value { VALUE_CONTRAST } else { 1.0 };
                Ok::<_, Error>(fit.train((part.clone(), steps), rate, contrast, examples)?)
            })?;
            self.review(lessons);
        }
        Ok(())
    }

    /// Follows the law from each lesson's origin. Lessons where it does much worse get more
    /// emphasis. Those that it beats took a poor route, and up to half of all may be dropped.
    fn review(&self, lessons: &mut Vec<Lesson>) {
        let origins: Vec<_> = lessons.iter().map(|lesson| lesson.origin.clone()).collect();
        let mut outcomes =
            self.simulator.outcomes(&self.fits[0].learner.network, &origins).into_iter();
        let mut left = lessons.len();
        lessons.retain_mut(|lesson| {
            let Some([cost, breach]) = outcomes.next().filter(|_| lesson.origin.step == 0) else {
                return true;
            };
            let gap = (cost - lesson.cost) / self.encoding.gap_scale(lesson.values[0]);
            let priority = (gap.max(0.0) + BREACH_PRICE * breach).min(MOST_GAP);
            lesson.emphasis = EMPHASIS_KEPT * lesson.emphasis
                + EMPHASIS_PER_GAP * if gap.is_nan() { MOST_GAP } else { priority };
            let is_outdone = gap < -OUTDONE && breach < OUTDONE && 2 * left > origins.len() + 1;
            left -= usize::from(is_outdone);
            !is_outdone
        });
    }

    /// `count` of the origins, drawn without replacement in proportion to their priority.
    fn likely_failures(
        &mut self,
        lessons: &[Lesson],
        origins: &[Origin],
        count: usize,
    ) -> Result<Vec<Origin>, Error> {
        let [law, value] = self.fits.each_ref().map(|fit| &fit.learner.network);
        // A plan's cost and the value may differ by what lies beyond the plan's end.
        let beyond = quantile(lessons.iter().map(|lesson| lesson.values[0] - lesson.cost), 0.5);
        let values = self.simulator.values(value, origins)?;
        let outcomes = self.simulator.outcomes(law, origins).into_iter().zip(values);
        let rank = |([cost, breach], value): ([f64; 2], f64)| {
            let gap = (cost + beyond - value) / self.encoding.gap_scale(value);
            let priority =
                (gap - VALUE_ERROR).clamp(0.0, MOST_GAP) + BREACH_PRICE * breach.min(MOST_BREACH);
            -self.stream.uniform().ln() / (priority.min(MOST_GAP) + 1e-4)
        };
        let mut ranked: Vec<_> = outcomes.map(rank).zip(origins).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(ranked.into_iter().take(count).map(|(_, origin)| origin.clone()).collect())
    }

    /// Adds about `count` lessons, and returns an estimate of the law's mean gap. They start from
    /// the first of `fresh`, from likely failures among the rest, near the last round's failures,
    /// near the setpoints, and from states along the law's paths.
    pub fn add_lessons(
        &mut self,
        teacher: &mut Teacher,
        fresh: &[Origin],
        count: usize,
    ) -> Result<f64, Error> {
        let (setup, share) = (self.encoding.setup, count.div_ceil(4));
        let is_endless = setup.plant.steps().is_none();

        let mut origins =
            [&fresh[..share], &self.likely_failures(&teacher.lessons, &fresh[share..], share)?]
                .concat();
        let failures = self.failures.iter().cycle().take(2 * share.min(4 * self.failures.len()));
        for (failure, other) in failures.zip(fresh.iter().rev()) {
            origins.push(failure.towards(other, NEAR * self.stream.uniform()));
        }
        let inner = fresh[share..].iter().take(share / 2);
        origins.extend(inner.filter_map(|origin| teacher.nearer(origin)));
        let steps = setup.steps * if is_endless { 2 } else { 1 };
        let runs = self.simulator.follow(&self.fits[0].learner.network, None, &origins, steps);
        let visited = (0..2 * share).map(|_| {
            let s = self.stream.below(origins.len());
            let sound = runs[s].breaches.iter().take_while(|&&breach| breach < OUTDONE).count();
            let done = self.stream.uniform().powi(if is_endless { 2 } else { 1 });
            (s, (1 + (done * sound.min(setup.steps) as f64) as usize).min(setup.steps - 1))
        });
        let queries = (0..origins.len()).map(|s| (s, 0)).chain(visited);
        let queries = queries.map(|(s, k)| self.simulator.query(&origins[s], &runs[s], k));
        let best = teacher.teach(&queries.collect::<Vec<_>>())?;
        let gap = |s: usize| {
            best[s].map(|[cost, value]| {
                ((runs[s].cost - cost) / self.encoding.gap_scale(value)).abs().min(MOST_GAP)
            })
        };
        self.failures = (0..origins.len())
            .filter(|&s| gap(s).is_some_and(|gap| gap > FAILURE))
            .map(|s| origins[s].clone())
            .collect();
        self.stream.shuffle(&mut self.failures);
        let gaps: Vec<f64> = (0..share).filter_map(gap).collect();
        // Rare failures seldom show among the random origins, so those that the screening found are
        // added.
        let sought: f64 = (share..2 * share).filter_map(gap).sum();
        Ok(gaps.iter().sum::<f64>() / gaps.len().max(1) as f64
            + SOUGHT * sought / fresh.len() as f64)
    }

    /// Corrects the values of an endless problem by what the law pays after each plan's end.
    ///
    /// Plans end with the regulator's value. That is far off if a slow state has yet to settle and
    /// a limit stays active meanwhile, even where the plan's controls are right.
    pub fn complete_values(&self, lessons: &mut [Lesson]) -> Result<(), Error> {
        let (setup, [n, _, q]) = (self.encoding.setup, self.encoding.plant.sizes());
        let (plant, steps) = (&setup.plant, setup.steps);
        let Some(ending) = setup.ending.as_ref().filter(|_| plant.steps().is_none()) else {
            return Ok(());
        };
        // What a run of a plan's length would cost if that value were right.
        let expected = Function::trace([n, q], |[x, p]| {
            let resting = setup.setpoints.at(plant, p)[0].cost * f64::from(plant.discount == 1.0);
            [ending.call(&[x, p])[0] + resting * steps as f64]
        })?;
        let end =
            |lesson: &Lesson| Origin { state: lesson.state(steps).into(), ..lesson.origin.clone() };
        let (mut open, mut origins): (Vec<_>, Vec<_>) = lessons.iter().map(end).enumerate().unzip();
        let scales: Vec<f64> =
            lessons.iter().map(|lesson| self.encoding.gap_scale(lesson.values[0])).collect();
        let mut extras = vec![0.0; lessons.len()];
        for run in 1..=MOST_RUNS {
            let runs = self.simulator.follow(&self.fits[0].learner.network, None, &origins, steps);
            let weight = plant.discount.powi(((run - 1) * steps) as i32);
            let go_on = |((l, origin), Run { cost, route, .. }): ((usize, Origin), Run)| {
                let extra = weight * (cost - expected.at(&[&origin.state, &origin.parameters])[0]);
                let state = route.states[steps * n..].to_vec();
                let moved = plant.distance(&state, &origin.state, &self.encoding.spreads).sqrt();
                // A path has settled if, at this rate, as many runs again would change little.
                let matters = [extra.abs() / scales[l], moved]
                    .iter()
                    .all(|change| change.is_finite() && change * run as f64 > NEGLIGIBLE);
                extras[l] += if matters { extra } else { 0.0 };
                matters.then_some((l, Origin { state, ..origin }))
            };
            (open, origins) = open.into_iter().zip(origins).zip(runs).filter_map(go_on).unzip();
        }
        // A path that is still paying has been lost by the law, which says nothing of the value.
        open.into_iter().for_each(|l| extras[l] = 0.0);
        for ((lesson, extra), scale) in lessons.iter_mut().zip(extras).zip(scales) {
            for (k, value) in lesson.values.iter_mut().enumerate() {
                *value += plant.discount.powi((steps - k) as i32) * extra;
            }
            if extra.abs() > VALUE_ERROR * scale {
                lesson.costates.clear();
            }
        }
        Ok(())
    }

    /// The law, with a look-ahead that keeps the limits from those `origins` where a plan can.
    pub fn into_law(self, teacher: &mut Teacher, origins: &[Origin]) -> Result<Learned, Error> {
        let (encoding, lookahead) = (self.encoding, self.lookahead(teacher, origins)?);
        let [law, value] = self.fits.map(|fit| fit.learner.network);
        let value = encoding.value_function(&value)?;
        Ok(Learned::new(law, lookahead, value, last_time(encoding.plant.problem)))
    }

    /// The look-ahead that is one entry of [`DEPTHS`] deeper than the first that keeps the limits,
    /// or than the one that fails least.
    fn lookahead(&self, teacher: &mut Teacher, origins: &[Origin]) -> Result<Lookahead, Error> {
        let (law, steps) = (&self.fits[0].learner.network, self.encoding.setup.steps);
        if !self.encoding.plant.has_limits() {
            return self.encoding.lookahead(1);
        }
        let mut paths: Vec<_> =
            origins.iter().zip(self.simulator.follow(law, None, origins, steps)).collect();
        paths.sort_by(|a, b| b.1.breach().total_cmp(&a.1.breach()));
        let worst = (0..EXAMINED.min(paths.len()))
            .map(|s| &paths[s.max(s.pow(2) * paths.len() / EXAMINED.pow(2))]);
        let queries: Vec<(Origin, Route)> =
            worst.map(|(origin, run)| self.simulator.query(origin, run, 0)).collect();
        let solvable =
            queries.iter().zip(teacher.can_solve(&queries)?).filter(|(_, is_solved)| *is_solved);
        let examined: Vec<Origin> = solvable.map(|(query, _)| query.0.clone()).collect();
        let (mut failed, mut fewest) = (Vec::new(), (usize::MAX, DEPTHS[0]));
        for pair in DEPTHS.windows(2) {
            let lookahead = self.encoding.lookahead(pair[0])?;
            let failures = |origins: &[Origin]| -> Vec<Origin> {
                let runs = self.simulator.follow(law, Some(&lookahead), origins, steps);
                let failed = origins.iter().zip(runs).filter(|(_, run)| run.breach() > ALLOWED);
                failed.map(|(origin, _)| origin.clone()).collect()
            };
            // Those that failed before are the likeliest to fail again.
            failed = failures(&failed);
            if failed.is_empty() {
                failed = failures(&examined);
            }
            fewest = fewest.min((failed.len(), pair[1]));
            if failed.is_empty() {
                break;
            }
        }
        self.encoding.lookahead(fewest.1)
    }
}
