//! How sure a model is, from its leave-one-out errors.

use core_linalg::check;
use core_linalg::kernel::{DualFactor, Posterior};
use faer::{Col, Mat, MatRef};

use crate::Error;
use crate::held_out::HeldOut;
use crate::repeats::Repeats;
use crate::table::Table;

const OVERFLOW: Error = Error::Overflow { what: "the variances" };

/// What leaving out each row in turn says of a model. Each list has an entry per output.
///
/// An exact fit leaves out every row, and any other a sample of 2,000. Rows with the same inputs
/// go together, unless the inputs take only a few levels.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Diagnostics {
    /// The root mean square error on the row left out: an estimate of that on new data.
    pub leave_one_out_error: Vec<f64>,
    /// The variance of the noise in an observation of unit weight.
    pub noise_variance: Vec<f64>,
    /// The factor on the prior that gives those errors the variance that the model expects.
    pub signal_variance: Vec<f64>,
}

#[derive(Clone, Debug)]
pub struct Uncertainty {
    pub diagnostics: Diagnostics,
    /// That of an exact fit. Any other has a posterior.
    factor: Option<DualFactor>,
    /// Each output's variance from noise that repeated readings show, and the ridge does not.
    floors: Vec<f64>,
}

impl Uncertainty {
    pub fn new(
        rows: &Table,
        HeldOut { residuals, mut precisions }: HeldOut,
        ridge: f64,
        factor: Option<DualFactor>,
        posterior: Option<&Posterior>,
    ) -> Result<Self, Error> {
        let (data, count) = (rows.data(), rows.len());
        check::at_least("the number of distinct rows, for a variance,", count, 2)?;
        let (repeats, ridge) = (Repeats::new(rows), ridge.max(Posterior::LEAST_RIDGE));
        let left: Vec<f64> = precisions[..count].iter().map(|p| p * ridge).collect();
        if let Some(posterior) = posterior {
            for (i, left) in posterior.unexplained(data.x)?.iter().enumerate() {
                precisions[i] = (precisions[i].recip() + data.weight(i) * left).recip();
            }
        }
        let sum = |term: &dyn Fn(usize) -> f64| (0..count).map(term).sum::<f64>();
        let leverage = sum(&|i| (1.0 - left[i]).max(0.0) / data.weight(i)) / count as f64;
        let readings = sum(&|i| repeats.independent(i));
        let (mut errors, mut noises, mut signals, mut floors) = (vec![], vec![], vec![], vec![]);
        for (o, e) in residuals.col_iter().enumerate() {
            let error = |i| repeats.errors(i, o, e[i], left[i])[usize::from(repeats.levels)];
            errors.push(Col::from_fn(count, error).norm_l2() / data.total_weight().sqrt());
            let signal = sum(&|i| e[i] * e[i] * precisions[i]) / count as f64;
            let scatter = sum(&|i| repeats.scatter(i, o).powi(2));
            let noise = signal * ridge * (count as f64 / readings) + scatter / readings;
            if !(signal + noise * rows.unit() + errors[o]).is_finite() {
                return Err(OVERFLOW);
            }
            floors.push((noise - signal * ridge).max(0.0) * leverage);
            signals.push(signal);
            noises.push(noise * rows.unit());
        }
        let diagnostics = Diagnostics {
            leave_one_out_error: errors,
            noise_variance: noises,
            signal_variance: signals,
        };
        Ok(Self { diagnostics, factor, floors })
    }

    /// The variance at each row of `x`, with a column per output.
    pub fn variance(
        &self,
        posterior: Option<&Posterior>,
        x: MatRef<f64>,
    ) -> Result<Mat<f64>, Error> {
        let unit = match &self.factor {
            Some(factor) => factor.variance(x)?,
            None => posterior.expect("a finite fit has a posterior").variance(x)?,
        };
        let (signals, floors) = (&self.diagnostics.signal_variance, &self.floors);
        let variance =
            Mat::from_fn(x.nrows(), signals.len(), |i, o| unit[i] * signals[o] + floors[o]);
        if variance.is_all_finite() { Ok(variance) } else { Err(OVERFLOW) }
    }
}
