use hjb_deterministic::faer::Mat;
use hjb_deterministic::iteration::{Approximator, Iteration, Method, Start};
use hjb_deterministic::theorem::Constants;
use hjb_deterministic::trace::Function;
use hjb_deterministic::{Expr, Problem, Region};

use crate::reproduce::{Claim, Finding, Plot, largest};

pub const CLAIM: Claim = Claim {
    section: "7.4",
    claim: "Iteration 7.23 converges to the value's gradient from any start within the bounds 7.12",
    paper: "Corollary 3: under the assumptions of Theorem 2, from any λ⁰ with |λ⁰| ≤ ϖ|x| and ‖Dλ⁰‖ ≤ ν, \
            the iterates of 7.23 tend to the solution of 7.4 in the norm sup |λ| / |x| (7.24).",
    correction: Some("The assumptions must be those of Theorem 2 as corrected under section 7.3."),
    experiment,
};

const DISCOUNT_RATE: f64 = 5.0;
const STEPS: usize = 8;

/// The value is `WEIGHT · (√(1 + x²) − 1)`.
const WEIGHT: f64 = 0.15;

fn experiment() -> anyhow::Result<Finding> {
    // |DA| ≤ 1, and the curvature constant of A is below 0.71.
    let drift = |x: Expr| 0.75 * x + 0.25 * ((1.0 + x * x).sqrt() - 1.0);
    // This cost makes the value solve its equation. Its second derivative stays within one.
    let cost = |x: Expr| {
        let root = (1.0 + x * x).sqrt();
        let slope = WEIGHT * x / root;
        DISCOUNT_RATE * WEIGHT * (root - 1.0) + slope * (0.5 * slope - drift(x))
    };
    let problem = Problem::builder(Region::between(&[-2.0], &[2.0])?, 1)
        .discount_rate(DISCOUNT_RATE)
        .trace(|x, a| [drift(x[0]) + a[0]], |x, a| cost(x[0]) + 0.5 * a[0] * a[0])?;
    let constants =
        Constants { drift_slope: 1.0, drift_curvature: 0.71, cost_curvature: 1.0, authority: 1.0 };
    let certificate = constants.certify(DISCOUNT_RATE)?;
    let (bound, factor) = (certificate.growth, certificate.contraction);

    let x = Mat::from_fn(40, 1, |s, _| (s as f64 - 19.5) / 40.0);
    let shapes: [fn(Expr) -> Expr; 3] = [|x| x, |x| -x, |x| x.sin()];
    let mut plot = Plot::new("Distance from the solution", "iteration", "sup |error / x|").log_y();
    let (mut over_bound, mut last) = (Vec::new(), Vec::new());
    for (name, shape) in ["ϖx", "−ϖx", "ϖ sin x"].into_iter().zip(shapes) {
        let settings = Iteration {
            method: Method::ValueGradient,
            start: Start::Function(Function::trace([1], |[x]| [bound * shape(x[0])])?),
            approximator: Approximator::Polynomial { degree: Some(21) },
            ..Iteration::default()
        };
        let (mut steps, mut errors) = (settings.steps(&problem)?, Vec::new());
        for _ in 0..=STEPS {
            let found = steps.iterate().gradient_rows(x.as_ref())?;
            let error = |s: usize| {
                ((found[(s, 0)] - WEIGHT * x[(s, 0)] / x[(s, 0)].hypot(1.0)) / x[(s, 0)]).abs()
            };
            errors.push(largest((0..x.nrows()).map(error)));
            steps.step()?;
        }
        over_bound.extend((1..5).map(|k| errors[k] / (errors[0] * factor.powi(k as i32))));
        last.push(errors[STEPS]);
        plot = plot.line(format!("from {name}"), (0..).map(f64::from).zip(errors));
    }
    let guarantee = (0..=STEPS as i32).map(|k| (f64::from(k), 2.0 * bound * factor.powi(k)));
    Ok(Finding::new(
        "A scalar problem that meets the corrected hypotheses, and whose value's gradient is 0.15 x / √(1 + x²), \
         from three starts on the edge of the bounds. The iterates are polynomials of degree 21 \
         on |x| ≤ 2, and are measured on |x| ≤ 0.5, whose paths fade before they leave the fit.",
    )
    .at_most("error of the first four iterates, over what 7.20 allows", largest(over_bound), 1.0)
    .at_most("error after eight iterations", largest(last), 1e-4)
    .plot(plot.dashed("the guarantee", guarantee)))
}
