//! One iterate: a gradient of the value, and a law.

use core_linalg::check;
use faer::{Mat, MatRef};

use super::approximator::Field;
use super::characteristics;
use crate::{Error, Evaluator, Problem, batch};

/// The functions `λᵏ`, `âᵏ` and `uᵏ` of one iteration. States are rows, and so are the results.
#[derive(Clone, Debug)]
pub struct Iterate {
    pub(super) problem: Problem,
    pub(super) costate: Field,
    /// The law, where it is not the Hamiltonian's minimiser.
    pub(super) law: Option<Field>,
    pub(super) number: usize,
    pub(super) change: f64,
}

impl Iterate {
    pub(super) fn new(problem: &Problem, costate: Field) -> Self {
        Self { problem: problem.clone(), costate, law: None, number: 0, change: f64::INFINITY }
    }

    /// The iterations that led here.
    pub fn iterations(&self) -> usize {
        self.number
    }

    /// The relative change from the iterate before, at the sample states. Infinite at the start.
    pub fn change(&self) -> f64 {
        self.change
    }

    /// The costates and the controls at a batch.
    pub(super) fn act(&self, evaluator: &mut Evaluator, x: &[f64]) -> Result<[Vec<f64>; 2], Error> {
        let (problem, count) = (&self.problem, x.len() / self.problem.states());
        let costate = self.costate.evaluate(problem, x)?;
        let mut a = vec![0.0; problem.controls() * count];
        if let Some(law) = &self.law {
            let (low, high) = problem.control_bounds();
            for (k, (a, free)) in a.iter_mut().zip(law.evaluate(problem, x)?).enumerate() {
                *a = free.clamp(low[k / count], high[k / count]);
            }
        } else {
            evaluator.minimize(x, &costate, &mut a);
        }
        Ok([costate, a])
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
            return Err(Error::NoMinimum {
                state: states.row(k % count).iter().copied().collect(),
            });
        }
        Ok(MatRef::from_column_major_slice(&out, count, columns).to_owned())
    }

    fn check(&self, states: MatRef<f64>) -> Result<(), Error> {
        Ok(check::matrix("states", states, states.nrows(), self.problem.states())?)
    }

    /// `λᵏ`.
    pub fn gradient(&self, states: MatRef<f64>) -> Result<Mat<f64>, Error> {
        self.on_rows(states, states.ncols(), |x| self.costate.evaluate(&self.problem, x))
    }

    /// `âᵏ`.
    pub fn control(&self, states: MatRef<f64>) -> Result<Mat<f64>, Error> {
        self.on_rows(states, self.problem.controls(), |x| {
            self.act(&mut self.problem.evaluator(), x).map(|[_, a]| a)
        })
    }

    /// The cost of the law, integrated along its paths.
    pub fn value(&self, states: MatRef<f64>) -> Result<Vec<f64>, Error> {
        self.check(states)?;
        Ok(characteristics::cost(self, states)?.col_as_slice(0).into())
    }

    /// `(f + λ·g) / α`, as equations 6.2 and 6.4 print the value. It multiplies the gradient's
    /// error by `|g| / α`, so prefer [`Self::value`].
    pub fn printed_value(&self, states: MatRef<f64>) -> Result<Vec<f64>, Error> {
        let (alpha, count) = (self.problem.discount_rate(), states.nrows());
        check::positive("discount_rate", alpha)?;
        let values = self.on_rows(states, 1, |x| {
            let (mut evaluator, mut out) = (self.problem.evaluator(), vec![0.0; x.len() + count]);
            let [costate, a] = self.act(&mut evaluator, x)?;
            evaluator.evaluate(x, &a, &mut out);
            let weights = |s| batch::sample(&costate, count, s).chain([1.0]);
            let hamiltonian =
                |s| weights(s).zip(batch::sample(&out, count, s)).map(|(p, g)| p * g).sum::<f64>();
            Ok((0..count).map(|s| hamiltonian(s) / alpha).collect())
        })?;
        Ok(values.col_as_slice(0).into())
    }

    /// The map 7.14 of Theorem 2 applied to `λᵏ`: the solution of equation 6.3, before any fit.
    pub fn mapped_gradient(&self, states: MatRef<f64>) -> Result<Mat<f64>, Error> {
        self.check(states)?;
        characteristics::mapped_gradient(self, states)
    }
}
