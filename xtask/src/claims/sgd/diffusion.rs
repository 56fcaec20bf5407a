use faer::mat;
use sgd_meanfield::{Ensemble, Function, Noise, Objective, Rates, Sde, Training};

use super::parabola;
use crate::reproduce::{Claim, Finding, Plot, figure};

pub const CLAIM: Claim = Claim {
    section: "4.3",
    claim: "The diffusion with noise u √η σ approximates SGD to weak order one",
    paper: "SGD is approximated by the diffusion 4.9, whose noise is u η σ dB.",
    correction: Some(
        "A step of SGD lasts η and has noise of variance η² Σ, so the diffusion's noise is u √η σ dB. \
         As printed, the variance is too small by a factor of η.",
    ),
    experiment,
};

const RATE: f64 = 0.01;

fn experiment() -> anyhow::Result<Finding> {
    let ensemble = Ensemble { paths: 20_000, ..Ensemble::default() };
    let sgd = ensemble.train(&Training::sgd(&parabola()?, [1.0], 500)?, &Rates::Constant(RATE))?;
    let drift = Function::trace([1], |[x]| [-x[0]])?;
    let diffuse =
        |noise| ensemble.simulate(&Sde::new(&drift, &Noise::Scalar(noise))?, [1.0], 5.0, 1000);
    let (repaired, printed) = (diffuse(RATE.sqrt())?, diffuse(RATE)?);
    let runs = [("SGD", &sgd), ("noise √η", &repaired), ("noise η, as printed", &printed)];
    let [true_variance, repaired_variance, printed_variance] =
        runs.map(|run| run.1.variance[(100, 0)]);
    let curves = runs.iter().fold(
        Plot::new("Variance over time", "time", "variance").log_y(),
        |plot, (name, run)| {
            plot.line(*name, (1..=100).map(|k| (0.05 * k as f64, run.variance[(k, 0)])))
        },
    );

    let features = mat![[1.0, 0.5], [-0.3, 1.2], [0.8, -1.0], [1.5, 0.4]];
    let objective = Objective::least_squares(features.as_ref(), &[1.0, 2.0, -1.0, 0.0], 0.0)?;
    let mut errors = Vec::new();
    for steps in [10, 20, 40, 80, 160, 320] {
        let scale = 1.0 / steps as f64;
        let end = |training: Training| training.moments(&Rates::Constant(scale), 1);
        let exact = end(Training::sgd(&objective, [0.0; 2], steps)?)?;
        let approximate = end(Training::diffusion(&objective, [0.0; 2], scale, 1.0, 1)?)?;
        errors.push((scale, (exact.loss[1] - approximate.loss[1]).abs()));
    }
    let order = (errors[4].1 / errors[5].1).log2();

    Ok(Finding::new(format!(
        "On x²/2 with unit noise and η = {RATE}, 20,000 paths end with variance {} under SGD, {} with \
         noise √η, and {} as printed. On a least-squares problem, the exact moments of SGD and of \
         the diffusion give expected losses whose gap falls with order {}.",
        figure(true_variance),
        figure(repaired_variance),
        figure(printed_variance),
        figure(order),
    ))
    .between("variance with √η over SGD's", repaired_variance / true_variance, 0.95, 1.05)
    .at_most("variance as printed over SGD's", printed_variance / true_variance, 0.02)
    .between("weak order", order, 0.95, 1.05)
    .plot(curves)
    .plot(Plot::new("Weak error", "η", "gap in E f").log_x().log_y().line("SGD against the diffusion", errors)))
}
