//! The slides' account of supervised learning: equations 1 to 3, and the rule for classes.

use anyhow::Result;
use deep_control::{Activation, Architecture, Mat, Network, Problem, Stage, Trainer};

use super::{decay, graph, mean_square, misses};
use crate::reproduce::{Claim, Finding, Plot, largest, smallest};

pub const PENALTY: Claim = Claim {
    section: "slides",
    claim: "A heavier penalty trades the fit for smaller weights, and for a network that is more stable",
    paper: "Equation 1 adds α times a convex penalty to the squared misfit. The slides ask how stability under perturbed data can be measured.",
    correction: None,
    experiment: penalty,
};

pub const CLASSIFIER: Claim = Claim {
    section: "slides",
    claim: "A network fitted to two numeric labels classifies by the nearer one",
    paper: "The slides answer c₀ where the output is at most the midpoint of c₀ and c₁, and c₁ elsewhere.",
    correction: Some("That is right only if c₀ < c₁. Otherwise it swaps the classes."),
    experiment: classifier,
};

pub const DESCENT: Claim = Claim {
    section: "slides",
    claim: "Steps on one random sample train a network for a fraction of the work of full gradients, down to a floor that their rate sets",
    paper: "Equation 2 writes the objective as a sum over the samples. The slides step along the gradient of all of it, or of one term that is drawn uniformly.",
    correction: None,
    experiment: descent,
};

pub const LAST_LAYER: Claim = Claim {
    section: "slides",
    claim: "The last layer of a plain network needs an activation of its own",
    paper: "Equation 3 applies σ in every layer, the last included.",
    correction: Some(
        "That confines the outputs to the range of σ. By default the last layer is linear.",
    ),
    experiment: last_layer,
};

fn shallow(width: usize) -> Result<Architecture> {
    Ok(Architecture::plain(1, &[width], 1, Activation::Tanh)?)
}

fn penalty() -> Result<Finding> {
    let data = graph(60, -3.0, 3.0, |x| (2.0 * x).sin());
    let (alphas, mut rows, mut gaps) = ([1e-6, 1e-4, 1e-2], Vec::new(), Vec::new());
    for alpha in alphas {
        let problem =
            Problem::new(data[0].as_ref(), data[1].as_ref())?.with_objective(decay(alpha))?;
        let network = Trainer::default().fit(&shallow(8)?, &problem)?.network;
        let size: f64 = network.parameters().iter().map(|theta| theta * theta).sum();
        let [x, _] = graph(601, -3.0, 3.0, |_| 0.0);
        let outputs = network.predict(x.as_ref())?;
        let slope =
            largest((0..600).map(|s| 100.0 * (outputs[(s + 1, 0)] - outputs[(s, 0)]).abs()));
        let bare = Network::new(network.architecture(), network.parameters().to_vec())?;
        gaps.push(
            (problem.value(&bare)? - mean_square(&misses(&bare, &data)?)) / (alpha * size) - 1.0,
        );
        rows.push([
            mean_square(&misses(&network, &data)?),
            size,
            network.lipschitz_bound()?,
            slope,
        ]);
    }
    let ratios = |column: usize| rows.windows(2).map(move |pair| pair[1][column] / pair[0][column]);
    let mut plot = Plot::new("The price of the penalty", "α", "value").log_x().log_y();
    for (column, name) in ["misfit", "|θ|²", "Lipschitz bound"].into_iter().enumerate() {
        plot = plot.line(name, alphas.into_iter().zip(rows.iter().map(|row| row[column])));
    }
    Ok(Finding::new("Eight tanh units fit sin 2x, with α |θ|² beside the mean squared error. From each fit to the next, α is a hundred times as large.")
        .at_most("relative gap between the objective's penalty and α |θ|²", largest(gaps.into_iter().map(f64::abs)), 1e-6)
        .at_least("least ratio of a misfit to the one before", smallest(ratios(0)), 2.0)
        .at_most("largest such ratio of |θ|²", largest(ratios(1)), 0.95)
        .at_most("largest such ratio of the Lipschitz bound", largest(ratios(2)), 0.95)
        .at_most("largest slope that was met, over its bound", largest(rows.iter().map(|row| row[3] / row[2])), 1.0)
        .plot(plot))
}

