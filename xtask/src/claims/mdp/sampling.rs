use faer::Mat;
use mdp::{
    Approximator, Bellman, Dynamics, Evaluator, Experience, MonteCarlo, Objective, QLearning,
    TemporalDifference,
};

use super::{DISCOUNT, STATES, chain, distance, queue};
use crate::reproduce::{Claim, Finding, Plot, figure, largest, smallest};

pub const MONTE_CARLO: Claim = Claim {
    section: "2.3",
    claim: "Simulation (2.10) estimates values at points, and a kernel (2.11) extends them between",
    paper: "Mean returns at chosen points can be extrapolated by penalised least squares in a kernel's space.",
    correction: None,
    experiment: monte_carlo,
};

fn monte_carlo() -> anyhow::Result<Finding> {
    let chain = Dynamics::new(1, 0, Objective::Minimize, |x, _, stream, next| {
        next[0] = 0.8 * x[0] + 0.5 * stream.normal();
        x[0] * x[0]
    });
    let exact = |x: f64| (x * x + 0.25 * 9.0) / (1.0 - 0.9 * 0.64);
    let points = Mat::from_fn(200, 1, |i, _| (i as f64 - 99.5) / 33.0);
    let estimate = MonteCarlo { paths: 100, ..MonteCarlo::default() }.evaluate(
        &chain,
        0.9,
        points.as_ref(),
    )?;
    let sampled = || points.col(0).iter().copied().zip(estimate.values.iter().copied());
    let covered = sampled()
        .zip(&estimate.margins)
        .filter(|((x, value), margin)| (value - exact(*x)).abs() <= **margin);

    let between = Mat::from_fn(199, 1, |i, _| (i as f64 - 99.0) / 33.0);
    let fit = Approximator::Kernel { centers: 50 }
        .fit(points.as_ref(), &estimate.values)?
        .predict(between.as_ref())?;
    let fitted = || between.col(0).iter().copied().zip(fit.col(0).iter().copied());
    let error = |points: &mut dyn Iterator<Item = (f64, f64)>| {
        points.map(|(x, value)| (value - exact(x)).powi(2)).sum::<f64>().sqrt()
    };
    let plot = Plot::new("Values of x' = 0.8x + noise at a cost of x²", "x", "value")
        .dots("simulated", sampled())
        .line("kernel", fitted())
        .dashed("closed form", fitted().map(|(x, _)| (x, exact(x))));
    Ok(Finding::new("100 paths from each of 200 points, cut where the discount 0.9ⁿ reaches 1e-6.")
        .between(
            "share of the 95% intervals that hold the closed form",
            covered.count() as f64 / 200.0,
            0.9,
            0.99,
        )
        .at_least(
            "the narrowest margin, in standard errors",
            smallest(estimate.margins.iter().zip(&estimate.standard_errors).map(|(m, e)| m / e)),
            1.96,
        )
        .at_most(
            "the kernel's error between the points, over the estimates' error",
            error(&mut fitted()) / error(&mut sampled()),
            0.2,
        )
        .plot(plot))
}

pub const LEARNING: Claim = Claim {
    section: "2.3",
    claim: "Trials alone find the values when the chain is unknown (Remark 1)",
    paper: "A controller that does not know the transition probabilities can make trials instead.",
    correction: None,
    experiment: learning,
};

fn learning() -> anyhow::Result<Finding> {
    let (model, (_, values)) = (queue()?, chain()?);
    let q = Bellman::new(&model, DISCOUNT)?.q_values(&model.solve(DISCOUNT)?.values)?;
    let relative =
        |found: &[f64], exact: &[f64]| distance(found, exact) / largest(exact.iter().copied());
    let (mut rows, mut errors) = (vec![], vec![]);
    for steps in [10_000, 100_000, 1_000_000] {
        let seen = Experience::collect(&mut model.environment(20)?, &[1; STATES], steps, 0)?;
        let learn = |lambda, evaluator| {
            TemporalDifference { lambda, evaluator }.table(&seen, DISCOUNT, STATES)
        };
        let learned = QLearning { steps, ..QLearning::default() }
            .learn(&mut model.environment(20)?, DISCOUNT)?;
        errors = vec![
            relative(&learn(0.5, Evaluator::Incremental { passes: 1 })?.values, &values),
            relative(&learn(0.0, Evaluator::LeastSquares)?.values, &values),
            relative(&learned.q_values, &q),
        ];
        rows.push([steps as f64].iter().chain(&errors).map(|&value| figure(value)).collect());
    }
    Ok(Finding::new(
        "The largest error on a queue of 40 states, relative to the largest exact value.",
    )
    .at_most("the worst of the three after a million steps", largest(errors), 0.02)
    .table(&["steps", "TD(0.5)", "LSTD", "Q-learning"], rows))
}
