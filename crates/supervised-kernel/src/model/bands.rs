//! A model's uncertainty: variances, covariances, draws and intervals.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::RangeInclusive;

use core_linalg::check::{self, InputError};
use core_linalg::dense::{self, SymmetricEigen};
use core_linalg::kernel::{Basis, Family, Kernel, Ridge};
use core_linalg::random::Stream;
use core_linalg::trace::{Expr, Function};
use faer::{Accum, Mat, MatRef};

use super::{Model, System};
use crate::held_out::{HeldOut, dual_factor};
use crate::intervals::Calibration;
use crate::repeats::Repeats;
use crate::sample::for_tuning;
use crate::table::{Table, kinds};
use crate::tune::{Chosen, Tuner};
use crate::uncertainty::OVERFLOW;
use crate::{Error, Penalty};

/// Up to this many observations, the variance is averaged over the plausible settings. With more,
/// settings that score alike also predict alike.
const AVERAGED: usize = 200;

/// Up to this many observations, tuning has seen them all, so their leave-one-out errors are too
/// small. Intervals then also use settings that were tuned on folds.
const RETUNED: usize = 1000;
const FOLDS: usize = 5;

impl Model {
    /// The variance of the function at each row of `x`, with a column per output.
    ///
    /// It is that of the Gaussian process whose mean is this model, scaled by
    /// [`signal_variance`](crate::Diagnostics::signal_variance). If few rows chose the settings, it
    /// is the mean square error under all the settings that they allow. It leaves out the noise
    /// of a new observation: see [`Self::interval`].
    pub fn variance(&self, x: MatRef<f64>) -> Result<Mat<f64>, Error> {
        if self.alternatives()?.is_empty() {
            return self.uncertainty()?.variance(self.process()?, x);
        }
        let (own, mut total) = (self.predict(x)?, Mat::zeros(x.nrows(), self.outputs()));
        for (weight, alternative) in self.alternatives()? {
            let (variance, gap) = (alternative.variance(x)?, alternative.predict(x)? - &own);
            let square = |i, o| weight * (variance[(i, o)] + gap[(i, o)] * gap[(i, o)]);
            total += Mat::from_fn(x.nrows(), self.outputs(), square);
        }
        if total.is_all_finite() { Ok(total) } else { Err(OVERFLOW) }
    }

    /// For each output, the covariance between the rows of `x`. Its diagonal is [`Self::variance`].
    pub fn covariance(&self, x: MatRef<f64>) -> Result<Vec<Mat<f64>>, Error> {
        let rows = x.nrows();
        check::memory("the covariance", 24.0 * self.outputs() as f64 * (rows as f64).powi(2))?;
        if self.alternatives()?.is_empty() {
            return self.uncertainty()?.covariance(self.process()?, x);
        }
        let (own, mut totals) = (self.predict(x)?, vec![Mat::zeros(rows, rows); self.outputs()]);
        for (weight, alternative) in self.alternatives()? {
            let gaps = alternative.predict(x)? - &own;
            for (o, covariance) in alternative.covariance(x)?.into_iter().enumerate() {
                let gap = gaps.subcols(o, 1);
                totals[o] += covariance * *weight;
                dense::multiply(totals[o].as_mut(), Accum::Add, gap, gap.transpose(), *weight);
            }
        }
        if totals.iter().all(|total| total.is_all_finite()) { Ok(totals) } else { Err(OVERFLOW) }
    }

    /// For each output, `count` columns that are joint normal draws of the function at the rows of
    /// `x`, with the mean [`Self::predict`] and the covariance [`Self::covariance`].
    pub fn draws(&self, x: MatRef<f64>, count: usize, seed: u64) -> Result<Vec<Mat<f64>>, Error> {
        check::not_empty("x", x.nrows())?;
        check::memory("the draws", 16.0 * (x.nrows() * self.outputs()) as f64 * count as f64)?;
        let (rows, means) = (x.nrows(), self.predict(x)?);
        let output = |(o, covariance): (usize, Mat<f64>)| {
            let SymmetricEigen { values, vectors } =
                SymmetricEigen::new(covariance.as_ref()).map_err(|_| OVERFLOW)?;
            let mut stream = Stream::new(seed, o as u64);
            let shocks =
                Mat::from_fn(rows, count, |i, _| values[i].max(0.0).sqrt() * stream.normal());
            let mut draws = Mat::from_fn(rows, count, |i, _| means[(i, o)]);
            dense::multiply(draws.as_mut(), Accum::Add, vectors.as_ref(), shocks.as_ref(), 1.0);
            Ok(draws)
        };
        self.covariance(x)?.into_iter().enumerate().map(output).collect()
    }

    /// The lower and upper bounds that hold the share `coverage` of new observations at the rows of
    /// `x`, each with a column per output.
    ///
    /// They follow the leave-one-out errors, so the noise need not be normal, nor alike everywhere.
    /// The new observations have the median weight of those that were fitted.
    pub fn interval(&self, x: MatRef<f64>, coverage: f64) -> Result<[Mat<f64>; 2], Error> {
        check::range("coverage", coverage, coverage > 0.0 && coverage < 1.0, "between 0 and 1")?;
        let (means, mut halves) = (self.predict(x)?, self.variance(x)?);
        for (o, calibration) in self.calibrations()?.iter().enumerate() {
            let noise = self.uncertainty()?.usual_noise(o);
            let factors = calibration.factors(x, means.col_as_slice(o), coverage)?;
            for (half, factor) in halves.col_as_slice_mut(o).iter_mut().zip(factors) {
                *half = factor * (*half + noise).sqrt();
            }
        }
        if halves.is_all_finite() { Ok([&means - &halves, means + halves]) } else { Err(OVERFLOW) }
    }

