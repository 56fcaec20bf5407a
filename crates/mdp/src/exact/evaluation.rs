//! Evaluates one policy after another: by sweeps while they contract, then by a linear solver.

use core_linalg::progress::Cancelled;

use super::policy::PolicyMatrix;
use super::series::{Extent, Series};
use super::{Operator, ordering};
use crate::Error;
use crate::model::Model;
use crate::ranks::Share;
use crate::span::Span;
use crate::sparse::{Resolvent, System, along_the_flow};

/// The least gap between 1 and the discount of a linear solve, which must not be singular.
pub(super) const LEAST_DAMPING: f64 = 1e-11;

/// LU factors may take as much memory as the model does, or this much if that is more.
const LEAST_FACTOR_BYTES: f64 = 64e6;

/// The most sweeps that stand in for a linear solve that failed.
const FALLBACK_SWEEPS: usize = 200;

/// A policy, with values that are to become its own.
pub(super) struct Iterate {
    pub policy: Vec<u32>,
    pub values: Vec<f64>,
    /// The operator's image of `values` after a sweep, and otherwise scratch.
    pub image: Vec<f64>,
    /// The residual that each state should have, or nothing if that is zero.
    pub aim: Vec<f64>,
    /// How far each residual may miss that with no correction, or nothing if it may not.
    pub slack: Vec<f64>,
}

impl Iterate {
    /// Starts from the given rewards to go, or from zero.
    pub fn new(model: &Model, start: Option<Vec<f64>>) -> Self {
        let zeros = || vec![0.0; model.states()];
        Self {
            policy: model.first_policy(),
            values: start.unwrap_or_else(zeros),
            image: zeros(),
            aim: vec![],
            slack: vec![],
        }
    }

    /// Takes the image for the values, and leaves the old values in its place.
    pub fn step(&mut self) {
        std::mem::swap(&mut self.values, &mut self.image);
    }

    /// Sweeps under the policy, and steps.
    pub fn step_under_the_policy(&mut self, operator: Operator) {
        operator.under(&self.policy, None, &self.values, &mut self.image);
        self.keep_only_misses();
        self.step();
    }

    /// By how much a state's residual misses its aim, if that exceeds its slack.
    #[inline(always)]
    fn miss(&self, state: usize) -> f64 {
        let miss = self.image[state] - self.values[state] - self.aim.get(state).unwrap_or(&0.0);
        if miss.abs() <= self.slack[state] { 0.0 } else { miss }
    }

    /// The range of the misses, and of zero.
    pub fn open_residuals(&self, share: &Share) -> Span {
        let misses = (0..self.slack.len()).map(|state| self.miss(state));
        share.span(misses.fold(Span::ZERO, |span, miss| span.join(Span { low: miss, high: miss })))
    }

    /// Rewrites the image so that only the misses remain as residuals. The rounding errors of large
    /// values would otherwise hide the corrections of small ones.
    pub fn keep_only_misses(&mut self) {
        for state in 0..self.slack.len() {
            self.image[state] = self.values[state] + self.miss(state);
        }
    }
}

pub(super) struct Evaluation {
    series: Series,
    copy: PolicyMatrix<f64, 1>,
    resolvent: Resolvent,
    /// The states from best to worst, when they were last sorted.
    pub ranking: Vec<u32>,
    /// The constant by which the policy's operator still moves the values.
    pub gain: f64,
    /// The last policy whose rows were taken from a step, and its model.
    restricted: Option<(Vec<u32>, Model<'static>)>,
}

impl Evaluation {
    pub fn new(model: &Model) -> Self {
        let rows = if model.stepped().is_some() { model.states() } else { model.rows() };
        let size =
            rows as f64 * (20.0 + 12.0 * model.index.entries as f64 / model.rows().max(1) as f64);
        let (series, copy, ranking) = Default::default();
        Self {
            series,
            copy,
            resolvent: Resolvent::new(size.max(LEAST_FACTOR_BYTES)).among(model.share()),
            ranking,
            gain: 0.0,
            restricted: None,
        }
    }

