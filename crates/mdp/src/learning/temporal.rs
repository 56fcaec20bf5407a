//! A chain's values from experience: TD(λ), and its limit LSTD(λ).

use core_linalg::dense::{Lu, multiply};
use core_linalg::kernel::Expansion;
use core_linalg::{check, simd};
use faer::{Accum, Mat};

use super::features::Orthonormal;
use super::tabular::Tabular;
use super::{
    Experience, Numbered, StateNumber, StepSizes, TailMean, baseline, check_unit, horizon,
};
use crate::approximate::column;
use crate::{Approximator, Error};

/// How the temporal-difference equations are solved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evaluator {
    /// LSTD(λ): exactly, by one linear solve.
    LeastSquares,
    /// TD(λ): by an update after each step, with step sizes that need no tuning.
    Incremental {
        /// How many times the experience is replayed.
        passes: usize,
    },
}

impl Evaluator {
    /// The passes of TD(λ) that suit most experience.
    pub const USUAL_PASSES: usize = 10;
}

/// The settings of temporal-difference learning.
#[derive(Clone, Debug, PartialEq)]
pub struct TemporalDifference {
    /// From 0, which trusts the next state's value, to 1, which waits for the payoffs. Default 0.
    pub lambda: f64,
    /// Default [`Evaluator::LeastSquares`].
    pub evaluator: Evaluator,
}

impl Default for TemporalDifference {
    fn default() -> Self {
        Self { lambda: 0.0, evaluator: Evaluator::LeastSquares }
    }
}

/// Learned values of a finite chain.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Table {
    /// Each state's value. It is zero, and unknown, where there are no visits.
    pub values: Vec<f64>,
    /// The steps that started in each state.
    pub visits: Vec<usize>,
}

impl TemporalDifference {
    /// Learns a value for each of `states` states.
    pub fn table(
        &self,
        experience: &Experience,
        discount: f64,
        states: usize,
    ) -> Result<Table, Error> {
        self.numbered_table(experience.numbered()?, discount, states)
    }

    /// The same from steps that are held elsewhere, which are not copied.
    pub fn numbered_table<S: StateNumber>(
        &self,
        seen: Numbered<S>,
        discount: f64,
        states: usize,
    ) -> Result<Table, Error> {
        self.check(seen.terminated, discount)?;
        let tabular = Tabular::new(seen, states, discount, self.lambda)?;
        let mut table = match self.evaluator {
            Evaluator::LeastSquares => tabular.least_squares()?,
            Evaluator::Incremental { passes } => tabular.incremental(passes)?,
        };
        let visited = table.values.iter_mut().zip(&table.visits).filter(|at| *at.1 > 0);
        visited.for_each(|(value, _)| *value += tabular.baseline * horizon(discount));
        Ok(table)
    }

    /// Learns a function in the approximator's space.
    pub fn fit(
        &self,
        experience: &Experience,
        discount: f64,
        approximator: &Approximator,
    ) -> Result<Expansion, Error> {
        self.check(experience.terminated(), discount)?;
        let features = Orthonormal::new(experience, approximator)?;
        let (count, payoffs, decay) =
            (features.count(), experience.payoffs(), discount * self.lambda);
        let mut trace = vec![0.0; count];
        // Replaces each step's features by its eligibility trace.
        let mut traced = |start: usize, mut block: Mat<f64>| {
            for step in 0..block.ncols() {
                let kept = if experience.continues(start + step) { decay } else { 0.0 };
                simd::axpy(block.col_as_slice_mut(step), kept, &trace);
                trace.copy_from_slice(block.col_as_slice(step));
            }
            block
        };
        let Evaluator::Incremental { passes } = self.evaluator else {
            let (mut a, mut b) = (Mat::zeros(count, count), Mat::zeros(count, 1));
            features.for_each_block(discount, |start, now, differences| {
                let traces = traced(start, now);
                multiply(a.as_mut(), Accum::Add, traces.as_ref(), differences.transpose(), 1.0);
                multiply(
                    b.as_mut(),
                    Accum::Add,
                    traces.as_ref(),
                    column(&payoffs[start..][..traces.ncols()]),
                    1.0,
                );
            })?;
            return features.combine(Lu::new(a)?.solve(b.as_ref()).col_as_slice(0));
        };
        let (mut weights, mut mean) =
            (vec![0.0; count], TailMean::new(passes.saturating_mul(payoffs.len()), count));
        let sizes = StepSizes::new(discount, decay);
        let baseline = if features.has_constant() {
            baseline(payoffs, experience.terminated(), discount)
        } else {
            0.0
        };
        for pass in 0..passes {
            features.for_each_block(discount, |start, now, differences| {
                let traces = traced(start, now);
                for step in 0..traces.ncols() {
                    let (trace, difference) =
                        (traces.col_as_slice(step), differences.col_as_slice(step));
                    let done = pass * payoffs.len() + start + step;
                    // No step may overshoot its own error, however unusual its features.
                    let size = (simd::dot(trace, trace) * simd::dot(difference, difference)).sqrt();
                    let rate = sizes.after(done).min(size.max(count as f64).recip());
                    let error = payoffs[start + step] - baseline - simd::dot(difference, &weights);
                    simd::axpy(&mut weights, rate * error, trace);
                    if mean.is_due(done) {
                        mean.take(&weights);
                    }
                }
            })?;
        }
        let fit = features.combine(&mean.finish()?)?;
        let constant = fit.intercept()[0] + baseline * horizon(discount);
        Ok(fit.with_coefficients(fit.coefficients().to_owned(), vec![constant])?)
    }

    fn check(&self, terminated: &[bool], discount: f64) -> Result<(), Error> {
        check_unit("discount", discount)?;
        check_unit("lambda", self.lambda)?;
        let is_finite = discount < 1.0 || terminated.contains(&true);
        check::range("discount", discount, is_finite, "below 1 if no step terminates")?;
        if let Evaluator::Incremental { passes } = self.evaluator {
            check::at_least("passes", passes, 1)?;
        }
        Ok(())
    }
}
