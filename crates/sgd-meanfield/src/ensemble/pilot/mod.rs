//! A pilot run, which measures the error that time steps cause on pairs of paths that share their noise.
//! One of each pair takes the steps as they were asked for, and the other takes them in parts.

mod comparison;
mod coupled;

use std::ops::Range;

use core_linalg::trace::LANES;
use core_linalg::{parallel, progress, random};

use crate::population::{Population, marks};
use crate::{Error, Start};
use comparison::Errors;
pub(super) use coupled::{Coupled, Doubled};

/// There is at first a pair for every so many paths, which adds a few percent to a run.
const PATHS_A_PAIR: usize = 64;

/// The least and the greatest number of pairs.
const PAIRS: [usize; 2] = [32, 4096];

/// The nanoseconds that pairs may take however few the paths are: at first, and to confirm an error.
const AFFORDABLE: [f64; 2] = [5e5, 2e7];

/// A suspected error is measured again on this many times the pairs.
const MORE_PAIRS: usize = 8;

/// The most records that are compared, the most entries in all of them, and the most numbers that
/// they may hold together.
const RECORDS: [usize; 3] = [100, 10_000, 1 << 24];

/// A long run of few paths is judged on this many stretches, from its start to its end.
pub(super) const STRETCHES: usize = 4;

/// The share of such a run's work that its stretches take, their fewest steps, and their records.
const STRETCH_SHARE: f64 = 0.125;
const SHORTEST_STRETCH: usize = 32;
const STRETCH_RECORDS: usize = 8;

/// Stretches that leave a doubt are made this many times as long, while they stay as many times shorter
/// than the run. An error often stops growing once the paths have forgotten their start.
const LENGTHENING: usize = 4;

/// Stretches are sized as if the run had at least this many paths.
const NARROWEST: usize = 8;

/// The number of steps that is chosen, or named in an error, aims at this share of the tolerance.
const MARGIN: f64 = 0.5;

/// The most by which one trial multiplies the steps. A large error does not fall in proportion to the step.
const LONGEST_STRIDE: f64 = 8.0;

/// The nanoseconds that one trial of more steps may take.
const LONGEST_TRIAL: f64 = 1e8;

/// The largest multiple of the steps that is tried.
const MOST_MULTIPLE: f64 = 65_536.0;

/// The pairs with which one run is judged.
pub(super) struct Pilot<'a> {
    pub start: &'a Start,
    /// The run's own settings.
    pub paths: usize,
    pub seed: u64,
    pub records: usize,
    pub limit: f64,
    pub tolerance: f64,
}

/// A part of a run: where its paths begin, its steps, and how often they are compared.
struct Stretch<'a> {
    start: &'a Start,
    steps: Range<usize>,
    records: usize,
}

/// The power of the step at which a scheme's error falls. Kinks and roots can lower it.
#[derive(Clone, Copy)]
pub(super) struct Order {
    pub weak: usize,
    pub is_sure: bool,
}

/// What one trial found.
#[derive(Clone, Copy)]
pub(super) struct Trial {
    /// The largest relative error that stands out from the noise. There is none if every path was lost.
    error: Option<f64>,
    /// The largest of all, which may be noise.
    apparent: f64,
    nanoseconds: f64,
}

impl<'a> Pilot<'a> {
    /// Whether the steps' error is to be measured at all.
    pub fn is_needed(&self) -> bool {
        self.tolerance.is_finite()
    }

    /// The error of a run of `steps` of weak order one, if it is measured and within the tolerance.
    /// `trial` is given a number of steps, and runs [`Self::trial`] with it.
    pub fn judge(
        &self,
        steps: usize,
        trial: impl Fn(usize) -> Result<Trial, Error>,
    ) -> Result<Option<f64>, Error> {
        match self.search(steps, Order { weak: 1, is_sure: true }, LONGEST_TRIAL, trial)? {
            (enough, _) if enough > steps => Err(Error::StepTooLong { least: enough as f64 }),
            (_, error) => Ok(error),
        }
    }

