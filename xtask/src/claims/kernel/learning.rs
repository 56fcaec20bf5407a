use faer::Mat;
use supervised_kernel::{Data, KernelRidge};

use super::{NOISE, curve, distance, observations, truth};
use crate::reproduce::{Claim, Finding, Plot, largest};

pub const CLAIM: Claim = Claim {
    section: "3.1",
    claim: "The kernel fit recovers a function from noisy values, with γ chosen by leave-one-out",
    paper: "Supervised learning approximates an unknown function from values observed with noise.",
    correction: None,
    experiment,
};

fn experiment() -> anyhow::Result<Finding> {
    let fit =
        |x: &Mat<f64>, y: &Mat<f64>| KernelRidge::default().fit(&Data::new(x.as_ref(), y.as_ref()));
    let (mut errors, mut noise) = (Vec::new(), 0.0);
    for rows in [50, 500, 50_000, 500_000] {
        let (x, y) = observations(rows, 4);
        let model = fit(&x, &y)?;
        errors.push((rows as f64, distance(&model, |_, x| truth(x))?));
        noise = model.diagnostics()?.noise_variance[0].sqrt();
    }
    let slope = (errors[3].1 / errors[0].1).ln() / (errors[3].0 / errors[0].0).ln();

    let (x, y) = observations(50, 4);
    let fitted = curve(&fit(&x, &y)?)?;
    let picture = Plot::new("The fit to 50 points", "x", "y")
        .dots("observed", (0..50).map(|i| (x[(i, 0)], y[(i, 0)])))
        .dashed("truth", fitted.iter().map(|&(x, _)| (x, truth(x))))
        .line("fit", fitted);
    let decay = Plot::new("Error against the number of rows", "rows", "root mean square error");
    Ok(Finding::new(
        "The default fit to a damped sine under noise of 0.2: exact on 50 and 500 rows, and on \
         Nyström centres beyond. No estimator's error falls faster than a power of −1/2.",
    )
    .between("power of the error in the number of rows", slope, -0.6, -0.35)
    .at_most(
        "largest error, in standard errors of a mean of as many rows",
        largest(errors.iter().map(|(rows, error)| error * rows.sqrt() / NOISE)),
        7.0,
    )
    .between("estimated noise over true noise", noise / NOISE, 0.95, 1.05)
    .plot(picture)
    .plot(decay.log_x().log_y().line("measured", errors)))
}
