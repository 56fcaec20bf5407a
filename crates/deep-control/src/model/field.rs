//! The right-hand side `f(X, θ, t)` of a flow (the survey's equation 3.8).

use std::cell::RefCell;
use std::fmt::Debug;
use std::sync::Arc;

use core_linalg::check;
use core_linalg::trace::{self, Expr, Function, Workspace};

use crate::scratch::with_scratch;
use crate::{Activation, Error};

/// A vector field with parameters.
#[derive(Clone, Debug)]
pub enum Field {
    /// `σ(W X + b)`. The parameters are the rows of `W`, then `b`.
    Neural(Activation),
    /// A user's field: see [`Field::trace`], or implement [`Dynamics`].
    Custom(Arc<dyn Dynamics>),
}

/// A user's vector field, with its derivatives.
///
/// It works on blocks of samples: component `i` of sample `s` is at `i * count + s`, where `count`
/// is the length of `x` over [`states`](Self::states), and is a multiple of eight.
pub trait Dynamics: Debug + Send + Sync {
    /// The length of the state.
    fn states(&self) -> usize;

    /// The parameters from which training starts. Their sizes also set the scale of its steps.
    fn guess(&self) -> &[f64];

    /// Overwrites `slope` with `f(x, theta, time)`.
    fn evaluate(&self, x: &[f64], theta: &[f64], time: f64, slope: &mut [f64]);

    /// Overwrites `gradient` with each sample's gradient of `costate · f`: the components for `x`,
    /// then those for `theta`.
    fn pull_back(&self, x: &[f64], theta: &[f64], time: f64, costate: &[f64], gradient: &mut [f64]);

    /// Overwrites `in_state` with each sample's gradient of `costate · f` in `x`, and adds the sum of
    /// those in `theta` to `in_theta`. Training calls this, so a field with many parameters can avoid
    /// forming the gradient of each sample.
    fn pull_back_summed(
        &self,
        x: &[f64],
        theta: &[f64],
        time: f64,
        costate: &[f64],
        in_state: &mut [f64],
        in_theta: &mut [f64],
    ) {
        with_scratch(x.len() + theta.len() * (x.len() / self.states()), |pulled| {
            self.pull_back(x, theta, time, costate, pulled);
            in_state.copy_from_slice(&pulled[..x.len()]);
            add_rows(in_theta, &pulled[x.len()..]);
        });
    }

    /// The number of parameters that have units. Any that follow are a network's weights.
    fn constants(&self) -> usize {
        self.guess().len()
    }

    /// The field as a traced function of `x`, `theta` and `time`. Only such a field can be saved.
    fn function(&self) -> Option<&Function> {
        None
    }
}

impl Field {
    /// Records `field(x, theta, t)`, written as ordinary arithmetic, and derives its adjoint.
    /// `guess` is where the parameters start.
    pub fn trace<I: IntoIterator<Item = Expr>>(
        states: usize,
        guess: &[f64],
        field: impl FnOnce(&[Expr], &[Expr], Expr) -> I,
    ) -> Result<Self, Error> {
        let arguments = [states, guess.len(), 1];
        Self::from_function(
            Function::trace(arguments, |[x, theta, t]| field(x, theta, t[0]))?,
            guess,
        )
    }

    /// The field of a function that was traced with the arguments `x`, `theta` and `t`.
    pub fn from_function(function: Function, guess: &[f64]) -> Result<Self, Error> {
        let arguments = function.arguments();
        check::length("the field's list of arguments", arguments.len(), 3)?;
        let states = arguments[0];
        check::length("the field's result", function.outputs(), states)?;
        check::length("guess", guess.len(), arguments[1])?;
        check::length("the field's time", arguments[2], 1)?;
        let adjoint =
            Function::trace([states, guess.len(), 1, states], |[x, theta, t, costate]| {
                trace::vjp(&function.call(&[x, theta, t]), costate, &[x, theta].concat())
            })?;
        Ok(Self::Custom(Arc::new(Traced { function, adjoint, guess: guess.to_vec() })))
    }

    /// The number of parameters of one layer.
    pub(crate) fn parameters(&self, width: usize) -> usize {
        match self {
            Self::Neural(_) => width.saturating_mul(width.saturating_add(1)),
            Self::Custom(dynamics) => dynamics.guess().len(),
        }
    }
}

#[derive(Debug)]
struct Traced {
    function: Function,
    adjoint: Function,
    guess: Vec<f64>,
}

impl Dynamics for Traced {
    fn states(&self) -> usize {
        self.function.outputs()
    }

    fn guess(&self) -> &[f64] {
        &self.guess
    }

    fn evaluate(&self, x: &[f64], theta: &[f64], time: f64, slope: &mut [f64]) {
        evaluate_traced(&self.function, &[x, theta, &[time]], slope);
    }

    fn pull_back(
        &self,
        x: &[f64],
        theta: &[f64],
        time: f64,
        costate: &[f64],
        gradient: &mut [f64],
    ) {
        evaluate_traced(&self.adjoint, &[x, theta, &[time], costate], gradient);
    }

    fn function(&self) -> Option<&Function> {
        Some(&self.function)
    }
}

/// Adds the sum of each of the equally long `rows` to its entry of `sums`.
pub(crate) fn add_rows(sums: &mut [f64], rows: &[f64]) {
    let count = rows.len() / sums.len().max(1);
    for (i, sum) in sums.iter_mut().enumerate() {
        *sum += total(&rows[i * count..][..count]);
    }
}

/// The sum of a row of a block.
fn total(row: &[f64]) -> f64 {
    let mut sums = [0.0; 8];
    for chunk in row.as_chunks::<8>().0 {
        sums.iter_mut().zip(chunk).for_each(|(sum, &value)| *sum += value);
    }
    sums.into_iter().fold(0.0, |total, sum| total + sum)
}

/// Evaluates `function` on as many samples as `output` has room for.
pub(crate) fn evaluate_traced(function: &Function, arguments: &[&[f64]], output: &mut [f64]) {
    thread_local! {
        static WORKSPACE: RefCell<Workspace> = RefCell::default();
    }
    let count = output.len() / function.outputs();
    WORKSPACE.with_borrow_mut(|space| function.eval_block(space, count, arguments, output));
}
