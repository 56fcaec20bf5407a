use hjb_deterministic::faer::Mat;
use hjb_deterministic::stochastic::{GradientField, Start, ValueGradientSolver};
use hjb_deterministic::{Error, Expr, Noise, Problem, Region};

use super::quadratic_cost;
use crate::reproduce::{Claim, Finding, Plot};

pub const CLAIM: Claim = Claim {
    section: "5.3",
    claim: "Simulation at sample points and a kernel solve the system for the value's gradient",
    paper: "The gradient λ solves a system of its own (5.9). In the iteration 5.10 its components \
            are independent, and each can be simulated at a few points and extended by a kernel.",
    correction: Some(
        "As printed, the iteration converges only if the discount outweighs the fastest mode. \
         Adding τλ to both sides keeps the fixed point and the independence, and converges under \
         a light discount too.",
    ),
    experiment,
};

fn damped_oscillator(rate: f64) -> Result<Problem, Error> {
    Problem::builder(Region::between(&[-1.0; 2], &[1.0; 2])?, 1)
        .discount_rate(rate)
        .noise(Noise::Scalar(0.3))
        .trace(|x, a| [x[1], -2.0 * x[0] - 5.0 * x[1] + a[0]], quadratic_cost)
}

/// The relative distance from the Riccati solution after each iteration.
fn errors(problem: &Problem, shift: Option<f64>, iterations: usize) -> Result<Vec<f64>, Error> {
    let solver =
        ValueGradientSolver { points: 24, shift, start: Start::Zero, ..Default::default() };
    let (mut iteration, exact) = (solver.start(problem)?, &problem.linearization()?.curvature);
    let error = |field: &GradientField| {
        Ok::<_, Error>(
            (field.gradient_rows(Mat::identity(2, 2).as_ref())? - exact).norm_l2()
                / exact.norm_l2(),
        )
    };
    let mut errors = vec![error(iteration.field())?];
    while errors.len() <= iterations && errors[errors.len() - 1] < 1e3 {
        iteration.step()?;
        errors.push(error(iteration.field())?);
    }
    Ok(errors)
}

/// A cubic drift, with the cost that makes `2 sinh x` the gradient under unit noise.
fn cubic() -> Result<Problem, Error> {
    let cost = |x: &[Expr], a: &[Expr]| {
        let slope = 2.0 * x[0].sinh();
        x[0].cosh() - 1.0 + 0.5 * (slope * (slope - x[0].powi(3)) + a[0] * a[0])
    };
    Problem::builder(Region::between(&[-1.5], &[1.5])?, 1)
        .discount_rate(1.0)
        .noise(Noise::Scalar(1.0))
        .trace(|x, a| [0.5 * x[0].powi(3) + a[0]], cost)
}

fn experiment() -> anyhow::Result<Finding> {
    let (heavy, light) = (damped_oscillator(10.0)?, damped_oscillator(2.0)?);
    let runs = [
        ("printed, α = 10", errors(&heavy, Some(0.0), 60)?),
        ("printed, α = 2", errors(&light, Some(0.0), 60)?),
        ("τ = 8, α = 2", errors(&light, Some(8.0), 60)?),
    ];
    let last = |run: usize| runs[run].1[runs[run].1.len() - 1];
    let curves = runs.iter().fold(
        Plot::new("Distance from the Riccati solution", "iteration", "relative error").log_y(),
        |plot, (name, errors)| {
            plot.line(*name, errors.iter().enumerate().map(|(k, &error)| (k as f64, error)))
        },
    );

    let x = Mat::from_fn(31, 1, |s, _| 0.1 * s as f64 - 1.5);
    let found = ValueGradientSolver::default().solve(&cubic()?)?.gradient_rows(x.as_ref())?;
    let exact = Mat::from_fn(31, 1, |s, _| 2.0 * x[(s, 0)].sinh());
    let against_x =
        |values: &Mat<f64>| (0..31).map(|s| (x[(s, 0)], values[(s, 0)])).collect::<Vec<_>>();
    Ok(Finding::new(
        "A noisy damped oscillator with a quadratic cost, from λ = 0 on 24 points with 16 paths \
         each, against the Riccati solution. Then a cubic drift under unit noise, whose cost is \
         built so that λ = 2 sinh x, with the default settings.",
    )
    .at_most("error as printed, α = 10", last(0), 0.01)
    .at_least("growth of the error as printed, α = 2", last(1) / runs[1].1[0], 100.0)
    .at_most("error with the shift, α = 2", last(2), 0.01)
    .at_most(
        "relative error on the cubic problem",
        (&found - &exact).norm_l2() / exact.norm_l2(),
        0.03,
    )
    .plot(curves)
    .plot(
        Plot::new("The cubic problem", "x", "λ")
            .dashed("2 sinh x", against_x(&exact))
            .dots("found", against_x(&found)),
    ))
}
