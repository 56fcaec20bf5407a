//! Compares the means and variances of coupled paths, and tells the steps' error from sampling noise.

use faer::Mat;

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
    /// The largest further growth over the rest of the run that stands out from the noise.
    pub projected: f64,
    /// Whether any pair stayed within the limit.
    pub any_survived: bool,
}

impl Errors {
    /// From the points of both chains at records that are so many steps `apart`. The run is longer than
    /// they are by `onward` times their length.
    pub fn of(records: &[[Mat<f64>; 2]], limit: f64, apart: f64, onward: f64) -> Self {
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
        let none =
            Worst { error: 0.0, suspected: 0.0, comparisons: (2 * d * records.len()) as f64 };
        let (mut worst, mut growth) = (none, none);
        worst.include([&Sample::new(whole), &Sample::new(halved)], |[a, b]| a.0 - b.0);
        for i in (0..d).filter(|_| !kept.is_empty()) {
            let sample = |at: &Mat<f64>| {
                let column = at.col_as_slice(i);
                Sample::new(kept.iter().map(|&s| column[s]).collect())
            };
            let run: Vec<_> = records.iter().map(|at| at.each_ref().map(sample)).collect();
            let finer: Vec<(f64, f64)> =
                run.iter().map(|[_, halved]| halved.without(None)).collect();
            let floors = floors(&finer, apart);
            for (r, ([a, b], floor)) in run.iter().zip(&floors).enumerate() {
                // A running total without noise carries its early errors along, and those were judged earlier.
                let carried =
                    if floor.is_sure { run[r / 2][0].mean - run[r / 2][1].mean } else { 0.0 };
                worst.include([a, b], |[a, b]| {
                    (a.0 - b.0).abs().min((a.0 - b.0 - carried).abs()) / floor.mean
                });
                worst.include([a, b], |[a, b]| floor.ratio(a.1, b.1).ln());
            }
            if onward > 0.0 {
                let (middle, end) = ((run.len() - 1) / 2, run.len() - 1);
                let ([a, b], [c, d], floor) = (&run[end], &run[middle], &floors[end]);
                let times = onward * end as f64 / (end - middle) as f64;
                growth.include([a, b, c, d], |[a, b, c, d]| {
                    times * (a.0 - b.0 - c.0 + d.0) / floor.mean
                });
                growth.include([a, b, c, d], |[a, b, c, d]| {
                    times * (floor.ratio(a.1, b.1) / floor.ratio(c.1, d.1)).ln()
                });
            }
        }
        Self {
            confirmed: worst.error,
            suspected: worst.suspected,
            projected: growth.error,
            any_survived: !kept.is_empty(),
        }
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
    fn ratio(&self, variance: f64, other: f64) -> f64 {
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
#[derive(Clone, Copy)]
struct Worst {
    error: f64,
    /// The largest that more pairs might confirm.
    suspected: f64,
    comparisons: f64,
}

impl Worst {
    /// Takes in a `gap` between the means and variances of samples of the two kinds of path.
    fn include<const N: usize>(
        &mut self,
        samples: [&Sample; N],
        gap: impl Fn([(f64, f64); N]) -> f64,
    ) {
        let without = |path| gap(samples.map(|sample| sample.without(path)));
        let (found, n) = (without(None).abs(), samples[0].values.len() as f64);
        // Steps in parts remove half of the error or more, so the whole is at most twice the gap.
        let error = 2.0 * found;
        if error <= self.error || n < 3.0 {
            return;
        }
        // The jackknife's variance allows for a single pair whose paths went different ways.
        let others = Sample::new((0..n as usize).map(|s| without(Some(s))).collect());
        let variance = others.squares * (n - 1.0) / n;
        // The square of Student's t, at the chance that each comparison is allowed.
        let critical = (n - 1.0) * ((self.comparisons / FALSE_ALARM).powf(2.0 / (n - 1.0)) - 1.0);
        if found * found > critical * variance {
            self.error = error;
        } else if found > SUSPICIOUS * variance.sqrt() {
            self.suspected = self.suspected.max(error);
        }
    }
}
