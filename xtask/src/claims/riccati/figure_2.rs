use anyhow::{Context, Result};
use hjb_deterministic::riccati::Contraction;

use super::families::{Plant, curve, steps};
use crate::reproduce::{Claim, Finding, Plot, figure, largest};

pub const CLAIM: Claim = Claim {
    section: "8",
    claim: "Figure 2: with α = 1770.3688, iteration 7.29 reaches rounding within 15 steps",
    paper: "From four starts of norm below 6.8153, step 5 is about 4e-8, step 10 about 4e-16, and step 15 zero.",
    correction: None,
    experiment,
};

const ALPHA: f64 = 1770.3688;

fn experiment() -> Result<Finding> {
    let (plant, mut rows) = (Plant::convex(0)?, Vec::new());
    let radius =
        Contraction::new(&plant.regulator(ALPHA)?)?.radius.context("7.27 does not hold")?;
    let mut plot = Plot::new("α = 1770.3688", "step", "size of the step").log_y();
    for seed in 0..4 {
        let sizes = steps(plant.iteration(ALPHA, radius, seed)?, 16)?;
        plot = plot.line(format!("start {}", seed + 1), curve(&sizes));
        rows.push([sizes[5], sizes[10], sizes[15]]);
    }
    Ok(Finding::new(format!(
        "The plant of Figure 1, from four starts on the bound 7.28, which is {}.",
        figure(radius)
    ))
    .at_most("largest step 5", largest(rows.iter().map(|row| row[0])), 1e-6)
    .at_most("largest step 15", largest(rows.iter().map(|row| row[2])), 1e-13)
    .at_most(
        "relative distance from the solution after 15 steps",
        plant.error(ALPHA, plant.iteration(ALPHA, radius, 0)?, 15)?,
        1e-12,
    )
    .table(&["Step 5", "Step 10", "Step 15"], rows.iter().map(|row| row.map(figure).into()))
    .plot(plot))
}
