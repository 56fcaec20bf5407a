use anyhow::Result;

use super::families::{Plant, curve, steps};
use crate::reproduce::{Claim, Finding, Plot, smallest};

pub const CLAIM: Claim = Claim {
    section: "8",
    claim: "Figure 1: with α = 1, iteration 7.29 does not settle",
    paper: "From four starts, with α = 1, the steps do not become small within 30 iterations. (Two of \
            the four printed rows are identical, which is probably a slip in copying.)",
    correction: None,
    experiment,
};

fn experiment() -> Result<Finding> {
    let (plant, mut late_steps) = (Plant::convex(0)?, Vec::new());
    let mut plot = Plot::new("α = 1", "step", "size of the step").log_y();
    for seed in 0..4 {
        let sizes = steps(plant.iteration(1.0, 100.0, seed)?, 31)?;
        plot = plot.line(format!("start {}", seed + 1), curve(&sizes));
        late_steps.extend(&sizes[5..]);
    }
    Ok(Finding::new(
        "The survey's matrices are not published. Ours are seeded, with its 30 states and 10 inputs, \
         and scaled so that the threshold 7.27 is its 270. Here M is positive semidefinite.",
    )
    .at_least("smallest of steps 5 to 30, from four starts", smallest(late_steps), 1.0)
    .at_least("predicted rate at the solution", plant.iteration(1.0, 0.0, 0)?.predicted_rate()?, 1.0)
    .plot(plot))
}
