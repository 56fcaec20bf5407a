//! The law while it is being learned: what it is fitted to, and what it asks to be shown.

use core_linalg::check;
use core_linalg::parallel;
use core_linalg::random::Stream;

use super::coding::Coding;
use super::course::{last_time, quantile};
use super::fit::{Fit, Output};
use super::lesson::{Lesson, Origin, Route};
use super::practice::Practice;
use super::teacher::Teacher;
use crate::Error;
use crate::law::learned::{Learned, Lookahead, Perceptron, size};

/// The least width of the law's network, the width for each feature, and the most.
const WIDTHS: [usize; 3] = [64, 3, 192];

/// How many times an error in the value's slope counts. Plans that end with the value depend on it.
const VALUE_CONTRAST: f32 = 10.0;

/// A path's trouble is its estimated gap, plus its breach at a price, each up to these. Smaller differences
/// between a path's cost and the value's network are that network's own error.
const BREACH_PRICE: f64 = 3.0;
const MOST_GAP: f64 = 2.0;
const MOST_BREACH: f64 = 0.1;
const VALUE_ERROR: f64 = 0.01;

/// A gap above this is a failure. New origins lie beside it, up to `NEAR` of the way to a random one.
const FAILURE: f64 = 0.05;
const NEAR: f64 = 0.3;

/// The troubled origins are taken to hold one in this many of the failures among those screened.
const SOUGHT: f64 = 4.0;

/// The steps of a fit between reviews; the share of a lesson's emphasis that each keeps, and what it
/// adds for each unit of gap.
const REVIEW: usize = 800;
const EMPHASIS: (f64, f64) = (0.8, 8.0);

/// A lesson is forgotten once the law's own path saves this share, with no worse a breach.
const OUTDONE: f64 = 0.02;

/// The depths of look-ahead that are tried, the paths that each must hold, and the breach allowed.
const DEPTHS: [usize; 7] = [2, 3, 5, 8, 12, 16, 24];
const EXAMINED: usize = 192;
const ALLOWED: f64 = 1e-4;

/// The networks of the control and of the value.
pub struct Pupil<'a> {
    coding: &'a Coding<'a>,
    practice: Practice<'a>,
    fits: [Fit; 2],
    /// The origins of the last round's failures.
    failures: Vec<Origin>,
    stream: Stream,
}

impl<'a> Pupil<'a> {
    pub fn new(coding: &'a Coding, max_size: Option<usize>, seed: u64) -> Result<Self, Error> {
        let (features, ranges) = (coding.sensor()?.outputs(), coding.outputs());
        let usual = (WIDTHS[1] * features).next_multiple_of(16).clamp(WIDTHS[0], WIDTHS[2]);
        let mut width = usual;
        if let Some(most) = max_size {
            let deepest = coding.lookahead(DEPTHS[DEPTHS.len() - 1])?;
            let bytes = |width| size(&Perceptron::zeros(features, width, ranges.len()), &deepest);
            check::at_least("max_size", most, bytes(4))?;
            width = (4..=usual).rfind(|&width| bytes(width) <= most).unwrap_or(4);
        }
        let fits = [
            Fit::new(features, width, ranges, Stream::new(seed, 0)),
            Fit::new(features, 3 * usual / 4, vec![Output::FREE], Stream::new(seed, 1)),
        ];
        Ok(Self {
            coding,
            practice: Practice::new(coding)?,
            fits,
            failures: Vec::new(),
            stream: Stream::new(seed, 2),
        })
    }

    /// Fits both networks, side by side, with a review of the lessons now and then.
    pub fn study(
        &mut self,
        lessons: &mut Vec<Lesson>,
        steps: usize,
        rate: f64,
    ) -> Result<(), Error> {
        for first in (0..steps).step_by(REVIEW) {
            let (part, fits) =
                (first..steps.min(first + REVIEW), self.fits.iter_mut().zip([false, true]));
            parallel::try_for_each(fits, 1e5 * part.len() as f64, |(fit, of_value)| {
                let examples = self.coding.examples(lessons, of_value)?;
                let contrast = if of_value { VALUE_CONTRAST } else { 1.0 };
                Ok::<_, Error>(fit.train((part.clone(), steps), rate, contrast, examples)?)
            })?;
            self.review(lessons);
        }
        Ok(())
    }

    /// Follows the law from each lesson's origin. It dwells on those from which it does much worse,
    /// and forgets those that took a worse route than it now does.
    fn review(&self, lessons: &mut Vec<Lesson>) {
        let origins: Vec<_> = lessons.iter().map(|lesson| lesson.origin.clone()).collect();
        let mut outcomes =
            self.practice.outcomes(&self.fits[0].learner.network, &origins).into_iter();
        let mut left = lessons.len();
        lessons.retain_mut(|lesson| {
            let Some([cost, breach]) = outcomes.next().filter(|_| lesson.origin.step == 0) else {
                return true;
            };
            let gap = (cost - lesson.cost) / self.coding.stake(lesson.values[0]);
            let trouble = (gap.max(0.0) + BREACH_PRICE * breach).min(MOST_GAP);
            lesson.emphasis = EMPHASIS.0 * lesson.emphasis
                + EMPHASIS.1 * if gap.is_nan() { MOST_GAP } else { trouble };
            let is_outdone = gap < -OUTDONE && breach < OUTDONE && 2 * left > origins.len() + 1;
            left -= usize::from(is_outdone);
            !is_outdone
        });
    }

