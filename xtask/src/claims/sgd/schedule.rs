use sgd_meanfield::{Rates, Training, Tuner};

use super::parabola;
use crate::reproduce::{Claim, Finding, Plot, figure};

pub const CLAIM: Claim = Claim {
    section: "4.2",
    claim: "SGD is a controlled Markov chain, and its best learning rates can be computed",
    paper: "The step sizes of SGD are the control of a Markov chain, and may depend on its past.",
    correction: None,
    experiment,
};

const STEPS: usize = 50;
const CEILING: f64 = 0.25;

fn experiment() -> anyhow::Result<Finding> {
    let training = Training::sgd(&parabola()?, [1.0], STEPS)?;
    let tuner = Tuner { max_rate: CEILING, paths: Some(4096), ..Tuner::default() };
    let exact = tuner.schedule(&training)?;
    let found = Tuner { closed_form: false, ..tuner.clone() }.schedule(&training)?;
    let feedback = tuner.feedback(&training)?.evidence.criterion.value;
    let loss = |rates| training.moments(&rates, 1).map(|moments| moments.loss[1]);
    let constant = loss(Rates::Constant(found.evidence.constant_rate))?;
    let (best, reached) =
        (loss(Rates::Schedule(exact.rates.clone()))?, loss(Rates::Schedule(found.rates.clone()))?);

    let nudged = |by: f64| {
        let rates = (0..STEPS).map(|step| if step == 0 { 0.05 + by } else { 0.05 });
        tuner.sensitivity(&training, &Rates::Schedule(rates.collect()))
    };
    let quotient = (nudged(1e-5)?.criterion.value - nudged(-1e-5)?.criterion.value) / 2e-5;
    let adjoint_error = (nudged(0.0)?.gradient[0] / quotient - 1.0).abs();
    let points = |rates: Vec<f64>| (0..).map(f64::from).zip(rates);
    Ok(Finding::new(format!(
        "{STEPS} steps on x²/2 with unit gradient noise, from x = 1, at rates up to {CEILING}. The \
         expected final loss is {} at the best constant rate, {} under the closed-form schedule, {} \
         under the schedule that the adjoint finds on 4096 particles, and {} under a feedback on \
         the path and the ensemble's mean. The last is measured on fresh paths; the others are exact.",
        figure(constant),
        figure(best),
        figure(reached),
        figure(feedback),
    ))
    .at_most("relative error of the adjoint's slope in the first rate", adjoint_error, 1e-6)
    .between("loss by the adjoint over the closed form's", reached / best, 1.0, 1.02)
    .at_most("best schedule's loss over the best constant's", best / constant, 0.7)
    .at_most("feedback's loss over the best schedule's", feedback / best, 0.8)
    .plot(
        Plot::new("The best schedule", "step", "learning rate")
            .dashed("closed form", points(exact.rates))
            .dots("adjoint on particles", points(found.rates)),
    ))
}
