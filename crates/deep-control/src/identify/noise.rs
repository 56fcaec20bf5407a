//! What the residuals say about the noise of each output.

use super::records::Records;

/// Readings are taken to be no more exact than this share of their spread.
const EXACT: f64 = 1e-6;

/// The correlation of neighbouring residuals is significant at this many standard errors.
const SIGNIFICANT: f64 = 3.0;

/// The same for the strongest of the other lags up to `LAGS`. It is higher, since so many are tried.
const SIGNIFICANT_AT_ANY_LAG: f64 = 4.5;
const LAGS: usize = 64;

/// The standard deviation of each output's noise, allowing for the `fitted` numbers. If `pooled`, or
/// if the user gave weights, the outputs share one estimate.
pub(super) fn estimate(
    records: &Records,
    residuals: &[f64],
    fitted: usize,
    pooled: bool,
) -> Vec<f64> {
    let (outputs, counts, spreads) = (records.outputs, &records.counts, &records.spreads);
    let total = counts.iter().sum::<usize>() as f64;
    let freedom = (total - fitted as f64).max(1.0) / total;
    let squares = |j: usize| {
        residuals[j..].iter().step_by(outputs).map(|residual| residual * residual).sum::<f64>()
    };
    let unit = |j: usize| if records.is_weighted { 1.0 } else { spreads[j] };
    let mean = |of: &dyn Fn(usize) -> f64| {
        (0..outputs).map(|j| of(j) / unit(j).powi(2)).sum::<f64>() / total
    };
    let least = EXACT.powi(2) * mean(&|j| counts[j] as f64 * spreads[j].powi(2));
    let common = (mean(&squares) / freedom).max(least);
    let variance = |j: usize| match pooled || records.is_weighted {
        true => common * unit(j).powi(2),
        // An output with so few readings that the fit could meet them all says nothing of its noise.
        false if counts[j] <= fitted => common * unit(j).powi(2),
        false => (squares(j) / (freedom * counts[j] as f64)).max((EXACT * spreads[j]).powi(2)),
    };
    (0..outputs).map(|j| variance(j).sqrt()).collect()
}

/// The part of an output's residuals that persists from one reading to the next, as noise does not.
pub(super) struct Persistence {
    /// The number of readings that are worth one independent reading.
    pub readings: f64,
    /// Its variance, as a share of that which persists in the output itself.
    pub share: f64,
}

impl Persistence {
    pub fn of(records: &Records, residuals: &[f64], output: usize) -> Self {
        let series: Vec<f64> = records.seen(output).map(|at| residuals[at]).collect();
        let covariance = |series: &[f64], lag: usize| {
            core_linalg::simd::dot(&series[..series.len() - lag], &series[lag..])
        };
        let (count, whole) = (series.len() as f64, covariance(&series, 0));
        let is_exact = whole <= count * (EXACT * records.spreads[output]).powi(2);
        if is_exact {
            return Self { readings: 1.0, share: 0.0 };
        }
        let (own, chance) = (records.deviations(output).0, whole / count.sqrt());
        let share = |lag: usize| covariance(&series, lag) / covariance(&own, lag).max(0.0);
        if covariance(&series, 1) <= SIGNIFICANT * chance {
            // A fast oscillation, or a pattern that repeats in each short run, shows only at longer lags.
            let lags = (2..LAGS.min(series.len() / 2)).map(|lag| (lag, covariance(&series, lag)));
            let recurs = lags.filter(|lag| lag.1 > SIGNIFICANT_AT_ANY_LAG * chance);
            let strongest = recurs.max_by(|a, b| a.1.total_cmp(&b.1));
            return Self { readings: 1.0, share: strongest.map_or(0.0, |(lag, _)| share(lag)) };
        }
        // Sums the autocovariances until one is negative, sampling long lags more sparsely.
        let (mut sum, mut lag) = (0.0, 1);
        while lag < series.len() {
            let (term, stride) = (covariance(&series, lag), 1 + lag / 8);
            if term <= 0.0 {
                break;
            }
            (sum, lag) = (sum + term * stride as f64, lag + stride);
        }
        Self { readings: 1.0 + 2.0 * sum / whole, share: share(1) }
    }
}
