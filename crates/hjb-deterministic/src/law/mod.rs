//! A feedback law: evaluated, saved and exported.

mod export;
mod network;
mod policy;
pub(crate) mod profile;

use std::fmt;

use core_linalg::check::{self, InputError};
use core_linalg::save::Format;
use core_linalg::{parallel, progress};
use faer::{Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::batch;
use crate::evidence::paths::BLOCK;
use crate::evidence::report::Report;
pub(crate) use network::{Activations, Network, Origin};
pub(crate) use policy::{Policy, Scratch};

const FORMAT: Format = Format { kind: "feedback-law", version: 1 };

/// How a law holds its value function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Method {
    /// A linear law from the linearisation, clipped to the control bounds.
    Lqr,
    /// The linearisation's quadratic plus trained ridge functions.
    Network,
    /// A table, for up to four states.
    Grid,
}

impl Method {
    /// Every method.
    pub const ALL: [Self; 3] = [Self::Lqr, Self::Network, Self::Grid];

    /// Its name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lqr => "lqr",
            Self::Network => "network",
            Self::Grid => "grid",
        }
    }
}

/// What a law gives at a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    /// The control.
    Control,
    /// The estimated cost from there on.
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
}

impl TryFrom<Unchecked> for Law {
    type Error = InputError;

    fn try_from(Unchecked { policy, report }: Unchecked) -> Result<Self, InputError> {
        policy.validate()?;
        let mut listed = report.lost_states.iter().chain(&report.drifting_states);
        listed
            .try_for_each(|state| check::length("a tested state", state.len(), policy.states()))?;
        Ok(Self { policy, report })
    }
}

/// Evaluates a [`Law`] at one state after another, and allocates nothing.
#[derive(Debug)]
pub struct Controller<'a> {
    policy: &'a Policy,
    scratch: Scratch,
}

fn defined(state: &[f64], results: &[f64]) -> Result<(), Error> {
    if results.iter().all(|result| result.is_finite()) {
        Ok(())
    } else {
        Err(Error::Undefined { state: state.into() })
    }
}

impl Controller<'_> {
    fn check(&self, state: &[f64]) -> Result<(), InputError> {
        check::length("state", state.len(), self.policy.states())?;
        check::finite_slice("state", state)
    }

    /// Writes the control for `state`.
    pub fn control(&mut self, state: &[f64], control: &mut [f64]) -> Result<(), Error> {
        self.check(state)?;
        check::length("control", control.len(), self.policy.controls())?;
        self.policy.control(state, control, &mut self.scratch);
        defined(state, control)
    }

    /// The estimated cost from `state` on.
    pub fn value(&mut self, state: &[f64]) -> Result<f64, Error> {
        self.check(state)?;
        let value = self.policy.value(state, &mut self.scratch);
        defined(state, &[value]).map(|()| value)
    }

    /// The gradient of the value at `state`.
    pub fn gradient(&mut self, state: &[f64]) -> Result<&[f64], Error> {
        self.check(state)?;
        self.policy.costates(state, &mut self.scratch);
        defined(state, &self.scratch.costates).map(|()| &self.scratch.costates[..])
    }
}

impl Law {
    pub(crate) fn new(policy: Policy, report: Report) -> Self {
        Self { policy, report }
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

    /// How the law did from fresh states.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Working memory for a control loop.
    pub fn controller(&self) -> Controller<'_> {
        let mut controller = self.cold_controller();
        // One evaluation grows every buffer to its full size.
        let (state, mut control) = (vec![0.0; self.states()], vec![0.0; self.controls()]);
        self.policy.control(&state, &mut control, &mut controller.scratch);
        controller
    }

    fn cold_controller(&self) -> Controller<'_> {
        Controller { policy: &self.policy, scratch: Scratch::default() }
    }

    /// The control for one state. In a loop, use a [`controller`](Self::controller).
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
    pub fn control_rows(&self, states: MatRef<f64>) -> Result<Mat<f64>, Error> {
        self.rows(Quantity::Control, states)
    }

    /// The value at each row of `states`.
    pub fn value_rows(&self, states: MatRef<f64>) -> Result<Vec<f64>, Error> {
        Ok(self.rows(Quantity::Value, states)?.col_as_slice(0).to_vec())
    }

    /// The gradient of the value at each row of `states`.
    pub fn gradient_rows(&self, states: MatRef<f64>) -> Result<Mat<f64>, Error> {
        self.rows(Quantity::Gradient, states)
    }

    fn rows(&self, quantity: Quantity, states: MatRef<f64>) -> Result<Mat<f64>, Error> {
        let width = self.width(quantity);
        check::memory("the result", 8.0 * states.nrows() as f64 * width as f64)?;
        let mut results = Mat::zeros(states.nrows(), width);
        self.write_rows(quantity, states, results.as_mut()).map(|()| results)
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
    pub fn write_rows(
        &self,
        quantity: Quantity,
        states: MatRef<f64>,
        results: MatMut<f64>,
    ) -> Result<(), Error> {
        let (policy, total, width) = (&self.policy, states.nrows(), self.width(quantity));
        check::matrix("states", states, total, self.states())?;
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
                let x = batch::padded(states.subrows(index * BLOCK, block.nrows()));
                let count = x.len() / self.states();
                let mut out = vec![0.0; count * width];
                match quantity {
                    Quantity::Control => policy.control(&x, &mut out, scratch),
                    Quantity::Value => policy.batch_values(&x, &mut out, scratch),
                    Quantity::Gradient => {
                        policy.costates(&x, scratch);
                        out.copy_from_slice(&scratch.costates);
                    }
                }
                if let Some(at) = out.iter().position(|entry| !entry.is_finite()) {
                    let state = batch::sample(&x, count, at % count).collect();
                    return Err(Error::Undefined { state });
                }
                let found = batch::rows(&out, count).subrows(0, block.nrows());
                block.copy_from(found);
                Ok(())
            },
        )
    }

    core_linalg::saved!(FORMAT, Error);

    /// A C99 file that defines `int name(const double *state, double *control)`.
    ///
    /// It needs only `<math.h>`, and neither a heap nor mutable statics. It returns 0, or 1 if the
    /// state or the control is not finite.
    pub fn to_c(&self, name: &str) -> Result<String, Error> {
        export::to_c(&self.policy, name)
    }
}