    /// The multiple of `steps` that meets the tolerance at this `order`, and its error. If a trial
    /// would take more than `patience` nanoseconds, the steps are an estimate and have no error.
    pub fn search(
        &self,
        steps: usize,
        order: Order,
        patience: f64,
        trial: impl Fn(usize) -> Result<Trial, Error>,
    ) -> Result<(usize, Option<f64>), Error> {
        if !self.is_needed() {
            return Ok((steps, None));
        }
        let (mut last, mut multiple, mut goal) = (trial(steps)?, 1.0, self.tolerance);
        let (mut all_lost, times) = (true, |multiple: f64| (multiple * steps as f64) as usize);
        while last.error.is_none_or(|error| error > goal) {
            all_lost &= last.error.is_none();
            let needed =
                |error: f64| (error / (MARGIN * self.tolerance)).powf(1.0 / order.weak as f64);
            let excess = last.error.map_or(LONGEST_STRIDE, needed);
            let stride = excess.min(LONGEST_STRIDE).ceil();
            let patience = if all_lost { LONGEST_TRIAL } else { patience };
            if stride * last.nanoseconds > patience || stride * multiple > MOST_MULTIPLE {
                let estimate = multiple * excess.min(LONGEST_STRIDE * LONGEST_STRIDE).ceil();
                // If paths blow up however short the steps, the equation is the cause. The run reports it.
                return Ok((if all_lost { steps } else { times(estimate) }, None));
            }
            // The steps that are found leave a margin, since a run of them may measure again.
            (multiple, goal) = (multiple * stride, MARGIN.sqrt() * self.tolerance);
            // Without a sure order, an error that sinks into the noise is taken to fall as the step does.
            let remains = last.error.filter(|_| !order.is_sure).map_or(0.0, |error| error / stride);
            last = trial(times(multiple))?;
            last.error = last.error.map(|error| error.max(remains.min(last.apparent)));
        }
        Ok((times(multiple), last.error))
    }

    /// The steps in each stretch of a run of `steps`, if pairs over the whole run would take much longer
    /// than the stretches. Paths that interact, and pulses that halved steps miss, need the whole run.
    pub fn stretch(&self, coupled: &Coupled, steps: usize) -> Option<usize> {
        let run = coupled.chains[0].cost() * self.paths.max(NARROWEST) as f64 * steps as f64;
        let each = coupled.cost() * (STRETCHES * PAIRS[0]) as f64;
        let length =
            (((STRETCH_SHARE * run).max(AFFORDABLE[0]) / each) as usize).max(SHORTEST_STRETCH);
        let is_plain = coupled.parts == 2 && !coupled.chains[0].interacts();
        (is_plain && 2 * STRETCHES * length <= steps).then_some(length)
    }

    /// The error in stretches of at least `length` steps, each from the points that the run reached at
    /// some step. An error that is still growing at a stretch's end is projected over all `steps`. There
    /// is no result if that leaves a doubt, which pairs over the whole run must then settle.
    pub fn sample(
        &self,
        coupled: &Coupled,
        stops: &[(usize, Start)],
        [mut length, steps]: [usize; 2],
    ) -> Result<Option<f64>, Error> {
        loop {
            let error = self.in_stretches(coupled, stops, [length, steps])?;
            length *= LENGTHENING;
            if error.is_some() || LENGTHENING * STRETCHES * length > steps {
                return Ok(error);
            }
        }
    }

    fn in_stretches(
        &self,
        coupled: &Coupled,
        stops: &[(usize, Start)],
        [length, steps]: [usize; 2],
    ) -> Result<Option<f64>, Error> {
        let mut error = 0f64;
        for (stop, start) in stops {
            let first = (steps - length).min(*stop);
            let stretch = Stretch { start, steps: first..first + length, records: STRETCH_RECORDS };
            let (found, _) = self.measure(coupled, &stretch, steps, [PAIRS[0], 0])?;
            if found.confirmed > self.tolerance {
                let least = steps as f64 * (found.confirmed / (MARGIN * self.tolerance)).ceil();
                return Err(Error::StepTooLong { least });
            }
            // A projection is rough, and must leave a margin.
            if !found.any_survived || found.suspected.max(found.projected / MARGIN) > self.tolerance
            {
                return Ok(None);
            }
            error = error.max(found.confirmed).max(found.projected);
        }
        Ok(Some(error))
    }

