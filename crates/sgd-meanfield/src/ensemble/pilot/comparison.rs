//! Compares the means and variances of coupled paths, and tells the steps' error from sampling noise.

use core_linalg::parallel;
use core_linalg::simd::pulp::Scalar;
use core_linalg::simd::{self, Lanes, Simd};
use core_linalg::trace::LANES;
use faer::Mat;

use crate::population::mean_and_squares;

/// The entries that a thread judges together.
const ENTRIES_A_TASK: usize = 64;

/// The chance of taking the noise of the pairs for an error, over all comparisons.
const FALSE_ALARM: f64 = 1e-3;

/// A difference of this many standard errors is worth more pairs.
const SUSPICIOUS: f64 = 2.5;

/// A variance that grows from zero has a large relative error at first, under any step. So its error is
/// relative to at least this share of its largest later value.
const RISING: f64 = 0.1;

/// The same holds for a mean or a spread that decays to zero, with this share of its largest value. A
/// variance must also be this share of its recent value, so that a small but steady one is still judged.
const DYING: f64 = 0.01;

/// A variance that has halved since the last record, as a Brownian bridge's does at its end, may lag by a
/// step. Its error is relative to at least its fall in this many steps.
const COLLAPSE: f64 = 20.0;

/// A spread below this many roundings of the mean is no spread.
const ROUNDINGS: f64 = 1e6;

/// The largest relative errors in a mean or a variance.
#[derive(Default)]
pub(super) struct Errors {
    /// The largest that stands out from the noise.
    pub confirmed: f64,
    /// The largest that more pairs might confirm.
    pub suspected: f64,
    /// The largest of all, which may be noise.
    pub apparent: f64,
    /// The largest further growth over the rest of the run that stands out from the noise.
    pub projected: f64,
    /// Whether any pair stayed within the limit.
    pub any_survived: bool,
}

impl Errors {
    /// From the points of both chains at records that are so many steps `apart`. The run is longer than
    /// they are by `onward` times their length.
    pub fn of(mut records: Vec<[Mat<f64>; 2]>, limit: f64, apart: f64, onward: f64) -> Self {
        let (pairs, d) = records[0][0].shape();
        let [whole, halved] = [0, 1].map(|chain| {
            let mut survives = vec![1.0; pairs];
            for column in
                records.iter().flat_map(|at| (0..d).map(move |i| at[chain].col_as_slice(i)))
            {
                let within = survives.iter_mut().zip(column);
                within.for_each(|(survives, x)| *survives *= f64::from(x.abs() <= limit));
            }
            survives
        });
        let kept: Vec<usize> = (0..pairs).filter(|&s| whole[s] + halved[s] == 2.0).collect();
        for points in records.as_flattened_mut().iter_mut().filter(|_| kept.len() < pairs) {
            *points = Mat::from_fn(kept.len(), d, |s, i| points[(kept[s], i)]);
        }
        let comparisons = 2 * d * records.len();
        let (mut losses, simd) = (Worst::new(pairs, comparisons), Scalar::new());
        let survival = [&whole, &halved].map(|all| Sample::new(simd, all));
        losses.include(simd, survival, |[a, b]| a.0 - b.0);

        let entries = parallel::blocks(if kept.is_empty() { 0 } else { d }, ENTRIES_A_TASK);
        let found = parallel::map(entries, 3.0 * (comparisons * pairs) as f64, |entries| {
            let mut found = [(); 2].map(|()| Worst::new(kept.len(), comparisons));
            simd::dispatch!(|simd| for i in entries {
                judge(simd, &records, i, [apart, onward], &mut found);
            });
            found
        });
        let errors = || found.iter().map(|[errors, _]| errors).chain([&losses]);
        Self {
            confirmed: errors().map(|worst| worst.error).fold(0.0, f64::max),
            suspected: errors().map(|worst| worst.suspected).fold(0.0, f64::max),
            apparent: errors().map(|worst| worst.apparent).fold(0.0, f64::max),
            projected: found.iter().map(|[_, growth]| growth.error).fold(0.0, f64::max),
            any_survived: !kept.is_empty(),
        }
    }
}

/// Takes in one entry's errors at each record, and their growth over the later half of the records.
#[inline(always)]
fn judge<S: Simd>(
    simd: S,
    records: &[[Mat<f64>; 2]],
    entry: usize,
    [apart, onward]: [f64; 2],
    [worst, growth]: &mut [Worst; 2],
) {
    let mut run = Vec::with_capacity(records.len());
    for [whole, halved] in records {
        let (whole, halved) = (whole.col_as_slice(entry), halved.col_as_slice(entry));
        run.push([Sample::new(simd, whole), Sample::new(simd, halved)]);
    }
    let finer: Vec<_> = run.iter().map(|[_, halved]| (halved.mean, halved.variance())).collect();
    let floors = floors(&finer, apart);
    for (r, (&both, floor)) in run.iter().zip(&floors).enumerate() {
        // A running total without noise carries its early errors along, and those were judged earlier.
        let carried = if floor.is_sure { run[r / 2][0].mean - run[r / 2][1].mean } else { 0.0 };
        worst.include(
            simd,
            both,
            #[inline(always)]
            |[a, b]| (a.0 - b.0).abs().min((a.0 - b.0 - carried).abs()) / floor.mean,
        );
        worst.include(
            simd,
            both,
            #[inline(always)]
            |[a, b]| floor.ratio(a.1, b.1).ln(),
        );
    }
    if onward > 0.0 {
        let (middle, end) = ((run.len() - 1) / 2, run.len() - 1);
        let ([a, b], [c, d], floor) = (run[end], run[middle], &floors[end]);
        let times = onward * end as f64 / (end - middle) as f64;
        growth.include(
            simd,
            [a, b, c, d],
            #[inline(always)]
            |[a, b, c, d]| (a.0 - b.0 - c.0 + d.0) * (times / floor.mean),
        );
        growth.include(
            simd,
            [a, b, c, d],
            #[inline(always)]
            |[a, b, c, d]| (floor.ratio(a.1, b.1) / floor.ratio(c.1, d.1)).ln() * times,
        );
    }
}

