//! A feedback law: evaluated, saved and exported.

mod controller;
mod export;
mod formulas;
mod inputs;
pub(crate) mod learned;
mod network;
mod policy;
pub(crate) mod profile;
pub(crate) mod report;
mod rollout;
pub(crate) mod table;
mod traced;

use std::fmt;

use core_linalg::check::{self, InputError};
use core_linalg::save::Format;
use core_linalg::trace::Function;
use core_linalg::{parallel, progress};
use faer::{Mat, MatMut};
use serde::{Deserialize, Serialize};

use crate::{Error, Names, Problem, batch};
pub use controller::Controller;
pub use export::Precision;
pub(crate) use formulas::Formulas;
pub(crate) use inputs::Inputs;
pub use inputs::Rows;
pub(crate) use network::{Activations, Network};
pub(crate) use policy::{Policy, Scratch};
pub use report::{Basis, Bound, Breach, Gap, Report, Tally};
pub(crate) use rollout::Rollout;

const FORMAT: Format = Format { kind: "feedback-law", version: 2 };

/// The rows that a thread evaluates at a time.
const BLOCK: usize = 64;

/// How a law holds its value function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Method {
    /// A linear law from the linearisation, clipped to the control bounds.
    Lqr,
    /// The linearisation's quadratic plus trained ridge functions, which a rollout may improve on.
    Network,
    /// A table, for up to four states.
    Grid,
    /// A neural network that has learned from plans, with a look-ahead that keeps the limits.
    Plans,
    /// A neural network that has lowered the cost of simulated paths, for any noise.
    Paths,
}

impl Method {
    /// Every method.
    pub const ALL: [Self; 5] = [Self::Lqr, Self::Network, Self::Grid, Self::Plans, Self::Paths];

    /// Its name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lqr => "lqr",
            Self::Network => "network",
            Self::Grid => "grid",
            Self::Plans => "plans",
            Self::Paths => "paths",
        }
    }
}

/// What a law gives at a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    /// The control.
    Control,
    /// The estimated cost, or reward, from there on.
    Value,
    /// The gradient of that.
    Gradient,
}

/// A map from states to controls, with the value function behind it and the evidence for it.
///
/// Its controls are always within their bounds. A state that is not finite is an error, and so is
/// one at which the law has no finite answer. The law of a black-box model calls that model, and so
/// cannot be saved or exported.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Law {
    policy: Policy,
    report: Report,
    /// Whether its values are rewards. The policy's are always costs.
    maximizes: bool,
    names: Names,
}

/// Without the tables, which would bury the message of an error that holds a law.
impl fmt::Debug for Law {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "Law of {} states and {} controls: {}",
            self.states(),
            self.controls(),
            self.report
        )
    }
}

#[derive(Deserialize)]
struct Unchecked {
    policy: Policy,
    report: Report,
    #[serde(default)]
    maximizes: bool,
    #[serde(default)]
    names: Names,
}

impl TryFrom<Unchecked> for Law {
    type Error = InputError;

    fn try_from(
        Unchecked { policy, mut report, maximizes, names }: Unchecked,
    ) -> Result<Self, InputError> {
        policy.validate()?;
        names.check([policy.states(), policy.controls(), policy.parameters()])?;
        report.size = policy.size();
        let width = policy.states() + policy.parameters();
        report
            .listed()
            .try_for_each(|state| check::length("a tested state", state.len(), width))?;
        Ok(Self { policy, report, maximizes, names })
    }
}

impl Law {
    pub(crate) fn new(problem: &Problem, policy: Policy, report: Report) -> Self {
        Self { policy, report, maximizes: problem.sign() < 0.0, names: problem.names().clone() }
    }

    /// Its problem's names.
    pub fn names(&self) -> &Names {
        &self.names
    }

