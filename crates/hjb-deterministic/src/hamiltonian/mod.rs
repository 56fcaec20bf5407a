//! The control that minimises the Hamiltonian `f(x, a) + λ·g(x, a)` within its bounds.

mod closed_form;
mod newton;

use core_linalg::trace::{self, Expr, Function};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::problem::model::{Equations, Scratch};
use newton::Newton;

/// What is known of each control.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
/// Where the Hamiltonian is quadratic in the controls, and they are uncoupled or unbounded, the
/// answer is a formula. Otherwise it is projected Newton, from the best of a lattice of controls.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Minimizer(Method);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Method {
    ClosedForm(Function),
    Newton(Newton),
}

/// The working memory of a [`Minimizer`]. One serves any minimiser, on one thread.
#[derive(Debug, Default)]
pub struct MinimizerWorkspace {
    model: Scratch,
    newton: newton::Buffers,
}

impl Minimizer {
    pub(crate) fn new(equations: &Equations, controls: &Controls) -> Result<Self, Error> {
        if let Equations::Traced { model, .. } = equations
            && let Some(formula) = closed_form::derive(model, &controls.low, &controls.high)?
        {
            return Ok(Self(Method::ClosedForm(formula)));
        }
        Ok(Self(Method::Newton(Newton::new(equations, controls)?)))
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
    /// no minimum. It allocates nothing once the workspace has grown. Wrong lengths panic.
    pub fn minimize(
        &self,
        x: &[f64],
        costate: &[f64],
        a: &mut [f64],
        workspace: &mut MinimizerWorkspace,
    ) {
        match &self.0 {
            Method::ClosedForm(formula) => {
                evaluate(formula, &mut workspace.model, &[x, costate], a);
            }
            Method::Newton(newton) => newton.minimize(x, costate, a, workspace),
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

/// The Hamiltonian, inside a trace.
fn traced(model: &Function, [x, a, costate]: [&[Expr]; 3]) -> Expr {
    let outputs = model.call(&[x, a]);
    outputs[x.len()] + trace::dot(costate, &outputs[..x.len()])
}
