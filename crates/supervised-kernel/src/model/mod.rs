//! A fitted regression.

mod bands;

use std::sync::OnceLock;

use core_linalg::check::{self, InputError};
use core_linalg::kernel::Polynomial;
use core_linalg::kernel::{Basis, DualFactor, Expansion, Kernel, Posterior, PrimalFit, Ridge};
use core_linalg::save::Format;
use core_linalg::trace::Function;
use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::held_out::{HeldOut, PROBES, dual_factor};
use crate::intervals::Calibration;
use crate::process::Process;
use crate::sample::Sample;
use crate::saving::saved_with_note;
use crate::table::Table;
use crate::tune::Chosen;
use crate::uncertainty::{Diagnostics, Uncertainty};

const FORMAT: Format = Format { kind: "regression", version: 1 };

/// A fitted function, with its gradients and its uncertainty.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    expansion: Expansion,
    /// In the unit of the rows' weights.
    ridge: f64,
    system: System,
    /// Every row of an exact fit, or a sample of those of a finite one.
    rows: Table,
    /// Whether those are all the rows.
    complete: bool,
    #[serde(default)]
    chosen: Chosen,
    #[serde(skip)]
    lazy: Lazy,
}

/// What is worked out on first use, as it costs more than an exact fit itself.
#[derive(Clone, Debug, Default)]
struct Lazy {
    factor: OnceLock<DualFactor>,
    uncertainty: OnceLock<Uncertainty>,
    alternatives: OnceLock<Vec<(f64, Model)>>,
    calibrations: OnceLock<Vec<Calibration>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum System {
    Exact(Ridge),
    Finite(Posterior),
}

impl Model {
    pub(crate) fn exact(settings: Ridge, rows: Table, chosen: Chosen) -> Result<Self, Error> {
        let (expansion, ridge) = (settings.fit(&rows.data())?, settings.ridge);
        let system = System::Exact(settings);
        Ok(Self { expansion, ridge, system, rows, complete: true, chosen, lazy: Lazy::default() })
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
            chosen: Chosen::default(),
            lazy: Lazy::default(),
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

    /// [`Self::predict`] as a traced function of one row, which can be part of any other: a plant's
    /// dynamics, a cost or a drift. A model that holds the user's own code has none.
    pub fn traced(&self) -> Result<Function, Error> {
        Ok(self.expansion.traced()?)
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
        self.ridge * self.rows.unit()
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

    /// The monomials of a polynomial model, with the origin and the scales of their inputs.
    pub fn monomials(&self) -> Option<&Polynomial> {
        let Basis::Polynomial(monomials) = self.expansion.basis() else { return None };
        Some(monomials)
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

    saved_with_note!(FORMAT);

    /// Validates a value that may have come from a file.
    pub(crate) fn check(&self) -> Result<(), InputError> {
        self.rows.check()?;
        check::not_empty("the samples", self.rows.len())?;
        check::non_negative("ridge", self.ridge)?;
        let data = self.rows.data();
        check::shape("y", data.y, self.rows.len(), self.outputs())?;
        let exact = |ridge: &Ridge| matches!(ridge.basis, Basis::Kernel(_));
        let sound = !matches!(&self.system, System::Exact(ridge) if !exact(ridge));
        check::range("the system", self.ridge, sound, "that of a kernel")
    }

    /// Up to `most` distinct rows, their leave-one-out residuals, and any exact factor at them.
    pub(crate) fn held_out(
        &self,
        most: usize,
    ) -> Result<(Table, HeldOut, Option<DualFactor>), Error> {
        let rows = Sample::of(&self.rows, most, 0).settled().into_table();
        let data = rows.data();
        let (held, factor) = match &self.system {
            System::Exact(settings) => {
                let factor = dual_factor(settings, &data)?;
                (HeldOut::exact(&factor, &data)?, Some(factor))
            }
            System::Finite(posterior) => {
                let (fitted, leverages) = (self.predict(data.x)?, posterior.leverage(data.x)?);
                (HeldOut::finite(&fitted, &leverages, posterior, &data), None)
            }
        };
        Ok((rows, held, factor))
    }

    fn uncertainty(&self) -> Result<&Uncertainty, Error> {
        if let Some(known) = self.lazy.uncertainty.get() {
            return Ok(known);
        }
        let (rows, held, factor) = self.held_out(usize::MAX)?;
        if let Some(factor) = factor {
            self.lazy.factor.get_or_init(|| factor);
        }
        let found = Uncertainty::new(rows, held, self.ridge, self.process()?)?;
        Ok(self.lazy.uncertainty.get_or_init(|| found))
    }

    fn process(&self) -> Result<Process<'_>, Error> {
        match (&self.system, self.lazy.factor.get()) {
            (System::Finite(posterior), _) => Ok(Process::Finite(posterior)),
            (System::Exact(_), Some(factor)) => Ok(Process::Exact(factor)),
            // The factor is found together with the leave-one-out errors.
            (System::Exact(_), None) => self.uncertainty().and_then(|_| self.process()),
        }
    }
}
