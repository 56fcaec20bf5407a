//! Confidence intervals for a mean, which allow for a sample that is skewed or has a long tail.

use std::f64::consts::FRAC_PI_2;

use crate::span::Span;

/// The least sample whose tail can be judged.
const LEAST_FOR_A_TAIL: usize = 100;

/// The most that the unsampled tail may add to the margin, in units of the largest draw's share of
/// the mean.
const MOST_UNSEEN: f64 = 100.0;

/// Hill's estimate of the shape of an exponential tail, in a sample of hundreds.
const EXPONENTIAL: f64 = 0.4;

/// A sample rests on a few draws if its absolute deviations add up to less than this many times the
/// largest, and to less than the largest times the sample's size over this number.
const FEW: f64 = 10.0;

/// What a sample says of its mean.
pub(super) struct Summary {
    pub mean: f64,
    pub standard_error: f64,
    /// Half the width of the interval.
    pub margin: f64,
    /// The furthest that a draw lies from the mean.
    pub reach: f64,
    /// Whether a few draws make up most of the deviation from the mean.
    pub rests_on_few: bool,
}

/// `quantile` is Student's. The sample is overwritten.
pub(super) fn summarize(sample: &mut [f64], quantile: f64) -> Summary {
    let (count, span) = (sample.len() as f64, Span::of(sample));
    if span.width() == 0.0 {
        return Summary {
            mean: span.low,
            standard_error: 0.0,
            margin: 0.0,
            reach: 0.0,
            rests_on_few: true,
        };
    }
    let mean = sample.iter().map(|draw| draw / count).sum::<f64>();
    // The deviations are scaled to one, since their cubes could overflow.
    let reach = (span.high - mean).max(mean - span.low);
    let deviations = sample.iter().map(|draw| (draw - mean) / reach);
    let rests_on_few = deviations.clone().map(f64::abs).sum::<f64>() < FEW.min(count / FEW);
    let (squares, cubes) =
        deviations.fold((0.0, 0.0), |sums, x| (sums.0 + x * x, sums.1 + x * x * x));
    let error = (squares / (count * (count - 1.0))).sqrt();
    // A skewed sample that misses the mean also understates the variance. As in Wilson's interval for
    // a proportion, the variance is taken at the far end.
    let shift = 0.5 * quantile * quantile * (cubes / squares).abs() / count;
    let margin = shift + shift.hypot(quantile * error) + unseen(sample) / count;
    Summary { mean, standard_error: reach * error, margin: reach * margin, reach, rests_on_few }
}

/// What the unsampled tail may add to the margin, in units of the largest draw's share of the mean.
/// It is zero unless Hill's estimate shows a tail heavier than exponential.
fn unseen(sample: &mut [f64]) -> f64 {
    if sample.len() < LEAST_FOR_A_TAIL {
        return 0.0;
    }
    let median = *sample.select_nth_unstable_by(sample.len() / 2, f64::total_cmp).1;
    sample.iter_mut().for_each(|draw| *draw = (*draw - median).abs());
    let mut tail = sample;
    let mut shape_of = |count: usize| {
        let (top, next, _) =
            std::mem::take(&mut tail).select_nth_unstable_by(count, |a, b| b.total_cmp(a));
        let shape = top.iter().map(|draw| (draw / *next).ln()).sum::<f64>() / count as f64;
        tail = top;
        if shape.is_finite() { shape } else { 0.0 }
    };
    // A bounded tail can look heavy over the top 30 draws, but not over the top 8.
    let shape = shape_of(30).min(1.5 * shape_of(8));
    (4.5 * (shape - EXPONENTIAL)).exp_m1().clamp(0.0, MOST_UNSEEN)
}

/// The t for which Student's distribution puts `confidence` on [−t, t].
pub(super) fn student_quantile(confidence: f64, freedom: usize) -> f64 {
    // Fewer degrees of freedom only widen the interval, and an even number has a finite series.
    let freedom = if freedom > 100 { freedom.min(2000) & !1 } else { freedom };
    let mass = |angle: f64| {
        let (sin, cos) = angle.sin_cos();
        let (mut term, mut sum) = (if freedom.is_multiple_of(2) { 1.0 } else { cos }, 0.0);
        for k in (freedom % 2 + 2..=freedom).step_by(2) {
            sum += term;
            term *= cos * cos * (k - 1) as f64 / k as f64;
        }
        if freedom.is_multiple_of(2) { sin * sum } else { (angle + sin * sum) / FRAC_PI_2 }
    };
    let halve = |(low, high): (f64, f64), _| {
        let middle = 0.5 * (low + high);
        if mass(middle) < confidence { (middle, high) } else { (low, middle) }
    };
    (0..50).fold((0.0, FRAC_PI_2), halve).1.tan() * (freedom as f64).sqrt()
}

#[test]
fn student_quantiles_match_the_tables() {
    for (freedom, expected) in [(1, 12.706), (2, 4.303), (5, 2.571), (30, 2.042), (100_000, 1.96)] {
        assert!((student_quantile(0.95, freedom) - expected).abs() < 2e-3, "{freedom}");
    }
}