    /// [`Self::variance`] as a traced function of one row. Its size grows with the square of the
    /// centres or features.
    pub fn traced_variance(&self) -> Result<Function, Error> {
        if self.alternatives()?.is_empty() {
            return self.uncertainty()?.traced_variance(self.process()?);
        }
        let parts = |(weight, alternative): &(f64, Self)| {
            Ok((*weight, alternative.traced()?, alternative.traced_variance()?))
        };
        let alternatives =
            self.alternatives()?.iter().map(parts).collect::<Result<Vec<_>, Error>>()?;
        let own = self.traced()?;
        let traced = Function::trace([self.inputs()], |[x]| {
            let (own, mut total) = (own.call(&[x]), vec![Expr::from(0.0); self.outputs()]);
            for (weight, mean, variance) in &alternatives {
                let (mean, variance) = (mean.call(&[x]), variance.call(&[x]));
                for (o, total) in total.iter_mut().enumerate() {
                    *total += (variance[o] + (mean[o] - own[o]).powi(2)) * *weight;
                }
            }
            total
        });
        Ok(traced.map_err(InputError::from)?)
    }

    /// Fits with other settings that the rows allow, and their weights. There are none if the
    /// settings are not in doubt.
    fn alternatives(&self) -> Result<&[(f64, Self)], Error> {
        if let Some(known) = self.lazy.alternatives.get() {
            return Ok(known);
        }
        let mut alternatives = Vec::new();
        if let Some((settings, kernel)) = self.tuned(2..=AVERAGED) {
            for alternative in
                self.tune(&self.rows, |tuner| tuner.alternatives(kernel, self.chosen))?
            {
                let own = Ridge {
                    basis: alternative.kernel.into(),
                    ridge: alternative.ridge,
                    ..settings.clone()
                };
                alternatives.push((
                    alternative.weight,
                    Self::exact(own, self.rows.clone(), Chosen::default())?,
                ));
            }
        }
        Ok(self.lazy.alternatives.get_or_init(|| alternatives))
    }

    fn calibrations(&self) -> Result<&[Calibration], Error> {
        if let Some(known) = self.lazy.calibrations.get() {
            return Ok(known);
        }
        let uncertainty = self.uncertainty()?;
        let (rows, mut residuals) = (uncertainty.rows(), uncertainty.residuals().clone());
        // Settings tuned without a row give an unbiased error there, but may be worse in other places
        // than this model is. So each row's two squared errors are averaged.
        let tuned = self.tuned(4 * FOLDS..=RETUNED).filter(|_| self.chosen.width);
        for (fold, (settings, kernel)) in (0..FOLDS).zip(tuned.into_iter().cycle()) {
            let others = rows.select((0..rows.len()).filter(|row| row % FOLDS != fold));
            let family = if self.chosen.family { &Family::Auto } else { kernel.family() };
            let (kernel, ridge) = self.tune(&others, |tuner| tuner.kernel(family, true))?;
            let settings = Ridge { basis: kernel.into(), ridge, ..settings.clone() };
            let fair = HeldOut::exact(&dual_factor(&settings, &rows.data())?, &rows.data())?;
            for row in (fold..rows.len()).step_by(FOLDS) {
                for (own, fair) in
                    residuals.row_mut(row).iter_mut().zip(fair.residuals.row(row).iter())
                {
                    *own = (own.hypot(*fair) * FRAC_1_SQRT_2).copysign(*own);
                }
            }
        }
        let found = (0..self.outputs()).map(|output| uncertainty.calibration(&residuals, output));
        let found = found.collect::<Result<_, _>>()?;
        Ok(self.lazy.calibrations.get_or_init(|| found))
    }

    /// The settings of an exact fit to so many observations, if any of them was tuned.
    fn tuned(&self, observations: RangeInclusive<usize>) -> Option<(&Ridge, &Kernel)> {
        let System::Exact(settings @ Ridge { basis: Basis::Kernel(kernel), .. }) = &self.system
        else {
            return None;
        };
        let rows = *observations.start()..=observations.end() / kinds(&self.rows.data());
        (self.chosen != Chosen::default() && rows.contains(&self.rows.len()))
            .then_some((settings, kernel))
    }

    fn tune<T>(
        &self,
        rows: &Table,
        job: impl FnOnce(&Tuner) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let System::Exact(settings) = &self.system else {
            unreachable!("only exact fits are tuned")
        };
        let ridges = if self.chosen.ridge { Penalty::Auto } else { Penalty::Fixed(self.ridge()) };
        let (rows, observed) = (for_tuning(rows, 0)?, settings.observed.clone());
        job(&Tuner::new(&Repeats::new(&rows), &ridges, settings.intercept, observed, 0)?)
    }
}
