//! Approximation error against width and against depth.

use std::f64::consts::PI;

use anyhow::Result;
use deep_control::{Activation, Architecture, Fit, Mat, Network, Problem, Stage, Trainer};

use super::{decay, graph, mean_square, misses};
use crate::reproduce::{Claim, Finding, Plot, largest};

pub const WIDTH: Claim = Claim {
    section: "3.1",
    claim: "With one hidden layer, the approximation error falls as the width grows",
    paper: "Equations 3.2 and 3.3 define the shallow network, and the slides quote Cybenko's theorem: such networks are dense in the continuous functions.",
    correction: None,
    experiment: width,
};

pub const DEPTH: Claim = Claim {
    section: "3.2",
    claim: "At a fixed width, the error on a function that one layer cannot fit falls with each of three more",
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

fn wave(turns: f64, count: usize) -> [Mat<f64>; 2] {
    graph(count, -1.0, 1.0, |x| (turns * PI * x).sin() * (1.0 + x) / 2.0)
}

const TRAINING: &str = "on [-1, 1], each by 2000 steps of L-BFGS from the best of eight starts.";

/// The network of least objective from eight random starts, and from `grown`.
fn trained(turns: f64, hidden: &[usize], grown: Option<Vec<f64>>) -> Result<Network> {
    let ([x, y], architecture) =
        (wave(turns, 128), Architecture::plain(1, hidden, 1, Activation::Tanh)?);
    let problem = Problem::new(x.as_ref(), y.as_ref())?.with_objective(decay(1e-7))?;
    let trainer = |seed| Trainer { iterations: Some(2000), seed, ..Trainer::default() };
    let fits = (0..8).map(|seed| trainer(seed).fit(&architecture, &problem));
    let mut fits: Vec<Fit> = fits.collect::<Result<_, _>>()?;
    if let Some(parameters) = grown {
        fits.push(trainer(0).resume(&fits[0].network.with_parameters(parameters)?, &problem)?);
    }
    let end = |fit: &Fit| fit.history[fit.iterations()].objective;
    fits.sort_by(|a, b| end(a).total_cmp(&end(b)));
    Ok(fits.swap_remove(0).network)
}

/// The root mean square error of each network between the training points, and its plot.
fn errors(what: &str, turns: f64, networks: &[(usize, Network)]) -> Result<(Vec<f64>, Plot)> {
    let error = |network| Ok(mean_square(&misses(network, &wave(turns, 501))?).sqrt());
    let errors: Vec<f64> = networks.iter().map(|pair| error(&pair.1)).collect::<Result<_>>()?;
    let points = networks.iter().map(|pair| pair.0 as f64).zip(errors.clone());
    let plot = Plot::new(format!("Error against {what}"), what, "root mean square error");
    Ok((errors, plot.log_y().line("trained", points)))
}

fn largest_ratio(errors: &[f64]) -> f64 {
    largest(errors.windows(2).map(|pair| pair[1] / pair[0]))
}

fn width() -> Result<Finding> {
    let networks =
        [1, 3, 6, 16].into_iter().map(|width| Ok((width, trained(3.0, &[width], None)?)));
    let (errors, plot) = errors("width", 3.0, &networks.collect::<Result<Vec<_>>>()?)?;
    let measured =
        format!("Networks of 1, 3, 6 and 16 tanh units fit sin(3πx)(1 + x)/2 {TRAINING}");
    Ok(Finding::new(measured)
        .at_most("largest ratio of an error to the one before", largest_ratio(&errors), 0.7)
        .at_most("last error over first", errors[3] / errors[0], 0.01)
        .plot(plot))
}

/// The parameters of a network of width three, with one more layer that all but does nothing:
/// `tanh(εz) / ε` is nearly `z`.
fn deepened(network: &Network) -> Vec<f64> {
    const EPSILON: f64 = 0.2;
    let (hidden, read_out) = network.parameters().split_at(network.parameters().len() - 4);
    let layer = (0..12).map(|i| if i < 9 && i % 4 == 0 { EPSILON } else { 0.0 });
    let weights = read_out[..3].iter().map(|weight| weight / EPSILON);
    hidden.iter().copied().chain(layer).chain(weights).chain([read_out[3]]).collect()
}

fn depth() -> Result<Finding> {
    let mut networks: Vec<(usize, Network)> = Vec::new();
    for depth in 1..=4 {
        let grown = networks.last().map(|shallower| deepened(&shallower.1));
        networks.push((depth, trained(5.0, &vec![3; depth], grown)?));
    }
    let (errors, plot) = errors("depth", 5.0, &networks)?;
    Ok(Finding::new(format!(
        "Networks of one to four layers of three tanh units fit sin(5πx)(1 + x)/2 {TRAINING} A ninth \
         start is the network before, with a layer added that all but does nothing. The fall is no \
         law: on sin 3πx, which two layers already fit, training limits the error and a deeper \
         network can end worse."
    ))
    .at_most("largest ratio of an error to the one before", largest_ratio(&errors), 1.0)
    .at_most("last error over first", errors[3] / errors[0], 0.35)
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
