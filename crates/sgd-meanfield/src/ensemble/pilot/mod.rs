//! The error that time steps cause, measured on pairs of paths that share their noise. One of each
//! pair takes the steps as they were asked for, and the other takes them in parts.

use std::ops::Range;

use core_linalg::check::{self, InputError};
use core_linalg::simd::{Aligned, axpy};
use core_linalg::trace::LANES;
use core_linalg::{parallel, progress, random};
use faer::Mat;

use super::{Block, Buffers, Chain, Ensemble, Swarm, marks};
use crate::{Error, Start};

/// There is at first a pair for every so many paths, which adds a few percent to a run.
const PATHS_A_PAIR: usize = 64;

/// The bounds on the number of pairs, unless there are fewer paths than that.
const PAIRS: [usize; 2] = [32, 4096];

/// The nanoseconds that pairs may take however few the paths are: at first, and to settle a doubt.
const AFFORDABLE: [f64; 2] = [5e5, 2e7];

/// An error of this many standard errors raises a doubt, which this many times the pairs must settle.
const DOUBT: (f64, usize) = (2.5, 8);

/// The most records that are compared, and the most numbers that they may hold together.
const RECORDS: [usize; 2] = [100, 1 << 24];

/// The chance of taking the noise of the pairs for an error, over all comparisons.
const FALSE_ALARM: f64 = 1e-3;

/// A variance that starts from zero is not judged below this share of its largest later value. No
/// step gets it right in proportion there.
const RISING: f64 = 0.1;

/// Nor does any where a mean or a spread has died away to this share of its largest. A variance that
/// has settled is not dying, however small: it must also be this share of what it lately was.
const DYING: f64 = 0.01;

/// A variance that has halved since the last record, as a bridge's does at its end, is not judged
/// below its fall in this many steps: it may be a step late.
const COLLAPSE: f64 = 20.0;

/// The share of the tolerance that the named number of steps aims at.
const MARGIN: f64 = 0.5;

/// The most by which one trial multiplies the steps. An error beyond that does not fall in proportion.
const LONGEST_STRIDE: f64 = 8.0;

/// The nanoseconds that one trial of more steps may take.
const LONGEST_TRIAL: f64 = 1e8;

/// The largest multiple of the steps that is tried.
const MOST_MULTIPLE: f64 = 65_536.0;

/// The pairs with which one run is judged.
pub(crate) struct Pilot<'a> {
    ensemble: &'a Ensemble,
    start: &'a Start,
    limit: f64,
    tolerance: f64,
}

/// Two chains on the same draws. The second takes `parts` steps for each of the first's.
pub(crate) struct Twins<'a> {
    pub chains: [&'a dyn Chain; 2],
    pub parts: usize,
}

/// What one trial found.
#[derive(Clone, Copy)]
pub(crate) struct Trial {
    /// The largest relative error that stands out from the noise. There is none if every path was lost.
    error: Option<f64>,
    nanoseconds: f64,
}

impl<'a> Pilot<'a> {
    /// `usual` is the tolerance unless the ensemble has its own.
    pub fn new(
        ensemble: &'a Ensemble,
        start: &'a Start,
        limit: f64,
        usual: f64,
    ) -> Result<Self, InputError> {
        let tolerance = ensemble.tolerance.unwrap_or(usual);
        check::range("tol", tolerance, tolerance > 0.0, "positive")?;
        Ok(Self { ensemble, start, limit, tolerance })
    }

    /// The error of a run of `steps` of weak order one, if it is measured and within the tolerance.
    /// `trial` is given a number of steps, and runs [`Self::trial`] with it.
    pub fn judge(
        &self,
        steps: usize,
        trial: impl Fn(usize) -> Result<Trial, Error>,
    ) -> Result<Option<f64>, Error> {
        match self.search(steps, 1, LONGEST_TRIAL, trial)? {
            (enough, _) if enough > steps => Err(Error::StepTooLong { least: enough as f64 }),
            (_, error) => Ok(error),
        }
    }

