use hjb_deterministic::splitting::{Method, SplittingSteps, Transport};
use hjb_deterministic::{Error, Region};

use crate::reproduce::{Claim, Finding, Plot, figure, largest};

pub const CLAIM: Claim = Claim {
    section: "6.2",
    claim: "Each line's equation has an explicit solution: an integral from where the flow ends",
    paper: "Equation 6.14 is a first-order equation in one variable, solved by the integral 6.16 from −∞.",
    correction: Some(
        "The lower limit is −∞ only where G < 0. Where G > 0 that integral diverges, and it must run \
         from +∞, or from the next zero of G.",
    ),
    experiment,
};

const DISCOUNT_RATE: f64 = 2.0;
const END: f64 = 10.0;

/// The integral 6.16 at zero, from `limit`, for a constant `G` and `Z = cos + sin`.
fn integral(velocity: f64, limit: f64) -> f64 {
    const POINTS: u32 = 20_000;
    let integrand =
        |xi: f64| (xi.cos() + xi.sin()) / velocity * (-DISCOUNT_RATE * xi / velocity).exp();
    let step = limit / f64::from(POINTS);
    (0..POINTS).map(|k| step * integrand(step * (f64::from(k) + 0.5))).sum()
}

/// One line solve of the same equation, at zero.
fn line_solve(velocity: f64, cells: usize) -> Result<f64, Error> {
    let at = |x: &[f64], g: &mut [f64]| {
        g[0] = velocity;
        x[0].cos() + x[0].sin()
    };
    let equation =
        Transport::from_fn(&Region::between(&[-END], &[END])?, &[cells + 1], DISCOUNT_RATE, at)?;
    Ok(SplittingSteps::new(&equation, Method::Printed).step().values[cells / 2])
}

fn experiment() -> anyhow::Result<Finding> {
    let mut plot =
        Plot::new("A line solve against the integral", "cells", "difference").log_x().log_y();
    let mut finest = Vec::new();
    for velocity in [-1.0, 1.0] {
        let (exact, mut errors) = (integral(velocity, velocity * END), Vec::new());
        for cells in [200, 2_000, 20_000, 200_000] {
            errors.push((cells as f64, (line_solve(velocity, cells)? - exact).abs()));
        }
        finest.push(errors[3].1);
        plot = plot.line(format!("G = {velocity}"), errors);
    }
    Ok(Finding::new(
        "The equation 2λ − Gλ′ = cos x + sin x at x = 0, for G = −1 and G = 1. The integral is by the \
         midpoint rule, from ±10.",
    )
    .at_most("difference from the integral, on the finest grid", largest(finest), 1e-4)
    .table(
        &["For G = 1", "λ(0)"],
        [
            ("the line solve", line_solve(1.0, 200_000)?),
            ("the printed integral, from −5", integral(1.0, -0.5 * END)),
            ("the printed integral, from −10", integral(1.0, -END)),
        ]
        .map(|(name, value)| vec![name.into(), figure(value)]),
    )
    .plot(plot))
}
