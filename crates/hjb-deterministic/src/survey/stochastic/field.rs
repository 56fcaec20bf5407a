//! The value's gradient, as the iteration 5.10 holds it.

use core_linalg::kernel::Expansion;
use core_linalg::save::Format;
use core_linalg::simd::axpy;
use core_linalg::{check, dense};
use faer::{Mat, MatRef};

use crate::batch::{self, rows};
use crate::{Error, Problem};

const FORMAT: Format = Format { kind: "gradient-field", version: 1 };

/// An approximation of `λ`: a linear trend plus a kernel expansion. States are rows.
#[derive(Clone, Debug)]
pub struct GradientField {
    pub(super) problem: Problem,
    pub(super) parts: [Expansion; 2],
    pub(super) changes: Vec<f64>,
}

impl GradientField {
    /// `λ` at each state.
    pub fn gradient_rows(&self, states: MatRef<f64>) -> Result<Mat<f64>, Error> {
        check::matrix("states", states, states.nrows(), self.problem.states())?;
        let gradients = self.parts[0].predict(states)? + self.parts[1].predict(states)?;
        check::finite("the gradient", gradients.as_ref())?;
        Ok(gradients)
    }

    /// The states, `λ` and the controls, as batches.
    pub(super) fn batches(&self, states: MatRef<f64>) -> Result<[Vec<f64>; 3], Error> {
        check::not_empty("states", states.nrows())?;
        let flat = batch::from_rows;
        let (costates, x, count) =
            (flat(self.gradient_rows(states)?.as_ref()), flat(states), states.nrows());
        let mut controls = vec![0.0; count * self.problem.controls()];
        self.problem.evaluator().minimize(&x, &costates, &mut controls);
        match controls.iter().position(|control| !control.is_finite()) {
            Some(at) => {
                Err(Error::Undefined { state: batch::sample(&x, count, at % count).collect() })
            }
            None => Ok([x, costates, controls]),
        }
    }

    /// The control that minimises the Hamiltonian at each state.
    pub fn control_rows(&self, states: MatRef<f64>) -> Result<Mat<f64>, Error> {
        Ok(rows(&self.batches(states)?[2], states.nrows()).to_owned())
    }

    /// The value by the first equation of 5.9. It divides the errors of `λ` by the discount rate.
    pub fn value_rows(&self, states: MatRef<f64>) -> Result<Vec<f64>, Error> {
        check::positive("discount_rate", self.problem.discount_rate())?;
        let ([x, costates, controls], count) = (self.batches(states)?, states.nrows());
        let mut rates = vec![0.0; x.len() + count];
        self.problem.evaluator().evaluate(&x, &controls, &mut rates);
        let mut values = batch::dots(&costates, &rates, count);
        axpy(&mut values, 1.0, &rates[x.len()..]);
        if let Some(noise) = self.problem.noise() {
            let covariance = dense::product(noise, noise.transpose());
            let slopes = self.parts[0].gradients(states)? + self.parts[1].gradients(states)?;
            for (k, entry) in covariance.col_iter().flat_map(|column| column.iter()).enumerate() {
                axpy(&mut values, 0.5 * entry, slopes.col_as_slice(k));
            }
        }
        values.iter_mut().for_each(|value| *value /= self.problem.discount_rate());
        check::finite_slice("the value", &values)?;
        Ok(values)
    }

    /// The field without its problem, under a format version and a checksum.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        Ok(FORMAT.to_bytes(&(&self.parts, &self.changes))?)
    }

    /// Reads what [`Self::to_bytes`] gave for `problem`. Damaged bytes are an error.
    pub fn from_bytes(problem: &Problem, bytes: &[u8]) -> Result<Self, Error> {
        let (parts, changes): ([Expansion; 2], _) = FORMAT.from_bytes(bytes)?;
        for size in parts.iter().flat_map(|part| [part.inputs(), part.outputs()]) {
            check::length("the field's state", size, problem.states())?;
        }
        Ok(Self { problem: problem.clone(), parts, changes })
    }

    /// The relative change of `λ` at the sample points in each iteration so far.
    pub fn changes(&self) -> &[f64] {
        &self.changes
    }
}
