//! A fitted regression.

use std::path::Path;
use std::sync::OnceLock;

use core_linalg::check::{self, InputError};
use core_linalg::kernel::{Basis, DualFactor, Expansion, Kernel, Posterior, PrimalFit, Ridge};
use core_linalg::save::{self, Format, SaveError};
use faer::{Col, Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::held_out::{HeldOut, PROBES, dual_factor};
use crate::repeats::Repeats;
use crate::sample::Sample;
use crate::table::Table;

const FORMAT: Format = Format { kind: "regression", version: 1 };

/// A fitted function, with its gradients and its uncertainty.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    expansion: Expansion,
    ridge: f64,
    system: System,
    /// Every row of an exact fit, or a sample of those of a finite one.
    rows: Table,
    /// Whether those are all the rows.
    complete: bool,
    /// Worked out on first use, as it costs more than an exact fit itself.
    #[serde(skip)]
    uncertainty: OnceLock<Uncertainty>,
}

#[derive(Clone, Debug)]
struct Uncertainty {
    /// That of an exact fit.
    factor: Option<DualFactor>,
    diagnostics: Diagnostics,
    /// Each output's variance from noise that repeated readings show, and the ridge does not.
    floors: Vec<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum System {
    Exact(Ridge),
    Finite(Posterior),
}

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

impl Model {
    pub(crate) fn exact(settings: Ridge, rows: Table) -> Result<Self, Error> {
        let (expansion, ridge) = (settings.fit(&rows.data())?, settings.ridge);
        let system = System::Exact(settings);
        Ok(Self { expansion, ridge, system, rows, complete: true, uncertainty: OnceLock::new() })
    }

    pub(crate) fn finite(fit: PrimalFit, ridge: f64, sample: &Table) -> Self {
        let (system, rows) =
            (System::Finite(fit.posterior), sample.select(0..PROBES.min(sample.len())));
        let complete = sample.len() <= PROBES;
        Self {
            expansion: fit.expansion,
            ridge,
            system,
            rows,
            complete,
            uncertainty: OnceLock::new(),
        }
    }

    /// The function at each row of `x`, with a column per output.
    pub fn predict(&self, x: MatRef<f64>) -> Result<Mat<f64>, Error> {
        Ok(self.expansion.predict(x)?)
    }

    /// The gradients at each row of `x`: output `o` in input `a` is in column `o · inputs + a`.
    pub fn gradients(&self, x: MatRef<f64>) -> Result<Mat<f64>, Error> {
        Ok(self.expansion.gradients(x)?)
    }

    /// The variance of the function at each row of `x`, with a column per output.
    ///
    /// It is that of the Gaussian process whose mean is this model, scaled by
    /// [`Diagnostics::signal_variance`]. A new observation has the noise variance on top.
    pub fn variance(&self, x: MatRef<f64>) -> Result<Mat<f64>, Error> {
        let Uncertainty { factor, diagnostics, floors } = self.uncertainty()?;
        let unit = match (&self.system, factor) {
            (System::Finite(posterior), _) => posterior.variance(x)?,
            (_, factor) => factor.as_ref().expect("an exact fit has a factor").variance(x)?,
        };
        let signal = &diagnostics.signal_variance;
        Ok(Mat::from_fn(x.nrows(), signal.len(), |i, o| unit[i] * signal[o] + floors[o]))
    }

    /// The leave-one-out error, and the noise that it implies. It needs two distinct rows.
    pub fn diagnostics(&self) -> Result<&Diagnostics, Error> {
        Ok(&self.uncertainty()?.diagnostics)
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        self.expansion.inputs()
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        self.expansion.outputs()
    }

    /// The ridge that was given or chosen.
    pub fn ridge(&self) -> f64 {
        self.ridge
    }

    /// The kernel, with the length scales that were given or chosen. Features have none.
    pub fn kernel(&self) -> Option<&Kernel> {
        let Basis::Nystrom { kernel, .. } = self.expansion.basis() else { return None };
        Some(kernel)
    }

    /// The kernel's centres, one in each row. Features have none.
    pub fn centers(&self) -> Option<MatRef<'_, f64>> {
        let Basis::Nystrom { centers, .. } = self.expansion.basis() else { return None };
        Some(centers.as_ref())
    }

