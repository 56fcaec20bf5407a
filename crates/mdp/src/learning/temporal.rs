//! A chain's values from experience: TD(λ), and its limit LSTD(λ).

use core_linalg::dense::{Lu, multiply};
use core_linalg::kernel::Expansion;
use core_linalg::{check, progress, simd};
use faer::{Accum, Mat};

use super::features::{Orthonormal, numbers};
use super::{Experience, TailMean, check_unit, horizon};
use crate::approximate::column;
use crate::sparse::Csr;
use crate::{Approximator, Builder, Error, Objective};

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
        self.check(experience, discount)?;
        let (steps, mut visits) = (numbers(experience, states)?, vec![0; states]);
        steps.iter().for_each(|step| visits[step.0] += 1);
        let tabular = Tabular {
            experience,
            steps: &steps,
            visits: &visits,
            discount,
            decay: discount * self.lambda,
        };
        let values = match self.evaluator {
            Evaluator::LeastSquares if self.lambda == 0.0 => tabular.solve_the_observed_chain()?,
            Evaluator::LeastSquares => tabular.least_squares()?,
            Evaluator::Incremental { passes } => tabular.incremental(passes)?,
        };
        Ok(Table { values, visits })
    }

    /// Learns a function in the approximator's space.
    pub fn fit(
        &self,
        experience: &Experience,
        discount: f64,
        approximator: &Approximator,
    ) -> Result<Expansion, Error> {
        self.check(experience, discount)?;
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
        for pass in 0..passes {
            features.for_each_block(discount, |start, now, differences| {
                let traces = traced(start, now);
                for step in 0..traces.ncols() {
                    let (trace, difference) =
                        (traces.col_as_slice(step), differences.col_as_slice(step));
                    let done = pass * payoffs.len() + start + step;
                    // No step may overshoot its own error, however unusual its features.
                    let size = (simd::dot(trace, trace) * simd::dot(difference, difference)).sqrt();
                    let rate = step_size(discount, decay, done).min(size.max(count as f64).recip());
                    let error = payoffs[start + step] - simd::dot(difference, &weights);
                    simd::axpy(&mut weights, rate * error, trace);
                    mean.observe(done, &weights);
                }
            })?;
        }
        features.combine(&mean.finish()?)
    }

    fn check(&self, experience: &Experience, discount: f64) -> Result<(), Error> {
        check_unit("discount", discount)?;
        check_unit("lambda", self.lambda)?;
        let is_finite = discount < 1.0 || experience.terminated().contains(&true);
        check::range("discount", discount, is_finite, "below 1 if no step terminates")?;
        if let Evaluator::Incremental { passes } = self.evaluator {
            check::at_least("passes", passes, 1)?;
        }
        Ok(())
    }
}

/// The step after `done` updates: the largest order at which both noise and the slowest error fade.
fn step_size(discount: f64, decay: f64, done: usize) -> f64 {
    let trace_length = horizon(decay);
    let slowest = 2.0 * (horizon(discount) / trace_length).max(1.0);
    (trace_length + done as f64 / slowest).recip()
}

/// Learning with one feature for each state, where traces are sparse.
struct Tabular<'t> {
    experience: &'t Experience,
    steps: &'t [(usize, usize)],
    visits: &'t [usize],
    discount: f64,
    decay: f64,
}

impl Tabular<'_> {
    /// Calls `visit` with each step's number, the discount on its next state, and its trace.
    fn for_each(&self, mut visit: impl FnMut(usize, f64, &[(usize, f64)])) -> Result<(), Error> {
        let mut trace: Vec<(usize, f64)> = vec![];
        for (step, &(state, _)) in self.steps.iter().enumerate() {
            if step % 1024 == 0 {
                progress::report("learning", step, Some(self.steps.len()))?;
            }
            let (kept, mut own) =
                (if self.experience.continues(step) { self.decay } else { 0.0 }, 1.0);
            trace.retain_mut(|(other, weight)| {
                *weight *= kept;
                own += if *other == state { *weight } else { 0.0 };
                *other != state && *weight > 1e-9
            });
            trace.push((state, own));
            visit(
                step,
                if self.experience.terminated()[step] { 0.0 } else { self.discount },
                &trace,
            );
        }
        Ok(())
    }

    fn incremental(&self, passes: usize) -> Result<Vec<f64>, Error> {
        let states = self.visits.len();
        let (mut values, mut rates, mut seen) =
            (vec![0.0; states], vec![0.0; states], vec![0; states]);
        let mut mean = TailMean::new(passes.saturating_mul(self.steps.len()), states);
        for pass in 0..passes {
            self.for_each(|step, discount, trace| {
                let (state, next) = self.steps[step];
                rates[state] = step_size(self.discount, self.decay, seen[state]);
                seen[state] += 1;
                let error =
                    self.experience.payoffs()[step] + discount * values[next] - values[state];
                trace
                    .iter()
                    .for_each(|&(state, weight)| values[state] += rates[state] * weight * error);
                mean.observe(pass * self.steps.len() + step, &values);
            })?;
        }
        mean.finish()
    }

    fn least_squares(&self) -> Result<Vec<f64>, Error> {
        let states = self.visits.len();
        check::memory("a table with lambda above 0", 8.0 * (states as f64).powi(2))?;
        let mut a = Mat::from_fn(states, states, |i, j| f64::from(i == j && self.visits[i] == 0));
        let mut b = vec![0.0; states];
        self.for_each(|step, discount, trace| {
            let (state, next) = self.steps[step];
            for &(earlier, weight) in trace {
                a[(earlier, state)] += weight;
                a[(earlier, next)] -= discount * weight;
                b[earlier] += weight * self.experience.payoffs()[step];
            }
        })?;
        let values = Lu::new(a)?.solve(column(&b));
        if values.is_all_finite() {
            Ok(values.col_as_slice(0).into())
        } else {
            Err(Error::Overflow)
        }
    }

    /// With λ = 0 the equations are those of the chain of observed frequencies, which is sparse.
    fn solve_the_observed_chain(&self) -> Result<Vec<f64>, Error> {
        let (end, experience) = (self.visits.len(), self.experience);
        let next =
            |step: usize| if experience.terminated()[step] { end } else { self.steps[step].1 };
        let observed = Csr::from_entries(end, |put| {
            self.steps
                .iter()
                .enumerate()
                .for_each(|(step, at)| put(at.0, next(step), experience.payoffs()[step]));
        });
        let mut builder = Builder::new(end + 1, Objective::Maximize);
        builder.terminal(end);
        for (state, &visits) in self.visits.iter().enumerate() {
            let mut outcomes: Vec<usize> = observed.row(state).map(|entry| entry.0).collect();
            outcomes.sort_unstable();
            let runs = outcomes
                .chunk_by(|a, b| a == b)
                .map(|run| (run[0], run.len() as f64 / visits as f64));
            match visits {
                0 => builder.terminal(state),
                _ => builder.pair(
                    state,
                    0,
                    observed.row(state).map(|entry| entry.1 / visits as f64).sum(),
                    runs,
                ),
            };
        }
        Ok(builder.build()?.solve(self.discount)?.values[..end].into())
    }
}
