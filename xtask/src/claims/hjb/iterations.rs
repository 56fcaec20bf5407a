use hjb_deterministic::faer::Mat;
use hjb_deterministic::iteration::{ControlUpdate, Iteration, Method};
use hjb_deterministic::{Error, Expr, Problem, Region};

use crate::reproduce::{Claim, Finding, Plot, figure, largest, smallest};

pub const CLAIM: Claim = Claim {
    section: "6.1",
    claim: "Policy iteration finds the value's gradient; value-gradient iteration does if the discount is large",
    paper: "Two iterations solve the system 6.1: one on the gradient (6.3), and policy iteration (6.6). \
            A gradient step with a line search (6.10) may replace the minimisation over the control.",
    correction: Some(
        "Iteration 6.3 has no condition in section 6, but fails at a small discount rate, even from \
         near the solution. Damping, or policy iteration, converges there.",
    ),
    experiment,
};

const STEPS: usize = 16;

/// A problem built so that the gradient of its value is `sinh x`.
fn problem(discount_rate: f64) -> Result<Problem, Error> {
    let drift = |x: &[Expr], i: usize| 0.5 * x[1 - i].sin();
    let cost = |x: &[Expr], a: &[Expr], i: usize| {
        let slope = x[i].sinh();
        discount_rate * (x[i].cosh() - 1.0)
            + slope * (0.5 * slope - drift(x, i))
            + 0.5 * a[i] * a[i]
    };
    // A stiff restoring force, whose work the cost pays back, leaves the value as it is.
    let spring = |x: &[Expr], i: usize| -2.0 * x[i] * f64::from(i == 1);
    Problem::builder(Region::between(&[-1.0; 2], &[1.0; 2])?, 2).discount_rate(discount_rate).trace(
        |x, a| [0, 1].map(|i| drift(x, i) + spring(x, i) + a[i]),
        |x, a| (0..2).map(|i| cost(x, a, i) - x[i].sinh() * spring(x, i)).sum(),
    )
}

/// The largest error of the gradient at each iterate, until one fails.
fn errors(problem: &Problem, settings: &Iteration) -> Result<Vec<f64>, Error> {
    let x = Mat::from_fn(49, 2, |s, i| [s / 7, s % 7][i] as f64 * 0.3 - 0.9);
    let exact = Mat::from_fn(49, 2, |s, i| x[(s, i)].sinh());
    let (mut steps, mut errors) = (settings.steps(problem)?, Vec::new());
    loop {
        errors.push((steps.iterate().gradient_rows(x.as_ref())? - &exact).norm_max());
        if errors.len() > STEPS || steps.iterate().change() < 1e-6 {
            return Ok(errors);
        }
        match steps.step() {
            Err(Error::IterateDiverged { .. }) => return Ok(errors),
            stepped => stepped?,
        };
    }
}

fn experiment() -> anyhow::Result<Finding> {
    let settings = |method, control_update, damping| Iteration {
        method,
        control_update,
        damping,
        samples: Some(128),
        ..Iteration::default()
    };
    let (minimize, step) = (ControlUpdate::Minimize, ControlUpdate::GradientStep);
    let runs = [
        ("6.3, α = 10", 10.0, settings(Method::ValueGradient, minimize, 0.0)),
        ("6.3 and 6.10, α = 10", 10.0, settings(Method::ValueGradient, step, 0.0)),
        ("6.6, α = 0.1", 0.1, settings(Method::Policy, minimize, 0.0)),
        ("6.3 damped, α = 0.1", 0.1, settings(Method::ValueGradient, minimize, 0.5)),
        ("6.3, α = 0.1", 0.1, settings(Method::ValueGradient, minimize, 0.0)),
    ];
    let (mut plot, mut rows, mut last) = (
        Plot::new("Error of the value's gradient", "iteration", "largest error").log_y(),
        Vec::new(),
        Vec::new(),
    );
    for (name, discount_rate, settings) in runs {
        let errors = errors(&problem(discount_rate)?, &settings)?;
        plot = plot.line(name, (0..).map(f64::from).zip(errors.iter().copied()));
        last.push([errors[errors.len() - 1], smallest(errors.iter().copied())]);
        rows.push(vec![
            name.into(),
            (errors.len() - 1).to_string(),
            figure(errors[errors.len() - 1]),
        ]);
    }
    let (converging, failing) = last.split_at(4);
    Ok(Finding::new(
        "A nonlinear problem of two states whose value's gradient is sinh x, from its regulator, on \
         polynomials of degree 7 at 128 states. The error is the largest on a lattice.",
    )
    .at_most("last error, of the four that should converge", largest(converging.iter().map(|run| run[0])), 1e-3)
    .at_least("growth of the error of 6.3 at α = 0.1, from its least to its last", failing[0][0] / failing[0][1], 3.0)
    .table(&["method", "iterations", "last error"], rows)
    .plot(plot))
}
