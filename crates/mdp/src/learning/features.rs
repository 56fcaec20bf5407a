//! An approximator's features at each step of some experience.

use core_linalg::dense::{SymmetricEigen, multiply, product};
use core_linalg::kernel::Expansion;
use core_linalg::{check, progress};
use faer::{Accum, Mat, MatRef};

use super::Experience;
use crate::approximate::{Terms, column};
use crate::{Approximator, Error};

/// The steps whose features are held at once.
const BLOCK: usize = 2048;

/// An approximator's terms, recombined to be orthonormal on the experience, so that one step size
/// suits them all.
pub(super) struct Orthonormal<'e> {
    experience: &'e Experience,
    terms: Terms,
    /// A column of weights on the terms for each feature.
    basis: Mat<f64>,
}

impl<'e> Orthonormal<'e> {
    pub fn new(experience: &'e Experience, approximator: &Approximator) -> Result<Self, Error> {
        let (states, terms) = (experience.states(), Terms::new(approximator, experience.states())?);
        let (count, steps) = (terms.count(), states.nrows());
        let mut gram = Mat::zeros(count, count);
        for start in (0..steps).step_by(BLOCK) {
            progress::report("evaluating the features", start, Some(steps))?;
            let design = terms.at(states.subrows(start, BLOCK.min(steps - start)))?;
            multiply(
                gram.as_mut(),
                Accum::Add,
                design.transpose(),
                design.as_ref(),
                1.0 / steps as f64,
            );
        }
        let scales: Vec<f64> = (0..count).map(|j| gram[(j, j)].sqrt().max(1e-150)).collect();
        let gram = Mat::from_fn(count, count, |i, j| gram[(i, j)] / (scales[i] * scales[j]));
        let SymmetricEigen { values, vectors } = SymmetricEigen::new(gram.as_ref())?;
        let lost = values.partition_point(|&value| value <= 1e-11 * values[count - 1]);
        check::at_least("the rank of the features", count - lost, 1)?;
        let weight =
            |i: usize, k: usize| vectors[(i, lost + k)] / (values[lost + k].sqrt() * scales[i]);
        Ok(Self { experience, terms, basis: Mat::from_fn(count, count - lost, weight) })
    }

    pub fn has_constant(&self) -> bool {
        self.terms.ridge.intercept
    }

    pub fn count(&self) -> usize {
        self.basis.ncols()
    }

    /// Calls `visit` with the first step of each block, and with a column for each of its steps:
    /// the features φ, and φ less `discount` times those of the next state.
    pub fn for_each_block(
        &self,
        discount: f64,
        mut visit: impl FnMut(usize, Mat<f64>, Mat<f64>),
    ) -> Result<(), Error> {
        let steps = self.experience.payoffs().len();
        for start in (0..steps).step_by(BLOCK) {
            progress::report("learning", start, Some(steps))?;
            let features = |states: MatRef<f64>| {
                let design = self.terms.at(states.subrows(start, BLOCK.min(steps - start)))?;
                Ok::<_, Error>(product(self.basis.transpose(), design.transpose()))
            };
            let (now, next) =
                (features(self.experience.states())?, features(self.experience.next_states())?);
            let carried = |step: usize| {
                if self.experience.terminated()[start + step] { 0.0 } else { discount }
            };
            let differences = Mat::from_fn(now.nrows(), now.ncols(), |k, step| {
                now[(k, step)] - carried(step) * next[(k, step)]
            });
            visit(start, now, differences);
        }
        Ok(())
    }

    /// The function with a weight on each feature.
    pub fn combine(&self, weights: &[f64]) -> Result<Expansion, Error> {
        self.terms.combine(product(self.basis.as_ref(), column(weights)).col_as_slice(0))
    }
}
