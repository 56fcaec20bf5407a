//! A fitted function.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::basis::Terms;
use super::centers::PANEL;
use super::error::finite;
use super::{Basis, RidgeError};
use crate::check::{self, InputError};
use crate::dense::{column_blocks, multiply_rows};
use crate::parallel::{self, even_share};
use crate::progress;
use crate::simd::Aligned;
use crate::trace::{self, Expr, Function};

/// Entries of a block of terms that stays in the second-level cache between passes.
const BLOCK: usize = 16_384;

/// The function `x ↦ intercept + Σⱼ coefficientⱼ φⱼ(x)`, with any number of outputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Expansion {
    terms: Terms,
    #[serde(with = "crate::save::matrix")]
    coefficients: Mat<f64>,
    intercept: Vec<f64>,
}

/// An expansion whose shapes are yet to be checked.
#[derive(Deserialize)]
struct Unchecked {
    terms: Terms,
    #[serde(with = "crate::save::matrix")]
    coefficients: Mat<f64>,
    intercept: Vec<f64>,
}

impl TryFrom<Unchecked> for Expansion {
    type Error = InputError;

    fn try_from(
        Unchecked { terms, coefficients, intercept }: Unchecked,
    ) -> Result<Self, InputError> {
        check::at_least("the number of outputs", intercept.len(), 1)?;
        check::matrix("coefficients", coefficients.as_ref(), terms.count(), intercept.len())?;
        check::finite_slice("intercept", &intercept)?;
        Ok(Self { terms, coefficients, intercept })
    }
}

impl Expansion {
    /// The expansion that a solve gave, whose coefficients may have overflowed.
    pub(super) fn solved(
        terms: Terms,
        coefficients: Mat<f64>,
        intercept: Vec<f64>,
    ) -> Result<Self, RidgeError> {
        let coefficients = finite("the fitted coefficients", coefficients)?;
        Ok(Unchecked { terms, coefficients, intercept }.try_into()?)
    }

    /// An expansion in any basis but [`Basis::Kernel`], which has no centres yet.
    pub fn new(
        basis: Basis,
        coefficients: Mat<f64>,
        intercept: Vec<f64>,
    ) -> Result<Self, InputError> {
        Unchecked { terms: Terms::new(basis, false)?, coefficients, intercept }.try_into()
    }

    /// Another combination of the same terms.
    pub fn with_coefficients(
        &self,
        coefficients: Mat<f64>,
        intercept: Vec<f64>,
    ) -> Result<Self, InputError> {
        Unchecked { terms: self.terms.clone(), coefficients, intercept }.try_into()
    }

    /// The basis. That of an exact fit is [`Basis::Nystrom`], with the samples as centres.
    pub fn basis(&self) -> &Basis {
        &self.terms.basis
    }

