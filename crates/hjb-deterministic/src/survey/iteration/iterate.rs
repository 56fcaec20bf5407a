//! One iterate: a gradient of the value, and a law.

use core_linalg::check;
use core_linalg::save::{Format, SaveError};
use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::field::{Field, Scratch};
use crate::{Error, Evaluator, Problem, batch};

const FORMAT: Format = Format { kind: "hjb-iterate", version: 1 };

/// The functions `λᵏ`, `âᵏ` and `uᵏ` of one iteration. States are rows, and so are the results.
#[derive(Clone, Debug)]
pub struct Iterate {
    pub(super) problem: Problem,
    pub(super) parts: Snapshot,
}

/// An [`Iterate`] without its problem, which can be saved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    costate: Field,
    /// The law, where it is not the Hamiltonian's minimiser.
    pub(super) law: Option<Field>,
    pub(super) number: usize,
    pub(super) change: f64,
}

impl Snapshot {
    core_linalg::saved!(FORMAT, Error);

    /// The iterate again, given the problem that it came from.
    pub fn restore(self, problem: &Problem) -> Result<Iterate, Error> {
        let (d, m) = (problem.states(), problem.controls());
        if !(self.costate.fits(d, d) && self.law.as_ref().is_none_or(|law| law.fits(d, m))) {
            return Err(SaveError::Damaged("the iterate does not fit the problem".into()).into());
        }
        Ok(Iterate { problem: problem.clone(), parts: self })
    }
}

/// One thread's evaluation of an iterate's law on batches.
pub(super) struct Actor<'a> {
    iterate: &'a Iterate,
    scratch: Scratch,
    pub evaluator: Evaluator<'a>,
    pub costates: Vec<f64>,
    pub controls: Vec<f64>,
}

impl<'a> Actor<'a> {
    pub fn new(iterate: &'a Iterate) -> Self {
        let (evaluator, scratch) = (iterate.problem.evaluator(), Scratch::default());
        Self { iterate, scratch, evaluator, costates: Vec::new(), controls: Vec::new() }
    }

    /// Sets the costates and the controls.
    pub fn act(&mut self, x: &[f64]) -> Result<(), Error> {
        let Iterate { problem, parts } = self.iterate;
        let count = x.len() / problem.states();
        self.costates.resize(x.len(), 0.0);
        self.controls.resize(problem.controls() * count, 0.0);
        parts.costate.evaluate(problem, &mut self.scratch, x, &mut self.costates)?;
        let Some(law) = &parts.law else {
            self.evaluator.minimize(x, &self.costates, &mut self.controls);
            return Ok(());
        };
        law.evaluate(problem, &mut self.scratch, x, &mut self.controls)?;
        let (low, high) = problem.control_bounds();
        for (j, row) in self.controls.chunks_mut(count).enumerate() {
            row.iter_mut().for_each(|a| *a = a.clamp(low[j], high[j]));
        }
        Ok(())
    }
}

impl Iterate {
    pub(super) fn new(problem: &Problem, costate: Field) -> Self {
        let parts = Snapshot { costate, law: None, number: 0, change: f64::INFINITY };
        Self { problem: problem.clone(), parts }
    }

    /// The iterations that led here.
    pub fn iterations(&self) -> usize {
        self.parts.number
    }

    /// The relative change from the iterate before, at the sample states. Infinite at the start.
    pub fn change(&self) -> f64 {
        self.parts.change
    }

    /// All of the iterate but its problem, for saving.
    pub fn snapshot(&self) -> &Snapshot {
        &self.parts
    }

    /// Applies `job` to the batch of `states`, and checks that its results are finite.
    fn on_rows(
        &self,
        states: MatRef<f64>,
        columns: usize,
        job: impl FnOnce(&[f64]) -> Result<Vec<f64>, Error>,
    ) -> Result<Mat<f64>, Error> {
        self.check(states)?;
        let count = states.nrows();
        let out = if count == 0 { Vec::new() } else { job(&batch::from_rows(states))? };
        if let Some(k) = out.iter().position(|value| !value.is_finite()) {
            return Err(Error::Undefined {
                state: states.row(k % count).iter().copied().collect(),
            });
        }
        Ok(MatRef::from_column_major_slice(&out, count, columns).to_owned())
    }

    pub(super) fn check(&self, states: MatRef<f64>) -> Result<(), Error> {
        Ok(check::matrix("states", states, states.nrows(), self.problem.states())?)
    }

    /// `λᵏ`.
    pub fn gradient_rows(&self, states: MatRef<f64>) -> Result<Mat<f64>, Error> {
        self.on_rows(states, states.ncols(), |x| {
            let mut out = vec![0.0; x.len()];
            self.parts.costate.evaluate(&self.problem, &mut Scratch::default(), x, &mut out)?;
            Ok(out)
        })
    }

    /// `âᵏ`.
    pub fn control_rows(&self, states: MatRef<f64>) -> Result<Mat<f64>, Error> {
        self.on_rows(states, self.problem.controls(), |x| {
            let mut actor = Actor::new(self);
            actor.act(x).map(|()| actor.controls)
        })
    }

    /// `(f + λ·g) / α`, as equations 6.2 and 6.4 print the value. It multiplies the gradient's
    /// error by `|g| / α`, so prefer [`Self::value_rows`].
    pub fn printed_value(&self, states: MatRef<f64>) -> Result<Vec<f64>, Error> {
        let (alpha, count) = (self.problem.discount_rate(), states.nrows());
        check::positive("discount_rate", alpha)?;
        let values = self.on_rows(states, 1, |x| {
            let (mut actor, mut out) = (Actor::new(self), vec![0.0; x.len() + count]);
            actor.act(x)?;
            actor.evaluator.evaluate(x, &actor.controls, &mut out);
            let products = batch::dots(&actor.costates, &out, count);
            Ok(products.iter().zip(&out[x.len()..]).map(|(p, f)| (p + f) / alpha).collect())
        })?;
        Ok(values.col_as_slice(0).into())
    }
}
