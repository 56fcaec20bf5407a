use anyhow::{Context, Result};

use super::families::{Plant, curve, steps};
use crate::reproduce::{Claim, Finding, Plot, figure, largest};

pub const CLAIM: Claim = Claim {
    section: "8",
    claim: "Figure 4: the larger the discount, the faster iteration 7.29 converges",
    paper: "From one start, the steps fall quickly at α = 250, 300, 400 and 500, and faster as α grows.",
    correction: None,
    experiment,
};

fn experiment() -> Result<Finding> {
    // Figures 3 and 4 show one plant, so it must fail at 225 and converge at 250.
    let fits = |plant: &Plant| {
        let solvable =
            |alpha| plant.regulator(alpha).is_ok_and(|regulator| regulator.solve().is_ok());
        !solvable(225.0) && solvable(250.0)
    };
    let plant =
        (0..300).flat_map(Plant::indefinite).find(fits).context("no plant is like the survey's")?;
    let mut plot = Plot::new("Four discounts", "step", "size of the step").log_y();
    let mut rows = Vec::new();
    for alpha in [250.0, 300.0, 400.0, 500.0] {
        let iteration = plant.iteration(alpha, 1.0, 0)?;
        let (rate, sizes) = (iteration.predicted_rate()?, steps(iteration, 31)?);
        plot = plot.line(format!("α = {alpha}"), curve(&sizes));
        rows.push([alpha, rate, sizes[10], sizes[30] / sizes[0]]);
    }
    Ok(Finding::new("The first plant of the indefinite family that fails at α = 225, as in Figure 3, and has a solution at 250.")
        .at_most("largest ratio of step 10 to that of the next smaller discount", largest(rows.windows(2).map(|pair| pair[1][2] / pair[0][2])), 0.5)
        .at_most("largest ratio of step 30 to the first", largest(rows.iter().map(|row| row[3])), 0.01)
        .at_most("relative distance from the solution after 100 steps at α = 300", plant.error(300.0, plant.iteration(300.0, 1.0, 0)?, 100)?, 1e-9)
        .table(&["α", "Predicted rate", "Step 10", "Step 30 over the first"], rows.iter().map(|row| row.map(figure).into()))
        .plot(plot))
}
