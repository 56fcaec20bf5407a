use sgd_meanfield::{Criterion, Ensemble, Rates, Training, Tuner};

use super::parabola;
use crate::reproduce::{Claim, Finding, Plot, figure};

pub const CLAIM: Claim = Claim {
    section: "4.3",
    claim: "The mean-field criterion finds the minimiser only with a term in the loss",
    paper: "With the rate bounded below, least variance (4.4, 4.10) is said to locate the minimiser.",
    correction: Some(
        "The variance is least when paths barely move, so they stop far from the minimiser. \
         Minimise the variance plus a multiple of E f.",
    ),
    experiment,
};

fn experiment() -> anyhow::Result<Finding> {
    let diffusion = |steps| Training::diffusion(&parabola()?, [1.0], 0.1, 5.0, steps);
    let (training, fine) = (diffusion(100)?, diffusion(1600)?);
    let tuner = |loss| Tuner {
        max_rate: 0.1,
        min_rate: 0.01,
        criterion: Criterion { loss, variance: 1.0 },
        paths: Some(2048),
        ..Tuner::default()
    };
    let cases = [
        ("variance alone, schedule", Rates::Schedule(tuner(0.0).schedule(&training)?.rates)),
        ("variance alone, feedback", Rates::Feedback(tuner(0.0).feedback(&training)?.rates)),
        ("variance + 10 E f, schedule", Rates::Schedule(tuner(10.0).schedule(&training)?.rates)),
    ];
    let (mut plot, mut ends) = (Plot::new("Distance to the minimiser", "time", "E X"), Vec::new());
    for (name, rates) in &cases {
        // The feedback is so steep that its early variance needs finer steps than it was tuned on.
        let training = if matches!(rates, Rates::Feedback(_)) { &fine } else { &training };
        let run = Ensemble { seed: 1, ..Ensemble::default() }.train(training, rates)?;
        plot = plot.line(*name, run.times.iter().copied().zip(run.mean.col(0).iter().copied()));
        ends.push([run.mean[(100, 0)], run.variance[(100, 0)], run.loss[0].value]);
    }
    let rows = cases
        .iter()
        .zip(&ends)
        .map(|(case, end)| [vec![case.0.into()], end.map(figure).to_vec()].concat());

    Ok(Finding::new(
        "The diffusion on x²/2 with unit noise, from x = 1 to time 5, with η = 0.1 and u from 0.1 to 1. \
         Each optimum is run on 10,000 fresh paths. The minimiser is 0.",
    )
    .between("mean under the least-variance schedule, which is e^(−1/2)", ends[0][0], 0.6, 0.613)
    .between("its variance, which is (1 − 1/e) / 200", ends[0][1], 0.003, 0.0033)
    .at_most("variance with feedback over that of the schedule", ends[1][1] / ends[0][1], 0.4)
    .at_least("mean under the least-variance feedback", ends[1][0], 0.3)
    .at_most("mean with the loss in the criterion", ends[2][0], 0.1)
    .table(&["criterion", "mean", "variance", "E f"], rows)
    .plot(plot))
}
