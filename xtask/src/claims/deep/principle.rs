//! The adjoint equation, and successive approximations.

use anyhow::Result;
use deep_control::{
    Activation, Architecture, Field, Flow, Mat, Method, Network, Problem, Stage, Stop, Trainer,
};

use super::{decay, graph, however_it_ended};
use crate::reproduce::{Claim, Finding, Plot, largest};

pub const ADJOINT: Claim = Claim {
    section: "3.3",
    claim: "The gradient of the Hamiltonian in the control is the gradient of the objective",
    paper: "Equation 3.10 pairs the state and the costate of one time.",
    correction: Some("On layers, the state before a step pairs with the costate after it."),
    experiment: adjoint,
};

pub const SUCCESSIVE: Claim = Claim {
    section: "3.3",
    claim: "The basic method of successive approximations diverges where the extended one converges",
    paper: "Equations 3.11 and 3.12 alternate between the adjoint and a minimisation of the Hamiltonian. The survey warns that this need not converge.",
    correction: Some(
        "It fails on ordinary problems. Adding (ρ/2)(|Δf|² + |Δ∇H|²) to the Hamiltonian, with ρ raised until the objective falls, repairs it.",
    ),
    experiment: successive,
};

fn adjoint() -> Result<Finding> {
    const LAYERS: usize = 8;
    let [x, y] = graph(20, -1.0, 1.0, |x| 2.0 * x + x * x);
    let architecture = Architecture::new(1, [Stage::Flow(Flow::resnet(Activation::Tanh, LAYERS))])?;
    let (weight, bias) = (1.0, 0.2);
    let network = Network::new(&architecture, [weight, bias].repeat(LAYERS))?;
    let problem = Problem::new(x.as_ref(), y.as_ref())?;
    let found = problem.inspect(&network)?;
    let (mut after, mut before) = (Vec::new(), Vec::new());
    for k in 0..LAYERS {
        let nudged = |by: f64| -> Result<f64> {
            let mut parameters = network.parameters().to_vec();
            parameters[2 * k + 1] += by;
            Ok(problem.value(&network.with_parameters(parameters)?)?)
        };
        let quotient = (nudged(1e-5)? - nudged(-1e-5)?) / 2e-5;
        let error = |costate: &Mat<f64>| {
            let term = |s: usize| {
                costate[(s, 0)] / (weight * found.states[k][(s, 0)] + bias).cosh().powi(2)
            };
            let slope = (0..x.nrows()).map(term).sum::<f64>() / (x.nrows() * LAYERS) as f64;
            (slope / quotient - 1.0).abs()
        };
        after.push(error(&found.costates[k + 1]));
        before.push(error(&found.costates[k]));
    }
    Ok(Finding::new("The Hamiltonian's slope in each bias of a ResNet with eight layers, against central differences of the objective.")
        .at_most("largest relative error with the costate after the step", largest(after), 1e-7)
        .at_least("largest relative error with the costate before it", largest(before), 0.01))
}

/// The largest miss of the factor `(ρ - 2T) / (ρ + 2γ)` on `X' = θ`, with `T = 1`.
fn factor_error() -> Result<f64> {
    let field = Field::trace(1, &[0.0], |_, theta, _| [theta[0]])?;
    let flow = Flow { shared: false, ..Flow::ode(field, 1.0, 4) };
    let start = Network::random(&Architecture::new(1, [Stage::Flow(flow)])?, 0);
    let (x, y) = (Mat::zeros(1, 1), Mat::ones(1, 1));
    let mut errors = Vec::new();
    for (gamma, rho) in [(0.5, 0.0), (2.0, 0.0), (0.5, 1.0), (0.5, 4.0)] {
        let problem = Problem::new(x.as_ref(), y.as_ref())?.with_objective(decay(gamma))?;
        let next = problem.successive_approximation(&start, rho)?.parameters()[0];
        errors.push((1.0 - next * (gamma + 1.0) - (rho - 2.0) / (rho + 2.0 * gamma)).abs());
    }
    Ok(largest(errors))
}

fn successive() -> Result<Finding> {
    let [x, y] = graph(24, -2.0, 2.0, f64::sin);
    let flow = Stage::Flow(Flow { horizon: 2.0, ..Flow::resnet(Activation::Tanh, 8) });
    let architecture =
        Architecture::new(1, [Stage::Resize { outputs: 3 }, flow, Stage::Resize { outputs: 1 }])?;
    let problem = Problem::new(x.as_ref(), y.as_ref())?.with_objective(decay(0.01))?;
    let run = |method| {
        however_it_ended(
            Trainer { method, iterations: Some(150), ..Trainer::default() }
                .fit(&architecture, &problem),
        )
    };
    let [basic, extended, reference] =
        [run(Method::Msa)?, run(Method::ExtendedMsa)?, run(Method::Lbfgs)?];
    let values = |fit: &deep_control::Fit| {
        fit.history.iter().map(|record| record.objective).collect::<Vec<_>>()
    };
    let rises = |values: &[f64]| values.windows(2).filter(|pair| pair[1] > pair[0]).count() as f64;
    let mut plot = Plot::new("Successive approximations", "iteration", "objective").log_y();
    for (name, fit) in [("basic", &basic), ("extended", &extended)] {
        plot = plot.line(name, (0..).map(f64::from).zip(values(fit)));
    }
    Ok(Finding::new("150 iterations on a ResNet of width three that fits a sine; and one iteration on X' = θ, where the error is multiplied by (ρ - 2T) / (ρ + 2γ).")
        .at_most("largest miss of that factor", factor_error()?, 1e-6)
        .at_least("the basic method is reported as diverged", f64::from(u8::from(basic.stop == Stop::Diverged)), 1.0)
        .at_least("iterations in which the basic method raises the objective", rises(&values(&basic)), 20.0)
        .at_most("iterations in which the extended method does", rises(&values(&extended)), 0.0)
        .at_most("the extended method's objective over its first", problem.value(&extended.network)? / values(&extended)[0], 0.5)
        .at_most("the extended method's objective over that of L-BFGS", problem.value(&extended.network)? / problem.value(&reference.network)?, 1.05)
        .plot(plot))
}