    /// The multiple of `steps` that meets the tolerance at a weak `order`, and its error. If a trial
    /// would take more than `patience` nanoseconds, the steps are an estimate and have no error.
    pub fn search(
        &self,
        steps: usize,
        order: usize,
        patience: f64,
        trial: impl Fn(usize) -> Result<Trial, Error>,
    ) -> Result<(usize, Option<f64>), Error> {
        if self.tolerance.is_infinite() {
            return Ok((steps, None));
        }
        let (mut last, mut multiple, mut goal) = (trial(steps)?, 1.0, self.tolerance);
        let (mut all_lost, times) = (true, |multiple: f64| (multiple * steps as f64) as usize);
        while last.error.is_none_or(|error| error > goal) {
            all_lost &= last.error.is_none();
            let needed = |error: f64| (error / (MARGIN * self.tolerance)).powf(1.0 / order as f64);
            let excess = last.error.map_or(LONGEST_STRIDE, needed);
            let stride = excess.min(LONGEST_STRIDE).ceil();
            let patience = if all_lost { LONGEST_TRIAL } else { patience };
            if stride * last.nanoseconds > patience || stride * multiple > MOST_MULTIPLE {
                let estimate = multiple * excess.min(LONGEST_STRIDE * LONGEST_STRIDE).ceil();
                // Paths that are lost at every step are the equation's own, and the run says so.
                return Ok((if all_lost { steps } else { times(estimate) }, None));
            }
            // The steps that are found leave a margin, since a run of them may measure again.
            (multiple, goal) = (multiple * stride, MARGIN.sqrt() * self.tolerance);
            last = trial(times(multiple))?;
        }
        Ok((times(multiple), last.error))
    }

    /// Compares `steps` of the first twin with the second.
    pub fn trial(&self, twins: &Twins, steps: usize) -> Result<Trial, Error> {
        let (paths, tolerance, [whole, cut]) = (self.ensemble.paths, self.tolerance, twins.chains);
        let each = (1.0 + whole.cost() + twins.parts as f64 * cut.cost()) * steps as f64;
        let [first, most] = AFFORDABLE.map(|nanoseconds| (nanoseconds / each) as usize);
        let mut pairs =
            (paths / PATHS_A_PAIR).max(PAIRS[0].min(paths)).max(first).clamp(1, PAIRS[1]);
        let most = most.max(paths).min(PAIRS[1]);
        loop {
            let (worst, any_kept) = self.compare(twins, steps, pairs.next_multiple_of(LANES))?;
            let is_spoiled = worst.error > tolerance;
            if is_spoiled || worst.suspected <= tolerance || pairs >= most {
                let error = (any_kept || is_spoiled).then_some(worst.error);
                return Ok(Trial { error, nanoseconds: each * pairs.max(LANES) as f64 });
            }
            pairs = most.min(DOUBT.1 * pairs);
        }
    }

    /// The errors that so many pairs show, and whether any pair lasted to the end.
    fn compare(&self, twins: &Twins, steps: usize, pairs: usize) -> Result<(Worst, bool), Error> {
        let (start, seed) = (self.start.thinned(pairs), random::derive(self.ensemble.seed, 2));
        let swarm = Swarm::new(&start, pairs, seed, self.limit, twins.chains[1].cost())?;
        let d = swarm.dimension;
        let room = (RECORDS[1] / (2 * d * pairs)).clamp(1, RECORDS[0]);
        let marks = marks(steps, self.ensemble.records.min(room), 2 * d)?;
        // Threads share the twins where they have no blocks to share.
        let cost =
            if swarm.blocks.len() == 1 { twins.chains[1].cost() * pairs as f64 } else { 0.0 };
        let span = swarm.span(twins.chains[1]).div_ceil(twins.parts);
        let mut swarms = [swarm.clone(), swarm];
        let mut records = vec![swarms.each_ref().map(Swarm::points)];
        for window in marks.windows(2) {
            for first in (window[0]..window[1]).step_by(span) {
                progress::report("measuring the steps' error", first, Some(steps))?;
                let end = window[1].min(first + span);
                let both = swarms.iter_mut().zip(twins.chains).zip([1, twins.parts]);
                parallel::try_for_each(
                    both,
                    cost * (end - first) as f64,
                    |((swarm, chain), parts)| {
                        let (logs, total) = (&mut vec![(); swarm.blocks.len()], parts * steps);
                        swarm.advance(
                            chain,
                            (parts * first..parts * end, total),
                            logs,
                            |_, _, _, _| total,
                        )
                    },
                )?;
            }
            records.push(swarms.each_ref().map(Swarm::points));
            if !swarms.iter().any(|swarm| swarm.survival().any(|survives| survives)) {
                break;
            }
        }
        Ok(self.errors(&records, steps as f64 / (marks.len() - 1) as f64))
    }

