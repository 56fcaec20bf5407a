//! The Bellman operator, for those who compose their own methods or study the iterates.

use std::ops::Range;

use core_linalg::check;

use crate::exact::{Certificate, Expiry, Operator};
use crate::span::Span;
use crate::{Error, Model};

/// The operator T of equation 2.15. Terminal states count as zero in its input and its output.
#[derive(Clone, Copy)]
pub struct Bellman<'m> {
    operator: Operator<'m>,
}

/// The image of some values under the Bellman operator.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Backup {
    /// The best Q-value in each state.
    pub values: Vec<f64>,
    /// The first action that attains it.
    pub policy: Vec<usize>,
    /// The optimal values are within this of `values`. It is infinite with no discount, and for
    /// a part of the states.
    pub error_bound: f64,
}

impl<'m> Bellman<'m> {
    /// The operator with a discount factor from 0 to 1.
    pub fn new(model: &'m Model<'m>, discount: f64) -> Result<Self, Error> {
        model.require_whole()?;
        Ok(Self { operator: Operator::checked(model, discount)? })
    }

    /// One step of value iteration (2.19).
    pub fn apply(&self, values: &[f64]) -> Result<Backup, Error> {
        let model = self.operator.model;
        let values = model.oriented("values", values)?;
        let (mut image, mut policy) = (vec![0.0; values.len()], model.first_policy());
        let evidence =
            self.operator.sweep_from(&values).all(&mut image, &mut policy, Expiry::default())?;
        let certificate = Certificate::new(self.operator, &evidence);
        let bound = (certificate.bound + certificate.shift.abs()) * (1.0 + f64::EPSILON);
        let error_bound = if self.operator.discount < 1.0 { bound } else { f64::INFINITY };
        Ok(Backup { values: self.for_caller(image)?, policy: model.labels(&policy), error_bound })
    }

    /// As [`Bellman::apply`] on some states alone, and on one thread. The parts of a sweep are
    /// independent, so they may run anywhere.
    pub fn apply_to(&self, states: Range<usize>, values: &[f64]) -> Result<Backup, Error> {
        let (model, pairs) = (self.operator.model, self.operator.model.pairs());
        let within = states.start <= states.end && states.end <= model.states();
        check::range(
            "the range's end",
            states.end as f64,
            within,
            "from its start to the number of states",
        )?;
        if model.stepped().is_some() {
            let Backup { values, policy, .. } = self.apply(values)?;
            let (values, policy) = (values[states.clone()].into(), policy[states].into());
            return Ok(Backup { values, policy, error_bound: f64::INFINITY });
        }
        let values = model.oriented("values", values)?;
        let (mut image, mut choices) = (vec![0.0; states.len()], pairs.first_policy());
        self.operator.sweep_from(&values).states(
            states.clone(),
            &mut image,
            &mut choices[states.clone()],
            Expiry::default(),
        );
        let policy = states.map(|state| pairs.label(state, choices[state])).collect();
        Ok(Backup { values: self.for_caller(image)?, policy, error_bound: f64::INFINITY })
    }

    /// One step under a fixed policy: f + αΦu, as in equation 2.4.
    pub fn apply_policy(&self, policy: &[usize], values: &[f64]) -> Result<Vec<f64>, Error> {
        let model = self.operator.model;
        let (policy, values) = (model.policy(policy)?, model.oriented("values", values)?);
        let mut image = vec![0.0; values.len()];
        self.operator.under(&policy, None, &values, &mut image);
        self.for_caller(image)
    }

    /// The Q-value (2.16) of each row that the model was given, in their order. It is zero in a
    /// terminal state, and a forbidden action keeps its infinite payoff.
    pub fn q_values(&self, values: &[f64]) -> Result<Vec<f64>, Error> {
        let model = &*self.operator.model.listed()?;
        let q = Operator { model, ..self.operator }
            .sweep_from(&model.oriented("values", values)?)
            .q_values();
        Ok(model.pairs().by_row(self.for_caller(q)?))
    }

    fn for_caller(&self, rewards: Vec<f64>) -> Result<Vec<f64>, Error> {
        if Span::of(&rewards).size() == f64::INFINITY {
            return Err(Error::Overflow);
        }
        Ok(self.operator.model.objective().orient_all(rewards))
    }
}
