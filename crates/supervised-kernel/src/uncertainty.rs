//! How sure a model is, from its leave-one-out errors.

use core_linalg::check::{self, InputError};
use core_linalg::kernel::Posterior;
use core_linalg::trace::Function;
use faer::{Col, Mat, MatRef};

use crate::Error;
use crate::held_out::HeldOut;
use crate::intervals::{Calibration, RowError};
use crate::process::{Process, unexplained};
use crate::repeats::Repeats;
use crate::table::Table;

pub const OVERFLOW: Error = Error::Overflow { what: "the variances" };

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
    /// Each output's extra variance, where repeated readings scatter more than the ridge implies.
    floors: Vec<f64>,
    /// The rows that were left out, in random order, and their residuals.
    rows: Table,
    held: HeldOut,
    /// One minus each row's leverage: the share of its error that is left once it is fitted.
    left: Vec<f64>,
    ridge: f64,
}

impl Uncertainty {
    pub fn new(
        rows: Table,
        HeldOut { residuals, mut precisions }: HeldOut,
        ridge: f64,
        process: Process,
    ) -> Result<Self, Error> {
        let (data, count) = (rows.data(), rows.len());
        check::at_least("the number of distinct rows, for a variance,", count, 2)?;
        let (repeats, ridge) = (Repeats::new(&rows), ridge.max(Posterior::LEAST_RIDGE));
        let left: Vec<f64> = precisions[..count].iter().map(|p| p * ridge).collect();
        if let Process::Finite(posterior) = process {
            for (i, left) in unexplained(&posterior.whitening, data.x)?.iter().enumerate() {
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
            // A row's misfit counts as far as it shows when one of its readings is left out.
            let shown = |i: usize| left[i].max(f64::MIN_POSITIVE) / repeats.left(i, left[i]);
            let misfit = sum(&|i| e[i] * e[i] * precisions[i] * shown(i));
            let noise = (misfit * ridge + scatter) / (readings - sum(&|i| 1.0 - shown(i)));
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
        let held = HeldOut { residuals, precisions };
        Ok(Self { diagnostics, floors, rows, held, left, ridge })
    }

    /// The variance of the noise in a reading of median weight.
    pub fn usual_noise(&self, output: usize) -> f64 {
        let mut noises: Vec<f64> = (0..self.rows.len()).map(|i| self.noise(i, output)).collect();
        *noises.select_nth_unstable_by(self.rows.len() / 2, f64::total_cmp).1
    }

    /// The variance of the noise in one reading of a row.
    fn noise(&self, row: usize, output: usize) -> f64 {
        let weight = self.rows.weight(row) / self.rows.readings()[row].max(1) as f64;
        self.diagnostics.noise_variance[output] / self.rows.unit() / weight
    }

    /// The rows that were left out, in random order.
    pub fn rows(&self) -> &Table {
        &self.rows
    }

    /// Their weighted errors, with a column per output.
    pub fn residuals(&self) -> &Mat<f64> {
        &self.held.residuals
    }

    /// The calibration of an output's intervals, from weighted leave-one-out `residuals`.
    pub fn calibration(&self, residuals: &Mat<f64>, output: usize) -> Result<Calibration, Error> {
        let (rows, repeats) = (self.rows.data(), Repeats::new(&self.rows));
        let error = |i: usize| {
            let (weight, left) = (rows.weight(i), self.left[i]);
            let error = residuals[(i, output)] / weight.sqrt();
            let unknown = (self.held.precisions[i].recip() - self.ridge).max(0.0) / weight;
            // Levels recur, so their readings are left out singly, and the others stay fitted.
            let (kept, single) =
                if repeats.levels { (left, repeats.left(i, left)) } else { (1.0, 1.0) };
            let variance = self.diagnostics.signal_variance[output] * unknown * kept;
            let expected = (variance + self.floors[output] + self.noise(i, output)).sqrt();
            let unit = (single * expected).max(f64::MIN_POSITIVE);
            RowError {
                predicted: rows.y[(i, output)] - error * kept,
                error: error * kept / unit,
                scatter: self.rows.deviations(i)[output] / unit,
                readings: repeats.independent(i),
            }
        };
        Calibration::new(rows.x, &(0..self.rows.len()).map(error).collect::<Vec<_>>())
    }

    /// For each output, the covariance between the rows of `x`.
    pub fn covariance(&self, process: Process, x: MatRef<f64>) -> Result<Vec<Mat<f64>>, Error> {
        let unit = process.covariance(x)?;
        let output = |(signal, &floor): (&f64, &f64)| {
            let covariance = Mat::from_fn(x.nrows(), x.nrows(), |i, j| {
                let same = floor > 0.0 && x.row(i) == x.row(j);
                signal * unit[(i.max(j), i.min(j))] + if same { floor } else { 0.0 }
            });
            if covariance.is_all_finite() { Ok(covariance) } else { Err(OVERFLOW) }
        };
        self.diagnostics.signal_variance.iter().zip(&self.floors).map(output).collect()
    }

    /// The variance as a traced function of one row.
    pub fn traced_variance(&self, process: Process) -> Result<Function, Error> {
        let unit = process.traced_variance()?;
        let traced = Function::trace([unit.arguments()[0]], |[x]| {
            let unit = unit.call(&[x])[0];
            let outputs = self.diagnostics.signal_variance.iter().zip(&self.floors);
            outputs.map(move |(&signal, &floor)| unit * signal + floor)
        });
        Ok(traced.map_err(InputError::from)?)
    }

    /// The variance at each row of `x`, with a column per output.
    pub fn variance(&self, process: Process, x: MatRef<f64>) -> Result<Mat<f64>, Error> {
        let unit = process.variance(x)?;
        let (signals, floors) = (&self.diagnostics.signal_variance, &self.floors);
        let variance =
            Mat::from_fn(x.nrows(), signals.len(), |i, o| unit[i] * signals[o] + floors[o]);
        if variance.is_all_finite() { Ok(variance) } else { Err(OVERFLOW) }
    }
}
