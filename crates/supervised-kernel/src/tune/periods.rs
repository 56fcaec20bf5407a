//! The periods that an input may have, from the peaks of a periodogram.

use std::f64::consts::TAU;

use core_linalg::kernel::{Data, Polynomial, Ridge};
use core_linalg::progress;
use faer::{Mat, c64};

use crate::Error;
use crate::table::first;

/// The random rows whose periodogram is taken. Being irregular, they alias no frequency.
const ROWS: usize = 2000;

/// The frequencies that are tried within the width of a peak.
const FINE: usize = 8;

/// The highest peaks, each of which may be the wave itself or its first overtone.
const PEAKS: usize = 5;

/// The range of an input, and likely periods that it holds more than once, the likeliest first.
pub fn candidates(sample: &Data, input: usize) -> Result<(f64, Vec<f64>), Error> {
    let mut values: Vec<f64> = sample.x.col(input).iter().copied().collect();
    values.sort_unstable_by(f64::total_cmp);
    values.dedup();
    let (low, range) = (values[0], values[values.len() - 1] - values[0]);
    if values.len() < 4 || !range.is_finite() {
        return Ok((range, Vec::new()));
    }
    // A trend would fill the low frequencies with peaks of its own.
    let rows = first(sample, ROWS);
    let place = Mat::from_fn(rows.x.nrows(), 1, |i, _| (rows.x[(i, input)] - low) / range);
    let trend = Ridge::new(Polynomial::new(1, 1..=2)?, 1e-9);
    let rest = rows.y - trend.fit(&Data::new(place.as_ref(), rows.y))?.predict(place.as_ref())?;

    // The highest frequency is one cycle in two typical gaps. Clusters could make that any size.
    let mut gaps: Vec<f64> = values.windows(2).map(|pair| pair[1] - pair[0]).collect();
    gaps.sort_unstable_by(f64::total_cmp);
    let cycles = (0.5 * range / gaps[gaps.len() / 2]).min(2.0 * values.len() as f64);
    let mut power = vec![0.0; FINE * cycles as usize + 1];
    let turns: Vec<c64> = place.col(0).iter().map(|t| c64::cis(TAU * t / FINE as f64)).collect();
    for y in rest.col_iter().filter(|y| y.norm_l2() > 0.0) {
        progress::report("seeking periods", input, Some(sample.x.ncols()))?;
        let size = y.norm_l2();
        let mut waves: Vec<c64> = y.iter().map(|y| c64::new(y / size, 0.0)).collect();
        for power in &mut power {
            *power += waves.iter().sum::<c64>().norm_sqr();
            waves.iter_mut().zip(&turns).for_each(|(wave, turn)| *wave *= turn);
        }
    }
    let is_peak = |&k: &usize| power[k] > power[k - 1] && power[k] >= power[k + 1];
    let mut peaks: Vec<usize> = (FINE..power.len() - 1).filter(is_peak).collect();
    peaks.sort_by(|&a, &b| power[b].total_cmp(&power[a]));
    let periods = peaks.iter().take(PEAKS).map(|&k| range * FINE as f64 / k as f64);
    let overtones = periods.clone().map(|period| 2.0 * period).filter(|&period| period < range);
    Ok((range, periods.chain(overtones).collect()))
}