    /// Compares the coupled chains over a whole run of `steps`.
    pub fn trial(&self, coupled: &Coupled, steps: usize) -> Result<Trial, Error> {
        let (paths, each) = (self.paths, coupled.cost() * steps as f64);
        let [first, most] = AFFORDABLE.map(|nanoseconds| (nanoseconds / each) as usize);
        let pairs = [(paths / PATHS_A_PAIR).max(first), most.max(paths)];
        let whole = Stretch { start: self.start, steps: 0..steps, records: self.records };
        let (found, pairs) = self.measure(coupled, &whole, steps, pairs)?;
        let error =
            (found.any_survived || found.confirmed > self.tolerance).then_some(found.confirmed);
        Ok(Trial { error, apparent: found.apparent, nanoseconds: each * pairs as f64 })
    }

    /// The errors in a stretch, and the pairs that showed them. It begins with `first` pairs, and takes more
    /// while an error above the tolerance is suspected but not confirmed: at least once, and up to `most`.
    fn measure(
        &self,
        coupled: &Coupled,
        stretch: &Stretch,
        steps: usize,
        [first, most]: [usize; 2],
    ) -> Result<(Errors, usize), Error> {
        let (mut pairs, most) =
            (first.clamp(PAIRS[0], PAIRS[1]), most.clamp(MORE_PAIRS * PAIRS[0], PAIRS[1]));
        loop {
            let found = self.compare(coupled, stretch, steps, pairs.next_multiple_of(LANES))?;
            let is_settled = found.confirmed > self.tolerance || found.suspected <= self.tolerance;
            if is_settled || pairs >= most {
                return Ok((found, pairs));
            }
            pairs = most.min(MORE_PAIRS * pairs);
        }
    }

    /// The errors that so many pairs show in a stretch of a run of `steps`.
    fn compare(
        &self,
        coupled: &Coupled,
        stretch: &Stretch,
        steps: usize,
        pairs: usize,
    ) -> Result<Errors, Error> {
        let (begin, length) = (stretch.steps.start, stretch.steps.len());
        let seed = random::derive(self.seed, 2).wrapping_add(begin as u64);
        let start = stretch.start.thinned(pairs);
        let population =
            Population::new(&start, pairs, seed, self.limit, coupled.chains[1].cost(), false)?;
        let d = population.dimension;
        let room = (RECORDS[1].min(RECORDS[2] / (2 * pairs)) / d).clamp(1, RECORDS[0]);
        let mut marks = marks(length, stretch.records.min(room), 2 * d)?;
        marks.iter_mut().for_each(|mark| *mark += begin);
        // With only one block, each of the two chains gets a thread.
        let cost = if population.blocks.len() == 1 {
            coupled.chains[1].cost() * pairs as f64
        } else {
            0.0
        };
        let span = population.span(&*coupled.chains[1]).div_ceil(coupled.parts);
        let mut populations = [population.clone(), population];
        let mut records = vec![populations.each_ref().map(Population::points)];
        for window in marks.windows(2) {
            for first in (window[0]..window[1]).step_by(span) {
                progress::report("measuring the steps' error", first, Some(steps))?;
                let end = window[1].min(first + span);
                let both = populations.iter_mut().zip(&coupled.chains).zip([1, coupled.parts]);
                parallel::try_for_each(
                    both,
                    cost * (end - first) as f64,
                    |((population, chain), parts)| {
                        let (logs, total) = (&mut vec![(); population.blocks.len()], parts * steps);
                        population.advance(
                            &**chain,
                            (parts * first..parts * end, total),
                            logs,
                            |_, _, _, _| total,
                        )
                    },
                )?;
            }
            records.push(populations.each_ref().map(Population::points));
            if !populations.iter().any(|population| population.survival().any(|survives| survives))
            {
                break;
            }
        }
        let onward = (steps - length) as f64 / length as f64;
        Ok(Errors::of(records, self.limit, length as f64 / (marks.len() - 1) as f64, onward))
    }
}