    /// As [`Self::compare`], from records that are so many steps `apart`.
    fn errors(&self, records: &[[Mat<f64>; 2]], apart: f64) -> (Worst, bool) {
        let (pairs, d) = records[0][0].shape();
        let [whole, halved] = [0, 1].map(|twin| {
            let mut survives = vec![1.0; pairs];
            for column in
                records.iter().flat_map(|at| (0..d).map(move |i| at[twin].col_as_slice(i)))
            {
                let within = survives.iter_mut().zip(column);
                within.for_each(|(survives, x)| *survives *= f64::from(x.abs() <= self.limit));
            }
            survives
        });
        let kept: Vec<usize> = (0..pairs).filter(|&s| whole[s] + halved[s] == 2.0).collect();
        let mut worst =
            Worst { error: 0.0, suspected: 0.0, comparisons: (2 * d * records.len()) as f64 };
        worst.include(&[Sample::new(whole), Sample::new(halved)], |[a, b]| a.0 - b.0);
        if kept.is_empty() {
            return (worst, false);
        }
        for i in 0..d {
            let sample = |at: &Mat<f64>| {
                let column = at.col_as_slice(i);
                Sample::new(kept.iter().map(|&s| column[s]).collect())
            };
            let run: Vec<_> = records.iter().map(|at| at.each_ref().map(sample)).collect();
            let better: Vec<(f64, f64)> =
                run.iter().map(|[_, halved]| halved.without(None)).collect();
            let floors = floors(&better, apart);
            for (r, (pair, Floor { mean, variance, is_sure })) in run.iter().zip(floors).enumerate()
            {
                // A sure total keeps its early errors for ever. They were judged when they were made.
                let kept = if is_sure { run[r / 2][0].mean - run[r / 2][1].mean } else { 0.0 };
                worst
                    .include(pair, |[a, b]| (a.0 - b.0).abs().min((a.0 - b.0 - kept).abs()) / mean);
                worst.include(pair, |[a, b]| (a.1 + variance).ln() - (b.1 + variance).ln());
            }
        }
        (worst, true)
    }
}

/// How one entry is judged at one record.
struct Floor {
    /// The size against which the mean's error is judged.
    mean: f64,
    /// The size below which the variance's is not.
    variance: f64,
    /// Whether all paths agree.
    is_sure: bool,
}