    /// Goes on sweeping an iterate that has just stepped, and returns the number of sweeps.
    pub fn relax(
        &mut self,
        operator: Operator,
        iterate: &mut Iterate,
        extent: Extent,
    ) -> Result<usize, Error> {
        if operator.model.stepped().is_some_and(|stepped| !stepped.follows()) {
            return self.with_rows(operator, iterate, |this, operator, iterate| {
                this.relax(operator, iterate, extent)
            });
        }
        let Iterate { policy, values, image, .. } = iterate;
        let sweeps;
        (sweeps, self.gain) = self.series.add(operator, policy, values, image, extent)?;
        Ok(sweeps)
    }

    /// Runs `job` on the model of the policy alone, whose rows are taken from the step and stored.
    fn with_rows<T>(
        &mut self,
        operator: Operator,
        iterate: &mut Iterate,
        job: impl FnOnce(&mut Self, Operator, &mut Iterate) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let Some(stepped) = operator.model.stepped() else { return job(self, operator, iterate) };
        let model = match self.restricted.take().filter(|last| last.0 == iterate.policy) {
            Some((_, model)) => model,
            None => {
                (self.series, self.copy) = Default::default();
                stepped.restricted(&iterate.policy)?
            }
        };
        let policy = std::mem::replace(&mut iterate.policy, model.first_policy());
        let outcome = job(self, Operator { model: &model, ..operator }, iterate);
        iterate.policy.clone_from(&policy);
        self.restricted = Some((policy, model));
        outcome
    }

    /// Solves for the policy's values until their change under a sweep spans at most `goal`.
    ///
    /// A discount above `1 - damping` is lowered to that in the correction, but not in the
    /// residual, so repeated calls converge to the undamped values wherever those are finite.
    pub fn solve(
        &mut self,
        operator: Operator,
        iterate: &mut Iterate,
        goal: f64,
        damping: f64,
    ) -> Result<(), Error> {
        self.with_rows(operator, iterate, |this, operator, iterate| {
            if !this.correct(operator, iterate, goal, damping)? {
                iterate.step_under_the_policy(operator);
                this.relax(
                    operator,
                    iterate,
                    Extent { goal, most_terms: FALLBACK_SWEEPS, leaps: true },
                )?;
            }
            Ok(())
        })
    }

    /// Says whether the linear solver could do it.
    fn correct(
        &mut self,
        operator: Operator,
        iterate: &mut Iterate,
        goal: f64,
        damping: f64,
    ) -> Result<bool, Cancelled> {
        let up_to_a_constant = !operator.anchored;
        self.series = Series::default();
        if !operator.share().all(self.copy.load(operator.model, &iterate.policy)) {
            return Ok(false);
        }
        let matrix = &self.copy.matrix;
        let sweep = |iterate: &mut Iterate| {
            operator.under(&iterate.policy, Some(matrix), &iterate.values, &mut iterate.image);
            iterate.keep_only_misses();
            operator.extent(Span::of_change(&iterate.values, &iterate.image))
        };
        let (change, known) = (sweep(iterate), self.gain);
        let Iterate { values, image, .. } = iterate;
        self.gain = if up_to_a_constant { change.middle() } else { 0.0 };
        if change.width() <= goal || !change.width().is_finite() {
            return Ok(true);
        }
        if up_to_a_constant {
            // A constant left in the residual is amplified by the horizon, and its rounding then
            // moves closed classes apart. The last gain estimates that constant better than the
            // middle of the range does, which is skewed by the states that switched actions.
            self.gain = known.max(change.low).min(change.high);
        }
        image.iter_mut().zip(&*values).for_each(|(image, value)| *image -= value + self.gain);
        let discount = operator.discount.min(1.0 - damping);
        let system = System { matrix, discount, transposed: false, up_to_a_constant };
        let order = || {
            ordering::rank(values, &mut self.ranking);
            along_the_flow(matrix, &self.ranking)
        };
        if !self.resolvent.solve(&system, order, image, goal)? {
            return Ok(false);
        }
        // The correction's constant part can be huge, and adding it would round away the
        // differences.
        let level =
            if up_to_a_constant { operator.share().at(0, |first| image[first]) } else { 0.0 };
        values.iter_mut().zip(&*image).for_each(|(value, step)| *value += step - level);
        if up_to_a_constant {
            self.gain = sweep(iterate).middle();
        }
        Ok(true)
    }
}
