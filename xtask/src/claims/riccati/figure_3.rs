use anyhow::Result;

use super::families::{Plant, curve, steps};
use crate::reproduce::{Claim, Finding, Plot, figure, largest, smallest};

pub const CLAIM: Claim = Claim {
    section: "8",
    claim: "Figure 3: the threshold 7.27 is nearly sharp for some indefinite costs, and far from sharp for convex ones",
    paper: "With a threshold of 270, the iteration has not converged after 10,000 steps at α = 225, \
            which is taken to show that the condition is close to necessary.",
    correction: Some(
        "One plant cannot show that. The failure reproduces when M is mostly negative, where the \
         equation has no real solution at all. With M positive semidefinite the iteration converges \
         far below the threshold.",
    ),
    experiment,
};

const DRAWS: u64 = 30;

/// The discount at which the solution begins to exist and to attract, by bisection.
fn true_threshold(plant: &Plant) -> Result<f64> {
    let (mut low, mut high) = (0.0, 270.0);
    for _ in 0..9 {
        let alpha = f64::midpoint(low, high);
        let attracts =
            plant.iteration(alpha, 0.0, 0)?.predicted_rate().is_ok_and(|rate| rate < 1.0);
        *(if attracts { &mut high } else { &mut low }) = alpha;
    }
    Ok(high)
}

fn experiment() -> Result<Finding> {
    let draw =
        |family: fn(u64) -> Result<Plant>| (0..DRAWS).map(family).collect::<Result<Vec<_>>>();
    let (convex, indefinite) = (draw(Plant::convex)?, draw(Plant::indefinite)?);
    let thresholds =
        |plants: &[Plant]| plants.iter().map(true_threshold).collect::<Result<Vec<_>>>();
    let (low, high) = (thresholds(&convex)?, thresholds(&indefinite)?);
    let settled = |plants: &[Plant], alpha| -> Result<f64> {
        plants
            .iter()
            .map(|plant| Ok(f64::from(plant.iteration(alpha, 0.0, 0)?.solve(1e-10, 500).is_ok())))
            .sum()
    };
    let failing = steps(indefinite[0].iteration(225.0, 1.0, 0)?, 10_000)?;
    let converging = steps(convex[0].iteration(225.0, 1.0, 0)?, 60)?;
    let unsolvable =
        indefinite.iter().map(|plant| Ok(f64::from(plant.regulator(225.0)?.solve().is_err())));
    let range = |all: &[f64]| {
        format!(
            "{} to {}",
            figure(smallest(all.to_vec()).round()),
            figure(largest(all.to_vec()).round())
        )
    };
    Ok(Finding::new(format!(
        "Thirty plants of each of two families, all with the threshold 270. The discount that the \
         iteration truly needs is {} with M positive semidefinite, and {} with M indefinite, of \
         which {} converge at α = 250.",
        range(&low),
        range(&high),
        settled(&indefinite, 250.0)?
    ))
    .at_least(
        "indefinite M: smallest of steps 9,000 to 10,000 at α = 225",
        smallest(failing[9000..].to_vec()),
        0.1,
    )
    .at_least(
        "indefinite M: plants with no stabilising solution at α = 225",
        unsolvable.sum::<Result<f64>>()?,
        25.0,
    )
    .between("indefinite M: largest true threshold", largest(high.clone()), 225.0, 269.0)
    .at_least(
        "semidefinite M: plants that converge at α = 225, against the paper's inference",
        settled(&convex, 225.0)?,
        DRAWS as f64,
    )
    .at_least("semidefinite M: smallest true threshold", smallest(low.clone()), 10.0)
    .at_most("semidefinite M: largest true threshold", largest(low.clone()), 135.0)
    .plot(
        Plot::new("α = 225", "step", "size of the step")
            .log_y()
            .line("M indefinite", curve(&failing[..200]))
            .line("M semidefinite", curve(&converging)),
    )
    .plot(
        Plot::new("The discount that 7.29 truly needs", "plant", "α")
            .dots("M indefinite", curve(&high))
            .dots("M semidefinite", curve(&low))
            .dashed("the threshold 7.27", [(0.0, 270.0), (DRAWS as f64 - 1.0, 270.0)]),
    ))
}
