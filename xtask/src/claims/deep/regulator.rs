//! The slides' continuous problem, on a case with a closed form.

use anyhow::Result;
use deep_control::{Architecture, Field, Flow, Mat, Method, Objective, Problem, Stage, Trainer};

use super::decay;
use crate::reproduce::{Claim, Finding, Plot, largest};

pub const CLAIM: Claim = Claim {
    section: "slides",
    claim: "Shooting on the optimality system solves the control problem with a running cost",
    paper: "Equation 6 adds the integral of a cost ℓ(z, u) to the misfit at the final time. The slides suggest a shooting method.",
    correction: None,
    experiment,
};

fn experiment() -> Result<Finding> {
    let (x, y) = (Mat::ones(1, 1), Mat::zeros(1, 1));
    let objective = Objective { state_cost: 1.0, ..decay(1.0) };
    let problem = Problem::new(x.as_ref(), y.as_ref())?.with_objective(objective)?;
    let trainer = Trainer { method: Method::Shooting, tolerance: 1e-9, ..Trainer::default() };
    let (mut plot, mut errors, mut residuals) =
        (Plot::new("The control", "time", "u"), vec![], vec![]);
    for layers in [10, 20, 40] {
        let field = Field::trace(1, &[0.0], |_, u, _| [u[0]])?;
        let flow = Flow { shared: false, ..Flow::ode(field, 1.0, layers) };
        let network = trainer.fit(&Architecture::new(1, [Stage::Flow(flow)])?, &problem)?.network;
        let times = (0..layers).map(|k| k as f64 / layers as f64);
        let control = times.zip(network.parameters().iter().copied());
        errors.push(largest(control.clone().map(|(t, u)| (u + (-t).exp()).abs())));
        let idle = network.with_parameters(vec![0.0; layers])?;
        residuals.push(problem.inspect(&network)?.residual() / problem.inspect(&idle)?.residual());
        plot = plot.line(format!("{layers} layers"), control);
    }
    let exact = (0..=40).map(|k| f64::from(k) / 40.0).map(|t| (t, -(-t).exp()));
    Ok(Finding::new("z' = u from z = 1, with ℓ = z² + u² and the target 0 at time one. The optimal control is -exp(-t).")
        .at_most("largest residual of the maximum principle, over that of no control", largest(residuals), 1e-6)
        .at_most("largest error of the control with 40 layers", errors[2], 0.03)
        .between("order of that error in the step", (errors[1] / errors[2]).log2(), 0.9, 1.1)
        .plot(plot.dashed("exact", exact)))
}
