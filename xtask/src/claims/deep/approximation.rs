//! Approximation error against width and against depth.

use std::f64::consts::PI;

use anyhow::Result;
use deep_control::{Activation, Architecture, Mat, Network, Problem, Stage, Trainer};

use super::{decay, graph, mean_square, misses};
use crate::reproduce::{Claim, Finding, Plot, figure, largest};

pub const WIDTH: Claim = Claim {
    section: "3.1",
    claim: "With one hidden layer, the approximation error falls as the width grows",
    paper: "Equations 3.2 and 3.3 define the shallow network, and the slides quote Cybenko's theorem: such networks are dense in the continuous functions.",
    correction: None,
    experiment: width,
};

pub const DEPTH: Claim = Claim {
    section: "3.2",
    claim: "At a fixed width, trained networks of two to four layers have a fraction of the error of one layer",
    paper: "Equations 3.5 to 3.7 compose several layers, as a generalisation of the shallow network.",
    correction: None,
    experiment: depth,
};

pub const NARROW: Claim = Claim {
    section: "slides",
    claim: "ReLU networks of width at most d + 3 approximate a continuous function, at a depth that grows with its roughness",
    paper: "The slides quote Hanin's theorem with the depth 2 d! / w(ε)^d, where w is the modulus of continuity.",
    correction: Some(
        "w must be the inverse of the modulus. As printed, a rougher function would need less depth.",
    ),
    experiment: narrow,
};

/// The root mean square error between the training points, from the best of eight starts.
fn trained_error(hidden: &[usize]) -> Result<f64> {
    let wave = |x: f64| (3.0 * PI * x).sin() * (1.0 + x) / 2.0;
    let ([x, y], test) = (graph(96, -1.0, 1.0, wave), graph(501, -1.0, 1.0, wave));
    let architecture = Architecture::plain(1, hidden, 1, Activation::Tanh)?;
    let problem = Problem::new(x.as_ref(), y.as_ref())?.with_objective(decay(1e-7))?;
    let mut best = f64::INFINITY;
    for seed in 0..8 {
        let trainer = Trainer { iterations: Some(2000), seed, ..Trainer::default() };
        let fit = trainer.fit(&architecture, &problem)?;
        best = best.min(mean_square(&misses(&fit.network, &test)?).sqrt());
    }
    Ok(best)
}

const TRAINING: &str =
    "fit sin(3πx)(1 + x)/2 on [-1, 1], each by 2000 steps of L-BFGS from the best of eight starts.";

/// The error at each of `sizes`, and its plot.
fn sweep(
    what: &str,
    sizes: [usize; 4],
    hidden: fn(usize) -> Vec<usize>,
) -> Result<(Vec<f64>, Plot)> {
    let errors: Vec<f64> =
        sizes.iter().map(|&size| trained_error(&hidden(size))).collect::<Result<_>>()?;
    let points = sizes.iter().map(|&size| size as f64).zip(errors.clone());
    let plot = Plot::new(format!("Error against {what}"), what, "root mean square error");
    Ok((errors, plot.log_y().line("trained", points)))
}

fn width() -> Result<Finding> {
    let (errors, plot) = sweep("width", [1, 3, 6, 16], |width| vec![width])?;
    let ratios = errors.windows(2).map(|pair| pair[1] / pair[0]);
    Ok(Finding::new(format!("Networks of 1, 3, 6 and 16 tanh units {TRAINING}"))
        .at_most("largest ratio of an error to the one before", largest(ratios), 0.7)
        .at_most("last error over first", errors[3] / errors[0], 0.01)
        .plot(plot))
}

fn depth() -> Result<Finding> {
    let (errors, plot) = sweep("depth", [1, 2, 3, 4], |depth| vec![3; depth])?;
    let deeper = largest(errors[1..].iter().copied());
    Ok(Finding::new(format!(
        "Networks of one to four layers of three tanh units {TRAINING} A steady fall with depth \
         is not reproduced by training, and is not checked here: past two layers training limits the \
         error, and a deeper network can end worse. It does fall steadily in the narrow networks of \
         the slides, which are built and not trained."
    ))
    .at_most(
        "largest error of the deeper networks, over that of one layer",
        deeper / errors[0],
        0.2,
    )
    .table(
        &["Layers", "Error"],
        (1..).zip(errors).map(|(layers, error)| vec![format!("{layers}"), figure(error)]),
    )
    .plot(plot))
}

/// A ReLU network of width three that interpolates a positive `function` on [0, 1] at `depth + 1`
/// knots. Its units carry `x`, the hinge at one knot, and the sum of the hinges so far.
fn interpolant(function: impl Fn(f64) -> f64, depth: usize) -> Result<Network> {
    let knot = |k: usize| k as f64 / depth as f64;
    let slope = |k: usize| (function(knot(k + 1)) - function(knot(k))) * depth as f64;
    let bend = |k: usize| slope(k) - if k == 0 { 0.0 } else { slope(k - 1) };
    // Raised by this much, no partial sum is cut off by the ReLU.
    let floor = largest((0..depth).map(|k| slope(k).abs()));
    let mut parameters = vec![1.0, 1.0, 0.0, 0.0, 0.0, function(0.0) + floor];
    for k in 1..depth {
        parameters.extend([
            1.0,
            0.0,
            0.0,
            1.0,
            0.0,
            0.0,
            0.0,
            bend(k - 1),
            1.0,
            0.0,
            -knot(k),
            0.0,
        ]);
    }
    parameters.extend([0.0, bend(depth - 1), 1.0, -floor]);
    let hidden = vec![Stage::Dense { outputs: 3, activation: Activation::Relu }; depth];
    let architecture = Architecture::new(1, hidden.into_iter().chain([Stage::linear(1)]))?;
    Ok(Network::new(&architecture, parameters)?)
}

fn narrow() -> Result<Finding> {
    const TOLERANCE: f64 = 0.05;
    let error = |frequency: f64, depth: f64| -> Result<f64> {
        let function = |x: f64| (frequency * x).sin().abs();
        let test: [Mat<f64>; 2] = graph(2001, 0.0, 1.0, function);
        Ok(misses(&interpolant(function, depth.ceil() as usize)?, &test)?.norm_max())
    };
    let mut plot = Plot::new("Width three", "depth", "largest error").log_x().log_y();
    let (mut corrected, mut printed) = (Vec::new(), Vec::new());
    for frequency in [4.0, 16.0] {
        // The modulus of |sin kx| at δ is about kδ, and its inverse at ε about ε/k.
        corrected.push(error(frequency, 2.0 * frequency / TOLERANCE)?);
        printed.push(error(frequency, 2.0 / (frequency * TOLERANCE))?);
        let depths = (2..10).map(|power| f64::from(1 << power));
        let points: Result<Vec<_>> =
            depths.map(|depth| Ok((depth, error(frequency, depth)?))).collect();
        plot = plot.line(format!("|sin {frequency}x|"), points?);
    }
    let measured = "Networks of width three are built, a layer for each knot, to interpolate \
                    |sin kx| on [0, 1] for k = 4 and 16. The aim is an error of 0.05.";
    Ok(Finding::new(measured)
        .at_most(
            "error at depth 512 over that at depth 16, k = 16",
            error(16.0, 512.0)? / error(16.0, 16.0)?,
            0.1,
        )
        .at_most("largest error at the corrected depth", largest(corrected), TOLERANCE)
        .at_least("error at the printed depth, k = 16", printed[1], 2.0 * TOLERANCE)
        .plot(plot))
}