fn classifier() -> Result<Finding> {
    let labels = [5.0, 2.0];
    let class = |x: f64| labels[usize::from(x.abs() < 1.0)];
    let ([x, y], [fresh, truth]) = (graph(100, -2.0, 2.0, class), graph(333, -2.0, 2.0, class));
    let problem = Problem::new(x.as_ref(), y.as_ref())?.with_objective(decay(1e-4))?;
    let network = Trainer::default().fit(&shallow(4)?, &problem)?.network;
    let right = |answers: &[f64]| {
        let hits = answers.iter().zip(truth.col_as_slice(0)).filter(|pair| pair.0 == pair.1);
        hits.count() as f64 / answers.len() as f64
    };
    let outputs = network.predict(fresh.as_ref())?;
    let as_printed = |output: &f64| labels[usize::from(*output > labels[0].midpoint(labels[1]))];
    let printed: Vec<f64> = outputs.col_as_slice(0).iter().map(as_printed).collect();
    Ok(Finding::new("Four tanh units are fitted by least squares to c₁ = 2 where |x| < 1, and c₀ = 5 elsewhere. The shares are of fresh points.")
        .at_least("share that the nearer label gets right", right(&network.classify(fresh.as_ref(), &labels)?), 0.98)
        .at_most("share that the printed rule gets right", right(&printed), 0.02))
}

fn descent() -> Result<Finding> {
    const SAMPLES: usize = 500;
    const PASSES: u64 = 200;
    // The ripple is too fine for the network, and acts as noise.
    let [x, y] = graph(SAMPLES, -2.0, 2.0, |x| (2.0 * x).sin() + 0.3 * (997.0 * x).sin());
    let problem = Problem::new(x.as_ref(), y.as_ref())?.with_objective(decay(1e-3))?;
    let start = Network::random(&shallow(3)?, 0);
    let curve = |pass: &dyn Fn(&Network, u64) -> Result<Network, deep_control::Error>| {
        let (mut network, mut excess) = (start.clone(), Vec::new());
        for done in 0..PASSES {
            network = pass(&network, done)?;
            excess.push(problem.value(&network)?);
        }
        let minimum =
            Trainer { tolerance: 1e-8, ..Trainer::default() }.resume(&network, &problem)?;
        let least = problem.value(&minimum.network)?;
        anyhow::Ok(excess.into_iter().map(|value| value - least).collect::<Vec<f64>>())
    };
    let full = curve(&|network, _| problem.gradient_descent(network, 0.1, 1))?;
    let [fast, slow] = [0.02, 0.005].map(|rate| {
        curve(&|network, seed| problem.stochastic_descent(network, rate, SAMPLES, seed))
    });
    let (fast, slow) = (fast?, slow?);
    let floor = |excess: &[f64]| excess[excess.len() / 2..].iter().sum::<f64>();
    let mut plot =
        Plot::new("Descent", "passes over the data", "objective above its minimum").log_x().log_y();
    for (name, excess) in
        [("full, rate 0.1", &full), ("SGD, rate 0.02", &fast), ("SGD, rate 0.005", &slow)]
    {
        plot = plot.line(name, (1..).map(f64::from).zip(excess.iter().copied()));
    }
    let rises = full.windows(2).filter(|pair| pair[1] > pair[0]).count();
    Ok(Finding::new("Three tanh units fit 500 noisy values of sin 2x from the same weights, with a constant rate and no momentum. A pass is one full gradient, or 500 single ones.")
        .at_most("steps of gradient descent that raise the objective", rises as f64, 0.0)
        .at_most("its last excess over its first", full[full.len() - 1] / full[0], 0.5)
        .at_most("SGD's excess after ten passes, over that of gradient descent", fast[9] / full[9], 0.2)
        .between("SGD's floor over that at a quarter of the rate", floor(&fast) / floor(&slow), 2.5, 6.5)
        .plot(plot))
}

fn last_layer() -> Result<Finding> {
    let data = graph(60, -2.0, 2.0, |x| 2.0 * x.sin());
    let problem = Problem::new(data[0].as_ref(), data[1].as_ref())?.with_objective(decay(1e-6))?;
    let error = |activation| {
        let hidden = Stage::Dense { outputs: 6, activation: Activation::Tanh };
        let architecture = Architecture::new(1, [hidden, Stage::Dense { outputs: 1, activation }])?;
        let network = Trainer::default().fit(&architecture, &problem)?.network;
        anyhow::Ok(mean_square(&misses(&network, &data)?))
    };
    let beyond = Mat::from_fn(60, 1, |s, _| (data[1][(s, 0)].abs() - 1.0).max(0.0));
    Ok(Finding::new("Six tanh units fit 2 sin x, which leaves the range of tanh.")
        .between(
            "error with tanh last, over the mean square beyond its range",
            error(Activation::Tanh)? / mean_square(&beyond),
            1.0,
            1.05,
        )
        .at_most("error with a linear last layer", error(Activation::Identity)?, 1e-4))
}
