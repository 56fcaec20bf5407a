use std::f64::consts::{PI, TAU};

use core_linalg::dynamics::{Scheme, Stepper};
use hjb_deterministic::grid::{GridSolver, ValueGrid};
use hjb_deterministic::{Problem, Region};

use crate::reproduce::{Claim, Finding, Plot, largest};

pub const CLAIM: Claim = Claim {
    section: "6.1",
    claim: "The system 6.1 gives the optimal law away from the value's kinks; a monotone scheme finds them",
    paper: "The value, its gradient and the optimal law are tied by 6.1, and the gradient solves an \
            equation of its own.",
    correction: Some(
        "Where two optimal paths tie, the value has a kink and the gradient jumps, so that its \
         equation does not hold. The grid solver finds the viscosity solution instead.",
    ),
    experiment,
};

/// States, and the least cost that IPOPT found from each, by collocation from eight guesses.
const OPTIMA: [([f64; 2], f64); 12] = [
    ([1.104780879346, -1.71406079257], 3.100717178),
    ([-1.197248199877, 1.796796580649], 3.124907039),
    ([3.11521646286, -2.14660910832], 1.88988326),
    ([-2.646945536557, -1.915057117819], 2.479296333),
    ([-0.881864587954, -1.982284501758], 3.074911991),
    ([0.557691227275, 0.700845082943], 3.357159681),
    ([-2.479434899008, 0.394386306155], 6.83826859),
    ([-3.112503746651, -0.209284803547], 8.396279246),
    ([2.988422403908, 1.796570630709], 2.313282086),
    ([0.608352871882, -1.047902069504], 0.232467542),
    ([-1.845095621346, -0.343646597443], 4.232431264),
    ([-1.394607015943, 2.249747040757], 3.18981218),
];

fn law(problem: &Problem, grid: &ValueGrid, state: &[f64]) -> f64 {
    let (mut gradient, mut control) = ([0.0; 2], [0.0]);
    grid.gradient(state, &mut gradient);
    problem.evaluator().minimize(state, &gradient, &mut control);
    control[0]
}

/// The angle, the speed and the cost so far, along the closed loop.
fn path(problem: &Problem, grid: &ValueGrid, start: [f64; 2]) -> Vec<[f64; 3]> {
    let (mut stepper, mut state) = (Stepper::new(Scheme::Rk4, 3), [start[0], start[1], 0.0]);
    let mut evaluator = problem.evaluator();
    let advance = |step: u32| {
        stepper.step(0.02 * f64::from(step), 0.02, &mut state, |time, at, slope| {
            evaluator.evaluate(&at[..2], &[law(problem, grid, &at[..2])], slope);
            slope[2] *= (-problem.discount_rate() * time).exp();
        });
        problem.wrap(&mut state[..2]);
        state
    };
    (0..1500).map(advance).collect()
}

fn experiment() -> anyhow::Result<Finding> {
    let problem = Problem::builder(Region::between(&[-PI, -3.0], &[PI, 3.0])?, 1)
        .discount_rate(0.1)
        .control_bounds(&[-0.5], &[0.5])
        .periodic(0, TAU)
        .trace(
            |x, a| [x[1], x[0].sin() - 0.1 * x[1] + a[0]],
            |x, a| 1.0 - x[0].cos() + 0.05 * x[1] * x[1] + 0.5 * a[0] * a[0],
        )?;
    let grid = GridSolver::default().solve(&problem)?.value;
    let ends = OPTIMA.map(|(start, optimum)| (path(&problem, &grid, start)[1499], optimum));
    let gaps = ends.map(|(end, optimum)| 100.0 * (end[2] / optimum - 1.0).abs());
    let jump = law(&problem, &grid, &[PI, 0.1]) - law(&problem, &grid, &[PI, -0.1]);
    let swing: Vec<_> =
        path(&problem, &grid, [PI, 0.01]).iter().step_by(8).map(|at| (at[0], at[1])).collect();
    let picture = |title: &str, value: &dyn Fn(&[f64]) -> f64| {
        Plot::new(title, "angle from upright", "angular speed")
            .field((-PI, PI), (-3.0, 3.0), 72, |angle, speed| value(&[angle, speed]))
            .dots("the swing up from rest", swing.iter().copied())
    };
    Ok(Finding::new(
        "A pendulum whose motor has half the torque that would lift it, solved on a grid with the \
         default settings. The law is simulated from 12 random states, beside open-loop optima from IPOPT.",
    )
    .at_most("mean excess cost, %", gaps.iter().sum::<f64>() / 12.0, 0.25)
.at_most("largest excess cost, %", largest(gaps), 1.0)
.at_most("largest final distance from upright", largest(ends.map(|(end, _)| end[0].hypot(end[1]))), 1e-3)
    .at_least("jump of the torque across the hanging state", jump, 0.9)
    .plot(picture("The value", &|state| grid.value(state)))
    .plot(picture("The optimal torque", &|state| law(&problem, &grid, state))))
}
