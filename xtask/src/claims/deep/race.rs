//! Every trainer on one problem, at equal work.

use anyhow::Result;
use deep_control::{Activation, Architecture, Flow, Method, Problem, Trainer};

use super::{decay, graph, however_it_ended, slope_error};
use crate::reproduce::{Claim, Finding, Plot, figure, smallest};

pub const CLAIM: Claim = Claim {
    section: "3.3",
    claim: "The maximum principle can train a network, but L-BFGS on the discrete adjoint gets further for the same work",
    paper: "The survey proposes successive approximations and the slides a shooting method, as alternatives to gradient descent. Neither compares them.",
    correction: None,
    experiment,
};

/// The work allowed, in gradients on all samples.
const BUDGET: usize = 4000;

fn experiment() -> Result<Finding> {
    let [x, y] = graph(32, -3.0, 3.0, f64::sin);
    let architecture = Architecture::residual(1, &[4], 1, &Flow::resnet(Activation::Tanh, 6))?;
    let problem = Problem::new(x.as_ref(), y.as_ref())?.with_objective(decay(1e-5))?;
    let mut plot = Plot::new("The race", "gradients' worth of work", "objective").log_x().log_y();
    let (mut rows, mut reached, mut start) = (Vec::new(), Vec::new(), f64::NAN);
    let entrants = [
        (Method::Lbfgs, BUDGET),
        (Method::Adam, BUDGET),
        (Method::Sgd, BUDGET),
        (Method::Msa, 100),
        (Method::ExtendedMsa, 150),
        (Method::Shooting, 20),
    ];
    for (method, iterations) in entrants {
        let trainer = Trainer {
            method,
            iterations: Some(iterations),
            batch_size: Some(8),
            ..Trainer::default()
        };
        let fit = however_it_ended(trainer.fit(&architecture, &problem))?;
        let within = fit.history.iter().filter(|record| record.passes <= BUDGET as f64);
        let best = smallest(within.clone().map(|record| record.objective));
        let last = fit.history[fit.iterations()];
        let figures = [best, (within.count() - 1) as f64, last.objective, last.passes].map(figure);
        rows.push([&[method.name().into()][..], &figures, &[fit.stop.name().into()]].concat());
        let stride = fit.history.len().div_ceil(400);
        let points = fit
            .history
            .iter()
            .step_by(stride)
            .map(|record| (record.passes.max(1.0), record.objective.min(1e3)));
        plot = plot.line(method.name(), points);
        reached.push(best);
        start = fit.history[0].objective;
    }
    let header = [
        "method",
        "objective within the budget",
        "iterations within it",
        "objective at the end",
        "work at the end",
        "ending",
    ];
    Ok(Finding::new(format!(
        "Each method, untuned and from the same weights, fits a sine at 32 points with a ResNet of \
         width four. The budget is the work of {BUDGET} gradients, counted in passes through layers."
    ))
    .at_most("relative error of the adjoint's slope", slope_error(&problem, &architecture)?, 1e-4)
    .at_most("extended successive approximations, over the start", reached[4] / start, 0.2)
    .at_most("shooting, over the start", reached[5] / start, 0.5)
    .at_most("the worse of Adam and SGD, over the start", reached[1].max(reached[2]) / start, 0.05)
    .at_least("the better of extended approximations and shooting, over L-BFGS", reached[4].min(reached[5]) / reached[0], 2.0)
    .at_least("the better of Adam and SGD, over L-BFGS", reached[1].min(reached[2]) / reached[0], 1.0)
    .table(&header, rows)
    .plot(plot))
}
