//! The control that minimises the Hamiltonian `f(x, a) + λ·g(x, a)` within its bounds.

mod descent;
mod newton;
mod objective;
mod power_law;
mod quadratic;

use core_linalg::trace::{self, Function};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::model::{Equations, Scratch};
use newton::Newton;
pub(crate) use newton::starts as lattice;
use objective::Objective;

/// What is known of each control.
#[derive(Clone, Debug)]
pub(crate) struct Controls {
    pub low: Vec<f64>,
    pub high: Vec<f64>,
    /// An admissible value at which the model is finite.
    pub reference: Vec<f64>,
    /// A typical size.
    pub scales: Vec<f64>,
}

/// Turns a state and a costate into the best control. It holds all that it needs of the problem.
///
/// The answer is a formula where the Hamiltonian is quadratic in controls that are uncoupled or
/// unbounded, and where each control costs a power or the logarithm of itself. Otherwise projected
/// Newton starts from the best of a lattice of controls, and the ellipsoid method takes over at a
/// kink. So the answer is right for any convex Hamiltonian.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Method")]
pub struct Minimizer(Method);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Method {
    ClosedForm(Function),
    Newton(Box<Newton>),
}

impl TryFrom<Method> for Minimizer {
    type Error = &'static str;

    fn try_from(method: Method) -> Result<Self, Self::Error> {
        let sound = match &method {
            Method::ClosedForm(formula) => {
                matches!(*formula.arguments(), [d, costates] if d > 0 && costates == d)
                    && formula.outputs() > 0
            }
            Method::Newton(newton) => newton.is_sound(),
        };
        if sound { Ok(Self(method)) } else { Err("the parts of the minimiser do not fit") }
    }
}

/// The working memory of a [`Minimizer`]. One serves any minimiser, on one thread.
#[derive(Debug, Default)]
pub struct MinimizerWorkspace {
    model: Scratch,
    newton: newton::Buffers,
}

impl Minimizer {
    pub(crate) fn new(
        equations: &Equations,
        controls: &Controls,
        sample: &dyn Fn(usize) -> Vec<f64>,
    ) -> Result<Self, Error> {
        let model = match equations {
            Equations::Traced { model, .. } => model,
            Equations::BlackBox(model) => {
                let objective = Objective::BlackBox(model.clone());
                return Ok(Self(Method::Newton(Box::new(Newton::new(objective, controls)?))));
            }
        };
        let sizes = [0, 1, 0].map(|argument| model.arguments()[argument]);
        let hamiltonian = Function::trace(sizes, |[x, a, costate]| {
            let outputs = model.call(&[x, a]);
            [outputs[x.len()] + trace::dot(costate, &outputs[..x.len()])]
        })?;
        Self::of(&hamiltonian, controls, sample)
    }

    /// The minimiser of any function of a state, the controls, and weights in the costate's place.
    /// `sample` gives a batch of so many typical states.
    pub(crate) fn of(
        hamiltonian: &Function,
        controls: &Controls,
        sample: &dyn Fn(usize) -> Vec<f64>,
    ) -> Result<Self, Error> {
        let objective = Objective::traced(hamiltonian)?;
        let formula = match (&objective, hamiltonian.degree(1)) {
            (Objective::Traced { expansion, .. }, Some(..=2)) => {
                quadratic::derive(expansion, &controls.low, &controls.high)?
            }
            (Objective::Traced { expansion, .. }, _) => {
                power_law::derive(expansion, controls, sample)?
            }
            (Objective::BlackBox(_), _) => None,
        };
        Ok(Self(match formula {
            Some(formula) => Method::ClosedForm(formula),
            None => Method::Newton(Box::new(Newton::new(objective, controls)?)),
        }))
    }

    /// The number of states.
    pub fn states(&self) -> usize {
        match &self.0 {
            Method::ClosedForm(formula) => formula.arguments()[0],
            Method::Newton(newton) => newton.states(),
        }
    }

    /// The number of controls.
    pub fn controls(&self) -> usize {
        match &self.0 {
            Method::ClosedForm(formula) => formula.outputs(),
            Method::Newton(newton) => newton.controls(),
        }
    }

    /// The formula from state and costate to control, if there is one.
    pub fn function(&self) -> Option<&Function> {
        match &self.0 {
            Method::ClosedForm(formula) => Some(formula),
            Method::Newton(_) => None,
        }
    }

    /// Writes the best controls for one state or a [batch](crate#batches), and NaN where there is
    /// no minimum. Away from kinks it allocates nothing once the workspace has grown. Wrong lengths
    /// panic.
    pub fn minimize(
        &self,
        x: &[f64],
        costate: &[f64],
        a: &mut [f64],
        workspace: &mut MinimizerWorkspace,
    ) {
        a.fill(f64::NAN);
        self.improve([x, costate], a, usize::MAX, workspace);
    }

    /// As [`Self::minimize`], but a search also starts from `a`, and stops after so many steps.
    pub(crate) fn improve(
        &self,
        [x, costate]: [&[f64]; 2],
        a: &mut [f64],
        steps: usize,
        workspace: &mut MinimizerWorkspace,
    ) {
        match &self.0 {
            Method::ClosedForm(formula) => {
                evaluate(formula, &mut workspace.model, &[x, costate], a);
            }
            Method::Newton(newton) => newton.improve([x, costate], a, steps, workspace),
        }
    }

    /// C99 for `static void name(const double *x, const double *costate, double *control)`, which
    /// needs `<math.h>`.
    pub fn to_c(&self, name: &str) -> Result<String, Error> {
        match &self.0 {
            Method::ClosedForm(formula) => Ok(formula.to_c(name)?),
            Method::Newton(newton) => newton.to_c(name),
        }
    }
}

/// Evaluates on a batch. A single state is quicker in scalar code.
fn evaluate(function: &Function, scratch: &mut Scratch, arguments: &[&[f64]], out: &mut [f64]) {
    match out.len() / function.outputs() {
        1 => function.eval(&mut scratch.workspace, arguments, out),
        count => function.eval_block(&mut scratch.workspace, count, arguments, out),
    }
}
