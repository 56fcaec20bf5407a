use hjb_deterministic::faer::Mat;
use hjb_deterministic::iteration::{Approximator, Iterate, Iteration, Method, Start};
use hjb_deterministic::theorem::Constants;
use hjb_deterministic::{Error, Expr, Problem, Region};

use crate::reproduce::{Claim, Finding, Plot, largest};

pub const CLAIM: Claim = Claim {
    section: "7.3",
    claim: "Under bounds on DA and D²F, the map 7.14 keeps the bounds 7.12 and contracts by the factor 7.20",
    paper: "Theorem 2: if |A(x)| ≤ γ|x| and |DF(x)| ≤ M|x|, the discount is large and DA varies slowly, \
            then the gradient's equation has one solution within 7.12, and 7.23 converges to it.",
    correction: Some(
        "The bounds must hold for the derivatives DA and D²F, and condition 7.10 needs √(sM) in \
         place of √(s/M).",
    ),
    experiment,
};

fn scalar(
    alpha: f64,
    half: f64,
    drift: fn(Expr) -> Expr,
    cost: fn(Expr) -> Expr,
) -> Result<Problem, Error> {
    Problem::builder(Region::between(&[-half], &[half])?, 1)
        .discount_rate(alpha)
        .trace(|x, a| [drift(x[0]) + a[0]], |x, a| cost(x[0]) + 0.5 * a[0] * a[0])
}

fn iteration() -> Iteration {
    let approximator = Approximator::Polynomial { degree: Some(15) };
    Iteration {
        method: Method::ValueGradient,
        start: Start::Zero,
        approximator,
        ..Iteration::default()
    }
}

/// The image of the iterate's gradient under 7.14, at 80 states from `−half` to `half`.
fn image(iterate: &Iterate, half: f64) -> Result<Vec<(f64, f64)>, Error> {
    let x = Mat::from_fn(80, 1, |s, _| half * (s as f64 - 39.5) / 40.0);
    let image = iterate.mapped_gradient(x.as_ref())?;
    Ok((0..80).map(|s| (x[(s, 0)], image[(s, 0)])).collect())
}

fn growth(curve: &[(f64, f64)]) -> f64 {
    largest(curve.iter().map(|(x, y)| (y / x).abs()))
}

fn slope(curve: &[(f64, f64)]) -> f64 {
    largest(curve.windows(2).map(|pair| ((pair[1].1 - pair[0].1) / (pair[1].0 - pair[0].0)).abs()))
}

fn experiment() -> anyhow::Result<Finding> {
    let unit =
        Constants { drift_slope: 1.0, drift_curvature: 0.0, cost_curvature: 1.0, authority: 1.0 };
    // The drift's derivative is 0.75 + 0.25 x / √(1 + x²), whose curvature constant is below 0.71.
    let certificate = Constants { drift_curvature: 0.71, ..unit }.certify(4.6)?;
    let problem =
        scalar(4.6, 2.0, |x| 0.75 * x + 0.25 * ((1.0 + x * x).sqrt() - 1.0), |x| x.cosh().ln())?;
    let mut steps = iteration().steps(&problem)?;
    let mut images = vec![image(steps.iterate(), 2.0)?];
    for _ in 0..6 {
        images.push(image(steps.step()?, 2.0)?);
    }
    let apart = |pair: &[Vec<(f64, f64)>]| {
        growth(&pair[0].iter().zip(&pair[1]).map(|(a, b)| (a.0, a.1 - b.1)).collect::<Vec<_>>())
    };
    let changes: Vec<f64> = images.windows(2).map(apart).collect();
    let first = changes[0];
    let bound = (0..6).map(|k| (f64::from(k + 1), first * certificate.contraction.powi(k)));

    let steep = scalar(20.0, 2.0, |x| x.powi(5) / (1.0 + x.powi(4)), |x| 0.5 * x * x)?;
    let steep =
        growth(&image(&iteration().solve(&steep)?.iterate, 2.0)?) / unit.certify(20.0)?.growth;
    let wavy =
        scalar(10.0, 2.0, |_| 0.0.into(), |x| x * (3.0 * x).sin() / 3.0 + (3.0 * x).cos() / 9.0)?;
    let claimed = Constants { drift_slope: 0.0, ..unit }.certify(10.0)?.lipschitz;
    let wavy = slope(&image(&iteration().solve(&wavy)?.iterate, 2.0)?) / claimed;

    Ok(Finding::new(
        "Iteration 7.23 from zero on a scalar problem that meets the corrected hypotheses, and on two \
         that meet only the printed ones: A = x⁵/(1 + x⁴), and DF = x cos 3x.",
    )
    .at_most("sup |λ/x| over ϖ", largest(images.iter().map(|image| growth(image))) / certificate.growth, 1.0)
    .at_most("sup |Dλ| over ν", largest(images.iter().map(|image| slope(image))) / certificate.lipschitz, 1.0)
    .at_most("largest ratio of successive changes", largest(changes.windows(2).map(|c| c[1] / c[0])), certificate.contraction)
    .at_least("sup |λ/x| over ϖ, without the bound on DA", steep, 1.003)
    .at_least("sup |Dλ| over ν, without the bound on D²F", wavy, 2.0)
    .plot(
        Plot::new("Change of the gradient", "iteration", "sup |change / x|")
            .log_y()
            .line("measured", (1..).map(f64::from).zip(changes))
            .dashed("the factor 7.20", bound),
    ))
}
