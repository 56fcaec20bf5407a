//! What training returns.

use crate::engine::Evaluator;
use crate::{Error, Method, Network};

/// A trained network, and how it was reached.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit {
    /// The best network that training met.
    pub network: Network,
    /// The method that ran, which is never [`Method::Auto`].
    pub method: Method,
    /// The weight decay that was given or chosen.
    pub weight_decay: f64,
    /// Why training ended.
    pub stop: Stop,
    /// The start, and then each iteration or epoch.
    pub history: Vec<Record>,
}

impl Fit {
    /// The number of iterations or epochs that ran.
    pub fn iterations(&self) -> usize {
        self.history.len() - 1
    }

    /// This fit as the continuation of an `earlier` one.
    pub(super) fn after(self, earlier: Self) -> Self {
        Self { history: joined(earlier.history, &self.history), ..self }
    }
}

/// The state of training after an iteration or an epoch.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// The objective. For SGD and Adam, its mean over the epoch's batches.
    pub objective: f64,
    /// The length of the gradient, for the methods that take it on all samples.
    pub gradient_norm: Option<f64>,
    /// The objective without penalties on held-out samples, where it was measured.
    pub validation: Option<f64>,
    /// The work so far, in gradients on all samples.
    pub passes: f64,
}

/// Why training ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The iterations that were asked for have run.
    Completed,
    /// No step of the method lowers the objective.
    Stationary,
    /// The objective gains less than the tolerance.
    Stalled,
    /// The loss on held-out samples no longer falls.
    Validated,
    /// The method diverged: see [`Error::Diverged`].
    Diverged,
    /// The limit of iterations came first: see [`Error::NotConverged`].
    Exhausted,
}

impl Stop {
    /// The name in lower case.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Stationary => "stationary",
            Self::Stalled => "stalled",
            Self::Validated => "validated",
            Self::Diverged => "diverged",
            Self::Exhausted => "exhausted",
        }
    }
}

/// What a method returns, before it becomes a [`Fit`] or an error.
pub(super) struct Run {
    pub parameters: Vec<f64>,
    pub history: Vec<Record>,
    pub stop: Stop,
}

impl Run {
    /// The objective at the end.
    pub fn value(&self) -> f64 {
        self.history[self.history.len() - 1].objective
    }

    /// This run as the continuation of an `earlier` one.
    pub fn after(self, earlier: Self) -> Self {
        Self { history: joined(earlier.history, &self.history), ..self }
    }

    pub fn conclude(self, evaluator: &Evaluator, method: Method) -> Result<Fit, Error> {
        let Self { parameters, history, stop } = self;
        let network = evaluator.network().with_parameters(parameters)?;
        let fit =
            Fit { network, method, weight_decay: evaluator.penalty.weight_decay, stop, history };
        match stop {
            Stop::Diverged => Err(Error::Diverged { last: Box::new(fit) }),
            Stop::Exhausted => Err(Error::NotConverged { last: Box::new(fit) }),
            _ => Ok(fit),
        }
    }
}

/// The history of a run that went on from where an `earlier` one ended.
fn joined(mut earlier: Vec<Record>, later: &[Record]) -> Vec<Record> {
    let spent = earlier[earlier.len() - 1].passes;
    earlier.extend(later[1..].iter().map(|&at| Record { passes: spent + at.passes, ..at }));
    earlier
}

/// Whether an objective that started at `first` has grown too large to recover.
pub(super) fn has_exploded(value: f64, first: f64) -> bool {
    const GROWTH: f64 = 1e6;
    !value.is_finite() || value > GROWTH * first.abs().max(1.0)
}
