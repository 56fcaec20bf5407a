use hjb_deterministic::faer::mat;
use hjb_deterministic::stochastic::{ParametricSolver, Schedule};
use hjb_deterministic::trace::Function;
use hjb_deterministic::{Noise, Problem, Region};

use super::quadratic_cost;
use crate::reproduce::{Claim, Finding, Plot, figure};

pub const CLAIM: Claim = Claim {
    section: "5.2",
    claim: "The maximum principle's gradient finds the best member of a family of feedback laws",
    paper: "Write the feedback with a parameter θ(t) that is not random, and descend on the mean \
            gradient of the Hamiltonian (5.8), with the step that minimises the mean Hamiltonian.",
    correction: Some(
        "The adjoint needs total derivatives through the family, and the step must be chosen on \
         the cost: chosen on the Hamiltonian, with the paths held fixed, it diverges under a light \
         discount. And θ(t) cannot react to noise: only the family's dependence on the state can.",
    ),
    experiment,
};

const RATE: f64 = 0.5;
const START: f64 = 2.0;

/// The cost of the mean path after each printed step. For `a = θ`, that step sets `θ = -E p`.
fn printed_costs(iterations: usize) -> Vec<f64> {
    let h = 0.01;
    let mut theta = vec![0.0; 2000];
    let iterate = |_| {
        let advance = |x: &mut f64, theta: &f64| Some(std::mem::replace(x, *x + h * theta));
        let path: Vec<f64> = theta.iter().scan(START, advance).collect();
        let (mut cost, mut costate) = (0.0, 0.0);
        for (theta, x) in theta.iter_mut().zip(path).rev() {
            cost += h * (0.5 * (x * x + *theta * *theta) - RATE * cost);
            costate += h * (x - RATE * costate);
            *theta = -costate;
        }
        cost
    };
    (0..iterations).map(iterate).collect()
}

fn experiment() -> anyhow::Result<Finding> {
    let problem = Problem::builder(Region::samples(mat![[START]].as_ref())?, 1)
        .discount_rate(RATE)
        .noise(Noise::Scalar(1.0))
        .trace(|_, a| [a[0]], quadratic_cost)?;
    let solver = ParametricSolver { paths: 2048, ..ParametricSolver::default() };
    let varying = ParametricSolver { schedule: Schedule::Varying, ..solver };
    let open =
        varying.solve(&problem, &Function::trace([1, 1], |[_, theta]| [theta[0]])?, &[0.0])?;
    let closed = solver.solve(
        &problem,
        &Function::trace([1, 1], |[x, theta]| [-theta[0] * x[0]])?,
        &[0.0],
    )?;

    // Only in a family that lacks the optimal law do total derivatives differ from partial ones.
    let stiff = Function::trace([1, 1], |[x, theta]| [theta[0] - 2.0 * x[0]])?;
    let offset = solver.solve(&problem, &stiff, &[0.0])?.parameters[(0, 0)];

    let gain = (0.5 * RATE).hypot(1.0) - 0.5 * RATE;
    let steering = 0.5 * gain * START * START;
    let (open_cost, closed_cost) = (steering + 0.5 / (RATE * RATE), steering + 0.5 * gain / RATE);
    let printed = printed_costs(5);
    let middles =
        open.times.windows(2).map(|pair| pair[0].midpoint(pair[1])).take_while(|&t| t < 6.0);
    let exact = |t: f64| -gain * START * (-gain * t).exp();
    let schedule: Vec<(f64, f64)> = middles.zip(open.parameters.col(0).iter().copied()).collect();
    let row = |name: &str, cost: f64, error: f64, exact: f64| {
        vec![name.into(), figure(cost), figure(error), figure(exact)]
    };
    Ok(Finding::new(
        "dx = a dt + dw from x = 2, at a cost of (x² + a²)/2 and a discount rate of 0.5, on 2,048 \
         paths. Costs are measured on fresh noise, against the closed forms.",
    )
    .at_most(
        "relative error of the constant gain",
        (closed.parameters[(0, 0)] / gain - 1.0).abs(),
        0.03,
    )
    .at_most(
        "its cost's error, in standard errors",
        (closed.cost - closed_cost).abs() / closed.standard_error,
        4.0,
    )
    .at_most(
        "largest error of θ(t) up to t = 6",
        crate::reproduce::largest(schedule.iter().map(|&(t, theta)| (theta - exact(t)).abs())),
        0.01,
    )
    .at_most(
        "its cost's error, in standard errors",
        (open.cost - open_cost).abs() / open.standard_error,
        4.0,
    )
    .at_most(
        "relative error of the best θ in a = θ − 2x, which is 16/13",
        (offset * 13.0 / 16.0 - 1.0).abs(),
        0.03,
    )
    .table(
        &["Family", "Cost", "Standard error", "Closed form"],
        [
            row("a = θ(t)", open.cost, open.standard_error, open_cost),
            row("a = -θx", closed.cost, closed.standard_error, closed_cost),
        ],
    )
    .table(
        &["Printed steps, worked out by hand on the mean path", "Its cost"],
        printed.iter().enumerate().map(|(steps, &cost)| vec![steps.to_string(), figure(cost)]),
    )
    .plot(
        Plot::new("The best θ(t) steers the mean", "t", "θ")
            .dashed("closed form", schedule.iter().map(|&(t, _)| (t, exact(t))))
            .dots("found", schedule),
    ))
}