    /// A row per centre or feature, and a column per output.
    ///
    /// An exact fit to gradients goes on with a row per centre for each input's derivative.
    pub fn coefficients(&self) -> MatRef<'_, f64> {
        self.expansion.coefficients()
    }

    /// The constant of each output.
    pub fn intercept(&self) -> &[f64] {
        self.expansion.intercept()
    }

    /// The rows that were fitted, if the model keeps them all. Duplicates may have been merged.
    pub(crate) fn all_rows(&self) -> Option<&Table> {
        self.complete.then_some(&self.rows)
    }

    /// The contents of a saved file.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        self.to_bytes_with_note("")
    }

    /// The same, with a text of the caller's, such as the names of the columns.
    pub fn to_bytes_with_note(&self, note: &str) -> Result<Vec<u8>, Error> {
        Ok(FORMAT.to_bytes(&(self, note))?)
    }

    /// The model in the contents of a saved file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Ok(Self::from_bytes_with_note(bytes)?.0)
    }

    /// The same, with its note.
    pub fn from_bytes_with_note(bytes: &[u8]) -> Result<(Self, String), Error> {
        let (model, note): (Self, String) = FORMAT.from_bytes(bytes)?;
        model.check().map_err(damaged)?;
        Ok((model, note))
    }

    /// Saves the model. A file already at `path` is replaced whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        Ok(save::write_atomically(path, &self.to_bytes()?)?)
    }

    /// Loads a saved model.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::from_bytes(&save::read_bytes(path)?)
    }

    /// Requires parts that agree, which those from a file need not.
    pub(crate) fn check(&self) -> Result<(), InputError> {
        self.rows.check()?;
        let data = self.rows.data();
        check::shape("y", data.y, self.rows.len(), self.outputs())?;
        let exact = |ridge: &Ridge| matches!(ridge.basis, Basis::Kernel(_));
        let sound = !matches!(&self.system, System::Exact(ridge) if !exact(ridge));
        check::range("the system", self.ridge, sound, "that of a kernel")
    }

    /// Up to `most` distinct rows, what the fit makes of each without it, and any exact factor.
    pub(crate) fn held_out(
        &self,
        most: usize,
    ) -> Result<(Table, HeldOut, Option<DualFactor>), Error> {
        let mut sample = Sample::of(&self.rows, most, 0);
        sample.settle();
        let rows = sample.table().clone();
        let data = rows.data();
        let (held, factor) = match &self.system {
            System::Exact(settings) => {
                let factor = dual_factor(settings, &data)?;
                (HeldOut::exact(&factor, &data)?, Some(factor))
            }
            System::Finite(posterior) => {
                (HeldOut::finite(&self.expansion, posterior, &data)?, None)
            }
        };
        Ok((rows, held, factor))
    }

    fn uncertainty(&self) -> Result<&Uncertainty, Error> {
        if let Some(known) = self.uncertainty.get() {
            return Ok(known);
        }
        let (rows, HeldOut { residuals, mut precisions }, factor) = self.held_out(usize::MAX)?;
        let (data, count) = (rows.data(), rows.len());
        check::at_least("the number of distinct rows, for a variance,", count, 2)?;
        let (repeats, ridge) = (Repeats::new(&rows), self.ridge.max(Posterior::LEAST_RIDGE));
        let left: Vec<f64> = precisions[..count].iter().map(|p| p * ridge).collect();
        if let System::Finite(posterior) = &self.system {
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
            if !(signal + noise).is_finite() {
                return Err(Error::Overflow { what: "the variances" });
            }
            floors.push((noise - signal * ridge).max(0.0) * leverage);
            signals.push(signal);
            noises.push(noise);
        }
        let diagnostics = Diagnostics {
            leave_one_out_error: errors,
            noise_variance: noises,
            signal_variance: signals,
        };
        Ok(self.uncertainty.get_or_init(|| Uncertainty { factor, diagnostics, floors }))
    }
}

/// The error for a file whose parts do not agree.
pub(crate) fn damaged(error: InputError) -> SaveError {
    SaveError::Damaged(error.to_string())
}
