use anyhow::{Context, Result};
use core_linalg::dense::spectral_norm;
use hjb_deterministic::riccati::Contraction;

use super::families::{Plant, curve};
use crate::reproduce::{Claim, Finding, Plot, figure, largest};

pub const CLAIM: Claim = Claim {
    section: "7.5",
    claim: "Above the threshold 7.27, iteration 7.29 stays within the bound 7.28 and contracts",
    paper: "If α exceeds the threshold 7.27 and the start has a norm of at most ϖ, the iterates of \
            7.29 converge to P, by the factor 7.20 at each step. We read the M of 7.27 and 7.28 as its norm.",
    correction: None,
    experiment,
};

const ALPHA: f64 = 272.0;

fn experiment() -> Result<Finding> {
    let (mut norms, mut ratios, mut rates) = (Vec::new(), Vec::new(), Vec::new());
    let mut plot =
        Plot::new("Iteration 7.29 just above the threshold", "step", "distance from P").log_y();
    for seed in 0..10 {
        let plant = Plant::indefinite(seed)?;
        let regulator = plant.regulator(ALPHA)?;
        let bounds = Contraction::new(&regulator)?;
        let (radius, factor) = bounds.radius.zip(bounds.factor).context("7.27 does not hold")?;
        let (solution, mut iteration) =
            (regulator.solve()?.x, plant.iteration(ALPHA, radius, seed)?);
        let mut errors = vec![spectral_norm((iteration.current() - &solution).as_ref())?];
        while errors.len() < 200 && errors[errors.len() - 1] > 1e-8 {
            iteration.step()?;
            norms.push(spectral_norm(iteration.current())? / radius);
            errors.push(spectral_norm((iteration.current() - &solution).as_ref())?);
        }
        let observed: Vec<f64> = errors.windows(2).map(|pair| pair[1] / pair[0]).collect();
        let predicted = iteration.predicted_rate()?;
        ratios.extend(observed.iter().map(|ratio| ratio / factor));
        rates.push([observed[observed.len() - 1], predicted, factor]);
        if seed == 0 {
            let decay = |rate: f64| curve(&errors).map(move |(k, _)| (k, radius * rate.powf(k)));
            plot = plot.line("measured", curve(&errors)).dashed("the factor 7.20", decay(factor));
            plot = plot.dashed("the predicted rate", decay(predicted));
        }
    }
    Ok(Finding::new(
        "Ten plants of the indefinite family, whose threshold is 270, at α = 272, from starts of norm ϖ. \
         The exact rate is max|μ| / min|α − μ| over the closed loop's poles μ; 7.20 bounds it from above.",
    )
    .at_most("largest norm of an iterate, over ϖ", largest(norms), 1.0)
    .at_most("largest ratio of successive errors, over the factor 7.20", largest(ratios), 1.0)
    .at_most("largest gap between the last ratio and the predicted rate", largest(rates.iter().map(|r| (r[0] - r[1]).abs())), 1e-3)
    .table(&["Last ratio", "Predicted rate", "Factor 7.20"], rates[..3].iter().map(|row| row.map(figure).into()))
    .plot(plot))
}
