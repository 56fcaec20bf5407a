use faer::Mat;
use mdp::{
    Actions, Approximator, Dynamics, FittedIteration, FittedMethod, MonteCarlo, Objective, Policy,
    Simulator,
};

use crate::reproduce::{Claim, Finding, figure, largest};

pub const CLAIM: Claim = Claim {
    section: "2.4",
    claim: "Gradient steps on the action, with fitted values, find the optimal feedback",
    paper: "The minimum over actions can be replaced by a gradient step with a line search (2.23 to 2.25).",
    correction: None,
    experiment,
};

fn experiment() -> anyhow::Result<Finding> {
    let (drift, discount) = (1.1, 0.9);
    let plant = Dynamics::new(1, 1, Objective::Minimize, |x, a, stream, next| {
        next[0] = drift * x[0] + a[0] + 0.2 * stream.normal();
        x[0] * x[0] + a[0] * a[0]
    });
    // The positive root of the Riccati equation αP² + (1 − α − α·drift²)P − 1 = 0.
    let linear: f64 = 1.0 - discount - discount * drift * drift;
    let curvature = ((linear * linear + 4.0 * discount).sqrt() - linear) / (2.0 * discount);
    let gain = discount * curvature * drift / (1.0 + discount * curvature);

    let (states, starts) = (
        Mat::from_fn(200, 1, |i, _| (i as f64 - 99.5) / 40.0),
        Mat::from_fn(5, 1, |i, _| 0.75 * i as f64 - 1.5),
    );
    let cost = |policy: &dyn Policy| {
        let paths = MonteCarlo { paths: 400, ..MonteCarlo::default() };
        anyhow::Ok(
            paths
                .evaluate(&plant.under(policy), discount, starts.as_ref())?
                .values
                .iter()
                .sum::<f64>(),
        )
    };
    let optimal = cost(&|x: &[f64], action: &mut [f64]| action[0] = -gain * x[0])?;
    let value = |x: f64| curvature * (x * x + 0.04 * discount / (1.0 - discount));
    let (mut rows, mut gaps, mut errors) = (vec![], vec![], vec![]);
    for (space, approximator) in [
        ("quadratic", Approximator::Polynomial { degree: 2 }),
        ("kernel", Approximator::Kernel { centers: 30 }),
    ] {
        for (name, method) in [
            ("value iteration", FittedMethod::ValueIteration),
            ("policy iteration", FittedMethod::PolicyIteration),
            ("one step a sweep (2.25)", FittedMethod::Gradient),
        ] {
            let settings = FittedIteration {
                approximator: approximator.clone(),
                method,
                ..FittedIteration::default()
            };
            let found =
                settings.solve(&plant, &Actions::unbounded(1), discount, states.as_ref())?;
            let gap = 100.0 * (cost(&found.policy)? / optimal - 1.0);
            rows.push(vec![space.into(), name.into(), found.iterations.to_string(), figure(gap)]);
            gaps.push(gap);
            let fitted = found.value.predict(starts.as_ref())?;
            errors.extend((0..5).map(|s| (fitted[(s, 0)] / value(starts[(s, 0)]) - 1.0).abs()));
        }
    }
    Ok(Finding::new("x' = 1.1x + a + noise at a cost of x² + a², with α = 0.9. Each policy meets the same noise as the closed form's.")
        .at_most("the largest excess cost, in percent", largest(gaps), 1.0)
        .at_most("the largest relative error of a fitted value", largest(errors), 0.15)
        .table(&["values", "method", "iterations", "excess cost, %"], rows))
}
