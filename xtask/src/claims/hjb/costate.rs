use hjb_deterministic::grid::GridSolver;
use hjb_deterministic::plan::{Planner, Start};
use hjb_deterministic::{Problem, Region};

use crate::reproduce::{Claim, Finding, Plot, largest};

pub const CLAIM: Claim = Claim {
    section: "6.1",
    claim: "The costate of the maximum principle is the gradient of the value",
    paper: "Section 3.3 finds an optimal path from an adjoint equation, and section 6.1 finds the \
            optimal law from an equation for the value's gradient.",
    correction: None,
    experiment,
};

/// The step of the central differences.
const STEP: f64 = 1e-3;

fn experiment() -> anyhow::Result<Finding> {
    let problem = Problem::builder(Region::between(&[-1.0, -1.0], &[1.0, 1.0])?, 1)
        .discount_rate(0.2)
        .control_bounds(&[-1.0], &[1.0])
        .trace(
            |x, a| [x[1], (1.0 - x[0] * x[0]) * x[1] * 0.5 - x[0] + a[0]],
            |x, a| x[0] * x[0] + x[1] * x[1] + 0.5 * a[0] * a[0],
        )?;
    let planner = Planner::new(&problem)?.tolerance(1e-8);
    let grid = GridSolver::default().solve(&problem)?.value;
    let (mut costates, mut differences, mut gradients) = (Vec::new(), Vec::new(), Vec::new());
    for k in 0..=20 {
        let (x, mut gradient) = (0.1 * f64::from(k) - 1.0, [0.0; 2]);
        let plan = |speed: f64| planner.plan(Start::at(&[x, speed]));
        costates.push((x, plan(0.8)?.costate(0)[1]));
        differences.push((x, (plan(0.8 + STEP)?.cost - plan(0.8 - STEP)?.cost) / (2.0 * STEP)));
        grid.gradient(&[x, 0.8], &mut gradient);
        gradients.push((x, gradient[1]));
    }
    let size = largest(costates.iter().map(|point| point.1.abs()));
    let gap = |others: &[(f64, f64)]| {
        largest(costates.iter().zip(others).map(|(a, b)| (a.1 - b.1).abs() / size))
    };
    let gaps = [gap(&differences), gap(&gradients)];
    Ok(Finding::new(
        "A Van der Pol oscillator with a bounded force. The first costate of a plan, from each of 21 \
         states, is compared with the slope of the plans' own costs, and with the gradient of the \
         value that the grid solver finds from the Hamilton-Jacobi-Bellman equation.",
    )
    .at_most("largest relative gap to the slope of the plans' costs", gaps[0], 1e-4)
    .at_most("largest relative gap to the grid's gradient", gaps[1], 0.02)
    .plot(
        Plot::new("The value's slope in the speed, at a speed of 0.8", "position", "slope")
            .line("the grid's gradient", gradients)
            .dots("the plans' costates", costates),
    ))
}
