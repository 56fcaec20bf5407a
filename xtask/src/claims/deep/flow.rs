//! What a flow can and cannot do to its inputs.

use std::f64::consts::PI;

use anyhow::Result;
use core_linalg::random::Stream;
use deep_control::{
    Activation, Architecture, Flow, Loss, Mat, Objective, Problem, Scheme, Stage, Trainer,
};

use super::{decay, graph, mean_square, misses, slope_error};
use crate::reproduce::{Claim, Finding, Plot};

pub const SEPARATION: Claim = Claim {
    section: "slides",
    claim: "A trained flow pulls two classes apart until a line separates them",
    paper: "The slides pose classification as the control of all samples at once by z' = σ(A(t) z + b(t)).",
    correction: None,
    experiment: separation,
};

pub const LIFT: Claim = Claim {
    section: "slides",
    claim: "A flow needs a lift and a read-out to approximate every function",
    paper: "The slides' problem 6 keeps the state at the width of the input, and compares it with the target directly.",
    correction: Some(
        "A flow is a homeomorphism, so in one dimension it is increasing. Its mean squared error on the sine over [-π, π] is at least 0.0609.",
    ),
    experiment: lift,
};

const SAMPLES: usize = 120;

/// Two interlocking half circles, and the class of each point.
fn moons(seed: u64) -> (Mat<f64>, Vec<usize>) {
    let mut stream = Stream::new(seed, 0);
    let classes: Vec<usize> = (0..SAMPLES).map(|s| s % 2).collect();
    let angles: Vec<f64> = (0..SAMPLES).map(|_| stream.between(0.0, PI)).collect();
    let points = Mat::from_fn(SAMPLES, 2, |s, j| {
        let arc = [angles[s].cos() - 0.5, angles[s].sin() - 0.25][j];
        [1.0, -1.0][classes[s]] * arc + 0.05 * stream.normal()
    });
    (points, classes)
}

fn separation() -> Result<Finding> {
    let ((x, classes), (fresh, _)) = (moons(0), moons(1));
    let objective = Objective { loss: Loss::CrossEntropy, smoothness: 1e-4, ..decay(1e-4) };
    let problem = Problem::classification(x.as_ref(), &classes)?.with_objective(objective)?;
    let flow = Flow { horizon: 4.0, ..Flow::resnet(Activation::Tanh, 20) };
    let architecture = Architecture::new(2, [Stage::Flow(flow), Stage::linear(2)])?;
    let network = Trainer::default().fit(&architecture, &problem)?.network;
    let states = network.states(fresh.as_ref())?;

    // The share of fresh points on the right side of the best line for the training points.
    let separated = |train: &Mat<f64>, test: &Mat<f64>| -> Result<f64> {
        let line = Architecture::new(2, [Stage::linear(2)])?;
        let fit =
            Trainer::default().fit(&line, &Problem::classification(train.as_ref(), &classes)?)?;
        let odds = fit.network.probabilities(test.as_ref())?;
        Ok((0..SAMPLES).filter(|&s| odds[(s, classes[s])] > 0.5).count() as f64 / SAMPLES as f64)
    };
    let mut finding = Finding::new("A ResNet of width two with twenty layers and a linear read-out is trained on two interlocking half circles. The pictures follow fresh points.")
        .at_most("relative error of the adjoint's slope", slope_error(&problem, &architecture)?, 1e-4)
        .at_most("share that a line classifies at the start", separated(&x, &fresh)?, 0.92)
        .at_least("share that a line classifies at the end", separated(&network.states(x.as_ref())?[20], &states[20])?, 0.97);

    let (names, point) = (["first class", "second class"], |k: usize, s: usize| {
        (states[k][(s, 0)], states[k][(s, 1)])
    });
    let scatter = |plot: Plot, k: usize| {
        (0..2).fold(plot, |plot, class| {
            plot.dots(names[class], (class..SAMPLES).step_by(2).map(|s| point(k, s)))
        })
    };
    for k in [0, 10] {
        finding = finding.plot(scatter(Plot::new(format!("Before layer {k}"), "z1", "z2"), k));
    }
    let paths = (0..SAMPLES / 4)
        .fold(Plot::new("Paths, and where they end", "z1", "z2"), |plot, s| {
            plot.line(names[classes[s]], (0..=20).map(|k| point(k, s)))
        });
    Ok(finding.plot(scatter(paths, 20)))
}

fn lift() -> Result<Finding> {
    let ([x, y], test) = (graph(101, -PI, PI, f64::sin), graph(2001, -PI, PI, f64::sin));
    let problem = Problem::new(x.as_ref(), y.as_ref())?.with_objective(decay(1e-4))?;
    let flow = Flow { horizon: 4.0, scheme: Scheme::Heun, ..Flow::resnet(Activation::Tanh, 64) };
    let mut plot = Plot::new("Fits of the sine", "x", "output");
    let mut errors = Vec::new();
    for (name, architecture) in [
        ("the flow alone", Architecture::new(1, [Stage::Flow(flow.clone())])?),
        ("lifted to width four", Architecture::residual(1, &[4], 1, &flow)?),
    ] {
        let trainer = Trainer { iterations: Some(400), ..Trainer::default() };
        let network = trainer.fit(&architecture, &problem)?.network;
        errors.push(mean_square(&misses(&network, &test)?));
        let outputs = network.predict(x.as_ref())?;
        plot = plot.line(name, (0..x.nrows()).map(|s| (x[(s, 0)], outputs[(s, 0)])));
    }
    Ok(Finding::new("64 steps of Heun's method, trained by L-BFGS with and without a lift. The steps are short because long ones can fold the line, which a flow cannot.")
        .between("mean squared error of the flow alone", errors[0], 0.0609, 0.1)
        .at_most("mean squared error with the lift", errors[1], 1e-3)
        .plot(plot.dashed("sine", (0..x.nrows()).map(|s| (x[(s, 0)], y[(s, 0)])))))
}