/// How one entry is judged at one record.
struct Floor {
    /// What the mean's error is relative to.
    mean: f64,
    /// What is added to both variances before they are compared.
    variance: f64,
    /// Whether all paths agree.
    is_sure: bool,
}

impl Floor {
    #[inline(always)]
    fn ratio<S: Simd>(&self, variance: Lanes<S>, other: Lanes<S>) -> Lanes<S> {
        (variance + self.variance) / (other + self.variance)
    }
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
        let rounding =
            ROUNDINGS * f64::EPSILON * (mean.abs() + swing(0)) + f64::MIN_POSITIVE.sqrt();
        let dying = DYING * later[3 * r / 4][2].min(DYING * later[0][2]);
        let least = RISING * later[r][2] + dying + COLLAPSE * fall + rounding * rounding;
        // The mean's range since half of this time does not depend on the origin, or on a distant start.
        let mean = swing(r / 2) + DYING * swing(0) + (variance + least).sqrt();
        Floor { mean, variance: least, is_sure: variance <= rounding * rounding }
    };
    moments.iter().enumerate().map(floor).collect()
}

/// One entry of the paths at one time.
#[derive(Clone, Copy)]
struct Sample<'a> {
    values: &'a [f64],
    mean: f64,
    squares: f64,
}

impl<'a> Sample<'a> {
    #[inline(always)]
    fn new(simd: impl Simd, values: &'a [f64]) -> Self {
        let (mean, squares) = mean_and_squares(simd, values);
        Self { values, mean, squares }
    }

    fn variance(&self) -> f64 {
        self.squares / self.values.len() as f64
    }

    /// In each lane, the mean and the variance without one of the paths from `first` on.
    #[inline(always)]
    fn without<S: Simd>(&self, simd: S, first: usize) -> (Lanes<S>, Lanes<S>) {
        let (n, paths) = (self.values.len() as f64, &self.values[first..]);
        let is_whole = paths.len() >= Lanes::<S>::COUNT;
        let left_out =
            if is_whole { Lanes::load(simd, paths) } else { Lanes::load_partial(simd, paths) };
        let (gap, share) = (left_out - self.mean, (n - 1.0).recip());
        let squares = (gap * gap * (-n * share) + self.squares).max(gap.constant(0.0));
        (gap * -share + self.mean, squares * share)
    }
}

/// The largest error so far that stands out from the noise.
struct Worst {
    error: f64,
    /// The largest that more pairs might confirm.
    suspected: f64,
    /// The largest of all.
    apparent: f64,
    /// The square of Student's t, at the chance that each comparison is allowed.
    critical: f64,
    /// A gap without each pair in turn.
    others: Vec<f64>,
}

impl Worst {
    fn new(pairs: usize, comparisons: usize) -> Self {
        let freedom = pairs as f64 - 1.0;
        let critical = freedom * ((comparisons as f64 / FALSE_ALARM).powf(2.0 / freedom) - 1.0);
        Self {
            error: 0.0,
            suspected: 0.0,
            apparent: 0.0,
            critical,
            others: vec![0.0; pairs.next_multiple_of(LANES)],
        }
    }

    /// Takes in a `gap` between the means and variances of samples of the two kinds of path.
    #[inline(always)]
    fn include<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        samples: [Sample; N],
        gap: impl Fn([(Lanes<S>, Lanes<S>); N]) -> Lanes<S>,
    ) {
        let (n, zero) = (samples[0].values.len(), Lanes::splat(simd, 0.0));
        let mut moments = [(zero, zero); N];
        for (moments, sample) in moments.iter_mut().zip(&samples) {
            *moments = (zero + sample.mean, zero + sample.variance());
        }
        gap(moments).abs().store(&mut self.others);
        // Steps in parts remove half of the error or more, so the whole is at most twice the gap.
        let (found, error) = (self.others[0], 2.0 * self.others[0]);
        self.apparent = self.apparent.max(error);
        if error <= self.error || n < 3 {
            return;
        }
        for first in (0..n).step_by(Lanes::<S>::COUNT) {
            for (moments, sample) in moments.iter_mut().zip(&samples) {
                *moments = sample.without(simd, first);
            }
            gap(moments).store(&mut self.others[first..]);
        }
        // The jackknife's variance allows for a single pair whose paths went different ways.
        let variance = Sample::new(simd, &self.others[..n]).variance() * (n - 1) as f64;
        if found * found > self.critical * variance {
            self.error = error;
        } else if found > SUSPICIOUS * variance.sqrt() {
            self.suspected = self.suspected.max(error);
        }
    }
}
