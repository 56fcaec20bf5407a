use hjb_deterministic::faer::{Mat, MatRef};
use hjb_deterministic::iteration::{ControlUpdate, Iteration, Start};
use hjb_deterministic::{Problem, Region};

use crate::reproduce::{Claim, Finding, Plot, largest};

pub const CLAIM: Claim = Claim {
    section: "6.1",
    claim: "Gradient steps with a line search lower the Hamiltonian, and end at the condition 6.9",
    paper: "The best control makes the Hamiltonian's gradient vanish (6.9), so a step against that \
            gradient (6.10), of the length that is best at each state (6.11, 6.12), can replace the \
            minimisation.",
    correction: None,
    experiment,
};

const STEPS: usize = 14;

/// The Hamiltonian's gradient in the controls, for one state, control and costate.
fn slope(problem: &Problem, [x, a, costate]: [[f64; 2]; 3]) -> [f64; 2] {
    let mut gradient = [0.0; 4];
    problem.evaluator().hamiltonian_gradient(&x, &a, &costate, 1.0, &mut gradient);
    [gradient[2], gradient[3]]
}

fn hamiltonian(problem: &Problem, [x, a, costate]: [[f64; 2]; 3]) -> f64 {
    let mut out = [0.0; 3];
    problem.evaluator().evaluate(&x, &a, &mut out);
    out[2] + costate[0] * out[0] + costate[1] * out[1]
}

fn experiment() -> anyhow::Result<Finding> {
    // The two controls have unequal and coupled costs, so that one step does not reach the minimum.
    let problem =
        Problem::builder(Region::between(&[-1.0; 2], &[1.0; 2])?, 2).discount_rate(4.0).trace(
            |x, a| [0.5 * x[1].sin() + a[0], a[1] - x[0]],
            |x, a| x[0] * x[0] + x[1] * x[1] + a[0] * a[0] + 0.5 * a[0] * a[1] + 1.5 * a[1] * a[1],
        )?;
    let settings = Iteration {
        control_update: ControlUpdate::GradientStep,
        start: Start::Zero,
        ..Iteration::default()
    };
    let x = Mat::from_fn(36, 2, |s, i| [s / 6, s % 6][i] as f64 * 0.3 - 0.75);
    let row = |rows: MatRef<f64>, s: usize| [rows[(s, 0)], rows[(s, 1)]];
    let (mut steps, mut slopes, mut shares) = (settings.steps(&problem)?, Vec::new(), Vec::new());
    for _ in 0..STEPS {
        let old = steps.iterate().control_rows(x.as_ref())?;
        let iterate = steps.step()?;
        let (new, costates) =
            (iterate.control_rows(x.as_ref())?, iterate.gradient_rows(x.as_ref())?);
        let best = problem.best_control(x.as_ref(), costates.as_ref())?;
        let at = |a: &Mat<f64>, s: usize| [&x, a, &costates].map(|rows| row(rows.as_ref(), s));
        let total = |a: &Mat<f64>| (0..36).map(|s| hamiltonian(&problem, at(a, s))).sum::<f64>();
        slopes.push(largest((0..36).flat_map(|s| slope(&problem, at(&new, s))).map(f64::abs)));
        shares.push((total(&new) - total(&best)) / (total(&old) - total(&best)));
    }
    // Kantorovich's bound for steepest descent with an exact search, on a curvature of eigenvalues
    // (5 ± √2) / 2.
    let limit = 2.0 / 25.0;
    Ok(Finding::new(
        "Policy iteration with one gradient step on two coupled controls, from no control at all. The \
         Hamiltonian is measured on a lattice of states that were not fitted.",
    )
    .at_most("share of the Hamiltonian's excess that each of the first four steps leaves", largest(shares[..4].iter().copied()), limit)
    .at_least("left side of 6.9 after one step", slopes[0], 1e-2)
    .at_most("left side of 6.9 after the last", slopes[STEPS - 1], 1e-6)
    .plot(
        Plot::new("The Hamiltonian's gradient in the controls", "iteration", "largest entry")
            .log_y()
            .line("6.10 to 6.12", (1..).map(f64::from).zip(slopes)),
    ))
}