    /// A row per term and a column per output.
    ///
    /// An exact fit to gradients has a term for each centre, and then one for each centre's
    /// derivative in the first input, and so on.
    pub fn coefficients(&self) -> MatRef<'_, f64> {
        self.coefficients.as_ref()
    }

    /// The constant of each output.
    pub fn intercept(&self) -> &[f64] {
        &self.intercept
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        self.terms.inputs()
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        self.intercept.len()
    }

    /// The function at each row of `x`, with a column per output.
    pub fn predict(&self, x: MatRef<f64>) -> Result<Mat<f64>, RidgeError> {
        let mut values = self.combine(x, false)?;
        for (output, constant) in self.intercept.iter().enumerate() {
            values.col_as_slice_mut(output).iter_mut().for_each(|value| *value += constant);
        }
        finite("the predictions", values)
    }

    /// The gradients at each row of `x`: output `o` in input `a` is in column `o · inputs + a`.
    pub fn gradients(&self, x: MatRef<f64>) -> Result<Mat<f64>, RidgeError> {
        finite("the gradients", self.combine(x, true)?)
    }

    /// The function as a traced one, of one argument. A user's own code has none.
    pub fn traced(&self) -> Result<Function, InputError> {
        Function::try_trace(&[self.inputs()], |x| {
            let terms = self.terms.trace(x[0])?;
            let output = |(o, &constant): (usize, &f64)| -> Expr {
                trace::dot(self.coefficients.col_as_slice(o), &terms) + constant
            };
            Ok(self.intercept.iter().enumerate().map(output).collect())
        })
    }

    /// The terms at each row of `x`, so that predictions are `design · coefficients + intercept`.
    pub fn design(&self, x: MatRef<f64>) -> Result<Mat<f64>, RidgeError> {
        self.terms.check_inputs(x)?;
        let (count, rows) = (self.terms.count(), x.nrows());
        check::memory("the design matrix", 8.0 * count as f64 * rows as f64)?;
        let mut design = Mat::zeros(rows, count);
        let blocks = column_blocks(design.as_mut().transpose_mut(), 16);
        let (work, scratch) = (self.terms.cost() * rows as f64, || vec![0.0; 16 * count]);
        parallel::for_each_with(blocks, work, scratch, |buffer, (rows, mut block)| {
            let values = &mut buffer[..rows.len() * count];
            self.terms.values(x.get(rows.clone(), ..), values);
            block.copy_from(MatRef::from_column_major_slice(values, count, rows.len()));
        });
        finite("the features", design)
    }

    /// The coefficients times the terms, or times their gradients, a block of rows at a time.
    fn combine(&self, x: MatRef<f64>, gradients: bool) -> Result<Mat<f64>, RidgeError> {
        self.terms.check_inputs(x)?;
        let (count, outputs, total) = (self.terms.count(), self.outputs(), x.nrows());
        let kinds = if gradients { self.inputs() } else { 1 };
        check::memory("the result", 8.0 * total as f64 * (kinds * outputs) as f64)?;
        let summing = self.terms.centers.as_ref().filter(|c| gradients && c.sums_gradients());
        let lines = if summing.is_some() { 1 } else { kinds };
        // Many inputs or outputs need more rows to pay for each pass over centres or coefficients.
        let (least, step) = match (lines, self.inputs().max(outputs)) {
            (2.., _) => (1, 1),
            (_, ..5) => (12, 12),
            (_, most) => (most.min(8 * PANEL), PANEL),
        };
        let size = even_share(total, (BLOCK / (count * lines)).clamp(least, 240), step);
        let cost = self.terms.cost() * lines as f64 + 0.03 * (count * outputs * kinds) as f64;
        let mut result = Mat::zeros(total, kinds * outputs);
        let blocks = column_blocks(result.as_mut().transpose_mut(), size);
        let scratch = || (Aligned::default(), vec![0.0; size.min(total) * kinds * outputs]);
        let work = cost * total as f64;
        parallel::try_for_each_with(blocks, work, scratch, |(terms, sums), (rows, mut block)| {
            progress::report("predicting", rows.start, Some(total))?;
            let (sums, x) = (&mut sums[..rows.len() * kinds * outputs], x.get(rows, ..));
            if let Some(centers) = summing {
                centers.gradient_sums(x, |_, o| self.coefficients.col_as_slice(o), terms, sums);
                block.copy_from(MatRef::from_column_major_slice(sums, kinds * outputs, x.nrows()));
                return Ok(());
            }
            terms.resize(x.nrows() * kinds * count);
            if gradients {
                self.terms.gradients(x, terms)?;
            } else {
                self.terms.values(x, terms);
            }
            multiply_rows(sums, terms, self.coefficients());
            for (row, sums) in sums.chunks_exact(kinds * outputs).enumerate() {
                for (kind, sums) in sums.chunks_exact(outputs).enumerate() {
                    (0..outputs).for_each(|o| block[(o * kinds + kind, row)] = sums[o]);
                }
            }
            Ok::<(), RidgeError>(())
        })?;
        Ok(result)
    }
}