    /// `count` of the origins, drawn in proportion to the trouble that the law seems to have there.
    fn troubled(
        &mut self,
        lessons: &[Lesson],
        origins: &[Origin],
        count: usize,
    ) -> Result<Vec<Origin>, Error> {
        let [law, value] = self.fits.each_ref().map(|fit| &fit.learner.network);
        // A plan's cost and the value may differ by what lies beyond the plan's end.
        let beyond = quantile(lessons.iter().map(|lesson| lesson.values[0] - lesson.cost), 0.5);
        let outcomes = self
            .practice
            .outcomes(law, origins)
            .into_iter()
            .zip(self.practice.values(value, origins)?);
        let rank = |([cost, breach], value): ([f64; 2], f64)| {
            let gap = (cost + beyond - value) / self.coding.stake(value);
            let trouble =
                (gap - VALUE_ERROR).clamp(0.0, MOST_GAP) + BREACH_PRICE * breach.min(MOST_BREACH);
            -self.stream.uniform().ln() / (trouble.min(MOST_GAP) + 1e-4)
        };
        let mut ranked: Vec<_> = outcomes.map(rank).zip(origins).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(ranked.into_iter().take(count).map(|(_, origin)| origin.clone()).collect())
    }

    /// Asks for about `count` lessons: from the first of `fresh`, from troubled ones among the others,
    /// from beside those where the law last failed, from near the setpoints, and from states on the way. Returns the mean gap.
    pub fn ask(
        &mut self,
        teacher: &mut Teacher,
        fresh: &[Origin],
        count: usize,
    ) -> Result<f64, Error> {
        let (syllabus, share) = (self.coding.syllabus, count.div_ceil(4));
        let is_endless = syllabus.course.steps().is_none();

        let mut origins =
            [&fresh[..share], &self.troubled(&teacher.lessons, &fresh[share..], share)?].concat();
        let failures = self.failures.iter().cycle().take(2 * share.min(4 * self.failures.len()));

        origins.extend(
            failures
                .zip(fresh.iter().rev())
                .map(|(failure, other)| failure.towards(other, NEAR * self.stream.uniform())),
        );
        origins.extend(
            fresh[share..].iter().take(share / 2).filter_map(|origin| teacher.nearer(origin)),
        );
        let attempts = self.practice.follow(
            &self.fits[0].learner.network,
            None,
            &origins,
            syllabus.steps * if is_endless { 2 } else { 1 },
        );
        let visited = (0..2 * share).map(|_| {
            let s = self.stream.below(origins.len());
            let sound = attempts[s].breaches.iter().take_while(|&&breach| breach < OUTDONE).count();
            let done = self.stream.uniform().powi(if is_endless { 2 } else { 1 });
            (s, (1 + (done * sound.min(syllabus.steps) as f64) as usize).min(syllabus.steps - 1))
        });
        let questions = (0..origins.len()).map(|s| (s, 0)).chain(visited);
        let best = teacher.teach(
            &questions
                .map(|(s, k)| self.practice.question(&origins[s], &attempts[s], k))
                .collect::<Vec<_>>(),
        )?;
        let gap = |s: usize| {
            best[s].map(|[cost, value]| {
                ((attempts[s].cost - cost) / self.coding.stake(value)).abs().min(MOST_GAP)
            })
        };
        self.failures = (0..origins.len())
            .filter(|&s| gap(s).is_some_and(|gap| gap > FAILURE))
            .map(|s| origins[s].clone())
            .collect();
        self.stream.shuffle(&mut self.failures);
        let gaps: Vec<f64> = (0..share).filter_map(gap).collect();
        // Failures are too rare for the first origins to show, and were sought among all.
        let sought: f64 = (share..2 * share).filter_map(gap).sum();
        Ok(gaps.iter().sum::<f64>() / gaps.len().max(1) as f64
            + SOUGHT * sought / fresh.len() as f64)
    }

    /// The law, with a look-ahead that keeps the limits from those `origins` where a plan can.
    pub fn graduate(self, teacher: &mut Teacher, origins: &[Origin]) -> Result<Learned, Error> {
        let (coding, lookahead) = (self.coding, self.lookahead(teacher, origins)?);
        let [law, value] = self.fits.map(|fit| fit.learner.network);
        Ok(Learned::new(
            law,
            lookahead,
            coding.value_function(&value)?,
            last_time(coding.course.problem),
        ))
    }

    /// One step deeper, in [`DEPTHS`], than is seen to be needed.
    fn lookahead(&self, teacher: &mut Teacher, origins: &[Origin]) -> Result<Lookahead, Error> {
        let (law, steps) = (&self.fits[0].learner.network, self.coding.syllabus.steps);
        if !self.coding.course.has_limits() {
            return self.coding.lookahead(1);
        }
        let mut paths: Vec<_> =
            origins.iter().zip(self.practice.follow(law, None, origins, steps)).collect();
        paths.sort_by(|a, b| b.1.breach().total_cmp(&a.1.breach()));
        let worst = (0..EXAMINED.min(paths.len()))
            .map(|s| &paths[s.max(s.pow(2) * paths.len() / EXAMINED.pow(2))]);
        let questions: Vec<(Origin, Route)> =
            worst.map(|(origin, attempt)| self.practice.question(origin, attempt, 0)).collect();
        let solvable = questions
            .iter()
            .zip(teacher.can_solve(&questions)?)
            .filter(|(_, is_solved)| *is_solved);
        let examined: Vec<Origin> = solvable.map(|(question, _)| question.0.clone()).collect();
        let (mut failed, mut fewest) = (Vec::new(), (usize::MAX, DEPTHS[0]));
        for pair in DEPTHS.windows(2) {
            let lookahead = self.coding.lookahead(pair[0])?;
            let failures = |origins: &[Origin]| -> Vec<Origin> {
                let attempts = self.practice.follow(law, Some(&lookahead), origins, steps);
                let failed =
                    origins.iter().zip(attempts).filter(|(_, attempt)| attempt.breach() > ALLOWED);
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
        self.coding.lookahead(fewest.1)
    }
}