    fn sign(&self) -> f64 {
        if self.maximizes { -1.0 } else { 1.0 }
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The length of a state.
    pub fn states(&self) -> usize {
        self.policy.states()
    }

    /// The length of a control.
    pub fn controls(&self) -> usize {
        self.policy.controls()
    }

    /// The number of parameters that the law reads.
    pub fn parameters(&self) -> usize {
        self.policy.parameters()
    }

    /// Whether the law reads the time.
    pub fn is_time_dependent(&self) -> bool {
        self.policy.last_time().is_some()
    }

    /// How the law did from fresh states.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Working memory for a control loop.
    pub fn controller(&self) -> Controller<'_> {
        Controller::warm(&self.policy, self.sign())
    }

    /// As [`controller`](Self::controller), for a single use: its memory grows when first needed.
    pub fn cold_controller(&self) -> Controller<'_> {
        Controller::cold(&self.policy, self.sign())
    }

    /// The control for one state. In a loop, or to give parameters or the time, use a
    /// [`controller`](Self::controller).
    pub fn control(&self, state: &[f64]) -> Result<Vec<f64>, Error> {
        let mut control = vec![0.0; self.controls()];
        self.cold_controller().control(state, &mut control).map(|()| control)
    }

    /// The estimated cost from one state on.
    pub fn value(&self, state: &[f64]) -> Result<f64, Error> {
        self.cold_controller().value(state)
    }

    /// The gradient of the value at one state.
    pub fn gradient(&self, state: &[f64]) -> Result<Vec<f64>, Error> {
        self.cold_controller().gradient(state).map(<[f64]>::to_vec)
    }

    /// The control for each row of `states`.
    pub fn control_rows<'a>(&self, states: impl Into<Rows<'a>>) -> Result<Mat<f64>, Error> {
        self.rows(Quantity::Control, states.into())
    }

    /// The value at each row of `states`.
    pub fn value_rows<'a>(&self, states: impl Into<Rows<'a>>) -> Result<Vec<f64>, Error> {
        Ok(self.rows(Quantity::Value, states.into())?.col_as_slice(0).to_vec())
    }

    /// The gradient of the value at each row of `states`.
    pub fn gradient_rows<'a>(&self, states: impl Into<Rows<'a>>) -> Result<Mat<f64>, Error> {
        self.rows(Quantity::Gradient, states.into())
    }

    fn rows(&self, quantity: Quantity, rows: Rows) -> Result<Mat<f64>, Error> {
        let (total, width) = (rows.states.nrows(), self.width(quantity));
        check::memory("the result", 8.0 * total as f64 * width as f64)?;
        let mut results = Mat::zeros(total, width);
        self.write_rows(quantity, rows, results.as_mut()).map(|()| results)
    }

    fn check(&self, Rows { states, parameters, times }: Rows) -> Result<(), InputError> {
        let total = states.nrows();
        let one_or_each = |count: usize| if count == 1 { 1 } else { total };
        check::matrix("states", states, total, self.states())?;
        match parameters {
            Some(p) => check::matrix("parameters", p, one_or_each(p.nrows()), self.parameters())?,
            None => check::length("parameters", 0, self.parameters())?,
        }
        times.map_or(Ok(()), |t| check::length("time", t.len(), one_or_each(t.len())))
    }

    /// Whether a state and parameters are in the [box](Report::visited) of the paths that the report
    /// saw the law hold. Beyond it, nothing is known of the law.
    pub fn covers(&self, state: &[f64], parameters: &[f64]) -> Result<bool, Error> {
        let [states, parameters] = [state, parameters].map(|row| batch::rows(row, 1));
        Ok(self.covers_rows(Rows { states, parameters: Some(parameters), times: None })?[0])
    }

    /// Whether the law [covers](Self::covers) each row.
    pub fn covers_rows<'a>(&self, states: impl Into<Rows<'a>>) -> Result<Vec<bool>, Error> {
        let rows = states.into();
        self.check(rows)?;
        let covers = |s: usize| {
            let parameters =
                rows.parameters.iter().flat_map(|p| p.row(s.min(p.nrows() - 1)).iter());
            let mut point = rows.states.row(s).iter().chain(parameters).enumerate();
            self.report
                .visited
                .as_ref()
                .is_some_and(|[low, high]| point.all(|(i, x)| (low[i]..=high[i]).contains(x)))
        };
        Ok((0..rows.states.nrows()).map(covers).collect())
    }

    /// How many numbers `quantity` has at one state.
    pub fn width(&self, quantity: Quantity) -> usize {
        match quantity {
            Quantity::Control => self.controls(),
            Quantity::Value => 1,
            Quantity::Gradient => self.states(),
        }
    }

    /// Writes `quantity` at each row of `states` to that row of `results`, in any layout.
    pub fn write_rows<'a>(
        &self,
        quantity: Quantity,
        states: impl Into<Rows<'a>>,
        results: MatMut<f64>,
    ) -> Result<(), Error> {
        let rows = states.into();
        let (policy, total, width) = (&self.policy, rows.states.nrows(), self.width(quantity));
        self.check(rows)?;
        policy.check_times(rows.times)?;
        check::length("a column of the results", results.nrows(), total)?;
        check::length("a row of the results", results.ncols(), width)?;
        let (blocks, work) =
            (batch::row_blocks(results, BLOCK).enumerate(), total as f64 * policy.cost());
        parallel::try_for_each_with(
            blocks,
            work,
            Scratch::default,
            |scratch, (index, mut block)| {
                progress::report("evaluating the law", index * BLOCK, Some(total))?;
                let [x, times, parameters] = rows.batches(index * BLOCK, block.nrows());
                let inputs = Inputs { states: &x, times: &times, parameters: &parameters };
                let count = x.len() / self.states();
                let mut out = vec![0.0; count * width];
                match quantity {
                    Quantity::Control => policy.control(inputs, &mut out, scratch),
                    Quantity::Value => policy.batch_values(inputs, &mut out, scratch),
                    Quantity::Gradient => {
                        policy.costates(inputs, scratch);
                        out.copy_from_slice(&scratch.costates);
                    }
                }
                if let Some(at) = out.iter().position(|entry| !entry.is_finite()) {
                    let state = batch::sample(&x, count, at % count).collect();
                    return Err(Error::Undefined { state });
                }
                if quantity != Quantity::Control {
                    out.iter_mut().for_each(|entry| *entry *= self.sign());
                }
                let found = batch::rows(&out, count).subrows(0, block.nrows());
                block.copy_from(found);
                Ok(())
            },
        )
    }

    /// `quantity` as a function of `(state, time, parameters)`, to [call](Function::call) in another
    /// trace: the value as a plan's final cost, say. The time is one number, whether it is read or not.
    ///
    /// # Errors
    ///
    /// [`Error::Unsupported`] for a control that comes from a search. That of an LQR does not, nor
    /// that learned from plans for a problem with no limits but the bounds on its controls.
    pub fn traced(&self, quantity: Quantity) -> Result<Function, Error> {
        traced::function(&self.policy, quantity, self.sign())
    }

    core_linalg::saved!(FORMAT, Error);

    /// A C99 file that defines `int name(const double *state, double *control)`.
    ///
    /// If the law reads them, `const double *parameters` and `double time` follow `state`. It needs
    /// only `<math.h>`, and neither a heap nor mutable statics. It returns 0, or 1 if an input or
    /// the control is not finite, or the time is outside the horizon.
    pub fn to_c(&self, name: &str) -> Result<String, Error> {
        self.to_c_in(name, Precision::Double)
    }

    /// As [`to_c`](Self::to_c), with numbers of this type.
    pub fn to_c_in(&self, name: &str, precision: Precision) -> Result<String, Error> {
        export::to_c(&self.policy, &self.names, name, precision)
    }
}