/// The floors for the means and variances of one entry, at records that are so many steps `apart`.
fn floors(moments: &[(f64, f64)], apart: f64) -> Vec<Floor> {
    // From each record on: the least and the greatest mean, and the greatest variance.
    let mut later = vec![[f64::INFINITY, f64::NEG_INFINITY, 0.0]; moments.len() + 1];
    for (r, &(mean, variance)) in moments.iter().enumerate().rev() {
        let [low, high, most] = later[r + 1];
        later[r] = [low.min(mean), high.max(mean), most.max(variance)];
    }
    let swing = |r: usize| 0.5 * (later[r][1] - later[r][0]);
    let floor = |(r, &(mean, variance)): (usize, &(f64, f64))| {
        let before = moments[r.saturating_sub(1)].1;
        let fall = if before > 2.0 * variance { (before - variance) / apart } else { 0.0 };
        // An entry that stands still varies only by rounding.
        let rounding = 1e6 * f64::EPSILON * (mean.abs() + swing(0)) + f64::MIN_POSITIVE.sqrt();
        let dying = DYING * later[3 * r / 4][2].min(DYING * later[0][2]);
        let least = RISING * later[r][2] + dying + COLLAPSE * fall + rounding * rounding;
        // The swing since half of this time leaves out a large start, and needs no origin.
        let mean = swing(r / 2) + DYING * swing(0) + (variance + least).sqrt();
        Floor { mean, variance: least, is_sure: variance <= rounding * rounding }
    };
    moments.iter().enumerate().map(floor).collect()
}

/// One entry of the paths at one time.
struct Sample {
    values: Vec<f64>,
    mean: f64,
    squares: f64,
}

impl Sample {
    fn new(values: Vec<f64>) -> Self {
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let squares = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self { values, mean, squares }
    }

    /// The mean and the variance, with one path left out or none.
    fn without(&self, path: Option<usize>) -> (f64, f64) {
        let n = self.values.len() as f64;
        let Some(gap) = path.map(|s| self.values[s] - self.mean) else {
            return (self.mean, self.squares / n);
        };
        let squares = (self.squares - gap * gap * n / (n - 1.0)).max(0.0);
        (self.mean - gap / (n - 1.0), squares / (n - 1.0))
    }
}

/// The largest error so far that stands out from the noise.
struct Worst {
    error: f64,
    /// The largest that more pairs might confirm.
    suspected: f64,
    comparisons: f64,
}

impl Worst {
    /// Takes in a `gap` between the means and variances of the two kinds of path.
    fn include(&mut self, pair: &[Sample; 2], gap: impl Fn([(f64, f64); 2]) -> f64) {
        let without = |path| gap(pair.each_ref().map(|sample| sample.without(path)));
        let (found, n) = (without(None).abs(), pair[0].values.len() as f64);
        // The parts remove about half of the error, or more.
        let error = 2.0 * found;
        if error <= self.error || n < 3.0 {
            return;
        }
        // The jackknife is not fooled by one path that took another route.
        let others = Sample::new((0..n as usize).map(|s| without(Some(s))).collect());
        let variance = others.squares * (n - 1.0) / n;
        // The square of Student's t, at the chance that each comparison is allowed.
        let critical = (n - 1.0) * ((self.comparisons / FALSE_ALARM).powf(2.0 / (n - 1.0)) - 1.0);
        if found * found > critical * variance {
            self.error = error;
        } else if found > DOUBT.0 * variance.sqrt() {
            self.suspected = self.suspected.max(error);
        }
    }
}

/// Whole steps of a chain whose steps are halves. Each adds up two that both start from the same
/// point, which gives it Euler's mean and covariance.
pub(crate) struct Doubled<'a>(pub &'a dyn Chain);

impl Chain for Doubled<'_> {
    fn cost(&self) -> f64 {
        2.0 * self.0.cost()
    }

    fn interacts(&self) -> bool {
        self.0.interacts()
    }

    fn advance(
        &self,
        steps: Range<usize>,
        mean: &[f64],
        block: &mut Block,
        buffers: &mut Buffers,
    ) -> Result<(), InputError> {
        let mut other = block.x.clone();
        for step in steps {
            let half = 2 * step..2 * step + 1;
            let before: Aligned = block.x.clone();
            self.0.advance(half.clone(), mean, block, buffers)?;
            other.copy_from_slice(&block.x);
            axpy(&mut other, -1.0, &before);
            block.x = before;
            self.0.advance(half, mean, block, buffers)?;
            axpy(&mut block.x, 1.0, &other);
        }
        Ok(())
    }
}
