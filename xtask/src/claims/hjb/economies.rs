use hjb_deterministic::faer::Mat;
use hjb_deterministic::grid::GridSolver;
use hjb_deterministic::{Problem, ProblemBuilder, Region};

use crate::reproduce::{Claim, Finding, Plot, largest};

pub const MERTON: Claim = Claim {
    section: "5.1",
    claim: "Where the control changes the noise, the Bellman equation gives it from the value's curvature",
    paper: "The value of a controlled diffusion solves a Bellman equation of second order. The noise \
            is constant, so the best control follows from the gradient alone.",
    correction: None,
    experiment: merton,
};

pub const PUT: Claim = Claim {
    section: "5.1",
    claim: "With a choice to stop, the Bellman equation holds only where stopping is worse",
    paper: "The value of a controlled diffusion solves a Bellman equation. Paths never end.",
    correction: None,
    experiment: put,
};

const INTEREST: f64 = 0.03;
const VOLATILITY: f64 = 0.25;

/// A positive stock, and 40 of its values as rows.
fn stock(low: f64, high: f64, controls: usize) -> anyhow::Result<(ProblemBuilder, Mat<f64>)> {
    let builder = Problem::builder(Region::between(&[low], &[high])?, controls);
    let states = Mat::from_fn(40, 1, |s, _| low + (high - low) * s as f64 / 39.0);
    Ok((builder.state_bounds(&[0.0], &[f64::INFINITY]).maximize(), states))
}

fn merton() -> anyhow::Result<Finding> {
    let ((builder, wealth), aversion, premium, impatience) = (stock(0.5, 5.0, 2)?, 3.0, 0.05, 0.05);
    let problem = builder
        .discount_rate(impatience)
        .control_bounds(&[0.0, f64::NEG_INFINITY], &[f64::INFINITY])
        .diffusion(|at| [VOLATILITY * at.u[1]])
        .trace(
            |w, u| [INTEREST * w[0] + premium * u[1] - u[0]],
            |_, u| u[0].powf(1.0 - aversion) / (1.0 - aversion),
        )?;
    let controls =
        GridSolver::default().solve(&problem)?.control_rows(&problem, wealth.as_ref())?;
    let held = premium / (aversion * VOLATILITY * VOLATILITY);
    let shares =
        [(impatience + (aversion - 1.0) * (INTEREST + 0.5 * premium * held)) / aversion, held];
    let found = |j: usize| wealth.col(0).iter().copied().zip(controls.col(j).iter().copied());
    let error = |j: usize| largest(found(j).map(|(w, u)| (u / (shares[j] * w) - 1.0).abs()));
    Ok(Finding::new(
        "Merton's investor consumes, and holds a risky asset. Wealth is in levels, and has no steady \
         state. The grid's controls, with the default settings, are compared with Merton's constant shares.",
    )
    .at_most("largest relative error of consumption", error(0), 1e-3)
    .at_most("largest relative error of the risky holding", error(1), 1e-3)
    .plot(
        Plot::new("The optimal controls", "wealth", "control")
            .dots("consumption", found(0))
            .dots("risky holding", found(1))
            .line("Merton's consumption", [0.5, 5.0].map(|w| (w, shares[0] * w)))
            .line("Merton's holding", [0.5, 5.0].map(|w| (w, shares[1] * w))),
    ))
}

fn put() -> anyhow::Result<Finding> {
    let (builder, prices) = stock(0.2, 2.0, 1)?;
    let problem = builder
        .discount_rate(INTEREST)
        .control_bounds(&[0.0], &[0.0])
        .diffusion(|at| [VOLATILITY * at.x[0]])
        .stopping_cost(|x, _| (1.0 - x[0]).max(0.0))
        .trace(|x, _| [INTEREST * x[0]], |_, _| 0.0.into())?;
    let grid = GridSolver::default().solve(&problem)?;
    let (values, stops) = (grid.value_rows(prices.as_ref())?, grid.stops(prices.as_ref())?);
    let power = 2.0 * INTEREST / (VOLATILITY * VOLATILITY);
    let edge = power / (1.0 + power);
    let exact = |x: f64| if x < edge { 1.0 - x } else { (1.0 - edge) * (x / edge).powf(-power) };
    let prices = || prices.col(0).iter().copied();
    let wrong = prices().zip(stops).filter(|&(x, stops)| stops != (x < edge)).count();
    Ok(Finding::new(
        "A perpetual American put with strike 1, on the grid with the default settings, beside its closed form.",
    )
    .at_most("largest error of the value", largest(prices().zip(&values).map(|(x, v)| (v - exact(x)).abs())), 1e-4)
    .at_most("prices at which the choice to exercise is wrong", wrong as f64, 0.0)
    .plot(
        Plot::new("The put's value", "price", "value")
            .dots("the grid", prices().zip(values.iter().copied()))
            .line("the closed form", prices().map(|x| (x, exact(x)))),
    ))
}
