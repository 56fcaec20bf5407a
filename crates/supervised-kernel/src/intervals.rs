//! Intervals for new observations, from the leave-one-out errors.
//!
//! This is conformal prediction with normalised errors (Lei, G'Sell, Rinaldo, Tibshirani and
//! Wasserman, *Distribution-Free Predictive Inference for Regression*). Each error is divided by
//! the deviation that the model expects, and by a second fit to the sizes of those quotients. What
//! remains has one distribution everywhere, so its quantiles hold for new rows.

use core_linalg::kernel::{Data, Expansion, Family, Observed, Ridge};
use faer::{Mat, MatRef};

use crate::held_out::dual_factor;
use crate::process::precision_matrix;
use crate::repeats::Repeats;
use crate::table::{Table, first};
use crate::tune::Tuner;
use crate::{Error, Penalty};

/// The rows to which the sizes of the errors are fitted.
const ROWS: usize = 1000;

/// This share of the mean error is added to each, so that the logarithm of one near zero is no outlier.
const FLOOR: f64 = 0.01;

/// The ridges of that fit. The logarithm of an error is mostly noise, so none is small.
const RIDGES: [f64; 6] = [1.0, 3.0, 10.0, 30.0, 100.0, 1000.0];

/// The most values that stand for the readings of one merged row.
const READINGS: usize = 100;

/// One output's leave-one-out error at a row, in units of the deviation that the model expected.
pub struct RowError {
    pub predicted: f64,
    /// The mean error of the row's readings, and their deviation about it.
    pub error: f64,
    pub scatter: f64,
    pub readings: f64,
}

impl RowError {
    /// Logistic quantiles with that mean and deviation, and how many readings each stands for.
    fn errors(&self) -> impl Iterator<Item = (f64, f64)> {
        let count = (self.readings as usize).clamp(1, READINGS);
        let logit = move |j: usize| ((j as f64 + 0.5) / ((count - j) as f64 - 0.5)).ln();
        let size = ((0..count).map(|j| logit(j).powi(2)).sum::<f64>() / count as f64).sqrt();
        let stretch = if count > 1 { self.scatter / size } else { 0.0 };
        (0..count).map(move |j| (self.error + stretch * logit(j), self.readings / count as f64))
    }
}

/// What turns one output's expected deviations into the half widths of intervals.
#[derive(Clone, Debug)]
pub struct Calibration {
    /// The logarithm of the errors' size, given the inputs and the prediction.
    size: Expansion,
    /// Its least and greatest value on the rows, beyond which it is not trusted.
    bounds: (f64, f64),
    /// The errors over their sizes in rising order, each with the count of readings up to it.
    quotients: Vec<(f64, f64)>,
}

/// The inputs, and then the prediction, with which noise often grows.
fn with_prediction(x: MatRef<f64>, predicted: impl Fn(usize) -> f64) -> Mat<f64> {
    let entry = |i, a| if a < x.ncols() { x[(i, a)] } else { predicted(i) };
    Mat::from_fn(x.nrows(), x.ncols() + 1, entry)
}

impl Calibration {
    /// From the errors at distinct rows in random order.
    pub fn new(x: MatRef<f64>, errors: &[RowError]) -> Result<Self, Error> {
        let x = with_prediction(x, |i| errors[i].predicted);
        let sizes: Vec<f64> = errors.iter().map(|row| row.error.hypot(row.scatter)).collect();
        let floor = FLOOR * sizes.iter().sum::<f64>() / sizes.len() as f64 + f64::MIN_POSITIVE;
        let y = Mat::from_fn(sizes.len(), 1, |i, _| (sizes[i] + floor).ln());
        let table = Table::of(&first(&Data::new(x.as_ref(), y.as_ref()), ROWS));
        let (rows, repeats) = (table.data(), Repeats::new(&table));
        let tuner =
            Tuner::new(&repeats, &Penalty::Among(RIDGES.into()), true, Observed::Values, 0)?;
        let (kernel, ridge) = tuner.kernel(&Family::Matern32, true)?;
        let settings = Ridge::new(kernel, ridge);
        let size = settings.fit(&rows)?;

        // The size that an error is divided by must not be fitted to that error. The row also enters
        // its nearest neighbour's error, so both rows are left out.
        let mut logs = size.predict(x.as_ref())?.col_as_slice(0).to_vec();
        let factor = dual_factor(&settings, &rows)?;
        let (p, z) = (precision_matrix(&factor), factor.solution(&rows));
        for i in 0..table.len() {
            let others = (0..table.len()).filter(|&j| j != i && table.len() > 2);
            let nearest = others.min_by(|&j, &k| p[(j, i)].total_cmp(&p[(k, i)]));
            let (j, share) = nearest.map_or((i, 0.0), |j| (j, p[(j, i)] / p[(j, j)]));
            let residual = (z[(i, 0)] - share * z[(j, 0)]) / (p[(i, i)] - share * p[(j, i)]);
            logs[i] = y[(i, 0)] - residual;
        }
        let bounds = (y.as_ref().min().unwrap_or(0.0), y.as_ref().max().unwrap_or(0.0));
        let mut quotients = Vec::new();
        for (row, log) in errors.iter().zip(logs) {
            let size = log.max(bounds.0).min(bounds.1).exp();
            quotients.extend(row.errors().map(|(error, count)| (error.abs() / size, count)));
        }
        quotients.sort_by(|a, b| a.0.total_cmp(&b.0));
        (1..quotients.len()).for_each(|k| quotients[k].1 += quotients[k - 1].1);
        Ok(Self { size, bounds, quotients })
    }

    /// The half width at each row, in expected deviations, that holds this share of observations.
    pub fn factors(
        &self,
        x: MatRef<f64>,
        predicted: &[f64],
        coverage: f64,
    ) -> Result<Vec<f64>, Error> {
        let (largest, count) = self.quotients[self.quotients.len() - 1];
        let place = self.quotients.partition_point(|q| q.1 < coverage * (count + 1.0));
        // Beyond the largest error the tail is taken as exponential, which is wider than normal.
        let beyond = largest * (1.0 - coverage).ln() / -(count + 1.0).ln();
        let quantile = self.quotients.get(place).map_or(beyond, |q| q.0);
        let logs = self.size.predict(with_prediction(x, |i| predicted[i]).as_ref())?;
        let size = |log: &f64| log.max(self.bounds.0).min(self.bounds.1).exp();
        Ok(logs.col(0).iter().map(|log| quantile * size(log)).collect())
    }
}
